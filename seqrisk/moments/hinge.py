"""The risk under a hinge loss that is applied to each view's scores separately."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from seqrisk._base.errors import InputError
from seqrisk._base.types import Floats
from seqrisk.moments.calibration import calibrated_views
from seqrisk.moments.risk import RiskEstimate, three_view_risk
from seqrisk.moments.statistics import as_views


def hinge_risk(
    scores: Sequence[ArrayLike], *, rng: np.random.Generator | None = None
) -> RiskEstimate:
    """Estimate E[sum_v (1 + max_{j != y} s_v[j] - s_v[y])_+]: the case A = 0, f_v = -hinge.

    The hinge of the summed scores is another loss, which does not split over views.

    Args:
        scores: three or more arrays (N, K), from views that are independent given y.
        rng: for the power method's restarts.
    """
    views = calibrated_views(scores, rng=rng)
    return three_view_risk([-_hinge(s) for s in as_views(scores)], 0, features=views, rng=rng)


def _hinge(scores: Floats) -> Floats:
    """Return (N, K) the loss under each label."""
    if scores.shape[1] < 2:
        raise InputError("a hinge needs two classes; give a binary margin m as (-m / 2, m / 2).")
    second, best = np.hsplit(np.sort(scores, axis=1)[:, -2:], 2)
    return np.maximum(1 + np.where(scores == best, second, best) - scores, 0)
