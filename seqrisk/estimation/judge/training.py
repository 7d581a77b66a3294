"""Fit a network to its lessons by stochastic gradient descent, in bounded time."""

import numpy as np

from seqrisk import chain
from seqrisk._base.progress import Advance
from seqrisk._base.ragged import pair_rows
from seqrisk._base.types import Floats32
from seqrisk.estimation.judge import _kernels
from seqrisk.estimation.judge.features import CLUES_READ, Words
from seqrisk.estimation.judge.lessons import Batch, Lessons
from seqrisk.estimation.judge.network import Network

UNITS = 96
DROPOUT = 0.25
RATES = {"hidden": 0.003, "output": 0.003, "bias": 0.01, "transition": 0.025}  # Adam's
EMBEDDING_RATE = 0.05  # AdaGrad's
_MASKS = 4096  # Dropout draws from this many rows, which is cheaper than a number for each unit.
_EMBEDDED_STEPS = np.flatnonzero(CLUES_READ).tolist()


def train(lessons: Lessons, tokens: int, rng: np.random.Generator, advance: Advance) -> Network:
    """Show a new network about `tokens` tokens. The rates fall to 0 over the second half."""
    network = Network.random(lessons.n_inputs, UNITS, len(lessons.text.tagset), rng)
    averages = {name: np.zeros((2, getattr(network, name).size), np.float32) for name in RATES}
    squares = np.full(len(network.embeddings), 0.1, dtype=np.float32)
    masks = ((rng.random((_MASKS, UNITS)) > DROPOUT) / (1 - DROPOUT)).astype(np.float32)
    done = 0
    for step, batch in enumerate(lessons.batches(tokens, rng), start=1):
        kept = masks[rng.integers(_MASKS, size=len(batch.tags))]
        slopes, by_token = gradients(network, lessons.words, batch, kept)
        decay = min(1, 2 * (1 - done / tokens))
        unbiased = (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for name, rate in RATES.items():
            weights, (mean, square) = getattr(network, name).ravel(), averages[name]
            _kernels.adam(weights, slopes[name].ravel(), mean, square, rate * decay * unbiased)
        for place in _EMBEDDED_STEPS:
            clues = lessons.words.clues[batch.windows[:, place], : CLUES_READ[place]]
            rate = EMBEDDING_RATE * decay
            _kernels.update_embeddings(network.embeddings, squares, by_token, clues, place, rate)
        done += len(batch.tags)
        advance(len(batch.tags))
    return network


def gradients(
    network: Network, words: Words, batch: Batch, kept: Floats32
) -> tuple[dict[str, Floats32], Floats32]:
    """Differentiate -log p(tags) by each dense layer, and by the (T, H) hidden sums."""
    inputs = _kernels.gather(words.values, words.widths, batch.windows, batch.extra)
    hidden = inputs @ network.hidden
    for place in _EMBEDDED_STEPS:
        clues = words.clues[batch.windows[:, place], : CLUES_READ[place]]
        _kernels.add_embeddings(hidden, network.embeddings, clues, place)
    active = (hidden > 0) * kept
    hidden *= active
    unary = hidden @ network.output + network.bias
    expected = chain.expectations(chain.Chain(unary, network.transition, batch.offsets))

    by_unary = expected.marginals.astype(np.float32)
    by_unary[np.arange(len(unary)), batch.tags] -= 1
    by_transition, rows = expected.pair_counts.astype(np.float32), pair_rows(batch.offsets)
    np.subtract.at(by_transition, (batch.tags[rows - 1], batch.tags[rows]), np.float32(1))
    by_hidden = (by_unary @ network.output.T) * active
    slopes = {
        "hidden": inputs.T @ by_hidden,
        "output": hidden.T @ by_unary,
        "bias": by_unary.sum(axis=0),
        "transition": by_transition,
    }
    return slopes, by_hidden
