"""Forward-backward with a sequence in each lane of a block, for few tags or few transitions.

The arithmetic is that of `_scaled.py`. Row t * K + k of a working array holds position t and tag k
of WIDTH sequences that are about equally long.
"""

from typing import NamedTuple

import numpy as np

from seqrisk._base import simd
from seqrisk._base.kernel import inlined, kernel
from seqrisk._base.simd import WIDTH, filled, load, store
from seqrisk._base.types import Bools, Floats, Ints
from seqrisk.chain._scaled import FLOOR
from seqrisk.chain.scores import Chain

_LEAST_LISTED = -14.0  # Taking exp(score) as a difference from 1 keeps ten digits down to here.
_INVERSE, _BEST, _IS_LAST = range(3)  # The rows that each position has in `notes`.


class _Steps(NamedTuple):
    """A matrix: `common` everywhere, and in row i also values[starts[i] : starts[i + 1]]."""

    common: float
    starts: Ints
    columns: Ints
    values: Floats


class Lanes:
    """What does not depend on the scores, for sequences that are run again and again.

    Transitions that are not (K, K) `listed` must have the score 0, and get no pair counts.
    """

    def __init__(self, offsets: Ints, listed: Bools) -> None:
        lengths, n_tags = np.diff(offsets), len(listed)
        self._offsets, self._order = offsets, np.argsort(lengths, kind="stable")
        self._n_steps, self._cells = lengths - 1, np.flatnonzero(listed)
        self._is_full = bool(listed.all())
        self._heights = [n * int(lengths.max()) for n in (n_tags, n_tags, 3)]
        i, j = np.divmod(self._cells, n_tags)
        self._by_next = np.argsort(j, kind="stable")
        self._out_of = _layout(i, j, n_tags)
        self._into = _layout(j[self._by_next], i[self._by_next], n_tags)
        positions, n_tokens = lengths[self._order][::-WIDTH].sum(), offsets[-1]
        blocks = positions * max(len(self._cells), n_tags)
        # Lanes of sequences must take fewer blocks than lanes of tags, and be mostly filled.
        self.pay = bool(
            positions * WIDTH <= 4 * n_tokens
            and blocks * WIDTH <= n_tokens * n_tags * max(n_tags, WIDTH)
        )

    def forward_backward(
        self, chain: Chain, marginals: Floats, pair_counts: Floats
    ) -> Floats | None:
        """Fill `marginals` and return each sequence's log Z, or None if that would be inexact."""
        scores = chain.transition.take(self._cells)
        if not scores.min(initial=0) > (-np.inf if self._is_full else _LEAST_LISTED):
            return None
        top = scores.max(initial=-np.inf if self._is_full else 0.0)
        common, steps = 0.0 if self._is_full else float(np.exp(-top)), np.exp(scores - top)
        into = _Steps(common, *self._into, steps[self._by_next] - common)
        out_of = _Steps(common, *self._out_of, steps - common)
        log_z, pairs = self._n_steps * top, np.zeros((len(steps) if pair_counts.size else 0, WIDTH))
        scratch = tuple(simd.aligned(height, WIDTH) for height in self._heights)
        sequences = chain.unary, self._offsets, self._order, chain.start, chain.end
        if not _run(*sequences, into, out_of, scratch, marginals, pairs, log_z):
            return None
        if pair_counts.size:
            pair_counts.put(self._cells, pairs.sum(axis=1) * steps)
        return log_z


def _layout(rows: Ints, columns: Ints, size: int) -> tuple[Ints, Ints]:
    return np.searchsorted(rows, np.arange(size + 1)).astype(np.uint32), columns.astype(np.uint32)


