"""The bounded features of each token's views, which are what is decomposed."""

from dataclasses import dataclass

import numpy as np

from seqrisk._base.kernel import kernel
from seqrisk._base.types import Floats, Ints
from seqrisk.chain import Chain, messages
from seqrisk.estimation.tensor.positions import log_softmax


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
