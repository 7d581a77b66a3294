"""The network, forwards and backwards."""

from typing import NamedTuple

import numpy as np

from seqrisk._base import simd
from seqrisk._base.kernel import inlined, kernel
from seqrisk._base.simd import WIDTH_32 as HALF
from seqrisk._base.simd import Block, load, load_over, store, store_over
from seqrisk._base.types import Floats32, Ints
from seqrisk.taggers.window._products import (
    LINE,
    UNITS,
    Sparse,
    add_outer_products,
    add_products,
)

BUCKETS = 1 << 15
_FEATURES_READ = (9, 3, 3, 0, 0)  # At each step of the window.
_STRIDE = 7919  # Moves a feature to another bucket at each step.
_ALREADY_RIGHT = 1e-7  # A token with a smaller mean square slope teaches the first layer nothing.
_TILE = 512  # So many hidden sums stay in the cache.


class Words(NamedTuple):
    """A table of word types."""

    values: Sparse  # (V, D)
    features: Ints  # (V, 9) embedding buckets; negative for none
    widths: Ints  # (5,) how many of the values each step of the window reads


def empty(rows: int) -> Floats32:
    """Return an aligned (rows, H) array."""
    return simd.aligned(rows, UNITS, dtype=np.float32)


def zeros(rows: int) -> Floats32:
    return simd.zeros(rows, UNITS, dtype=np.float32)


def identity_rows(count: int) -> Ints:
    """Return the (count, 1) rows of a table that is read from top to bottom."""
    return np.arange(count).reshape(count, 1)


@kernel
def first_layer(
    sums: Floats32,
    words: Words,
    windows: Ints,
    first_step: int,
    embeddings: Floats32,
    hidden: Floats32,
) -> None:
    """Fill in the words' products. The columns of `windows` are the steps from the first on."""
    for start in range(0, len(windows), _TILE):
        tile, rows, first = sums[start : start + _TILE], windows[start : start + _TILE], 0
        for n in range(len(rows)):
            _set(tile, n, simd.filled(sums, 0.0), simd.filled(sums, 0.0))
        for step in range(first_step + windows.shape[1]):
            column = step - first_step
            if column >= 0:
                weights = hidden[first : first + words.widths[step]]
                add_products(tile, words.values, rows, column, weights)
                _add_embeddings(tile, words.features, rows, column, embeddings, step)
            first += words.widths[step]


def add_own_embeddings(sums: Floats32, features: Ints, embeddings: Floats32) -> None:
    """Add to each row the embeddings of one word's (V, 9) features."""
    _add_own_embeddings(sums, features, identity_rows(len(features)), embeddings)


@kernel
def _add_own_embeddings(sums: Floats32, features: Ints, rows: Ints, embeddings: Floats32) -> None:
    _add_embeddings(sums, features, rows, 0, embeddings, 0)


@kernel
def look_up(sums: Floats32, tables: Floats32, windows: Ints) -> None:
    """Do what `first_layer` does, given (5 V, H) its products for each word at each step."""
    n_words = len(tables) // windows.shape[1]
    for t in range(len(windows)):
        left = right = simd.filled(sums, 0.0)
        for step in range(windows.shape[1]):
            row = step * n_words + windows[t, step]
            left, right = left + load(tables, row, 0), right + load(tables, row, HALF)
        _set(sums, t, left, right)


@kernel
def activate(sums: Floats32, extra: Sparse, tokens: Ints, hidden: Floats32, kept: Floats32) -> None:
    """Add the tokens' own inputs, and turn the sums into activities, which `kept` multiplies."""
    add_products(sums, extra, tokens, 0, hidden)
    for t in range(len(sums)):
        for j in range(0, UNITS, HALF):
            store(sums, t, j, simd.maximum(load(sums, t, j), 0.0) * load(kept, t, j))


@kernel
def add_outputs(unary: Floats32, activities: Floats32, output: Floats32) -> None:
    """unary += activities @ output, both padded to whole blocks.

    BLAS would start threads for this, and round a token's scores by its place in the batch.
    """
    for first in range(0, unary.shape[1], HALF):
        for t in range(0, len(unary), 2):  # Two tokens share each load of the weights.
            u = min(t + 1, len(unary) - 1)
            one, other = load(unary, t, first), load(unary, u, first)
            for unit in range(UNITS):
                weights = load(output, unit, first)
                one += weights * activities[t, unit]
                other += weights * activities[u, unit]
            store(unary, t, first, one)
            store(unary, u, first, other)


