"""Rows of counts looked up by 64-bit key, so that no word has to be kept as text."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from seqrisk._base.strings import HashIndex
from seqrisk._base.types import Ints, Keys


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
    def _index(self) -> HashIndex:
        return HashIndex(self.keys)


def positions(known: Keys, keys: Keys) -> Ints:
    """Return each key's index among the `known` keys, or `len(known)` if it is absent."""
    return HashIndex(known).find(keys) % (len(known) + 1)


def pairs(rows: Ints, columns: Ints, n_rows: int, n_columns: int) -> Any:
    """Return the CSR matrix that counts each (row, column) pair."""
    cells, counts = np.unique(rows.astype(np.int64) * n_columns + columns, return_counts=True)
    starts = np.searchsorted(cells, np.arange(n_rows + 1) * n_columns)
    arrays = counts.astype(np.float32), cells % n_columns, starts
    return sparse.csr_array(arrays, shape=(n_rows, n_columns))
