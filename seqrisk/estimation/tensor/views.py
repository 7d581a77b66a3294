"""The bounded features of each token's views, which are what is decomposed."""

from dataclasses import dataclass

import numpy as np

from seqrisk._base.types import Floats
from seqrisk.chain import Chain, messages
from seqrisk.estimation.tensor.positions import log_softmax

_COLD = 1e6  # At this inverse temperature, a sum over paths is the best path's score.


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
    forward, backward = messages(chain.scaled(_COLD))
    return (forward + backward) / _COLD
