"""What a reviewed batch adds to the estimate."""

from dataclasses import dataclass, fields

import numpy as np

from seqrisk._base.types import Floats
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.metrics import Counts
from seqrisk.corpus.schemes import entities, is_entity_tagset, roles
from seqrisk.estimation.breakdown import Doubts, WordCosts, sums_by
from seqrisk.estimation.judge.review import Review
from seqrisk.estimation.judge.spans import Coverage
from seqrisk.estimation.shift import Profile

_LEAST = 1e-12


@dataclass(frozen=True, slots=True, eq=False)
class Expected:
    """Expected counts under the calibration on old text."""

    confusion: Floats  # (K, K) [true, predicted]
    types: Floats  # (3, types) entities that are predicted, right and true
    loss: float  # -log of the tagger's marginals; NaN if it has none

    @classmethod
    def of(cls, review: Review, probabilities: Floats | None) -> "Expected":
        best, n_tags = review.output.best, len(review.output.tags)
        confusion = sums_by(best, review.wrong, n_tags).T
        confusion += np.diag(np.bincount(best, review.token_right, n_tags))
        confusion[:, review.output.conventions.ignored(review.output.tags)] = 0
        type, n_types = review.entities.type, review.starts.shape[1]
        types = [np.bincount(type, weights, n_types) for weights in (None, review.entity_right)]
        loss = np.nan
        if probabilities is not None:
            logs = np.log(np.maximum(probabilities, _LEAST))
            loss = -np.einsum("tk,tk->", review.wrong[:, : review.n_tags], logs)
            loss -= review.token_right @ logs[np.arange(len(best)), best]
        return cls(confusion, np.array([*types, review.starts.sum(axis=0)]), float(loss))

    def __add__(self, other: "Expected") -> "Expected":
        return Expected(
            self.confusion + other.confusion, self.types + other.types, self.loss + other.loss
        )

    @property
    def counts(self) -> Counts:
        predicted, right, gold = self.types.sum(axis=1)
        return Counts(self.confusion.sum(), self.confusion.trace(), predicted, right, gold, right)


@dataclass(frozen=True, slots=True, eq=False)
class Findings:
    expected: Expected
    profile: Profile
    errors: Doubts
    missed: Doubts
    words: WordCosts

    @classmethod
    def of(cls, batch: Corpus, review: Review, expected: Expected, profile: Profile) -> "Findings":
        output = review.output
        counted = ~output.conventions.ignored(output.tags)[output.best]
        words = WordCosts.of(batch, output.best, review.wrong * counted[:, None], output.tags)
        if is_entity_tagset(output.tags):
            return cls(expected, profile, *_entity_doubts(batch, review), words)
        rows = np.flatnonzero(counted & (review.token_right < 0.9))
        tags = output.best[rows], review.wrong[rows].argmax(axis=1)
        errors = Doubts.of(batch, rows, rows + 1, 1 - review.token_right[rows], output.tags, *tags)
        return cls(expected, profile, errors, Doubts(), words)

    def __add__(self, other: "Findings") -> "Findings":
        return Findings(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))


def _entity_doubts(batch: Corpus, review: Review) -> tuple[Doubts, Doubts]:
    """Return the predicted entities likely to be wrong, and the teacher's that none overlaps."""
    output, claimed = review.output, review.entities
    coverage = Coverage.of(output.tags, review.teacher, batch.offsets)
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
        batch, claimed.start, claimed.end, 1 - review.entity_right, names, claimed.type, instead
    )

    seen = output.conventions.kept(entities(output.tags, review.best, batch.offsets))
    tagged = np.append(0, np.cumsum(roles(output.tags).type[output.best] >= 0))
    unseen = seen.select(tagged[seen.end] == tagged[seen.start])
    nothing, probability = np.full(len(unseen), outside), coverage.probability(unseen, exact=False)
    missed = Doubts.of(batch, unseen.start, unseen.end, probability, names, nothing, unseen.type)
    return errors, missed
