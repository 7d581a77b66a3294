"""What the labelled text says about a word: the tags that it had, and that words like it had."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from seqrisk._base.arrays import offsets_from
from seqrisk._base.kernel import kernel
from seqrisk._base.strings import HashIndex
from seqrisk._base.types import Floats32, Ints, Keys
from seqrisk.taggers.window._products import FAINT, Rows, Sparse, block, every_row, without_faint
from seqrisk.taggers.window.recipes import recipe_for
from seqrisk.taggers.window.spelling import Feature

BACK_OFF = (Feature.SHAPE, Feature.ENDING_1, Feature.ENDING_2, Feature.ENDING_3, Feature.ENDING_4)
_GUESS_WEIGHT = 3.0
_NEGLIGIBLE = 1e-7  # Of a guess. Its first rows, which are the longest, seldom have more to add.
_GUESSED = 1 << 17  # Words times tags, at once.
_BY_TOKEN = (Feature.FORM, Feature.WORD)
_BY_TYPE = (*BACK_OFF, Feature.STEM)  # Each word counts once, as new words resemble rare ones.


@dataclass(frozen=True, eq=False)
class Tally:
    keys: Keys  # (N,) sorted and distinct
    rows: Any  # (N + 1, D) float32, dense or CSR. The last is zero and serves every other key.

    def __post_init__(self) -> None:
        if self.rows.ndim != 2 or self.rows.shape[0] != len(self.keys) + 1:
            raise ValueError("keys and counts differ in number")

    @classmethod
    def of(cls, keys: Keys, rows: Any) -> "Tally":
        """Add up the rows that have the same key."""
        distinct, group = np.unique(keys, return_inverse=True)
        return cls(
            distinct, pairs(group, np.arange(len(keys)), len(distinct) + 1, len(keys)) @ rows
        )

    def __getitem__(self, keys: Keys) -> Any:
        return self.rows[self.positions(keys)]

    def positions(self, keys: Keys) -> Ints:
        """Return each key's row, with -1 for the last."""
        return self._index.find(keys)

    @cached_property
    def table(self) -> Sparse:
        """CSR rows, as the kernels take them."""
        return _table(self.rows)

    @cached_property
    def _index(self) -> HashIndex:
        return HashIndex(self.keys)


def _table(counts: Any) -> Sparse:
    starts, columns = counts.indptr.astype(np.int64), counts.indices.astype(np.uint32)
    return Sparse(starts, columns, counts.data.astype(np.float32), counts.shape[1])


def positions(known: Keys, keys: Keys) -> Ints:
    """Return each key's index among the `known` keys, or `len(known)` if it is absent."""
    return HashIndex(known).find(keys) % (len(known) + 1)


def pairs(rows: Ints, columns: Ints, n_rows: int, n_columns: int) -> Any:
    """Return the CSR matrix that counts each (row, column) pair."""
    cells, counts = np.unique(rows.astype(np.int64) * n_columns + columns, return_counts=True)
    rows, columns = np.divmod(cells, n_columns)
    arrays = counts.astype(np.float32), columns, offsets_from(np.bincount(rows, minlength=n_rows))
    return sparse.csr_array(arrays, shape=(n_rows, n_columns))


