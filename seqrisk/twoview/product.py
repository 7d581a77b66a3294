"""The supervised two-view classifier, and what the others share with it: Bayes' rule on views."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from seqrisk._base.errors import InputError
from seqrisk._base.types import Columns, Floats, Ints, Matrix

_TINY = np.finfo(np.float64).tiny  # Keeps the product defined when certain views disagree.
UNLABELLED = -1


def correct_prior(posterior: ArrayLike, old: ArrayLike, new: ArrayLike) -> Floats:
    """Return P'(y | x), proportional to P(y | x) new(y) / old(y).

    This is exact when the classes' frequencies changed and P(x | y) did not.

    Args:
        posterior: (N, K) probabilities, learned where the classes had frequencies `old`.
        old: (K,) positive frequencies or counts.
        new: the same, where the posterior is wanted.
    """
    logs = _log_posterior(posterior)
    shift = np.log(as_prior(new, logs.shape[1]) / as_prior(old, logs.shape[1]))
    return softmax(logs + shift, axis=1)


def combine_views(posteriors: Sequence[ArrayLike], prior: ArrayLike) -> Floats:
    """Return P(y | x_1..x_V), proportional to prod_v P(y | x_v) / prior(y)^(V - 1).

    This is exact when the views are independent given y.

    Args:
        posteriors: (N, K) probabilities from each view alone.
        prior: (K,) the class frequencies that each of them already includes.
    """
    logs = [_log_posterior(posterior) for posterior in posteriors]
    shapes = [view.shape for view in logs]
    if len(set(shapes)) != 1:
        raise InputError(f"the posteriors have shapes {shapes}; give one (N, K) array per view.")
    repeats = (len(logs) - 1) * np.log(as_prior(prior, shapes[0][1]))
    return softmax(sum(logs) - repeats, axis=1)


def as_prior(values: ArrayLike, n_classes: int) -> Floats:
    prior = np.asarray(values, dtype=np.float64)
    if prior.shape != (n_classes,) or not (np.isfinite(prior) & (prior > 0)).all():
        raise InputError(f"a prior must be {n_classes} positive numbers, one per class: {prior}.")
    return prior / prior.sum()


class Classifier(Protocol):
    def predict_proba(self, features: Matrix, /) -> Floats: ...


@dataclass(frozen=True, slots=True, eq=False)
class PriorCorrected:
    """A classifier whose posteriors are moved from its training frequencies to the prior."""

    classifier: Classifier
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
    def _learn(self, views: Sequence[Matrix], labels: Ints) -> Sequence[Classifier]: ...

    def _supervised(self, view: Matrix, labels: Ints) -> Classifier:
        """Fit a copy of the base classifier to the rows that have a label."""
        base = LogisticRegression(max_iter=1000) if self.estimator is None else self.estimator
        if not hasattr(base, "predict_proba"):
            raise InputError(f"{base} has no predict_proba; wrap it in CalibratedClassifierCV.")
        rows = np.flatnonzero(labels != UNLABELLED)
        classifier = clone(base).fit(view[rows], labels[rows])
        return PriorCorrected(classifier, np.bincount(labels[rows]), self.class_prior_)


def check_rounds(rounds: int) -> None:
    if rounds < 1:
        raise InputError(f"rounds is {rounds}; it must be at least 1.")


class ViewProduct(ViewClassifier):
    """Fit one classifier per view, multiply their posteriors and divide by the prior once.

    Unlabelled rows are ignored.

    Args:
        estimator: any classifier with `predict_proba`; logistic regression by default.
        views: two selections of columns (slices, indices or masks); by default the two halves.
        class_prior: (K,) class frequencies; by default those of the labelled rows.
    """

    def __init__(
        self,
        estimator: Any = None,
        views: Sequence[Columns] | None = None,
        *,
        class_prior: ArrayLike | None = None,
    ) -> None:
        self.estimator = estimator
        self.views = views
        self.class_prior = class_prior

    def _learn(self, views: Sequence[Matrix], labels: Ints) -> Sequence[Classifier]:
        return [self._supervised(view, labels) for view in views]


def _log_posterior(values: ArrayLike) -> Floats:
    posterior = np.asarray(values, dtype=np.float64)
    if posterior.ndim != 2 or not (np.isfinite(posterior) & (posterior >= 0)).all():
        raise InputError("a posterior must be an (N, K) array of probabilities, not of scores.")
    return np.log(np.maximum(posterior, _TINY))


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
