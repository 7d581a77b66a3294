"""No model at all: a tagger's stored output, looked up by document or by sentence."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from seqrisk._base.errors import InputError, option, warn
from seqrisk._base.types import Ints, Keys
from seqrisk.corpus.alignment import Stretch, by_sentence, spans_of, stretches
from seqrisk.corpus.checks import excerpt
from seqrisk.corpus.corpus import UNLABELLED, Corpus, mix
from seqrisk.corpus.document import Span
from seqrisk.corpus.text import Summary, Text
from seqrisk.io.layout import Options
from seqrisk.io.sources import FileOptions, Source, layouts
from seqrisk.taggers.adapters.outputs import (
    Survey,
    as_tagging,
    from_spans,
    has_scores,
    token_scores,
)
from seqrisk.taggers.protocol import PlainTagging, Tagger

_NAME_FIELD = "tagger"


def prediction_paths(names: str) -> list[Path]:
    """Return the files, folders or globs in `FILE,FILE`. A name that exists is never split."""
    if os.path.exists(names):  # noqa: PTH110 (pathlib raises if a long list is too long a name)
        return [Path(names)]
    if not (paths := [Path(name) for name in names.split(",") if name]):
        raise InputError(f"predictions:{names} is incomplete; write it like predictions:FILE.")
    return paths


def stored(
    source: Source, loading: Mapping[str, Any], name: str = "the stored output"
) -> "Predictions":
    """Open stored output in any corpus format, given the options of `as_tagger`."""
    given: dict[str, Any] = {
        key: loading.get(key) for key in ("prediction_column", *FileOptions.__annotations__)
    }
    parts, kinds, doubts = [], {}, {}
    for layout in layouts(source, Options(predicted=True, is_main=False, **given)):
        if not any(map(len, blocks := list(layout.read()))):
            raise layout.error(None, "there are no sentences in it; check that it is complete.")
        parts.append(Corpus.join(blocks))
        _check_tagged(parts[-1], layout.file.name)
        kinds[_kind(parts[-1])] = layout.file.name
        if layout.doubts:
            doubts[Summary.of(parts[-1])] = (
                f"{layout.file.name}: labels and predictions would both be read from "
                f"{layout.called([layout.tags or ''])}, though there is also "
                f"{layout.called(layout.doubts)}; say which is which with {option('column')} or "
                f"{option('prediction_column')}."
            )
    if len(kinds) > 1:
        found = ", but ".join(f"{path} has {kind}" for kind, path in kinds.items())
        raise InputError(f"{found}; store the same kind of prediction for all texts.")
    output = Corpus.join(parts)
    if doubts:
        doubts.setdefault(Summary.of(output), next(iter(doubts.values())))
    return replace(from_corpus(output, loading.get("tags"), name), doubts=doubts)


def from_corpus(
    output: Corpus, tags: Sequence[str] | None = None, name: str = "the corpus"
) -> "Predictions":
    """Take a tagged corpus as a tagger's output."""
    _check_tagged(output, name)
    keys, first, inverse = np.unique(output.keys, return_index=True, return_inverse=True)
    tagged = output.hash_sentences(mix(output.tags_in(output.tagset).astype(np.uint64) + 1))
    is_by_sentence = np.array([spans is None for spans in output.spans or [None]])
    if differing := np.sum((tagged != tagged[first][inverse]) & is_by_sentence):
        warn(
            f"{name}: {differing:,} sentences repeat an earlier one with other tags; unless the "
            "text has the same sentences in the same order, the first tags are used for all copies."
        )
    models = sorted(set(output.fields.get(_NAME_FIELD, ())) - {""})
    fingerprint = ":".join(["predictions", _kind(output), *models])
    confidences = output.confidences if _kind(output) == "confidences" else None
    fields = {"document": _names(output)} if output.documents else {}
    stored = replace(output, fields=fields, confidences=confidences)
    known = tuple(tags) if tags else Survey.of(output).completed()
    return Predictions(name, known, fingerprint, stored, keys, first)


