"""What judge and tagger each think of the tagger's output, before calibration."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from seqrisk._base.kernel import kernel
from seqrisk._base.types import Floats, Ints
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import Entities, entities, entity_tags
from seqrisk.estimation.claims import claims
from seqrisk.estimation.judge.spans import Coverage
from seqrisk.taggers.protocol import Tagging


@dataclass(frozen=True, slots=True, eq=False)
class Opinion:
    """One model's probabilities, over the judge's tags: the tagger's, then any that it lacks."""

    tokens: Floats  # (T,) that the predicted tag is right
    entities: Floats  # (E,) that the predicted entity is right
    starts: Floats  # (T, types) that an entity starts here; 0 for ignored types
    posterior: Floats  # (T, K), or (0, K) from a tagger that only scores spans

    def mixed(self, tagger: "Opinion | None", share: float) -> "Opinion":
        """Return `share` of this opinion, and the rest of the tagger's as far as it has one."""
        if tagger is None:
            return self

        def mix(mine: Floats, theirs: Floats) -> Floats:
            if not theirs.size:
                return mine
            mixture = np.empty(mine.shape)
            _mix(mine.ravel(), theirs.ravel(), share, mixture.ravel())
            return mixture

        return Opinion(
            mix(self.tokens, tagger.tokens),
            mix(self.entities, tagger.entities),
            mix(self.starts, tagger.starts),
            mix(self.posterior, tagger.posterior),
        )


@dataclass(frozen=True, eq=False)
class Output:
    """A tagger's decisions on one batch."""

    tags: tuple[str, ...]  # The judge's.
    best: Ints
    text: Corpus
    conventions: Conventions

    @cached_property
    def entities(self) -> Entities:
        """Without ignored types; empty unless the tags are entity tags."""
        return self.conventions.kept(entities(entity_tags(self.tags), self.best, self.text.offsets))

    def opinion(self, posterior: Floats) -> Opinion:
        tokens = posterior[np.arange(len(self.best)), self.best]
        if not self.entities.types:
            return Opinion(tokens, np.zeros(0), np.zeros((len(tokens), 0)), posterior)
        coverage = Coverage.of(self.tags, posterior, self.text.offsets)
        spans = coverage.probability(self.entities, self.conventions.match == "exact")
        counted = np.array([type not in self.conventions.ignore for type in coverage.types])
        return Opinion(tokens, spans, coverage.starts * counted, posterior)

    def own_opinion(self, tagging: Tagging) -> Opinion | None:
        """Return the tagger's opinion of itself, unless it gives only hard tags."""
        if (given := tagging.probabilities) is not None:
            lacking = len(self.tags) - given.shape[1]
            return self.opinion(np.pad(given, ((0, 0), (0, lacking))) if lacking else given)
        if tagging.spans is None:
            return None
        # A beam's spans leave out too many entities for their sum to be an estimate of the count.
        claimed = claims(self.tags, self.best, tagging, self.text.offsets, self.conventions)
        return Opinion(claimed.tokens, claimed.entities, np.zeros((0, 0)), np.zeros((0, 0)))


@kernel
def _mix(one: Floats, other: Floats, share: float, mixture: Floats) -> None:
    for i in range(len(one)):
        mixture[i] = share * one[i] + (1 - share) * other[i]
