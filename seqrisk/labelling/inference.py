"""Prediction-powered estimates from a sample with known probabilities. Arrays in, arrays out.

With f the forecast of an item's counts, y the labelled counts and w = 1 / probability,

    total = sum_text (f + x . beta) + sum_sample w (y - f - x . beta)

is unbiased for any f and any fixed beta. The covariates x are parts of f, so fitting beta tunes how
far the forecast is believed, as PPI++ does (Angelopoulos, Duchi and Zrnic 2023).

Leading axes are independent samples. A row of weight 0 is padding.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from seqrisk._base.types import Floats
from seqrisk.corpus.metrics import Counts

_RIDGE = 30.0  # The forecast's slope of 1 is believed as much as this many items.
_FREE = 0.1  # Its level hardly at all.
_PSEUDO_ERRORS = 0.25  # Imagined labels that contradict the forecast, so that no variance is 0.
_ENTITY_TOKENS = 4  # A wrong entity costs several tags at once, and long ones matter most.


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """n labelled items. The last axis of the counts holds the six fields of `Counts`."""

    observed: Floats  # (..., n, 6)
    expected: Floats  # (..., n, 6)
    probability: Floats  # (..., n) of being drawn and answered
    weight: Floats  # (..., n) 1 / probability, times its round's share if there are several
    certain: Floats | float = 0.0  # (..., n) further weight, where a later round took it as known


@dataclass(frozen=True, slots=True, eq=False)
class Correction:
    """The estimated counts of the whole text, and each item's part in their error."""

    sample: Sample
    total: Floats  # (..., 6)
    influence: Floats  # (..., n, 6); its sum of squares estimates the variance

    def interval(self, metric: str, level: float) -> tuple[Floats, Floats, Floats]:
        """Return the value, and the bounds of the m for which, as in Wilson's interval,

            (m - value)^2 <= t^2 (variance + step (1 - 2 value) (m - value)).

        t is Student's quantile, and `step` is how far one changed label moves the value. The last
        term allows for errors that a lucky sample missed, and that would have added variance.
        """
        value = np.clip(_metric(metric, self.total), 0, 1)
        step, square = self._steps(metric)
        variance = (self._errors(metric) ** 2).sum(axis=-1) + _PSEUDO_ERRORS * square
        t = self._quantile(level)
        shift = t**2 * step * (1 - 2 * value) / 2
        margin = np.sqrt(t**2 * variance + shift**2)
        # Whatever the forecast says, a sample without an error cannot rule out that there is none.
        seen = _metric(metric, self.sample.observed.sum(axis=-2))
        low, high = np.maximum(value + shift - margin, 0), np.minimum(value + shift + margin, 1)
        return value, np.where(seen == 0, 0, low), np.where(seen == 1, 1, high)

    def without(self, counts: Floats) -> "Correction":
        """Return the correction for the text less some items, whose (..., 6) counts are known."""
        return replace(self, total=np.maximum(self.total - counts, 0))

    def with_wrong(self, entities: int) -> "Correction":
        """Return the correction with so many more wrong entities, which no sample could meet."""
        return self.without(-entities * np.eye(6)[2])

    def _errors(self, metric: str) -> Floats:
        return (self.influence @ _gradient(metric, self.total)[..., None])[..., 0]

    def _quantile(self, level: float) -> Floats:
        items = (self.sample.weight > 0).sum(axis=-1)
        return stdtrit(np.maximum(items - 1, 1), (1 + level) / 2)

    def _steps(self, metric: str) -> tuple[Floats, Floats]:
        """Return the mean and the mean square of the step that one changed label would cause."""
        sample, total = self.sample, _fields(self.total)
        trials = {
            "accuracy": total.tokens / np.where(total.predicted + total.gold, _ENTITY_TOKENS, 1),
            "precision": total.predicted,
            "recall": total.gold,
            "f1": (total.predicted + total.gold) / 2,
        }[metric]
        step = sample.weight * np.sqrt(1 - sample.probability) / np.maximum(trials, 1)[..., None]
        seen = _fields(sample.observed)
        exposure = (seen.predicted if metric == "precision" else seen.tokens) + 1e-9
        share = exposure * (sample.weight > 0)
        share /= share.sum(axis=-1, keepdims=True)
        return (share * step).sum(axis=-1), (share * step * step).sum(axis=-1)


