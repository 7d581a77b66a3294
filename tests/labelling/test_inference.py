"""The design and the estimator on arrays, against simulation, textbook formulas and ppi-python."""

import numpy as np
import pytest

from seqrisk.corpus.metrics import Counts
from seqrisk.labelling import design
from seqrisk.labelling.inference import Sample, correct


def token_counts(right):
    counts = np.zeros((*np.shape(right), 6))
    counts[..., 0], counts[..., 1] = 1, right
    return counts


def draws(observed, expected, cost, budget, rng, repeats=1000):
    """Draw as `sample` does, and pad the draws to one size."""
    doubt = design.variances(expected, entities=bool(expected[:, 2].any()))
    priority = design.priorities(doubt, cost, doubt.sum() / cost.sum())
    rows, probability = np.zeros((repeats, budget), int), np.zeros((repeats, budget))
    for r in range(repeats):
        taken, threshold = design.smallest_within(rng.random(len(cost)) / priority, cost, budget)
        rows[r, : len(taken)] = taken
        probability[r, : len(taken)] = design.probabilities(priority[taken], threshold)
    size = (probability > 0).sum(axis=1).max()
    rows, probability = rows[:, :size], probability[:, :size]
    weight = np.divide(1, probability, where=probability > 0, out=np.zeros_like(probability))
    return Sample(observed[rows], expected[rows], probability, weight)


def test_inverse_probabilities_count_every_item_once_on_average():
    rng = np.random.default_rng(0)
    cost, priority = np.array([1, 9, 2, 5, 3, 1, 4, 7]), np.array([1, 2, 9, 1, 0.5, 30, 2, 1])
    total = np.zeros(8)
    for _ in range(10_000):
        taken, threshold = design.smallest_within(rng.random(8) / priority, cost, 22)
        assert cost[taken].sum() <= 22
        total[taken] += 1 / design.probabilities(priority[taken], threshold)
    np.testing.assert_allclose(total / 10_000, 1, atol=0.04)


JUDGES = {
    "calibrated": lambda p, rng: p,
    "shuffled": lambda p, rng: rng.permutation(p),
    "inverted": lambda p, rng: 1 - p,
    "certain": lambda p, rng: np.ones_like(p),
    "overconfident": lambda p, rng: np.where(p > 0.5, 0.9999, p),
}


@pytest.mark.parametrize("errors", [0.02, 0.3])
@pytest.mark.parametrize("judge", JUDGES)
def test_token_intervals_cover_whatever_the_judge(judge, errors):
    rng = np.random.default_rng(1)
    chance = 1 - rng.beta(errors / 2, (1 - errors) / 2, 3000)
    observed = token_counts(rng.random(3000) < chance)
    expected = token_counts(JUDGES[judge](chance, rng))
    sample = draws(observed, expected, np.ones(3000, int), 200, rng, 600)
    value, low, high = correct(sample, expected.sum(axis=0)).interval("accuracy", 0.9)
    truth = observed[:, 1].mean()
    assert np.mean((low <= truth) & (truth <= high)) >= 0.87
    assert abs(value.mean() - truth) < 0.2 * value.std()
    # No sample of 200 can rule out 3 unseen errors, however good the judge really is.
    assert np.mean(high - low) < 1.2 * 2 * 1.645 * value.std() + 3 / 200


@pytest.mark.parametrize("metric", ["precision", "recall", "f1"])
def test_entity_intervals_cover_with_an_optimistic_judge(metric):
    rng = np.random.default_rng(2)
    tokens = rng.integers(3, 30, 1500)
    predicted, chance = rng.poisson(tokens / 20), rng.beta(2, 1, 1500)
    right = rng.binomial(predicted, chance)
    gold = right + rng.poisson(tokens / 40)
    hoped = predicted * np.sqrt(chance)
    observed = np.column_stack([tokens, tokens, predicted, right, gold, right]).astype(float)
    expected = np.column_stack([tokens, tokens, predicted, hoped, hoped + tokens / 200, hoped])
    sample = draws(observed, expected, tokens, 1500, rng, 600)
    _, low, high = correct(sample, expected.sum(axis=0)).interval(metric, 0.9)
    truth = getattr(Counts(*observed.sum(axis=0)), metric)
    assert 0.87 <= np.mean((low <= truth) & (truth <= high)) <= 0.96


def uniform(right, forecast, population):
    probability = np.full(len(right), len(right) / population)
    return Sample(token_counts(right), token_counts(forecast), probability, 1 / probability)


def test_a_sample_without_any_surprise_still_has_a_width():
    sample = uniform(np.ones(100), np.ones(100), 1e6)
    value, low, high = correct(sample, token_counts(1.0) * 1e6).interval("accuracy", 0.9)
    assert value == high == 1
    assert 0.96 < low <= 0.05 ** (1 / 100) + 0.002  # Clopper and Pearson's bound.


def test_labelling_everything_gives_the_exact_value():
    rng = np.random.default_rng(3)
    right, forecast = rng.random(50) < 0.8, rng.random(50)
    correction = correct(uniform(right, forecast, 50), token_counts(forecast).sum(axis=0))
    np.testing.assert_allclose(correction.interval("accuracy", 0.9), right.mean(), atol=1e-9)


@pytest.mark.parametrize("useful", [1.0, 0.5, 0.0])
def test_agrees_with_ppi_python_on_a_large_uniform_sample(useful):
    ppi = pytest.importorskip("ppi_py")
    rng, n = np.random.default_rng(4), 2000
    chance = rng.beta(1, 0.25, 400_000)
    right = (rng.random(n) < chance[:n]).astype(float)
    forecast = np.where(rng.random(len(chance)) < useful, chance, rng.permutation(chance))
    correction = correct(uniform(right, forecast[:n], 400_000), token_counts(forecast).sum(axis=0))
    value, low, high = correction.interval("accuracy", 0.9)
    theirs = np.ravel(ppi.ppi_mean_ci(right, forecast[:n], forecast[n:], alpha=0.1))
    assert value == pytest.approx(theirs.mean(), abs=3e-4)
    np.testing.assert_allclose([low, high], theirs, atol=1e-3)
    assert high - low == pytest.approx(np.ptp(theirs), rel=0.02)


def test_token_accuracy_allows_for_rare_missed_entities_of_several_tokens():
    rng = np.random.default_rng(5)
    tokens, predicted = np.full(1500, 15), rng.random(1500) < 0.3
    missed = ~predicted & (rng.random(1500) < 0.03)
    correct_tags = tokens - missed * rng.integers(2, 6, 1500)
    gold = predicted | missed
    observed = np.column_stack([tokens, correct_tags, predicted, predicted, gold, predicted]) * 1.0
    expected = np.column_stack([tokens, tokens, *[predicted] * 4]) * 1.0
    sample = draws(observed, expected, tokens, 2250, rng, 600)
    _, low, high = correct(sample, expected.sum(axis=0)).interval("accuracy", 0.9)
    truth = correct_tags.sum() / tokens.sum()
    assert np.mean((low <= truth) & (truth <= high)) >= 0.87
