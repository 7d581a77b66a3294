"""CSV and TSV, usually under a header: a token, a sentence, a text or a span in each row."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from itertools import chain, islice, permutations, zip_longest
from typing import Any

import numpy as np

from seqrisk._base.errors import warn
from seqrisk.corpus.corpus import Corpus
from seqrisk.io import cells, keys, mappings, names, spans, token_rows
from seqrisk.io.decoding import after_last_line, line_breaks
from seqrisk.io.dialects import Dialect, guarded, quoted
from seqrisk.io.layout import Layout
from seqrisk.io.token_rows import Rows

_TITLE_ROWS = 20  # The header may come after this many other rows.
_MOST_UNNAMED = 5  # Without a header, so many columns are searched for sentences and their tags.


def decide(layout: Layout, head: str) -> Layout:
    dialect = Dialect.of(head)
    rows = dialect.first_rows(head)
    if not any(map(any, rows)):
        return layout
    header, skip = _header(layout, rows)
    layout, body = replace(layout, names=token_rows.column_names(header)), rows[skip:]
    sample = [_values(layout, row) for row in body if any(row)]
    if not any(header) or (
        token_rows.is_by_token(layout, body) and not keys.span_key(layout, sample)
    ):
        layout = token_rows.decide(layout, body)
        blocks = _token_blocks(layout, dialect, skip)
        return replace(
            layout, blocks=partial(token_rows.read_table, blocks, partial(_value, dialect))
        )
    if (text := keys.text_key(layout, sample)) and text in layout.names:
        dialect = dialect.with_text(layout.names.index(text), head)
    skip = sum(map(bool, rows[:skip]))
    return mappings.decide(layout, _records(replace(layout, text=text), dialect, skip))


def is_table(layout: Layout, head: str, *, has_tags: bool) -> bool:
    """Tell whether a file has a table's header, or else regular rows that no column file has."""
    dialect = Dialect.of(head)
    rows = [row for row in dialect.first_rows(head) if any(row) and not names.is_comment(row)]
    is_regular = dialect.agreement(head) >= 0.8 * len(rows) > 0
    if (at := _header_row(rows, layout.options.text_column)) is not None and len(rows) > at + 1:
        header, known = rows[at], (*names.SENTENCE, *names.DOCUMENT, "id")
        word = names.find(header, names.WORD + names.TEXT)
        others = [name for name in header if name != word]
        if not word or any(map(names.is_for_labels, others)) or names.find(others, known):
            return len(header) > 1 and len(rows[at + 1]) > 1
        texts = [row[header.index(word)] for row in rows[at + 1 :] if len(row) == len(header)]
        if is_regular and 2 * sum(" " in text or len(text) > 20 for text in texts) > len(texts):
            return True
    is_clear = has_tags or len(rows) > (1 if dialect.separator == "\t" else 2)
    if is_clear and _of_sentences(rows):
        return True
    if not is_regular:
        return False
    are_words = len(rows) > 1 and 2 * sum(" " in row[0] for row in rows) < len(rows)
    if not has_tags and not (are_words and names.are_tags([row[-1] for row in rows])):
        return False
    return dialect.separator in (",;|" if has_tags else ",;")


def _header_row(rows: Rows, text_column: str | None) -> int | None:
    """Find the row that names a column of words or text."""
    wanted = [*names.WORD, *names.TEXT, *filter(str.isidentifier, [names.plain(text_column or "")])]
    widest = max(map(_width, rows[:_TITLE_ROWS]), default=0)
    for index, row in enumerate(rows[:_TITLE_ROWS]):
        if names.find(row, wanted) and (_width(row) > 1 or widest == 1 or index == 0):
            return index
        if _width(row) == widest > 1 and any(map(names.TAG_SPELLING.fullmatch, row[1:])):
            break  # The data has begun: further down, "word" is a word.
    return None


