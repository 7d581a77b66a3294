"""The one builder of a corpus from records: JSON, tables, brat and DocBin."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, groupby
from typing import Any

import numpy as np

from seqrisk._base.collector import collector_paused
from seqrisk._base.errors import warn
from seqrisk._base.interning import intern
from seqrisk._base.types import Floats, Ints
from seqrisk.corpus import alignment, checks, document
from seqrisk.corpus.checks import MAX_TAGS
from seqrisk.corpus.corpus import NO_TAG, Corpus, tokenized
from seqrisk.corpus.document import Document, Mention
from seqrisk.io.finishing import finish
from seqrisk.io.layout import Layout

_GROUP_TOKENS = 12_000  # So many stay in the cache.
_RAW_PER_TOKEN = 20  # Raw text comes in larger groups, as each distinct word is cut once in each.
_GROUP_NUMBERS = 1_000_000
_UNACCEPTED = "records that were rejected, ignored or not answered were left out"
_ELSEWHERE = "records with spans in another of their texts were read without those"
_PARTIAL = "a yes to one span leaves the other words without a tag"
_INSIDE_WORD = (
    "spans that start or end inside a word tag all of it, but are scored by their offsets"
)
_SPACED = "spans that start or end with white space are scored with it, so few will match"


@dataclass(slots=True)
class Record:
    """A sentence's or a document's words, or else a raw text. The lists have one entry per word."""

    line: int  # 0 for a whole file.
    words: Sequence[str] | None = None
    text: str | None = None
    tags: Sequence[str | None] | None = None
    spans: Sequence[Mention] | None = None  # In `text`.
    bounds: Sequence[tuple[int, int]] | None = None  # Where the words are in `text`.
    spaces: Sequence[bool] | None = None
    starts: Sequence[bool] | None = None  # Where further sentences start.
    dense: Sequence[Sequence[float]] | None = None
    confidences: Sequence[float | None] | None = None
    probabilities: Sequence[Mapping[str, float]] | None = None
    fields: Mapping[str, str] = field(default_factory=dict)
    values: Mapping[str, Any] = field(default_factory=dict)  # For `Document.fields`.
    is_accepted: bool = True  # Otherwise it was rejected or never answered, and is no label.
    is_partial: bool = False  # Nothing is known of the words outside its spans.
    n_elsewhere: int = 0  # Spans that are in another text than this one.


class _Remarks:
    """Counts what had to be decided about a file's records, to warn once of each kind."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.first: dict[str, tuple[int, str]] = {}

    def note(self, line: int, remark: str, example: str) -> None:
        self.counts[remark] += 1
        self.first.setdefault(remark, (line, example))

    def accepted(self, records: Iterable[Record]) -> Iterator[Record]:
        for record in records:
            if record.n_elsewhere:
                self.note(record.line, _ELSEWHERE, record.text or "")
            if record.is_accepted:
                yield record
            else:
                self.note(record.line, _UNACCEPTED, record.text or str(record.words))


def corpora(records: Iterable[Record], layout: Layout) -> Iterator[Corpus]:
    remarks = _Remarks()
    groups = _groups(remarks.accepted(records))

    @collector_paused()
    def advance() -> Corpus | None:
        group = next(groups, None)
        return None if group is None else _corpus(group, layout, remarks)

    yield from iter(advance, None)
    for remark, (line, example) in remarks.first.items():
        count = remarks.counts[remark]
        warn(f"{layout.file.place(line)}: {remark} ({count:,} in all, first {example[:40]!r}).")


def _corpus(group: Sequence[Record], layout: Layout, remarks: _Remarks) -> Corpus:
    try:
        if group[0].words is None:
            documents = [Document(record.text or "", record.values) for record in group]
            corpus, owned_by = tokenized(documents, layout.options.tokenizer)
        else:
            corpus, owned_by = _from_words(group)
    except checks.SentenceError as error:
        raise layout.error(group[error.index].line, error.cause) from error
    owners = [group[i] for i in owned_by.tolist()]
    lines = np.repeat([record.line for record in owners], corpus.lengths)
    corpus = replace(corpus, fields=_fields(owners))
    for record in group:
        if record.spans and not (record.text or "").strip():
            _spans(record, layout, remarks)  # It has no words, and so would go unchecked.
    if any(record.spans is not None for record in owners):
        corpus = _with_spans(corpus, owners, layout, remarks)
    return finish(corpus, layout, lines)


