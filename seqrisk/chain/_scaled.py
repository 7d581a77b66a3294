"""Forward-backward on probabilities: the fast path.

Loops over tags go a block at a time, so the working rows are padded to whole blocks.
"""

import numpy as np

from seqrisk._base import simd
from seqrisk._base.arrays import longest_of
from seqrisk._base.kernel import inlined, kernel
from seqrisk._base.simd import WIDTH, Block, filled, load, store
from seqrisk._base.types import Floats, Ints
from seqrisk.chain.scores import Chain

# While every forward message exceeds this, whatever underflowed on the way was 1e-100 times
# smaller than what was kept. Below it, the sequence is left to the log-space kernels.
FLOOR = 1e-100
_START, _END, _PADDING = range(3)  # The rows of `edges`.


def forward_backward(chain: Chain, marginals: Floats, pair_counts: Floats) -> Floats:
    """Fill `marginals` and `pair_counts`, unless they are empty; return each sequence's log Z.

    A sequence that would underflow gets NaN, no marginals and no pairs.
    """
    n_tags, longest = len(chain.start), longest_of(chain.offsets)
    width = simd.padded(n_tags)
    links, rows = simd.aligned(3, n_tags, width), simd.aligned(3, longest, width)
    links.fill(0)
    edges, log_z = np.zeros((3, width)), np.empty(len(chain.offsets) - 1)
    edges[_START, :n_tags], edges[_END, :n_tags] = chain.start, chain.end
    edges[_PADDING, n_tags:] = -np.inf
    scratch = *links, *rows, np.empty(longest)
    _run(
        chain.unary, chain.transition, chain.offsets, edges, scratch, marginals, pair_counts, log_z
    )
    return log_z


@kernel
def _run(
    unary: Floats,
    transition: Floats,
    offsets: Ints,
    edges: Floats,
    scratch: tuple[Floats, ...],
    marginals: Floats,
    pair_counts: Floats,
    log_z: Floats,
) -> None:
    step, back, pairs, emit, alpha, ahead, inverse = scratch
    n_tags, width = step.shape
    top = _steps(transition, step, back)
    for s in range(len(log_z)):
        first, length = offsets[s], offsets[s + 1] - offsets[s]
        log_z[s] = (length - 1) * top + _emissions(unary, first, length, edges, emit)
        log_z[s] += _forward(emit, step, length, alpha, inverse)
        if marginals.size and not np.isnan(log_z[s]):
            _backward(emit, back, length, alpha, inverse, ahead)
            for t in range(length):
                for j in range(0, width, WIDTH):
                    simd.store_over(marginals, first + t, j, load(emit, t, j))
            if pair_counts.size:
                _add_outer_products(alpha, ahead, length - 1, pairs)
    for i in range(len(pair_counts)):
        for j in range(n_tags):
            pair_counts[i, j] = pairs[i, j] * step[i, j]


@inlined
def _steps(transition: Floats, step: Floats, back: Floats) -> float:
    """Set step = exp(transition - top), and `back` to its transpose; return that top."""
    n_tags, top = len(transition), -1e300
    for i in range(n_tags):
        for j in range(n_tags):
            top = max(top, transition[i, j])
    for i in range(n_tags):
        for j in range(n_tags):
            step[i, j] = transition[i, j] - top
        for j in range(0, n_tags, WIDTH):  # The padding becomes 1, and so never looks small.
            store(step, i, j, simd.exp(load(step, i, j)))
        for j in range(n_tags):
            back[j, i] = step[i, j]
    return top


@inlined
def _emissions(unary: Floats, first: int, length: int, edges: Floats, emit: Floats) -> float:
    """Set emit = exp(score - the position's best score), and return the sum of those bests."""
    width, bests = emit.shape[1], 0.0
    for t in range(length):
        best = -1e300
        for j in range(0, width, WIDTH):
            scores = simd.load_over(unary, first + t, j) + load(edges, _PADDING, j)
            if t == 0:
                scores += load(edges, _START, j)
            if t == length - 1:
                scores += load(edges, _END, j)
            store(emit, t, j, scores)
            best = max(best, simd.largest(scores))
        for j in range(0, width, WIDTH):
            store(emit, t, j, load(emit, t, j) - best)
        bests += best
    for t in range(length):
        for j in range(0, width, WIDTH):
            store(emit, t, j, simd.exp(load(emit, t, j)))
    return bests


@inlined
def _forward(emit: Floats, step: Floats, length: int, alpha: Floats, inverse: Floats) -> float:
    # alpha[t] = emit[t] * (alpha[t-1] step) * inverse[t-1], where inverse[t] = 1 / sum(alpha[t]).
    # Normalising a step late lets the sum and the division overlap with the next product.
    least, log_z, product = filled(alpha, 1.0), 0.0, 1.0
    for t in range(length):
        mass = 0.0
        for j in range(0, len(step), WIDTH):
            reach = _times(alpha, t - 1, step, j) * inverse[t - 1] if t else filled(alpha, 1.0)
            least = simd.minimum(least, reach)
            reach *= load(emit, t, j)
            store(alpha, t, j, reach)
            mass += simd.total(reach)
        if not mass > FLOOR:
            return np.nan
        inverse[t], product = 1 / mass, product * mass
        if not FLOOR < product < 1 / FLOOR:
            log_z, product = log_z + np.log(product), 1.0
    return log_z + np.log(product) if simd.smallest(least) > FLOOR else np.nan


@inlined
def _backward(
    emit: Floats, back: Floats, length: int, alpha: Floats, inverse: Floats, ahead: Floats
) -> None:
    """Replace `emit` by the marginals, alpha * beta."""
    # beta[t] = step ahead[t], where ahead[t] = emit[t+1] * beta[t+1] * inverse[t].
    for t in range(length - 1, -1, -1):
        for j in range(0, len(back), WIDTH):
            beta = _times(ahead, t, back, j) if t < length - 1 else filled(alpha, inverse[t])
            if t:
                store(ahead, t - 1, j, load(emit, t, j) * inverse[t - 1] * beta)
            store(emit, t, j, load(alpha, t, j) * beta)


@inlined
def _add_outer_products(alpha: Floats, ahead: Floats, count: int, pairs: Floats) -> None:
    # The pair (t, t+1) has the probabilities step * outer(alpha[t], ahead[t]).
    for i in range(len(pairs)):
        for j in range(0, len(pairs), WIDTH):
            block = load(pairs, i, j)
            for t in range(count):
                block += load(ahead, t, j) * alpha[t, i]
            store(pairs, i, j, block)


@inlined
def _times(vectors: Floats, t: int, matrix: Floats, j: int) -> Block:
    """Return a block of vectors[t] @ matrix."""
    result = filled(matrix, 0.0)
    for i in range(len(matrix)):
        result += load(matrix, i, j) * vectors[t, i]
    return result
