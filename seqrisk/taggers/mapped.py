"""A tagger seen through a tag map."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from seqrisk._base.types import Floats, Ints
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.document import SentenceSpans
from seqrisk.taggers.protocol import Span, Tagger, Tagging, span_scores

if TYPE_CHECKING:
    from seqrisk.taggers.encoder.frozen import Encoder


def mapped(tagger: Tagger, conventions: Conventions) -> Tagger:
    tags, table = conventions.map_tagset(tagger.tags)
    return tagger if tags == tagger.tags else MappedTagger(tagger, conventions, tags, table)


def unmapped(tagger: Tagger) -> Tagger:
    return tagger.inner if isinstance(tagger, MappedTagger) else tagger


@dataclass(frozen=True, slots=True, eq=False)
class MappedTagger(Tagger):
    """Tags that merge add their probabilities, and then no longer form a chain."""

    inner: Tagger
    conventions: Conventions
    tags: tuple[str, ...]
    table: Ints  # The new index of each of the inner tagger's tags.

    @property
    def fingerprint(self) -> str:
        return self.inner.fingerprint

    @property
    def lineage(self) -> Mapping[str, Any]:
        return self.inner.lineage

    @property
    def is_costly(self) -> bool:
        return self.inner.is_costly

    @property
    def is_stored(self) -> bool:
        return self.inner.is_stored

    def has_fingerprint(self, saved: str) -> bool:
        return self.inner.has_fingerprint(saved)

    def own_encoder(self) -> "Encoder | None":
        return self.inner.own_encoder()

    def knows(self, text: Corpus) -> bool:
        return self.inner.knows(text)

    def twin(self, text: Corpus, part: Corpus) -> Tagger | None:
        return self.inner.twin(text, part)

    def run(self, batch: Corpus) -> Tagging:
        tagging = self.inner.run(batch)
        only_renamed = len(self.tags) == len(self.table)
        return tagging if only_renamed and tagging.chain is not None else _Mapped(self, tagging)


@dataclass(frozen=True, eq=False)
class _Mapped:
    """Asks the inner output only for what is asked of it: a chain's marginals take work."""

    tagger: MappedTagger
    inner: Tagging
    chain: None = None

    @cached_property
    def best(self) -> Ints:
        return self.tagger.table[self.inner.best]

    @cached_property
    def probabilities(self) -> Floats | None:
        if self.inner.probabilities is None:
            return None
        return self.inner.probabilities @ np.eye(len(self.tagger.tags))[self.tagger.table]

    @cached_property
    def spans(self) -> Mapping[Span, float] | None:
        if self.inner.spans is None:
            return None
        return span_scores(
            ((start, end, tag.removeprefix("B-")), probability)
            for (start, end, type), probability in self.inner.spans.items()
            if (tag := self.tagger.conventions.rename(f"B-{type}")) != "O"
        )

    @cached_property
    def document_spans(self) -> SentenceSpans | None:
        spans, tagger = self.inner.document_spans, self.tagger
        return None if spans is None else tagger.conventions.map_spans(spans, tagger.inner.tags)
