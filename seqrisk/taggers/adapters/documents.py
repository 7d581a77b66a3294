"""Models with a tokenizer of their own, which read a document's text whole, as in production."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from seqrisk._base.arrays import token_rows
from seqrisk._base.types import Bools, FilePath, Floats, Ints
from seqrisk.corpus.alignment import Stretch, by_sentence, spans_of, stretches, tags_for
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.document import Span
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.taggers.adapters.answers import Answers
from seqrisk.taggers.adapters.outputs import token_scores
from seqrisk.taggers.protocol import PlainTagging, Tagger


class TaggedText(NamedTuple):
    """What a model made of one text, in N tokens of its own."""

    bounds: Ints  # (N, 2) where they are in the text
    best: Ints  # (N,)
    probabilities: Floats | None  # (N, K)
    entities: Sequence[Span] | None = None
    candidates: Sequence[Span] | None = None  # With scores; they may overlap.


def first_overlaps(bounds: Ints, stretch: Stretch, preferred: Bools | None = None) -> Ints:
    """Return for each word of the stretch the first of these (N, 2) tokens that it overlaps.

    If it overlaps any that are (N,) `preferred`, it gets the first of those.
    """
    firsts = bounds[:, 1].searchsorted(stretch.starts, "right").clip(max=len(bounds) - 1)
    if preferred is None or not len(chosen := np.flatnonzero(preferred)):
        return firsts
    following = chosen[chosen.searchsorted(firsts).clip(max=len(chosen) - 1)]
    return np.where((following > firsts) & (bounds[following, 0] < stretch.ends), following, firsts)


@dataclass(frozen=True, eq=False)
class DocumentModel(Tagger, ABC):
    """A word gets the output for the first of the model's tokens that it overlaps, unless an
    entity starts later in it."""

    answers: Answers | None = field(default=None, kw_only=True)

    @property
    @abstractmethod
    def tags(self) -> tuple[str, ...]: ...

    @property
    @abstractmethod
    def fingerprint(self) -> str: ...

    @abstractmethod
    def _tag_sentences(self, batch: Corpus) -> PlainTagging:
        """Tag each sentence alone, in the batch's own words."""

    @abstractmethod
    def _read(self, texts: Sequence[str]) -> Iterator[TaggedText]: ...

    @property
    def _reads_texts(self) -> bool:
        return True

    def cached(self, folder: FilePath | None) -> Self:
        if self.answers and not folder:
            return self
        return replace(self, answers=Answers(self.fingerprint, folder))

    def run(self, batch: Corpus) -> PlainTagging:
        return self.answers.tagging(batch, self._run) if self.answers else self._run(batch)

    def reads_in_documents(self, batch: Corpus) -> Bools:
        """Return (S,) which sentences are read as part of their document's text.

        Words that came with a text are kept for tags. Entities are always found in the text.
        """
        if batch.documents is None or not self._reads_texts:
            return np.zeros(len(batch), bool)
        finds_entities = is_entity_tagset(self.tags) or self.tags == ("O",)  # Types may follow.
        return np.array([bool(d and (d.is_raw or finds_entities)) for d in batch.documents])

    def _run(self, batch: Corpus) -> PlainTagging:
        is_read = self.reads_in_documents(batch)
        if is_read.all() or not is_read.any():
            return self._tag_documents(batch) if is_read.any() else self._tag_sentences(batch)
        read, rest = np.flatnonzero(is_read), np.flatnonzero(~is_read)
        parts = self._tag_documents(batch.select(read)), self._tag_sentences(batch.select(rest))
        return self._woven(batch, read, rest, *parts)

    def _tag_documents(self, batch: Corpus) -> PlainTagging:
        parts = list(stretches(batch))
        texts = list(dict.fromkeys(part.document.text for part in parts))
        readings: dict[str, Any] = dict(zip(texts, self._read(texts), strict=True))
        best, shares = [], []
        is_entity = (np.array(self.tags) != "O") & is_entity_tagset(self.tags)
        for part in parts:
            reading = readings[part.document.text]
            rows = first_overlaps(reading.bounds, part, is_entity[reading.best])
            best.append(reading.best[rows])
            if reading.probabilities is not None:
                shares.append(reading.probabilities[rows])
        tagging = PlainTagging(np.concatenate(best), np.concatenate(shares) if shares else None)
        if reading.entities is None:
            return tagging
        spans = by_sentence(batch, lambda part: readings[part.document.text].entities)
        if not shares:  # Then the entities are the output, and the tags follow from them.
            ids = batch.with_tags(*tags_for(batch, spans)).tags_in(self.tags)
            tagging = PlainTagging(np.where(ids < len(self.tags), ids, self.tags.index("O")))
        if reading.candidates is not None:
            candidates = by_sentence(batch, lambda part: readings[part.document.text].candidates)
            tagging = replace(tagging, spans=token_scores(batch, candidates))
        return replace(tagging, document_spans=spans)

    def _woven(
        self, batch: Corpus, read: Ints, rest: Ints, first: PlainTagging, second: PlainTagging
    ) -> PlainTagging:
        """Put the output for the sentences `read` and for the `rest` into the batch's order."""
        rows = [token_rows(batch.offsets, sentences) for sentences in (read, rest)]
        order = np.argsort(np.concatenate(rows))
        tagging = PlainTagging(np.concatenate([first.best, second.best])[order])
        if first.probabilities is not None and second.probabilities is not None:
            shares = np.concatenate([first.probabilities, second.probabilities])
            tagging = replace(tagging, probabilities=shares[order])
        if first.spans is not None and second.spans is not None:
            scores = {
                (int(tokens[start]), int(tokens[end - 1]) + 1, type): score
                for tokens, found in zip(rows, (first.spans, second.spans), strict=True)
                for (start, end, type), score in found.items()
            }
            tagging = replace(tagging, spans=scores)
        if first.document_spans is None:
            return tagging
        spans = list(spans_of(batch.with_tags(self.tags, tagging.best)))
        for sentence, found in zip(read.tolist(), first.document_spans, strict=True):
            spans[sentence] = found
        return replace(tagging, document_spans=spans)
