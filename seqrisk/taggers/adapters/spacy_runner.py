"""Run part of a spaCy pipeline on sentences or on whole texts, and fingerprint that part."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from seqrisk._base.arrays import offsets_from, runs_of
from seqrisk._base.errors import InputError, option
from seqrisk._base.types import FilePath, Floats, Ints
from seqrisk.corpus import document
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.tokenizer import Tokenizer
from seqrisk.taggers.adapters import foreign
from seqrisk.taggers.adapters.answers import Answers
from seqrisk.taggers.adapters.documents import DocumentModel, TaggedText
from seqrisk.taggers.adapters.fingerprint import Fingerprint
from seqrisk.taggers.adapters.foreign import calling, digest, is_older_fingerprint
from seqrisk.taggers.adapters.spacy_pipelines import (
    Pipes,
    all_pipes,
    as_docs,
    entity_finders,
    is_custom,
    settings,
    token_bounds,
    weights_digest,
)
from seqrisk.taggers.protocol import PlainTagging, Span, span_scores

TOKENS_AT_ONCE = 2_000  # Bounds the memory that spaCy's layers and beams take.
_CHARACTERS_AT_ONCE = 5 * TOKENS_AT_ONCE


class DocTags(NamedTuple):
    """A component's work on some Docs, by their own tokens."""

    docs: list[Any]
    best: Sequence[Ints]
    probabilities: Sequence[Floats | None]
    candidates: Sequence[dict[Span, float] | None]


@dataclass(frozen=True, eq=False)
class PipelineRunner(DocumentModel, ABC):
    """A text is read as `nlp` reads it. A sentence without one is a `Doc` with its own words."""

    nlp: Any
    component: str

    @property
    @abstractmethod
    def tags(self) -> tuple[str, ...]: ...

    @abstractmethod
    def read(self, doc: Any) -> list[int]:
        """Return the tags that a `Doc`'s tokens carry, as indices into `tags`; -1 for others."""

    @abstractmethod
    def _apply(self, pipes: Pipes, docs: list[Any]) -> DocTags:
        """Run the pipes, of which the component is the last."""

    @property
    def tokenizer(self) -> Tokenizer:
        return self._cut

    def _cut(self, run: str) -> list[str]:
        """Cut raw text as the pipeline does."""
        with calling("spaCy's tokenizer failed"):
            return [token.text for token in self.nlp.tokenizer(run)]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the components that run and of the word vectors; the vocabulary may grow."""
        running = dict(self._pipes) | dict(entity_finders(self.nlp))
        pipes = [(n, pipe) for n, pipe in self._pipes_for_texts if n in running or is_custom(pipe)]
        return self._digest(pipes, self._declared_tags)

    def has_fingerprint(self, saved: str) -> bool:
        if saved == self.fingerprint:
            return True
        older = weights_digest(self.nlp, self._pipes, [self.component, *self._declared_tags])
        return is_older_fingerprint(saved, [older])

    @property
    def lineage(self) -> Mapping[str, Any]:
        """A whole pipeline's last word rests on whichever of its components was adapted."""
        entries = self.nlp.meta.get(foreign.LINEAGE_KEY, {})
        return foreign.lineage_from(
            next((entries[n] for n in self._deciding if n in entries), None)
        )

    def cached(self, folder: FilePath | None) -> Self:
        """On a text, the output depends on all components."""
        fingerprint = self._digest(all_pipes(self.nlp), self.tags)
        return replace(self, answers=Answers(fingerprint, folder))

    def _digest(self, pipes: Pipes, tags: Sequence[str]) -> str:
        with calling("cannot read the spaCy pipeline's settings"):
            parts = settings(self.nlp, pipes)
            others = [part if isinstance(part, str) else Fingerprint(part).value for part in parts]
        return digest([weights_digest(self.nlp, pipes, [self.component, *tags]), *others])

    @property
    def _declared_tags(self) -> tuple[str, ...]:
        """Those that are known before any text is read."""
        return self.tags

    @cached_property
    def _pipes(self) -> Pipes:
        """The component, after the shared encoders that it listens to."""
        return [
            (name, pipe)
            for name, pipe in self.nlp.pipeline
            if name == self.component or self.component in getattr(pipe, "listening_components", ())
        ]

    @property
    def _deciding(self) -> list[str]:
        """The components that choose its tags."""
        return [self.component]

    @property
    def _pipes_for_texts(self) -> Pipes:
        """All the components before this one run too: a parser's sentences bound the entities."""
        pipes = all_pipes(self.nlp)
        names = [name for name, _ in pipes]
        return pipes[: names.index(self.component) + 1] if self.component in names else pipes

    def _tag_sentences(self, batch: Corpus) -> PlainTagging:
        outputs = []
        for part in replace(batch, documents=None).batches(TOKENS_AT_ONCE):
            outputs.append(self._output(self._pipes, as_docs(self.nlp, part))._replace(docs=[]))
        best = np.concatenate([tags for output in outputs for tags in output.best])
        if len(best) != batch.n_tokens:
            raise InputError(
                "this spaCy pipeline merges or splits tokens; disable the component that does, "
                f"or choose a trained one with {option('component')}."
            )
        shares: Any = [rows for output in outputs for rows in output.probabilities]
        scored: Any = [found for output in outputs for found in output.candidates]
        spans = None
        if scored[0] is not None:
            spans = span_scores(
                ((offset + start, offset + end, type), probability)
                for offset, sentence in zip(batch.offsets[:-1].tolist(), scored, strict=True)
                for (start, end, type), probability in sentence.items()
            )
        return PlainTagging(best, None if shares[0] is None else np.concatenate(shares), spans)

    def _read(self, texts: Sequence[str]) -> Iterator[TaggedText]:
        pipes = self._pipes_for_texts
        for run in runs_of(offsets_from(list(map(len, texts))), _CHARACTERS_AT_ONCE):
            with calling("spaCy's tokenizer failed"):
                docs = list(map(self.nlp.make_doc, texts[run]))
            outputs = zip(texts[run], *self._output(pipes, docs), strict=True)
            for text, doc, best, probabilities, scored in outputs:
                bounds = token_bounds(doc, text)
                found = _in_characters(self._entities(doc), bounds)
                yield TaggedText(bounds, best, probabilities, found, _in_characters(scored, bounds))

    def _entities(self, doc: Any) -> dict[Span, None] | None:
        return None

    def _output(self, pipes: Pipes, docs: list[Any]) -> DocTags:
        with calling(f"spaCy's {self.component} failed"):
            return self._apply(pipes, docs)

    def _left_on(self, docs: list[Any], scored: Sequence[dict[Span, float]] = ()) -> DocTags:
        best = [np.array(self.read(doc), dtype=np.int32) for doc in docs]
        return DocTags(docs, best, [None] * len(docs), scored or [None] * len(docs))

    @cached_property
    def _index(self) -> dict[str, int]:
        return {tag: i for i, tag in enumerate(self.tags)}


def _in_characters(
    spans: Mapping[Span, float | None] | None, bounds: Ints
) -> list[document.Span] | None:
    if spans is None:
        return None
    starts, ends = bounds.T.tolist()
    return sorted(
        document.Span(starts[first], ends[stop - 1], type, None if score is None else float(score))
        for (first, stop, type), score in spans.items()
    )
