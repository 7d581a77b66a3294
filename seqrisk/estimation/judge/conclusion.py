"""From expected counts to the estimate: allow for the errors that the judge cannot see."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from seqrisk._base.types import Floats
from seqrisk.corpus.metrics import Counts
from seqrisk.estimation.breakdown import odds_factor, with_odds_times
from seqrisk.estimation.intervals import ErrorModel, positive_interval, share_interval
from seqrisk.estimation.judge.findings import Expected
from seqrisk.estimation.result import Metric

TOKEN_BLIND_SPOT = 1.35
ENTITY_BLIND_SPOT = 1.3
ERROR_MODELS = {"accuracy": ErrorModel(0.003, 0.08), "f1": ErrorModel(0.03, 0.15)}


@dataclass(frozen=True, slots=True)
class Anchor:
    """The tagger's metrics on old text, where the calibration holds, and their variances."""

    values: Mapping[str, float]
    variances: Mapping[str, float]


@dataclass(frozen=True, slots=True, eq=False)
class Conclusion:
    confusion: Floats  # (K, K) [true, predicted]
    types: Counts  # Of (types,) arrays.
    counts: Counts
    loss: float  # Per token.

    @classmethod
    def of(cls, expected: Expected, tokens: int, anchor: Anchor, found: float) -> "Conclusion":
        raw = expected.counts
        accuracy = _beyond(raw.accuracy, anchor.values["accuracy"], TOKEN_BLIND_SPOT)
        confusion = _with_accuracy(expected.confusion, accuracy)
        predicted, right, gold = expected.types
        if raw.right:
            f1 = _beyond(raw.f1, anchor.values["f1"], ENTITY_BLIND_SPOT)
            right = with_odds_times(
                right, predicted, odds_factor(right, predicted, raw.right * f1 / raw.f1)
            )
        types = Counts(0, 0, predicted, right, np.maximum(gold, right * found), right * found)
        totals = (float(n.sum()) for n in (predicted, right, types.gold, types.found))
        loss = expected.loss / tokens * (1 - accuracy) / max(1 - raw.accuracy, 1e-9)
        return cls(confusion, types, Counts(raw.tokens, confusion.trace(), *totals), loss)

    def metric(self, name: str, anchor: Anchor, level: float) -> Metric:
        noise, counts = anchor.variances.get(name, 0.0), self.counts
        if name == "log_loss":
            return positive_interval(self.loss, (noise + (0.15 * self.loss) ** 2) ** 0.5, level)
        value = float(getattr(counts, name))
        own = ERROR_MODELS.get(name, ERROR_MODELS["f1"]).deviation(value, anchor.values[name])
        trials = {"accuracy": counts.tokens, "precision": counts.predicted, "recall": counts.gold}
        size = float(trials.get(name, counts.predicted + counts.gold))
        return share_interval(value, (own**2 + noise) ** 0.5, size, level)


def _beyond(value: float, anchor: float, factor: float) -> float:
    return max(value / 2, min(value, anchor + factor * (value - anchor)))


def _with_accuracy(confusion: Floats, accuracy: float) -> Floats:
    """Change the odds of error on every predicted tag by one factor, to reach this accuracy."""
    predicted = confusion.sum(axis=0)
    wrong = confusion - np.diag(confusion.diagonal())
    errors = wrong.sum(axis=0)
    factor = odds_factor(errors, predicted, (1 - accuracy) * predicted.sum())
    wrong *= with_odds_times(errors, predicted, factor) / np.maximum(errors, 1e-300)
    return wrong + np.diag(predicted - wrong.sum(axis=0))
