"""Choose the method for the user, and say why."""

from typing import Any

from seqrisk.estimation import baselines
from seqrisk.estimation.method import Estimator, Evidence


def choose(evidence: Evidence) -> tuple[Estimator[Any], str]:
    if evidence.dev is None:
        return baselines.fit_confidence(evidence), "Without --dev, only confidence is left."
    return baselines.fit_atc(evidence), "ATC is the most accurate baseline."
