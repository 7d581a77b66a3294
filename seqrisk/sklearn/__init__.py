"""seqrisk for scikit-learn: sklearn-crfsuite's estimator, and a scorer that needs no new labels."""

from seqrisk.sklearn.estimator import CRF
from seqrisk.sklearn.scorer import label_free_scorer

__all__ = ["CRF", "label_free_scorer"]
