"""Intervals around a share or a loss, from sampling noise."""

from statistics import NormalDist

from seqrisk.estimation.result import Metric


def wilson_interval(value: float, trials: float, level: float) -> Metric:
    """Return Wilson's interval. It stays within 0 to 1, and has a width even at either end."""
    z = normal_quantile(level)
    centre = (trials * value + z**2 / 2) / (trials + z**2)
    margin = z * (trials * value * (1 - value) + z**2 / 4) ** 0.5 / (trials + z**2)
    low, high = max(0.0, float(centre - margin)), min(1.0, float(centre + margin))
    return Metric(value, min(low, value), max(high, value))


def positive_interval(value: float, deviation: float, level: float) -> Metric:
    """Return the normal interval, cut off at 0."""
    margin = normal_quantile(level) * deviation
    return Metric(value, max(0.0, value - margin), value + margin)


def normal_quantile(level: float) -> float:
    return NormalDist().inv_cdf((1 + level) / 2)
