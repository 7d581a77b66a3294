"""Decompose the sums, solve for what labels would have given, and bootstrap both.

Everything rests on two linear stand-ins for onehot(y_t). One is M^-1 h_t, which reads only the
token itself and so can be multiplied by anything about its context. The other reads only the
context and can be multiplied by anything about the token. Both hold at a sentence's edges too.
With more hidden states than tags they stand for the state, and a tag's totals are its states'.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from seqrisk._base.errors import InputError
from seqrisk._base.types import Floats, Ints
from seqrisk.chain import Chain
from seqrisk.moments.decomposition import MomentFit, assign, decompose
from seqrisk.moments.least_squares import alternate
from seqrisk.moments.whitening import transform
from seqrisk.tensor.statistics import GROUPS, Sums
from seqrisk.tensor.views import bounded, forbidden

_SINGULAR = 1e-4  # Directions this weak hold only noise; the verdict reports them.
_LEAST_PER_TAG = 10
_SWEEPS = 30


@dataclass(frozen=True, slots=True, eq=False)
class Solution:
    """Estimated totals over the text, with the states named as tags."""

    labels: Ints  # (S,) the tag of each state
    gap: float  # By how much the log loss would rise under the next best labels.
    from_local: Floats  # (S, S) `from_local @ h_t` is the first stand-in
    counts: Floats  # (K,) of each true tag
    pair_counts: Floats  # (K, K) [previous, next]
    confusion: Floats  # (K, K) [true, predicted]; noise can make an entry negative
    pair_loss: float  # The sum of the l_t.
    single_loss: float  # The sum of the l'_t, as they are subtracted.
    forbidden: float  # How many true tags and transitions the tagger rules out.

    @property
    def log_loss(self) -> float:
        return self.pair_loss - self.single_loss


def solve(sums: Sums, local_means: Floats, model: Chain) -> Solution:
    """Name the columns of M = E[h | state], and estimate the totals.

    Args:
        model: any chain of the tagger's; only its transition, start and end scores are read.
    """
    from_local = _inverse(local_means)
    from_context = context_map(sums.context @ from_local.T)
    labels, gap = assign(sums.unary @ from_context.T + sums.messages[0] @ from_local.T)
    merge = np.eye(len(sums.unary))[:, labels]  # (K, S) adds up each tag's states
    to_tags = merge @ from_local

    counts, first, last = sums.local @ from_local.T
    pair_counts = to_tags @ sums.neighbours @ to_tags.T
    local_score = np.einsum("zr,zr->z", sums.unary[labels], from_context) / np.maximum(counts, 1)
    pair_messages, single_messages = np.einsum("pjh,jh->p", sums.messages, to_tags)
    pair_local = local_score @ (2 * counts - first - last)
    pair_local += np.vdot(pair_counts, bounded(model.transition))
    single_local = local_score @ (counts - first - last)
    return Solution(
        labels=labels,
        gap=gap,
        from_local=from_local,
        counts=merge @ counts,
        pair_counts=pair_counts,
        confusion=merge @ _confusion(sums, from_local, from_context, counts),
        pair_loss=float(sums.normalisers[0] - pair_messages - pair_local),
        single_loss=float(sums.normalisers[1] - single_messages - single_local),
        forbidden=float(
            np.vdot(sums.banned, merge @ from_context)
            + np.vdot(pair_counts, forbidden(model.transition))
            + first @ forbidden(model.start)[labels]
            + last @ forbidden(model.end)[labels]
        ),
    )


def context_map(by_state: Floats) -> Floats:
    """Return C^-1 for C = E[r | state], given the (S, S) totals of r by state, C diag(counts)."""
    return by_state.sum(axis=0)[:, None] * _inverse(by_state)


def _inverse(matrix: Floats) -> Floats:
    return np.asarray(np.linalg.pinv(matrix, rtol=_SINGULAR), dtype=np.float64)


def _confusion(sums: Sums, from_local: Floats, from_context: Floats, counts: Floats) -> Floats:
    """Given the state, a token and its context are independent, so tokens can swap contexts.

    Weighting each swap by both stand-ins keeps those where the two tokens have the same state.
    """
    same = np.einsum("jr,irj->ji", from_context, sums.swaps @ from_local.T)
    confusion = counts[:, None] * _share(same, same.sum(axis=1, keepdims=True))
    return _share(confusion, confusion.sum(axis=0)) * sums.predicted


def _share(part: Floats, whole: Floats) -> Floats:
    return np.divide(part, whole, out=np.zeros_like(part), where=whole > 0)


@dataclass(frozen=True, slots=True, eq=False)
class Replicate:
    """The estimate from one resample, and how far its residual is from the original's."""

    solution: Solution
    noise: float  # Squared.


