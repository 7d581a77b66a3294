"""A linear-chain CRF whose token scores come from one hidden layer over a window of words.

Among many tags it has no transitions. Most pairs are then never seen, the window says as much about
the neighbours, and the work per token grows with K instead of its square.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seqrisk._base import simd
from seqrisk._base.arrays import softmax
from seqrisk._base.errors import InputError
from seqrisk._base.simd import WIDTH_32 as HALF
from seqrisk._base.types import Floats32, Ints
from seqrisk.chain import Chain
from seqrisk.chain.inference import MANY_TAGS
from seqrisk.taggers.protocol import ChainTagging, PlainTagging, Tagging
from seqrisk.taggers.window._kernels import (
    BUCKETS,
    Words,
    activate,
    add_outputs,
    empty,
    first_layer,
    identity_rows,
    look_up,
    zeros,
)
from seqrisk.taggers.window._products import UNITS, Sparse

_RUN = 512  # Tokens, whose activities stay in the cache.


@dataclass(frozen=True, slots=True, eq=False)
class Network:
    """unary = relu(inputs @ hidden + the embeddings of the window's features) @ output + bias."""

    embeddings: Floats32  # (BUCKETS, H)
    hidden: Floats32  # (inputs, H): rows for each step of the window, then for the token's own
    output: Floats32  # (H, K); training keeps each tag's weights together
    bias: Floats32  # (K,)
    transition: Floats32  # (K, K), or empty

    def __post_init__(self) -> None:
        n_tags = len(self.bias)
        shapes = (BUCKETS, UNITS), (len(self.hidden), UNITS), (UNITS, n_tags), (n_tags,)
        fit = all(layer.shape == shape for layer, shape in zip(self.layers, shapes, strict=True))
        if not fit or self.transition.shape not in ((n_tags, n_tags), (0, 0)):
            raise ValueError("the network's layers do not fit together")

    @classmethod
    def random(
        cls, inputs: int, n_tags: int, rng: np.random.Generator, scale: float = 1
    ) -> "Network":
        hidden = zeros(inputs)
        hidden[:] = 0.06 * scale * rng.standard_normal(hidden.shape, dtype=np.float32)
        output = 0.1 * scale * rng.standard_normal((UNITS, n_tags), dtype=np.float32)
        return cls(
            zeros(BUCKETS),
            hidden,
            np.asfortranarray(output),
            np.zeros(n_tags, dtype=np.float32),
            np.zeros((n_tags, n_tags) if n_tags <= MANY_TAGS else (0, 0), dtype=np.float32),
        )

    @property
    def layers(self) -> tuple[Floats32, Floats32, Floats32, Floats32]:
        return self.embeddings, self.hidden, self.output, self.bias


def mean_tagging(
    networks: Sequence[Network],
    words: Words,
    windows: Ints,
    extra: Sparse,
    offsets: Ints,
) -> Tagging:
    """Score a batch with the mean of the networks' scores."""
    n_inputs, n_tags = words.widths.sum() + extra.width, len(networks[0].bias)
    width, share = -(-n_tags // HALF) * HALF, 1 / len(networks)
    unary, output = (simd.zeros(n, width, dtype=np.float32) for n in (len(windows), UNITS))
    every, tokens = identity_rows(len(words.features)), identity_rows(len(windows))
    tables, scratch, kept = empty(len(words.widths) * len(every)), empty(_RUN), empty(_RUN)
    kept.fill(share)
    for network in networks:
        if (len(network.hidden), len(network.bias)) != (n_inputs, n_tags):
            raise InputError("the stored networks do not fit their inputs; fit them again.")
        embeddings, hidden = (np.require(a, np.float32, ["C", "W"]) for a in network.layers[:2])
        output[:, :n_tags] = network.output
        for step, table in enumerate(np.split(tables, len(words.widths))):
            first_layer(table, words, every, step, embeddings, hidden)
        for run in (slice(start, start + _RUN) for start in range(0, len(windows), _RUN)):
            activities = scratch[: len(windows[run])]
            look_up(activities, tables, windows[run])
            activate(activities, extra, tokens[run], hidden[n_inputs - extra.width :], kept)
            add_outputs(unary[run], activities, output)
    scores = unary[:, :n_tags] + np.mean([network.bias for network in networks], 0, dtype=float)
    if not networks[0].transition.size:
        return PlainTagging(scores.argmax(axis=1), softmax(scores))
    transition = share * np.sum([network.transition for network in networks], 0)
    return ChainTagging(Chain(scores, transition, offsets))
