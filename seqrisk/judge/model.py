"""A panel as a model of its own, which is saved, loaded and run as a CRF is."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from seqrisk._base.archive import Archive
from seqrisk.chain import Chain
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.estimation.posterior import OUTSIDE_FACTOR, pooled_by_word
from seqrisk.judge.panel import Panel
from seqrisk.judge.pooling import logs
from seqrisk.taggers.linear.chain_model import MODEL_FORMAT, MODEL_VERSION, ChainModel
from seqrisk.taggers.protocol import well_formed
from seqrisk.taggers.window.contexts import split_by_document


@dataclass(frozen=True, eq=False, repr=False)
class PanelModel(ChainModel):
    """A word's other sentences bear on its tag only if they are in the same document."""

    tags: tuple[str, ...]
    panel: Panel
    lineage: Mapping[str, Any] = field(default_factory=dict)
    kind = "panel"

    @classmethod
    def from_archive(cls, archive: Archive) -> "PanelModel":
        panel = Panel.from_archive(Archive(archive.header["panel"], archive.arrays))
        return cls(panel.tags, panel, dict(archive.header["lineage"]))

    def __repr__(self) -> str:
        return f"<Panel of {len(self.tags)} tags: {', '.join(self.panel.names)}>"

    @property
    def fingerprint(self) -> str:
        return self.panel.fingerprint

    def scores(self, batch: Corpus) -> Chain:
        pooled = self._by_document.predict_proba(batch)
        if is_entity_tagset(self.tags):
            words = split_by_document(batch)[0].word_ids
            pooled = pooled_by_word(self.tags, pooled, words, OUTSIDE_FACTOR)
        return well_formed(self.tags, logs(pooled), batch.offsets)

    def to_archive(self) -> Archive:
        panel = self.panel.to_archive()
        header = {"format": MODEL_FORMAT, "version": MODEL_VERSION, "kind": self.kind}
        return Archive(
            header | {"panel": panel.header, "lineage": dict(self.lineage)}, panel.arrays
        )

    @cached_property
    def _by_document(self) -> Panel:
        lexical, members = self.panel.lexical, self.panel.members
        members = [replace(lexical, by_document=True) if m is lexical else m for m in members]
        return replace(self.panel, members=members)
