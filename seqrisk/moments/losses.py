"""Risks under other losses: products over views, such as the exponential loss, and the hinge."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from seqrisk._base.errors import InputError
from seqrisk._base.types import Floats
from seqrisk.moments.calibration import calibrated_views
from seqrisk.moments.decomposition import MomentFit, conditional_means, decompose, match, summarise
from seqrisk.moments.risk import RiskEstimate, three_view_risk
from seqrisk.moments.statistics import accumulate, as_views, merge_views

_MAX_EXPONENT = 100.0  # Far beyond what any sample could average, and short of overflow.


@dataclass(frozen=True, slots=True, eq=False)
class ProductRisk:
    """The optimistic risk of a sum of products. Classes are in label order."""

    risk: float  # sum_j prior[j] sum_t prod_v factor_means[t, v, j, j]
    factor_means: Floats  # (terms, 3, K, K) [t, v, i, j] = E[f_tv(x_v, i) | y = j]
    fit: MomentFit
    gap: float  # How much higher the risk is under the second-best naming.

    def __str__(self) -> str:
        return summarise(f"risk {self.risk:.4g}", self.fit, self.gap)


def exponential_risk(
    scores: Sequence[ArrayLike], *, rng: np.random.Generator | None = None
) -> ProductRisk:
    """Estimate E[exp(-sum_v s_v[y])], the product of the factors exp(-s_v[y]).

    The factors have a heavy tail, so the estimate is noisy for a confident model. Scale or clip
    large scores; beyond 100 they are refused.

    Args:
        scores: three or more arrays (N, K), from views that are independent given y. For
            boosting's exp(-y m) with y = -1 or 1, give each view's margin m as (-m, m).
        rng: for the power method's restarts.
    """
    merged = merge_views(scores)
    if np.abs(merged).max(initial=0) > _MAX_EXPONENT:
        raise InputError(
            f"scores reach {np.abs(merged).max():.3g}, so one example would decide the "
            "exponential loss; scale or clip them."
        )
    return product_risk([np.exp(-np.array(merged))], calibrated_views(merged, rng=rng), rng=rng)


def product_risk(
    terms: Sequence[Sequence[ArrayLike] | Floats],
    features: Sequence[ArrayLike],
    *,
    rng: np.random.Generator | None = None,
) -> ProductRisk:
    """Estimate E[sum_t prod_v f_tv(x_v, y)] from three views that are independent given y.

    Given y the expectation of a product is the product of expectations, and each factor's is
    recovered against the other two views.

    The classes are named so that the risk is least. For a signed sum those need not be the right
    names.

    Args:
        terms: for each term t, three arrays (N, K) of f_tv(x_v, j). Ones leave a view out.
        features: three arrays (N, D_v) that tell the classes apart, one from each view alone.
        rng: for the power method's restarts.
    """
    views, factors = as_views(features), [as_views(list(term)) for term in terms]
    shapes = {(len(term), *factor.shape) for term in factors for factor in term}
    if len(shapes) != 1 or min(shapes)[:2] != (3, len(views[0])):
        raise InputError(
            f"every term must be three factors of one shape ({len(views[0])}, K), but the "
            f"shapes are {sorted(shapes)}. Multiply further views' factors into these three."
        )
    fit = decompose(accumulate(views), factors[0][0].shape[1], rng=rng)
    means = np.array(
        [[_factor_means(fit, views, v, f) for v, f in enumerate(term)] for term in factors]
    )
    matching = match(-means.prod(axis=1).sum(axis=0) * fit.prior)
    columns = matching.columns
    return ProductRisk(-matching.value, means[..., columns], fit.reordered(columns), matching.gap)


def _factor_means(fit: MomentFit, views: Sequence[Floats], view: int, factor: Floats) -> Floats:
    """Return (K, K) conditional means, kept within what is possible.

    A positive factor can have a heavy tail. Noise could then make a wrong label's mean tiny or
    negative, and win the matching; Jensen's bound E[f] >= exp(E[log f]) is far less noisy.
    """
    means = conditional_means(fit, views, view, factor)
    if factor.min() > 0:
        logs = conditional_means(fit, views, view, np.log(factor))
        means = np.maximum(means, np.exp(np.minimum(logs, np.log(factor.max()))))
    return means.clip(factor.min(axis=0)[:, None], factor.max(axis=0)[:, None])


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
