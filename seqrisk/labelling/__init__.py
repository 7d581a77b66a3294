"""A few labels: choose them, read them back, and turn them into a valid interval.

asking     design, selection -> items, codes -> request -> sheets, label_studio, labelling_page
reading    reading -> answered, typed_tags, plain_sample, lookup -> given
inferring  rounds, forecast -> inference -> estimator, with checks and patterns
"""

from seqrisk.labelling.estimator import Graded, estimate
from seqrisk.labelling.given import Labels, Learned
from seqrisk.labelling.reading import read
from seqrisk.labelling.request import Request
from seqrisk.labelling.rounds import Rounds, hold_out
from seqrisk.labelling.selection import sample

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
