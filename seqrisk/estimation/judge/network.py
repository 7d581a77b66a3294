"""A linear-chain CRF whose token scores come from one hidden layer over a window of words."""

from dataclasses import dataclass, replace

import numpy as np

from seqrisk._base.types import Floats32, Ints
from seqrisk.chain import Chain
from seqrisk.estimation.judge._kernels import add_embeddings, add_rows
from seqrisk.estimation.judge.features import BUCKETS, CLUES_READ, Words


@dataclass(frozen=True, slots=True, eq=False)
class Network:
    """unary = relu(inputs @ hidden + the embeddings of the window's clues) @ output + bias."""

    embeddings: Floats32  # (BUCKETS, H)
    hidden: Floats32  # (inputs, H): rows for each step of the window, then for the token's own
    output: Floats32  # (H, K)
    bias: Floats32  # (K,)
    transition: Floats32  # (K, K)

    def __post_init__(self) -> None:
        units, n_tags = self.output.shape
        shapes = self.embeddings.shape, self.hidden.shape[1:], self.transition.shape
        if shapes != ((BUCKETS, units), (units,), (n_tags, n_tags)):
            raise ValueError("the network's layers do not fit together")

    @classmethod
    def random(cls, inputs: int, units: int, n_tags: int, rng: np.random.Generator) -> "Network":
        return cls(
            np.zeros((BUCKETS, units), dtype=np.float32),
            0.06 * rng.standard_normal((inputs, units), dtype=np.float32),
            0.1 * rng.standard_normal((units, n_tags), dtype=np.float32),
            np.zeros(n_tags, dtype=np.float32),
            np.zeros((n_tags, n_tags), dtype=np.float32),
        )

    def reordered(self, tags: Ints) -> "Network":
        """Return the network whose k-th tag is this one's `tags[k]`."""
        output, transition = self.output[:, tags], self.transition[np.ix_(tags, tags)]
        return replace(self, output=output, bias=self.bias[tags], transition=transition)

    def chain(self, words: Words, windows: Ints, extra: Floats32, offsets: Ints) -> Chain:
        """Score a batch. Each word type is multiplied out once; a token then adds five rows."""
        *blocks, own = np.split(self.hidden, np.cumsum(words.widths))
        total = extra @ own
        for step, block in enumerate(blocks):
            table = words.values[:, : len(block)] @ block
            add_embeddings(table, self.embeddings, words.clues[:, : CLUES_READ[step]].copy(), step)
            add_rows(total, table, windows[:, step].copy())
        unary = np.maximum(total, 0, out=total) @ self.output + self.bias
        return Chain(unary, self.transition, offsets)
