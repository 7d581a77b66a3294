"""Column files in the manner of CoNLL-2003: a token per line, a blank line between sentences."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from seqrisk._base.errors import option, warn
from seqrisk._base.types import Bools, Ints
from seqrisk.corpus.corpus import Corpus
from seqrisk.io import cells, names
from seqrisk.io.decoding import File, after_last_blank_line
from seqrisk.io.dialects import unquoted, with_cells_joined, with_line_breaks
from seqrisk.io.grid import (
    Column,
    Documents,
    Grid,
    interleave,
    per_value,
    sentence_offsets,
    warn_of_splits,
)
from seqrisk.io.readers import Options, finish, renamed, warn_of_layers

DOCSTART = "-DOCSTART-"

_SNIFFED_LINES = 1_000
_METADATA = re.compile(r"# [\w.: -]{1,40} =(?: |$)|# new(doc|par)\b|###[A-Z]+:")
_OPENING = re.compile(r"# newdoc|###\w|# (\S+:)?doc(ument)?[_:]id\b")  # Of a document.
_MARKUP = re.compile(r"(?i)<((?P<document>doc|text)|/doc|/text|/?[ps])( [^\t>]*)?>[ \t]*")
_PASTED_ROW = re.compile(rb"(?m)^(?=\S*[\w-]$)\S+?\xc2\xa0\S+")  # No-break spaces alone part it.
_IS_TAG = names.TAG_SPELLING.fullmatch
_CONFIDENCE = re.compile(r"[01]\.\d+(e-\d+)?|_")


@dataclass(frozen=True)
class Layout:
    """What the first lines of a file show about its columns, which count from 0."""

    on_spaces: bool
    width: int
    word: int = 0
    tag: int | None = None
    confidence: int | None = None
    layers: tuple[int, ...] = ()  # The columns that name entities.
    header: str = ""
    rows: Sequence[Sequence[str]] = ()  # The cells of those lines.
    quoted: bool = False  # Saved by a spreadsheet.
    title: bool = False  # The first line alone has one cell.
    regularity: float = 1.0  # The share of lines that have this width or only a word.

    @classmethod
    def of(cls, head: str) -> "Layout":
        lines, on_spaces = _sample(head)
        rows = [_split(line, on_spaces) for line in lines]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        width, count = widths.most_common(1)[0] if widths else (1, 0)
        regularity = 1 - (widths.total() - count) / max(len(rows), 1)
        title = count == len(rows) - 1 > 1 and len(rows[0]) == 1
        layout = cls(on_spaces, width, rows=rows, title=title, regularity=regularity)
        if width == 1:
            return layout
        first = next(line for line, row in zip(lines, rows, strict=True) if len(row) >= width)
        rows = [row[:width] for row in rows if len(row) >= width]
        if not on_spaces and _is_quoted([cell for row in rows for cell in row]):
            layout, rows = replace(layout, quoted=True), [[*map(unquoted, row)] for row in rows]
        return layout._with_header(first, rows) or layout._with_roles(rows)

    def _with_header(self, line: str, rows: Sequence[Sequence[str]]) -> "Layout | None":
        """A header names the words' column, and names the tags' or stands above entity tags."""
        header, *body = rows
        if not (word := names.find(header, names.WORD)):
            return None
        layers = names.entity_layers(body, header.index(word))
        headed = replace(self, header=line, word=header.index(word), layers=layers)
        if tag := names.find(header, names.TAG):
            return replace(headed, tag=header.index(tag))
        is_named = layers and not names.are_entity_tags([header[layers[0]]])
        return replace(headed, tag=layers[0]) if is_named else None

    def _with_roles(self, rows: Sequence[Sequence[str]]) -> "Layout":
        columns, left = list(zip(*rows, strict=True)), list(range(self.width))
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
        outer = [i for i in filled if numbered and names.are_entity_tags(columns[i])]
        if len(filled) > 1 and names.are_tags(columns[filled[-2]]):
            filled = filled[:-1] if _are_notes(columns[filled[-1]], columns[word]) else filled
        tag = outer[0] if outer else filled[-1] if filled else None
        layers = names.entity_layers(rows, word)
        return replace(self, word=word, tag=tag, confidence=confidence, layers=layers)

    @cached_property
    def tags(self) -> list[str]:
        return [row[self.tag] for row in self.rows if self.tag and len(row) == self.width]

    @cached_property
    def headings(self) -> list[str]:
        return [*map(unquoted, _split(self.header, self.on_spaces))]

    def others(self, are_tags_read: bool) -> list[int]:
        """Return the columns after the word that hold no labels. `word POS` is text without any."""
        after = [i for i in range(self.word + 1, self.width) if i != self.confidence]
        has_tag = are_tags_read or (len(after) > 1 and not self.layers)
        return [i for i in after if i not in self.layers and not (has_tag and i == self.tag)]

    def choose(self, column: str, file: File) -> "Layout":
        if name := names.find(self.headings, [names.plain(column)]):
            return replace(self, tag=self.headings.index(name))
        if column not in map(str, range(1, self.width + 1)):
            message = f"there is no column {column!r}; give a number from 1 to {self.width}."
            raise file.error(None, message)
        return replace(self, tag=int(column) - 1)


def read(file: File, head: str, options: Options) -> Iterator[Corpus]:
    layout = Layout.of(head)
    if layout.regularity < 0.6 and layout.on_spaces:
        remedy = f"for prose, give {option('format', 'text')}"
        raise file.error(None, f"the lines differ in their number of columns; {remedy}.")
    if options.column and options.tags != "unread":
        layout = layout.choose(options.column, file)
    elif options.predicted and (named := names.find(layout.headings, names.PREDICTED)):
        layout = layout.choose(named, file)
    warn_of_layers(layout.tag, layout.layers, file, options)
    if layout.title and options.tags != "required" and not file.start:
        warn(f"{file.name}: only the first line has no tag. If it is a title, delete it.")
    documents = Documents(file)
    for line, block in file.blocks(after_last_blank_line):
        grid = _grid(block, layout)
        docstart = grid.starting_with(DOCSTART.encode())
        breaks = (grid.widths == 0) | docstart
        for i in np.flatnonzero(grid.starting_with(b"<")).tolist():
            if element := _MARKUP.fullmatch(grid.line(i)):
                breaks[i], docstart[i] = True, bool(element["document"])
        if layout.header:
            breaks |= grid.starting_with(layout.header.encode())
        comments, openings = _comments(grid, breaks, layout)
        words = np.flatnonzero(~breaks & ~comments)
        offsets = sentence_offsets(words, breaks)
        if layout.word == 1 and layout.tag and not layout.header:
            warn_of_splits(grid, words, offsets, 0, file, line)
        if misc := names.find(layout.headings, ["misc"]):
            flags = grid.column(words, layout.headings.index(misc))
            ends = per_value(flags, lambda cell: names.END_OF_SENTENCE in cell, bool)
            offsets = np.union1d(offsets, np.flatnonzero(ends) + 1)
        firsts = words[offsets[:-1][: len(words)]]
        fields = {"document": documents.of(grid, np.flatnonzero(docstart | openings), firsts)}
        if not len(words):
            continue
        vocabulary, word_ids = _unquoted(grid.column(words, layout.word), layout)
        if b"\0" in grid.data:
            vocabulary, word_ids = renamed(vocabulary, word_ids, with_line_breaks)
        corpus = Corpus(vocabulary, word_ids, offsets, fields=fields)
        if options.other_columns and (others := layout.others(options.tags != "unread")):
            _check_widths(grid, words, layout, file, line)
            found = (
                per_value(_unquoted(grid.column(words, i), layout), str, object) for i in others
            )
            corpus = replace(corpus, other_columns=np.fromiter(zip(*found, strict=True), object))
        if options.tags != "unread" and layout.tag is not None:
            _check_widths(grid, words, layout, file, line)
            corpus = corpus.with_tags(*_unquoted(grid.column(words, layout.tag), layout))
            if layout.confidence:
                numbers = _unquoted(grid.column(words, layout.confidence), layout)
                corpus = replace(corpus, confidences=per_value(numbers, cells.as_confidence, float))
        yield finish(corpus, file, options, line + words)


def are_columns(head: str) -> bool:
    """Tell a column file from prose."""
    layout = Layout.of(head)
    rows, tags = layout.rows, layout.tags
    words = [row[layout.word] for row in rows if len(row) > layout.word]
    if layout.regularity < 0.9 or not rows or sum(" " in w for w in words) > len(words) / 2 + 2:
        return False
    has_breaks = bool(re.search(r"\S[ \t]*\n[ \t]*\n\s*\S", head))
    has_entities = names.are_entity_tags(tags) and len(tags) > len(rows) / 2
    if layout.tag == 0 or layout.header or has_entities:
        return True
    if not tags:
        return has_breaks and not any(" " in word for word in words)
    if not layout.on_spaces:
        return sum(" " in tag for tag in tags) <= len(tags) / 10 and len(tags) > len(rows) / 2
    are_few = has_breaks and len(set(tags)) < len(tags) / 3
    # "I love NYC" is a sentence.
    return len(rows) > 2 and len(tags) >= 0.9 * len(rows) and (names.are_tags(tags) or are_few)


class Writer(cells.Writer):
    """Writes word, tag and any confidence, between tabs."""

    def draft(self, batch: Corpus) -> bytes:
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


def _sample(head: str) -> tuple[list[str], bool]:
    """Return the first lines that are surely tokens, and whether spaces part their columns."""
    lines = with_cells_joined(head.encode()).decode().split("\n")[:_SNIFFED_LINES]
    lines = [line for line in lines if line.strip(" \t") and not line.startswith(DOCSTART)]
    lines = [line for line in lines if not _MARKUP.fullmatch(line)]
    lines = [line for line in lines if not line.startswith(("#", '"#'))] or lines
    tabbed = sum("\t" in line for line in lines)
    spaced = sum("\t" not in line and " " in line.strip(" ") for line in lines)
    on_spaces = spaced > max(tabbed, len(lines) / 5)
    whole = [line for line in lines if not (on_spaces and _is_space_token(line))]
    return whole or lines, on_spaces


def _split(line: str, on_spaces: bool) -> list[str]:
    """Cut one line as `Grid` would."""
    if on_spaces:
        return re.split(r"[ \t]+", line.strip(" \t"))
    return [cell.strip(" ") for cell in line.rstrip(" \t").split("\t")]


def _grid(block: bytes, layout: Layout) -> Grid:
    if not layout.on_spaces:
        return Grid.of(with_cells_joined(block))
    if b"\xc2\xa0" in block:
        block = _PASTED_ROW.sub(lambda row: row[0].replace(b"\xc2\xa0", b" "), block)
    grid = Grid.of(block, on_spaces=True)
    short = np.flatnonzero(grid.starting_with(b" ") & (grid.widths == layout.width - 1))
    return grid.with_space_first([i for i in short.tolist() if _is_space_token(grid.line(i))])


def _is_space_token(line: str) -> bool:
    """Between spaces, a word that is itself a space leaves only its tags."""
    return line[0] == " " and names.are_tags(line.split())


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


def _comments(grid: Grid, breaks: Bools, layout: Layout) -> tuple[Bools, Bools]:
    """Return (L,) which lines are comments, and which of those open a document.

    A comment is unlike a token, and comes before a sentence unless it is like `# key = value`.
    """
    comments, widths = grid.starting_with(b"#"), grid.widths
    if layout.quoted:
        comments |= grid.starting_with(b'"#')
    openings = np.zeros_like(comments)
    for i in np.flatnonzero(comments).tolist():
        line = grid.line(i)
        line = ("\t".join(map(unquoted, line.split("\t"))) if layout.quoted else line).rstrip(" \t")
        leads = i == 0 or breaks[i - 1] or comments[i - 1] or line.startswith("#end ")
        if _METADATA.match(line):
            comments[i] = "\t" not in line or not _is_token(line, layout)
        else:  # A hashtag may have lost its tag, but hardly its sentence too.
            is_alone = leads and widths[i] < layout.width and not widths[i + 1]
            comments[i] = is_alone or (leads and not _is_token(line, layout))
        openings[i] = comments[i] and _OPENING.match(line) is not None
    return comments, openings


def _is_token(line: str, layout: Layout) -> bool:
    """Judge a line that starts with `#` by its shape."""
    word, *rest = row = _split(line, layout.on_spaces)
    if layout.word and layout.tag:  # The sign is where a token's number belongs.
        return False
    if len(row) != layout.width:
        return bool(re.fullmatch(r"#\w+" if rest else r"#\w*", word)) and all(map(_IS_TAG, rest))
    if not rest:
        return " " not in word
    tag = row[layout.tag or 0]
    is_hashtag = word.split(" ")[0] != "#" and " " not in tag
    return is_hashtag or bool(_IS_TAG(tag)) or not names.are_tags(layout.tags)


def _is_numbering(column: Sequence[str]) -> bool:
    if not all(cell.isascii() and cell.isdigit() and len(cell) < 9 for cell in column):
        return False
    numbers = np.array(column, dtype=int)
    counts_on = (np.diff(numbers) == 1) | (numbers[1:] == numbers[0])
    return bool(numbers[0] <= 1 < len(numbers) and counts_on.all())


def _is_reversed(first: Sequence[str], second: Sequence[str]) -> bool:
    varies = 1 < len(set(first)) < len(set(second))
    return varies and names.are_tags(first) and not names.are_tags(second)


def _are_notes(column: Sequence[str], words: Sequence[str]) -> bool:
    """Tell lemmas and remarks from tags: they are about as varied as words, or hardly vary."""
    counts = Counter(column)
    if names.are_tags(column) or "O" in counts or "o" in counts:
        return False
    return len(counts) > 0.7 * len(set(words)) or max(counts.values()) >= 0.8 * len(column)


def _is_quoted(all_cells: Sequence[str]) -> bool:
    if '""""' in all_cells and '"' not in all_cells:
        return True
    return all(unquoted(cell) != cell for cell in all_cells)


def _unquoted(column: Column, layout: Layout) -> Column:
    return renamed(*column, unquoted) if layout.quoted else column
