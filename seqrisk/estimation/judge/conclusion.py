"""From the votes to the estimate, its intervals, and tables that add up to it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from seqrisk._base.types import Floats
from seqrisk.corpus.metrics import Counts
from seqrisk.estimation.breakdown import odds_factor, with_odds_times
from seqrisk.estimation.intervals import ErrorModel, positive_interval, share_interval
from seqrisk.estimation.judge.calibration import Calibration
from seqrisk.estimation.judge.findings import Expected, Votes
from seqrisk.estimation.result import Metric
from seqrisk.estimation.shift import Profile

Tier: TypeAlias = Literal["train and dev", "dev", "train", "none"]

BLIND_SPOT = 0.11  # New errors that judge and tagger share, for each that the judge sees.
FALSE_ALARMS = 0.04  # Errors seen but not made, for each further word that the judge does not know.
WITH_ENCODER = 0.6  # How much of what judge and tagger have in common an encoder leaves.
FAR = 0.08  # The distance at which dev no longer says anything about entities.

_PUPIL_FLATTERY = (0.3, 0.08)
_ERROR_MODELS = {
    "accuracy": ErrorModel(0.003, 0.08),
    "entity accuracy": ErrorModel(0.005, 0.3),
    "f1": ErrorModel(0.04, 0.0),
    "precision": ErrorModel(0.05, 0.0),
    "recall": ErrorModel(0.04, 0.0),
    "log_loss": ErrorModel(0.02, 0.2),
}


@dataclass(frozen=True, slots=True, eq=False)
class OldDomain:
    """What is known of the tagger on old text, where the calibration holds."""

    tier: Tier  # The labelled text that there was.
    profile: Profile | None
    metrics: Mapping[str, float]  # Measured on dev, or else typical values.
    variances: Mapping[str, float]
    loss_scale: float = 1.0  # The log loss per expected loss of the tagger's marginals.

    @classmethod
    def without_dev(cls, tier: Tier, profile: Profile | None) -> "OldDomain":
        typical = {"accuracy": 0.94, "f1": 0.7, "precision": 0.7, "recall": 0.7, "log_loss": 0.15}
        return cls(tier, profile, typical, {}, 0.85)

    def novelty(self, new: Profile) -> float:
        """Return how much larger the share of unknown tokens is than in held-out old text."""
        if self.profile is None or "train" not in self.tier:
            return 0.0
        return new.unknown / new.tokens - self.profile.unknown / self.profile.tokens

    def remoteness(self, new: Profile) -> float:
        """Return 0 for text like dev, rising to 1 for another domain or if there is no dev."""
        if self.profile is None or "dev" not in self.tier:
            return 1.0
        return min(1.0, new.distance(self.profile) / FAR)


def headline(votes: Votes, how: Calibration, old: OldDomain, new: Profile) -> tuple[Counts, Floats]:
    """Return the estimated totals, and the number of true entities of each type."""
    correct: float = votes.tokens_passed
    common = how.authority * (WITH_ENCODER if how.encoder else 1)
    if not len(votes.entities):
        fall = max(0.0, old.metrics["accuracy"] * votes.tokens - correct)
        correct += (FALSE_ALARMS * old.novelty(new) * votes.tokens) - common * BLIND_SPOT * fall
        bounded = min(
            max(correct, votes.tokens_passed / 2), (votes.tokens + votes.tokens_passed) / 2
        )
        return Counts(votes.tokens, bounded), votes.gold
    # On dev the tagger is right more often than the judge thinks, having learned the same habits
    # as the labels. Elsewhere that edge is lost, and the judge's plain expectation is better.
    plain = common * old.remoteness(new)
    correct = plain * votes.judge_correct + (1 - plain) * correct
    right = plain * votes.judge_right + (1 - plain) * votes.entities_passed
    gold = plain * votes.judge_gold + (1 - plain) * votes.gold
    predicted = int(votes.entities.sum())
    return Counts(votes.tokens, correct, predicted, right, gold.sum(), right * how.found), gold


@dataclass(frozen=True, slots=True, eq=False)
class Conclusion:
    counts: Counts
    confusion: Floats  # (K, K) [true, predicted]
    types: list[Counts]
    error_odds: float  # The factor from the calibrated odds of a token's error to the headline's.
    loss: float  # Per token.

    @classmethod
    def of(
        cls, votes: Votes, expected: Expected, how: Calibration, old: OldDomain, new: Profile
    ) -> "Conclusion":
        counts, gold = headline(votes, how, old, new)
        predicted = expected.confusion.sum(axis=0)
        wrong = expected.confusion - np.diag(expected.confusion.diagonal())
        errors, total = wrong.sum(axis=0), counts.tokens - counts.correct
        odds = odds_factor(errors, predicted, total)
        wrong *= with_odds_times(errors, predicted, odds) / np.maximum(errors, 1e-300)
        confusion = wrong + np.diag(np.maximum(predicted - wrong.sum(axis=0), 0))

        factor = odds_factor(expected.right, votes.entities, counts.right)
        right = with_odds_times(expected.right, votes.entities, factor)
        found = right * how.found
        columns = votes.entities, right, np.maximum(gold, found), found
        types = [Counts(0, 0, *row) for row in np.column_stack(columns).tolist()]
        loss = old.loss_scale * expected.loss / new.tokens * (total + 1) / (errors.sum() + 1)
        return cls(sum(types, Counts(counts.tokens, counts.correct)), confusion, types, odds, loss)

    def metric(
        self, name: str, how: Calibration, old: OldDomain, new: Profile, level: float
    ) -> Metric:
        counts = self.counts
        value = float(self.loss if name == "log_loss" else getattr(counts, name))
        kind = "entity accuracy" if name == "accuracy" and self.types else name
        own = _ERROR_MODELS[kind].deviation(value, old.metrics.get(name, value))
        deviation = (own**2 + old.variances.get(name, 0.0)) ** 0.5
        if name == "log_loss":
            return positive_interval(value, deviation, level)
        trials = {"accuracy": counts.tokens, "precision": counts.predicted, "recall": counts.gold}
        size = float(trials.get(name, counts.predicted + counts.gold))
        metric = share_interval(value, deviation, size, level)
        flattery = _PUPIL_FLATTERY[name == "accuracy"] if how.pupil else 0.0
        return replace(metric, low=max(0.0, metric.low - flattery))
