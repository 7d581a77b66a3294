"""Read sentences that are already in Python: word lists, pairs, records and spaCy's Docs."""

import pickle
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np

from seqrisk._base.arrays import offsets_from, runs_of
from seqrisk._base.errors import InputError, is_of
from seqrisk.corpus import checks, text
from seqrisk.corpus.corpus import Corpus
from seqrisk.io import docbin, frames, tag_names
from seqrisk.io.decoding import Rows
from seqrisk.io.layout import Layout, Options

Unpacker = Callable[[Any], tuple[Any, Any]]

_ROWS_TO_TELL_SHAPE = 10
_SPOOL_MEMORY = 64 << 20
_SHAPES = (
    "a list of words, a (words, tags) pair, or a list of (word, tag) pairs, like all the others. "
    "For separate lists of sentences and of tags, pass zip(sentences, tags)."
)


def decide(sentences: Iterable[Any], options: Options) -> Layout:
    """Tell by the first of them whether these are corpora, records, Docs or sentences."""
    rows: Iterable[Any] = iter(sentences)
    first = list(islice(rows, _ROWS_TO_TELL_SHAPE))
    rows = sentences if isinstance(sentences, list) else chain(first, rows)
    layout = Layout(Rows.of("the sentences"), options, "sentences", "they are in memory")
    if all(isinstance(row, Corpus) for row in first):
        return replace(layout, blocks=lambda _: filter(len, rows))
    if isinstance(first[0], Mapping):
        return frames.decide(rows, options)
    if is_of(first[0], "spacy"):
        return docbin.of_docs(replace(layout, file=Rows.of("the Docs"), format="spacy"), rows)
    return replace(layout, blocks=lambda _: _batches(rows, _unpacker(first), options))


def _batches(
    sentences: Iterable[Any], unpack: Unpacker | None, options: Options
) -> Iterator[Corpus]:
    done = 0
    is_plain = not unpack and isinstance(sentences, list) and set(map(type, sentences)) == {list}
    for words, labels in _cut(sentences) if is_plain else _groups(sentences, unpack):
        others = None
        if unpack is _from_tokens:
            others = _other_columns(labels, options)
            labels = [[token[-1] for token in row] for row in labels]
        has_tags = options.tags != "unread" and any(row is not None for row in labels)
        try:
            if has_tags and options.tag_names is not None:
                labels = [_named(i, row, options.tag_names) for i, row in enumerate(labels)]
            batch = Corpus.from_sentences(words, labels if has_tags else None)
            yield batch if others is None else replace(batch, other_columns=others)
        except checks.SentenceError as error:
            raise checks.SentenceError(done + error.index, error.cause) from None
        done += len(words)


def _other_columns(sentences: list[Any], options: Options) -> Any:
    """The last of three or more is a tag. In text without tags, a pair's second may be a POS."""
    least = 2 if options.tags == "unread" else 1
    found = [tuple(token[1 : max(least, len(token) - 1)]) for row in sentences for token in row]
    return np.fromiter(found, object, len(found)) if any(found) else None


def _named(index: int, tags: Any, names: Sequence[str]) -> Any:
    try:
        return tag_names.named(tags, names) if _is_list(tags) else tags
    except ValueError as error:
        raise checks.SentenceError(index, str(error)) from None


def _cut(sentences: Any) -> Iterator[tuple[list[Any], list[Any]]]:
    """`_groups` for a list of word lists, without a loop over them in Python."""
    offsets = offsets_from(np.fromiter(map(len, sentences), np.int64, len(sentences)))
    return ((sentences[run], []) for run in runs_of(offsets, text.BATCH_TOKENS))


def _groups(rows: Iterable[Any], unpack: Unpacker | None) -> Iterator[tuple[list[Any], list[Any]]]:
    """Yield words and tags, cut where `Corpus.batches` would cut."""
    words, labels, room = [], [], text.BATCH_TOKENS
    for index, row in enumerate(rows):
        try:
            sentence, tags = unpack(row) if unpack else (row, None)
            room -= len(sentence)
        except (TypeError, ValueError, LookupError):
            raise checks.SentenceError(index, f"{row!r:.60} should be {_SHAPES}") from None
        words.append(sentence)
        labels.append(tags)
        if room <= 0:
            yield words, labels
            words, labels, room = [], [], text.BATCH_TOKENS
    if words:
        yield words, labels


class SpooledShard:
    """Batches from a source that can be read only once, kept in memory or else on disk."""

    def __init__(self, batches: Iterable[Corpus]) -> None:
        self._file = tempfile.SpooledTemporaryFile(_SPOOL_MEMORY)  # noqa: SIM115
        self._lock = threading.Lock()
        self._starts = []
        for batch in batches:
            self._starts.append(self._file.tell())
            pickle.dump(batch, self._file)

    def __call__(self) -> Iterator[Corpus]:
        for start in self._starts:
            with self._lock:
                self._file.seek(start)
                batch = pickle.load(self._file)  # Our own bytes, in a file that has no name.
            yield batch

    def __del__(self) -> None:
        self._file.close()


def _unpacker(rows: Sequence[Any]) -> Unpacker | None:
    """Decide the sentences' shape from the first of them. Word lists need no unpacking."""
    if any(isinstance(row, str | bytes) for row in rows):
        raise InputError(checks.AMBIGUOUS_STRING)
    filled = [row for row in rows if _is_list(row) and len(row)]
    if not filled or not _is_list(first := next(iter(filled[0]))):
        return None
    # Two-token sentences alone could be either; then a tuple inside a list is NLTK's.
    is_nltk = isinstance(filled[0], list) and isinstance(first, tuple)
    is_nltk = is_nltk and (len(first) <= 3 or any(len(row) != 2 for row in filled))
    return _from_pair if not is_nltk and len(filled[0]) == 2 else _from_tokens


def _from_pair(row: Any) -> tuple[Any, Any]:
    words, tags = row
    return words, tags


def _from_tokens(row: Any) -> tuple[Any, Any]:
    """Read (word, tag) pairs, or NLTK's (word, part of speech, ..., entity tag) rows."""
    if not all(isinstance(token, tuple | list) and len(token) >= 2 for token in row):
        raise ValueError
    return [token[0] for token in row], row


def _is_list(value: Any) -> bool:
    return isinstance(value, Sized) and not isinstance(value, str | bytes | Mapping)
