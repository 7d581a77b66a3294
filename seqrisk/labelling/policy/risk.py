"""Thresholds whose error rate is bounded with a given confidence. Arrays in, numbers out.

Thresholds are tested in a fixed order, from the safest, until one fails (Learn then Test;
Angelopoulos et al. 2021). The sample stands for an endless text, so no bound gains from its being a
large part of the one at hand.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

from seqrisk._base.types import Bools, Floats, Ints

# The entities that show what the next miss would look like: two bands of the lowest scores, each of
# this share of all entities, and of at least so many.
_BAND, _LEAST_BAND = 0.125, 10
_MOST_STEPS = 1000
_FIRST_ERRORS = 2  # The test of precision starts with enough spans to allow so many.
_GROWTH = 1.2


@dataclass(frozen=True, slots=True, eq=False)
class Scored:
    """E true entities or predicted spans of n sampled sentences, each with a score."""

    score: Floats  # (E,)
    sentence: Ints  # (E,)
    weight: Floats  # (n,) how many sentences of the text each stands for

    def counts(self, chosen: Bools | Ints | slice) -> Floats:
        """Return (n,) the weight of the chosen ones in each sentence."""
        return self.weight * np.bincount(self.sentence[chosen], minlength=len(self.weight))


def upper_bound(errors: Floats, trials: Floats, surprise: float, level: float) -> float:
    """Bound sum(errors) / sum(trials) from above, given (n,) weighted counts for each sentence.

    One error of weight `surprise` is added, as in Fay and Feuer (1997), and the bound is the
    quantile of the beta distribution with that ratio's mean and variance. With equal weights and
    one trial in each sentence, it is Clopper and Pearson's.
    """
    total = trials.sum() + surprise
    rate = (errors.sum() + surprise) / total
    if rate >= 1 - 1e-12:
        return 1.0
    variance = (((errors - rate * trials) ** 2).sum() + (surprise * (1 - rate)) ** 2) / total**2
    size = rate * (1 - rate) / variance
    return float(betaincinv(rate * size, (1 - rate) * size, level))


def next_miss(entities: Scored) -> float:
    """Return the weight of an unseen miss, judged by the entities that come closest to being one.

    These tend to lie in sentences that were unlikely to be drawn. Those of one sentence count as
    one heavier miss if their scores are close. It is at least the mean sentence's: where entities
    are rare, a sample that sought them says little about the many sentences that seem to have none.
    """
    order = np.argsort(entities.score, kind="stable")
    size = max(_LEAST_BAND, int(_BAND * len(order)))
    bands = entities.counts(order[:size]), entities.counts(order[size : 2 * size])
    if not len(order):
        return 1.0
    return max(_size_biased_mean(np.concatenate(bands)), float(entities.weight.mean()))


def recall_bound(entities: Scored, threshold: float, level: float) -> float:
    """Bound from below the share of entities whose score is at least the threshold."""
    missed, all = entities.counts(entities.score < threshold), entities.counts(slice(None))
    return 1 - upper_bound(missed, all, next_miss(entities), level)


def recall_threshold(entities: Scored, target: float, level: float) -> float | None:
    """Return the highest threshold that `target` of all entities reach, or None if none is sure."""
    all, surprise, found = entities.counts(slice(None)), next_miss(entities), None
    for threshold in np.unique(entities.score)[:: 1 + len(entities.score) // _MOST_STEPS].tolist():
        missed = entities.counts(entities.score < threshold)
        if upper_bound(missed, all, surprise, level) > 1 - target:
            break
        found = threshold
    return found


def precision_bound(spans: Scored, right: Bools, threshold: float, level: float) -> float:
    """Bound from below the share that is right among the spans with at least this score."""
    if not (kept := spans.score >= threshold).any():
        return 0.0
    surprise = _size_biased_mean(spans.weight[spans.sentence[kept]])
    return 1 - upper_bound(spans.counts(kept & ~right), spans.counts(kept), surprise, level)


def precision_threshold(spans: Scored, right: Bools, target: float, level: float) -> float | None:
    """Return the lowest threshold above which `target` of the spans are right, or None."""
    ranked, found = np.sort(spans.score)[::-1], None
    weights = spans.weight[spans.sentence]
    loss = _size_biased_mean(weights) / weights.mean() if len(weights) else 1.0
    kept = loss * (_FIRST_ERRORS + 1) * trials_needed(target, level)
    while len(ranked):
        threshold = float(ranked[int(kept)]) if kept < len(ranked) - 1 else -math.inf
        if precision_bound(spans, right, threshold, level) < target:
            break
        if (found := threshold) == -math.inf:
            break
        kept = kept * _GROWTH + 1
    return found


def trials_needed(target: float, level: float) -> int:
    """Return how many independent trials, all of them successes, certify a share."""
    return math.ceil(math.log(1 - level) / math.log(target))


def _size_biased_mean(values: Floats) -> float:
    return float(values @ values / values.sum())
