"""A few labels: choose them, read them back, and turn them into a valid interval.

asking     design, selection -> items -> request -> sheets, label_studio, labelling_page
reading    reading -> answered, lookup -> given
inferring  rounds, forecast -> inference -> estimator, with checks
"""

from seqrisk.labelling.estimator import Graded
from seqrisk.labelling.given import Labels, Learned
from seqrisk.labelling.reading import read, read_labels
from seqrisk.labelling.request import Request
from seqrisk.labelling.rounds import Rounds, hold_out

__all__ = [
    "Graded",
    "Labels",
    "Learned",
    "Request",
    "Rounds",
    "hold_out",
    "read",
    "read_labels",
]
