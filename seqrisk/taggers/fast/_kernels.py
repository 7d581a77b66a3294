"""The loops of a convolution, forwards and backwards. Its products are left to BLAS."""

from seqrisk._base import simd
from seqrisk._base.kernel import inlined, kernel
from seqrisk._base.simd import WIDTH_32 as HALF
from seqrisk._base.simd import load, store
from seqrisk._base.types import Floats32, Ints
from seqrisk.taggers.window._products import UNITS


@kernel
def convolve(
    inputs: Floats32,
    products: Floats32,
    rows: Ints,
    offsets: Ints,
    step: int,
    biases: Floats32,
    outputs: Floats32,
) -> None:
    """outputs[t] = inputs[t] + relu(bias + the products of tokens t, t - step and t + step).

    Token t has row `rows[t]` of the inputs and of their (N, 3 H) products. Each sentence has its
    own bias, and no neighbour lies beyond it.
    """
    for s in range(len(offsets) - 1):
        for t in range(offsets[s], offsets[s + 1]):
            for j in range(0, UNITS, HALF):
                total = load(biases, s, j) + load(products, rows[t], j)
                if t - step >= offsets[s]:
                    total += load(products, rows[t - step], UNITS + j)
                if t + step < offsets[s + 1]:
                    total += load(products, rows[t + step], 2 * UNITS + j)
                store(outputs, t, j, load(inputs, rows[t], j) + simd.maximum(total, 0.0))


@kernel
def convolve_backward(
    inputs: Floats32,
    outputs: Floats32,
    rows: Ints,
    offsets: Ints,
    step: int,
    by_outputs: Floats32,
    slopes: tuple[Floats32, Floats32, Floats32],
) -> None:
    """Add to the `slopes` by the inputs along the residual path, by the products and the biases."""
    by_inputs, by_products, by_biases = slopes
    for s in range(len(offsets) - 1):
        for t in range(offsets[s], offsets[s + 1]):
            for j in range(0, UNITS, HALF):
                slope = load(by_outputs, t, j)
                _add(by_inputs, rows[t], j, slope)
                activity = load(outputs, t, j) - load(inputs, rows[t], j)
                slope *= simd.minimum(activity * 1e30, 1.0)  # 1 where the unit is active.
                _add(by_biases, s, j, slope)
                _add(by_products, rows[t], j, slope)
                if t - step >= offsets[s]:
                    _add(by_products, rows[t - step], UNITS + j, slope)
                if t + step < offsets[s + 1]:
                    _add(by_products, rows[t + step], 2 * UNITS + j, slope)


@inlined
def _add(matrix: Floats32, row: int, column: int, block: simd.Block) -> None:
    store(matrix, row, column, load(matrix, row, column) + block)
