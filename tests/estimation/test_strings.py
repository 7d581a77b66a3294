"""What an estimate makes of spans that have no tags: invented strings, and nested ones."""

import re

import pytest

import seqrisk
from tests import raw, toy

pytestmark = pytest.mark.filterwarnings("ignore::seqrisk.SeqriskWarning")


@pytest.mark.parametrize("method", ["judge", "dev"])
def test_an_estimate_counts_such_strings_once_and_as_wrong(method):
    train, dev, new = (raw.documents(toy.corpus(n, n, entities=True), n) for n in (150, 90, 120))

    def estimated(*invented):
        def extract(text):
            return [(*m.span(), "LOC") for m in re.finditer(r"[A-Z]\w+", text)] + [*invented]

        model = seqrisk.span_tagger(extract)
        return seqrisk.estimate(model, new, train=train, dev=dev, method=method, by="id"), model

    (honest, _), (result, model) = estimated(), estimated(("Atlantis", "LOC"))
    placed = sum(honest.composition.tags.values())
    assert result.not_in_text == pytest.approx(len(new) / (placed + len(new)))
    precision, recall, f1 = (result.metrics[name].value for name in ("precision", "recall", "f1"))
    assert precision == pytest.approx(honest.metrics["precision"].value * (1 - result.not_in_text))
    assert recall == pytest.approx(honest.metrics["recall"].value)
    assert f1 == pytest.approx(2 * precision * recall / (precision + recall), abs=0.02)
    assert result.dev["f1"] == pytest.approx(seqrisk.score(model, dev).metrics["f1"].value)
    assert all("not-in-text" in row.warnings for row in result.slices)


def test_it_says_that_nested_spans_are_left_out():
    rows = [{"text": "Bank of Oslo", "spans": [[0, 12, "ORG"], [8, 12, "LOC"]]}]
    result = seqrisk.estimate(rows, rows, dev=rows, method="dev")
    assert "spans-nested" in [warning.code for warning in result.warnings]
