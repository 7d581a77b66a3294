"""From the sums and the local view's conditional means M to what labels would have given.

Everything rests on two linear stand-ins for onehot(y_t). One is M^-1 h_t, which reads only the
token itself and so can be multiplied by anything about its context. The other reads only the
context and can be multiplied by anything about the token. Both hold at a sentence's edges too.
With more hidden states than tags they stand for the state, and a tag's totals are its states'.
"""

from dataclasses import dataclass

import numpy as np

from seqrisk._base.types import Floats, Ints
from seqrisk.chain import Chain
from seqrisk.estimation.tensor.positions import bounded, forbidden
from seqrisk.estimation.tensor.statistics import Sums
from seqrisk.moments.matching import assign

_SINGULAR = 1e-4  # Directions this weak hold only noise; the verdict reports them.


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
