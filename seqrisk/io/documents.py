"""Write a record for each document: its fields, its text unchanged, and its character spans."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from functools import lru_cache
from itertools import chain, pairwise, repeat
from typing import Any

import numpy as np

from seqrisk._base.errors import require, warn
from seqrisk.corpus.alignment import (
    Stretch,
    continues_document,
    placed,
    spans_of,
    stretches,
    with_documents,
)
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.document import Document, Span, flattened
from seqrisk.corpus.schemes import roles
from seqrisk.io import cells, docbin, frames, jsonl
from seqrisk.io.dialects import guarded, quoted
from seqrisk.io.mappings import Scalar

_OWN_KEYS = ("text", "spans", "expected_errors", "expected_missed")
_DECIMALS = 4
_NEGATIVE = re.compile(r"-\d+(\.\d+)?")


class Records(list[dict[str, Any]]):
    """One dict for each document, as `tag --documents` writes them."""

    labels: Any = None  # The index of the frame or series that they came from.

    def to_pandas(self) -> Any:
        """Return a row for each document, with the index of the frame that was tagged."""
        is_aligned = self.labels is not None and len(self.labels) == len(self)
        return require("pandas", "pandas").DataFrame(self, self.labels if is_aligned else None)


def in_documents(batches: Iterable[Corpus]) -> Iterator[Corpus]:
    """Give tokenized text its documents: those that its file marks, or else each sentence."""
    held: list[Corpus] = []
    for batch in batches:
        if batch.documents is not None:
            yield from map(_with_marked_documents, held)
            yield batch
            held = []
            continue
        batch = Corpus.join([*held, batch])
        last = int(np.flatnonzero(~continues_document(batch))[-1])  # This one may go on.
        if last:
            yield _with_marked_documents(batch.select(slice(last)))
        held = [batch.select(slice(last, None))]
    yield from map(_with_marked_documents, held)


def _with_marked_documents(batch: Corpus) -> Corpus:
    return with_documents(batch, continues_document(batch))


def records(batch: Corpus) -> Iterator[dict[str, Any]]:
    return (record for record, _ in _with_tokens(batch))


def _with_tokens(batch: Corpus) -> Iterator[tuple[dict[str, Any], Stretch | None]]:
    batch = with_documents(batch)
    spans, blanks = spans_of(batch), defaultdict(list)
    if batch.errors is not None and batch.confidences is not None:
        # A span has the least confidence of its words. One of mere white space cannot be right.
        shares = batch.confidences.tolist()
        scores = iter([min(shares[t.start : t.stop], default=0.0) for _, t in placed(batch, spans)])
        spans = [[span._replace(score=next(scores)) for span in row] for row in spans]
    for sentence, blank in batch.blanks:
        blanks[sentence].append((_record(blank, (), _expected(batch, slice(0))), None))
    for stretch in stretches(batch):
        yield from blanks[stretch.sentences.start]
        tokens = slice(stretch.first, stretch.first + len(stretch.starts))
        found = [span for span in stretch.own(spans) if span.is_in_text]
        yield _record(stretch.document, found, _expected(batch, tokens)), stretch
    yield from blanks[len(batch)]


def _expected(batch: Corpus, tokens: slice) -> dict[str, Any]:
    """Return the errors and, by type, the uncovered entities that are expected on these tokens."""
    found: dict[str, Any] = {}
    if batch.errors is not None:
        found["expected_errors"] = round(max(0.0, float(batch.errors[tokens].sum())), _DECIMALS)
    if batch.missed is not None:
        counts = batch.missed[tokens].sum(axis=0).round(_DECIMALS).tolist()
        found["expected_missed"] = dict(zip(_types(batch.tagset), counts, strict=True))
    return found


@lru_cache(maxsize=8)
def _types(tagset: tuple[str, ...]) -> tuple[str, ...]:
    return roles(tagset).types


def _record(document: Document, spans: Sequence[Span], expected: dict[str, Any]) -> dict[str, Any]:
    record = {
        key: json.loads(value) if isinstance(value, Scalar) else value
        for key, value in document.fields.items()
        if key not in ("text", "spans", *expected)
    }
    record["text"] = document.text
    record["spans"] = [
        {"start": start, "end": end, "label": label, "text": document.text[start:end]}
        | ({} if score is None else {"confidence": round(score, _DECIMALS)})
        for start, end, label, score in spans
    ]
    return record | expected


def _as_text(value: Any) -> str:
    return value.isoformat() if isinstance(value, date) else str(value)


_encode = json.JSONEncoder(ensure_ascii=False, default=_as_text).encode


class _Lines(jsonl.Writer):
    def objects(self, batch: Corpus) -> Iterator[str]:
        return map(_encode, records(batch))


class _Array(_Lines, jsonl.ArrayWriter):
    pass


class _Table(cells.Writer):
    """The columns are those of the first batch, and the spans are JSON."""

    names: Sequence[str] = ()
    n_guarded = 0

    def draft(self, batch: Corpus) -> tuple[list[dict[str, str]], int]:
        """Return each document's cells, and how many texts got an apostrophe."""
        found = list(records(batch))
        rows = [{name: _cell(value) for name, value in record.items()} for record in found]
        return rows, sum(guarded(record["text"]) != record["text"] for record in found)

    def place(self, draft: tuple[list[dict[str, str]], int]) -> bytes:
        (rows, n_guarded), lines = draft, []
        keys = dict.fromkeys(chain.from_iterable(rows))
        if not self.names:
            self.names = sorted(keys, key=lambda key: key in _OWN_KEYS)
            lines.append(",".join(quoted(guarded(name)) for name in self.names))
        if late := [key for key in keys if key not in self.names]:
            warn(f"the field {late[0]!r} first occurs after the header; JSON lines would keep it.")
        lines += (",".join(map(row.get, self.names, repeat(""))) for row in rows)
        self.n_guarded += n_guarded
        return cells.utf_8("\r\n".join([*lines, ""]))

    def close(self) -> bytes:
        if self.n_guarded:
            warn(
                f"texts that a spreadsheet would run as formulas ({self.n_guarded:,} in all) got "
                "an apostrophe in front, which the offsets do not count; other formats have none."
            )
        return b""


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return quoted(value if _NEGATIVE.fullmatch(value) else guarded(value))
    if isinstance(value, list | dict):
        return quoted(_encode(value))
    return "" if value is None else quoted(str(value))


