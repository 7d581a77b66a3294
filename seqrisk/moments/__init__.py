"""Arrays in, arrays out: risk and learning from three conditionally independent views."""

from seqrisk.moments.conditional import conditional_means, stand_in
from seqrisk.moments.decomposition import MomentFit, decompose
from seqrisk.moments.matching import Matching, match
from seqrisk.moments.risk import RiskEstimate, three_view_risk
from seqrisk.moments.statistics import Moments, accumulate, merge_views

__all__ = [
    "Matching",
    "MomentFit",
    "Moments",
    "RiskEstimate",
    "accumulate",
    "conditional_means",
    "decompose",
    "match",
    "merge_views",
    "stand_in",
    "three_view_risk",
]
