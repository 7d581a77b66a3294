"""Forward-backward for many tags: each step is one matrix product, for many sequences at once.

The arithmetic is that of `_scaled.py`, which reads the whole transition matrix for every token.
Here rows are packed by position: all first tokens, then all second ones, longest sequence first.
"""

from itertools import pairwise

import numpy as np

from seqrisk._base.arrays import offsets_from, runs_of
from seqrisk._base.types import Floats, Ints
from seqrisk.chain._scaled import FLOOR
from seqrisk.chain.scores import Chain

_CELLS = 1 << 20  # Of each working array.


def forward_backward(chain: Chain, marginals: Floats, pair_counts: Floats) -> Floats:
    """Do what `_scaled.forward_backward` does."""
    transition, offsets = chain.transition, chain.offsets
    top, lengths = transition.max(initial=-1e300), np.diff(offsets)
    step, log_z = np.exp(transition - top), np.empty(len(lengths))
    order, pair_counts[:] = np.argsort(-lengths, kind="stable"), 0
    for run in runs_of(offsets_from(lengths[order]), _CELLS // len(step)):
        chosen = order[run]
        position, lane = np.nonzero(np.arange(lengths[chosen[0]])[:, None] < lengths[chosen])
        rows, firsts = offsets[chosen][lane] + position, offsets_from(np.bincount(position))
        emit = chain.unary[rows]
        emit[: len(chosen)] += chain.start
        emit[firsts[lengths[chosen] - 1] + np.arange(len(chosen))] += chain.end
        alpha, logs = _forward(emit, step, firsts)
        log_z[chosen] = np.bincount(lane, logs) + (lengths[chosen] - 1) * top
        if marginals.size:
            lost = np.isnan(log_z[chosen])[lane]
            alpha[lost] = emit[lost] = 0
            _backward(emit, step, firsts, alpha, pair_counts)
            marginals[rows] = alpha
    if pair_counts.size:
        pair_counts *= step
    return log_z


def _forward(emit: Floats, step: Floats, firsts: Ints) -> tuple[Floats, Floats]:
    """Return alpha and each token's term of log Z. `emit` turns from scores into factors."""
    # alpha[t] = emit[t] * (alpha[t-1] step), where emit[t] is scaled to make it add up to 1.
    alpha, logs, before = np.empty_like(emit), emit.max(axis=1, initial=-1e300), 0
    for first, stop in pairwise(firsts.tolist()):
        here, factors = alpha[first:stop], emit[first:stop]
        factors -= logs[first:stop, None]
        np.exp(factors, out=factors)
        if first:
            np.matmul(alpha[before : before + len(here)], step, out=here)
        else:
            here[:] = 1
        mass = np.vecdot(here, factors)
        is_lost = ~(np.minimum(here.min(axis=1), mass) > FLOOR)
        mass[is_lost] = 1
        factors *= 1 / mass[:, None]
        here *= factors
        logs[first:stop] += np.where(is_lost, np.nan, np.log(mass))
        before = first
    return alpha, logs


def _backward(emit: Floats, step: Floats, firsts: Ints, alpha: Floats, pairs: Floats) -> None:
    """Multiply `alpha` and `emit` by beta, which makes `alpha` the marginals; add to `pairs`."""
    # beta[t] = step (emit[t+1] * beta[t+1]), and 1 at a sequence's last position.
    widths = np.diff(firsts)
    behind = np.arange(firsts[1], firsts[-1]) - np.repeat(widths[:-1], widths[1:])
    earlier = alpha[behind] if pairs.size else alpha
    for t in range(len(widths) - 2, -1, -1):
        beta = emit[firsts[t + 1] : firsts[t + 2]] @ step.T
        going_on = slice(firsts[t], firsts[t] + len(beta))
        alpha[going_on] *= beta
        emit[going_on] *= beta
    if pairs.size:
        pairs += earlier.T @ emit[firsts[1] :]
