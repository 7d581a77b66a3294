"""What judge and tagger each think of the tagger's output, before calibration."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seqrisk import chain
from seqrisk._base.types import Floats, Ints
from seqrisk.chain import Chain
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.schemes import Entities, entities, is_entity_tagset
from seqrisk.estimation.claims import claims
from seqrisk.estimation.judge.spans import Coverage
from seqrisk.taggers.protocol import Tagging


@dataclass(frozen=True, slots=True, eq=False)
class Opinion:
    """One model's probabilities, over the judge's tags: the tagger's, then any that it lacks."""

    posterior: Floats  # (T, K)
    tokens: Floats  # (T,) that the predicted tag is right
    entities: Floats  # (E,) that the predicted entity is right
    coverage: Coverage


@dataclass(frozen=True, slots=True, eq=False)
class Output:
    """A tagger's decisions on one batch."""

    tags: tuple[str, ...]  # The judge's.
    best: Ints
    entities: Entities  # Without ignored types; empty unless the tags are entity tags.
    offsets: Ints
    conventions: Conventions

    @classmethod
    def of(
        cls, tags: tuple[str, ...], best: Ints, offsets: Ints, conventions: Conventions
    ) -> "Output":
        found = conventions.kept(entities(entity_tags(tags), best, offsets))
        return cls(tags, best, found, offsets, conventions)

    def opinion(self, posterior: Floats) -> Opinion:
        coverage = Coverage.of(entity_tags(self.tags), posterior, self.offsets)
        spans = coverage.probability(self.entities, self.conventions.match == "exact")
        return Opinion(posterior, posterior[np.arange(len(self.best)), self.best], spans, coverage)

    def own_opinion(self, tagging: Tagging) -> Opinion | None:
        """Return the tagger's opinion of itself, unless it gives only hard tags."""
        if (given := tagging.probabilities) is not None:
            return self.opinion(np.pad(given, ((0, 0), (0, len(self.tags) - given.shape[1]))))
        if tagging.spans is None:
            return None
        claimed = claims(self.tags, self.best, tagging, self.offsets, self.conventions)
        certain = np.eye(len(self.tags))[self.best]
        coverage = Coverage.of(entity_tags(self.tags), certain, self.offsets)
        return Opinion(certain, claimed.tokens, claimed.entities, coverage)


def mean_marginals(chains: Sequence[Chain], sharpness: float) -> Floats:
    """Return (T, K) the networks' marginals at this inverse temperature, averaged."""
    total = chain.marginals(chains[0].scaled(sharpness))
    for scores in chains[1:]:
        total += chain.marginals(scores.scaled(sharpness))
    return total / len(chains)


def entity_tags(tags: Sequence[str]) -> Sequence[str]:
    """Return entity tags as they are, and O in place of each tag of any other tag set."""
    return tags if is_entity_tagset(tags) else ["O"] * len(tags)