def correct(sample: Sample, expected_total: Floats) -> Correction:
    """Correct (6,) the forecast's sum over the whole text with the labelled sample."""
    x, ridge = _covariates(sample.expected, expected_total)
    x_total, _ = _covariates(expected_total, expected_total)
    weight, error = sample.weight[..., None], sample.observed - sample.expected
    left_to_chance = 1 - sample.probability[..., None]

    # Ridge regression, weighted so that beta = solver' (y - f) minimises the total's variance.
    weighted = weight * weight * left_to_chance * x
    gram, items = x.mT @ weighted, (weight > 0).sum(axis=-2, keepdims=True)
    solver = weighted @ np.linalg.inv(gram + np.eye(len(ridge)) * (gram * ridge / items + 1e-9))
    certain = np.asarray(sample.certain)[..., None]
    unsampled = x_total - ((weight + certain) * x).sum(axis=-2)
    calibrated = weight + solver @ unsampled[..., None]
    total = expected_total + ((calibrated + certain) * error).sum(axis=-2)

    # An item's residual as if beta had been fitted without it, as in the jackknife.
    leverage = (solver * x).sum(axis=-1, keepdims=True)
    residual = (error - x @ (solver.mT @ error)) / (1 - leverage)
    return Correction(sample, np.maximum(total, 0), calibrated * np.sqrt(left_to_chance) * residual)


def correct_class(
    sample: Sample, observed: Counts, expected: Floats, whole: Floats, expected_total: Floats
) -> Correction:
    """Correct the forecast for one entity type or tag, from the items of a sample.

    Args:
        observed: its entity counts in each item.
        expected: (..., n, 4) its predicted, right, true and found entities there, as forecast.
        whole: (6,) the forecast of all counts for the text, and `expected_total` (4,) of its own.
    """

    def with_tokens(counts: Floats, *own: Floats) -> Floats:
        return np.stack([counts[..., 0], 0 * counts[..., 0], *own], axis=-1)

    own = observed.predicted, observed.right, observed.gold, observed.found
    sample = replace(
        sample,
        observed=with_tokens(sample.observed, *own),
        expected=with_tokens(sample.expected, *np.moveaxis(expected, -1, 0)),
    )
    return correct(sample, with_tokens(whole, *expected_total))


def difference(
    first: Correction, second: Correction, metric: str, level: float
) -> tuple[Floats, Floats, Floats]:
    """Return the first tagger's metric less the second's, with bounds, from the same sample.

    Each item's parts in the two errors are subtracted, so what the taggers share cancels.
    """
    value = np.clip(_metric(metric, first.total), 0, 1) - np.clip(
        _metric(metric, second.total), 0, 1
    )
    errors = first._errors(metric) - second._errors(metric)
    square = first._steps(metric)[1] + second._steps(metric)[1]
    margin = first._quantile(level) * np.sqrt((errors**2).sum(axis=-1) + _PSEUDO_ERRORS * square)
    return value, np.maximum(value - margin, -1), np.minimum(value + margin, 1)


def _covariates(expected: Floats, expected_total: Floats) -> tuple[Floats, Floats]:
    """Return (..., C) sizes, and forecasts less their text-wide rate; and (C,) each one's ridge."""
    f, whole = _fields(expected), _fields(expected_total)
    columns = [(f.tokens, _FREE), (f.correct - whole.accuracy * f.tokens, _RIDGE)]
    if whole.predicted or whole.gold:
        missed = (whole.gold - whole.found) / max(whole.tokens, 1)
        columns += [
            (f.predicted, _FREE),
            (f.right - whole.precision * f.predicted, _RIDGE),
            (f.gold - f.found - missed * f.tokens, _RIDGE),
        ]
    values, ridges = zip(*columns, strict=True)
    return np.stack(values, axis=-1), np.array(ridges)


def _fields(counts: Floats) -> Counts:
    return Counts(*np.moveaxis(counts, -1, 0))


def _metric(name: str, total: Floats) -> Floats:
    return getattr(_fields(total), name)


def _gradient(name: str, total: Floats) -> Floats:
    """Return (..., 6) the metric's slope in each count, by finite differences."""
    base = total[..., None, :] + 1e-3
    return (_metric(name, base + 1e-6 * np.eye(6)) - _metric(name, base)) / 1e-6
