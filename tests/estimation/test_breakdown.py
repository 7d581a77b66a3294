import numpy as np
import pytest
from scipy.stats import binomtest

from seqrisk.corpus.corpus import Corpus
from seqrisk.estimation import tables
from seqrisk.estimation.sampling import wilson_interval
from seqrisk.estimation.tables import Doubts, WordCosts
from seqrisk.judge.shift import Profile


def test_one_factor_on_the_odds_reaches_the_total():
    parts, wholes = np.array([1.0, 5.0, 0.0]), np.array([10.0, 6.0, 0.0])
    moved = tables.with_odds_times(parts, wholes, tables.odds_factor(parts, wholes, 12))
    assert moved.sum() == pytest.approx(12)
    odds = moved[:2] / (wholes - moved)[:2]
    assert odds[0] / odds[1] == pytest.approx((1 / 9) / (5 / 1))


def test_doubts_are_excerpts_and_keep_the_worst_of_each_word():
    text = Corpus.from_sentences([["a", "b"], ["x"] * 100 + ["a"] + ["y"] * 100])
    rows, tags = np.array([0, 1, 102]), np.zeros(3, dtype=int)
    doubts = Doubts.of(text, rows, rows + 1, np.array([0.6, 0.7, 0.9]), ["N", "V"], tags, tags + 1)
    listed = (doubts + doubts).listed
    assert [(d.words[d.start : d.end], d.probability) for d in listed] == [
        (["a"], 0.9),
        (["b"], 0.7),
    ]
    assert len(listed[0].words) == 51


def test_word_costs_add_up_and_name_the_commonest_confusion():
    text, best = Corpus.from_sentences([["run", "run", "the", "."]]), np.array([0, 1, 2, 2])
    wrong = np.array([[0, 0.5, 0.1], [0.2, 0, 0], [0, 0, 0], [0.9, 0, 0]])
    costs = WordCosts.of(text, best, wrong, np.array([1, 1, 1, 0], bool), ["N", "V", "D"])
    [cost] = (costs + costs).listed(1.0)
    assert (cost.word, cost.count, cost.predicted, cost.suggested) == ("run", 4, "N", "V")
    assert cost.errors == pytest.approx(1.6)


@pytest.mark.parametrize(("right", "trials"), [(0, 10), (45, 50), (20, 20)])
def test_an_interval_for_a_share_is_wilsons(right, trials):
    plain = wilson_interval(right / trials, trials, 0.9)
    assert (plain.low, plain.high) == pytest.approx(
        binomtest(right, trials).proportion_ci(0.9, "wilson")
    )


def test_the_distance_does_not_mistake_a_small_sample_for_a_shift():
    rng, shares = np.random.default_rng(0), 1 / np.arange(1, 301)
    shares /= shares.sum()
    moved = np.roll(shares, 1)

    def profile(p, tokens):
        return Profile(rng.multinomial(tokens, p), 1, tokens, 0, 0, 0, 0, 0, 0)

    old = profile(shares, 20_000)
    assert (
        np.mean([profile(shares, 2000).distance(old) for _ in range(20)]) < 0.01
    )  # The noise alone is 0.04.
    truth = ((shares - moved) ** 2 / (2 * (shares + moved))).sum()
    assert profile(moved, 2000).distance(old) == pytest.approx(truth, abs=0.02)
