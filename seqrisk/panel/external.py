"""A user's further tagger as a member of a panel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from seqrisk._base.errors import InputError
from seqrisk._base.naming import option
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import is_entity_tagset, roles
from seqrisk.panel.confidences import Output
from seqrisk.panel.opinion import Opinion, translated
from seqrisk.taggers.protocol import PlainTagging, Tagger


@dataclass(frozen=True, slots=True, eq=False)
class External:
    """It speaks in the panel's tags. A file keeps only its name and fingerprint."""

    tags: tuple[str, ...]
    name: str
    fingerprint: str
    tagger: Tagger | None = None

    @property
    def lineage(self) -> Mapping[str, Any]:
        return {}

    def run(self, batch: Corpus) -> PlainTagging:
        if self.tagger is None:
            raise InputError(f"this panel includes {self.name}; name it with {option('judges')}.")
        own, tagging = self.tagger.tags, self.tagger.run(batch)
        given, floor = Opinion.of(tagging, Output(own, tagging.best, batch.offsets, Conventions()))
        scores = translated(given, own, self.tags, batch.offsets) + floor
        return PlainTagging(scores.argmax(axis=1), scores / scores.sum(axis=1, keepdims=True))


def shared(own: Sequence[str], tags: Sequence[str]) -> float:
    """Return the share of the smaller tag set that both have. Entity tags count by type."""
    if is_entity_tagset(own) != is_entity_tagset(tags):
        return 0.0
    one, other = (
        {type.casefold() for type in roles(t).types} if is_entity_tagset(t) else set(t)
        for t in (own, tags)
    )
    return len(one & other) / max(min(len(one), len(other)), 1)
