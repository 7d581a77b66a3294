"""A network with one hidden layer, from a token's vector to the scores of its tags."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from seqrisk._base.types import Floats32, Ints
from seqrisk.taggers.encoder.vector_cache import Halves
from seqrisk.taggers.window._kernels import adam

UNITS = 128
BATCH = 256  # Tokens.
_RATE = 2e-3  # At the start; it falls to 0 in a straight line.
_DROPPED_INPUTS, _DROPPED_UNITS = 0.25, 0.2
_SCORED_AT_ONCE = 2048


@dataclass(frozen=True, slots=True, eq=False)
class Head:
    """scores = relu(vectors @ hidden + hidden_bias) @ output + output_bias."""

    hidden: Floats32  # (D, UNITS)
    hidden_bias: Floats32
    output: Floats32  # (UNITS, K)
    output_bias: Floats32

    @classmethod
    def train(
        cls,
        vectors: Halves,
        tags: Ints,
        n_tags: int,
        steps: int,
        rng: np.random.Generator,
        advance: Callable[[int], None] = lambda steps: None,
    ) -> "Head":
        """Minimise the log loss of (T,) tags with Adam and dropout, on standardised vectors."""
        sample = vectors[:: -(-len(vectors) // 4096)].astype(np.float32)
        mean, scale = sample.mean(axis=0), 1 / (sample.std(axis=0) + np.float32(1e-3))
        shapes = (len(mean), UNITS), (UNITS,), (UNITS, n_tags), (n_tags,)
        head, first, second = (cls(*(np.zeros(s, np.float32) for s in shapes)) for _ in range(3))
        for weights in head.hidden, head.output:
            weights[:] = rng.uniform(-1, 1, weights.shape) / len(weights) ** 0.5
        # Each step takes a run of these rows, which costs far less than drawing new masks.
        inputs = scale * _dropout((4 * BATCH, len(mean)), _DROPPED_INPUTS, rng)
        units = _dropout((4 * BATCH, UNITS), _DROPPED_UNITS, rng)
        epochs = [rng.permutation(len(tags)) for _ in range(-(-steps * BATCH // len(tags)))]
        batches = np.concatenate(epochs)[: steps * BATCH].reshape(steps, BATCH)
        with threadpool_limits(1):  # Or the sums would depend on the number of threads.
            for step, rows in enumerate(batches):
                masks = slice(start := rng.integers(3 * BATCH), start + BATCH)
                batch = vectors[rows].astype(np.float32)
                batch -= mean
                batch *= inputs[masks]
                gradient = head.gradient(batch, tags[rows], units[masks])
                unbiased = (1 - 0.99 ** (step + 1)) ** 0.5 / (1 - 0.9 ** (step + 1))
                rate = _RATE * (1 - step / steps) * unbiased
                for each in zip(*(h.arrays for h in (head, gradient, first, second)), strict=True):
                    weights, slope, average, square = (array.reshape(1, -1) for array in each)
                    adam(weights, slope, average, square, rate, False)
                advance(1)
            hidden = scale[:, None] * head.hidden
            return cls(hidden, head.hidden_bias - mean @ hidden, head.output, head.output_bias)

    @classmethod
    def from_flat(cls, values: Floats32, n_tags: int) -> "Head":
        """Take `arrays`, ravelled and joined."""
        cuts = len(values) - np.cumsum([n_tags, UNITS * n_tags, UNITS])[::-1]
        hidden, hidden_bias, output, output_bias = np.split(values.copy(), cuts)
        return cls(hidden.reshape(-1, UNITS), hidden_bias, output.reshape(UNITS, -1), output_bias)

    @property
    def arrays(self) -> tuple[Floats32, ...]:
        return self.hidden, self.hidden_bias, self.output, self.output_bias

    def scores(self, vectors: Halves) -> Floats32:
        """Return (T, K) the logits."""
        parts = np.split(vectors, range(_SCORED_AT_ONCE, len(vectors), _SCORED_AT_ONCE))
        with threadpool_limits(1):
            units = np.concatenate([self._units(part.astype(np.float32)) for part in parts])
            return units @ self.output + self.output_bias

    def gradient(self, vectors: Floats32, tags: Ints, kept: Floats32) -> "Head":
        """Return that of the summed log loss, the hidden units being multiplied by `kept`."""
        units = self._units(vectors) * kept
        errors = softmax(units @ self.output + self.output_bias, axis=1)
        errors[np.arange(len(tags)), tags] -= 1
        errors[np.abs(errors) < 1e-9] = 0  # Subnormal numbers are a hundred times as slow.
        back = errors @ self.output.T * kept * (units > 0)
        return Head(vectors.T @ back, back.sum(axis=0), units.T @ errors, errors.sum(axis=0))

    def _units(self, vectors: Floats32) -> Floats32:
        return np.maximum(vectors @ self.hidden + self.hidden_bias, 0)


def _dropout(shape: tuple[int, int], share: float, rng: np.random.Generator) -> Floats32:
    return ((rng.random(shape) >= share) / (1 - share)).astype(np.float32)
