"""The best path, skipping the predecessors that provably cannot be on it."""

import numpy as np

from seqrisk._base.kernel import inlined, kernel
from seqrisk._base.simd import (
    WIDTH,
    at_least,
    filled,
    largest,
    load,
    load_over,
    lowest_bit,
    maximum,
    store,
)
from seqrisk._base.types import Floats, Ints


@kernel
def viterbi(
    rows: Floats,
    picks: Ints,
    firsts: Ints,
    transition: Floats,
    offsets: Ints,
    start: Floats,
    end: Floats,
) -> tuple[Ints, Floats]:
    """Return the best tags and each sequence's best score. Ties go to the lowest tag.

    Token t's unary scores are the sum of rows[picks[firsts[t] : firsts[t + 1]]].
    """
    # delta[t, j] = unary[t, j] + max_i(delta[t-1, i] + transition[i, j])
    n_tags, longest = len(transition), 0
    width = -(-n_tags // WIDTH) * WIDTH
    for s in range(len(offsets) - 1):
        longest = max(longest, offsets[s + 1] - offsets[s])
    # The sequence's edge is one more tag, which leaves by `start` and is entered by `end`.
    leaving, entering = np.full((n_tags + 1, width), -np.inf), np.full((n_tags + 1, width), -np.inf)
    for i in range(n_tags):
        leaving[n_tags, i], entering[n_tags, i] = start[i], end[i]
        for j in range(n_tags):
            leaving[i, j] = entering[j, i] = transition[i, j]
    # Tag i, if it trails the leader by edge[leader, i] or more, gains nothing over it for any j.
    edge = np.full((n_tags, width), np.nan)
    unary, delta = np.empty((longest, width)), np.empty((longest, width))
    tags, scores = np.empty(offsets[-1], np.int32), np.empty(len(offsets) - 1)
    for s in range(len(scores)):
        first, length = offsets[s], offsets[s + 1] - offsets[s]
        for t in range(length):  # On their own, the tokens wait for memory together.
            for j in range(0, width, WIDTH):
                block = filled(rows, 0.0)
                for at in range(np.uint64(firsts[first + t]), np.uint64(firsts[first + t + 1])):
                    block += load_over(rows, picks[at], j)
                store(unary, t, j, block)
        for j in range(0, width, WIDTH):
            store(delta, 0, j, load(leaving, n_tags, j))
        for t in range(length):
            leader, lead = _best_sum(delta, t, unary, t, delta, t)
            if t < length - 1:
                if np.isnan(edge[leader, 0]):
                    _fill_edge(leaving, leader, edge)
                _advance(delta, t, leaving, edge, leader, lead)
        # Finding the K predecessors of one tag again is cheaper than storing all K^2.
        tag = n_tags
        for t in range(length - 1, -1, -1):
            tag, best = _best_sum(delta, t, entering, tag, unary, t)
            tags[first + t] = tag
            if t == length - 1:
                scores[s] = best
    return tags, scores


@inlined
def _best_sum(a: Floats, i: int, b: Floats, k: int, sums: Floats, row: int) -> tuple[int, float]:
    """Set sums[row] = a[i] + b[k], and return where it is first largest, and how large."""
    where, best = 0, -np.inf
    for j in range(0, a.shape[1], WIDTH):
        block = load(a, i, j) + load(b, k, j)
        store(sums, row, j, block)
        top = largest(block)
        found = j + lowest_bit(at_least(block, top))
        where, best = found if top > best else where, max(best, top)
    return where, best


@inlined
def _advance(
    delta: Floats, t: int, leaving: Floats, edge: Floats, leader: int, lead: float
) -> None:
    """Set delta[t + 1, j] = max_i(delta[t, i] + leaving[i, j])."""
    for j in range(0, delta.shape[1], WIDTH):
        reach = load(leaving, leader, j) + lead
        for first in range(0, delta.shape[1], WIDTH):
            rivals = at_least(load(delta, t, first) + load(edge, leader, first), max(lead, -1e308))
            while rivals:
                i, rivals = first + lowest_bit(rivals), rivals & (rivals - 1)
                reach = maximum(reach, load(leaving, i, j) + delta[t, i])
        store(delta, t + 1, j, reach)


@inlined
def _fill_edge(leaving: Floats, leader: int, edge: Floats) -> None:
    for i in range(edge.shape[1]):
        edge[leader, i] = -np.inf
    for i in range(len(edge)):
        for j in range(len(edge)):
            if leaving[i, j] > leaving[leader, j]:
                gain = min(leaving[i, j] - leaving[leader, j], 1e308)
                edge[leader, i] = max(edge[leader, i], gain)
