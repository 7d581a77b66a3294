"""Which items to label: unequal probabilities that are known exactly, within a budget.

This is priority sampling (Duffield, Lund and Thorup 2007). Each item draws the key u / priority
with u uniform, and the smallest keys are taken while the budget lasts. If the first key left out is
tau, an item's probability is min(1, priority * tau). One pass and the budget's memory suffice.
"""

import numpy as np

from seqrisk._base.types import Floats, Ints
from seqrisk.corpus.metrics import Counts

# The share of the mean variance that every token is given, however sure the judge is of it.
_FLOOR = 0.05
# More for a budget in sentences: a promised recall rests on the entities that the judge overlooks.
_SENTENCE_FLOOR = 0.5


def variances(expected: Floats, entities: bool) -> Floats:
    """Return (T,) the variance that each token adds to the headline metric, up to a factor.

    Args:
        expected: (T, 6) each token's expected contribution to the fields of `Counts`.
    """
    counts = Counts(*expected.T)
    if not entities:
        return _variance(counts.correct)
    # A wrong entity moves F1 about twice as far as a missed one, and any entity may be wrong.
    return 4 * (_variance(counts.right) + _FLOOR * counts.predicted) + _variance(counts.gold)


def priorities(variance: Floats, cost: Ints, mean_variance: float) -> Floats:
    """Return (N,) sqrt(variance / cost), Neyman's allocation, with a floor. Costs are tokens."""
    return np.sqrt(variance / cost + _FLOOR * mean_variance + 1e-9)


def sentence_priorities(variance: Floats, mean_variance: float) -> Floats:
    """The same where every sentence costs as much as any other; the mean is a sentence's."""
    return np.sqrt(variance + _SENTENCE_FLOOR * mean_variance + 1e-9)


def smallest_within(keys: Floats, cost: Ints, budget: int) -> tuple[Ints, float]:
    """Return the items with the smallest keys that fit the budget, and the next key or infinity."""
    ahead = np.argpartition(keys, budget)[: budget + 1] if budget < len(keys) else np.argsort(keys)
    order = ahead[np.argsort(keys[ahead])]
    taken = int(np.searchsorted(np.cumsum(cost[order]), budget, side="right"))
    return order[:taken], float(keys[order[taken]]) if taken < len(order) else np.inf


def probabilities(priority: Floats, threshold: float) -> Floats:
    return np.minimum(1, priority * threshold)


def held_back(probability: Floats, share: float, copies: Ints) -> Floats:
    """Return an item's chance of being in the share of a draw that is held out from learning.

    It is conditional on the rest, which has none of the item's copies.
    """
    return probability * share / (share + (1 - share) * (1 - probability) ** copies)


def weights(
    round: Ints, probability: Floats, tokens: Ints, copies: Floats, text_tokens: int
) -> tuple[Floats, Floats]:
    """Return (n,) how often each item counts by chance, and how often for certain.

    Each round estimates a total as that of the items labelled before it, plus its own items over
    their probabilities (Des Raj 1956). These estimates are unbiased and uncorrelated, whatever the
    earlier rounds taught the later ones. They are averaged by the precision that they would have
    with equal probabilities. Round 0 is no sample, and counts only for itself.
    """
    left = np.maximum(text_tokens - np.cumsum(np.bincount(round, tokens * copies)), 1e-12)
    precision = np.append(0, np.bincount(round, tokens)[1:] / (left[:-1] * left[1:]))
    share = precision / precision.sum()
    return share[round] / probability, (1 - np.cumsum(share))[round] * copies


def _variance(probability: Floats) -> Floats:
    return np.maximum(probability * (1 - probability), 0)