@dataclass(frozen=True, eq=False)
class Predictions(Tagger):
    """Each night's file is new while its tagger is the same, so the fingerprint is not of content.

    It holds the kind of output, and whatever the records say under the key `tagger`.
    """

    name: str
    tags: tuple[str, ...]
    fingerprint: str
    stored: Corpus
    keys: Keys  # The distinct sentences' keys, sorted.
    sentences: Ints  # Where each key first occurs.
    doubts: Mapping[Summary, str] = field(default_factory=dict)  # Labels that must not be these.

    @property
    def is_stored(self) -> bool:
        return True

    @property
    def advice(self) -> str:
        return f"For the predictions' column there is {option('prediction_column')}."

    def surveyed(self, texts: Iterable[Text]) -> "Predictions":
        """Refuse to be compared with itself, where its file may also hold the real predictions."""
        for text in texts if self.doubts else ():
            if text.summary() in self.doubts:
                raise InputError(self.doubts[text.summary()])
        return self

    def run(self, batch: Corpus) -> PlainTagging:
        """Spans are found by their document's text, so the tokens on either side do not matter."""
        return (self._by_document(batch) if self._by_text else None) or self._by_sentence(batch)

    def _by_document(self, batch: Corpus) -> PlainTagging | None:
        lacking, ids = [], _names(batch)

        def find(stretch: Stretch) -> Sequence[Span]:
            if not (copies := self._by_text.get(stretch.document.text)):
                lacking.append(stretch)
                return ()
            name, first = ids[stretch.sentences.start], next(iter(copies.values()))
            if name not in copies and any(spans != first for spans in copies.values()):
                warn(
                    f"{self.name}: copies of one text have different spans, and the first copy's "
                    "are used; give each row the same id on both sides."
                )
            return copies.get(name, first)

        spans = by_sentence(batch, find)
        if not lacking:
            return from_spans(batch, spans, self.tags, self.name, is_scored=self._is_scored)
        if not batch.documents or np.isin(batch.keys, self.keys).all():
            return None
        raise InputError(
            f"{self.name} has no prediction for the document {ids[lacking[0].sentences.start]}, "
            f"{excerpt(lacking[0].document.text.split())} ({len(lacking):,} are missing). "
            "Predictions must cover the new text and the dev text, with each text unchanged, and "
            "an empty list where nothing was found: name both as predictions:NEW,DEV."
        )

    @cached_property
    def _by_text(self) -> Mapping[str, Mapping[str, Sequence[Span]]]:
        """The spans of each text, by the name of each document that has it."""
        stored, table = self.stored, defaultdict[str, dict[str, Sequence[Span]]](dict)
        if stored.spans and _kind(stored) == "tags":
            spans = spans_of(stored)
            for stretch in stretches(stored):
                name = stored.fields["document"][stretch.sentences.start]
                table[stretch.document.text].setdefault(name, stretch.own(spans))
        return table

    @cached_property
    def _is_scored(self) -> bool:
        return has_scores(self.stored.spans or ())

    def _by_sentence(self, batch: Corpus) -> PlainTagging:
        at = np.searchsorted(self.keys, batch.keys) % len(self.keys)
        if len(missing := np.flatnonzero(self.keys[at] != batch.keys)):
            raise self._lacking(batch, missing)
        # Where the batch is a stretch of the stored text, each copy of a sentence has its own tags.
        chosen = self.sentences[at]
        start = (chosen - np.arange(len(batch))).max()
        if np.array_equal(self.stored.keys[start : start + len(batch)], batch.keys):
            chosen = start + np.arange(len(batch))
        output = self.stored.select(chosen)
        tagging = as_tagging(output, self.tags, self.name)
        if not self._is_scored:
            return tagging
        return replace(tagging, spans=token_scores(output, spans_of(output)))

    def over_tags(self, tags: Sequence[str]) -> "Predictions":
        """Return the same predictions as indices into `tags`, those of an earlier night."""
        return replace(self, tags=tuple(tags))

    def _lacking(self, batch: Corpus, missing: Ints) -> InputError:
        origin = f" of {batch.fields['file'][missing[0]]}" if "file" in batch.fields else ""
        return InputError(
            f"{self.name} has no prediction for the sentence {excerpt(batch.words(missing[0]))}"
            f"{origin} ({len(missing):,} of these {len(batch):,} are missing). Predictions must "
            "cover the new text and the dev text, with the same words and sentence breaks: name "
            "both as predictions:NEW,DEV, and give NEW itself as the text."
        )


def _names(corpus: Corpus) -> list[str]:
    """Return (S,) each document's id, or its row's number in whichever file."""
    return [name.rpartition("#")[2] for name in corpus.fields.get("document", [""] * len(corpus))]


def _kind(output: Corpus) -> str:
    if output.probabilities is not None:
        return "probabilities"
    is_hard = output.confidences is None or np.isnan(output.confidences).all()
    return "tags" if is_hard else "confidences"


def _check_tagged(output: Corpus, name: str) -> None:
    if output.tag_ids is None or not output.tagset:
        raise InputError(
            f"{name} holds no predicted tags; locate them with {option('prediction_column')}."
        )
    if len(gaps := np.flatnonzero(output.tag_ids == UNLABELLED)):
        sentence = int(np.searchsorted(output.offsets, gaps[0], side="right")) - 1
        raise InputError(
            f"{name}: sentence {sentence + 1}, {excerpt(output.words(sentence))}, has a word "
            "without a predicted tag; every word needs one."
        )
