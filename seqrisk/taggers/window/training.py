"""Fit a network to augmented text by stochastic gradient descent, in bounded time."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from seqrisk import chain
from seqrisk._base import simd
from seqrisk._base.arrays import dropout_factors, softmax
from seqrisk._base.kernel import kernel
from seqrisk._base.progress import Advance
from seqrisk._base.types import Floats32, Ints
from seqrisk.chain.inference import MANY_TAGS
from seqrisk.chain.scores import unchecked
from seqrisk.corpus.corpus import Corpus
from seqrisk.taggers.window import _kernels
from seqrisk.taggers.window._kernels import Words, empty, identity_rows, zeros
from seqrisk.taggers.window._products import UNITS, without_faint
from seqrisk.taggers.window.augmentation import AugmentedText, Batch
from seqrisk.taggers.window.network import Network
from seqrisk.taggers.window.recipes import recipe_for

_DRAWN_TAGS = 150  # At each step, on average.
_MASKS = 4096  # Dropout draws from this many rows, which is cheaper than a number for each unit.


class Rivals(NamedTuple):
    """The tags whose scores a step computes. They include the batch's own."""

    tags: Ints  # Sorted.
    log_chances: Floats32  # Of being among them.


def train(data: AugmentedText, tokens: int, rng: np.random.Generator, advance: Advance) -> Network:
    """Show a new network about `tokens` tokens. The rates fall to 0 over the second half."""
    n_tags = len(data.text.tagset)
    recipe = recipe_for(n_tags)
    recipe = replace(recipe, batch_tokens=min(recipe.batch_tokens, tokens // recipe.least_steps))
    network = Network.random(data.n_inputs, n_tags, rng, recipe.initial_scale)
    is_lazy = not network.transition.size  # Among many tags, a step touches few of the weights.
    slopes = {name: _zeros_like(getattr(network, name)) for name in recipe.rates}
    states = {name: _adam_state(getattr(network, name), slopes[name]) for name in recipe.rates}
    squares = np.full(len(network.embeddings), 0.1, dtype=np.float32)
    masks, done = dropout_factors((_MASKS, UNITS), recipe.dropout, rng), 0
    draw_rivals = _rival_drawer(data.text, recipe.batch_tokens, rng)
    for step, batch in enumerate(data.batches(tokens, recipe, rng), start=1):
        kept = masks.take(rng.integers(_MASKS, size=len(batch.tags)), axis=0)
        rivals = draw_rivals(batch.tags)
        windows, by_sums = gradients(network, data.words, batch, kept, rivals, slopes)
        decay = min(1, 2 * (1 - done / tokens))
        unbiased = (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for name, rate in recipe.rates.items():
            weights, slope, mean, square = states[name]
            _kernels.adam(weights, slope, mean, square, rate * decay * unbiased, is_lazy)
        features, rate = data.words.features, recipe.embedding_rate * decay
        _kernels.update_embeddings(network.embeddings, squares, features, windows, by_sums, rate)
        done += len(batch.tags)
        advance(len(batch.tags))
    return network


def gradients(
    network: Network,
    words: Words,
    batch: Batch,
    kept: Floats32,
    rivals: Rivals,
    slopes: Mapping[str, Floats32],
) -> tuple[Ints, Floats32]:
    """Put into `slopes`, which are 0, those of -log p(tags) by each dense layer.

    Return some tokens' windows, and the slopes by their hidden sums. The other tokens are so nearly
    right that the first layer ignores them.
    """
    windows, extra, tokens = batch.windows.copy(), batch.extra, identity_rows(len(batch.tags))
    activities = empty(len(tokens))
    _kernels.first_layer(activities, words, windows, 0, network.embeddings, network.hidden)
    _kernels.activate(activities, extra, tokens, network.hidden[-extra.width :], kept)
    output, tags = network.output.T[rivals.tags], rivals.tags.searchsorted(batch.tags)
    unary = activities @ output.T
    unary += network.bias[rivals.tags] - rivals.log_chances
    by_unary, by_transition = crf_slopes(unary, network.transition, tags, batch.offsets)
    errors = without_faint(by_unary, recipe_for(len(network.bias)).least_error)
    by_output, by_sums = zeros(len(output)), zeros(len(tokens))
    _kernels.output_backward(errors, tokens, activities, output, by_output, by_sums)
    count = _kernels.backward(
        words, windows, extra, tokens, activities, kept, by_sums, slopes["hidden"]
    )
    slopes["output"].T[rivals.tags], slopes["bias"][rivals.tags] = by_output, by_unary.sum(axis=0)
    if by_transition.size:
        slopes["transition"][:] = by_transition
    return windows[:count], by_sums[:count]


def _rival_drawer(
    text: Corpus, batch_tokens: int, rng: np.random.Generator
) -> Callable[[Ints], Rivals]:
    """Among many tags the softmax is sampled: a batch's tags compete with a few random others."""
    n_tags = len(text.tagset)
    if n_tags <= MANY_TAGS:
        every = Rivals(np.arange(n_tags), np.zeros(n_tags, np.float32))
        return lambda _: every
    shares = np.bincount(text.tags_in(text.tagset), minlength=n_tags) / text.n_tokens
    chance = min(1, _DRAWN_TAGS / n_tags)
    log_chances = np.log1p((chance - 1) * np.exp(-batch_tokens * shares), dtype=np.float32)

    def draw(own: Ints) -> Rivals:
        is_rival = rng.random(n_tags) < chance
        is_rival[own] = True
        return Rivals(np.flatnonzero(is_rival), log_chances[is_rival])

    return draw


def _zeros_like(layer: Floats32) -> Floats32:
    """Return aligned zeros, in the same order in memory."""
    cells = simd.zeros(layer.size, dtype=np.float32)
    return cells.reshape(layer.shape, order="F" if np.isfortran(layer) else "C")


def _adam_state(layer: Floats32, slope: Floats32) -> list[Floats32]:
    """Return (1, N) views of the weights, their slope, and its mean and mean square."""
    arrays = layer, slope, _zeros_like(layer), _zeros_like(layer)
    return [array.ravel("K")[None] for array in arrays]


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
