"""Blocks of floats that a kernel keeps in vector registers.

A row of a few dozen scores is too short for the compiler's own vectoriser, which spends longer on
entering and leaving a loop than inside it. A block is 192 bytes on any processor, and takes `+`,
`-`, `*` and `/` with another block or a number.

The bodies here say what each function does, and run under `NUMBA_DISABLE_JIT=1`. Compiled kernels
inline `_simd_llvm.py` instead, which must do the same.
"""

from ctypes import addressof, c_char
from math import prod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from seqrisk._base import _simd_llvm as llvm
from seqrisk._base.kernel import inlined

WIDTH = llvm.BYTES // 8  # Of a block of float64.
WIDTH_32 = llvm.BYTES // 4
_LINE = 64  # Bytes.

Block: TypeAlias = NDArray[Any]
Index: TypeAlias = int | np.integer[Any]


def aligned(*shape: int, dtype: Any = np.float64) -> NDArray[Any]:
    """Return an empty array, placed so that no vector of a block straddles two cache lines."""
    size = prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + _LINE, np.uint8)
    skipped = -addressof(c_char.from_buffer(memory.data)) % _LINE
    return np.ndarray(shape, dtype, memory, skipped)


def zeros(*shape: int, dtype: Any = np.float64) -> NDArray[Any]:
    """Return an `aligned` array of zeros."""
    array = aligned(*shape, dtype=dtype)
    array.fill(0)
    return array


def padded(size: int) -> int:
    """Round up to whole blocks of float64."""
    return -(-size // WIDTH) * WIDTH


@llvm.load
def load(matrix: NDArray[Any], row: Index, column: int) -> Block:
    """Read a block that lies within one row of a C-ordered matrix."""
    return matrix[row, column + _lanes(matrix)]


@llvm.store
def store(matrix: NDArray[Any], row: Index, column: int, block: Block) -> None:
    matrix[row, column + _lanes(matrix)] = block


@llvm.load_over
def load_over(matrix: NDArray[Any], row: Index, column: int) -> Block:
    """Read a block that may run over into the next rows. Past the last, it has zeros."""
    cells = _cells_from(matrix, row, column)
    return np.append(cells, filled(matrix, 0.0)[len(cells) :])


@llvm.store_over
def store_over(matrix: NDArray[Any], row: Index, column: int, block: Block) -> None:
    """Write the cells that `load_over` reads. Rows must therefore be written in order."""
    cells = _cells_from(matrix, row, column)
    cells[:] = block[: len(cells)]


@llvm.filled
def filled(like: NDArray[Any], value: float) -> Block:
    return np.full(len(_lanes(like)), value, like.dtype)


@llvm.maximum
def maximum(block: Block, other: Block | float) -> Block:
    return np.maximum(block, other)


@llvm.minimum
def minimum(block: Block, other: Block | float) -> Block:
    return np.minimum(block, other)


@llvm.sqrt
def sqrt(block: Block) -> Block:
    return np.sqrt(block)


@llvm.total
def total(block: Block) -> float:
    return block.sum()


@llvm.largest
def largest(block: Block) -> float:
    return block.max()


@llvm.smallest
def smallest(block: Block) -> float:
    return block.min()


@llvm.at_least
def at_least(block: Block, bound: float) -> int:
    """Return the number whose bit i tells whether block[i] >= bound."""
    return sum(1 << i for i in np.flatnonzero(block >= bound).tolist())


@llvm.lowest_bit
def lowest_bit(bits: int) -> int:
    """Return the position of the lowest bit that is set."""
    return (bits & -bits).bit_length() - 1


@llvm.prefetch
def prefetch(array: NDArray[Any], position: int) -> None:
    """Hint that `array.flat[position]` will be read soon. It is harmless if there is none."""


@inlined
def exp(block: Block) -> Block:
    """For float64 up to 0. From -709 down, where the result would be subnormal, it gives 0."""
    # exp(x) = 2^m exp(r) with |r| <= log(2) / 2, where 13 Taylor terms reach rounding error.
    x = maximum(block, -709.0)
    m = _floor(x * 1.4426950408889634 + 0.5)
    r = x - m * 0.6931471805599453
    series = r * (1 / 479001600) + 1 / 39916800
    series = ((series * r + 1 / 3628800) * r + 1 / 362880) * r + 1 / 40320
    series = (((series * r + 1 / 5040) * r + 1 / 720) * r + 1 / 120) * r + 1 / 24
    series = (((series * r + 1 / 6) * r + 1 / 2) * r + 1.0) * r + 1.0
    return series * _two_to_the(m)


@llvm.floor
def _floor(block: Block) -> Block:
    return np.floor(block)


@llvm.two_to_the
def _two_to_the(exponents: Block) -> Block:
    return np.where(exponents > -1023, np.exp2(exponents), 0.0)


def _lanes(matrix: NDArray[Any]) -> NDArray[Any]:
    return np.arange(llvm.BYTES // matrix.itemsize)


def _cells_from(matrix: NDArray[Any], row: Index, column: int) -> NDArray[Any]:
    first = np.ravel_multi_index((row, column), matrix.shape)
    return matrix.reshape(-1)[first : first + len(_lanes(matrix))]
