"""The best path, skipping the predecessors that provably cannot be on it."""

import numpy as np

from seqrisk._base.kernel import kernel
from seqrisk._base.types import Floats, Ints


@kernel
def viterbi(
    unary: Floats, transition: Floats, offsets: Ints, start: Floats, end: Floats
) -> tuple[Ints, Floats]:
    """Return the best tags and each sequence's best score. Ties go to the lowest tag."""
    # delta[t, j] = unary[t, j] + max_i(delta[t-1, i] + transition[i, j])
    n_tags, longest = len(transition), 0
    for s in range(len(offsets) - 1):
        longest = max(longest, offsets[s + 1] - offsets[s])
    delta, reach = np.empty((longest, n_tags)), np.empty(n_tags)
    tags, scores = np.empty(len(unary), np.int32), np.empty(len(offsets) - 1)
    # Tag i, if it trails the leader by more than edge[leader, i], loses to it for every j.
    edge = np.full((n_tags, n_tags), np.nan)
    for s in range(len(scores)):
        first, length = offsets[s], offsets[s + 1] - offsets[s]
        for j in range(n_tags):
            reach[j] = start[j]
        for t in range(length):
            row, leader, lead = np.uint64(first + t), np.uint64(0), -np.inf
            for j in range(n_tags):
                delta[t, j] = reach[j] + unary[row, j]
                if delta[t, j] > lead:
                    leader, lead = np.uint64(j), delta[t, j]
            if np.isnan(edge[leader, 0]):
                _fill_edge(transition, int(leader), edge[leader])
            for j in range(n_tags):
                reach[j] = lead + transition[leader, j]
            for i in range(n_tags):
                rival = delta[t, i]
                if rival + edge[leader, i] > lead:
                    for j in range(n_tags):
                        score = rival + transition[i, j]
                        reach[j] = score if score > reach[j] else reach[j]
        # Finding the K predecessors of one tag again is cheaper than storing all K^2.
        tag = np.uint64(0)
        for t in range(length - 1, -1, -1):
            following, tag, best = tag, np.uint64(0), -np.inf
            for i in range(n_tags):
                score = delta[t, i] + (end[i] if t == length - 1 else transition[i, following])
                if score > best:
                    tag, best = np.uint64(i), score
            tags[first + t] = tag
            if t == length - 1:
                scores[s] = best
    return tags, scores


@kernel
def _fill_edge(transition: Floats, leader: int, edge: Floats) -> None:
    for i in range(len(edge)):
        edge[i] = 0.0
        for j in range(len(edge)):
            if transition[i, j] > transition[leader, j]:
                edge[i] = max(edge[i], min(transition[i, j] - transition[leader, j], 1e308))
