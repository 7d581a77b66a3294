"""Forward-backward on probabilities: the fast path.

Sequences of one length are laid side by side as [position, tag, lane], so that a step of the
recurrence is one matrix product and every other loop is SIMD across the lanes.
"""

import numpy as np

from seqrisk._base.kernel import kernel
from seqrisk._base.types import Floats, Ints

LANES = 64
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
        length = offsets[order[first] + 1] - offsets[order[first]]
        lanes = 1
        while lanes < min(LANES, len(order) - first):
            if offsets[order[first + lanes] + 1] - offsets[order[first + lanes]] != length:
                break
            lanes += 1
        rows = np.empty(lanes, np.int64)
        for n in range(lanes):
            rows[n] = offsets[order[first + n]]
        emit = np.empty((length, n_tags, lanes))
        alpha = np.empty((length, n_tags, lanes))
        total = _load(unary, start, end, rows, emit)
        _forward(emit, step, alpha, total)
        _backward(emit, step, alpha, rows, marginals, pair_counts)
        for n in range(lanes):
            log_z[order[first + n]] = total[n] + (length - 1) * top
        first += lanes
    pairs = pair_counts.reshape(-1)
    for i in range(len(pairs)):
        pairs[i] *= step.flat[i]
    return log_z


@kernel
def _load(unary: Floats, start: Floats, end: Floats, rows: Ints, emit: Floats) -> Floats:
    """Set emit = exp(score - the position's best score); return each lane's sum of those bests."""
    length, n_tags, lanes = emit.shape
    total = np.zeros(lanes)
    edge = np.empty(n_tags)
    for t in range(length):
        for k in range(n_tags):
            edge[k] = (start[k] if t == 0 else 0.0) + (end[k] if t == length - 1 else 0.0)
        for n in range(lanes):
            row, best = np.uint64(rows[n] + t), -1e300
            for k in range(n_tags):
                score = unary[row, k] + edge[k]
                best = score if score > best else best
            for k in range(n_tags):
                emit[t, k, n] = unary[row, k] + edge[k] - best
            total[n] += best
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
def _forward(emit: Floats, step: Floats, alpha: Floats, total: Floats) -> None:
    # alpha[t] = emit[t] * (step' alpha[t-1]) / scale[t], and log Z is the sum of log scale[t].
    # emit is left divided by the scale, which is how the backward pass needs it.
    length, n_tags, lanes = emit.shape
    into = np.ascontiguousarray(step.T)
    scale, least, product = np.empty(lanes), np.ones(lanes), np.ones(lanes)
    alpha[0].fill(1.0)
    for t in range(length):
        if t > 0:
            np.dot(into, alpha[t - 1], alpha[t])
        scale.fill(0.0)
        for k in range(n_tags):
            for n in range(lanes):
                least[n] = alpha[t, k, n] if alpha[t, k, n] < least[n] else least[n]
                scale[n] += alpha[t, k, n] * emit[t, k, n]
        for n in range(lanes):
            product[n] *= scale[n]
            if t == length - 1 or not FLOOR < product[n] < 1 / FLOOR:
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
    emit: Floats, step: Floats, alpha: Floats, rows: Ints, marginals: Floats, pair_counts: Floats
) -> None:
    # beta[t-1] = step (emit[t] * beta[t]), marginal[t] = alpha[t] * beta[t], and the pair
    # (t-1, t) has probability step * outer(alpha[t-1], emit[t] * beta[t]).
    length, n_tags, lanes = emit.shape
    beta = np.ones((n_tags, lanes))
    outer = np.empty((n_tags, n_tags))
    for t in range(length - 1, -1, -1):
        for n in range(lanes):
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
