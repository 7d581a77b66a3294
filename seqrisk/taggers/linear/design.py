"""A batch's features as a linear map from weights to unary scores, and the weights' names."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from seqrisk._base.kernel import kernel
from seqrisk._base.simd import WIDTH, filled, load_over, store_over
from seqrisk._base.strings import HashIndex, Strings
from seqrisk._base.types import Floats, Ints, Keys, Matrix

# One sentence's attributes: their hashes, their values, and where each token's begin.
Entries: TypeAlias = tuple[Keys, Floats, Ints]

_ROWS_AT_ONCE = 16  # Long rows are read from end to end, since memory is slow in strides.


class Attributes:
    """Numbers attribute names. A growing instance adds new names; any other gives them -1."""

    def __init__(self, names: Iterable[str] = (), *, growing: bool = False) -> None:
        self._rows = {name: row for row, name in enumerate(names)}
        self.growing = growing

    def __len__(self) -> int:
        return len(self._rows)

    def names(self) -> list[str]:
        return list(self._rows)

    def rows(self, names: Sequence[str]) -> Ints:
        if self.growing:
            for name in dict.fromkeys(names):
                self._rows.setdefault(name, len(self._rows))
        return np.fromiter(map(self._rows.get, names, repeat(-1)), np.int32, len(names))

    @cached_property
    def by_hash(self) -> HashIndex:
        """Finds rows without building the names. Not for an instance that is still growing."""
        return HashIndex(Strings.of(self.names()).hashes())

    @cached_property
    def by_utf8_hash(self) -> HashIndex:
        """Likewise, for a reader of UTF-8 who meets the start of a name first."""
        backwards = [n.encode(errors="surrogatepass")[::-1].decode("latin-1") for n in self._rows]
        return HashIndex(Strings.of(backwards).hashes())


@dataclass(frozen=True, slots=True, eq=False)
class Design:
    """The (T, A) matrix of attribute values, kept as the product `picks @ table`.

    With a table row per word type and role, a token's score is a few ready-made rows added up.
    """

    table: Matrix  # (R, A)
    picks: Matrix | None = None  # (T, R) of ones; None when the table has a row per token

    def scores(self, weights: Matrix) -> Floats:
        """Return (T, K) unary scores from (A, K) weights."""
        return self.picked(self.rows(weights))

    def rows(self, weights: Matrix) -> Floats:
        """Return the (R, K) scores of the table's rows."""
        is_dense = isinstance(weights, np.ndarray)
        return _times(self.table if is_dense else csr_array(self.table), weights)

    def picked(self, rows: Floats) -> Floats:
        return rows if self.picks is None else _times(self.picks, rows)

    def totals(self, posterior: Floats) -> Floats:
        """Return (A, K) sum_t value[t, a] posterior[t, k]: the transpose of `scores`."""
        return self.table.T @ (posterior if self.picks is None else self.picks.T @ posterior)

    def matrix(self) -> Matrix:
        return self.table if self.picks is None else self.picks @ self.table

    def squared(self) -> "Design":
        return Design(self.table**2, self.picks)

    def pattern(self) -> "Design":
        """Return a sparse design with 1 in place of each value that is stored, even as 0."""
        return Design(
            ones_at(self.table.indices, self.table.indptr, self.table.shape[1]), self.picks
        )

    def compact(self, tokens: Ints) -> tuple["Design", Ints]:
        """Return the design of these tokens over only the attributes they use, and those."""
        picks, rows = (None, tokens) if self.picks is None else _used(self.picks[tokens])
        table = self.table[rows]
        if picks is not None and np.diff(table.indptr).max(initial=0) <= 1:
            table, picks = picks @ table, None  # Such rows save no work. This also drops zeros.
        table, attributes = _used(table)
        return Design(table, picks), attributes

    def transposed(self, rows: int) -> "Design":
        """Return the design whose `scores` are these `totals`, with zeros added up to `rows`."""
        if isinstance(self.table, np.ndarray):
            table: Matrix = np.pad(self.table.T, ((0, rows - self.table.shape[1]), (0, 0)))
        else:
            table = self.table.T.tocsr()
            table.resize(rows, table.shape[1])
        return Design(table) if self.picks is None else Design(self.picks.T.tocsr(), table)


def ones_at(columns: Ints, starts: Ints, width: int) -> Matrix:
    """Build the matrix whose row r has a 1 in each of columns[starts[r] : starts[r + 1]]."""
    return csr_array((np.ones(len(columns)), columns, starts), shape=(len(starts) - 1, width))


def sparse_rows(columns: Ints, starts: Ints, width: int, values: Floats | None = None) -> Matrix:
    """Likewise, but leave out the columns that are -1, and put in any other values."""
    present = columns >= 0
    before = np.append(0, np.cumsum(present)).astype(np.int32)
    matrix = ones_at(columns[present].astype(np.int32), before[starts], width)
    if values is not None:
        matrix.data[:] = values[present]
    return matrix


def _times(matrix: Matrix, rows: Matrix) -> Floats:
    if isinstance(matrix, np.ndarray):
        return matrix @ rows
    if matrix.shape[1] != rows.shape[0]:
        raise ValueError(f"cannot multiply shapes {matrix.shape} and {rows.shape}")
    return row_sums(matrix.data, matrix.indices, matrix.indptr, rows)


def row_sums(values: Floats, columns: Ints, starts: Ints, rows: Matrix) -> Floats:
    """Return M @ rows, given the arrays of M in CSR form. SciPy is slow to build a small M."""
    shape = len(starts) - 1, rows.shape[1]
    if isinstance(rows, np.ndarray):
        product = np.empty(shape)
        _multiply(values, columns, starts, np.ascontiguousarray(rows, float), product)
    else:
        product = np.zeros(shape)
        _multiply_sparse((values, columns, starts), (rows.data, rows.indices, rows.indptr), product)
    return product


@kernel
def _multiply(data: Floats, columns: Ints, starts: Ints, rows: Floats, product: Floats) -> None:
    is_wide = rows.shape[1] > 2 * WIDTH
    for i in range(len(product)):
        first = starts[i]
        while True:
            stop = min(first + _ROWS_AT_ONCE, starts[i + 1]) if is_wide else starts[i + 1]
            for j in range(0, rows.shape[1], WIDTH):
                block = load_over(product, i, j) if first > starts[i] else filled(rows, 0.0)
                for at in range(np.uint64(first), np.uint64(stop)):
                    block += load_over(rows, columns[at], j) * data[at]
                store_over(product, i, j, block)
            if stop == starts[i + 1]:
                break
            first = stop


@kernel
def _multiply_sparse(left: tuple[Any, ...], right: tuple[Any, ...], product: Floats) -> None:
    (values, attributes, firsts), (weights, tags, starts) = left, right
    for i in range(len(product)):
        for at in range(firsts[i], firsts[i + 1]):
            value, row = values[at], attributes[at]
            for n in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                product[i, np.uint64(tags[n])] += value * weights[n]


def _used(matrix: Matrix) -> tuple[Matrix, Ints]:
    if isinstance(matrix, np.ndarray):
        return matrix, np.arange(matrix.shape[1])
    used = np.flatnonzero(np.bincount(matrix.indices, minlength=matrix.shape[1]))
    return matrix[:, used], used