@kernel
def output_backward(
    errors: Sparse,
    tokens: Ints,
    activities: Floats32,
    output: Floats32,
    by_output: Floats32,
    by_activities: Floats32,
) -> None:
    """From the slopes by the scores, add to the last two. Here `output` is transposed."""
    add_outer_products(by_output, errors, tokens, 0, activities)
    add_products(by_activities, errors, tokens, 0, output)


@kernel
def backward(
    words: Words,
    windows: Ints,
    extra: Sparse,
    tokens: Ints,
    activities: Floats32,
    kept: Floats32,
    slopes: Floats32,
    by_hidden: Floats32,
) -> int:
    """From the `slopes` by the activities, add to those by `hidden`.

    Tokens that are right already are passed over. The others move to the front of `windows` and
    `tokens`, with their slopes by the hidden sums, and their number is returned.
    """
    count = first = 0
    for t in range(len(windows)):
        for unit in range(UNITS):
            slopes[count, unit] = slopes[t, unit] * kept[t, unit] * (activities[t, unit] > 0)
        for step in range(windows.shape[1]):
            windows[count, step] = windows[t, step]
        tokens[count, 0] = t
        count += _mean_square(slopes, count) >= _ALREADY_RIGHT
    for step in range(windows.shape[1]):
        totals = by_hidden[first : first + words.widths[step]]
        add_outer_products(totals, words.values, windows[:count], step, slopes)
        first += words.widths[step]
    add_outer_products(by_hidden[first:], extra, tokens[:count], 0, slopes)
    return count


@kernel
def update_embeddings(
    embeddings: Floats32,
    squares: Floats32,
    features: Ints,
    windows: Ints,
    slopes: Floats32,
    rate: float,
) -> None:
    """Take an AdaGrad step for these tokens, with one sum of squares per embedding."""
    for step in range(windows.shape[1]):
        for t in range(len(windows) if _FEATURES_READ[step] else 0):
            square = _mean_square(slopes, t)
            for c in range(_FEATURES_READ[step]):
                if features[windows[t, step], c] >= 0:
                    row = _bucket(features[windows[t, step], c], step, embeddings)
                    squares[row] += square
                    size = rate / np.sqrt(squares[row])
                    for j in range(0, UNITS, HALF):
                        moved = load(embeddings, row, j) - load(slopes, t, j) * size
                        store(embeddings, row, j, moved)


@kernel
def adam(
    weights: Floats32,
    gradient: Floats32,
    mean: Floats32,
    square: Floats32,
    rate: float,
    is_lazy: bool,
) -> None:
    """Take an Adam step on (1, N) arrays, and clear the gradient. If lazy, only where it is not 0.

    The tiny terms keep the averages from going subnormal.
    """
    for i in range(0, weights.shape[1], HALF):
        g = load_over(gradient, 0, i)
        if not is_lazy or simd.at_least(g * g, 1e-30):
            m = load_over(mean, 0, i) * 0.9 + g * 0.1 + 1e-20
            s = load_over(square, 0, i) * 0.99 + g * g * 0.01 + 1e-12
            store_over(weights, 0, i, load_over(weights, 0, i) - m * rate / (simd.sqrt(s) + 1e-4))
            store_over(mean, 0, i, m)
            store_over(square, 0, i, s)
            store_over(gradient, 0, i, simd.filled(gradient, 0.0))


@inlined
def _add_embeddings(
    sums: Floats32, features: Ints, rows: Ints, column: int, embeddings: Floats32, step: int
) -> None:
    for n in range(len(rows) if _FEATURES_READ[step] else 0):
        for c in range(_FEATURES_READ[step] if n + 3 < len(rows) else 0):
            ahead = _bucket(features[rows[n + 3, column], c], step, embeddings)
            for unit in range(0, UNITS + 1, LINE):
                simd.prefetch(embeddings, ahead * UNITS + unit)
        left, right = load(sums, n, 0), load(sums, n, HALF)
        for c in range(_FEATURES_READ[step]):
            if features[rows[n, column], c] >= 0:
                row = _bucket(features[rows[n, column], c], step, embeddings)
                left, right = left + load(embeddings, row, 0), right + load(embeddings, row, HALF)
        _set(sums, n, left, right)


@inlined
def _bucket(feature: int, step: int, embeddings: Floats32) -> int:
    return (feature + step * _STRIDE) & (len(embeddings) - 1)  # Their number is a power of 2.


@inlined
def _mean_square(rows: Floats32, n: int) -> float:
    left, right = load(rows, n, 0), load(rows, n, HALF)
    return simd.total(left * left + right * right) / UNITS


@inlined
def _set(sums: Floats32, n: int, left: Block, right: Block) -> None:
    store(sums, n, 0, left)
    store(sums, n, HALF, right)
