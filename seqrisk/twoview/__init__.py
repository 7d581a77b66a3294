"""Semi-supervised learning from two conditionally independent views.

The estimators follow scikit-learn's conventions: `fit(X, y)`, with -1 in y for "unlabelled".
"""

from seqrisk.twoview.cotraining import CoTraining, SelfTraining
from seqrisk.twoview.product import ViewProduct, combine_views, correct_prior
from seqrisk.twoview.surrogate import CoEM, SurrogateLearning

__all__ = [
    "CoEM",
    "CoTraining",
    "SelfTraining",
    "SurrogateLearning",
    "ViewProduct",
    "combine_views",
    "correct_prior",
]
