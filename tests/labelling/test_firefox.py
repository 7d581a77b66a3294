"""Both pages in headless Firefox, which Playwright cannot drive as it is released."""

import csv
import shutil

import pytest

import seqrisk
from seqrisk.estimation.result import Doubt
from tests.labelling.test_page import TAGS, WORDS
from tests.report.samples import bare

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::seqrisk.SeqriskWarning")]

ENTER, CONTROL, DELETE = "\ue007", "\ue009", "\ue017"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("firefox")


@pytest.fixture(scope="module")
def firefox(folder):
    driver = pytest.importorskip("marionette_driver.marionette")
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs Firefox on PATH")
    prefs = {"browser.download.folderList": 2, "browser.download.dir": str(folder)}
    prefs["browser.download.alwaysOpenPanel"] = False
    log = str(folder / "firefox.log")
    browser = driver.Marionette(bin=program, port=0, headless=True, prefs=prefs, gecko_log=log)
    browser.start_session()
    yield browser
    browser.cleanup()


def press(firefox, keys, held=None):
    sequence = firefox.actions.sequence("key", "keyboard")
    sequence = sequence.key_down(held) if held else sequence
    sequence.send_keys(keys).perform()
    firefox.actions.release()


def find(firefox, selector):
    return firefox.find_elements("css selector", selector)


def downloaded(firefox, path):
    from marionette_driver import Wait

    find(firefox, "#download")[0].click()
    Wait(firefox, timeout=30).until(lambda _: path.exists() and path.stat().st_size)
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return [row["tag"] for row in csv.DictReader(stream)]


def test_entities_are_marked_by_mouse_and_keys_and_survive_a_reload(firefox, folder):
    text = seqrisk.Corpus.from_sentences([WORDS], [TAGS])
    seqrisk.sample(seqrisk.CRF.fit(text), text, sentences=1, suggest=False).save(folder / "a.html")
    firefox.navigate((folder / "a.html").as_uri())
    find(firefox, "summary")[0].click()
    first, second = find(firefox, ".word")[:2]
    mouse = firefox.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
    x, y = (round(second.rect[name]) + 20 for name in "xy")
    mouse.pointer_move(0, 0, origin=first).pointer_down().pointer_move(x, y).pointer_up().perform()
    press(firefox, f"p4 l6DATE{ENTER}{ENTER}1{DELETE}")
    press(firefox, "zzy", held=CONTROL)
    press(firefox, ENTER)
    firefox.refresh()
    assert downloaded(firefox, folder / "a.csv") == [*TAGS[:5], "B-DATE"]


def test_a_double_click_answers_one_item(firefox, folder, pos):
    pos.sample(folder / "b.html", budget=30, unit="token")
    firefox.navigate((folder / "b.html").as_uri())
    mouse = firefox.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
    mouse.click(find(firefox, "#accept")[0]).click().perform()
    assert find(firefox, "#count")[0].text == "1 of 30"


def test_the_report_filters(firefox, folder):
    doubts = [Doubt(["Oslo"], 0, 1, "O", "LOC", 0.9), Doubt(["Ode"], 0, 1, "ORG", "LOC", 0.8)]
    (folder / "c.html").write_text(seqrisk.to_html(bare(likely_errors=doubts)), "utf-8")
    firefox.navigate((folder / "c.html").as_uri())
    find(firefox, "input")[0].send_keys("O")
    assert [mark.text for mark in find(firefox, "mark") if mark.is_displayed()] == ["Oslo"]
