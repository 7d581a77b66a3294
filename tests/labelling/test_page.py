"""The page to label in, in headless Chromium."""

import csv
import json
from dataclasses import replace

import pytest
from click.testing import CliRunner

import seqrisk
from benchmarks.key_presses import LAUNCH, keys_for, type_in
from seqrisk import Corpus
from seqrisk.cli.main import cli
from tests import toy

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::seqrisk.SeqriskWarning")]

PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True}
WORDS, TAGS = (
    ["Ada", "Byron", "left", "New", "York", "today"],
    ["B-PER", "I-PER", "O", "B-LOC", "I-LOC", "O"],
)


@pytest.fixture
def visit(browser, tmp_path):
    """Open page.html from disk, offline. It must raise no error, and request nothing."""
    events, address = [], (tmp_path / "page.html").as_uri()

    def visit(**settings):
        page = browser.new_page(offline=True, **settings)
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda event: events.append(event))
        page.on("request", lambda request: events.append(request.url))
        page.goto(address)
        return page

    yield visit
    for context in browser.contexts:
        context.close()
    assert [event for event in events if event != address] == []


@pytest.fixture
def ask(tmp_path):
    """Write page.html for one sentence, with a tagger that suggests these tags."""

    def ask(words=WORDS, tags=TAGS, **options):
        text = Corpus.from_sentences([words], [tags])
        seqrisk.sample(seqrisk.CRF.fit(text), text, budget=99, **options).save(
            tmp_path / "page.html"
        )

    return ask


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def downloaded(page, folder):
    with type_in(page, ["Control+s"], folder).open(encoding="utf-8-sig", newline="") as stream:
        return [row["tag"] for row in csv.DictReader(stream)]


@pytest.mark.parametrize("suggest", ["--suggest", "--no-suggest"])
def test_from_the_first_key_to_the_estimate(ner, visit, monkeypatch, suggest):
    monkeypatch.chdir(ner.folder)
    ner.model.save("model")
    toy.write(ner.folder / "new.conll", ner.gold)
    CliRunner().invoke(cli, f"sample model new.conll --budget 150 -o page.html {suggest}")
    settings = {"budget": 150, "suggest": suggest == "--suggest"}
    request = ner.sample(**settings)
    type_in(visit(), keys_for(request, [ner.truth(i.words) for i in request.items]), ner.folder)

    line = "estimate model new.conll --labels page.csv --method confidence --json"
    printed = json.loads(CliRunner().invoke(cli, line).stdout)

    from_sheet = ner.result(ner.rows(**settings)).to_dict()
    assert printed["metrics"]["f1"] == pytest.approx(from_sheet["metrics"]["f1"])


@pytest.mark.parametrize("unit", ["sentence", "token"])
def test_tags_are_given_by_letter_and_a_stop_halfway_counts(pos, visit, unit):
    request, keys = pos.sample("page.html", budget=120, unit=unit, suggest=False), []
    for item in request.items[:20]:
        letters = [f"[{pos.truth(item.words)[at]}]" for at in item.positions]
        keys += letters if unit == "token" else ["1", *letters, "Enter"]
    page = visit()
    result = pos.estimate(type_in(page, [*keys, "Control+s"], pos.folder))

    assert page.locator("#count").inner_text() == f"20 of {len(request.items)}"
    rows = [row for row in pos.rows(budget=120, unit=unit) if int(row["item"]) <= 20]
    assert result.metrics == pos.result(rows).metrics


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("", " ".join(TAGS)),
        ("6 l", "B-PER I-PER O B-LOC I-LOC B-LOC"),
        ("2 Space p", "O B-PER I-PER B-LOC I-LOC O"),
        ("ArrowLeft Shift+ArrowLeft p", "B-PER I-PER O O B-PER I-PER"),
        ("ArrowDown ArrowDown p", "B-PER I-PER O B-PER I-PER O"),
        ("ArrowDown Delete", "O O O B-LOC I-LOC O"),
        ("3 / l o Enter", "B-PER I-PER B-LOC B-LOC I-LOC O"),
        ("1 Delete 6 l Control+z", "O O O B-LOC I-LOC O"),
        ("Enter Control+z 6 p", "B-PER I-PER O B-LOC I-LOC B-PER"),
        ("1 Delete 6 l Control+z Control+z Control+y", "O O O B-LOC I-LOC O"),
        ("3 L O Enter", "B-PER I-PER B-LOC B-LOC I-LOC O"),
        ("6 d a t e Enter Enter", "B-PER I-PER O B-LOC I-LOC B-DATE"),
    ],
)
def test_keys(ask, visit, tmp_path, keys, expected):
    ask()
    page = visit()
    press(page, f"{keys} Enter")
    assert downloaded(page, tmp_path) == expected.split()


def test_nothing_is_an_answer_until_it_is_accepted(ask, visit, tmp_path):
    ask(tags=["PROPN", "PROPN", "VERB", "PROPN", "PROPN", "NOUN"], suggest=False)
    page = visit()
    press(page, "1 p p Enter")
    assert "no tag yet" in page.locator("#status").inner_text()
    assert page.locator(".selected").inner_text() == "left"
    assert downloaded(page, tmp_path) == [""] * 6


def test_touch_alone(ask, visit, tmp_path):
    ask(suggest=False)
    page = visit(**PHONE)
    assert page.locator(".labelled").count() == 0
    for name in ["Ada", "Byron", "PER", "New", "York", "LOC", "today", "LOC", "Undo", "Accept"]:
        (page.locator(".word") if name in WORDS else page.locator("button")).get_by_text(name).tap()
    assert downloaded(page, tmp_path) == TAGS


