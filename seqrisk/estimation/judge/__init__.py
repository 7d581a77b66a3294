"""The judge: a second tagger that has read the new text, and errs differently from the first."""

from seqrisk.estimation.judge.estimator import JudgeEstimator, from_archive
from seqrisk.estimation.judge.fitting import fit, fit_each, has_words
from seqrisk.estimation.judge.review import Review

__all__ = ["JudgeEstimator", "Review", "fit", "fit_each", "from_archive", "has_words"]
