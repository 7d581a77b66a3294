"""Column files in the manner of CoNLL-2003: a token per line, a blank line between sentences."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from seqrisk._base.errors import warn
from seqrisk._base.types import Bools, Ints
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.formats import cells, names
from seqrisk.corpus.formats.decoding import File, after_last_blank_line
from seqrisk.corpus.formats.dialects import unquoted
from seqrisk.corpus.formats.grid import (
    Column,
    Documents,
    Grid,
    interleave,
    per_value,
    sentence_offsets,
)
from seqrisk.corpus.formats.readers import Options, finish, renamed
from seqrisk.corpus.schemes import is_entity_tagset

DOCSTART = "-DOCSTART-"

_SNIFFED_LINES = 1_000
_METADATA = re.compile(r"# [\w.: -]{1,40} = |# new(doc|par)\b")
_CONFIDENCE = re.compile(r"[01]\.\d+(e-\d+)?|_")


@dataclass(frozen=True, slots=True)
class Layout:
    """What the first lines of a file show about its columns, which count from 0."""

    on_spaces: bool
    width: int
    word: int = 0
    tag: int | None = None
    confidence: int | None = None
    header: tuple[str, ...] = ()
    quoted: bool = False  # Saved by a spreadsheet.
    title: bool = False  # The first line alone has one cell.
    regularity: float = 1.0  # The share of lines that have this width or only a word.

    @classmethod
    def of(cls, head: str) -> "Layout":
        lines = [line for line in head.split("\n")[:_SNIFFED_LINES] if _is_token(line)]
        tabbed = sum("\t" in line for line in lines)
        spaced = sum("\t" not in line and " " in line.strip(" ") for line in lines)
        on_spaces = spaced > max(tabbed, len(lines) / 5)
        rows = [split(line, on_spaces) for line in lines]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        width, count = widths.most_common(1)[0] if widths else (1, 0)
        regularity = 1 - (widths.total() - count) / max(len(rows), 1)
        title = count == len(rows) - 1 > 3 and len(rows[0]) == 1
        layout = cls(on_spaces, width, title=title, regularity=regularity)
        rows = [row[:width] for row in rows if len(row) >= width]
        if width == 1:
            return layout
        if (word := names.find(rows[0], names.WORD)) and (tag := names.find(rows[0], names.TAG)):
            header = tuple(rows[0])
            return replace(layout, header=header, word=header.index(word), tag=header.index(tag))
        if not on_spaces and _is_quoted([cell for row in rows for cell in row]):
            layout, rows = replace(layout, quoted=True), [[*map(unquoted, row)] for row in rows]
        return layout._with_roles(list(zip(*rows, strict=True)))

    def _with_roles(self, columns: Sequence[Sequence[str]]) -> "Layout":
        left = list(range(self.width))
        has_confidence = self.width > 2 and all(map(_CONFIDENCE.fullmatch, columns[-1]))
        confidence = left.pop() if has_confidence and set(columns[-1]) != {"_"} else None
        numbered = _is_numbering(columns[0]) and (len(left) > 2 or len(set(columns[1])) > 3)
        if numbered:
            left.pop(0)
        elif len(left) == 2 and _is_reversed(columns[0], columns[1]):
            left.reverse()
        word = left.pop(0)
        filled = [i for i in left if not set(columns[i]) <= {"_", "-"}] or left
        # Numbered files, such as Universal NER's, put notes and nested entities after the tag.
        outer = [i for i in left if is_entity_tagset(list(set(columns[i]))) and numbered]
        if len(filled) > 1 and are_tags(columns[filled[-2]]):
            filled = filled[:-1] if _are_notes(columns[filled[-1]], columns[word]) else filled
        tag = outer[0] if outer else filled[-1] if filled else None
        return replace(self, word=word, tag=tag, confidence=confidence)

    def choose(self, column: str, file: File) -> "Layout":
        if name := names.find(self.header, [names.plain(column)]):
            return replace(self, tag=self.header.index(name))
        if column not in map(str, range(1, self.width + 1)):
            message = f"there is no column {column!r}; give a number from 1 to {self.width}."
            raise file.error(None, message)
        return replace(self, tag=int(column) - 1)


def read(file: File, head: str, options: Options) -> Iterator[Corpus]:
    layout = Layout.of(head)
    if layout.regularity < 0.6 and layout.on_spaces:
        message = "the lines differ in their number of columns; for prose, give --format text."
        raise file.error(None, message)
    if options.column and options.tags != "unread":
        layout = layout.choose(options.column, file)
    if layout.title and options.tags != "required" and not file.start:
        warn(f"{file.name}: only the first line has no tag. If it is a title, delete it.")
    documents = Documents(file)
    for line, block in file.blocks(after_last_blank_line):
        grid = Grid.of(block, on_spaces=layout.on_spaces)
        docstart, comments = grid.starting_with(DOCSTART.encode()), _comments(grid, layout)
        breaks = (grid.widths == 0) | docstart
        words = np.flatnonzero(~breaks & ~comments)
        if layout.header and line == 1 and not file.start:
            words = words[1:]
        offsets = sentence_offsets(words, breaks)
        openings = np.flatnonzero(docstart | (comments & grid.starting_with(b"# newdoc")))
        fields = {"document": documents.of(grid, openings, words[offsets[:-1][: len(words)]])}
        if not len(words):
            continue
        vocabulary, word_ids = _unquoted(grid.column(words, layout.word), layout)
        corpus = Corpus(vocabulary, word_ids, offsets, fields=fields)
        if options.tags != "unread" and layout.tag is not None:
            _check_widths(grid, words, layout, file, line)
            corpus = corpus.with_tags(*_unquoted(grid.column(words, layout.tag), layout))
            if layout.confidence:
                numbers = _unquoted(grid.column(words, layout.confidence), layout)
                corpus = replace(corpus, confidences=per_value(numbers, cells.as_confidence, float))
        yield finish(corpus, file, options, line + words)


class Writer(cells.Writer):
    """Writes word, tag and any confidence, between tabs."""

    def render(self, batch: Corpus) -> bytes:
        vocabulary = cells.one_line(batch.vocabulary)
        if DOCSTART in "".join(vocabulary):  # The word would be read as a marker.
            vocabulary = [word.replace(DOCSTART, "_DOCSTART_") for word in vocabulary]
        tags, tag_ids = cells.tags_of(batch)
        columns = [
            (vocabulary, batch.word_ids),
            cells.prefixed("\t", (cells.one_line(tags), tag_ids)),
        ]
        if batch.confidences is not None:
            columns.append(cells.prefixed("\t", cells.decimals(batch.confidences)))
        return interleave(*columns, cells.endings(batch))


def split(line: str, on_spaces: bool) -> list[str]:
    """Cut one line as `Grid` would."""
    if on_spaces:
        return re.split(r"[ \t]+", line.strip(" \t"))
    return [cell.strip(" ") for cell in line.rstrip(" \t").split("\t")]


def are_tags(column: Sequence[str]) -> bool:
    """Tell whether nearly all cells are spelt as tags usually are."""
    spelt = sum(bool(names.TAG_SPELLING.fullmatch(cell)) for cell in column)
    return spelt >= 0.9 * len(column) and any(map(str.isalpha, "".join(column)))


def _is_token(line: str) -> bool:
    is_comment = line.startswith("#") and "\t" not in line and line.strip().count(" ") > 1
    return bool(line.strip(" \t")) and not is_comment and not line.startswith(DOCSTART)


def _check_widths(grid: Grid, words: Ints, layout: Layout, file: File, line: int) -> None:
    if layout.word == 1 and not layout.on_spaces:
        return  # Numbered files may have notes on only some lines.
    widths = grid.widths[words]
    if len(bad := words[(widths != layout.width) & (widths > layout.word + 1)]):
        raise file.error(
            line + bad[0],
            f"{grid.line(bad[0])[:60]!r} has {grid.widths[bad[0]]} columns where other lines "
            f"have {layout.width}; mend it, and use tabs if words contain spaces.",
        )


def _comments(grid: Grid, layout: Layout) -> Bools:
    """A `#` line is a comment if it comes before a sentence and is not shaped like a token."""
    comments, widths = grid.starting_with(b"#"), grid.widths
    for i in np.flatnonzero(comments).tolist():
        line = grid.line(i).rstrip(" ")
        if layout.on_spaces:
            unlike_token = widths[i] not in (1, layout.width) or bool(_METADATA.match(line))
        else:
            unlike_token = "\t" not in line and " " in line
        leads = i == 0 or widths[i - 1] == 0 or comments[i - 1]
        comments[i] = unlike_token and (leads or line.startswith("#end "))
    return comments


def _is_numbering(column: Sequence[str]) -> bool:
    if not all(cell.isascii() and cell.isdigit() and len(cell) < 9 for cell in column):
        return False
    numbers = np.array(column, dtype=int)
    counts_on = (np.diff(numbers) == 1) | (numbers[1:] == numbers[0])
    return bool(numbers[0] <= 1 < len(numbers) and counts_on.all())


def _is_reversed(first: Sequence[str], second: Sequence[str]) -> bool:
    varies = 1 < len(set(first)) < len(set(second))
    return varies and are_tags(first) and not are_tags(second)


def _are_notes(column: Sequence[str], words: Sequence[str]) -> bool:
    """Tell lemmas and remarks from tags: they are about as varied as words, or hardly vary."""
    counts = Counter(column)
    if are_tags(column) or "O" in counts or "o" in counts:
        return False
    return len(counts) > 0.7 * len(set(words)) or max(counts.values()) >= 0.8 * len(column)


def _is_quoted(all_cells: Sequence[str]) -> bool:
    if '""""' in all_cells and '"' not in all_cells:
        return True
    return all(unquoted(cell) != cell for cell in all_cells)


def _unquoted(column: Column, layout: Layout) -> Column:
    return renamed(*column, unquoted) if layout.quoted else column
