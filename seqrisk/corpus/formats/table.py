"""CSV and TSV whose header names the columns: a token per row, or a sentence or text per row."""

import ast
import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np

from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.formats import cells, names, records
from seqrisk.corpus.formats.decoding import File
from seqrisk.corpus.formats.dialects import Dialect, guarded
from seqrisk.corpus.formats.mappings import Parser
from seqrisk.corpus.formats.readers import Options, warn_of_layers
from seqrisk.corpus.formats.records import Record
from seqrisk.corpus.limits import MAX_SENTENCE_TOKENS

Rows = Iterator[tuple[int, list[str]]]

_TITLE_ROWS = 20  # The header may come after this many other rows.
_ABOUT_TOKENS = (*names.WORD, *names.TAG, *names.CONFIDENCE, "lemma", "chunk", "chunktags", "")
_KNOWN = frozenset((*names.TAG, *names.SENTENCE, *names.DOCUMENT, "id"))
_LIST = re.compile(r""" *\[\s*(?:['"\d\[({].*)?\]""", re.DOTALL)
_LIST_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d+""")


@dataclass(frozen=True, slots=True)
class Header:
    names: Sequence[str]
    skip: int  # The rows up to and including the header.

    @classmethod
    def find(cls, rows: Sequence[Sequence[str]], *, strict: bool = False) -> "Header | None":
        """Find a row that names a column of words or text; if strict, and of something else."""
        widest = max(map(_width, rows[:_TITLE_ROWS]), default=0)
        for index, row in enumerate(rows[:_TITLE_ROWS]):
            name = names.find(row, names.WORD + names.TEXT)
            others = any(names.plain(cell) in _KNOWN for cell in row if cell != name)
            if name and (others or not strict) and (_width(row) > 1 or widest == 1 or index == 0):
                return cls(row, index + 1)
            if _width(row) == widest > 1 and any(map(names.TAG_SPELLING.fullmatch, row[1:])):
                break  # The data has begun: further down, "word" is a word.
        return None

    def index(self, wanted: Sequence[str]) -> int | None:
        name = names.find(self.names, wanted)
        return None if name is None else self.names.index(name)


def read(file: File, head: str, options: Options) -> Iterator[Corpus]:
    dialect = Dialect.of(head)
    first_rows = dialect.first_rows(head)
    header = Header.find(first_rows) or _assumed_header(first_rows, file)
    body = first_rows[header.skip :]
    if is_by_token(header, body):
        rows = _padded(islice(dialect.rows(file), header.skip, None), header, file)
        return read_tokens(rows, header, body, file, options)
    if (text := header.index(names.TEXT)) is not None:
        dialect = dialect.with_text(text, head)
    filled = (row for row in dialect.rows(file) if row[1])
    rows = _padded(islice(filled, sum(map(bool, first_rows[: header.skip])), None), header, file)
    return records.corpora(_by_sentence(rows, header, file, options), file, options)


def is_by_token(header: Header, first_rows: Sequence[Sequence[str]]) -> bool:
    """Tell a table with a word in each row from one with a sentence or a text."""
    word = header.index(names.WORD)
    words = [row[word] for row in first_rows if word is not None and word < len(row) and row[word]]
    is_listed = all(_LIST.fullmatch(w) for w in words) or all(w.count(" ") > 1 for w in words)
    return word is not None and not (
        words and is_listed and header.index(names.SENTENCE_ID) is None
    )


def read_tokens(
    rows: Rows, header: Header, first_rows: Sequence[Sequence[str]], file: File, options: Options
) -> Iterator[Corpus]:
    word = header.index(names.WORD) or 0
    body = [row for row in first_rows if len(row) == len(header.names)]
    layers, tag = names.entity_layers(body, word), _tag_column(header, file, options)
    if tag is None and layers and options.tags != "unread":
        tag = layers[0]
    warn_of_layers(tag, layers, file, options)
    return records.corpora(_by_token(rows, header, word, tag, file), file, options)


def has_texts(rows: Sequence[Sequence[str]]) -> bool:
    """Tell whether a header names a column of texts, and the rows below bear that out."""
    if not (header := Header.find(rows)) or (column := header.index(names.TEXT)) is None:
        return False
    texts = [row[column] for row in rows[header.skip :] if len(row) == len(header.names)]
    return 2 * sum(" " in text or len(text) > 20 for text in texts) > len(texts)


def is_comment(row: Sequence[str]) -> bool:
    return bool(row and re.match(r"# |###\w", row[0])) and not any(row[1:])


def _width(row: Sequence[str]) -> int:
    return max((i + 1 for i, cell in enumerate(row) if cell), default=0)


def _assumed_header(rows: Sequence[Sequence[str]], file: File) -> Header:
    filled = [row for row in rows if any(row) and not is_comment(row)]
    if (
        filled
        and max(map(_width, filled)) == 2
        and names.TAG_SPELLING.fullmatch([*filled[0], ""][1])
    ):
        return Header(["word", "tag"], 0)
    raise file.error(
        None,
        f"no column is called word, token or text (the first row has "
        f"{names.listed(filled[0]) if filled else 'nothing'}); add a header, or rename a column.",
    )


def _padded(rows: Rows, header: Header, file: File) -> Rows:
    width = len(header.names)
    for line, row in rows:
        if len(row) != width:
            if any(row[width:]):
                raise file.error(
                    line,
                    f"this row has {len(row)} cells, but there are {width} columns; put cells that "
                    "contain the separator in quotation marks.",
                )
            row = row[:width] + [""] * (width - len(row))
        yield line, row


def _tag_column(header: Header, file: File, options: Options) -> int | None:
    if options.tags == "unread":
        return None
    if not options.column:
        return header.index(names.PREDICTED * options.predicted + names.TAG)
    numbers = {str(i + 1): i for i in range(len(header.names))}
    tag = numbers.get(options.column, header.index([names.plain(options.column)]))
    if tag is None:
        message = (
            f"there is no column {options.column!r}; choose from {names.listed(header.names)}."
        )
        raise file.error(None, message)
    return tag


def _by_token(
    rows: Rows, header: Header, word: int, tag: int | None, file: File
) -> Iterator[Record]:
    confidence = None if tag is None else header.index(names.CONFIDENCE)
    fields = {
        name: i
        for i, name in enumerate(header.names)
        if names.plain(name) not in _ABOUT_TOKENS and i != tag
    }
    for lines, sentence in _sentences(rows, header):
        columns = list(zip(*sentence, strict=True))
        if "" in columns[word]:
            empty = lines[columns[word].index("")]
            raise file.error(empty, "a word is empty; fill it in or delete the row.")
        yield Record(
            lines[0],
            columns[word],
            tags=None if tag is None else columns[tag],
            confidences=None
            if confidence is None
            else [*map(cells.as_confidence, columns[confidence])],
            lines=lines,
            fields={name: sentence[0][i] for name, i in fields.items()},
        )


def _sentences(rows: Rows, header: Header) -> Iterator[tuple[list[int], list[list[str]]]]:
    """A sentence ends where its name changes; without a column of names, at an empty row."""
    sentence, document = header.index(names.SENTENCE), header.index(names.DOCUMENT)
    misc = header.index(["misc"])
    markers = [i for i in (sentence, document) if i is not None]
    current = dict.fromkeys(markers, "")
    lines: list[int] = []
    held: list[list[str]] = []
    for line, row in rows:
        if row[0][:1] == "#" and len(row) > 1 and is_comment(row):
            continue
        is_filled = any(row)
        ends = not is_filled and (sentence is None or not current[sentence])
        if misc is not None and held and names.END_OF_SENTENCE in held[-1][misc]:
            ends = True
        for i in markers if is_filled else ():
            if row[i] and row[i] != current[i]:
                current[i], ends = row[i], True
            row[i] = current[i]
        if held and (ends or len(held) > MAX_SENTENCE_TOKENS):
            yield lines, held
            lines, held = [], []
        if is_filled:
            lines.append(line)
            held.append(row)
    if held:
        yield lines, held


def _by_sentence(rows: Rows, header: Header, file: File, options: Options) -> Iterator[Record]:
    """Read each row as the JSON object that it would be."""
    parser = Parser(file, options)
    text = names.find(header.names, names.TEXT)
    column = _tag_column(header, file, options)
    column = header.index(names.TAG) if column is None else column
    tag = None if column is None else header.names[column]
    for line, row in rows:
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
            taken = (*_ABOUT_TOKENS, "sentenceid")
            self.fields = [n for n in cells.own_fields(batch) if names.plain(n) not in taken]
            header = [[*columns, *map(guarded, self.fields)]]
        owners = np.repeat(np.arange(len(batch)), batch.lengths)
        for name in self.fields:
            columns[name] = cells.spread(batch.fields.get(name, [""] * len(batch)), owners, guarded)
        text = io.StringIO()
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        csv.writer(text).writerows(chain(header, rows))
        return text.getvalue().encode("utf-8", "backslashreplace")
