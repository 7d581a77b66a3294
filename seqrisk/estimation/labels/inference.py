"""Prediction-powered estimates from a sample with known probabilities. Arrays in, arrays out.

With f the forecast of an item's counts, y the labelled counts and w = 1 / probability,

    total = sum_text (f + x . beta) + sum_sample w (y - f - x . beta)

is unbiased for any f and any fixed beta. The covariates x are parts of f, so fitting beta tunes how
far the forecast is believed, as PPI++ does (Angelopoulos, Duchi and Zrnic 2023).

Leading axes are independent samples. A row of weight 0 is padding.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from seqrisk._base.types import Floats
from seqrisk.corpus.metrics import Counts

_RIDGE = 5.0  # The forecast is believed as much as this many items.
_SURPRISES = 0.5  # Imagined labels that contradict the forecast, so that no variance is 0.


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """n labelled items. The last axis of the counts holds the six fields of `Counts`."""

    observed: Floats  # (..., n, 6)
    expected: Floats  # (..., n, 6)
    probability: Floats  # (..., n) of being drawn and answered
    weight: Floats  # (..., n) 1 / probability, times its request's share if there are several


@dataclass(frozen=True, slots=True, eq=False)
class Correction:
    """The estimated counts of the whole text, and each item's part in their error."""

    sample: Sample
    total: Floats  # (..., 6)
    influence: Floats  # (..., n, 6); its sum of squares estimates the variance

    def interval(self, metric: str, level: float) -> tuple[Floats, Floats, Floats]:
        """Return the value, and the bounds of the set of m for which, as in Wilson's interval,

            (m - value)^2 <= t^2 (variance + slope (m - value)).

        The slope, the third cumulant over the second, allows for the rare large errors that a
        small sample may have missed. t is Student's quantile.
        """
        value = np.clip(_metric(metric, self.total), 0, 1)
        errors = (self.influence @ _gradient(metric, self.total)[..., None])[..., 0]
        square, cube = self._surprise(metric)
        squares = errors * errors
        variance = squares.sum(axis=-1) + _SURPRISES * square
        skew = (squares * errors).sum(axis=-1) + _SURPRISES * cube * (1 - 2 * value)
        items = (self.sample.weight > 0).sum(axis=-1)
        t = stdtrit(np.maximum(items - 1, 1), (1 + level) / 2)
        shift = t**2 * skew / (variance + 1e-300) / 2
        margin = np.sqrt(t**2 * variance + shift**2)
        return value, np.maximum(value + shift - margin, 0), np.minimum(value + shift + margin, 1)

    def _surprise(self, metric: str) -> tuple[Floats, Floats]:
        """Return the mean square and cube of the step that one changed label would cause."""
        sample, total = self.sample, _fields(self.total)
        trials = {
            "accuracy": total.tokens,
            "precision": total.predicted,
            "recall": total.gold,
            "f1": (total.predicted + total.gold) / 2,
        }[metric]
        step = sample.weight * np.sqrt(1 - sample.probability) / np.maximum(trials, 1)[..., None]
        seen = _fields(sample.observed)
        exposure = (seen.predicted if metric == "precision" else seen.tokens) + 1e-9
        share = exposure * (sample.weight > 0)
        share /= share.sum(axis=-1, keepdims=True)
        return (share * step * step).sum(axis=-1), (share * step * step * step).sum(axis=-1)


def correct(sample: Sample, expected_total: Floats) -> Correction:
    """Correct (6,) the forecast's sum over the whole text with the labelled sample."""
    x, x_total = _covariates(sample.expected), _covariates(expected_total)
    x, x_total = x[..., x_total > 0], x_total[x_total > 0]
    weight, surprise = sample.weight[..., None], sample.observed - sample.expected
    precision = weight * weight * (1 - sample.probability[..., None])

    gram = x.mT @ (precision * x)
    items = (weight > 0).sum(axis=-2, keepdims=True)
    ridge = np.eye(len(x_total)) * (gram * _RIDGE / items + 1e-9)
    solver = (precision * x) @ np.linalg.inv(gram + ridge)  # beta = solver' (y - f)
    unsampled = x_total - (weight * x).sum(axis=-2)
    adjustment = solver @ unsampled[..., None]
    total = expected_total + ((weight + adjustment) * surprise).sum(axis=-2)

    # An item's residual as if beta had been fitted without it, as in the jackknife.
    leverage = (solver * x).sum(axis=-1, keepdims=True)
    residual = (surprise - x @ (solver.mT @ surprise)) / np.sqrt(1 - leverage)
    influence = (weight + adjustment) * np.sqrt(1 - sample.probability[..., None]) * residual
    return Correction(sample, np.maximum(total, 0), influence)


def _covariates(expected: Floats) -> Floats:
    """Return (..., 5) tokens, wrong tags, predicted entities, wrong ones and missed ones."""
    f = _fields(expected)
    columns = f.tokens, f.tokens - f.correct, f.predicted, f.predicted - f.right, f.gold - f.found
    return np.stack(columns, axis=-1)


def _fields(counts: Floats) -> Counts:
    return Counts(*np.moveaxis(counts, -1, 0))


def _metric(name: str, total: Floats) -> Floats:
    return getattr(_fields(total), name)


def _gradient(name: str, total: Floats) -> Floats:
    """Return (..., 6) the metric's slope in each count, by finite differences."""
    base = total[..., None, :] + 1e-3
    return (_metric(name, base + 1e-6 * np.eye(6)) - _metric(name, base)) / 1e-6
