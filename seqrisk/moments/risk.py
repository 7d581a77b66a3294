"""The risk of a model whose loss is A(x) - sum_v f_v(x_v, y), from unlabelled examples.

After Steinhardt and Liang, "Unsupervised Risk Estimation Using Only Conditional Independence
Structure" (2016).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp, softmax

from seqrisk._base.errors import InputError
from seqrisk._base.types import Floats
from seqrisk.moments.calibration import calibrated_views, standardised_views
from seqrisk.moments.decomposition import MomentFit, conditional_means, decompose, match, summarise
from seqrisk.moments.statistics import accumulate, as_views, check_size, merge_views


@dataclass(frozen=True, slots=True, eq=False)
class RiskEstimate:
    """The optimistic risk: the least over all ways of naming the classes.

    It is the true risk when, for instance, each class has its lowest expected loss at its own
    label. Classes are in label order throughout.
    """

    risk: float  # E[A] - sum_j prior[j] sum_v score_means[v, j, j]
    score_means: Floats  # (3, K, K) [v, i, j] = E[f_v(x_v, i) | y = j]
    fit: MomentFit  # The prior, lambda, pi_min and the residual.
    gap: float  # How much higher the risk is under the second-best naming.
    tau: float  # E[sum_{v, j} f_v(x_v, j)^2]; the error grows with it.

    def __str__(self) -> str:
        return summarise(f"risk {self.risk:.4g}", self.fit, self.gap)


def three_view_risk(
    scores: Sequence[ArrayLike],
    normaliser: ArrayLike | None = None,
    *,
    features: Sequence[ArrayLike] | None = None,
    refine: bool = True,
    rng: np.random.Generator | None = None,
) -> RiskEstimate:
    """Estimate E[A(x) - sum_v f_v(x_v, y)] from views that are independent given y.

    Every class must occur, and every view must say something about every pair of them. A risk near
    0 can come out below 0. The accuracy of the summed scores is no loss of this form.

    Args:
        scores: three or more arrays (N, K) of f_v(x_v, j). More than three are merged.
        normaliser: (N,) A(x), or a constant. By default logsumexp_j sum_v f_v: the log loss.
        features: three arrays (N, D_v) to decompose, each a function of its (merged) view alone.
            By default each view's scores, turned into calibrated probabilities.
        refine: if false, use the tensor power method alone.
        rng: for the power method's restarts.
    """
    merged = merge_views(scores)
    n_classes = merged[0].shape[1]
    check_size([n_classes] * 3)
    total = np.sum(merged, axis=0)
    if features is None:
        features = calibrated_views(merged, rng=rng) if refine else standardised_views(merged)
    views = as_views(features)
    fit = decompose(accumulate(views, softmax(total, axis=1)), n_classes, refine=refine, rng=rng)
    means = np.stack([conditional_means(fit, views, v, f) for v, f in enumerate(merged)])
    matching = match(means.sum(axis=0) * fit.prior)
    return RiskEstimate(
        risk=mean_normaliser(normaliser, total) - matching.value,
        score_means=means[:, :, matching.columns],
        fit=fit.reordered(matching.columns),
        gap=matching.gap,
        tau=float(np.square(merged).sum() / len(total)),
    )


def mean_normaliser(normaliser: ArrayLike | None, total: Floats) -> float:
    """Return E[A]; without a normaliser, that of the log loss of the (N, K) total scores."""
    values = logsumexp(total, axis=1) if normaliser is None else np.asarray(normaliser, float)
    if values.shape not in ((), (len(total),)) or not np.isfinite(values).all():
        raise InputError(
            f"the normaliser must be one finite number, or one for each of the {len(total)} "
            f"examples; it has shape {values.shape}."
        )
    return float(values.mean())
