"""A tagger seen through a tag map."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from seqrisk._base.types import Ints
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.taggers.protocol import PlainTagging, Span, Tagger, Tagging


def mapped(tagger: Tagger, conventions: Conventions) -> Tagger:
    tags, table = conventions.map_tagset(tagger.tags)
    return tagger if tags == tagger.tags else MappedTagger(tagger, conventions, tags, table)


@dataclass(frozen=True, slots=True, eq=False)
class MappedTagger:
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
    def local(self) -> bool | None:
        return getattr(self.inner, "local", None)

    def run(self, batch: Corpus) -> Tagging:
        tagging = self.inner.run(batch)
        if len(self.tags) == len(self.table) and tagging.spans is None:
            return tagging
        probabilities = tagging.probabilities
        if probabilities is not None:
            probabilities = probabilities @ np.eye(len(self.tags))[self.table]
        spans = None if tagging.spans is None else self._renamed(tagging.spans)
        return PlainTagging(self.table[tagging.best], probabilities, spans)

    def _renamed(self, spans: Mapping[Span, float]) -> dict[Span, float]:
        merged: dict[Span, float] = {}
        for (start, end, type), probability in spans.items():
            if (tag := self.conventions.rename(f"B-{type}")) != "O":
                span = start, end, tag.removeprefix("B-")
                merged[span] = min(1.0, merged.get(span, 0.0) + probability)
        return merged
