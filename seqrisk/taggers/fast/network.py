"""The fast tagger's network, forwards and backwards.

    word     x = normalised(the embeddings of its spelling + its static vector @ projection)
    layer    x[t] += relu([x[t], x[t - step], x[t + step]] @ convolution + sentence style @ bias)
    scores   x @ output + output_bias

Words and the first layer's products are computed once for each word type.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple, TypeAlias

import numpy as np

from seqrisk._base.types import Floats32, Ints
from seqrisk.chain.inference import MANY_TAGS
from seqrisk.taggers.fast._kernels import convolve, convolve_backward
from seqrisk.taggers.window._kernels import add_own_embeddings
from seqrisk.taggers.window._products import UNITS

STEPS = (1, 1, 2)  # Each layer's distance to the neighbours that it reads.
BUCKETS = 1 << 16
STYLES = 6  # The columns of `sentence_style`.

Dropout: TypeAlias = Callable[[int], Floats32]  # Draws (N, H) factors for N rows.


class Sentences(NamedTuple):
    rows: Ints  # (T,) each token's word, as int32
    offsets: Ints
    style: Floats32  # (S, STYLES)


class Layer(NamedTuple):
    """What a layer read, which the backward pass needs."""

    inputs: Floats32
    kept: Floats32 | float  # Dropout's factors.
    rows: Ints


@dataclass(frozen=True, slots=True, eq=False)
class Network:
    embeddings: Floats32  # (BUCKETS, H)
    projection: Floats32  # (the static vectors' width, H)
    convolutions: Floats32  # (layers, H, 3 H)
    biases: Floats32  # (layers, STYLES, H)
    output: Floats32  # (H, K)
    output_bias: Floats32  # (K,)
    transition: Floats32  # (K, K), or empty among many tags

    @staticmethod
    def shapes(width: int, n_tags: int) -> dict[str, tuple[int, ...]]:
        layers, linked = len(STEPS), n_tags if n_tags <= MANY_TAGS else 0
        shapes = (
            *((BUCKETS, UNITS), (width, UNITS)),
            *((layers, UNITS, 3 * UNITS), (layers, STYLES, UNITS)),
            *((UNITS, n_tags), (n_tags,), (linked, linked)),
        )
        return {field.name: shape for field, shape in zip(fields(Network), shapes, strict=True)}

    @classmethod
    def random(cls, width: int, n_tags: int, rng: np.random.Generator) -> "Network":
        layers = {name: np.zeros(s, np.float32) for name, s in cls.shapes(width, n_tags).items()}
        for name, fan_in in ("projection", width), ("convolutions", 3 * UNITS), ("output", UNITS):
            layers[name][:] = rng.uniform(-1, 1, layers[name].shape) / fan_in**0.5
        return cls(**layers)

    def words(self, features: Ints, static: Floats32) -> tuple[Floats32, Floats32]:
        """Return (V, H) the words' vectors, and (V, 1) the factors that normalised them."""
        vectors = static @ self.projection
        add_own_embeddings(vectors, features, self.embeddings)
        factors = 1 / np.sqrt(np.einsum("vh,vh->v", vectors, vectors) / UNITS + 1e-5)[:, None]
        vectors *= factors
        return vectors, factors

    def scores(
        self, first: Layer, products: Floats32, text: Sentences, dropout: Dropout | None = None
    ) -> tuple[Floats32, list[Layer]]:
        """Return (T, K) the scores and what each layer read, given the first one's products."""
        read, tokens = [first], np.arange(len(text.rows), dtype=text.rows.dtype)
        for n, step in enumerate(STEPS):
            outputs, biases = zeros(len(tokens), UNITS), text.style @ self.biases[n]
            convolve(read[n].inputs, products, read[n].rows, text.offsets, step, biases, outputs)
            kept = dropout(len(outputs)) if dropout else 1.0
            read.append(Layer(outputs, kept, tokens))
            weights = self.convolutions[n + 1] if n + 1 < len(STEPS) else self.output
            products = (outputs * kept if dropout else outputs) @ weights
        return products + self.output_bias, read

    def backward(
        self, read: Sequence[Layer], text: Sentences, by_scores: Floats32
    ) -> tuple[dict[str, Floats32], Floats32]:
        """From (T, K) the slopes by the scores, return those by the layers and by the words."""
        last = read[-1]
        slopes = {
            "output": (last.inputs * last.kept).T @ by_scores,
            "output_bias": by_scores.sum(axis=0),
            "convolutions": np.empty_like(self.convolutions),
            "biases": np.empty_like(self.biases),
        }
        by_outputs = by_scores @ self.output.T * last.kept
        for n in reversed(range(len(STEPS))):
            inputs, kept, rows = read[n]
            found = (
                np.zeros_like(inputs),
                zeros(len(inputs), 3 * UNITS),
                zeros(len(text.style), UNITS),
            )
            outputs = read[n + 1].inputs
            convolve_backward(inputs, outputs, rows, text.offsets, STEPS[n], by_outputs, found)
            by_inputs, by_products, by_biases = found
            slopes["convolutions"][n] = (inputs * kept).T @ by_products
            slopes["biases"][n] = text.style.T @ by_biases
            by_outputs = by_inputs + by_products @ self.convolutions[n].T * kept
        return slopes, by_outputs


def zeros(rows: int, width: int) -> Floats32:
    return np.zeros((rows, width), np.float32)
