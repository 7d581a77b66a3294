"""Dawid and Skene's problem: how accurate are several voters, given only their votes?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from seqrisk._base.errors import InputError
from seqrisk._base.types import Floats, Ints
from seqrisk.moments.decomposition import MomentFit, conditional_means, summarise
from seqrisk.moments.risk import three_view_risk
from seqrisk.moments.statistics import as_views, check_size, view_groups


@dataclass(frozen=True, slots=True, eq=False)
class VoterEstimate:
    """The V voters' accuracies, with classes named so that their sum is greatest."""

    classes: NDArray[Any]  # (K,) the distinct votes, sorted
    accuracies: Floats  # (V,) P(vote = y)
    confusions: Floats  # (V, K, K) [v, i, j] = P(vote i | y = j)
    fit: MomentFit  # Its prior is the frequency of the true classes.
    gap: float  # How much lower the sum of accuracies is under the second-best naming.

    def __str__(self) -> str:
        accuracies = ", ".join(f"{accuracy:.3f}" for accuracy in self.accuracies)
        return summarise(f"accuracies {accuracies}", self.fit, self.gap)


def dawid_skene(
    votes: Sequence[ArrayLike], *, rng: np.random.Generator | None = None
) -> VoterEstimate:
    """Estimate the accuracies of voters whose mistakes are independent given the true class.

    This is the three-view estimator for the 0/1 loss: f_v(x_v, j) = 1 if voter v says j.
    Voters that share their mistakes all look better than they are, as taggers that read the same
    words do. With three voters and two classes any votes fit, so the misfit cannot show that.

    The classes are the distinct votes, so an abstention is one. Merge rare classes first: if a
    group of voters never gives one, the separation is 0 and the result is not to be trusted.

    Args:
        votes: for each of three or more voters, its (N,) answers, as numbers or strings.
        rng: for the power method's restarts.
    """
    classes, codes = _encode(votes)
    one_hot, groups = np.eye(len(classes)), view_groups(len(codes))
    views = as_views([sum(one_hot[voter] for voter in codes[groups == g]) for g in range(3)])
    estimate = three_view_risk(views, 0, features=views, rng=rng)
    voters = zip(groups, codes, strict=True)
    means = np.stack([conditional_means(estimate.fit, views, g, one_hot[c]) for g, c in voters])
    confusions = np.maximum(means, 0)
    return VoterEstimate(
        classes=classes,
        accuracies=(means.diagonal(axis1=1, axis2=2) @ estimate.fit.prior).clip(0, 1),
        confusions=confusions / confusions.sum(axis=1, keepdims=True),
        fit=estimate.fit,
        gap=estimate.gap,
    )


def _encode(votes: Sequence[ArrayLike]) -> tuple[NDArray[Any], Ints]:
    """Return the classes, and (V, N) each vote's index among them."""
    try:
        table = np.asarray(votes)
        classes, codes = np.unique(table, return_inverse=True)
    except (TypeError, ValueError) as error:
        raise InputError(
            "every voter must vote on every example, all in numbers or all in strings; for "
            "taggers, join each one's sentences into one list of tags."
        ) from error
    if table.ndim != 2 or not 3 <= len(table) <= table.shape[1]:
        raise InputError(
            f"the votes have shape {table.shape}; give one row for each of three or more voters, "
            "and one column for each of many examples."
        )
    if (classes != classes).any():
        raise InputError("some votes are NaN; keep the examples on which every voter voted.")
    check_size([len(classes)] * 3)
    return classes, codes
