"""Fit a network to augmented text by stochastic gradient descent, in bounded time."""

import numpy as np

from seqrisk import chain
from seqrisk._base.kernel import kernel
from seqrisk._base.progress import Advance
from seqrisk._base.softmax import softmax
from seqrisk._base.types import Floats, Floats32, Ints
from seqrisk.chain.scores import unchecked
from seqrisk.taggers.window import _kernels
from seqrisk.taggers.window._kernels import Words
from seqrisk.taggers.window._products import UNITS
from seqrisk.taggers.window.augmentation import AugmentedText, Batch
from seqrisk.taggers.window.network import Network

DROPOUT = 0.25
RATES = {"hidden": 0.003, "output": 0.003, "bias": 0.01, "transition": 0.025}  # Adam's
EMBEDDING_RATE = 0.05  # AdaGrad's
_MASKS = 4096  # Dropout draws from this many rows, which is cheaper than a number for each unit.


def train(data: AugmentedText, tokens: int, rng: np.random.Generator, advance: Advance) -> Network:
    """Show a new network about `tokens` tokens. The rates fall to 0 over the second half."""
    network = Network.random(data.n_inputs, len(data.text.tagset), rng)
    averages = {name: np.zeros((2, getattr(network, name).size), np.float32) for name in RATES}
    squares = np.full(len(network.embeddings), 0.1, dtype=np.float32)
    masks = ((rng.random((_MASKS, UNITS)) > DROPOUT) / (1 - DROPOUT)).astype(np.float32)
    done = 0
    for step, batch in enumerate(data.batches(tokens, rng), start=1):
        kept = masks[rng.integers(_MASKS, size=len(batch.tags))]
        slopes, tokens_to_learn, by_sums = gradients(network, data.words, batch, kept)
        decay = min(1, 2 * (1 - done / tokens))
        unbiased = (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for name, rate in RATES.items():
            weights, (mean, square) = getattr(network, name).ravel(), averages[name]
            _kernels.adam(weights, slopes[name].ravel(), mean, square, rate * decay * unbiased)
        features, windows = data.words.features, batch.windows[tokens_to_learn]
        rate = EMBEDDING_RATE * decay
        _kernels.update_embeddings(network.embeddings, squares, features, windows, by_sums, rate)
        done += len(batch.tags)
        advance(len(batch.tags))
    return network


def gradients(
    network: Network, words: Words, batch: Batch, kept: Floats32
) -> tuple[dict[str, Floats32], Ints, Floats32]:
    """Differentiate -log p(tags) by each dense layer, and by the hidden sums of some tokens.

    Those tokens come second. The others are so nearly right that the first layer ignores them.
    """
    inputs = words, batch.windows, batch.extra
    unary, activities = _kernels.scores_by_token(*inputs, *network.layers, kept)
    if network.transition.size:
        found = chain.expectations(
            unchecked(unary, network.transition.astype(float), batch.offsets)
        )
        marginals, pair_counts = found.marginals, found.pair_counts
    else:
        marginals, pair_counts = softmax(unary), np.zeros((0, 0))
    by_unary, by_transition = _less_observed(marginals, pair_counts, batch.tags, batch.offsets)
    by_hidden, by_output, tokens, by_sums = _kernels.backward(
        *inputs, activities, kept, network.output.T.copy(), by_unary
    )
    slopes = {
        "hidden": by_hidden,
        "output": by_output.T,
        "bias": by_unary.sum(axis=0),
        "transition": by_transition,
    }
    return slopes, tokens, by_sums


@kernel
def _less_observed(
    marginals: Floats, pair_counts: Floats, tags: Ints, offsets: Ints
) -> tuple[Floats32, Floats32]:
    for s in range(len(offsets) - 1):
        for t in range(offsets[s], offsets[s + 1]):
            marginals[t, tags[t]] -= 1
            if t > offsets[s] and len(pair_counts):
                pair_counts[tags[t - 1], tags[t]] -= 1
    return marginals.astype(np.float32), pair_counts.astype(np.float32)
