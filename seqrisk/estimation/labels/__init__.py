"""A few labels: choose them, read them back, and turn them into a valid interval."""

from seqrisk.estimation.labels.estimator import estimate
from seqrisk.estimation.labels.given import Labels
from seqrisk.estimation.labels.reading import read
from seqrisk.estimation.labels.request import Request
from seqrisk.estimation.labels.selection import sample

__all__ = ["Labels", "Request", "estimate", "read", "sample"]
