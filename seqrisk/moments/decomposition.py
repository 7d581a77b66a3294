"""From the moments of three views to the class prior and each view's conditional means.

`decompose` finds them, up to the order of the classes. `stand_in` and `conditional_means` use the
fit in place of labels, and `match` names its classes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
import scipy
from scipy import sparse

from seqrisk._base.errors import InputError
from seqrisk._base.types import Floats, Ints
from seqrisk.moments import least_squares
from seqrisk.moments.power import power_method
from seqrisk.moments.statistics import Moments, as_views, with_constant
from seqrisk.moments.whitening import Mixture, Whitener, transform


@dataclass(frozen=True, slots=True, eq=False)
class MomentFit:
    """Three-view parameters, identified up to the order of the K classes."""

    prior: Floats  # (K,) P(y = j)
    means: tuple[Floats, ...]  # Per view, (D_v, K) M_v[:, j] = E[h_v | y = j]
    whiteners: tuple[Whitener, ...]
    count: float  # Of examples.
    residual: float  # The share of the views' dependence, in norm, that the classes leave over.
    misfit: float  # N times the squared residual per degree of freedom: about 1 if it is noise.
    converged: bool

    @property
    def pi_min(self) -> float:
        return float(self.prior.min())

    @property
    def lambda_min(self) -> float:
        """min_v sigma_K(M_v), with a row of ones added to M_v: the paper's lambda."""
        return min(_least_singular_value(with_constant(m.T).T) for m in self.means)

    @property
    def separation(self) -> float:
        """Lambda without units: the least canonical correlation between a view and the class."""
        return min(_least_singular_value(f * np.sqrt(self.prior)) for f in self.mixture.factors)

    @property
    def mixture(self) -> Mixture:
        """The same parameters in whitened coordinates."""
        pairs = zip(self.whiteners, self.means, strict=True)
        return Mixture(self.prior, tuple(w.forward @ with_constant(m.T).T for w, m in pairs))

    def reordered(self, columns: Ints) -> "MomentFit":
        """Return the fit whose class i is this one's class `columns[i]`."""
        means = tuple(matrix[:, columns] for matrix in self.means)
        return replace(self, prior=self.prior[columns], means=means)


def decompose(
    moments: Moments, rank: int, *, refine: bool = True, rng: np.random.Generator | None = None
) -> MomentFit:
    """Solve E[g_1 (x) g_2 (x) g_3] = sum_j prior[j] E[g_1 | j] (x) E[g_2 | j] (x) E[g_3 | j].

    Args:
        moments: of three views, each with at least `rank - 1` coordinates.
        rank: the number of classes K.
        refine: if false, stop after the tensor power method. Otherwise that is one start, and
            the posteriors given to `accumulate` another; the better least-squares fit is kept.
        rng: for the power method's restarts; seeded with 0 if not given.
    """
    _check_rank(moments, rank)
    whiteners = tuple(Whitener.of(within) for within in moments.within)
    tensor = transform(moments.cross / moments.count, [w.forward for w in whiteners])
    mixture, converged = power_method(tensor, rank, rng or np.random.default_rng(0)), True
    if refine:
        starts = [mixture, *_guessed(moments, whiteners, rank)]
        fits = [_descend(tensor, start) for start in starts]
        mixture, converged = min(fits, key=lambda fit: fit[0].error(tensor))
    error = mixture.error(tensor)
    dependence = float(np.square(tensor).sum()) - 1  # Unrelated views leave only the leading 1.
    ranks = [whitener.rank for whitener in whiteners]
    freedom = prod(ranks) - rank * (sum(ranks) - 2)
    return MomentFit(
        prior=mixture.prior,
        means=tuple((w.backward @ f)[1:] for w, f in zip(whiteners, mixture.factors, strict=True)),
        whiteners=whiteners,
        count=moments.count,
        residual=float(np.sqrt(error / max(dependence, 1e-12))),
        misfit=moments.count * error / max(freedom, 1),
        converged=converged,
    )


