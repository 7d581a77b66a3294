"""Paired differences without labels, against formulas and counts."""

import numpy as np
import pytest
from scipy.stats import norm

import seqrisk
from seqrisk.estimation import ranking as pairing
from tests import toy


def test_two_taggers_share_the_chance_as_the_normal_law_says():
    chances = pairing.chances_of_being_best([0.82, 0.8], np.array([[0, 0.03**2], [0.03**2, 0]]))
    np.testing.assert_allclose(chances, norm.cdf([2 / 3, -2 / 3]), atol=0.01)


def test_twins_split_their_chance_and_take_none_from_a_third():
    variances = np.array([[0, 0, 1], [0, 0, 1], [1, 1, 0]]) / 100
    chances = pairing.chances_of_being_best([0.5] * 3, variances)
    np.testing.assert_allclose(chances, [0.25, 0.25, 0.5], atol=0.01)


def test_close_taggers_are_told_apart_far_better_than_their_own_intervals_allow(train, dev):
    models = {f"l2={l2}": seqrisk.train(train, l2=l2) for l2 in (0.1, 0.2)}
    models["poor"] = seqrisk.train(toy.corpus(12, seed=7, noise=0.4))
    text = toy.corpus(300, seed=8, noise=0.2)
    ranking = seqrisk.compare(models, text, train=train, dev=dev, method="judge")
    truth = {name: seqrisk.score(m, text).metrics["accuracy"].value for name, m in models.items()}
    (rival, gap), own = next(iter(ranking.behind.items())), ranking.results[ranking.best]
    assert gap.high - gap.low < (own.metrics["accuracy"].high - own.metrics["accuracy"].low) / 2
    assert gap.value == pytest.approx(truth[ranking.best] - truth[rival], abs=0.01)
    assert sum(ranking.probability_best.values()) == pytest.approx(1)
    assert ranking.to_dict()["probability_best"]["poor"] < 0.01


@pytest.mark.slow
def test_a_spacy_pipeline_does_not_tokenize_for_the_others(dev):
    from tests.foreign import toy_pipeline

    crf, texts = seqrisk.train(dev), ["It's a well-known fact, isn't it? See e.g. a/b."] * 5
    records = [{"text": text} for text in texts]
    alone = seqrisk.estimate(crf, records, method="confidence")
    for models in [toy_pipeline(), crf], [crf, toy_pipeline()]:
        results = seqrisk.compare(models, records, method="confidence").results
        assert results[f"model {models.index(crf) + 1}"].metrics == alone.metrics
    assert seqrisk.estimate(toy_pipeline(), records, method="confidence").tokens != alone.tokens
