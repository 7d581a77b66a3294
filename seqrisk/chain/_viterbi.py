"""The best path, skipping the predecessors that provably cannot be on it.

Loops over tags go a block at a time, so the working rows are padded to whole blocks with -inf.
"""

import numpy as np

from seqrisk._base import simd
from seqrisk._base.arrays import longest_of
from seqrisk._base.kernel import inlined, kernel
from seqrisk._base.simd import WIDTH, filled, load, lowest_bit, store
from seqrisk._base.types import Bools, Floats, Ints


def viterbi(
    rows: Floats, picks: Ints, firsts: Ints, links: Floats, offsets: Ints
) -> tuple[Ints, Floats]:
    """Return the best tags and each sequence's best score. Ties go to the lowest tag.

    Token t's unary scores are the sum of rows[picks[firsts[t] : firsts[t + 1]]]. The (K + 2, K)
    `links` are the transitions, then start and end.
    """
    n_tags, width, longest = links.shape[1], simd.padded(links.shape[1]), longest_of(offsets)
    room = simd.aligned(2 * n_tags + 2 + longest, width)
    is_least = np.zeros((n_tags, width), bool)
    contenders, counts = np.empty((longest, width), np.uint32), np.empty(longest, np.uint64)
    tags, scores = np.empty(offsets[-1], np.int32), np.empty(len(offsets) - 1)
    _run(rows, picks, firsts, links, offsets, room, is_least, contenders, counts, tags, scores)
    return tags, scores


@inlined
def _prepare(links: Floats, wide: Floats, edge: Floats, best: Floats) -> None:
    """Pad the links, and set edge[i, j] = max(links[j]) - min(links[i])."""
    n_tags, width = edge.shape
    for j in range(width):
        best[j] = -1e300 if j < n_tags else -np.inf
    for i in range(n_tags + 2):
        for j in range(width):
            wide[i, j] = links[i, j] if j < n_tags else -np.inf
        for j in range(n_tags if i < n_tags else 0):
            best[i] = max(best[i], links[i, j])
    for i in range(n_tags):
        least = np.inf
        for j in range(n_tags):
            least = min(least, links[i, j])
        for j in range(width):
            edge[i, j] = best[j] - max(least, -1e307)


@kernel
def _run(
    rows: Floats,
    picks: Ints,
    firsts: Ints,
    given: Floats,
    offsets: Ints,
    room: Floats,
    is_least: Bools,
    contenders: Ints,
    counts: Ints,
    tags: Ints,
    scores: Floats,
) -> None:
    # delta[t, j] = unary[t, j] + max_i(delta[t-1, i] + transition[i, j])
    # Tag i, if it trails the leader by more than edge[leader, i], loses to it for every j.
    # That is at first a rough bound, and the least one once i has contended with that leader.
    # The contenders at each token are the tags that may not lose.
    n_tags, width = is_least.shape
    links, edge, delta = room[: n_tags + 2], room[n_tags + 2 : -len(counts)], room[-len(counts) :]
    _prepare(given, links, edge, delta[0])
    for s in range(len(scores)):
        first, last = offsets[s], offsets[s + 1] - offsets[s] - 1
        for t in range(last + 1):  # On their own, the tokens wait for memory together.
            for j in range(0, width, WIDTH):
                block = filled(rows, 0.0)
                for at in range(np.uint64(firsts[first + t]), np.uint64(firsts[first + t + 1])):
                    block += simd.load_over(rows, picks[at], j)
                store(delta, t, j, block)
        leader, lead = _add_and_lead(delta, 0, links, n_tags)
        for t in range(last):
            counts[t] = _list_contenders(delta, t, edge, leader, lead, contenders)
            for n in range(counts[t]):
                if not is_least[leader, contenders[t, n]]:
                    is_least[leader, contenders[t, n]] = True
                    edge[leader, contenders[t, n]] = _least_edge(links, leader, contenders[t, n])
            leader, lead = _advance(delta, t, links, contenders, counts[t])
        tag, scores[s] = _add_and_lead(delta, last, links, n_tags + 1)
        tags[first + last] = tag
        # Trying the contenders for one tag again is cheaper than storing each tag's predecessor.
        for t in range(last - 1, -1, -1):
            following, best = np.uint64(tag), -np.inf
            for n in range(counts[t]):
                rival = contenders[t, n]
                score = delta[t, rival] + links[rival, following]
                tag, best = int(rival) if score > best else tag, max(best, score)
            tags[first + t] = tag


@inlined
def _add_and_lead(delta: Floats, t: int, links: Floats, row: int) -> tuple[int, float]:
    """Add links[row] to delta[t]; return where that is first largest, and how large."""
    leader, lead = 0, -np.inf
    for j in range(0, delta.shape[1], WIDTH):
        leader, lead = _set(delta, t, j, load(delta, t, j) + load(links, row, j), leader, lead)
    return leader, lead


@inlined
def _advance(
    delta: Floats, t: int, links: Floats, contenders: Ints, count: np.uint64
) -> tuple[int, float]:
    """Add max_i(delta[t, i] + links[i]) to delta[t + 1]; return its leader and lead likewise."""
    leader, lead = 0, -np.inf
    for j in range(0, delta.shape[1], WIDTH):
        reach = filled(delta, -np.inf)
        for n in range(count):
            i = contenders[t, n]
            reach = simd.maximum(reach, load(links, i, j) + delta[t, i])
        leader, lead = _set(delta, t + 1, j, load(delta, t + 1, j) + reach, leader, lead)
    return leader, lead


@inlined
def _set(
    delta: Floats, t: int, j: int, block: simd.Block, leader: int, lead: float
) -> tuple[int, float]:
    store(delta, t, j, block)
    top = simd.largest(block)
    found = j + lowest_bit(simd.at_least(block, top))
    return found if top > lead else leader, max(lead, top)


@inlined
def _list_contenders(
    delta: Floats, t: int, edge: Floats, leader: int, lead: float, contenders: Ints
) -> int:
    count = 0
    for j in range(0, delta.shape[1], WIDTH):
        bits = simd.at_least(load(delta, t, j) + load(edge, leader, j), max(lead, -1e308))
        while bits:
            contenders[t, count] = j + lowest_bit(bits)
            count, bits = count + 1, bits & (bits - 1)
    return count


@inlined
def _least_edge(links: Floats, leader: int, rival: int) -> float:
    gains = filled(links, 0.0)
    for j in range(0, links.shape[1], WIDTH):
        behind = simd.maximum(load(links, leader, j), -1e307)
        gains = simd.maximum(gains, load(links, rival, j) - behind)
    return simd.largest(gains)
