"""Turn the two opinions of a batch into calibrated probabilities."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from seqrisk._base.kernel import kernel
from seqrisk._base.ragged import token_rows
from seqrisk._base.types import Floats, Ints
from seqrisk.corpus.metrics import Counts
from seqrisk.corpus.schemes import Entities
from seqrisk.estimation.breakdown import odds_factor, with_odds_times
from seqrisk.estimation.judge.calibration import Calibration, side_by_side
from seqrisk.estimation.judge.opinions import Opinion, Output
from seqrisk.estimation.judge.spans import best_valid_tags, pooled_by_word

_SHARE_AGAINST_HARD_TAGS = 0.6  # With half or less, the teacher could never overrule one.
_ENOUGH_TOKENS = 1000
_ENOUGH_ENTITIES = 50


@dataclass(frozen=True, eq=False)
class Review:
    """The judge's verdict on one batch of a tagger's output."""

    token_right: Floats  # (T,) P(the predicted tag is right)
    entity_right: Floats  # (E,) P(the predicted entity is right)
    entity_starts: Floats  # (T,) P(a true entity starts here), which sum to the expected count
    teacher: Floats  # (T, judge's tags) judge and tagger together
    output: Output
    n_tags: int  # The tagger's; they come first.

    @classmethod
    def of(
        cls, output: Output, n_tags: int, judge: Opinion, tagger: Opinion | None, how: Calibration
    ) -> tuple["Review", Opinion]:
        """Return the review as calibrated on old text, and the mixture behind it."""
        mixture, (tokens, entities) = judge.mixed(tagger, how.share), side_by_side(judge, tagger)
        teacher = mixture.posterior
        if tagger is None or not len(tagger.posterior):
            share = max(how.share, _SHARE_AGAINST_HARD_TAGS)
            teacher = share * teacher + (1 - share) * np.eye(len(output.tags))[output.best]
        starts = how.entity_count * mixture.starts.sum(axis=1)
        review = cls(how.tokens(tokens), how.entities(entities), starts, teacher, output, n_tags)
        return review, mixture

    def agreeing_with(self, estimate: Counts) -> "Review":
        """Change all odds by one factor, so that the probabilities add up to the estimate.

        A batch of a few sentences says little about its domain, and is moved only part of the way.
        """
        counted = ~self.output.conventions.ignored(self.output.tags)[self.output.best]
        tokens = _odds_towards(self.token_right[counted], estimate.correct, _ENOUGH_TOKENS)
        entities = _odds_towards(self.entity_right, estimate.right, _ENOUGH_ENTITIES)
        more = estimate.gold / max(self.entity_starts.sum(), 1e-9)
        return replace(
            self,
            token_right=with_odds_times(self.token_right, 1.0, tokens),
            entity_right=with_odds_times(self.entity_right, 1.0, entities),
            entity_starts=np.minimum(self.entity_starts * more, 1),
        )

    @property
    def entities(self) -> Entities:
        """The predicted entities; none unless the tags are entity tags."""
        return self.output.entities

    @cached_property
    def posterior(self) -> Floats:
        """(T, K) the teacher's distribution over the tagger's tags."""
        known = self.teacher[:, : self.n_tags] + 1e-12
        return known / known.sum(axis=1, keepdims=True)

    @cached_property
    def best(self) -> Ints:
        """(T,) the teacher's tags, well formed in the tagger's scheme."""
        tags, text, posterior = self.output.tags[: self.n_tags], self.output.text, self.posterior
        if self.entities.types:
            posterior = pooled_by_word(tags, posterior, text.word_ids, outside=0.5)
        return best_valid_tags(tags, posterior, text.offsets)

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
        shares = np.empty(self.teacher.shape)
        _share_out(1 - self.token_right, self.teacher, self.output.best, shares)
        return shares


@kernel
def _share_out(errors: Floats, posterior: Floats, best: Ints, shares: Floats) -> None:
    """Divide each token's probability of error among its other tags, as the posterior does."""
    for t in range(len(best)):
        total = 0.0
        for k in range(shares.shape[1]):
            total += posterior[t, k] + 1e-12 if k != best[t] else 0.0
        factor = errors[t] / max(total, 1e-300)
        for k in range(shares.shape[1]):
            shares[t, k] = (posterior[t, k] + 1e-12) * factor
        shares[t, best[t]] = 0.0


def _odds_towards(probabilities: Floats, total: float, enough: int) -> float:
    weight = min(1, len(probabilities) / enough)
    return odds_factor(probabilities, 1.0, weight * total + (1 - weight) * probabilities.sum())
