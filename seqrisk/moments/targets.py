"""Estimated labels that are right on average, which is all that a loss or its gradient needs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from seqrisk._base.errors import warn
from seqrisk._base.types import Floats
from seqrisk.moments.calibration import balanced, calibrated_views
from seqrisk.moments.decomposition import MomentFit, stand_in
from seqrisk.moments.risk import RiskEstimate, three_view_risk
from seqrisk.moments.statistics import view_groups, with_constant

_LEAST_EVIDENCE = 30  # N pi_min separation^2: about what the rarest class's examples are worth.


@dataclass(frozen=True, slots=True, eq=False)
class Targets:
    """For each view v, weights t_v that replace the one-hot label in that view's part of a loss.

    t_v comes from other views only, and E[t_v | y] = onehot(y). So for any f, at any parameters,
    E[sum_j t_v[j] f(x_v, j)] = E[f(x_v, y)]. Rows sum to 1, but entries can be negative.
    """

    weights: tuple[Floats, ...]  # Per view, (N, K)
    seed: RiskEstimate  # The seed model's risk, and the diagnostics that the weights rest on.


def estimate_targets(
    seed_scores: Sequence[ArrayLike], *, rng: np.random.Generator | None = None
) -> Targets:
    """Return stand-ins for the labels, from a model that need only be better than chance.

    Args:
        seed_scores: three or more arrays (N, K), the seed model's scores from each view. They
            separate the classes, and name them.
        rng: for the power method's restarts.
    """
    views = calibrated_views(seed_scores, rng=rng)
    seed = three_view_risk(seed_scores, features=views, rng=rng)
    if seed.fit.count * seed.fit.pi_min * seed.fit.separation**2 < _LEAST_EVIDENCE:
        warn(
            f"{seed.fit.count:.0f} examples hardly identify the classes (separation "
            f"{seed.fit.separation:.2g}, rarest class {seed.fit.pi_min:.2g}), so learning may do "
            "harm; use more examples or a better seed."
        )
    weights = [_steadier_stand_in(seed.fit, views, v) for v in range(3)]
    return Targets(tuple(weights[group] for group in view_groups(len(seed_scores))), seed)


def _steadier_stand_in(fit: MomentFit, views: Sequence[Floats], view: int) -> Floats:
    """Return z E[z | y]^-1, where z is the plain stand-in squashed into a probability.

    Any z from the other two views would do, as an instrument; one near the posterior has a
    fraction of the variance. The view's own coordinates estimate E[z | y].
    """
    squashed = np.square(np.maximum(stand_in(fit, views, without=view), 0)) + 1e-6
    squashed /= squashed.sum(axis=1, keepdims=True)
    cross = fit.whiteners[view].forward @ with_constant(views[view]).T @ squashed / len(squashed)
    confusion = np.linalg.pinv(fit.mixture.factors[view] * fit.prior) @ cross
    return balanced(squashed @ np.linalg.pinv(confusion), fit.prior)
