"""Fit the network by stochastic gradient descent, on text that is made to look less familiar."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from seqrisk._base.arrays import dropout_factors, offsets_from, runs_of, token_rows
from seqrisk._base.progress import task
from seqrisk._base.types import AnyFloats, Bools, Floats32, Ints
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import is_entity_tagset, roles
from seqrisk.taggers.fast.network import BUCKETS, Dropout, Layer, Network, Sentences, zeros
from seqrisk.taggers.fast.subwords import Subwords
from seqrisk.taggers.window._kernels import adam, identity_rows, update_embeddings
from seqrisk.taggers.window._products import UNITS
from seqrisk.taggers.window.augmentation import lower_cased, tag_counts
from seqrisk.taggers.window.inputs import NO_FEATURE, embedded, style_by_sentence
from seqrisk.taggers.window.spelling import Spelling
from seqrisk.taggers.window.training import crf_slopes

_MASKS = 2048  # Dropout draws from so many rows, which is cheaper than a number for each unit.


@dataclass(frozen=True, slots=True)
class Recipe:
    epochs: int = 12
    least_tokens: int = 100_000  # Shown in all, counting repeats,
    most_tokens: int = 4_000_000  # and at most.
    batch_tokens: int = 512
    rate: float = 0.004  # Adam's
    embedding_rate: float = 0.02  # AdaGrad's
    dropout: float = 0.2  # Of the hidden units,
    static_dropout: float = 0.15  # of the static vectors' entries,
    feature_dropout: float = 0.1  # of single spelling features,
    word_dropout: float = 0.6  # and of a rare word, and apart from that of all its affixes.
    masked: float = 0.1  # The share of names and rare words that are shown by their shape alone.
    respelled: float = 0.15  # The share of names that borrow all but their shape from any word,
    swapped: float = 0.2  # and that give way to another name with the same tag.
    lower_cased: float = 0.05  # The share of sentences.


class Batch(NamedTuple):
    features: Ints  # (V, 9)
    static: Floats32  # (V, width)
    text: Sentences
    tags: Ints  # (T,)


class Augmenter:
    """Draws batches with noise. A student that knows its text's names by heart misses others."""

    def __init__(
        self, text: Corpus, subwords: Subwords, recipe: Recipe, rng: np.random.Generator
    ) -> None:
        self.text, self.subwords, self.recipe, self.rng = text, subwords, recipe, rng
        both = Corpus.join([text, lower_cased(text)])  # The text's own words keep their numbers.
        self.lower = np.arange(len(text.vocabulary))
        self.lower[text.word_ids] = both.word_ids[text.n_tokens :]
        self.spelling, self.pieces = Spelling.of(both.vocabulary), subwords.pieces(both.vocabulary)
        self.features, self.tags = embedded(self.spelling.keys, BUCKETS), text.tags_in(text.tagset)
        word = np.unique(self.spelling.words, return_inverse=True)[1]
        self.rarity = 4 / (3 + np.bincount(word[text.word_ids])[word].clip(1))
        self.is_name, self.names, self.first_name = _names(text, len(both.vocabulary))
        self.factors = dropout_factors((_MASKS, subwords.width), recipe.static_dropout, rng)

    def batch(self, sentences: Ints) -> Batch:
        recipe, rng = self.recipe, self.rng
        tokens, lengths = token_rows(self.text.offsets, sentences), self.text.lengths[sentences]
        words, tags = self.text.word_ids[tokens], self.tags[tokens]
        first, stop = self.first_name[tags], self.first_name[tags + 1]
        swap = self.is_name[words] & (stop > first) & (rng.random(len(words)) < recipe.swapped)
        words[swap] = self.names[rng.integers(first[swap], stop[swap])]
        lower = np.repeat(rng.random(len(sentences)) < recipe.lower_cased, lengths)
        words[lower] = self.lower[words[lower]]

        used, rows = np.unique(words, return_inverse=True)
        features, pieces = self._with_noise(used)
        static, offsets = zeros(len(used), self.subwords.width), offsets_from(lengths)
        self.subwords.pool(pieces, static)
        static *= self.factors[rng.integers(_MASKS, size=len(static))]
        style = style_by_sentence(words, offsets, self.spelling)
        return Batch(features, static, Sentences(rows.astype(np.int32), offsets, style), tags)

    def _with_noise(self, words: Ints) -> tuple[Ints, Ints]:
        """Return the words' features and pieces. Feature 0 is the word, and 1 its shape."""
        recipe, rng = self.recipe, self.rng
        features, pieces, rarity = self.features[words], self.pieces[words], self.rarity[words]

        def chosen(chance: AnyFloats) -> Bools:
            return rng.random(len(words)) < chance

        is_name = self.is_name[words]
        names = chosen(recipe.respelled * (is_name & self.spelling.capitalised[words]))
        lenders = rng.integers(len(self.features), size=names.sum())
        features[names, 0], features[names, 2:] = NO_FEATURE, self.features[lenders, 2:]
        pieces[names] = self.pieces[lenders, 1:]
        features[rng.random(features.shape) < recipe.feature_dropout] = NO_FEATURE
        features[chosen(recipe.word_dropout * rarity), 0] = NO_FEATURE
        features[chosen(recipe.word_dropout * rarity), 2:] = NO_FEATURE
        masked = chosen(recipe.masked * np.maximum(rarity, is_name))
        features[masked, 0] = features[masked, 2:] = pieces[masked] = NO_FEATURE
        return features, pieces


