"""Turn the two opinions of a batch into calibrated probabilities."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from seqrisk._base.ragged import token_rows
from seqrisk._base.types import Floats, Ints
from seqrisk.corpus.schemes import Entities
from seqrisk.estimation.breakdown import with_odds_times
from seqrisk.estimation.judge.calibration import Calibration
from seqrisk.estimation.judge.opinions import Opinion, Output
from seqrisk.estimation.judge.spans import best_valid_tags


@dataclass(frozen=True, eq=False)
class Review:
    """The judge's verdict on one batch of a tagger's output."""

    token_right: Floats  # (T,) P(the predicted tag is right)
    entity_right: Floats  # (E,) P(the predicted entity is right)
    starts: Floats  # (T, types) P(a true entity of that type starts here)
    teacher: Floats  # (T, judge's tags) judge and tagger together
    output: Output
    n_tags: int  # The tagger's; they come first.

    @classmethod
    def of(
        cls, output: Output, n_tags: int, judge: Opinion, tagger: Opinion | None, how: Calibration
    ) -> "Review":
        own = np.eye(len(output.tags))[output.best] if tagger is None else tagger.posterior
        teacher = how.judge_share * judge.posterior + (1 - how.judge_share) * own
        counted = np.array([t not in output.conventions.ignore for t in judge.coverage.types])
        return cls(
            how.tokens(judge.tokens, None if tagger is None else tagger.tokens),
            how.entities(judge.entities, None if tagger is None else tagger.entities),
            how.entity_count * judge.coverage.starts * counted,
            teacher,
            output,
            n_tags,
        )

    def doubting(self, tokens: float, entities: float) -> "Review":
        """Multiply the odds of each token's and each entity's being wrong."""
        return replace(
            self,
            token_right=with_odds_times(self.token_right, 1.0, 1 / tokens),
            entity_right=with_odds_times(self.entity_right, 1.0, 1 / entities),
        )

    @property
    def entities(self) -> Entities:
        """The predicted entities; none unless the tags are entity tags."""
        return self.output.entities

    @property
    def entity_starts(self) -> Floats:
        """(T,) P(a true entity starts here), which sum to the expected number of entities."""
        return self.starts.sum(axis=1)

    @cached_property
    def posterior(self) -> Floats:
        """(T, K) the teacher's distribution over the tagger's tags."""
        known = self.teacher[:, : self.n_tags] + 1e-12
        return known / known.sum(axis=1, keepdims=True)

    @cached_property
    def best(self) -> Ints:
        """(T,) the teacher's tags, well formed in the tagger's scheme."""
        return best_valid_tags(self.output.tags[: self.n_tags], self.posterior, self.output.offsets)

    @cached_property
    def confidence(self) -> Floats:
        """(T,) `token_right`, but on an entity's tokens the probability of the whole entity."""
        bounds = np.column_stack([self.entities.start, self.entities.end]).ravel()
        confidence, lengths = self.token_right.copy(), self.entities.end - self.entities.start
        rows = token_rows(bounds, np.arange(0, len(bounds), 2))
        confidence[rows] = np.repeat(self.entity_right, lengths)
        return confidence

    @cached_property
    def wrong(self) -> Floats:
        """(T, judge's tags) P(the true tag is this one, and not the predicted one)."""
        others = self.teacher + 1e-12
        others[np.arange(len(others)), self.output.best] = 0
        others *= ((1 - self.token_right) / np.maximum(others.sum(axis=1), 1e-300))[:, None]
        return others
