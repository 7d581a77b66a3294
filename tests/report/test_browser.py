"""The page in headless Chromium."""

from dataclasses import replace

import pytest

import seqrisk
from seqrisk.estimation.result import Doubt
from tests.report.samples import bare, full
from tests.report.test_page import pages

pytestmark = pytest.mark.slow


@pytest.fixture
def visit(browser, tmp_path):
    """Open a page from disk, offline. It must raise no error or dialog, and request nothing."""

    def visit(html, width=1200, **settings):
        file, events = tmp_path / "page.html", []
        file.write_text(html, "utf-8")
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True, **settings)
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda event: events.append(event))
        page.on("request", lambda request: events.append(request.url))
        page.goto(file.as_uri())
        assert events == [file.as_uri()]
        return page

    yield visit
    for context in browser.contexts:
        context.close()


def test_markup_in_tokens_is_shown_and_not_run(visit):
    token = "</mark><script>document.title='ran'</script>"
    page = visit(pages(token)[0])
    assert page.title() == "Accuracy 86.0% · seqrisk"
    assert page.locator("mark").first.inner_text() == token
    assert page.locator("script").count() == 1


def test_the_policy_blocks_any_script_but_the_page_s_own(visit):
    page = visit(seqrisk.to_html(bare()))
    page.evaluate(
        """() => document.body.append(Object.assign(
            document.createElement("script"), {text: "document.title = 'ran'"}))"""
    )
    assert page.title() != "ran"


def test_the_filter_keeps_sentences_with_every_term(visit):
    page = visit(seqrisk.to_html(full()))
    expected = {"": ["walks", "San Remo", "Light"], "RAIN": ["Light"], "reached loc": ["San Remo"]}
    for query, marked in (expected | {"(": []}).items():
        page.get_by_label("Filter by word or tag").fill(query)
        assert page.locator("mark:visible").all_inner_texts() == marked
        assert page.locator("output").inner_text() == f"{len(marked)} of 3"


def test_the_filter_takes_tags_whole_and_a_pair_in_order(visit):
    pairs = {
        "Oslo": ("O", "LOC"),
        "Exxon": ("ORG", "O"),
        "Per": ("PER", "ORG"),
        "so": ("ORG", "PER"),
    }
    doubts = [Doubt([word, "left"], 0, 1, *tags, 0.9) for word, tags in pairs.items()]
    page = visit(seqrisk.to_html(bare(likely_errors=doubts)))
    expected = {"O": "Oslo Exxon", "X": "", "B-PER": "Per so", "ORG PER": "so", "PER → ORG": "Per"}
    for query, marked in (expected | {"per": "Per", "so": "so"}).items():
        page.get_by_label("Filter by word or tag").fill(query)
        assert page.locator("mark:visible").all_inner_texts() == marked.split()


def test_on_a_phone_the_tables_of_figures_need_no_scrolling(visit):
    for html in pages("weblog-blogspot.com_2004-ENG"):
        boxes = visit(html, 360).locator(":is(#ranking, #slices, #types, #history) .scroll")
        assert set(boxes.evaluate_all("all => all.map(b => b.scrollWidth - b.clientWidth)")) == {0}


def test_without_scripts_only_the_filter_is_lost(visit):
    page = visit(seqrisk.to_html(full()), java_script_enabled=False)
    assert page.locator("mark:visible").count() == 3
    assert not page.locator("input").is_visible()


@pytest.mark.parametrize(
    "words", [["הכלב", "רץ", "הביתה", "מהר"], ["ذهب", "الولد", "إلى", "البيت"]]
)
def test_right_to_left_sentences_start_at_the_right(visit, words):
    doubts = [Doubt(words, 0, 1, "A", "B", 0.9), Doubt(words, 3, 4, "A", "B", 0.8)]
    page = visit(seqrisk.to_html(replace(bare(), likely_errors=doubts)))
    first, last = (mark.bounding_box()["x"] for mark in page.locator("mark").all())
    tagged, likely = (tag.bounding_box()["x"] for tag in page.locator("#doubts .tag").all()[:2])
    assert last < first < tagged < likely


@pytest.mark.parametrize("width", [320, 700, 900, 1400])
def test_nothing_sticks_out_sideways(visit, width):
    for html in pages("unbreakable" * 40):
        assert visit(html, width).evaluate("document.documentElement.scrollWidth") == width


def test_colours_follow_the_reader_s_scheme(visit):
    def brightness(page, name):
        colour = page.evaluate(f"getComputedStyle(document.body).{name}")
        return sum(map(int, colour.removeprefix("rgb(").removesuffix(")").split(",")))

    light, dark = (visit(seqrisk.to_html(bare()), color_scheme=s) for s in ("light", "dark"))
    assert brightness(light, "color") < 150 < 650 < brightness(light, "backgroundColor")
    assert brightness(dark, "backgroundColor") < 150 < 650 < brightness(dark, "color")
