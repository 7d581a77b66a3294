"""A few labels: choose them, read them back, and turn them into a valid interval.

asking     design, selection -> items, codes -> request -> sheets, label_studio, labelling_page
reading    reading -> answered, typed_tags, plain_sample, lookup -> given
inferring  rounds, forecast -> inference -> estimator, with checks and patterns
"""

from seqrisk.estimation.labels.estimator import Graded, estimate
from seqrisk.estimation.labels.given import Labels, Learned
from seqrisk.estimation.labels.reading import read
from seqrisk.estimation.labels.request import Request
from seqrisk.estimation.labels.rounds import Rounds, hold_out
from seqrisk.estimation.labels.selection import sample

__all__ = [
    "Graded",
    "Labels",
    "Learned",
    "Request",
    "Rounds",
    "estimate",
    "hold_out",
    "read",
    "sample",
]
