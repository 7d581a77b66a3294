"""Build corpora from formats that come one record at a time: JSON, CSV, brat and DocBin."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

import numpy as np

from seqrisk._base.errors import warn
from seqrisk._base.types import Floats, Ints
from seqrisk.corpus import checks
from seqrisk.corpus.corpus import NO_TAG, Corpus, intern, tokenized
from seqrisk.corpus.formats import names
from seqrisk.corpus.formats.decoding import File
from seqrisk.corpus.formats.readers import FileName, Options, finish
from seqrisk.corpus.formats.spans import Span, to_tags
from seqrisk.corpus.limits import MAX_TAGS

_GROUP_TOKENS = 50_000
_GROUP_NUMBERS = 1_000_000
_UNACCEPTED = "records that were rejected, ignored or not answered were left out"


@dataclass(slots=True)
class Record:
    """A sentence's or a document's words, or else a raw text. The lists have one entry per word."""

    line: int  # 0 for a whole file.
    words: Sequence[str] | None = None
    text: str | None = None
    tags: Sequence[str | None] | None = None
    spans: Sequence[Span] | None = None  # In characters of `text`.
    spaces: Sequence[bool] | None = None
    starts: Sequence[bool] | None = None  # Where further sentences start.
    dense: Sequence[Sequence[float]] | None = None
    confidences: Sequence[float | None] | None = None
    probabilities: Sequence[Mapping[str, float]] | None = None
    lines: Sequence[int] | None = None  # If the words are not all on `line`.
    fields: Mapping[str, str] = field(default_factory=dict)
    is_accepted: bool = True  # Otherwise it was rejected or never answered, and is no label.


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
            if record.is_accepted:
                yield record
            else:
                self.note(record.line, _UNACCEPTED, record.text or str(record.words))


def corpora(records: Iterable[Record], file: File, options: Options) -> Iterator[Corpus]:
    remarks = _Remarks()
    for group in _groups(remarks.accepted(records)):
        try:
            if group[0].words is None:
                corpus, owned_by = _from_texts(group, options, remarks)
            else:
                corpus, owned_by = _from_words(group, remarks)
        except checks.SentenceError as error:
            raise file.error(group[error.index].line, error.cause) from error
        if len(corpus):
            owners = [group[i] for i in owned_by.tolist()]
            lines = np.repeat([record.line for record in owners], corpus.lengths)
            if owners[0].lines:
                lines = np.array([line for record in owners for line in record.lines or ()])
            yield finish(replace(corpus, fields=_fields(owners)), file, options, lines)
    for remark, (line, example) in remarks.first.items():
        count = remarks.counts[remark]
        warn(f"{file.place(line)}: {remark} ({count:,} in all, first {example[:40]!r}).")


def _groups(records: Iterable[Record]) -> Iterator[list[Record]]:
    """Yield bounded runs of records, all of words or all of raw text."""
    records = (record for record in records if record.words or record.words is None)
    for _, run in groupby(records, lambda record: record.words is None):
        group, tokens, numbers = [], 0, 0
        for record in run:
            group.append(record)
            tokens += len(record.words) if record.words else 1 + len(record.text or "") // 5
            if record.dense and isinstance(record.dense[0], list):
                numbers += len(record.dense) * len(record.dense[0])
            if tokens >= _GROUP_TOKENS or numbers >= _GROUP_NUMBERS:
                yield group
                group, tokens, numbers = [], 0, 0
        if group:
            yield group


def _from_words(group: Sequence[Record], remarks: _Remarks) -> tuple[Corpus, Ints]:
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
    for index, record in enumerate(group):
        if record.spans is not None:
            record.tags = _tags(record, sentences[index], index, remarks)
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
    return corpus, np.searchsorted(firsts, corpus.offsets[:-1], side="right") - 1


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


def _from_texts(
    group: Sequence[Record], options: Options, remarks: _Remarks
) -> tuple[Corpus, Ints]:
    corpus, text_of = tokenized([record.text or "" for record in group], options.tokenizer)
    if len(corpus) and any(record.spans is not None for record in group):
        tags = [
            _tags(group[index], [word for _, words in run for word in words], index, remarks)
            for index, run in groupby(zip(text_of.tolist(), corpus, strict=True), itemgetter(0))
        ]
        corpus = corpus.with_tags(*_intern_tags(tags))
    return corpus, text_of


def _tags(record: Record, words: Sequence[str], index: int, remarks: _Remarks) -> list[str]:
    if record.spans is None:
        return [NO_TAG] * len(words)
    try:
        return to_tags(record.text or "", words, record.spans, partial(remarks.note, record.line))
    except ValueError as error:
        raise checks.SentenceError(index, str(error)) from error


def _fields(owners: Sequence[Record]) -> dict[str, Sequence[str]]:
    keys = dict.fromkeys(chain.from_iterable(record.fields for record in owners))
    fields: dict[str, Sequence[str]] = {
        key: [record.fields.get(key, "") for record in owners] for key in keys
    }
    if document := names.find(keys, names.DOCUMENT):
        fields["document"] = fields[document]
        if document != "document":  # An alias, which is not to be written twice.
            fields["document"] = list(map(FileName, fields[document]))
    return fields
