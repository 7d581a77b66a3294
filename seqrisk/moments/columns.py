"""Views given as sets of columns of one matrix, and fitted classifiers' scores for each."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from seqrisk._base.errors import InputError
from seqrisk._base.types import Columns, Floats, Ints, Matrix

_LEAST_PROBABILITY = 1e-12
_TOLERANCE = 1e-4  # Relative to the largest score; single precision must pass.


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


def view_scores(model: Any, inputs: Any, views: Sequence[Columns]) -> list[Floats]:
    """Return each view's (N, K) scores, which add up to the model's. Column j is `classes_[j]`.

    Scores are `decision_function`, or else log probabilities. A binary margin m becomes
    (-m / 2, m / 2), so their softmax is always the model's posterior, if it has one of that form.

    Args:
        model: a list with one classifier per view, each fitted on that view's columns; or one
            classifier over all columns whose scores add over views, as those of linear models
            and naive Bayes do, also behind column-wise scaling. That is checked.
        inputs: (N, D) an array, sparse matrix or data frame.
        views: three or more sets of column positions that partition the columns.
    """
    matrix = as_matrix(inputs)
    columns = split_columns(views, matrix.shape[1])
    table = inputs if hasattr(inputs, "iloc") else matrix  # A data frame keeps its column names.
    if not isinstance(model, list | tuple):
        return _split(model, table, columns)
    if len(model) != len(columns):
        raise InputError(f"there are {len(model)} classifiers for {len(columns)} views; pair them.")
    by_position = getattr(table, "iloc", table)
    scores = [_scores(one, by_position[:, c]) for one, c in zip(model, columns, strict=True)]
    if len({tuple(getattr(one, "classes_", ())) for one in model}) > 1:
        raise InputError("the classifiers have different classes_; fit them on the same labels.")
    return scores


def _split(model: Any, table: Any, columns: Sequence[Ints]) -> list[Floats]:
    """Score each view with the others zeroed, and share out the score of the empty input."""

    def keeping(kept: Ints | slice) -> Floats:
        mask = np.zeros(table.shape[1], dtype=bool)
        mask[kept] = True
        return _scores(
            model, table.multiply(mask).tocsr() if sparse.issparse(table) else table * mask
        )

    total, empty = keeping(slice(None)), keeping(slice(0))
    scores = [keeping(view) - empty * (1 - 1 / len(columns)) for view in columns]
    if not np.abs(sum(scores) - total).max() <= _TOLERANCE * (1 + np.abs(total).max()):
        raise InputError(
            f"the scores of this {type(model).__name__} do not add up over the views; fit one "
            "classifier per view and give the list."
        )
    return scores


def _scores(classifier: Any, table: Any) -> Floats:
    if hasattr(classifier, "decision_function"):
        scores = np.asarray(classifier.decision_function(table), dtype=np.float64)
        return np.outer(scores, [-0.5, 0.5]) if scores.ndim == 1 else scores
    if not hasattr(classifier, "predict_proba"):
        raise InputError(
            f"a {type(classifier).__name__} has neither decision_function nor predict_proba; "
            "for bare predictions, use dawid_skene."
        )
    with np.errstate(divide="ignore"):
        if hasattr(classifier, "predict_log_proba"):
            logs = classifier.predict_log_proba(table)
        else:
            logs = np.log(classifier.predict_proba(table))
    floor = logs.min(where=np.isfinite(logs), initial=np.log(_LEAST_PROBABILITY))
    logs = np.maximum(logs, floor, dtype=np.float64)  # A probability of 0 needs a finite score.
    return logs - logs.mean(axis=1, keepdims=True)
