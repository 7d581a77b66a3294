"""A chain's log loss as a three-view loss at each position, and the views that are decomposed.

    -log p(y | x) = sum_{t=2..T} l_t - sum_{t=2..T-1} l'_t
    l_t  = -log p(y_t-1, y_t | x)    views x_1:t-2, x_t-1:t, x_t+1:T
    l'_t = -log p(y_t | x)           views x_1:t-1, x_t,     x_t+1:T

A sentence of one token has only l'_1, with a plus sign.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from seqrisk._base.arrays import pair_rows
from seqrisk._base.kernel import kernel
from seqrisk._base.types import Bools, Floats, Ints
from seqrisk.chain import Chain, messages

_UNDERFLOW = 700.0  # A score this far below the best has probability 0 in floating point.


@dataclass(frozen=True, eq=False)
class PositionLosses:
    """The normaliser A and the three views' scores of every l_t and l'_t in a batch.

    l'_t = single_normaliser[t] - past[t, y_t] - local[t, y_t] - future[t, y_t]
    l_t = pair_normaliser[t] - past[t-1, y_t-1] - future[t, y_t]
          - (local[t-1, y_t-1] + transition[y_t-1, y_t] + local[t, y_t])
    """

    past: Floats  # (T, K) the forward message, without the token's own scores
    local: Floats  # (T, K) the unary scores
    future: Floats  # (T, K) the backward message; the rows of all three are normalised
    single_normaliser: Floats  # (T,)
    pair_normaliser: Floats  # (T,) 0 for a sentence's first token, which has no l_t
    first: Bools  # (T,) whether the token starts its sentence
    last: Bools  # (T,) whether it ends it

    @cached_property
    def single_weight(self) -> Floats:
        """(T,) how often l'_t is subtracted: 1 inside, 0 at an edge, -1 for a lone token."""
        return 1.0 - self.first - self.last


def position_losses(chain: Chain) -> PositionLosses:
    """Split the chain's log loss into its terms, in O(T K^2)."""
    past, future = messages(chain)
    local = log_softmax(chain.unary)
    single = log_sum(past + local + future)
    # Summing y_t-1 out of l_t leaves l'_t's normaliser, times what normalising `past[t]` removed.
    rows, pair = pair_rows(chain.offsets), np.zeros(len(local))
    leaving = past[rows - 1] + local[rows - 1] + log_sum(chain.transition)
    pair[rows] = single[rows] + log_sum(leaving)
    first = np.zeros(len(local), bool)
    first[chain.offsets[:-1]] = True
    last = np.roll(first, -1)
    return PositionLosses(past, local, future, single, pair, first, last)


def forbidden(scores: Floats) -> Bools:
    """Return where a score is -inf, or as good as that, beside the best in its row."""
    return scores <= scores.max(axis=-1, keepdims=True) - _UNDERFLOW


def bounded(scores: Floats) -> Floats:
    """Raise each forbidden score to the least allowed one in its row.

    Estimated counts are never exactly 0, so they cannot be multiplied by -inf. Any finite value
    gives the same expectation as long as the forbidden event does not occur.
    """
    banned = forbidden(scores)
    if not banned.any():
        return scores
    least = np.where(banned, np.inf, scores).min(axis=-1, keepdims=True)
    return np.where(banned, np.nan_to_num(least, posinf=0), scores)


def log_sum(scores: Floats) -> Floats:
    """Return each row's logsumexp, several times faster than SciPy's."""
    top = np.maximum(scores.max(axis=1), -1e300)
    with np.errstate(divide="ignore"):
        return top + np.log(np.exp(scores - top[:, None]).sum(axis=1))


def log_softmax(scores: Floats) -> Floats:
    """Return each row's log probabilities, a little faster than SciPy's."""
    return scores - log_sum(scores)[:, None]


@dataclass(frozen=True, slots=True, eq=False)
class Views:
    """(T, K) distributions over a token's tag, each from one part of its sentence."""

    past: Floats
    local: Floats
    future: Floats  # From the next token alone; meaningless for a sentence's last.
    context: Floats  # From the past and the future together.

    @classmethod
    def of(cls, chain: Chain) -> "Views":
        forward, backward = messages(chain)
        local, context = log_softmax(chain.unary + chain.start), log_softmax(forward + backward)
        # The whole backward message would also tell how many tokens remain. The past tells how
        # many went before, so in short sentences the two would be dependent given the tag.
        ahead = np.exp(log_softmax(np.roll(chain.unary, -1, axis=0)))
        future = ahead @ np.exp(chain.transition - chain.transition.max()).T + 1e-300
        future /= future.sum(axis=1, keepdims=True)
        return cls(np.exp(forward), np.exp(local), future, np.exp(context))


def best_path_context(chain: Chain) -> Floats:
    """Return (T, K) scores c, free of x_t, such that Viterbi's tag is argmax(unary + c)[t]."""
    reverse = np.ascontiguousarray(chain.transition.T)
    context, scratch = np.zeros_like(chain.unary), np.empty((2, len(reverse)))
    _add_best_messages(
        chain.unary, chain.transition, chain.offsets, chain.start, 1, scratch, context
    )
    _add_best_messages(chain.unary, reverse, chain.offsets, chain.end, -1, scratch, context)
    return context


@kernel
def _add_best_messages(
    unary: Floats,
    transition: Floats,
    offsets: Ints,
    edge: Floats,
    step: int,
    scratch: Floats,
    total: Floats,
) -> None:
    # message[t + step, j] = max_i(message[t, i] + unary[t, i] + transition[i, j])
    n_tags, message, belief = len(edge), scratch[0], scratch[1]
    for s in range(len(offsets) - 1):
        t = offsets[s] if step > 0 else offsets[s + 1] - 1
        for j in range(n_tags):
            message[j] = edge[j]
        for _ in range(offsets[s + 1] - offsets[s]):
            for i in range(n_tags):
                total[t, i] += message[i]
                belief[i], message[i] = message[i] + unary[t, i], -np.inf
            for i in range(n_tags):
                for j in range(n_tags):
                    score = belief[i] + transition[i, j]
                    message[j] = score if score > message[j] else message[j]
            t += step