def _groups(records: Iterable[Record]) -> Iterator[list[Record]]:
    """Yield bounded runs of records, all of words or all of raw text."""
    records = (
        replace(record, words=None) if record.words == [] else record
        for record in records
        if record.words or record.words is None or record.text == ""
    )
    for _, run in groupby(records, lambda record: record.words is None):
        group, tokens, numbers = [], 0, 0
        for record in run:
            group.append(record)
            tokens += (
                len(record.words) if record.words else 1 + len(record.text or "") // _RAW_PER_TOKEN
            )
            numbers += sum(map(len, record.fields.values())) // 8  # They take as much room.
            if record.dense and isinstance(record.dense[0], list):
                numbers += len(record.dense) * len(record.dense[0])
            if tokens >= _GROUP_TOKENS or numbers >= _GROUP_NUMBERS:
                yield group
                group, tokens, numbers = [], 0, 0
        if group:
            yield group


def _from_words(group: Sequence[Record]) -> tuple[Corpus, Ints]:
    """Return the sentences, and (S,) the record of each."""
    sentences = [record.words or () for record in group]

    def column(name: str, default: Any) -> list[Any] | None:
        rows = [getattr(record, name) for record in group]
        if all(row is None for row in rows):
            return None
        filled = [
            [default] * len(w) if r is None else r for r, w in zip(rows, sentences, strict=True)
        ]
        return checks.as_rows(filled, name, like=sentences)

    corpus = Corpus.from_sentences(sentences)
    if spaces := column("spaces", True):
        corpus = replace(corpus, spaces=np.fromiter(map(bool, chain.from_iterable(spaces)), bool))
    if dense := column("dense", []):
        corpus = replace(corpus, dense=np.concatenate(checks.as_feature_arrays(dense)))
    if tags := column("tags", NO_TAG):
        corpus = corpus.with_tags(*_intern_tags(tags))
    if probabilities := column("probabilities", None):
        corpus = _with_probabilities(corpus, probabilities)
    if confidences := column("confidences", None):
        corpus = replace(corpus, confidences=np.concatenate(_shares(confidences, "confidences")))
    firsts = corpus.offsets
    if starts := column("starts", False):
        inner = np.flatnonzero([start == 1 for start in chain.from_iterable(starts)])
        corpus = replace(corpus, offsets=np.union1d(firsts, inner))
    owned_by = np.searchsorted(firsts, corpus.offsets[:-1], side="right") - 1
    if bounds := column("bounds", (0, 0)):
        documents = [r.bounds and Document(r.text or "", r.values, is_raw=False) for r in group]
        corpus = replace(
            corpus,
            documents=[documents[i] or None for i in owned_by.tolist()],
            bounds=np.array(list(chain.from_iterable(bounds)), dtype=np.int32),
        )
    return corpus, owned_by


def _intern_tags(rows: Sequence[Sequence[Any]]) -> tuple[list[str], Any]:
    try:
        tagset, ids = intern(chain.from_iterable(rows))
    except TypeError:
        raise checks.not_a_string(rows, "tag") from None
    if not all(tag is None or isinstance(tag, str) for tag in tagset):
        raise checks.not_a_string(rows, "tag")
    return [tag or NO_TAG for tag in tagset], ids


def _with_probabilities(corpus: Corpus, rows: Sequence[Sequence[Mapping[str, float]]]) -> Corpus:
    """Add the distributions. A token without a tag gets its most probable one."""
    for index, row in enumerate(rows):
        if not all(isinstance(token, dict) and token for token in row):
            cause = 'each token needs its probabilities, as in {"NOUN": 0.9, "VERB": 0.1}.'
            raise checks.SentenceError(index, cause)
    tokens = list(chain.from_iterable(rows))
    tagset, ids = intern(chain(corpus.tagset, *tokens))
    if len(tagset) > MAX_TAGS:
        raise checks.SentenceError(0, f"the tags here are past the limit of {MAX_TAGS:,}.")
    values = _shares(
        [[p for token in row for p in token.values()] for row in rows], "probabilities"
    )
    probabilities = np.zeros((len(tokens), len(tagset)))
    owners = np.repeat(np.arange(len(tokens)), list(map(len, tokens)))
    probabilities[owners, ids[len(corpus.tagset) :]] = np.nan_to_num(np.concatenate(values))
    best = probabilities.argmax(axis=1)
    if corpus.tag_ids is not None:
        is_given = np.array([tag != NO_TAG for tag in corpus.tagset])[corpus.tag_ids]
        best = np.where(is_given, corpus.tags_in(tagset), best)
    return replace(corpus.with_tags(tagset, best), probabilities=probabilities)


