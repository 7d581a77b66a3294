"""Intervals around label-free estimates: sampling noise, dev's noise and the method's own error."""

from dataclasses import dataclass
from statistics import NormalDist

from seqrisk.estimation.result import Metric


@dataclass(frozen=True, slots=True)
class ErrorModel:
    """The standard deviation of a method's own error: floor + growth |estimate - anchor|.

    The anchor is the value on the old text, so the error grows as the new text moves away.
    """

    floor: float
    growth: float

    def deviation(self, value: float, anchor: float) -> float:
        return self.floor + self.growth * abs(value - anchor)


def share_interval(value: float, deviation: float, trials: float, level: float) -> Metric:
    """Return Wilson's interval for `trials` draws, widened by an independent `deviation`."""
    z = NormalDist().inv_cdf((1 + level) / 2)
    centre = (trials * value + z**2 / 2) / (trials + z**2)
    margin = z * (trials * value * (1 - value) + z**2 / 4) ** 0.5 / (trials + z**2)
    below = ((value - centre + margin) ** 2 + (z * deviation) ** 2) ** 0.5
    above = ((centre + margin - value) ** 2 + (z * deviation) ** 2) ** 0.5
    return Metric(value, max(0.0, value - below), min(1.0, value + above))


def positive_interval(value: float, deviation: float, level: float) -> Metric:
    margin = NormalDist().inv_cdf((1 + level) / 2) * deviation
    return Metric(value, max(0.0, value - margin), value + margin)
