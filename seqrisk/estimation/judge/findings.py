"""What a reviewed batch adds to the estimate."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from seqrisk._base.kernel import kernel
from seqrisk._base.types import Floats, Floats32, Ints
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import entities, is_entity_tagset, roles
from seqrisk.estimation.breakdown import Doubts, WordCosts, sums_by
from seqrisk.estimation.judge.calibration import Calibration
from seqrisk.estimation.judge.opinions import Opinion, Output
from seqrisk.estimation.judge.review import Review
from seqrisk.estimation.judge.spans import Coverage
from seqrisk.estimation.shift import Profile

_LEAST = 1e-12
_DOUBTED = 0.9  # A tag that is likelier than this to be right is never listed.


@dataclass(frozen=True, slots=True, eq=False)
class Votes:
    """The counts behind the headline."""

    tokens: int  # Those whose predicted tag is not ignored.
    tokens_passed: int  # Those to which the mixture gives at least the threshold.
    entities: Ints  # (types,) predicted
    entities_passed: int
    gold: Floats  # (types,) true entities, by the mixture as scaled on dev
    judge_correct: float  # Tokens that the judge alone expects to be right.
    judge_right: float  # Likewise, predicted entities.
    judge_gold: Floats  # (types,) true entities that the judge alone expects
    tagger_correct: float  # Tokens that the tagger expects to be right; NaN for hard tags.

    @classmethod
    def of(
        cls,
        output: Output,
        judge: Opinion,
        tagger: Opinion | None,
        mixture: Opinion,
        how: Calibration,
    ) -> "Votes":
        counted = ~output.conventions.ignored(output.tags)[output.best]
        return cls(
            int(counted.sum()),
            int((mixture.tokens[counted] >= how.token_threshold).sum()),
            np.bincount(output.entities.type, minlength=len(output.entities.types)),
            int((mixture.entities >= how.entity_threshold).sum()),
            how.entity_count * mixture.starts.sum(axis=0),
            float(judge.tokens[counted].sum()),
            float(judge.entities.sum()),
            judge.starts.sum(axis=0),
            np.nan if tagger is None else float(tagger.tokens[counted].sum()),
        )

    def __add__(self, other: "Votes") -> "Votes":
        return Votes(*_sums(self, other))


@dataclass(frozen=True, slots=True, eq=False)
class Expected:
    """The counts behind the tables, under the calibration on old text."""

    confusion: Floats  # (K, K) [true, predicted]
    right: Floats  # (types,) predicted entities that are right
    loss: float  # -log of the tagger's marginals; NaN if it has none

    @classmethod
    def of(cls, review: Review, probabilities: Floats | None) -> "Expected":
        best, n_tags, claimed = review.output.best, len(review.output.tags), review.entities
        confusion = sums_by(best, review.wrong, n_tags).T
        confusion += np.diag(np.bincount(best, review.token_right, n_tags))
        confusion[:, review.output.conventions.ignored(review.output.tags)] = 0
        right = np.bincount(claimed.type, review.entity_right, len(claimed.types)).astype(float)
        if probabilities is None:
            return cls(confusion, right, np.nan)
        logs = np.maximum(probabilities, _LEAST, dtype=np.float32, order="C")
        np.log(logs, out=logs)
        return cls(confusion, right, -_expected_total(logs, best, review.token_right, review.wrong))

    def __add__(self, other: "Expected") -> "Expected":
        return Expected(*_sums(self, other))


@dataclass(frozen=True, slots=True, eq=False)
class Findings:
    """The judge's statistics: bounded in size, and merged by addition."""

    votes: Votes
    expected: Expected
    profile: Profile
    errors: Doubts
    missed: Doubts
    words: WordCosts

    @classmethod
    def of(
        cls, batch: Corpus, review: Review, votes: Votes, expected: Expected, profile: Profile
    ) -> "Findings":
        output = review.output
        counted = ~output.conventions.ignored(output.tags)[output.best]
        words = WordCosts.of(batch, output.best, review.wrong, counted, output.tags)
        if is_entity_tagset(output.tags):
            return cls(votes, expected, profile, *_entity_doubts(batch, review), words)
        rows = np.flatnonzero(counted & (review.token_right < _DOUBTED))
        tags = output.best[rows], review.wrong[rows].argmax(axis=1)
        errors = Doubts.of(batch, rows, rows + 1, 1 - review.token_right[rows], output.tags, *tags)
        return cls(votes, expected, profile, errors, Doubts(), words)

    def __add__(self, other: "Findings") -> "Findings":
        return Findings(*_sums(self, other))


@kernel
def _expected_total(values: Floats32, best: Ints, right: Floats, wrong: Floats) -> float:
    """Return the expected sum of each token's value for its true tag."""
    total = 0.0
    for t in range(len(best)):
        total += right[t] * values[t, best[t]]
        for k in range(values.shape[1]):
            total += wrong[t, k] * values[t, k]
    return total


def _sums(one: Any, other: Any) -> list[Any]:
    return [getattr(one, field.name) + getattr(other, field.name) for field in fields(one)]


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
