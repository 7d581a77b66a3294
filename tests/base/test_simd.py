"""Compiled blocks against the plain Python bodies that define them."""

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal

from seqrisk._base import simd


def arithmetic(given, results):
    a, b = simd.load(given, 0, 0), simd.load(given, 1, 0)
    simd.store(results, 0, 0, (a + b) * a - b * 2 + 1.5)
    simd.store(results, 1, 0, simd.maximum(a, b) - simd.minimum(a, 0.25))
    simd.store(results, 2, 0, simd.filled(given, 3.0))
    bits = simd.at_least(a, given[0, 5])
    return simd.total(a), simd.largest(a), simd.smallest(a), bits, simd.lowest_bit(bits)


def copy_rows(source, target):
    for row in range(len(source)):
        for column in range(0, source.shape[1], simd.WIDTH):
            simd.store_over(target, row, column, simd.load_over(source, row, column))
    return simd.total(simd.load_over(source, len(source) - 1, source.shape[1] - 1))


def exponentiate(rows):
    for row in range(len(rows)):
        simd.store(rows, row, 0, simd.exp(simd.load(rows, row, 0)))


@pytest.mark.parametrize(("dtype", "width"), [(float, simd.WIDTH), (np.float32, simd.WIDTH_32)])
def test_arithmetic(dtype, width):
    given = np.random.default_rng(0).normal(size=(2, width)).astype(dtype)
    expected, found = np.empty((2, 3, width), dtype)
    assert_allclose(njit(arithmetic)(given, found), arithmetic(given, expected), 0, 1e-5)
    assert_allclose(found, expected, 0, 1e-5)


@pytest.mark.parametrize("copy", [copy_rows, njit(copy_rows)])
@pytest.mark.parametrize("width", [1, 5, 24, 25, 50])
def test_blocks_that_run_over_stop_at_the_end_of_the_matrix(copy, width):
    source, target = np.full((60, width), np.nan), np.full((60, width), 7.0)
    source[:3] = np.arange(3 * width).reshape(3, width)
    assert copy(source[:3], target[:3]) == source[2, -1]
    assert_array_equal(target[:3], source[:3])
    assert (target[3:] == 7).all()


@pytest.mark.parametrize("run", [exponentiate, njit(exponentiate)])
def test_exp_is_accurate_to_rounding_and_zero_where_it_underflows(run):
    exponents = np.append(np.linspace(-708, 0, 24 * 200 - 4), [-709, -800, -1e300, -np.inf])
    found = exponents.reshape(-1, simd.WIDTH).copy()
    run(found)
    assert_allclose(found.ravel(), np.exp(exponents) * (exponents > -709), rtol=1e-13)
