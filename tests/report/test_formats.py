"""Files that earlier releases wrote must still open."""

import json
import shutil

import pytest

import seqrisk
from seqrisk import InputError, Result
from seqrisk.estimation.result import Metric
from tests import toy
from tests.report.make_fixtures import FOLDER, METHODS, MODEL
from tests.report.samples import full


def test_a_result_of_schema_1_opens_with_every_table():
    stored = json.loads((FOLDER / "result-v1.json").read_text())
    result = Result.from_dict(stored)
    assert result == full()
    assert stored.items() <= result.to_dict().items()


@pytest.mark.parametrize("stored", [{"schema": 99}, {"schema": 1}, {"schema": 1, "metrics": 3}, []])
def test_other_json_is_not_taken_for_a_result(stored):
    with pytest.raises(InputError, match=r"upgrade|not a seqrisk result"):
        Result.from_dict(stored)


def test_a_history_of_version_1_opens():
    first, second = seqrisk.read_history(FOLDER / "history-v1.jsonl")
    assert (first.name, first.time.isoformat()) == ("day1.txt", "2026-03-01T02:30:00+00:00")
    assert (first.result.trust, first.result.passed) == ("ok", True)
    assert (second.result.trust, second.result.passed) == ("caution", False)
    assert second.result.metrics["accuracy"] == Metric(0.86, 0.84, 0.88)


@pytest.mark.parametrize(
    ("name", "changed"),
    [("history-v1", ["tagger"]), ("history-v1-composition", ["casing", "costly-words"])],
)
def test_a_stored_history_serves_a_gate_on_change(tmp_path, name, changed):
    history = shutil.copy(FOLDER / f"{name}.jsonl", tmp_path)
    text = [[word.lower() for word in words] for words in toy.corpus(300, seed=9, noise=0.9)]
    given = {"train": toy.corpus(200, seed=1), "method": "judge", "history": history}
    result = seqrisk.estimate(
        MODEL, text, gate=seqrisk.Gate(fail_change={"accuracy": 0.01}), **given
    )
    assert "the median of 1 recent passing run" in result.checks[0].message
    assert [change.code for change in result.changes if change.code != "rate"] == changed


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("version", [1, 2, 3])
def test_an_estimator_of_each_version_opens_and_estimates(method, version):
    text = toy.corpus(500, seed=9)
    result = seqrisk.estimate(MODEL, text, estimator=FOLDER / f"{method}-v{version}.estimator")
    truth, dev = (
        seqrisk.score(MODEL, labelled, ignore_tags=["PUNCT"]).metrics["accuracy"].value
        for labelled in (text, toy.corpus(200, seed=2))
    )
    assert result.method == method
    assert result.dev["accuracy"] == pytest.approx(dev)
    if (method, version) == ("judge", 1):  # It is migrated to one that dev does not calibrate.
        given = {"train": toy.corpus(200, seed=1), "ignore_tags": ["PUNCT"], "method": "judge"}
        truth = seqrisk.estimate(MODEL, text, **given).metrics["accuracy"].value
        assert "old-estimator" in [warning.code for warning in result.warnings]
    assert result.metrics["accuracy"].value == pytest.approx(truth, abs=0.03)
