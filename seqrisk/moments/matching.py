"""Give the decomposition's anonymous classes their labels."""

from dataclasses import dataclass

import numpy as np
import scipy

from seqrisk._base.types import Floats, Ints


@dataclass(frozen=True, slots=True, eq=False)
class Matching:
    """The best one-to-one assignment of columns to labels."""

    columns: Ints  # (K,) label i is column `columns[i]`
    value: float  # Its total weight.
    gap: float  # By how much it beats the second best; near 0, the labels are a toss-up.


def match(weights: Floats) -> Matching:
    """Maximise sum_i weights[i, columns[i]] over permutations; negate weights to minimise.

    The second-best assignment avoids at least one edge of the best, so each is banned in turn.
    """
    labels, columns = scipy.optimize.linear_sum_assignment(weights, maximize=True)
    value = float(weights[labels, columns].sum())
    runner_up = -np.inf
    for label in labels if len(labels) > 1 else ():
        banned = weights.astype(np.float64)
        banned[label, columns[label]] = -np.inf
        runner_up = max(
            runner_up, weights[scipy.optimize.linear_sum_assignment(banned, maximize=True)].sum()
        )
    return Matching(columns, value, float(value - runner_up))


def assign(weights: Floats) -> tuple[Ints, float]:
    """Return each column's label, and the gap, where a label may have several but needs one.

    Each label takes the column that it costs least to give it; the rest go where they weigh most.
    """
    regret = weights - weights.max(axis=0)
    labels, needed = weights.argmax(axis=0), match(regret)
    labels[needed.columns] = np.arange(len(weights))
    if weights.shape[1] == len(weights):
        return labels, needed.gap
    shared = np.bincount(labels)[labels] > 1
    return labels, float(-np.sort(regret[:, shared], axis=0)[-2].max())