@dataclass(frozen=True, slots=True, eq=False)
class Analysis:
    """The estimate from the whole text, and the bootstrap around it."""

    sums: Sums
    fit: MomentFit
    solution: Solution
    replicates: tuple[Replicate, ...]
    groups: int  # How many hold any text.
    error: float  # The squared residual of the whitened third moment.

    @property
    def tokens(self) -> int:
        return round(self.sums.predicted.sum())

    @property
    def dependence_ratio(self) -> float:
        """The squared residual over what sampling alone would leave: about 1 if the model holds."""
        return self.error / (float(np.mean([r.noise for r in self.replicates])) + 1e-9)

    @property
    def dependence_p_value(self) -> float:
        """The chance of so high a ratio, by a chi-square with the replicates' mean and variance."""
        noise = np.array([replicate.noise for replicate in self.replicates]) + 1e-9
        freedom = 2 * noise.mean() ** 2 / (noise.var() + 1e-18)
        return float(chdtrc(freedom, freedom * self.dependence_ratio))

    @property
    def excess_residual(self) -> float:
        """`fit.residual` with the part due to sampling taken out."""
        return self.fit.residual * float(np.sqrt(1 - 1 / max(self.dependence_ratio, 1)))

    @property
    def renamed(self) -> float:
        """The share of replicates that match the classes to the tags differently."""
        named = self.solution.labels
        return float(np.mean([any(r.solution.labels != named) for r in self.replicates]))


def analyse(grouped: Sums, model: Chain, resamples: int, rng: np.random.Generator) -> Analysis:
    sums, n_tags = grouped.weighted(np.ones(GROUPS)), len(model.transition)
    _check_enough(sums, n_tags)
    fit = decompose(sums.moments, len(sums.context), rng=rng)
    solution = solve(sums, fit.means[1], model)
    whiten, start = [whitener.forward for whitener in fit.whiteners], fit.mixture

    def refit(resample: Sums) -> tuple[Floats, Floats]:
        """Return the local means and the residual; starting from `fit` keeps the classes' order."""
        tensor = transform(resample.cross / max(resample.moments.count, 1), whiten)
        mixture = alternate(tensor, start, _SWEEPS)
        return (fit.whiteners[1].backward @ mixture.factors[1])[1:], tensor - mixture.tensor()

    residual, filled = refit(sums)[1], grouped.pieces > 0
    replicates = []
    for _ in range(resamples):
        drawn = rng.multinomial(filled.sum(), filled / filled.sum())
        resample = grouped.weighted(drawn.astype(np.float64))
        means, left = refit(resample)
        noise = float(np.square(left - residual).sum())
        replicates.append(Replicate(solve(resample, means, model), noise))
    error = float(np.square(residual).sum())
    return Analysis(sums, fit, solution, tuple(replicates), int(filled.sum()), error)


def _check_enough(sums: Sums, n_tags: int) -> None:
    if sums.moments.count < _LEAST_PER_TAG * n_tags:
        raise InputError(
            f"the tensor method learns from tokens with a neighbour on each side, and this text "
            f"has {sums.moments.count:,.0f}. For {n_tags} tags it cannot start with fewer than "
            f"{_LEAST_PER_TAG * n_tags:,}, and needs thousands per tag to be precise. "
            "Give more or longer sentences, or use another method."
        )
