"""The inner loops of the judge's network. Matrix products are left to BLAS."""

import numpy as np

from seqrisk._base.kernel import kernel
from seqrisk._base.types import Floats32, Ints

_STRIDE = 7919  # Moves a clue to another bucket at each step of the window.


@kernel
def gather(values: Floats32, widths: Ints, windows: Ints, extra: Floats32) -> Floats32:
    """Return each token's input: the leading values of each word in its window, then `extra`."""
    inputs = np.empty((len(windows), widths.sum() + extra.shape[1]), dtype=np.float32)
    for t in range(len(windows)):
        at = 0
        for step in range(len(widths)):
            _copy(inputs[t, at : at + widths[step]], values[windows[t, step]])
            at += widths[step]
        _copy(inputs[t, at:], extra[t])
    return inputs


@kernel
def add_rows(total: Floats32, table: Floats32, rows: Ints) -> None:
    """total += table[rows], without the temporary."""
    for t in range(len(rows)):
        _add(total[t], table[rows[t]], np.float32(1))


@kernel
def add_embeddings(total: Floats32, embeddings: Floats32, clues: Ints, step: int) -> None:
    """Add to each row the embeddings of its clues, as read at this step of the window."""
    for t in range(len(clues)):
        for clue in clues[t]:
            if clue >= 0:
                _add(total[t], embeddings[(clue + step * _STRIDE) % len(embeddings)], np.float32(1))


@kernel
def update_embeddings(
    embeddings: Floats32, squares: Floats32, gradient: Floats32, clues: Ints, step: int, rate: float
) -> None:
    """Take an AdaGrad step, with one sum of squares per embedding."""
    for t in range(len(clues)):
        square = np.float32(0)
        for d in range(gradient.shape[1]):
            square += gradient[t, d] * gradient[t, d]
        square /= gradient.shape[1]
        if square < 1e-7:  # Most tokens are already right.
            continue
        for clue in clues[t]:
            if clue >= 0:
                row = (clue + step * _STRIDE) % len(embeddings)
                squares[row] += square
                _add(embeddings[row], gradient[t], np.float32(-rate / np.sqrt(squares[row])))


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
def _add(total: Floats32, row: Floats32, factor: np.float32) -> None:
    for d in range(len(total)):
        total[d] += factor * row[d]


@kernel
def _copy(target: Floats32, source: Floats32) -> None:
    for d in range(len(target)):
        target[d] = source[d]
