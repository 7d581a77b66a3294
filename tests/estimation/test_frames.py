import sys
from dataclasses import replace

import numpy as np
import pytest

import seqrisk
from seqrisk.estimation.result import Doubt, Metric, Slice
from tests import toy

pytest.importorskip("pandas")

GOLD = [(["dogs", "watch", "light"], ["NOUN", "VERB", "NOUN"]), (["watch"], ["VERB"])]


@pytest.fixture(scope="module")
def result():
    return seqrisk.score(lambda words: ["VERB" if w == "light" else "NOUN" for w in words], GOLD)


def test_metrics():
    model = seqrisk.HMM.fit(toy.corpus(50))
    result = seqrisk.estimate(model, toy.corpus(20, 1), dev=toy.corpus(20, 2), method="atc")
    metric = result.metrics["accuracy"]
    row = {"value": metric.value, "low": metric.low, "high": metric.high}
    assert result.to_pandas().loc["accuracy"].to_dict() == row | {"dev": result.dev["accuracy"]}


def test_tables_of_a_score(result):
    assert result.to_pandas("confusion").loc["VERB"].to_dict() == {"NOUN": 2, "VERB": 0}
    assert result.to_pandas("per_tag").set_index("name").recall["NOUN"] == 0.5
    assert result.to_pandas("costly_words").word.tolist() == ["watch", "light"]
    assert np.isnan(result.to_pandas().dev["accuracy"])


def test_doubts_show_their_text_and_slices_are_flat(result):
    doubt = Doubt(["in", "New", "York"], 1, 3, "PER", "LOC", 0.9)
    part = Slice("a.txt", 5, {"f1": Metric(0.5, 0.4, 0.6)}, "ok", [])
    result = replace(result, likely_errors=[doubt], slices=[part])
    assert result.to_pandas("likely_errors").text.tolist() == ["New York"]
    assert result.to_pandas("slices").loc[0, ["f1", "f1_high"]].tolist() == [0.5, 0.6]


def test_a_table_that_the_method_lacks_is_empty(result):
    assert result.to_pandas("per_type").sort_values("f1").empty
    assert result.to_pandas("likely_errors").text.empty
    assert replace(result, confusion=None).to_pandas("confusion").empty


def test_refusals(result, monkeypatch):
    with pytest.raises(seqrisk.InputError, match="choose from metrics, confusion, warnings"):
        result.to_pandas("tags")
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(seqrisk.InputError, match=r"\[pandas\]"):
        result.to_pandas()
