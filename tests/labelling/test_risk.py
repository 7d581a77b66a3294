"""The bounds behind a policy, against the binomial distribution and planted populations."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import beta, binom

from seqrisk.labelling.policy import risk, words
from seqrisk.labelling.policy.risk import Scored


@pytest.mark.parametrize(("errors", "n"), [(0, 45), (3, 100), (40, 50)])
def test_for_independent_trials_the_bound_is_clopper_and_pearson_s(errors, n):
    found = risk.upper_bound(7.0 * (np.arange(n) < errors), np.full(n, 7.0), 7.0, 0.9)
    assert found == pytest.approx(beta.ppf(0.9, errors + 1, n - errors))


@pytest.mark.parametrize("n", [0, 44, 45, 76, 77, 500])
def test_the_threshold_allows_the_misses_that_the_binomial_allows(n):
    allowed = np.count_nonzero(binom.cdf(np.arange(n), n, 0.05) <= 0.1) - 1
    entities = Scored(np.arange(n) * 1.0, np.arange(n), np.ones(n))
    assert risk.recall_threshold(entities, 0.95, 0.9) == (None if allowed < 0 else allowed)


def test_entities_that_are_missed_together_count_as_one():
    def threshold(sentences):
        sentence = np.repeat(np.arange(sentences), 5)
        return risk.recall_threshold(
            Scored(sentence * 1.0, sentence, np.ones(sentences)), 0.95, 0.9
        )

    assert (threshold(40), threshold(50)) == (None, 0)


def test_a_sample_that_sought_entities_does_not_vouch_for_the_sentences_without():
    def threshold(others):
        """Sixty sentences with an entity each, and 90 without that each stand for `others`."""
        weight = np.repeat([1.0, others], [60, 90])
        return risk.recall_threshold(Scored(np.arange(60.0), np.arange(60), weight), 0.95, 0.9)

    assert (threshold(1), threshold(10)) == (0, None)


def test_the_promise_holds_when_the_hard_entities_are_the_least_likely_to_be_drawn():
    rng, recalls = np.random.default_rng(0), []
    for _ in range(300):  # Scores are uniform in the text, and drawn with the density 0.4 + 1.2 s.
        score = (np.sqrt(0.16 + 2.4 * rng.random(300)) - 0.4) / 1.2
        entities = Scored(score, np.arange(300), 1 / (0.4 + 1.2 * score))
        recalls.append(1 - risk.recall_threshold(entities, 0.9, 0.9))
    assert np.mean(np.array(recalls) >= 0.9) >= 0.87
    assert np.median(recalls) < 0.95


def test_the_promised_precision_holds():
    rng, precisions = np.random.default_rng(0), []
    for _ in range(300):  # A span is right with the probability that is its score.
        score = rng.random(400)
        spans = Scored(score, np.arange(400) // 2, np.ones(200))
        threshold = risk.precision_threshold(spans, rng.random(400) < score, 0.8, 0.9)
        precisions.append(1 if threshold is None else (1 + max(threshold, 0)) / 2)
    assert np.mean(np.array(precisions) >= 0.8) >= 0.87
    assert np.median(precisions) < 0.88


def test_a_word_is_scored_as_by_a_fit_without_its_sentence():
    rng, sentence = np.random.default_rng(0), np.repeat(np.arange(60), 10)
    features = rng.normal(size=(600, words.N_FEATURES))
    inside = rng.random(600) < expit(2 * features[:, 4] - 2)
    coefficients, scores = words.fit(features, inside, sentence)
    assert coefficients.argmax() == 4
    for s in np.unique(sentence[inside])[:10]:
        own = sentence == s
        without, _ = words.fit(features[~own], inside[~own], sentence[~own])
        exact = features[own] @ without
        error, leak = (np.abs(x - exact).max() for x in (scores[own], features[own] @ coefficients))
        assert error < 0.01 + leak / 4