@dataclass(frozen=True, eq=False)
class Lexicon:
    """Methods take (V, features) keys from `Spelling`, and return a row for each word."""

    tally: Tally  # K sparse columns
    most_tags: int  # Of `likely_tags`.

    @classmethod
    def of(cls, keys: Keys, counts: Any) -> "Lexicon":
        """Learn from sparse (V, K) counts of each word with each tag."""
        totals = counts.sum(axis=1)
        keys, counts, totals = keys[totals > 0], counts[totals > 0], totals[totals > 0]
        by_type = counts.copy()
        by_type.data /= np.repeat(totals, np.diff(counts.indptr))
        rows = sparse.vstack([counts] * len(_BY_TOKEN) + [by_type] * len(_BY_TYPE), "csr")
        tally = Tally.of(keys[:, _BY_TOKEN + _BY_TYPE].T.ravel(), rows)
        tally.rows.sort_indices()  # As in a stored one, so that sums are rounded alike.
        return cls(tally, recipe_for(counts.shape[1]).context_tags)

    def counts(self, keys: Keys, feature: Feature = Feature.WORD) -> Any:
        """Return sparse (V, K) how often words with the same feature had each tag."""
        return self.tally[keys[:, feature]]

    def occurrences(self, keys: Keys, feature: Feature = Feature.WORD) -> Floats32:
        return self._totals[self.tally.positions(keys[:, feature])]

    def known(self, keys: Keys, feature: Feature) -> Rows:
        """Return a table of the roots of P(tag | feature), and each word's row in it."""
        table = self._roots_by_token if feature in _BY_TOKEN else self._roots_by_type
        return table, self.tally.positions(keys[:, feature])

    def guessed(self, keys: Keys, features: tuple[Feature, ...] = BACK_OFF) -> Rows:
        """Do likewise for P(tag | spelling).

        Each feature starts from the guess of the last, as if from three words.
        """
        counts, rows = self.tally.table, self.tally.positions(keys[:, features])
        codes = np.where(rows < 0, 0, keys[:, features]).sum(axis=1)  # Of the known features.
        _, first, alike = np.unique(codes, return_index=True, return_inverse=True)
        runs = np.array_split(rows[first], 1 + len(first) * counts.width // _GUESSED)
        guesses = (self._in_turn(counts, run, [_GUESS_WEIGHT] * len(features)) for run in runs)
        return block([[every_row(without_faint(np.sqrt(guess)))] for guess in guesses]), alike

    def likely_tags(self, keys: Keys) -> Floats32:
        """Return P(tag | word), which for a new word is the guess.

        Of many tags only the commonest have columns, and the rest share one.
        """
        rows = self.tally.positions(keys[:, (*BACK_OFF, Feature.WORD)])
        return self._in_turn(self._common, rows, [_GUESS_WEIGHT] * len(BACK_OFF) + [0.5])

    @cached_property
    def _common(self) -> Sparse:
        counts = self.tally.rows
        if (n_tags := counts.shape[1]) <= self.most_tags:
            return self.tally.table
        rank = np.argsort(np.argsort(-counts.sum(axis=0), kind="stable"))
        columns = np.minimum(rank, self.most_tags - 1)
        return _table(counts @ pairs(np.arange(n_tags), columns, n_tags, self.most_tags))

    @cached_property
    def _totals(self) -> Floats32:
        return self.tally.rows.sum(axis=1).astype(np.float32)

    @cached_property
    def _roots_by_token(self) -> Sparse:
        return self._roots(0.5)

    @cached_property
    def _roots_by_type(self) -> Sparse:
        return self._roots(1.0)

    def _roots(self, weight: float) -> Sparse:
        starts, columns, counts, n_tags = self.tally.table
        roots = np.sqrt(counts / np.repeat(self._totals + weight, np.diff(starts)))
        kept = np.flatnonzero(roots >= FAINT)
        return Sparse(kept.searchsorted(starts), columns[kept], roots[kept], n_tags)

    def _in_turn(self, counts: Sparse, rows: Ints, weights: list[float]) -> Floats32:
        result = np.zeros((len(rows), counts.width), np.float32)
        _back_off(counts, self._totals, rows, np.array(weights, np.float32), result)
        return result


def shares(counts: Floats32, weight: float) -> Floats32:
    """Return counts / (total + weight), row by row."""
    return counts / (counts.sum(axis=1, keepdims=True) + np.float32(weight))


@kernel
def _back_off(
    table: Sparse, totals: Floats32, rows: Ints, weights: Floats32, result: Floats32
) -> None:
    """Take each word's rows in turn: shares = (counts + weight shares) / (total + weight).

    From the last row backwards, each adds its counts times what the later ones leave of them.
    """
    starts, columns, counts, _ = table
    for v in range(len(rows)):
        left = np.float32(1)
        for c in range(len(weights) - 1, -1, -1):
            row = rows[v, c]
            if row >= 0 and left > _NEGLIGIBLE:
                left /= totals[row] + weights[c]
                for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                    result[v, columns[at]] += left * counts[at]
                left *= weights[c]
        for k in range(result.shape[1]):
            result[v, k] += left / np.float32(result.shape[1])
