"""P(tag | spelling), from one character trigram model for each tag."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from seqrisk._base.arrays import offsets_from, sums_by
from seqrisk._base.types import Floats, Ints

_ORDER = 3
_BITS = 21  # Of a code point, so that a trigram is one integer.
_LONGEST = 30  # Characters that are read of a word.
_SMOOTHINGS = 4.0 ** np.arange(6)  # The one that best predicts left-out words is taken.


@dataclass(frozen=True, slots=True, eq=False)
class _Counts:
    """How often each of some character sequences occurs in each tag's words."""

    keys: Ints  # (G,) ascending
    counts: Floats  # (G, K)

    @classmethod
    def of(cls, keys: Ints, word: Ints, shares: Floats) -> tuple["_Counts", Floats]:
        """Also return (P, K) each position's counts without those from its own word."""
        distinct, row = np.unique(keys, return_inverse=True)
        counts = sums_by(row, shares[word], len(distinct))
        _, pair, repeats = np.unique(
            word * len(distinct) + row, return_inverse=True, return_counts=True
        )
        own = repeats[pair, None] * shares[word]
        return cls(distinct, counts), np.maximum(counts[row] - own, 0)

    def at(self, keys: Ints) -> Floats:
        row = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.asarray(self.counts[row] * (self.keys[row] == keys)[:, None])


@dataclass(frozen=True, slots=True, eq=False)
class CharacterModel:
    """Each order is smoothed towards the one below: p_n = (gram + b p_n-1) / (history + b)."""

    tables: Sequence[_Counts]  # The grams and the histories of order 1, then of order 2, ...
    smoothing: float
    log_prior: Floats  # (K,) among word types

    @classmethod
    def fit(cls, words: Sequence[str], shares: Floats) -> tuple["CharacterModel", Floats]:
        """Learn from (V, K) each word's shares of the tags. Every word counts once.

        Also returns (V, K) each word's posterior under the model of all the other words.
        """
        keys, offsets = _keys(words)
        word = np.repeat(np.arange(len(words)), np.diff(offsets))
        tables, others = zip(*(_Counts.of(k, word, shares) for k in keys), strict=True)
        scores = {b: _log_likelihoods(others, offsets, b, len(tables[0].keys)) for b in _SMOOTHINGS}
        smoothing = max(scores, key=lambda b: float(np.vdot(scores[b], shares)))
        log_prior = np.log(shares.sum(axis=0) + 1)
        return cls(tables, smoothing, log_prior), softmax(scores[smoothing] + log_prior, axis=1)

    def posterior(self, words: Sequence[str]) -> Floats:
        """Return (N, K) for words that it has not learned from."""
        keys, offsets = _keys(words)
        counts = [table.at(k) for table, k in zip(self.tables, keys, strict=True)]
        scores = _log_likelihoods(counts, offsets, self.smoothing, len(self.tables[0].keys))
        return np.asarray(softmax(scores + self.log_prior, axis=1))


def _keys(words: Sequence[str]) -> tuple[list[Ints], Ints]:
    """Return each position's gram and history, order by order, and where each word starts.

    A 0 ends every word, and stands for what comes before it.
    """
    cut = [word[:_LONGEST] for word in words]
    offsets = offsets_from(np.array([len(word) + 1 for word in cut], dtype=np.int64))
    joined = "".join(f"{word}\0" for word in cut).encode("utf-32-le", "surrogatepass")
    codes = np.frombuffer(joined, np.uint32).astype(np.int64)
    position = np.arange(len(codes)) - np.repeat(offsets[:-1], np.diff(offsets))
    history = np.zeros_like(codes)
    keys: list[Ints] = []
    for back in range(_ORDER):
        if back:
            history = history << _BITS | np.roll(codes, back) * (position >= back)
        keys += [history << _BITS | codes, history]
    return keys, offsets


def _log_likelihoods(
    counts: Sequence[Floats], offsets: Ints, smoothing: float, alphabet: int
) -> Floats:
    chance = np.full_like(counts[0], 1 / alphabet)
    for grams, histories in zip(counts[::2], counts[1::2], strict=True):
        chance = (grams + smoothing * chance) / (histories + smoothing)
    return np.add.reduceat(np.log(chance), offsets[:-1])
