"""Guess a word's tag from its shape and suffix, as learned from rare words."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from seqrisk._base.types import Floats
from seqrisk.corpus.corpus import intern
from seqrisk.taggers.linear.attributes import Attributes
from seqrisk.taggers.linear.templates import shape

_RARE = 5  # Words seen at most this often resemble the words never seen.
_LONGEST_SUFFIX = 4
_LEVELS = _LONGEST_SUFFIX + 2
_BACK_OFF = 3.0  # Each level starts from the one before, as if from this many words.


@dataclass(frozen=True, eq=False)
class UnknownWords:
    """How many rare words had each tag, for ever narrower features: shape, then suffixes."""

    features: Sequence[str]
    counts: Floats  # (features, K)

    @classmethod
    def fit(cls, words: Sequence[str], counts: Floats) -> "UnknownWords":
        """Learn from (V, K) counts of each word with each tag."""
        totals = counts.sum(axis=1)
        rare = np.flatnonzero(totals <= max(_RARE, totals.min()))
        features, rows = intern(name for i in rare.tolist() for name in _features(words[i]))
        by_feature = np.zeros((len(features), counts.shape[1]))
        np.add.at(by_feature, rows, np.repeat(counts[rare] / totals[rare, None], _LEVELS, axis=0))
        return cls(features, by_feature)

    @cached_property
    def prior(self) -> Floats:
        """(K,) P(tag) among rare words."""
        totals = self.counts.sum(axis=0) / _LEVELS + 0.1
        return totals / totals.sum()

    def posterior(self, words: Sequence[str]) -> Floats:
        """Return (N, K) P(tag | spelling)."""
        rows = self._index.rows([name for word in words for name in _features(word)])
        guess = np.tile(self.prior, (len(words), 1))
        for level in rows.reshape(-1, _LEVELS).T:
            guess = _BACK_OFF * guess + self.counts[level] * (level >= 0)[:, None]
            guess /= guess.sum(axis=1, keepdims=True)
        return guess

    @cached_property
    def _index(self) -> Attributes:
        return Attributes(self.features)


def _features(word: str) -> list[str]:
    form, low = shape(word), word.lower()
    suffixes = [f"{n} {form[:1]} {low[-n:]}" for n in range(1, _LONGEST_SUFFIX + 1)]
    return [f"first {form[:1]}", f"shape {form}", *suffixes]
