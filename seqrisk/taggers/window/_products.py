"""Products of sparse inputs with the hidden layer, which stays in registers meanwhile.

Most of a word's inputs are the shares of tags that it hardly ever has. Leaving them out, as BLAS
cannot, means that the cost barely grows with the tag set.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from seqrisk._base.arrays import offsets_from
from seqrisk._base.kernel import inlined, kernel
from seqrisk._base.simd import WIDTH_32 as HALF
from seqrisk._base.simd import at_least, load, load_over, lowest_bit, prefetch, store
from seqrisk._base.types import Floats32, Ints

UNITS = 2 * HALF
LINE = 16  # Floats in a cache line.
FAINT = 1 / 20  # A smaller input counts as 0. Shares enter as roots, so that is one in 400.
_AHEAD = 3  # Rows.


class Sparse(NamedTuple):
    """Row r has the entries starts[r]:starts[r + 1], in the order of their columns."""

    starts: Ints
    columns: Ints
    values: Floats32
    width: int


Rows: TypeAlias = tuple[Sparse, Ints]  # A table, and some of its rows. Row -1 is empty.


def without_faint(dense: Floats32, faint: float = FAINT) -> Sparse:
    """Keep the entries of at least this size."""
    starts = np.zeros(len(dense) + 1, np.int64)
    columns, values = np.empty(dense.size, np.uint32), np.empty(dense.size, np.float32)
    _list_entries(dense, faint, starts, columns, values)
    return Sparse(starts, columns[: starts[-1]].copy(), values[: starts[-1]].copy(), dense.shape[1])


def every_row(table: Sparse) -> Rows:
    return table, np.arange(len(table.starts) - 1)


def block(bands: Sequence[Sequence[Rows]]) -> Sparse:
    """As `np.block`, put each band's parts side by side, and the bands under one another."""
    sizes = [sum(_sizes(*part) for part in band) for band in bands]
    starts, first_row = offsets_from(np.concatenate(sizes)), 0
    columns, values = np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.float32)
    for band in bands:
        ends, width = starts[first_row : first_row + len(band[0][1])].copy(), 0
        for table, rows in band:
            _append_rows(table, rows.astype(np.int64, copy=False), width, ends, columns, values)
            width += table.width
        first_row += len(ends)
    return Sparse(starts, columns, values, width)


def _sizes(table: Sparse, rows: Ints) -> Ints:
    return (table.starts[rows + 1] - table.starts[rows]) * (rows >= 0)


@kernel
def _append_rows(
    part: Sparse, rows: Ints, first_column: int, ends: Ints, columns: Ints, values: Floats32
) -> None:
    for n, row in enumerate(rows):
        if row >= 0:
            start, size = part.starts[row], part.starts[row + 1] - part.starts[row]
            source, target = np.uint64(start), np.uint64(ends[n])
            for i in range(np.uint64(size)):
                columns[target + i] = first_column + part.columns[source + i]
                values[target + i] = part.values[source + i]
            ends[n] += size


@kernel
def _list_entries(
    dense: Floats32, faint: float, starts: Ints, columns: Ints, values: Floats32
) -> None:
    at = np.uint64(0)
    for row in range(len(dense)):
        for first in range(0, dense.shape[1], HALF):
            block = load_over(dense, row, first)
            bits = at_least(block * block, faint * faint)
            bits &= (1 << min(HALF, dense.shape[1] - first)) - 1
            while bits:
                column, bits = np.uint64(first + lowest_bit(bits)), bits & (bits - 1)
                columns[at], values[at] = column, dense[row, column]
                at += np.uint64(1)
        starts[row + 1] = at


@inlined
def add_products(sums: Floats32, inputs: Sparse, rows: Ints, step: int, weights: Floats32) -> None:
    """sums += inputs[rows[:, step], :len(weights)] @ weights."""
    starts, columns, values, _ = inputs
    for n in range(len(rows)):
        if n + _AHEAD < len(rows):
            row = rows[n + _AHEAD, step]
            for at in range(starts[row], starts[row + 1], LINE):
                prefetch(columns, at)
                prefetch(values, at)
        row, left, right = rows[n, step], load(sums, n, 0), load(sums, n, HALF)
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            if columns[at] >= len(weights):
                break
            left += load(weights, columns[at], 0) * values[at]
            right += load(weights, columns[at], HALF) * values[at]
        store(sums, n, 0, left)
        store(sums, n, HALF, right)


@inlined
def add_outer_products(
    totals: Floats32, inputs: Sparse, rows: Ints, step: int, slopes: Floats32
) -> None:
    """totals += inputs[rows[:, step], :len(totals)].T @ slopes."""
    starts, columns, values, _ = inputs
    for n in range(len(rows)):
        row, left, right = rows[n, step], load(slopes, n, 0), load(slopes, n, HALF)
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            column, value = columns[at], values[at]
            if column >= len(totals):
                break
            store(totals, column, 0, load(totals, column, 0) + left * value)
            store(totals, column, HALF, load(totals, column, HALF) + right * value)
