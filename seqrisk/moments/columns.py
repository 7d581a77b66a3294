"""Views given as sets of columns of one matrix."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from seqrisk._base.errors import InputError
from seqrisk._base.types import Columns, Ints, Matrix


def as_matrix(inputs: ArrayLike) -> Matrix:
    """Return a finite floating-point (N, D) array, dense or CSR."""
    matrix = sparse.csr_array(inputs) if sparse.issparse(inputs) else np.asarray(inputs)
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf" or 0 in matrix.shape:
        raise InputError(
            f"the inputs have shape {matrix.shape} and type {matrix.dtype}; give a matrix of "
            "numbers with one row per example."
        )
    if not np.isfinite(matrix.data if sparse.issparse(matrix) else matrix).all():
        raise InputError("the inputs hold NaN or infinite values; impute or remove them.")
    return matrix if matrix.dtype == np.float32 else matrix.astype(np.float64, copy=False)


def split_columns(views: Sequence[Columns], n_columns: int) -> list[Ints]:
    """Return each view's column indices, checking that every column is in exactly one view."""
    try:
        indices: list[Ints] = [np.arange(n_columns)[view] for view in views]
    except (IndexError, TypeError) as error:
        raise InputError(f"views must select among the {n_columns} columns: {error}.") from error
    if len(indices) < 3 or any(view.ndim != 1 or not view.size for view in indices):
        raise InputError("give three or more views, each a non-empty slice or list of columns.")
    uses = np.bincount(np.concatenate(indices), minlength=n_columns)
    if (uses != 1).any():
        column = np.flatnonzero(uses != 1)[0]
        raise InputError(f"column {column} is in {uses[column]} views; put each in exactly one.")
    return indices
