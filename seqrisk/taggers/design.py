"""A batch's features as a linear map from weights to unary scores."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from seqrisk._base.types import Floats, Ints

Matrix: TypeAlias = Any  # A csr_array, or a dense array.


@dataclass(frozen=True, slots=True, eq=False)
class Design:
    """The (T, A) matrix of attribute values, kept as the product `picks @ table`.

    With a table row per word type and role, a token's score is a few ready-made rows added up.
    """

    table: Matrix  # (R, A)
    picks: Matrix | None = None  # (T, R); None when the table has a row per token

    def scores(self, weights: Floats) -> Floats:
        """Return (T, K) unary scores from (A, K) weights."""
        rows = self.table @ weights
        return rows if self.picks is None else self.picks @ rows

    def totals(self, posterior: Floats) -> Floats:
        """Return (A, K) sum_t value[t, a] posterior[t, k]: the transpose of `scores`."""
        return self.table.T @ (posterior if self.picks is None else self.picks.T @ posterior)

    def matrix(self) -> Matrix:
        return self.table if self.picks is None else self.picks @ self.table

    def squared(self) -> "Design":
        return Design(self.table**2, self.picks)

    def compact(self, tokens: Ints) -> tuple["Design", Ints]:
        """Return the design of these tokens over only the attributes they use, and those."""
        picks, rows = (None, tokens) if self.picks is None else _used(self.picks[tokens])
        table, attributes = _used(self.table[rows])
        return Design(table, picks), attributes


def sparse_rows(columns: Ints, offsets: Ints, width: int, values: Floats | None = None) -> Matrix:
    """Build a matrix from each row's columns, leaving out those that are -1."""
    kept = np.flatnonzero(columns >= 0)
    data = np.ones(len(kept)) if values is None else values[kept]
    starts = np.concatenate([[0], np.cumsum(columns >= 0)])[offsets]
    return csr_array((data, columns[kept], starts), shape=(len(offsets) - 1, width))


def _used(matrix: Matrix) -> tuple[Matrix, Ints]:
    if isinstance(matrix, np.ndarray):
        return matrix, np.arange(matrix.shape[1])
    used = np.flatnonzero(np.bincount(matrix.indices, minlength=matrix.shape[1]))
    return matrix[:, used], used
