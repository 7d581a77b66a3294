"""What judge and tagger each think of the tagger's output, before calibration."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from seqrisk import chain
from seqrisk._base.types import Floats, Ints
from seqrisk.chain import Chain
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import Entities, entities, is_entity_tagset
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
            return share * mine + (1 - share) * theirs if len(theirs) else mine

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


def mean_marginals(chains: Sequence[Chain], sharpness: float) -> Floats:
    """Return (T, K) the networks' marginals at this inverse temperature, averaged."""
    total = chain.marginals(chains[0].scaled(sharpness))
    for scores in chains[1:]:
        total += chain.marginals(scores.scaled(sharpness))
    total /= len(chains)
    return total


def entity_tags(tags: Sequence[str]) -> Sequence[str]:
    """Return entity tags as they are, and O in place of each tag of any other tag set."""
    return tags if is_entity_tagset(tags) else ["O"] * len(tags)
