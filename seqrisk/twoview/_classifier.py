"""What the estimators share: partly labelled input, views as columns, prediction by product."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from seqrisk._base.errors import InputError
from seqrisk._base.types import Columns, Floats, Ints, Matrix
from seqrisk.twoview.posteriors import as_prior, combine_views, correct_prior

UNLABELLED = -1


class Posterior(Protocol):
    def predict_proba(self, features: Matrix, /) -> Floats: ...


@dataclass(frozen=True, slots=True, eq=False)
class PriorCorrected:
    """A classifier whose posteriors are moved from its training frequencies to the prior."""

    classifier: Posterior
    frequencies: Ints  # (K,) examples of each class in its training set
    prior: Floats  # (K,)

    def predict_proba(self, features: Matrix, /) -> Floats:
        return correct_prior(self.classifier.predict_proba(features), self.frequencies, self.prior)


class ViewClassifier(ClassifierMixin, BaseEstimator, ABC):
    """One posterior per view, multiplied. Subclasses say how the posteriors are learned.

    Attributes:
        classes_: (K,) the labels seen, in the order of `predict_proba`'s columns.
        class_prior_: (K,) their assumed frequencies.
        views_: each view's column indices.
        estimators_: for each view, an object whose `predict_proba` takes that view's columns.
    """

    estimator: Any
    views: Sequence[Columns] | None
    class_prior: ArrayLike | None

    def fit(self, X: Matrix, y: ArrayLike) -> Self:
        """Learn from (N, D) features, dense or sparse, and (N,) labels; -1 means unlabelled."""
        X, targets = validate_data(self, X, y, accept_sparse="csr")
        self.classes_, labels = _encode(targets)
        counts = np.bincount(labels[labels != UNLABELLED])
        prior = counts if self.class_prior is None else self.class_prior
        self.class_prior_ = as_prior(prior, len(self.classes_))
        self.views_ = self._columns(X.shape[1])
        self.estimators_ = self._learn([X[:, columns] for columns in self.views_], labels)
        return self

    def predict_proba(self, X: Matrix) -> Floats:
        """Return (N, K) posteriors given all views."""
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", reset=False)
        views = zip(self.estimators_, self.views_, strict=True)
        posteriors = [model.predict_proba(X[:, columns]) for model, columns in views]
        return combine_views(posteriors, self.class_prior_)

    def predict(self, X: Matrix) -> NDArray[Any]:
        """Return (N,) the most probable labels."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _columns(self, n_features: int) -> list[Ints]:
        return _two_views(self.views, n_features)

    @abstractmethod
    def _learn(self, views: Sequence[Matrix], labels: Ints) -> Sequence[Posterior]: ...

    def _supervised(self, view: Matrix, labels: Ints) -> Posterior:
        """Fit a copy of the base classifier to the rows that have a label."""
        base = LogisticRegression(max_iter=1000) if self.estimator is None else self.estimator
        if not hasattr(base, "predict_proba"):
            raise InputError(f"{base} has no predict_proba; wrap it in CalibratedClassifierCV.")
        rows = np.flatnonzero(labels != UNLABELLED)
        classifier = clone(base).fit(view[rows], labels[rows])
        return PriorCorrected(classifier, np.bincount(labels[rows]), self.class_prior_)


def _two_views(views: Sequence[Columns] | None, n_features: int) -> list[Ints]:
    """Return the column indices of two views, by default the left and the right half."""
    middle = (n_features + 1) // 2
    selections = (slice(middle), slice(middle, None)) if views is None else views
    try:
        indices: list[Ints] = [np.arange(n_features)[view] for view in selections]
    except (IndexError, TypeError) as error:
        raise InputError(f"views must select among X's {n_features} columns: {error}.") from error
    if len(indices) != 2 or any(view.ndim != 1 or not view.size for view in indices):
        raise InputError(
            f"X has {n_features} feature(s), and views must be two non-empty selections of them, "
            "such as (slice(0, 10), slice(10, None))."
        )
    return indices


def check_rounds(rounds: int) -> None:
    if rounds < 1:
        raise InputError(f"rounds is {rounds}; it must be at least 1.")


def _encode(targets: NDArray[Any]) -> tuple[NDArray[Any], Ints]:
    if targets.dtype.kind == "U" and (targets == str(UNLABELLED)).any():
        raise InputError("y holds the string '-1'; use dtype=object to mix names with -1.")
    known = targets != UNLABELLED
    check_classification_targets(targets[known])
    labels = np.full(len(targets), UNLABELLED)
    classes, labels[known] = np.unique(targets[known], return_inverse=True)
    if len(classes) < 2:
        raise InputError(
            f"y has labels of {len(classes)} class(es), -1 meaning unlabelled; "
            "label at least one example of every class."
        )
    return classes, labels
