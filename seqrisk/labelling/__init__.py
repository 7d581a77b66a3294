"""A few labels: choose them, read them back, and turn them into a valid interval.

asking     design, selection -> items -> request -> sheets, label_studio, page
reading    reading -> answers, lookup -> labels
inferring  rounds, forecast -> inference -> grading, with checks, patterns and review
acting     policy/, correcting
"""

from seqrisk.labelling.grading import Graded
from seqrisk.labelling.labels import Labels
from seqrisk.labelling.reading import read_labels
from seqrisk.labelling.request import Request
from seqrisk.labelling.rounds import Rounds, hold_out

__all__ = [
    "Graded",
    "Labels",
    "Request",
    "Rounds",
    "hold_out",
    "read_labels",
]
