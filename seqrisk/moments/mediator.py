"""Views that are independent only given a hidden subclass z, which determines the label."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import log, prod

import numpy as np
from numpy.typing import ArrayLike

from seqrisk._base.errors import InputError
from seqrisk._base.types import Floats, Ints
from seqrisk.moments.columns import as_matrix
from seqrisk.moments.decomposition import MomentFit, conditional_means, decompose, summarise
from seqrisk.moments.risk import mean_normaliser
from seqrisk.moments.statistics import accumulate, as_views, merge_views


@dataclass(frozen=True, slots=True, eq=False)
class MediatedRisk:
    """The risk if each of the K' subclasses has the label under which its loss is least."""

    risk: float  # E[A] - sum_z prior[z] sum_v score_means[v, labels[z], z]
    labels: Ints  # (K',) each subclass's label, ascending
    score_means: Floats  # (3, K, K') [v, i, z] = E[f_v(x_v, i) | z]
    fit: MomentFit  # Of rank K'.
    gap: float  # The least rise in risk from giving one subclass another label.

    def __str__(self) -> str:
        headline = f"risk {self.risk:.4g} over {len(self.labels)} subclasses"
        return summarise(headline, self.fit, self.gap)


@dataclass(frozen=True, slots=True, eq=False)
class RankChoice:
    """The evidence on the number of subclasses. Printing it gives a table."""

    rank: int  # The one with the least criterion.
    criteria: Mapping[int, float]  # N (whitened residual)^2 + log(N) parameters, as in BIC
    fits: Mapping[int, MomentFit]

    def __str__(self) -> str:
        rows = [
            f"{rank:4} {self.criteria[rank]:10.0f} {fit.misfit:8.2f} {fit.separation:11.3f}"
            f"{'  chosen' if rank == self.rank else ''}"
            for rank, fit in self.fits.items()
        ]
        return "\n".join(["rank  criterion   misfit  separation", *rows])


def extend_views(
    scores: Sequence[ArrayLike],
    inputs: Sequence[ArrayLike],
    extra: int,
    *,
    rng: np.random.Generator | None = None,
) -> list[Floats]:
    """Return three (N, K + extra) views: the K scores, then random projections of the input.

    Almost any projection keeps the rank of a view's conditional means, up to its own width.
    For hundreds of noisy columns, a few principal components carry more than random ones do.

    Args:
        scores: three arrays (N, K).
        inputs: each view's own features (N, D_v), dense or sparse.
        extra: how many coordinates to add. More than K' - K of them steadies the estimate.
        rng: for the projections; seeded with 0 if not given.
    """
    rng = rng or np.random.default_rng(0)
    arrays, matrices = as_views(scores), [as_matrix(view) for view in inputs]
    if extra < 0 or [len(s) for s in arrays] != [matrix.shape[0] for matrix in matrices]:
        raise InputError("give each view's scores and inputs for the same rows, and extra >= 0.")
    return [
        np.hstack([view, matrix @ rng.standard_normal((matrix.shape[1], extra))])
        for view, matrix in zip(arrays, matrices, strict=True)
    ]


def choose_rank(
    features: Sequence[ArrayLike], ranks: Sequence[int], *, rng: np.random.Generator | None = None
) -> RankChoice:
    """Decompose three extended views (N, D_v) at each candidate K', and weigh fit against size.

    Below the true K' the misfit is far above 1; above it, the separation is near 0. If the
    largest candidate is chosen, try larger ones. Without a finite set of subclasses
    the choice grows with N; stop before the separation collapses.
    """
    if not len(ranks):
        raise InputError("there are no ranks to choose from; give some, such as range(K, 3 * K).")
    moments = accumulate(features)
    fits = {int(rank): decompose(moments, rank, rng=rng) for rank in sorted(ranks)}
    criteria = {rank: _criterion(fit) for rank, fit in fits.items()}
    return RankChoice(min(criteria, key=criteria.__getitem__), criteria, fits)


def mediated_risk(
    scores: Sequence[ArrayLike],
    features: Sequence[ArrayLike],
    rank: int,
    normaliser: ArrayLike | None = None,
    *,
    rng: np.random.Generator | None = None,
) -> MediatedRisk:
    """Estimate E[A(x) - sum_v f_v(x_v, y)] from views that are independent given z.

    A subclass that the model always gets wrong takes the model's label, and so goes unnoticed:
    check that the result's `labels` hold every class. Rarer subclasses need more examples.

    Args:
        scores: three arrays (N, K) of f_v(x_v, j).
        features: three arrays (N, D_v) whose means given z differ in K' - 1 directions; see
            `extend_views`.
        rank: the number of subclasses K'; see `choose_rank`.
        normaliser: (N,) A(x), or a constant. By default logsumexp_j sum_v f_v: the log loss.
        rng: for the power method's restarts.
    """
    merged, views = merge_views(scores), as_views(features)
    n_examples, n_classes = merged[0].shape
    if not 2 <= n_classes <= rank or len(views[0]) != n_examples:
        raise InputError(
            f"the scores have shape {merged[0].shape}, the features {len(views[0])} rows and rank "
            f"is {rank}; give the same rows, two or more classes, and a subclass for each."
        )
    fit = decompose(accumulate(views), rank, rng=rng)
    means = np.stack([conditional_means(fit, views, v, f) for v, f in enumerate(merged)])
    weights = means.sum(axis=0) * fit.prior
    second, best = np.sort(weights, axis=0)[-2:]
    order = np.argsort(weights.argmax(axis=0), kind="stable")
    return MediatedRisk(
        risk=mean_normaliser(normaliser, np.sum(merged, axis=0)) - float(best.sum()),
        labels=weights.argmax(axis=0)[order],
        score_means=means[:, :, order],
        fit=fit.reordered(order),
        gap=float((best - second).min()),
    )


def _criterion(fit: MomentFit) -> float:
    widths = [whitener.rank for whitener in fit.whiteners]
    parameters = len(fit.prior) * (sum(widths) - 2)
    return fit.misfit * max(prod(widths) - parameters, 1) + log(fit.count) * parameters
