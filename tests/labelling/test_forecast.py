"""A forecast that is sure of the true tags expects the counts that scoring finds."""

from dataclasses import astuple

import numpy as np
import pytest

from seqrisk import Corpus
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.metrics import compare
from seqrisk.estimation.confidences import Confidences, Output
from seqrisk.labelling.forecast import Forecast
from seqrisk.taggers.protocol import PlainTagging

TAGS = "O", "B-LOC", "I-LOC", "B-PER", "I-PER"
GOLD = "B-PER I-PER O B-PER I-PER O B-LOC O B-LOC O B-LOC O O"
SAID = "B-PER O     O B-PER O     O B-PER O B-LOC O O     O B-LOC"


@pytest.mark.parametrize("match", ["exact", "cover"])
def test_a_sure_forecast_expects_the_true_counts(match):
    gold, conventions = (
        Corpus.from_sentences([["a"] * 13], [GOLD.split()]),
        Conventions(match=match),
    )
    best, pooled = np.array(list(map(TAGS.index, SAID.split()))), np.eye(5)[gold.tags_in(TAGS)]
    sure = Confidences.under(pooled, Output(TAGS, best, gold.offsets, conventions))
    forecast, truth = (
        Forecast(PlainTagging(best), sure, pooled),
        compare(gold, TAGS, best, conventions),
    )

    assert forecast.expected().sum(axis=0) == pytest.approx(astuple(truth.total()), abs=1e-6)
    types, by_type = forecast.by_class()
    for type, counts in zip(types, by_type.sum(axis=0), strict=True):
        assert counts == pytest.approx(astuple(truth.by_type()[type])[2:], abs=1e-6)
