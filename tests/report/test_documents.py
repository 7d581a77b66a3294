import csv
import json

import numpy as np
import pytest
from click.testing import CliRunner

import seqrisk
from seqrisk import Gate, Result
from seqrisk.cli.main import cli
from tests import raw, toy

TRAIN, DEV, NEW = (raw.documents(toy.corpus(n, n, 0.1, entities=True), n) for n in (600, 300, 240))
TEXTS = {record["id"]: record["text"] for record in NEW}
MODEL = seqrisk.train(TRAIN[:15], iterations=20)
GIVEN = {"train": TRAIN, "dev": DEV}


@pytest.fixture(scope="module")
def result():
    return seqrisk.estimate(MODEL, [*NEW, {"id": "none", "text": "the dogs"}], by="id", **GIVEN)


def test_likely_errors_point_into_their_documents(result):
    assert result.likely_errors
    page = seqrisk.to_html(result)
    for doubt in [*result.likely_errors, *result.likely_missed]:
        quoted = TEXTS[doubt.document][doubt.start_char : doubt.end_char]
        assert list(seqrisk.read([{"text": quoted}])) == [doubt.words[doubt.start : doubt.end]]
        assert f"{doubt.document} {doubt.start_char}:{doubt.end_char}" in page
    assert Result.from_dict(json.loads(json.dumps(result.to_dict()))).to_dict() == result.to_dict()


def test_a_document_without_entities_has_no_f1_and_is_not_among_the_worst(result):
    plain = result.slices[-1]
    assert "accuracy" in plain.metrics
    assert not {"f1", "precision", "recall"} & set(plain.metrics)
    assert plain.expected_errors < np.mean([row.expected_errors for row in result.slices])


def test_score_leaves_out_what_it_cannot_measure_and_a_gate_on_that_fails():
    result = seqrisk.score(MODEL, [(["the", "dogs"], ["O", "O"])])
    assert list(result.metrics) == ["accuracy", "log_loss"]
    assert not Gate(fail_under={"f1": 0.5}).apply(result).passed
    assert "100.0%" in seqrisk.to_html(result)


def test_expected_errors_add_up_to_the_estimate():
    whole = seqrisk.estimate(MODEL, NEW, **GIVEN)
    expected = sum(row.predicted + row.actual - 2 * row.correct for row in whole.per_type)
    found = seqrisk.tag(MODEL, NEW, documents=True, confidence=True, **GIVEN)
    assert sum(record["expected_errors"] for record in found) == pytest.approx(expected, rel=0.2)
    right = [span["confidence"] for record in found for span in record["spans"]]
    assert np.mean(right) == pytest.approx(whole.metrics["precision"].value, abs=0.02)


def test_a_sheet_says_where_each_word_is_and_is_read_back(tmp_path):
    with pytest.warns(seqrisk.SeqriskWarning):
        seqrisk.sample(MODEL, NEW, budget=200).save(tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as stream:
        rows = [{**row, "tag": row["suggested"]} for row in csv.DictReader(stream)]
    for row in (row for row in rows if row["word"].isascii()):
        assert TEXTS[row["document"]][int(row["start"]) : int(row["end"])] == row["word"]
    with (tmp_path / "a.csv").open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([rows[0], *(row.values() for row in rows)])
    assert seqrisk.estimate(MODEL, NEW, labels=tmp_path / "a.csv").method == "labels"


def test_a_result_is_short_in_a_notebook(result):
    assert len(repr(result)) < 200
    shown = result._repr_html_()
    assert shown.count("<tr>") == 1 + len(result.shown())
    assert f"<td>{result.metrics['f1'].value:.3f}</td>" in shown
    ranking = seqrisk.compare({"<b>": MODEL, "same": MODEL}, NEW, method="confidence")
    assert "&lt;b&gt;" in ranking._repr_html_()
    assert len(repr(ranking)) < 200


def test_the_command_writes_a_record_for_each_row(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "first_word.py").write_text("def find(text):\n    return [(0, 4, 'LOC', 0.9)]\n")
    (tmp_path / "a.csv").write_text("id,text\n7,Oslo calls\n8,\n")
    done = CliRunner().invoke(
        cli, ["tag", "spans:first_word:find", "a.csv", "--documents", "--cache", "kept"]
    )
    span = {"start": 0, "end": 4, "label": "LOC", "text": "Oslo"}
    assert list(map(json.loads, done.stdout.splitlines())) == [
        {"id": "7", "text": "Oslo calls", "spans": [span]},
        {"id": "8", "text": "", "spans": []},
    ]
