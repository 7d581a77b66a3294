"""From the votes to the estimate, and to tables that add up to it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from seqrisk._base.types import Floats
from seqrisk.corpus.metrics import Counts
from seqrisk.estimation.breakdown import odds_factor, with_odds_times
from seqrisk.estimation.judge.calibration import Calibration
from seqrisk.estimation.judge.findings import Expected, Votes
from seqrisk.estimation.shift import Profile

Tier: TypeAlias = Literal["train and dev", "dev", "train", "none"]

BLIND_SPOT = 0.11  # New errors that judge and tagger share, for each that the judge sees.
FALSE_ALARMS = 0.04  # Errors seen but not made, for each further word that the judge does not know.
WITH_ENCODER = 0.6  # How much of what judge and tagger have in common an encoder leaves.
SMALL_FALL = 0.06  # Beyond this fall in accuracy, no tagger's own confidence is believed.
FAR = 0.08  # The distance at which dev no longer says anything about entities.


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
    common = how.authority * (WITH_ENCODER if how.encoder else 1)
    if not len(votes.entities):
        return Counts(votes.tokens, _correct_tags(votes, how, common, old, new)), votes.gold
    # On dev the tagger is right more often than the judge thinks, having learned the same habits
    # as the labels. Elsewhere that edge is lost, and the judge's plain expectation is better.
    plain = common * old.remoteness(new)
    correct = plain * votes.judge_correct + (1 - plain) * votes.tokens_passed
    right = plain * votes.judge_right + (1 - plain) * votes.entities_passed
    gold = plain * votes.judge_gold + (1 - plain) * votes.gold
    predicted = int(votes.entities.sum())
    return Counts(votes.tokens, correct, predicted, right, gold.sum(), right * how.found), gold


def _correct_tags(
    votes: Votes, how: Calibration, common: float, old: OldDomain, new: Profile
) -> float:
    passed, tokens = votes.tokens_passed, votes.tokens
    fall = max(0.0, old.metrics["accuracy"] * tokens - passed)
    correct = passed - common * BLIND_SPOT * fall
    if how.authority == 0 and "dev" in old.tier and np.isfinite(votes.tagger_correct):
        # A strong tagger that is hardly troubled by the new text knows best how it is doing.
        untroubled = max(0.0, 1 - fall / max(SMALL_FALL * tokens, 1))
        correct += untroubled * old.remoteness(new) * (votes.tagger_correct - correct)
    correct += FALSE_ALARMS * old.novelty(new) * tokens
    return min(max(correct, passed / 2), (passed + tokens) / 2)


@dataclass(frozen=True, slots=True, eq=False)
class Conclusion:
    """The headline, and the expected counts with their odds changed to agree with it."""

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
