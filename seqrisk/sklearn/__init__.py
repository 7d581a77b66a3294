"""seqrisk for scikit-learn: sklearn-crfsuite's estimator, and a scorer that needs no new labels."""

from seqrisk.sklearn.estimator import CRF

__all__ = ["CRF"]