def _shares(rows: Sequence[Sequence[Any]], what: str) -> list[Floats]:
    arrays = []
    for index, row in enumerate(rows):
        try:
            array = np.array(row, dtype=np.float64)
        except (TypeError, ValueError, OverflowError):
            array = np.array([-1.0])
        if array.ndim != 1 or ((array < 0) | (array > 1.001)).any():
            cause = f"{what} must be numbers from 0 to 1; apply a softmax to scores or logits."
            raise checks.SentenceError(index, cause)
        arrays.append(array.clip(max=1))
    return arrays


def _with_spans(
    corpus: Corpus, owners: Sequence[Record], layout: Layout, remarks: _Remarks
) -> Corpus:
    """Keep the records' spans, tag the words that they touch, and cut no sentence inside one."""
    names = np.array([*corpus.tagset, NO_TAG], dtype=object)
    tags = names[np.full(corpus.n_tokens, -1) if corpus.tag_ids is None else corpus.tag_ids]
    has_spans = np.zeros(len(corpus), dtype=bool)

    def find(stretch: alignment.Stretch) -> Sequence[document.Span]:
        record, text = owners[stretch.sentences.start], stretch.document.text
        if record.spans is None or record.text is None:
            return ()
        found = _spans(record, layout, remarks) if record.spans or record.is_partial else []
        if any(mention.is_tag for mention in record.spans):
            tokens = slice(stretch.first, stretch.first + len(stretch.starts))
            tags[tokens] = alignment.piece_tags(stretch.starts, stretch.ends, found)
            return ()
        has_spans[stretch.sentences] = True
        starts, ends = (set(stretch.starts), set(stretch.ends)) if found else (set(), set())
        for start, end, *_ in () if layout.options.predicted else found:
            if end and (start not in starts or end not in ends):
                is_spaced = text[start].isspace() or text[end - 1].isspace()
                remarks.note(record.line, _SPACED if is_spaced else _INSIDE_WORD, text[start:end])
        return found

    found = alignment.by_sentence(corpus, find)
    tagset, tag_ids = alignment.tags_for(corpus, found)
    covered = np.repeat(has_spans, corpus.lengths)
    tags[covered] = np.array(tagset, dtype=object)[tag_ids[covered]]
    tags[np.repeat([record.is_partial for record in owners], corpus.lengths) & (tags == "O")] = (
        NO_TAG
    )
    tagged = replace(
        corpus.with_tags(*intern(tags.tolist())),
        confidences=corpus.confidences,
        spans=[row if has else None for row, has in zip(found, has_spans, strict=True)],
    )
    if corpus.probabilities is not None:
        tagset = list(dict.fromkeys(corpus.tagset + tagged.tagset))
        tagged = replace(
            tagged,
            tagset=tuple(tagset),
            tag_ids=tagged.tags_in(tagset),
            probabilities=corpus.probabilities_in(tagset),
        )
    return alignment.uncut(tagged, found)


def _spans(record: Record, layout: Layout, remarks: _Remarks) -> list[document.Span]:
    """Place a record's mentions. If any is a token's tag, the labels of all are tags."""
    mentions, note = record.spans or (), partial(remarks.note, record.line)
    if any(mention.is_tag for mention in mentions):
        mentions = [m if m.is_tag else m._replace(label=f"B-{m.label}") for m in mentions]
    if record.is_partial and layout.options.tags == "required":
        raise layout.error(
            record.line, f"{_PARTIAL}, and labelled text is needed here; complete it."
        )
    if record.is_partial:
        note(_PARTIAL, record.text or "")
    origin: document.Origin = "predictions" if layout.options.predicted else "labels"
    try:
        return document.as_spans(record.text or "", mentions, note, origin)
    except ValueError as error:
        raise layout.error(record.line, str(error)) from error


def _fields(owners: Sequence[Record]) -> dict[str, Sequence[str]]:
    keys = dict.fromkeys(chain.from_iterable(record.fields for record in owners))
    return {key: [record.fields.get(key, "") for record in owners] for key in keys}
