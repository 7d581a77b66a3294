"""The network, forwards and backwards."""

from typing import NamedTuple

import numpy as np

from seqrisk._base import simd
from seqrisk._base.kernel import inlined, kernel
from seqrisk._base.simd import WIDTH_32 as HALF
from seqrisk._base.simd import Block, load, lowest_bit, store
from seqrisk._base.types import Floats, Floats32, Ints
from seqrisk.taggers.window._products import (
    LINE,
    UNITS,
    Sparse,
    add_outer_products,
    add_products,
    without_faint,
)

BUCKETS = 1 << 15
_FEATURES_READ = (9, 3, 3, 0, 0)  # At each step of the window.
_STRIDE = 7919  # Moves a feature to another bucket at each step.
_NOTHING = 1e-6  # A smaller activity or slope counts as 0.
_ALREADY_RIGHT = 1e-7  # A token with a smaller mean square slope teaches the first layer nothing.
_TILE = 64  # So many tokens' hidden sums stay in the first cache.


class Words(NamedTuple):
    """A table of word types."""

    values: Sparse  # (V, D)
    features: Ints  # (V, 9) embedding buckets; negative for none
    widths: Ints  # (5,) how many of the values each step of the window reads


def aligned(rows: int) -> Floats32:
    """Return (rows, H) zeros, placed so that no vector straddles two cache lines."""
    memory = np.zeros(rows * UNITS + LINE, np.float32)
    skipped = -memory.ctypes.data // memory.itemsize % LINE
    return memory[skipped : skipped + rows * UNITS].reshape(rows, UNITS)


@kernel
def add_scores_by_type(
    unary: Floats,
    tables: Floats32,
    words: Words,
    windows: Ints,
    extra: Sparse,
    embeddings: Floats32,
    hidden: Floats32,
    output: Floats32,
    bias: Floats32,
) -> None:
    """Multiply out each word at each step into the (5 V, H) tables; a token then adds five rows."""
    n_words, first = len(words.features), 0
    every, hidden = np.arange(n_words), hidden.copy()  # Numba's own arrays are aligned.
    tables.fill(0)
    for step, width in enumerate(words.widths):
        table = tables[step * n_words : (step + 1) * n_words]
        add_products(table, words.values, every, hidden[first : first + width])
        _add_embeddings(table, words.features, every, embeddings, step)
        first += width
    tokens, sums = np.arange(len(windows)), np.empty((_TILE, UNITS), np.float32)
    for start in range(0, len(windows), _TILE):
        tile = tokens[start : start + _TILE]
        for t in tile:
            left = right = simd.filled(sums, 0.0)
            for step in range(windows.shape[1]):
                row = step * n_words + windows[t, step]
                left, right = left + load(tables, row, 0), right + load(tables, row, HALF)
            _set(sums, t - start, left, right)
        add_products(sums, extra, tile, hidden[first:])
        _add_scores(sums, output, bias, unary[start : start + _TILE])


@kernel
def scores_by_token(
    words: Words,
    windows: Ints,
    extra: Sparse,
    embeddings: Floats32,
    hidden: Floats32,
    output: Floats32,
    bias: Floats32,
    kept: Floats32,
) -> tuple[Floats, Floats32]:
    """Return (T, K) scores, and the (T, H) activities behind them, which `kept` multiplies."""
    sums, first = np.zeros((len(windows), UNITS), np.float32), 0
    for step, width in enumerate(words.widths):
        rows = _column(windows, step)
        add_products(sums, words.values, rows, hidden[first : first + width])
        _add_embeddings(sums, words.features, rows, embeddings, step)
        first += width
    add_products(sums, extra, np.arange(len(windows)), hidden[first:])
    for t in range(len(sums)):
        for j in (0, HALF):
            store(sums, t, j, simd.maximum(load(sums, t, j), 0.0) * load(kept, t, j))
    unary = np.zeros((len(windows), output.shape[1]))
    _add_scores(sums, output, bias, unary)
    return unary, sums


