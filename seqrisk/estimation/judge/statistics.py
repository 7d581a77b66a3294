"""What a batch adds to the estimate and its tables. Its size does not grow with the text."""

from dataclasses import dataclass

import numpy as np

from seqrisk._base.additive import Additive
from seqrisk._base.ragged import sums_by
from seqrisk._base.types import Floats, Ints
from seqrisk.corpus.metrics import Counts
from seqrisk.corpus.schemes import entities, roles
from seqrisk.estimation.breakdown import Doubts, WordCosts, odds_factor, with_odds_times
from seqrisk.estimation.judge.breakage import ClearCases
from seqrisk.estimation.judge.calibration import Expectation
from seqrisk.estimation.judge.dissent import Dissent
from seqrisk.estimation.judge.posterior import Posterior
from seqrisk.estimation.repeats import Repeats
from seqrisk.estimation.shift import Profile
from seqrisk.panel.spans import Coverage

_DOUBTED = 0.9  # A tag that is likelier than this to be right is never listed.


@dataclass(frozen=True, slots=True, eq=False)
class Totals(Additive):
    """What the estimate rests on."""

    expected: Expectation
    clear: ClearCases
    profile: Profile


@dataclass(frozen=True, slots=True, eq=False)
class Tables(Additive):
    """Where the posterior expects the errors."""

    confusion: Floats  # (K, K) [true, predicted]
    predicted: Ints  # (types,) entities
    right: Floats  # (types,) those that are right
    gold: Floats  # (types,) true entities
    errors: Doubts
    missed: Doubts
    words: WordCosts

    @classmethod
    def of(cls, posterior: Posterior) -> "Tables":
        right, output = posterior.confidences, posterior.confidences.output
        n_tags, claimed = len(output.tags), output.entities
        confusion = sums_by(output.best, posterior.wrong, n_tags).T
        confusion += np.diag(np.bincount(output.best, right.tokens, n_tags))
        confusion[:, output.conventions.ignored(output.tags)] = 0
        return cls(
            confusion,
            np.bincount(claimed.type, minlength=len(claimed.types)),
            np.bincount(claimed.type, right.entities, len(claimed.types)).astype(float),
            right.starts.sum(axis=0),
            *(_entity_doubts(posterior) if claimed.types else (_tag_doubts(posterior), Doubts())),
            WordCosts.of(posterior.text, output.best, posterior.wrong, output.counted, output.tags),
        )

    def error_odds(self, estimate: Counts) -> float:
        """Return the factor on the odds of every error at which they add up to the estimate's."""
        predicted = self.confusion.sum(axis=0)
        errors = predicted - self.confusion.diagonal()
        return odds_factor(errors, predicted, estimate.tokens - estimate.correct)

    def confusion_for(self, estimate: Counts) -> Floats:
        predicted = self.confusion.sum(axis=0)
        wrong = self.confusion - np.diag(self.confusion.diagonal())
        errors = wrong.sum(axis=0)
        wanted = with_odds_times(errors, predicted, self.error_odds(estimate))
        wrong *= wanted / np.maximum(errors, 1e-300)
        return wrong + np.diag(np.maximum(predicted - wrong.sum(axis=0), 0))

    def types_for(self, estimate: Counts) -> list[Counts]:
        """Return each entity type's counts, which add up to the estimate's."""
        odds = odds_factor(self.right, self.predicted, estimate.right)
        right = with_odds_times(self.right, self.predicted, odds)
        found = right * estimate.found / max(right.sum(), 1e-300)
        missed = np.maximum(self.gold - np.minimum(self.right, found), 1e-9 * self.gold)
        gold = found + missed * (estimate.gold - estimate.found) / max(missed.sum(), 1e-300)
        rows = np.column_stack([self.predicted, right, gold, found]).tolist()
        return [Counts(0, 0, *row) for row in rows]


@dataclass(frozen=True, slots=True, eq=False)
class Summary(Additive):
    """What the estimate, its intervals and its warnings rest on. A slice has no more."""

    totals: Totals
    repeats: Repeats
    tags: Floats  # (2, K) how often each was predicted, and how often the pool expects it


@dataclass(frozen=True, slots=True, eq=False)
class Statistics(Additive):
    summary: Summary
    tables: Tables
    dissent: Dissent


def _tag_doubts(posterior: Posterior) -> Doubts:
    right, output = posterior.confidences.tokens, posterior.confidences.output
    rows = np.flatnonzero(output.counted & (right < _DOUBTED))
    tags = output.best[rows], posterior.wrong[rows].argmax(axis=1)
    return Doubts.of(posterior.text, rows, rows + 1, 1 - right[rows], output.tags, *tags)


def _entity_doubts(posterior: Posterior) -> tuple[Doubts, Doubts]:
    """Return the predicted entities likely to be wrong, and the corrected ones that none meets."""
    batch, right, output = posterior.text, posterior.confidences, posterior.confidences.output
    claimed, coverage = output.entities, Coverage.of(output.tags, posterior.pooled, batch.offsets)
    outside = len(coverage.types)
    names = [*coverage.types, "O", *(f"{type} (other bounds)" for type in coverage.types)]

    shares = np.column_stack([coverage.inside, 1 - coverage.inside.sum(axis=1)])
    running = np.pad(shares.cumsum(axis=0), ((1, 0), (0, 0)))
    mean = (running[claimed.end] - running[claimed.start]) / (claimed.end - claimed.start)[:, None]
    own = np.arange(len(claimed)), claimed.type
    mean[own] -= coverage.probability(claimed, output.conventions.match == "exact")
    instead = mean.argmax(axis=1)
    instead += (outside + 1) * (instead == claimed.type)
    errors = Doubts.of(
        batch, claimed.start, claimed.end, 1 - right.entities, names, claimed.type, instead
    )

    seen = output.conventions.kept(entities(output.tags, posterior.best, batch.offsets))
    tagged = np.append(0, np.cumsum(roles(output.tags).type[output.best] >= 0))
    unseen = seen.select(tagged[seen.end] == tagged[seen.start])
    nothing, probability = np.full(len(unseen), outside), coverage.probability(unseen, exact=False)
    missed = Doubts.of(batch, unseen.start, unseen.end, probability, names, nothing, unseen.type)
    return errors, missed
