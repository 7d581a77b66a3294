"""CSV and TSV whose header names the columns: a token per row, or a sentence or text per row."""

import ast
import json
import re
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import islice
from typing import Any

import numpy as np

from seqrisk.corpus.corpus import Corpus
from seqrisk.io import cells, names, records, table_columns, token_table
from seqrisk.io.decoding import File
from seqrisk.io.dialects import Dialect, guarded
from seqrisk.io.header import Header
from seqrisk.io.mappings import Parser
from seqrisk.io.readers import Options
from seqrisk.io.records import Record

Rows = Iterator[tuple[int, list[str]]]

_LIST = re.compile(r""" *\[\s*(?:['"\d\[({].*)?\]""", re.DOTALL)
_NEEDS_QUOTES = re.compile('[,"\r\n]')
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

    def draft(self, batch: Corpus) -> tuple[str, list[str]]:
        """Return the header and each sentence's rows, with a NUL where its number will stand."""
        if self.fields is None:
            taken = (*names.ABOUT_TOKENS, "sentenceid")
            self.fields = [n for n in cells.own_fields(batch) if names.plain(n) not in taken]
        words = [word if word.strip(" ") else "_" for word in cells.one_line(batch.vocabulary)]
        columns = {"word": (words, batch.word_ids), "tag": cells.tags_of(batch)}
        if batch.confidences is not None:
            columns["confidence"] = cells.decimals(batch.confidences)
        rows = reduce(np.add, (cells.spread(*column, _next_cell) for column in columns.values()))
        fields = [map(_next_cell, batch.fields.get(n, [""] * len(batch))) for n in self.fields]
        ends = map("".join, zip(*fields, ["\r\n"] * len(batch), strict=True))
        sentences = zip(batch.split(rows.tolist()), ends, strict=True)
        header = "".join(["sentence_id", *map(_next_cell, [*columns, *self.fields]), "\r\n"])
        return header, ["\0" + f"{end}\0".join(own) + end for own, end in sentences]

    def place(self, draft: tuple[str, list[str]]) -> bytes:
        header, sentences = draft[0] * (not self.sentences), enumerate(draft[1], self.sentences + 1)
        self.sentences += len(draft[1])
        return cells.utf_8(header + "".join(rows.replace("\0", str(n)) for n, rows in sentences))


def _next_cell(value: str) -> str:
    """Return a comma and the value, quoted as the csv module would."""
    cell = guarded(value).replace("\0", " ")
    return ',"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else f",{cell}"
