"""A table with a token in each row, read a column at a time and with work per distinct value."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from seqrisk._base.interning import intern
from seqrisk._base.types import Ints
from seqrisk.corpus.checks import MAX_SENTENCE_TOKENS
from seqrisk.corpus.corpus import Corpus
from seqrisk.io import cells, names
from seqrisk.io.decoding import File
from seqrisk.io.grid import Column, per_value, sentence_offsets
from seqrisk.io.header import Header
from seqrisk.io.readers import Options, finish, warn_of_layers, with_document
from seqrisk.io.table_columns import Chunk


def read(
    chunks: Iterable[Chunk],
    header: Header,
    first_rows: Sequence[Sequence[str]],
    file: File,
    options: Options,
) -> Iterator[Corpus]:
    word = header.index(names.WORD) or 0
    body = [row for row in first_rows if len(row) == len(header.names)]
    layers, tag = names.entity_layers(body, word), header.tag_column(file, options)
    if tag is None and layers and options.tags != "unread":
        tag = layers[0]
    warn_of_layers(tag, layers, file, options)
    for table in _whole_sentences(chunks, header):
        if len(table.tokens):
            corpus = _corpus(table, header, word, tag)
            yield finish(corpus, file, options, table.lines[table.tokens])


class _Table(NamedTuple):
    lines: Ints  # (R,) of each row
    columns: Sequence[Column]  # Each has the empty cell as its value 0.
    tokens: Ints  # (T,) the rows that are tokens
    offsets: Ints  # (S + 1,)


def _whole_sentences(chunks: Iterable[Chunk], header: Header) -> Iterator[_Table]:
    """A chunk's last sentence may go on, and so is read again with the next chunk."""
    held = Chunk(np.zeros(0, np.int64), [([""], np.zeros(0, np.int32))] * len(header.names))
    current = dict.fromkeys(_markers(header), "")
    for chunk, following in pairwise(chain(chunks, [None])):
        assert chunk is not None
        lines, written = (
            np.append(held.lines, chunk.lines),
            [*map(_joined, held.columns, chunk.columns)],
        )
        columns, first = written.copy(), len(lines)
        tokens, offsets = _cut(columns, header, current)
        if following and 0 < offsets[-1] - offsets[-2] <= MAX_SENTENCE_TOKENS:
            first, tokens, offsets = tokens[offsets[-2]], tokens[: offsets[-2]], offsets[:-1]
            current = {i: columns[i][0][columns[i][1][first]] for i in current}
        held = Chunk(lines[first:], [(values, ids[first:]) for values, ids in written])
        yield _Table(lines, columns, tokens, offsets)


def _joined(few: Column, many: Column) -> Column:
    values, ids = intern(["", *(few[0][i] for i in few[1].tolist()), *many[0]])
    held, table = np.split(ids[1:], [len(few[1])])
    return values, np.append(held, table[many[1]])


def _markers(header: Header) -> list[int]:
    found = header.index(names.SENTENCE), header.index(names.DOCUMENT)
    return [i for i in found if i is not None]


def _cut(columns: list[Column], header: Header, current: dict[int, str]) -> tuple[Ints, Ints]:
    """Return a table's tokens and offsets, and fill in empty names from above or from `current`.

    A sentence ends where its name changes; without a column of names, at an empty row.
    """
    is_filled = np.array([ids > 0 for _, ids in columns])
    is_blank, is_comment = ~is_filled.any(axis=0), np.zeros_like(is_filled[0])
    if len(columns) > 1 and (is_alone := is_filled[0] & ~is_filled[1:].any(axis=0)).any():
        is_comment = is_alone & per_value(columns[0], lambda cell: names.is_comment([cell]), bool)
    ends = np.zeros_like(is_blank)
    for i, name in current.items():
        values, ids = columns[i]
        values = values if name in values else [*values, name]
        ids = np.append(values.index(name), ids * ~is_comment)
        ids = ids[np.maximum.accumulate(np.arange(len(ids)) * (ids > 0))]
        columns[i], ends = (values, ids[1:]), ends | (ids[1:] != ids[:-1])
    sentence, tokens = header.index(names.SENTENCE), np.flatnonzero(~is_blank & ~is_comment)
    ends |= is_blank if sentence is None else is_blank & (columns[sentence][1] == 0)
    if (misc := header.index(["misc"])) is not None:
        ends[1:] |= per_value(columns[misc], lambda cell: names.END_OF_SENTENCE in cell, bool)[:-1]
    return tokens, sentence_offsets(tokens, ends)


def _corpus(table: _Table, header: Header, word: int, tag: int | None) -> Corpus:
    def taken(column: int, rows: Ints = table.tokens) -> Column:
        values, ids = table.columns[column]
        return values, ids[rows]

    fields: dict[str, Any] = {
        name: per_value(taken(i, table.tokens[table.offsets[:-1]]), str, object).tolist()
        for i, name in enumerate(header.names)
        if names.plain(name) not in names.ABOUT_TOKENS and i != tag
    }
    corpus = Corpus(*taken(word), table.offsets, fields=with_document(fields))
    if tag is not None:
        corpus = corpus.with_tags(*taken(tag)).without_unused_tags()
        if (column := header.index(names.CONFIDENCE)) is not None:
            corpus = replace(
                corpus, confidences=per_value(taken(column), cells.as_confidence, float)
            )
    return corpus.select(slice(None))