def _header(layout: Layout, rows: Rows) -> tuple[Sequence[str], int]:
    """Return the columns' names, which are empty if there is no header, and the rows to skip."""
    if (at := _header_row(rows, layout.options.text_column)) is not None:
        return rows[at], at + 1
    filled = [row for row in rows if any(row) and not names.is_comment(row)] or rows
    if called := _of_sentences(filled):
        first = next(row for row in filled if _width(row) > 1)
        if first is not filled[0]:
            title = filled[0][0][:40]
            warn(f"{layout.file.name}: the first line, {title!r}, was left out as a title.")
        return called, rows.index(first)
    width, first = max(map(_width, filled)), [*filled[0], ""]
    is_pair = width == 2 and names.TAG_SPELLING.fullmatch(first[1])
    if is_pair or any(map(names.are_entity_tags, ([cell] for cell in first[:width] if cell))):
        return [""] * width, 0
    return filled[0], rows.index(filled[0]) + 1


def _of_sentences(rows: Rows) -> list[str]:
    """Name the columns, if one holds sentences and another their tags."""
    columns = list(zip_longest(*rows, fillvalue=""))[:_MOST_UNNAMED]
    for words, tags in permutations(range(len(columns)), 2):
        if token_rows.are_sentences(columns[words], columns[tags]):
            called = {words: "tokens", tags: "tags"}
            return [called.get(i, f"column {i + 1}") for i in range(max(map(len, rows)))]
    return []


def _width(row: Sequence[str]) -> int:
    return max((i + 1 for i, cell in enumerate(row) if cell), default=0)


def _token_blocks(layout: Layout, dialect: Dialect, skip: int) -> Iterator[token_rows.Block]:
    """From the first block that is not plain, the csv module reads on and names any fault."""
    blocks = layout.file.blocks(after_last_line)
    for line, block in blocks:
        n_lines = line_breaks(block) + (not block.endswith(b"\n"))
        if n_lines <= skip or (tabbed := dialect.between_tabs(block)) is None:
            rest = dialect.rows_of(chain([block], (b for _, b in blocks)), layout.file, line)
            yield from token_rows.as_blocks(islice(rest, skip, None))
            return
        yield line + np.arange(skip, n_lines), tabbed.split(b"\n", skip)[-1]
        skip = 0


def _value(dialect: Dialect, cell: str) -> str:
    return cell if cell.isalnum() else token_rows.restored(dialect.value(cell))


def _records(layout: Layout, dialect: Dialect, skip: int) -> Iterator[tuple[int, Any]]:
    for line, row in islice((row for row in dialect.rows(layout.file) if row[1]), skip, None):
        if len(row) > len(layout.names):
            token_rows.check_width(layout, line, _width(row))
        if any(row) or len(layout.names) == 1:  # Alone in its row, an empty text is written "".
            yield line, _values(layout, row)


def _values(layout: Layout, row: Sequence[str]) -> dict[str, Any]:
    """Return a row as the JSON object that it would be."""
    values: dict[str, Any] = dict(
        zip(layout.names, chain(row, [""] * len(layout.names)), strict=False)
    )
    for name, cell in list(values.items()):
        if name.isdigit() and name != layout.text:
            del values[name]
        elif cell[:1] in ("[", "<") and name != layout.text and names.plain(name) not in names.TEXT:
            with suppress(ValueError):  # It is refused later, if it is needed.
                values[name] = spans.unpacked(cell)
    return values


class Writer(cells.Writer):
    """Writes a token per row, with the number of its sentence and the first batch's fields."""

    fields: Sequence[str] | None = None
    sentences = 0

    def draft(self, batch: Corpus) -> tuple[str, list[str]]:
        """Return the header and each sentence's rows, with a NUL where its number will stand."""
        if self.fields is None:
            taken = (*token_rows.ABOUT_TOKENS, "sentenceid", "")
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
    return "," + quoted(guarded(value).replace("\0", " "))
