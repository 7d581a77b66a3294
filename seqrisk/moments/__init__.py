"""Arrays in, arrays out: risk and learning from three conditionally independent views."""

from seqrisk.moments.calibration import calibrated_views
from seqrisk.moments.columns import view_scores
from seqrisk.moments.decomposition import MomentFit, conditional_means, decompose
from seqrisk.moments.gradients import Objective, ViewNetworks, learn_by_gradients
from seqrisk.moments.linear import LinearFit, LinearModel, learn_linear
from seqrisk.moments.losses import ProductRisk, exponential_risk, hinge_risk, product_risk
from seqrisk.moments.mediator import (
    MediatedRisk,
    RankChoice,
    choose_rank,
    extend_views,
    mediated_risk,
)
from seqrisk.moments.risk import RiskEstimate, three_view_risk
from seqrisk.moments.statistics import Moments, accumulate
from seqrisk.moments.targets import Targets, estimate_targets
from seqrisk.moments.voters import VoterEstimate, dawid_skene

__all__ = [
    "LinearFit",
    "LinearModel",
    "MediatedRisk",
    "MomentFit",
    "Moments",
    "Objective",
    "ProductRisk",
    "RankChoice",
    "RiskEstimate",
    "Targets",
    "ViewNetworks",
    "VoterEstimate",
    "accumulate",
    "calibrated_views",
    "choose_rank",
    "conditional_means",
    "dawid_skene",
    "decompose",
    "estimate_targets",
    "exponential_risk",
    "extend_views",
    "hinge_risk",
    "learn_by_gradients",
    "learn_linear",
    "mediated_risk",
    "product_risk",
    "three_view_risk",
    "view_scores",
]
