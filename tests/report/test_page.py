from dataclasses import replace
from datetime import UTC, datetime, timedelta
from html.parser import HTMLParser
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import seqrisk
from seqrisk.cli.reporting import model_name
from seqrisk.estimation.result import Confusion, Doubt, Metric, Slice
from seqrisk.monitoring.history import Run
from seqrisk.report.charts import Axis, HeatMap, shortened
from tests import toy
from tests.report.samples import bare, full


class Parsed(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.elements, self.ids, self.text = [], [], ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, *(name for name, _ in attributes)))
        self.ids += [value for name, value in attributes if name == "id"]

    def handle_data(self, data):
        self.text += data


def runs(count, name=""):
    start = datetime(2026, 3, 1, tzinfo=UTC)
    return [Run(start + timedelta(days=day), name, full()) for day in range(count)]


def pages(word):
    ranking = seqrisk.Ranking("accuracy", {word: full(word), "other": bare()})
    return [
        seqrisk.to_html(full(word), model=word, text=word, history=runs(2, word)),
        seqrisk.to_html(ranking, text=word),
    ]


@pytest.mark.parametrize(
    "word",
    ["<script>alert(1)</script>", '"><img src=x>', "' onclick='x", "{{ 7 * 7 }}", "&lt;<!--"],
)
def test_words_stay_text_everywhere(word):
    for page, harmless in zip(pages(word), pages("walks"), strict=True):
        assert Parsed(page).elements == Parsed(harmless).elements
        assert word in Parsed(page).text


def test_control_characters_are_spelled_out():
    page, _ = pages("a\u202eb\x00\ud800")
    assert "a\\u202eb\\x00\\ud800" in page
    assert b"\xe2\x80\xae" not in page.encode()


def test_sections_follow_what_the_result_has():
    always = ["headline", "verdict", "next"]
    tables = ["slices", "history", "types", "tags", "words", "confusion", "doubts"]
    assert Parsed(seqrisk.to_html(bare())).ids == [*always, "diagnostics"]
    assert Parsed(pages("walks")[0]).ids == ["gate", *always, *tables, "diagnostics"]


def test_the_headline_stands_beside_dev():
    text = Parsed(seqrisk.to_html(full())).text
    for expected in ("86.0%", "84.0% to 88.0%", "dev 95.0%", "9.0 points below dev", "with care"):
        assert expected in text


def test_the_headline_is_restated_as_counts():
    assert "140 of every 1,000 tokens get the wrong tag, against 50" in seqrisk.to_html(full())
    assert "of every" not in seqrisk.to_html(bare(trust="unreliable"))


def test_a_score_of_entities_is_headed_by_f1():
    labelled = toy.corpus(100, entities=True)
    result = seqrisk.score(seqrisk.HMM.fit(labelled), labelled)
    text = Parsed(seqrisk.to_html(result, history=runs(2))).text
    assert "Measured entity F1" in text
    assert "over time" not in text  # Those runs have no F1.


def test_the_page_stays_small_whatever_the_result_holds():
    word, tags = "w" * 1000, [f"tag{i}" for i in range(300)]
    doubts = [Doubt([word] * 1000, 400, 600, word, word, 0.9)] * 1000
    metrics = {"accuracy": Metric(0.5, 0.4, 0.6)}
    result = replace(
        full(word),
        confusion=Confusion(tags, [[1000] * 300] * 300),
        likely_errors=doubts,
        likely_missed=doubts,
        slices=[Slice(word, 100, metrics, "ok", [])] * 10_000,
    )
    assert len(seqrisk.to_html(result, history=runs(3000, word)).encode()) < 3_000_000


@given(st.lists(st.floats(0, 1), min_size=1))
def test_an_axis_holds_its_values_between_a_few_ticks(values):
    axis = Axis.around(values)
    assert all(0 <= axis.at(value) <= 100 for value in values)
    assert 2 <= len(axis.ticks) <= 7
    assert 0 <= axis.low < axis.high <= 1 + 1e-9


@pytest.mark.parametrize("form", ["{}", "mail/2026/inbox-{}", "weblog-2004-{}-ENG_20040423_000200"])
def test_shortened_names_keep_the_part_that_differs(form):
    names = shortened([form.format(n) for n in range(100, 300)], 16)
    assert len(set(names)) == 200
    assert max(map(len, names)) <= 16


def test_only_chunks_are_joined_by_a_line():
    slices = [Slice(str(n), 100, bare().metrics, "ok", []) for n in range(150)]
    for field in "chunk", "author":
        page = seqrisk.to_html(bare(sliced_by=field, slices=slices))
        assert ("<polyline" in page) is (field == "chunk")


def test_the_page_has_the_warnings_that_went_to_standard_error(run):
    ran = run("score model dev.conll --ignore-tag nothing --html page.html")
    assert ran.err.removeprefix("warning: ").strip() in Parsed(Path("page.html").read_text()).text


def test_the_heat_map_is_shaded_by_errors_alone():
    heat = HeatMap.of(Confusion(["B", "A", "unused"], [[9000, 36, 0], [1, 50, 0], [0, 0, 0]]))
    assert heat.tags == ["A", "B"]
    assert (heat.cells[0][1], heat.cells[1][0]) == ((1, 1), (36, 6))


def test_the_page_names_no_folder_of_the_model(run):
    Path("private").mkdir()
    run("tag model dev.conll -o private/stored.jsonl")
    assert run("score predictions:private/stored.jsonl dev.conll --html page.html").code == 0
    assert "<bdi>predictions:stored.jsonl</bdi>" in Path("page.html").read_text("utf-8")
    assert model_name(f"spacy:{Path('private').resolve()}") == "spacy:private"
    assert model_name("hf:dslim/bert-base-NER") == "hf:dslim/bert-base-NER"


def test_an_unreliable_tensor_result_says_so_in_its_title_and_points_to_the_judge():
    page = seqrisk.to_html(replace(bare(trust="unreliable"), method="tensor"))
    assert "<title>Accuracy is not known" in page
    assert "--method</span> <span>judge" in page