def test_a_selection_is_cleared_by_touch(ask, visit):
    ask()
    page = visit(**PHONE)
    page.locator(".word").first.tap()
    assert page.locator(".selected").count() == 2
    page.locator("#deselect").tap()
    assert page.locator(".selected").count() == 0


@pytest.mark.parametrize("typed", ["INTJ", "intj"])
def test_a_tag_that_the_tagger_lacks_is_typed_and_answers_one_item(pos, visit, typed):
    pos.sample("page.html", budget=30, unit="token")
    page = visit()
    page.keyboard.type(typed)
    press(page, "Enter Enter n n")
    page.reload()
    assert page.locator("#download span").inner_text() == "Download 3 answers"
    assert downloaded(page, pos.folder)[:4] == ["INTJ", "NOUN", "NOUN", ""]
    assert "INTJ" in [row.name for row in pos.estimate(pos.folder / "page.csv").per_tag]


@pytest.mark.parametrize("button", ["#accept", "#labels button >> nth=0"])
def test_a_double_click_or_tap_answers_one_item(pos, visit, button):
    pos.sample("page.html", budget=30, unit="token")
    page = visit()
    page.locator(button).dblclick()
    assert page.locator("#count").inner_text() == "1 of 30"
    page.evaluate("localStorage.clear()")
    page.reload()
    page.locator(button).evaluate(  # A tap is never counted as a second click.
        "b => [1, 1].map(detail => b.dispatchEvent(new MouseEvent('click', {detail})))"
    )
    assert page.locator("#count").inner_text() == "1 of 30"


def test_only_an_answer_leads_on_and_the_help_gives_the_keys_back(ner, visit):
    ner.sample("page.html")
    page = visit()
    press(page, "PageDown")
    page.locator("summary").click()
    press(page, "Enter PageUp PageDown PageDown")
    assert page.locator("#place").inner_text() == "Item 2"


def test_answers_survive_writing_the_same_items_with_another_option(ner, visit):
    ner.sample("page.html")
    page = visit()
    press(page, "1 l Enter")
    before = downloaded(page, ner.folder)
    ner.sample("page.html", suggest=False, ignore_tags=["DATE"])
    page.reload()
    assert downloaded(page, ner.folder) == before
    assert before[0] == "B-LOC"


def test_dragging_the_mouse_selects(ask, visit, tmp_path):
    ask(suggest=False)
    page = visit()
    page.locator(".word").nth(4).drag_to(page.locator(".word").nth(2))
    press(page, "l Enter")
    assert downloaded(page, tmp_path) == ["O", "O", "B-LOC", "I-LOC", "I-LOC", "O"]


def test_work_survives_closing_the_browser_and_stays_with_its_request(ner, browser):
    def session(keys):
        with browser.browser_type.launch_persistent_context(
            ner.folder / "profile", **LAUNCH
        ) as context:
            page = context.new_page()
            page.goto((ner.folder / "page.html").as_uri())
            press(page, keys)
            return page.locator("#place").inner_text(), downloaded(page, ner.folder)

    ner.sample("page.html")
    place, tags = session("1 l Enter Enter")
    assert (place, tags[0]) == ("Item 3", "B-LOC")
    assert session("") == (place, tags)
    ner.sample("page.html", seed=1)
    assert not any(session("")[1])


def test_right_to_left_text_starts_at_the_right_and_arrows_follow_it(ask, visit, tmp_path):
    ask(["דוד", "לוי", "עזב", "New", "York", "היום"], suggest=False)
    page = visit()
    x = [word.bounding_box()["x"] for word in page.locator(".word").all()]
    assert x[5] < x[3] < x[4] < x[2] < x[1] < x[0]
    press(page, "ArrowLeft Shift+ArrowLeft p 4 Space l Enter")
    assert downloaded(page, tmp_path) == TAGS


def test_words_stay_text_and_nothing_sticks_out(ask, visit, tmp_path):
    words = ["</script><script>alert(1)</script>", "=1+1", '"a,b"', "x" * 300, "<!--", "&amp;"]
    ask(words)
    page = visit(**PHONE)
    assert page.locator(".word").all_inner_texts() == words
    assert page.locator("main").evaluate("main => main.scrollWidth") == 360
    press(page, "Enter")
    assert downloaded(page, tmp_path) == TAGS
    assert '"\'=1+1"' in (tmp_path / "page.csv").read_text("utf-8")


def test_a_sentence_is_shown_between_its_neighbours(pos, visit):
    sentences = [["Sentence", str(n)] for n in range(9)]
    job = replace(pos, gold=Corpus.from_sentences(sentences))
    number = int(job.sample("page.html", budget=18).items[0].words[1])
    shown = visit().locator(".context p").all_inner_texts()
    assert shown == [f"Sentence {n}" for n in range(9) if 0 < abs(n - number) <= 3]


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ("B-PER E-PER O B-LOC E-LOC S-LOC", "B-PER I-PER O B-LOC I-LOC B-LOC"),
        ("PER PER O LOC LOC O", " ".join(TAGS)),
        ("B I O B I B", "B I O B I B"),
    ],
)
def test_suggestions_in_any_scheme_come_back_as_the_same_entities(visit, tmp_path, tags, expected):
    text = Corpus.from_sentences([WORDS], [tags.split()])
    model = seqrisk.CRF.fit(text)
    seqrisk.sample(model, text, budget=9).save(tmp_path / "page.html")
    page = visit()
    press(page, "Enter")
    assert downloaded(page, tmp_path) == expected.split()
    result = seqrisk.estimate(model, text, labels=tmp_path / "page.csv", method="confidence")
    assert result.metrics["f1"].value == pytest.approx(1)
