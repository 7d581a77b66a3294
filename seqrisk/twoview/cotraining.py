"""Learning from confident guesses: the other view's (co-training) or one's own (self-training)."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from seqrisk._base.errors import InputError
from seqrisk._base.types import Columns, Floats, Ints, Matrix
from seqrisk.twoview.product import (
    UNLABELLED,
    Classifier,
    ViewClassifier,
    check_rounds,
)


class CoTraining(ViewClassifier):
    """Let each view label its most confident examples for the other.

    If the views are independent given the label, one view's choice is, class by class, an
    unbiased sample for the other. Neither view needs to determine the label. The choice does skew
    the class frequencies, so each classifier's posteriors are corrected back to the prior.

    Args:
        estimator: any classifier with `predict_proba`; logistic regression by default.
        views: two selections of columns (slices, indices or masks); by default the two halves.
        rounds: how often both classifiers are retrained, each time on more and fresh guesses.
        share: the part of the unlabelled rows that the last round labels.
        class_prior: (K,) class frequencies; by default those of the labelled rows.
    """

    def __init__(
        self,
        estimator: Any = None,
        views: Sequence[Columns] | None = None,
        *,
        rounds: int = 10,
        share: float = 0.8,
        class_prior: ArrayLike | None = None,
    ) -> None:
        self.estimator = estimator
        self.views = views
        self.rounds = rounds
        self.share = share
        self.class_prior = class_prior

    def _learn(self, views: Sequence[Matrix], labels: Ints) -> Sequence[Classifier]:
        return _teach(self._supervised, views, labels, self.rounds, self.share)


class SelfTraining(ViewClassifier):
    """Retrain one classifier on its own confident guesses: co-training with one view duplicated.

    That view is not independent of itself, so the guesses repeat the classifier's bias. This is
    the baseline for `CoTraining`, and takes the same arguments except `views`.
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        rounds: int = 10,
        share: float = 0.8,
        class_prior: ArrayLike | None = None,
    ) -> None:
        self.estimator = estimator
        self.rounds = rounds
        self.share = share
        self.class_prior = class_prior

    def _columns(self, n_features: int) -> list[Ints]:
        return [np.arange(n_features)]

    def _learn(self, views: Sequence[Matrix], labels: Ints) -> Sequence[Classifier]:
        return _teach(self._supervised, views, labels, self.rounds, self.share)


def _teach(
    fit: Callable[[Matrix, Ints], Classifier],
    views: Sequence[Matrix],
    labels: Ints,
    rounds: int,
    share: float,
) -> list[Classifier]:
    """Retrain each view's classifier on the guesses of the view before it, cyclically."""
    check_rounds(rounds)
    if not 0 < share <= 1:
        raise InputError(f"share is {share}; it must be above 0 and at most 1.")
    models = [fit(view, labels) for view in views]
    for step in range(1, rounds + 1):
        guesses = [
            _add_guesses(labels, model.predict_proba(view), share * step / rounds)
            for model, view in zip(models, views, strict=True)
        ]
        models = [fit(view, guesses[v - 1]) for v, view in enumerate(views)]
    return models


def _add_guesses(labels: Ints, posterior: Floats, share: float) -> Ints:
    """Return `labels` with the most confident `share` of the missing ones filled in."""
    missing = np.flatnonzero(labels == UNLABELLED)
    by_confidence = missing[np.argsort(-posterior[missing].max(axis=1), kind="stable")]
    chosen = by_confidence[: round(share * len(missing))]
    filled = labels.copy()
    filled[chosen] = posterior[chosen].argmax(axis=1)
    return filled
