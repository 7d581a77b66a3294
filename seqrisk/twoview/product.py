"""The supervised two-view classifier."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from seqrisk._base.types import Columns, Ints, Matrix
from seqrisk.twoview._classifier import Posterior, ViewClassifier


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

    def _learn(self, views: Sequence[Matrix], labels: Ints) -> Sequence[Posterior]:
        return [self._supervised(view, labels) for view in views]