class _Parquet(frames.ParquetWriter):
    def rows(self, batch: Corpus) -> list[dict[str, Any]]:
        return list(records(batch))


class _DocBin(cells.Writer):
    """The fields go to `user_data`. A word is cut where a span starts or ends inside it."""

    def __init__(self, column: str | None = None) -> None:
        super().__init__(column)
        self.spacy = require("spacy", "spacy")
        self.docs = self.spacy.tokens.DocBin(store_user_data=True)
        self.vocab = self.spacy.vocab.Vocab()

    def place(self, batch: Corpus) -> bytes:
        for record, stretch in _with_tokens(batch):
            text, spans = record.pop("text"), record.pop("spans")
            cuts = [*stretch.starts, *stretch.ends] if stretch else []
            doc = self.spacy.tokens.Doc(self.vocab, *_words(text, cuts, spans))
            every = [Span(span["start"], span["end"], span["label"]) for span in spans]
            doc.ents = [doc.char_span(*span[:3]) for span in flattened(every)]
            if len(doc.ents) < len(every):
                doc.spans[docbin.NESTED] = [doc.char_span(*span[:3]) for span in every]
            if stretch:
                firsts = batch.offsets[stretch.sentences] - stretch.first
                openers = {stretch.starts[first] for first in firsts[1:].tolist()}
                for token in doc[1:]:
                    token.is_sent_start = token.idx in openers
            doc.user_data = json.loads(_encode(record)) | {
                (*docbin.CONFIDENCE, span["start"], span["end"]): span["confidence"]
                for span in spans
                if "confidence" in span
            }
            self.docs.add(doc)
        return b""

    def close(self) -> bytes:
        return self.docs.to_bytes()


def _words(text: str, cuts: Iterable[int], spans: Sequence[Any]) -> tuple[list[str], list[bool]]:
    """Cut the text as spaCy does: one space belongs to the word before it, and more are a word."""
    starts, ends = ({span[edge] for span in spans} for edge in ("start", "end"))
    words: list[str] = []
    spaces: list[bool] = []
    for start, end in pairwise(sorted({0, *cuts, *starts, *ends, len(text)})):
        is_edge = start in starts or start + 1 in ends  # Of a span, which needs a word there.
        if words and not spaces[-1] and text[start] == " " and not is_edge:
            spaces[-1], start = True, start + 1
        if start < end:
            words.append(text[start:end])
            spaces.append(False)
    return words, spaces


WRITERS: dict[str, type[cells.Writer]] = {
    "jsonl": _Lines,
    "json": _Array,
    "csv": _Table,
    "parquet": _Parquet,
    "spacy": _DocBin,
}
