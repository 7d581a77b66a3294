"""Forward-backward on probabilities: the fast path.

Sequences of similar length are laid side by side as [position, tag, lane], so that a step of the
recurrence is one matrix product and every other loop is SIMD across the lanes. A lane that
has ended is padded with probability 0.
"""

import numpy as np

from seqrisk._base.kernel import kernel
from seqrisk._base.types import Floats, Ints

LANES = 32
# While every forward message exceeds this, whatever underflowed on the way was 1e-100 times
# smaller than what was kept. Below it, the sequence is left to the log-space kernels.
FLOOR = 1e-100


@kernel
def forward_backward(
    unary: Floats,
    transition: Floats,
    offsets: Ints,
    start: Floats,
    end: Floats,
    order: Ints,
    marginals: Floats,
    pair_counts: Floats,
) -> Floats:
    """Fill `marginals` and, unless it is empty, `pair_counts`; return each sequence's log Z.

    `order` sorts the sequences by length. One that would underflow gets NaN and adds no pairs.
    """
    n_tags = len(transition)
    top = max(transition.max(), -1e300)
    step = np.exp(transition - top)
    log_z = np.empty(len(order))
    first = 0
    while first < len(order):
        rows, lengths = _next_lanes(offsets, order[first : first + LANES])
        emit = np.empty((lengths[-1], n_tags, len(rows)))
        alpha = np.empty_like(emit)
        total = _load(unary, start, end, rows, lengths, emit)
        _forward(emit, step, lengths, alpha, total)
        _backward(emit, step, alpha, rows, lengths, marginals, pair_counts)
        for n in range(len(rows)):
            log_z[order[first + n]] = total[n] + (lengths[n] - 1) * top
        first += len(rows)
    pairs = pair_counts.reshape(-1)
    for i in range(len(pairs)):
        pairs[i] *= step.flat[i]
    return log_z


@kernel
def _next_lanes(offsets: Ints, waiting: Ints) -> tuple[Ints, Ints]:
    """Return first rows and lengths of those sequences that need little padding to fit together."""
    rows, lengths = np.empty(len(waiting), np.int64), np.empty(len(waiting), np.int64)
    for n, s in enumerate(waiting):
        rows[n], lengths[n] = offsets[s], offsets[s + 1] - offsets[s]
        if lengths[n] > 2 * lengths[0]:
            return rows[:n], lengths[:n]
    return rows, lengths


@kernel
def _load(
    unary: Floats, start: Floats, end: Floats, rows: Ints, lengths: Ints, emit: Floats
) -> Floats:
    """Set emit = exp(score - the position's best score); return each lane's sum of those bests."""
    longest, n_tags, lanes = emit.shape
    total, scores = np.zeros(lanes), np.empty((n_tags, lanes))
    best = np.empty(lanes)
    for t in range(longest):
        for n in range(lanes):
            row = np.uint64(rows[n] + min(t, lengths[n] - 1))
            for k in range(n_tags):
                scores[k, n] = unary[row, k]
            if t == 0 or t >= lengths[n] - 1:
                for k in range(n_tags):
                    scores[k, n] += start[k] if t == 0 else 0.0
                    scores[k, n] += end[k] if t == lengths[n] - 1 else 0.0
                    scores[k, n] = scores[k, n] if t < lengths[n] else -np.inf
        best.fill(-1e300)
        for k in range(n_tags):
            for n in range(lanes):
                best[n] = max(best[n], scores[k, n])
        for k in range(n_tags):
            for n in range(lanes):
                emit[t, k, n] = scores[k, n] - best[n]
        for n in range(lanes):
            total[n] += best[n] if t < lengths[n] else 0.0
    _exponentiate(emit.reshape(-1))
    return total


@kernel
def _exponentiate(values: Floats) -> None:
    """exp in place, for values up to 0. Unlike the C library's, this loop vectorises."""
    for i in range(len(values)):
        x = values[i] if values[i] > -700.0 else -700.0
        # exp(x) = 2^m exp(r) with |r| <= log(2) / 2, where 13 Taylor terms reach rounding error.
        m = np.floor(x * 1.4426950408889634 + 0.5)
        r = x - m * 0.6931471805599453
        series = 1 / 40320 + r * (
            1 / 362880 + r * (1 / 3628800 + r * (1 / 39916800 + r / 479001600))
        )
        series = 1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040 + r * series)))
        series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * series)))
        power = np.int64(np.int64(np.int32(m) + 1023) << 52).view(np.float64)
        values[i] = series * power if x > -700.0 else 0.0


@kernel
def _forward(emit: Floats, step: Floats, lengths: Ints, alpha: Floats, total: Floats) -> None:
    # alpha[t] = emit[t] * (step' alpha[t-1]) / scale[t], and log Z is the sum of log scale[t].
    # emit is left divided by the scale, which is how the backward pass needs it.
    longest, n_tags, lanes = emit.shape
    into = np.ascontiguousarray(step.T)
    scale, least, product = np.empty(lanes), np.ones(lanes), np.ones(lanes)
    alpha[0].fill(1.0)
    for t in range(longest):
        if t > 0:
            np.dot(into, alpha[t - 1], alpha[t])
        scale.fill(0.0)
        for k in range(n_tags):
            for n in range(lanes):
                least[n] = min(least[n], alpha[t, k, n])
                scale[n] += alpha[t, k, n] * emit[t, k, n]
        for n in range(lanes):
            product[n] *= scale[n]
            if t == lengths[n] - 1 or (t < lengths[n] and not FLOOR < product[n] < 1 / FLOOR):
                safe = least[n] > FLOOR and scale[n] > 0.0
                total[n] += np.log(product[n]) if safe else np.nan
                product[n] = 1.0
            scale[n] = 1.0 / max(scale[n], FLOOR)
        for k in range(n_tags):
            for n in range(lanes):
                emit[t, k, n] *= scale[n]
                alpha[t, k, n] *= emit[t, k, n]
    for n in range(lanes):
        if np.isnan(total[n]):
            emit[:, :, n] = 0.0


@kernel
def _backward(
    emit: Floats,
    step: Floats,
    alpha: Floats,
    rows: Ints,
    lengths: Ints,
    marginals: Floats,
    pair_counts: Floats,
) -> None:
    # beta[t-1] = step (emit[t] * beta[t]), marginal[t] = alpha[t] * beta[t], and the pair
    # (t-1, t) has probability step * outer(alpha[t-1], emit[t] * beta[t]).
    longest, n_tags, lanes = emit.shape
    beta = np.zeros((n_tags, lanes))
    outer = np.empty((n_tags, n_tags))
    for t in range(longest - 1, -1, -1):
        for n in range(lanes):
            if t == lengths[n] - 1:
                for k in range(n_tags):
                    beta[k, n] = 1.0
            if t < lengths[n]:
                row = np.uint64(rows[n] + t)
                for k in range(n_tags):
                    marginals[row, k] = alpha[t, k, n] * beta[k, n]
        if t == 0:
            break
        ahead, behind = emit[t].reshape(-1), beta.reshape(-1)
        for i in range(len(ahead)):
            ahead[i] *= behind[i]
        np.dot(step, emit[t], beta)
        if pair_counts.size:
            np.dot(alpha[t - 1], emit[t].T, outer)
            for i in range(n_tags):
                for j in range(n_tags):
                    pair_counts[i, j] += outer[i, j]