def stand_in(fit: MomentFit, views: Sequence[Floats], without: int) -> Floats:
    """Return (N, K) rows s with E[s | y] = onehot(y), computed without view `without`.

    s = pinv(khatri_rao(M_u, M_w)) (g_u (x) g_w) for the other views u and w, whitened. Entries
    can be negative. For any function q of the view left out, E[q s_j] = prior[j] E[q | y = j],
    so sums of `q.T @ s` over batches take the place of sums over labelled examples.
    """
    products, gram = np.ones((len(views[0]), len(fit.prior))), np.ones((len(fit.prior),) * 2)
    for v, factor in enumerate(fit.mixture.factors):
        if v != without:
            factor = factor / np.linalg.norm(factor, axis=0)
            products *= with_constant(views[v]) @ (fit.whiteners[v].forward.T @ factor)
            gram *= factor.T @ fit.mixture.factors[v]
    return products @ np.linalg.pinv(gram).T


def conditional_means(fit: MomentFit, views: Sequence[Floats], view: int, values: Any) -> Floats:
    """Return (Q, K) E[values | y = j], in O(N Q K).

    Args:
        fit: the decomposition of `views`.
        views: the three arrays (N, D_v).
        view: 0, 1 or 2, the view whose input alone determines `values`.
        values: (N, Q), dense or sparse.
    """
    if view not in range(3):
        raise InputError(f"view must be 0, 1 or 2, not {view!r}.")
    views, widths = as_views(views), [len(means) for means in fit.means]
    if [array.shape[1] for array in views] != widths:
        raise InputError(
            f"the fit is of views with {widths} columns; give those that it came from."
        )
    values = values if sparse.issparse(values) else np.asarray(values)
    if values.ndim != 2 or values.shape[0] != len(views[0]):
        raise InputError(
            f"the values have shape {values.shape}; give a matrix with one row for each of the "
            f"{len(views[0])} examples."
        )
    weights = stand_in(fit, views, without=view)
    overall = np.asarray(values.mean(axis=0)).reshape(-1, 1)
    # Centring makes the result move with the values, whatever the noise in the weights' totals.
    centred = values.T @ weights - overall * weights.sum(axis=0)
    return overall + centred / (len(weights) * np.maximum(fit.prior, 1 / len(weights)))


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


def summarise(headline: str, fit: MomentFit, gap: float) -> str:
    """Return the headline, the diagnostics of its fit, and what it takes for granted."""
    return (
        f"{headline}\n"
        f"separation {fit.separation:.2g}, rarest class {fit.pi_min:.2g}, "
        f"misfit {fit.misfit:.2g}, matching gap {gap:.2g}"
        f"{'' if fit.converged else ', not converged'}\n"
        "This may be optimistic: the classes were named in the model's favour, so a model that "
        "swaps classes or is worse than chance does worse than this."
    )


def _check_rank(moments: Moments, rank: int) -> None:
    if rank < 1:
        raise InputError(f"the number of classes must be at least 1, not {rank}.")
    if min(moments.cross.shape) < rank:
        raise InputError(
            f"a view with {min(moments.cross.shape) - 1} coordinates cannot tell {rank} classes "
            f"apart; extend every view to at least {rank - 1}."
        )
    if moments.count < rank:
        raise InputError(
            f"{moments.count:.0f} examples cannot identify {rank} classes; use many more."
        )


def _guessed(moments: Moments, whiteners: Sequence[Whitener], rank: int) -> list[Mixture]:
    """Return the mixture that takes the posteriors at their word, if they have `rank` classes."""
    if not moments.guess or moments.guess[0].shape[1] != rank:
        return []
    factors = [w.forward @ sums for w, sums in zip(whiteners, moments.guess, strict=True)]
    counts = np.maximum(moments.guess[0][0], 1)
    return [Mixture(counts / counts.sum(), Mixture.from_scaled(factors).factors)]


def _descend(tensor: Floats, start: Mixture) -> tuple[Mixture, bool]:
    moved = least_squares.alternate(tensor, start)
    return least_squares.refine(tensor, min(moved, start, key=lambda m: m.error(tensor)))


def _least_singular_value(matrix: Floats) -> float:
    return float(np.linalg.svd(matrix, compute_uv=False)[-1])
