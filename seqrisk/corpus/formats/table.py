"""CSV and TSV whose header names the columns: a token per row, or a sentence or text per row."""

import ast
import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.formats import cells, names, records, table_columns, token_table
from seqrisk.corpus.formats.decoding import File
from seqrisk.corpus.formats.dialects import Dialect, guarded
from seqrisk.corpus.formats.header import Header
from seqrisk.corpus.formats.mappings import Parser
from seqrisk.corpus.formats.readers import Options
from seqrisk.corpus.formats.records import Record

Rows = Iterator[tuple[int, list[str]]]

_LIST = re.compile(r""" *\[\s*(?:['"\d\[({].*)?\]""", re.DOTALL)
_LIST_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d+""")


def read(file: File, head: str, options: Options) -> Iterator[Corpus]:
    dialect = Dialect.of(head)
    first_rows = dialect.first_rows(head)
    header = Header.find(first_rows) or Header.assumed(first_rows, file)
    body = first_rows[header.skip :]
    if is_by_token(header, body):
        chunks = table_columns.of_file(file, dialect, header)
        return token_table.read(chunks, header, body, file, options)
    if (text := header.index(names.TEXT)) is not None:
        dialect = dialect.with_text(text, head)
    filled = (row for row in dialect.rows(file) if row[1])
    rows = islice(filled, sum(map(bool, first_rows[: header.skip])), None)
    return records.corpora(_by_sentence(rows, header, file, options), file, options)


def is_by_token(header: Header, first_rows: Sequence[Sequence[str]]) -> bool:
    """Tell a table with a word in each row from one with a sentence or a text."""
    word = header.index(names.WORD)
    words = [row[word] for row in first_rows if word is not None and word < len(row) and row[word]]
    is_listed = all(_LIST.fullmatch(w) for w in words) or all(w.count(" ") > 1 for w in words)
    return word is not None and not (
        words and is_listed and header.index(names.SENTENCE_ID) is None
    )


def has_texts(rows: Sequence[Sequence[str]]) -> bool:
    """Tell whether a header names a column of texts, and the rows below bear that out."""
    if not (header := Header.find(rows)) or (column := header.index(names.TEXT)) is None:
        return False
    texts = [row[column] for row in rows[header.skip :] if len(row) == len(header.names)]
    return 2 * sum(" " in text or len(text) > 20 for text in texts) > len(texts)


def _by_sentence(rows: Rows, header: Header, file: File, options: Options) -> Iterator[Record]:
    """Read each row as the JSON object that it would be."""
    parser = Parser(file, options)
    text = names.find(header.names, names.TEXT)
    column = header.tag_column(file, options)
    column = header.index(names.TAG) if column is None else column
    tag = None if column is None else header.names[column]
    for line, written in rows:
        row = header.padded(written, line, file)
        named = zip(header.names, row, strict=True)
        value = {name: cell if name == text else as_list(cell) for name, cell in named if name}
        if tag and isinstance(tags := value[tag], str):
            words = value[names.find(value, names.WORD + names.TEXT) or ""]
            if len(tags.split()) == len(words.split() if isinstance(words, str) else words):
                value[tag] = tags.split()  # Anything else is the label of the whole text.
        if any(row) or len(row) == 1:  # Alone in its row, an empty text is written "".
            yield parser.record(value, line)


def as_list(cell: str) -> Any:
    """Read a list as pandas, NumPy or JSON writes it into a cell; leave other text alone."""
    if not _LIST.fullmatch(cell):
        return cell
    try:
        if (inner := cell.lstrip()[1:].lstrip())[0] in "[({":
            items = json.loads(cell) if inner[:2] == '{"' else ast.literal_eval(cell)
            return [[*item] if isinstance(item, tuple) else item for item in items]
        items = _LIST_ITEM.findall(cell)  # NumPy puts no commas between them.
        return [
            item[1:-1] if item[0] in "'\"" and "\\" not in item else ast.literal_eval(item)
            for item in items
        ]
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return cell


class Writer(cells.Writer):
    """Writes a token per row, with the number of its sentence and the first batch's fields."""

    fields: Sequence[str] | None = None
    sentences = 0

    def render(self, batch: Corpus) -> bytes:
        numbers = np.arange(len(batch)) + self.sentences + 1
        self.sentences += len(batch)
        words = [word if word.strip(" ") else "_" for word in cells.one_line(batch.vocabulary)]
        columns = {
            "sentence_id": np.repeat(numbers, batch.lengths),
            "word": cells.spread(words, batch.word_ids, guarded),
            "tag": cells.spread(*cells.tags_of(batch), guarded),
        }
        if batch.confidences is not None:
            columns["confidence"] = cells.spread(*cells.decimals(batch.confidences))
        header: Iterable[Sequence[str]] = []
        if self.fields is None:
            taken = (*names.ABOUT_TOKENS, "sentenceid")
            self.fields = [n for n in cells.own_fields(batch) if names.plain(n) not in taken]
            header = [[*columns, *map(guarded, self.fields)]]
        owners = np.repeat(np.arange(len(batch)), batch.lengths)
        for name in self.fields:
            columns[name] = cells.spread(batch.fields.get(name, [""] * len(batch)), owners, guarded)
        text = io.StringIO()
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        csv.writer(text).writerows(chain(header, rows))
        return text.getvalue().encode("utf-8", "backslashreplace")
