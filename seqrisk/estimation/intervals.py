"""Intervals around a share or a loss, from sampling noise and a method's own error."""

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


def wilson_interval(value: float, trials: float, level: float) -> Metric:
    """Return Wilson's interval. It stays within 0 to 1, and has a width even at either end."""
    centre, margin = _wilson(value, trials, _quantile(level))
    low, high = max(0.0, float(centre - margin)), min(1.0, float(centre + margin))
    return Metric(value, min(low, value), max(high, value))


def share_interval(value: float, deviation: float, trials: float, level: float) -> Metric:
    """Return Wilson's interval for `trials` draws, widened by an independent `deviation`."""
    z = _quantile(level)
    centre, margin = _wilson(value, trials, z)
    below = ((value - centre + margin) ** 2 + (z * deviation) ** 2) ** 0.5
    above = ((centre + margin - value) ** 2 + (z * deviation) ** 2) ** 0.5
    return Metric(value, max(0.0, value - below), min(1.0, value + above))


def positive_interval(value: float, deviation: float, level: float) -> Metric:
    """Return the normal interval, cut off at 0."""
    margin = _quantile(level) * deviation
    return Metric(value, max(0.0, value - margin), value + margin)


def _wilson(value: float, trials: float, z: float) -> tuple[float, float]:
    centre = (trials * value + z**2 / 2) / (trials + z**2)
    return centre, z * (trials * value * (1 - value) + z**2 / 4) ** 0.5 / (trials + z**2)


def _quantile(level: float) -> float:
    return NormalDist().inv_cdf((1 + level) / 2)