@kernel
def _run(
    unary: Floats,
    offsets: Ints,
    order: Ints,
    start: Floats,
    end: Floats,
    into: _Steps,
    out_of: _Steps,
    scratch: tuple[Floats, ...],
    marginals: Floats,
    pairs: Floats,
    log_z: Floats,
) -> bool:
    n_tags, (emit, alpha, notes) = len(start), scratch
    for first in range(0, len(order), WIDTH):
        own = order[first : first + WIDTH]
        length = offsets[own[-1] + 1] - offsets[own[-1]]
        notes[: 3 * length] = 0
        for t in range(length):
            emit[t * n_tags : (t + 1) * n_tags] = 0
            for lane in range(len(own)):
                row, stop = offsets[own[lane]] + t, offsets[own[lane] + 1]
                for k in range(n_tags if row < stop else 0):
                    emit[np.uint64(t * n_tags + k), lane] = unary[row, k]
                for k in range(n_tags if t == 0 else 0):
                    emit[k, lane] += start[k]
                if row == stop - 1:
                    notes[3 * t + _IS_LAST, lane] = 1
                    for k in range(n_tags):
                        emit[t * n_tags + k, lane] += end[k]
        if not _forward(emit, into, length, alpha, notes):
            return False
        _backward(emit, out_of, length, alpha, notes, pairs)
        for t in range(length):
            for lane in range(len(own)):
                row = offsets[own[lane]] + t
                for k in range(n_tags if row < offsets[own[lane] + 1] else 0):
                    marginals[row, k] = alpha[np.uint64(t * n_tags + k), lane]
        for lane in range(len(own)):
            total, product = 0.0, 1.0
            for t in range(offsets[own[lane] + 1] - offsets[own[lane]]):
                total += notes[3 * t + _BEST, lane]
                product *= notes[3 * t + _INVERSE, lane]
                if not FLOOR < product < 1 / FLOOR:
                    total, product = total - np.log(product), 1.0
            log_z[own[lane]] += total - np.log(product)
    return True


@inlined
def _forward(emit: Floats, into: _Steps, length: int, alpha: Floats, notes: Floats) -> bool:
    """Turn `emit` from scores into exp(score - best) * inverse, and fill `alpha`."""
    # alpha[t] = emit[t] * (alpha[t-1] step), where inverse[t] makes it add up to 1.
    n_tags, least = len(into.starts) - 1, filled(alpha, 1.0)
    for t in range(length):
        at, best, mass = t * n_tags, filled(alpha, -1e300), filled(alpha, 0.0)
        for k in range(n_tags):
            best = simd.maximum(best, load(emit, at + k, 0))
        store(notes, 3 * t + _BEST, 0, best)
        for k in range(n_tags):
            store(emit, at + k, 0, simd.exp(load(emit, at + k, 0) - best))
        for j in range(n_tags):
            reach = filled(alpha, into.common if t else 1.0)
            for n in range(into.starts[j], into.starts[j + 1] if t else into.starts[j]):
                reach += load(alpha, at - n_tags + into.columns[n], 0) * into.values[n]
            least = simd.minimum(least, reach)
            reach *= load(emit, at + j, 0)
            store(alpha, at + j, 0, reach)
            mass += reach
        least = simd.minimum(least, mass)
        inverse = filled(alpha, 1.0) / simd.maximum(mass, FLOOR)
        store(notes, 3 * t + _INVERSE, 0, inverse)
        for k in range(n_tags):
            store(alpha, at + k, 0, load(alpha, at + k, 0) * inverse)
            store(emit, at + k, 0, load(emit, at + k, 0) * inverse)
    return simd.smallest(least) > FLOOR


@inlined
def _backward(
    emit: Floats, out_of: _Steps, length: int, alpha: Floats, notes: Floats, pairs: Floats
) -> None:
    """Multiply `alpha` and `emit` by beta, which makes `alpha` the marginals; add to `pairs`."""
    # beta[t] = step (emit[t+1] * beta[t+1]). It is 1 at a sequence's last position, and 0 after.
    n_tags, starts, following = len(out_of.starts) - 1, out_of.starts, filled(alpha, 0.0)
    for t in range(length - 1, -1, -1):
        at, shared = t * n_tags, load(notes, 3 * t + _IS_LAST, 0) + following * out_of.common
        following = filled(alpha, 0.0)
        for i in range(n_tags):
            beta, here = shared, load(alpha, at + i, 0)
            for n in range(starts[i], starts[i + 1] if t < length - 1 else starts[i]):
                ahead = load(emit, at + n_tags + out_of.columns[n], 0)
                beta = beta + ahead * out_of.values[n]
                if len(pairs):
                    store(pairs, n, 0, load(pairs, n, 0) + here * ahead)
            store(alpha, at + i, 0, here * beta)
            store(emit, at + i, 0, load(emit, at + i, 0) * beta)
            following += load(emit, at + i, 0)
