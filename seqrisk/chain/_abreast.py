"""Forward-backward with a sequence in each lane of a block, for tags too few to fill one.

The arithmetic is that of `_scaled.py`. Row t * K + k of a working array holds position t and tag k
of WIDTH neighbouring sequences, which should be about equally long.
"""

import numpy as np

from seqrisk._base import simd
from seqrisk._base.kernel import inlined, kernel
from seqrisk._base.simd import WIDTH, filled, load, store
from seqrisk._base.types import Floats, Ints
from seqrisk.chain._scaled import FLOOR

_INVERSE, _BEST, _IS_LAST = range(3)  # The rows that each position has in `notes`.


@kernel
def forward_backward(
    unary: Floats,
    transition: Floats,
    offsets: Ints,
    start: Floats,
    end: Floats,
    marginals: Floats,
    pair_counts: Floats,
    log_z: Floats,
) -> bool:
    """Fill the last three arrays. Return False, leaving them unfinished, if anything underflows."""
    n_tags, lengths, top = len(transition), offsets[1:] - offsets[:-1], transition.max()
    step, longest = np.exp(transition - top), lengths.max()
    emit, alpha = np.empty((longest * n_tags, WIDTH)), np.empty((longest * n_tags, WIDTH))
    notes, pairs = np.empty((3 * longest, WIDTH)), np.zeros((n_tags * n_tags, WIDTH))
    for first in range(0, len(lengths), WIDTH):
        own = lengths[first : first + WIDTH]
        length = own.max()
        emit[: length * n_tags] = 0
        notes[: 3 * length] = 0
        for lane in range(len(own)):
            scores, last = unary[offsets[first + lane] :], own[lane] - 1
            for t in range(own[lane]):
                for k in range(n_tags):
                    emit[np.uint64(t * n_tags + k), lane] = scores[t, k]
            for k in range(n_tags):
                emit[k, lane] += start[k]
                emit[last * n_tags + k, lane] += end[k]
            notes[3 * last + _IS_LAST, lane] = 1
        if not _forward(emit, step, length, alpha, notes):
            return False
        _backward(emit, step, length, alpha, notes, pairs)
        for lane in range(len(own)):
            found, total, product = marginals[offsets[first + lane] :], (own[lane] - 1) * top, 1.0
            for t in range(own[lane]):
                for k in range(n_tags):
                    found[t, k] = alpha[np.uint64(t * n_tags + k), lane]
                total += notes[3 * t + _BEST, lane]
                product *= notes[3 * t + _INVERSE, lane]
                if not FLOOR < product < 1 / FLOOR:
                    total, product = total - np.log(product), 1.0
            log_z[first + lane] = total - np.log(product)
    for i in range(n_tags):
        for j in range(n_tags):
            pair_counts[i, j] = simd.total(load(pairs, i * n_tags + j, 0)) * step[i, j]
    return True


@inlined
def _forward(emit: Floats, step: Floats, length: int, alpha: Floats, notes: Floats) -> bool:
    """Turn `emit` from scores into exp(score - best) * inverse, and fill `alpha`."""
    # alpha[t] = emit[t] * (alpha[t-1] step), where inverse[t] makes it add up to 1.
    n_tags, least = len(step), filled(alpha, 1.0)
    for t in range(length):
        at, best, mass = t * n_tags, filled(alpha, -1e300), filled(alpha, 0.0)
        for k in range(n_tags):
            best = simd.maximum(best, load(emit, at + k, 0))
        store(notes, 3 * t + _BEST, 0, best)
        for k in range(n_tags):
            store(emit, at + k, 0, simd.exp(load(emit, at + k, 0) - best))
        for j in range(n_tags):
            reach = filled(alpha, 0.0 if t else 1.0)
            for i in range(n_tags if t else 0):
                reach += load(alpha, at - n_tags + i, 0) * step[i, j]
            least = simd.minimum(least, reach)
            reach *= load(emit, at + j, 0)
            store(alpha, at + j, 0, reach)
            mass += reach
        least = simd.minimum(least, mass)
        store(notes, 3 * t + _INVERSE, 0, simd.maximum(mass, FLOOR))
        for lane in range(WIDTH):
            notes[3 * t + _INVERSE, lane] = 1 / notes[3 * t + _INVERSE, lane]
        inverse = load(notes, 3 * t + _INVERSE, 0)
        for k in range(n_tags):
            store(alpha, at + k, 0, load(alpha, at + k, 0) * inverse)
            store(emit, at + k, 0, load(emit, at + k, 0) * inverse)
    return simd.smallest(least) > FLOOR


@inlined
def _backward(
    emit: Floats, step: Floats, length: int, alpha: Floats, notes: Floats, pairs: Floats
) -> None:
    """Multiply `alpha` and `emit` by beta, which makes `alpha` the marginals; add to `pairs`."""
    # beta[t] = step (emit[t+1] * beta[t+1]). It is 1 at a sequence's last position, and 0 after.
    n_tags = len(step)
    for t in range(length - 1, -1, -1):
        at = t * n_tags
        for i in range(n_tags):
            beta, here = load(notes, 3 * t + _IS_LAST, 0), load(alpha, at + i, 0)
            for j in range(n_tags if t < length - 1 else 0):
                ahead = load(emit, at + n_tags + j, 0)
                beta += ahead * step[i, j]
                store(pairs, i * n_tags + j, 0, load(pairs, i * n_tags + j, 0) + here * ahead)
            store(alpha, at + i, 0, here * beta)
            store(emit, at + i, 0, load(emit, at + i, 0) * beta)
