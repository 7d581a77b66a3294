"""A tagger that needs no labels: the three-view model of a text, with views of its own.

Its local view is the word alone, whatever the tagger under test reads. That tagger's tags only
start it and name its classes. A word then takes the tags that its *other* occurrences have in
their contexts, so a mistake that the tagger makes with confidence is not inherited.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from seqrisk._base.archive import Archive
from seqrisk._base.arrays import pair_rows, sums_by
from seqrisk._base.interning import intern
from seqrisk._base.types import Bools, Floats, Ints
from seqrisk.chain import Chain, expectations
from seqrisk.corpus.corpus import Corpus
from seqrisk.taggers.protocol import ChainTagging, Tagger
from seqrisk.tensor.characters import CharacterModel

_MOST_ROUNDS = 50
_SETTLED = 1e-3  # The share of the tokens' tags that a round may still move.
_CLEAR = 0.85  # The least mean posterior, over its own tokens, of a class that is not blurred.
_PRICE_STEP = 2.0
_LEAST = 1e-9


@dataclass(frozen=True, eq=False)
class ThreeViewTagger(Tagger):
    """An HMM whose emission ratio p(word | y) / p(word) is P(y | word) / P(y)."""

    tags: tuple[str, ...]
    rows: Mapping[str, int]  # Of the words that it has read, in lower case.
    shares: Floats  # (V, K) P(y | word)
    spelling: CharacterModel  # For all other words.
    log_prior: Floats  # (K,)
    transition: Floats  # (K, K) log P(next | previous)
    start: Floats  # (K,)

    @classmethod
    def fit(cls, text: Corpus, tags: Sequence[str], guessed: Ints) -> "ThreeViewTagger":
        """Learn from (T,) another tagger's tags, which are all it knows of the tags.

        A tag that hardly occurs is taken over by a topic. Such a class is blurred, and the tagger
        does not recognise it. It is fitted again, under the constraint that the tagger gives it
        its own tag as often as chance would. A clear class stands, whatever the tagger says.
        """
        words, of_vocabulary = intern(word.lower() for word in text.vocabulary)
        used, word = np.unique(of_vocabulary[text.word_ids], return_inverse=True)
        words, seen = [words[w] for w in used.tolist()], np.bincount(word)[:, None]
        given = np.eye(len(tags))[guessed]
        spelling, spelled = CharacterModel.fit(words, sums_by(word, given, len(words)) / seen)
        learn = partial(_leave_one_out_em, word, text.offsets, given, spelled)
        posterior, chain = learn(np.zeros(len(tags), bool))
        is_blurred = _class_means(posterior, posterior) < _CLEAR
        if (doubted := is_blurred & (_class_means(given, posterior) < 1 / len(tags))).any():
            posterior, chain = learn(doubted)
        # Leaving out an average token makes the local view a function of the word alone.
        shares = (sums_by(word, posterior, len(words)) * (1 - 1 / seen) + spelled) / seen
        log_prior = np.log(shares[word].mean(axis=0) + _LEAST)
        rows = {w: row for row, w in enumerate(words)}
        return cls(tuple(tags), rows, shares, spelling, log_prior, chain.transition, chain.start)

    @cached_property
    def fingerprint(self) -> str:
        header = {"tags": self.tags, "words": list(self.rows)}
        return Archive(header, {"shares": self.shares, "transition": self.transition}).digest()

    def scores(self, batch: Corpus) -> Chain:
        words = [word.lower() for word in batch.vocabulary]
        rows = np.array([self.rows.get(word, -1) for word in words])
        shares = self.shares[rows]
        if len(new := np.flatnonzero(rows < 0)):
            shares[new] = self.spelling.posterior([words[w] for w in new.tolist()])
        unary = np.log(shares + _LEAST) - self.log_prior
        return Chain(unary[batch.word_ids], self.transition, batch.offsets, self.start)

    def run(self, batch: Corpus) -> ChainTagging:
        return ChainTagging(self.scores(batch))


def _leave_one_out_em(
    word: Ints, offsets: Ints, given: Floats, spelled: Floats, constrained: Bools
) -> tuple[Floats, Chain]:
    """Return the (T, K) posterior and its scores, starting from the `given` one-hot tags.

    P(y | word) = (count of y at the word's other tokens + P(y | spelling)) / its count.
    The spelling stays as the given tags taught it: refitted, it would drift from the tags to
    whatever spellings cluster best. Constraints are met by posterior regularisation.
    """
    posterior, later, seen = given, pair_rows(offsets), np.bincount(word)[word, None]
    pairs = given[later - 1].T @ given[later]
    agreement, price = given - 1 / given.shape[1], np.zeros(given.shape[1])
    for _ in range(_MOST_ROUNDS):
        others = np.maximum(sums_by(word, posterior, len(spelled))[word] - posterior, 0)
        local = (others + spelled[word]) / seen + _LEAST
        unary = np.log(local / local.mean(axis=0)) + price * agreement
        start = _log_shares(posterior[offsets[:-1]].sum(axis=0))
        found = expectations(chain := Chain(unary, _log_shares(pairs), offsets, start))
        moved = np.abs(found.marginals - posterior).sum(axis=1).mean() / 2
        posterior, pairs = found.marginals, found.pair_counts
        price = (
            np.maximum(price - _PRICE_STEP * _class_means(agreement, posterior), 0) * constrained
        )
        if moved < _SETTLED:
            break
    return posterior, chain


def _class_means(values: Floats, posterior: Floats) -> Floats:
    """Return (K,) E[values[:, k] | y = k]."""
    return np.asarray((values * posterior).sum(axis=0) / (posterior.sum(axis=0) + _LEAST))


def _log_shares(counts: Floats) -> Floats:
    """Laplace's rule, along the last axis."""
    return np.asarray(np.log((counts + 1) / (counts + 1).sum(axis=-1, keepdims=True)))