@kernel
def backward(
    words: Words,
    windows: Ints,
    extra: Sparse,
    activities: Floats32,
    kept: Floats32,
    output_transposed: Floats32,
    by_unary: Floats32,
) -> tuple[Floats32, Floats32, Ints, Floats32]:
    """From the slopes by the scores, return those by `hidden` and by the transposed `output`.

    Then come the tokens that are not right already, and the slopes by their hidden sums.
    """
    tokens = np.arange(len(windows))
    by_output = np.zeros(output_transposed.shape, np.float32)
    by_sums = np.zeros(activities.shape, np.float32)
    errors = Sparse(*without_faint(by_unary, _NOTHING))
    add_outer_products(by_output, errors, tokens, activities)
    add_products(by_sums, errors, tokens, output_transposed)
    count = 0
    for t in range(len(windows)):
        for unit in range(UNITS):
            by_sums[count, unit] = by_sums[t, unit] * kept[t, unit] * (activities[t, unit] > 0)
        tokens[count] = t
        count += _mean_square(by_sums, count) >= _ALREADY_RIGHT
    tokens, first = tokens[:count], 0
    for width in words.widths:
        first += width
    by_hidden, first = np.zeros((first + extra.width, UNITS), np.float32), 0
    for step, width in enumerate(words.widths):
        rows = np.empty(count, np.int64)
        for n in range(count):
            rows[n] = windows[tokens[n], step]
        add_outer_products(by_hidden[first : first + width], words.values, rows, by_sums)
        first += width
    add_outer_products(by_hidden[first:], extra, tokens, by_sums)
    return by_hidden, by_output, tokens, by_sums[:count]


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
                    row = _bucket(features[windows[t, step], c], step)
                    squares[row] += square
                    size = rate / np.sqrt(squares[row])
                    for j in (0, HALF):
                        moved = load(embeddings, row, j) - load(slopes, t, j) * size
                        store(embeddings, row, j, moved)


@kernel
def adam(
    weights: Floats32, gradient: Floats32, mean: Floats32, square: Floats32, rate: float
) -> None:
    """Take an Adam step on flat arrays. The tiny terms keep the averages from going subnormal."""
    for i in range(len(weights)):
        g = gradient[i]
        mean[i] = np.float32(0.9) * mean[i] + np.float32(0.1) * g + np.float32(1e-20)
        square[i] = np.float32(0.99) * square[i] + np.float32(0.01) * g * g + np.float32(1e-12)
        weights[i] -= np.float32(rate) * mean[i] / (np.sqrt(square[i]) + np.float32(1e-4))


@kernel
def _add_embeddings(
    sums: Floats32, features: Ints, rows: Ints, embeddings: Floats32, step: int
) -> None:
    for n in range(len(rows) if _FEATURES_READ[step] else 0):
        for c in range(_FEATURES_READ[step]):
            ahead = _bucket(features[rows[min(n + 3, len(rows) - 1)], c], step)
            for unit in range(0, UNITS + 1, LINE):
                simd.prefetch(embeddings, ahead * UNITS + unit)
        left, right = load(sums, n, 0), load(sums, n, HALF)
        for c in range(_FEATURES_READ[step]):
            if features[rows[n], c] >= 0:
                row = _bucket(features[rows[n], c], step)
                left, right = left + load(embeddings, row, 0), right + load(embeddings, row, HALF)
        _set(sums, n, left, right)


@kernel
def _add_scores(sums: Floats32, output: Floats32, bias: Floats32, unary: Floats) -> None:
    """unary += relu(sums) @ output + bias."""
    n_tags, scores = len(bias), np.empty((1, HALF), np.float32)
    for first in range(0, n_tags, HALF):
        for t in range(len(unary)):
            block = simd.filled(sums, 0.0)
            for half in (0, HALF):
                bits = simd.at_least(load(sums, t, half), _NOTHING)
                while bits:
                    unit, bits = np.uint64(half + lowest_bit(bits)), bits & (bits - 1)
                    block += simd.load_over(output, unit, first) * sums[t, unit]
            store(scores, 0, 0, block)
            for k in range(min(HALF, n_tags - first)):
                unary[t, np.uint64(first + k)] += scores[0, k] + bias[np.uint64(first + k)]


@kernel
def _column(windows: Ints, step: int) -> Ints:
    rows = np.empty(len(windows), np.int64)
    for t in range(len(rows)):
        rows[t] = windows[t, step]
    return rows


@inlined
def _bucket(feature: int, step: int) -> int:
    return (feature + step * _STRIDE) % BUCKETS


@inlined
def _mean_square(rows: Floats32, n: int) -> float:
    left, right = load(rows, n, 0), load(rows, n, HALF)
    return simd.total(left * left + right * right) / UNITS


@inlined
def _set(sums: Floats32, n: int, left: Block, right: Block) -> None:
    store(sums, n, 0, left)
    store(sums, n, HALF, right)
