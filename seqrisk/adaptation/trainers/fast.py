"""Distil any tagger into the fast model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from seqrisk.adaptation.report import Report
from seqrisk.adaptation.soft_labels import SoftLabels
from seqrisk.adaptation.trainers.protocol import Reported, TrainEpoch, Trainer, recast
from seqrisk.corpus.corpus import Corpus
from seqrisk.estimation.method import Evidence
from seqrisk.taggers.encoder.frozen import full_name, open_encoder
from seqrisk.taggers.fast import FastTagger
from seqrisk.taggers.fast.subwords import Subwords
from seqrisk.taggers.protocol import Tagger

_MOST_TOKENS = 1_000_000
_MOST_REPEATS = 4  # Of a short new text, which then weighs about as much as the old.
_OLD_TOKENS = 100_000  # Of `train`, or as many as there are of the new text.


@dataclass(frozen=True, eq=False, repr=False)
class AdaptedFast(Reported, FastTagger):
    pass


@dataclass(frozen=True, slots=True, eq=False)
class FastTrainer(Trainer):
    """Its student starts afresh. A fast model hands on only its word pieces."""

    tagger: Tagger
    into = "fast"
    target_type = bool

    @property
    def most_tokens(self) -> int:
        return _MOST_TOKENS

    def old_tokens(self, new_tokens: int) -> int:
        return max(_OLD_TOKENS, new_tokens)

    def start(self, texts: Sequence[SoftLabels], evidence: Evidence) -> TrainEpoch:
        tags = evidence.tagger.tags
        new, old = (sum(t.text.n_tokens for t in texts if t.is_new == n) for n in (True, False))
        repeats = min(max(round(old / new), 1), _MOST_REPEATS)
        copies = [round(part.weight) * (repeats if part.is_new else 1) for part in texts]
        text = Corpus.join(
            [c for part, n in zip(texts, copies, strict=True) for c in [part.corpus(tags)] * n]
        )
        return partial(FastTagger.train, text, self._subwords(text, evidence), evidence.seed)

    def finish(
        self, student: FastTagger, lineage: Mapping[str, Any], report: Report
    ) -> AdaptedFast:
        return recast(student, AdaptedFast, lineage=lineage, report=report)

    def _subwords(self, text: Corpus, evidence: Evidence) -> Subwords:
        """Take the input embeddings of the judge's encoder, or else of the tagger itself."""
        named = evidence.encoder and open_encoder(full_name(evidence.encoder))
        if encoder := named or self.tagger.own_encoder():
            return Subwords.of(encoder, text.vocabulary)
        return self.tagger.subwords if isinstance(self.tagger, FastTagger) else Subwords.none()