def train(text: Corpus, subwords: Subwords, recipe: Recipe, rng: np.random.Generator) -> Network:
    """Learn `text.tagset`. The rates warm up, and fall to 0 over the last two thirds."""
    data = Augmenter(text, subwords, recipe, rng)
    network = Network.random(subwords.width, len(text.tagset), rng)
    factors = dropout_factors((_MASKS, UNITS), recipe.dropout, rng)
    squares = np.full(len(network.embeddings), 1e-3, np.float32)
    averages: dict[str, Floats32] = {}

    def dropout(rows: int) -> Floats32:
        return factors[rng.integers(_MASKS, size=rows)]

    tokens = int(np.clip(recipe.epochs * text.n_tokens, recipe.least_tokens, recipe.most_tokens))
    order = np.concatenate([rng.permutation(len(text)) for _ in range(tokens // text.n_tokens + 1)])
    order = order[: np.cumsum(text.lengths[order]).searchsorted(tokens) + 1]
    runs = list(runs_of(offsets_from(text.lengths[order]), recipe.batch_tokens))
    with task("Training the fast model", len(runs)) as advance:
        for step, run in enumerate(runs, start=1):
            batch = data.batch(order[run])
            slopes, by_words = gradients(network, batch, dropout)
            schedule = min(step / 50, 1, 1.5 * (1 - (step - 1) / len(runs)))
            rate = recipe.rate * schedule * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
            for name, slope in slopes.items():
                if step == 1:
                    averages[name] = np.zeros((2, 1, slope.size), np.float32)
                weights, (mean, square) = getattr(network, name).reshape(1, -1), averages[name]
                adam(weights, slope.reshape(1, -1), mean, square, rate, False)
            rows, rate = identity_rows(len(batch.features)), recipe.embedding_rate * schedule
            update_embeddings(network.embeddings, squares, batch.features, rows, by_words, rate)
            advance(1)
    return network


def gradients(
    network: Network, batch: Batch, dropout: Dropout
) -> tuple[dict[str, Floats32], Floats32]:
    """Differentiate -log p(tags) by each dense layer, and by each word's sum of embeddings."""
    words, factors = network.words(batch.features, batch.static)
    first = Layer(words, dropout(len(words)), batch.text.rows)
    products = (words * first.kept) @ network.convolutions[0]
    scores, read = network.scores(first, products, batch.text, dropout)
    by_scores, by_transition = crf_slopes(
        scores, network.transition, batch.tags, batch.text.offsets
    )
    by_scores[np.abs(by_scores) < 1e-7] = 0  # Subnormal numbers are a hundred times as slow.
    slopes, by_words = network.backward(read, batch.text, by_scores)
    by_sums = factors * (by_words - words * (by_words * words).mean(axis=1, keepdims=True))
    return slopes | {"projection": batch.static.T @ by_sums, "transition": by_transition}, by_sums


def _names(text: Corpus, n_words: int) -> tuple[Bools, Ints, Ints]:
    """Find the words that are mostly in entities.

    Return (n_words,) which those are, their numbers listed tag by tag, and (K + 1,) where each
    tag's list starts.
    """
    counts, is_name = tag_counts(text), np.zeros(n_words, bool)
    in_entity = (roles(text.tagset).type[:-1] >= 0) & is_entity_tagset(text.tagset)
    is_name[: counts.shape[0]] = counts @ in_entity > counts.sum(axis=1) / 2
    words, tags = counts.nonzero()
    listed = is_name[words] & in_entity[tags]
    sizes = np.bincount(tags[listed], minlength=len(text.tagset))
    return is_name, words[listed][np.argsort(tags[listed], kind="stable")], offsets_from(sizes)
