"""Build corpora from formats that come one record at a time: JSON, CSV and DocBin."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, groupby
from typing import Any

import numpy as np

from seqrisk._base.types import Floats
from seqrisk.corpus import checks
from seqrisk.corpus.corpus import NO_TAG, Corpus, intern
from seqrisk.corpus.formats import names
from seqrisk.corpus.formats.decoding import File
from seqrisk.corpus.formats.options import FileName, Options, finish
from seqrisk.corpus.formats.spans import Span, to_tags
from seqrisk.corpus.limits import MAX_TAGS
from seqrisk.corpus.tokenizer import tokenize

_GROUP_TOKENS = 50_000
_GROUP_NUMBERS = 1_000_000


@dataclass(slots=True)
class Record:
    """A sentence's words, or else a raw text. The lists have one entry per word."""

    line: int
    words: Sequence[str] | None = None
    text: str | None = None
    tags: Sequence[str | None] | None = None
    spans: Sequence[Span] | None = None  # In characters of `text`.
    spaces: Sequence[bool] | None = None
    dense: Sequence[Sequence[float]] | None = None
    confidences: Sequence[float | None] | None = None
    probabilities: Sequence[Mapping[str, float]] | None = None
    lines: Sequence[int] | None = None  # If the words are not all on `line`.
    fields: Mapping[str, str] = field(default_factory=dict)


def corpora(records: Iterable[Record], file: File, options: Options) -> Iterator[Corpus]:
    for group in _groups(records):
        try:
            if group[0].words is None:
                corpus, owners = _from_texts(group, file, options)
            else:
                corpus, owners = _from_words(group), group
        except checks.SentenceError as error:
            raise file.error(group[error.index].line, error.cause) from error
        if len(corpus):
            lines = np.repeat([record.line for record in owners], corpus.lengths)
            if owners[0].lines:
                lines = np.array([line for record in owners for line in record.lines or ()])
            yield finish(replace(corpus, fields=_fields(owners)), file, options, lines)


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


def _from_words(group: Sequence[Record]) -> Corpus:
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
    return corpus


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
    group: Sequence[Record], file: File, options: Options
) -> tuple[Corpus, Sequence[Record]]:
    corpus, text_of = tokenize([record.text or "" for record in group], options.tokenizer)
    owners = [group[i] for i in text_of.tolist()]
    if len(corpus) and any(record.spans is not None for record in group):
        tags: list[Sequence[str]] = []
        for index, run in groupby(zip(text_of.tolist(), corpus, strict=True), lambda pair: pair[0]):
            words, record = [word for _, sentence in run for word in sentence], group[index]
            try:
                tags.append(to_tags(record.text or "", words, record.spans, file))
            except ValueError as error:
                raise checks.SentenceError(index, str(error)) from error
        corpus = corpus.with_tags(*_intern_tags(tags))
    return corpus, owners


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
