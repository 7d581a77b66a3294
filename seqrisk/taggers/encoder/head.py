"""A small network from the vectors of a token and its two neighbours to the scores of its tags."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace

import numpy as np
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from seqrisk._base.arrays import dropout_factors, token_rows
from seqrisk._base.types import Bools, Floats32, Ints
from seqrisk.taggers.encoder.vector_cache import Halves
from seqrisk.taggers.window._kernels import adam

UNITS = 128
BATCH = 256  # Tokens.
_RATE = 2e-3  # At the start; it falls to 0 in a straight line.
_DROPPED_INPUTS, _DROPPED_UNITS = 0.25, 0.2
_SCORED_AT_ONCE = 2048


@dataclass(frozen=True, slots=True, eq=False)
class Head:
    """One hidden layer, and a residual convolution over three words.

    h = relu(vectors @ hidden + hidden_bias)
    scores = (h + relu([h before, h, h after] @ context + context_bias)) @ output + output_bias
    """

    hidden: Floats32  # (D, UNITS)
    hidden_bias: Floats32
    context: Floats32  # (3 UNITS, UNITS)
    context_bias: Floats32
    output: Floats32  # (UNITS, K)
    output_bias: Floats32

    @staticmethod
    def shapes(inputs: int, n_tags: int) -> list[tuple[int, ...]]:
        return [(inputs, UNITS), (UNITS,), (3 * UNITS, UNITS), (UNITS,), (UNITS, n_tags), (n_tags,)]

    @classmethod
    def train(
        cls,
        vectors: Halves,
        tags: Ints,
        offsets: Ints,
        n_tags: int,
        steps: int,
        rng: np.random.Generator,
        advance: Callable[[int], None] = lambda steps: None,
    ) -> "Head":
        """Minimise the log loss of (T,) tags with Adam and dropout, on standardised vectors."""
        sample = vectors[:: -(-len(vectors) // 4096)].astype(np.float32)
        mean, scale = sample.mean(axis=0), 1 / (sample.std(axis=0) + np.float32(1e-3))
        shapes = cls.shapes(len(mean), n_tags)
        head, first, second = (cls(*(np.zeros(s, np.float32) for s in shapes)) for _ in range(3))
        for weights in head.hidden, head.context, head.output:
            weights[:] = rng.uniform(-1, 1, weights.shape) / len(weights) ** 0.5
        # Each step takes a run of these rows, which costs far less than drawing new masks.
        inputs = scale * dropout_factors((4 * BATCH, len(mean)), _DROPPED_INPUTS, rng)
        units = dropout_factors((4 * BATCH, UNITS), _DROPPED_UNITS, rng)
        epochs = [
            token_rows(offsets, rng.permutation(len(offsets) - 1))
            for _ in range(-(-steps * BATCH // len(tags)))
        ]
        batches = np.concatenate(epochs)[: steps * BATCH].reshape(steps, BATCH)
        continues = _continues(offsets)
        with threadpool_limits(1):  # Or the sums would depend on the number of threads.
            for step, rows in enumerate(batches):
                masks = slice(start := rng.integers(3 * BATCH), start + BATCH)
                batch = vectors[rows].astype(np.float32)
                batch -= mean
                batch *= inputs[masks]
                gradient = head.gradient(batch, tags[rows], continues[rows], units[masks])
                unbiased = (1 - 0.99 ** (step + 1)) ** 0.5 / (1 - 0.9 ** (step + 1))
                rate = _RATE * (1 - step / steps) * unbiased
                for each in zip(*(h.arrays for h in (head, gradient, first, second)), strict=True):
                    weights, slope, average, square = (array.reshape(1, -1) for array in each)
                    adam(weights, slope, average, square, rate, False)
                advance(1)
            hidden = scale[:, None] * head.hidden
            return replace(head, hidden=hidden, hidden_bias=head.hidden_bias - mean @ hidden)

    @classmethod
    def from_flat(cls, values: Floats32, n_tags: int) -> "Head":
        """Take `arrays`, ravelled and joined."""
        others = sum(map(math.prod, cls.shapes(0, n_tags)))
        shapes = cls.shapes((len(values) - others) // UNITS, n_tags)
        parts = np.split(values.copy(), np.cumsum(list(map(math.prod, shapes)))[:-1])
        return cls(*map(np.reshape, parts, shapes))

    @property
    def arrays(self) -> tuple[Floats32, ...]:
        return tuple(getattr(self, field.name) for field in fields(self))

    def scores(self, vectors: Halves, offsets: Ints) -> Floats32:
        """Return (T, K) the logits."""
        parts = np.split(vectors, range(_SCORED_AT_ONCE, len(vectors), _SCORED_AT_ONCE))
        with threadpool_limits(1):
            units = np.concatenate([self._units(part.astype(np.float32)) for part in parts])
            mixed = self._mixed(_windows(units, _continues(offsets)))
            return (units + mixed) @ self.output + self.output_bias

    def gradient(self, vectors: Floats32, tags: Ints, continues: Bools, kept: Floats32) -> "Head":
        """Return that of the summed log loss, the hidden units being multiplied by `kept`."""
        units = self._units(vectors) * kept
        windows = _windows(units, continues)
        mixed = self._mixed(windows)
        errors = softmax((units + mixed) @ self.output + self.output_bias, axis=1)
        errors[np.arange(len(tags)), tags] -= 1
        errors[np.abs(errors) < 1e-9] = 0  # Subnormal numbers are a hundred times as slow.
        back = errors @ self.output.T
        back_mixed = back * (mixed > 0)
        before, own, after = np.split(back_mixed @ self.context.T, 3, axis=1)
        back += own
        back[:-1] += before[1:] * continues[1:, None]
        back[1:] += after[:-1] * continues[1:, None]
        back *= kept * (units > 0)
        return Head(
            *(vectors.T @ back, back.sum(axis=0)),
            *(windows.T @ back_mixed, back_mixed.sum(axis=0)),
            *((units + mixed).T @ errors, errors.sum(axis=0)),
        )

    def _units(self, vectors: Floats32) -> Floats32:
        return np.maximum(vectors @ self.hidden + self.hidden_bias, 0)

    def _mixed(self, windows: Floats32) -> Floats32:
        return np.maximum(windows @ self.context + self.context_bias, 0)


def _continues(offsets: Ints) -> Bools:
    """Return (T,) whether each token has another before it in its sentence."""
    continues = np.ones(offsets[-1], bool)
    continues[offsets[:-1]] = False
    return continues


def _windows(units: Floats32, continues: Bools) -> Floats32:
    """Return (T, 3 UNITS) each row between its neighbours, with zeros beyond a sentence."""
    before, after = np.zeros_like(units), np.zeros_like(units)
    before[1:] = units[:-1] * continues[1:, None]
    after[:-1] = units[1:] * continues[1:, None]
    return np.hstack([before, units, after])
