"""Learning one view's posterior by regressing the other view's scores on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.linear_model import Ridge

from seqrisk._base.types import Columns, Floats, Ints, Matrix
from seqrisk.twoview.product import (
    Classifier,
    ViewClassifier,
    check_rounds,
)

_FLOOR = 0.01  # Times the prior. A linear solve can leave [0, 1], and no view should get a veto.


class SurrogateLearning(ViewClassifier):
    """Learn the second view's posterior from the first view's scores on every example.

    Let s be the posterior of a classifier on the first view, and mu[:, j] = E[s | y = j]. If
    E[s | y, x_2] = E[s | y] (mean independence) and mu is invertible, then
    P(y | x_2) = mu^-1 E[s | x_2]. The regression needs no labels; they only fix that linear map.

    Args:
        estimator: the first view's classifier; logistic regression by default.
        views: two selections of columns (slices, indices or masks); by default the two halves.
        regressor: any multi-output regressor that does not memorise its rows; ridge by default.
        class_prior: (K,) class frequencies; by default those of the labelled rows.
    """

    def __init__(
        self,
        estimator: Any = None,
        views: Sequence[Columns] | None = None,
        *,
        regressor: Any = None,
        class_prior: ArrayLike | None = None,
    ) -> None:
        self.estimator = estimator
        self.views = views
        self.regressor = regressor
        self.class_prior = class_prior

    def _learn(self, views: Sequence[Matrix], labels: Ints) -> Sequence[Classifier]:
        first = self._supervised(views[0], labels)
        return first, self._regress(first.predict_proba(views[0]), views[1], labels)

    def _regress(self, scores: Floats, view: Matrix, labels: Ints) -> Classifier:
        regressor = clone(Ridge() if self.regressor is None else self.regressor).fit(view, scores)
        return _Unmixed.fit(regressor, view, labels, self.class_prior_)


class CoEM(SurrogateLearning):
    """Surrogate learning in turns: each view's posteriors are the other's regression targets.

    It takes the arguments of `SurrogateLearning`, and `rounds`, the turns that each view gets.
    Its last linear map comes from the labelled rows alone, so with many classes and two or three
    labels each, prefer `CoTraining`.
    """

    def __init__(
        self,
        estimator: Any = None,
        views: Sequence[Columns] | None = None,
        *,
        regressor: Any = None,
        rounds: int = 10,
        class_prior: ArrayLike | None = None,
    ) -> None:
        super().__init__(estimator, views, regressor=regressor, class_prior=class_prior)
        self.rounds = rounds

    def _learn(self, views: Sequence[Matrix], labels: Ints) -> Sequence[Classifier]:
        check_rounds(self.rounds)
        first = self._supervised(views[0], labels)
        for _ in range(self.rounds):
            second = self._regress(first.predict_proba(views[0]), views[1], labels)
            first = self._regress(second.predict_proba(views[1]), views[0], labels)
        return first, second


@dataclass(frozen=True, slots=True, eq=False)
class _Unmixed:
    """P(y | x) = mu^-1 g(x), where g(x) = E[s | x].

    Inverting a mu estimated from a few labels would amplify their noise. But a posterior that is
    linear in g is also the least-squares regression of the label on g,

        P(y = j | x) = pi_j + pi_j (E[g | y = j] - E[g])' Cov(g)^+ (g(x) - E[g]),

    and there the matrix to invert comes from all rows, labelled or not.
    """

    regressor: Any
    centre: Floats  # (K,) E[g]
    slope: Floats  # (K, K)
    prior: Floats  # (K,)

    @classmethod
    def fit(cls, regressor: Any, view: Matrix, labels: Ints, prior: Floats) -> "_Unmixed":
        fitted = regressor.predict(view)
        means = np.stack([fitted[labels == j].mean(axis=0) for j in range(len(prior))], axis=1)
        contrasts = (means - (means @ prior)[:, None]) * prior
        precision = np.linalg.pinv(np.cov(fitted.T), rtol=1e-6, hermitian=True)
        return cls(regressor, fitted.mean(axis=0), precision @ contrasts, prior)

    def predict_proba(self, features: Matrix, /) -> Floats:
        linear = self.prior + (self.regressor.predict(features) - self.centre) @ self.slope
        posterior = np.maximum(linear, _FLOOR * self.prior)
        return posterior / posterior.sum(axis=1, keepdims=True)
