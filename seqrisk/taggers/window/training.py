"""Fit a network to augmented text by stochastic gradient descent, in bounded time."""

import numpy as np

from seqrisk import chain
from seqrisk._base import simd
from seqrisk._base.arrays import softmax
from seqrisk._base.kernel import kernel
from seqrisk._base.progress import Advance
from seqrisk._base.types import Floats32, Ints
from seqrisk.chain.scores import unchecked
from seqrisk.taggers.window import _kernels
from seqrisk.taggers.window._kernels import Words, identity_rows, zeros
from seqrisk.taggers.window._products import UNITS, without_faint
from seqrisk.taggers.window.augmentation import AugmentedText, Batch
from seqrisk.taggers.window.network import Network

BATCH_TOKENS = 200
DROPOUT = 0.25
RATES = {"hidden": 0.003, "output": 0.003, "bias": 0.01, "transition": 0.025}  # Adam's
EMBEDDING_RATE = 0.05  # AdaGrad's
_NOTHING, _IMPLAUSIBLE = 1e-6, 3e-4  # A smaller error counts as 0: among few tags, and among many.
_MASKS = 4096  # Dropout draws from this many rows, which is cheaper than a number for each unit.


def train(data: AugmentedText, tokens: int, rng: np.random.Generator, advance: Advance) -> Network:
    """Show a new network about `tokens` tokens. The rates fall to 0 over the second half."""
    network = Network.random(data.n_inputs, len(data.text.tagset), rng)
    rows = {name: getattr(network, name).reshape(1, -1) for name in RATES}
    averages = {name: simd.aligned(2, *rows[name].shape, dtype=np.float32) for name in RATES}
    for both in averages.values():
        both.fill(0)
    # Among many tags a step costs more than its tokens do. Steps are then half as many and sqrt(2)
    # times as long, and move only the weights that the batch has touched.
    is_lazy = not network.transition.size
    size, stretch = (2 * BATCH_TOKENS, 2**0.5) if is_lazy else (BATCH_TOKENS, 1.0)
    squares = np.full(len(network.embeddings), 0.1, dtype=np.float32)
    masks = ((rng.random((_MASKS, UNITS)) > DROPOUT) / (1 - DROPOUT)).astype(np.float32)
    done, by_hidden = 0, zeros(len(network.hidden))
    for step, batch in enumerate(data.batches(tokens, size, rng), start=1):
        kept = masks[rng.integers(_MASKS, size=len(batch.tags))]
        slopes, windows, by_sums = gradients(network, data.words, batch, kept, by_hidden)
        decay = min(1, 2 * (1 - done / tokens))
        unbiased = stretch * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for name, rate in RATES.items():
            slope, (mean, square) = slopes[name].reshape(1, -1), averages[name]
            _kernels.adam(rows[name], slope, mean, square, rate * decay * unbiased, is_lazy)
        features, rate = data.words.features, EMBEDDING_RATE * decay
        _kernels.update_embeddings(network.embeddings, squares, features, windows, by_sums, rate)
        done += len(batch.tags)
        advance(len(batch.tags))
    return network


def gradients(
    network: Network, words: Words, batch: Batch, kept: Floats32, by_hidden: Floats32
) -> tuple[dict[str, Floats32], Ints, Floats32]:
    """Differentiate -log p(tags) by each dense layer, and by the hidden sums of some tokens.

    Those tokens' windows come second. The others are so nearly right that the first layer ignores
    them. The slopes by `hidden` are added to `by_hidden`.
    """
    windows, extra, tokens = batch.windows.copy(), batch.extra, identity_rows(len(batch.tags))
    activities = zeros(len(tokens))
    _kernels.add_inputs(activities, words, windows, 0, network.embeddings, network.hidden)
    _kernels.activate(activities, extra, tokens, network.hidden[-extra.width :], kept)
    unary = activities @ network.output + network.bias
    by_unary, by_transition = crf_slopes(unary, network.transition, batch.tags, batch.offsets)
    errors = without_faint(by_unary, _NOTHING if network.transition.size else _IMPLAUSIBLE)
    by_output, by_sums = zeros(len(network.bias)), zeros(len(tokens))
    _kernels.output_backward(
        errors, tokens, activities, network.output.T.copy(), by_output, by_sums
    )
    count = _kernels.backward(words, windows, extra, tokens, activities, kept, by_sums, by_hidden)
    slopes = {
        "hidden": by_hidden,
        "output": by_output.T.copy(),
        "bias": by_unary.sum(axis=0),
        "transition": by_transition,
    }
    return slopes, windows[:count], by_sums[:count]


def crf_slopes(
    unary: Floats32, transition: Floats32, tags: Ints, offsets: Ints
) -> tuple[Floats32, Floats32]:
    """Return the expected counts of tags and transitions, less the observed ones."""
    if transition.size:
        scores = unchecked(unary.astype(float), transition.astype(float), offsets)
        found = chain.expectations(scores)
        marginals, pair_counts = (
            a.astype(np.float32) for a in (found.marginals, found.pair_counts)
        )
    else:
        marginals, pair_counts = softmax(unary), np.zeros((0, 0), np.float32)
    _subtract_observed(marginals, pair_counts, tags, offsets)
    return marginals, pair_counts


@kernel
def _subtract_observed(
    marginals: Floats32, pair_counts: Floats32, tags: Ints, offsets: Ints
) -> None:
    for s in range(len(offsets) - 1):
        for t in range(offsets[s], offsets[s + 1]):
            marginals[t, tags[t]] -= 1
            if t > offsets[s] and len(pair_counts):
                pair_counts[tags[t - 1], tags[t]] -= 1
