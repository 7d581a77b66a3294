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
from seqrisk.corpus.schemes import UNIVERSAL_TAGS
from seqrisk.io import cells, names, token_rows
from seqrisk.io.decoding import after_last_blank_line
from seqrisk.io.dialects import unquoted, with_cells_joined, with_line_breaks
from seqrisk.io.finishing import finish
from seqrisk.io.grid import Documents, Grid, per_value, sentence_offsets, warn_of_splits
from seqrisk.io.layout import Layout

DOCSTART = "-DOCSTART-"

_SNIFFED_LINES = 1_000
_METADATA = re.compile(r"# [\w.: -]{1,40} =(?: |$)|# new(doc|par)\b|###[A-Z]+:")
_OPENING = re.compile(r"# newdoc|###\w|# (\S+:)?doc(ument)?[_:]id\b")  # Of a document.
_MARKUP = re.compile(r"(?i)<((?P<document>doc|text)|/doc|/text|/?[ps])( [^\t>]*)?>[ \t]*")
_PASTED_ROW = re.compile(rb"(?m)^(?=\S*[\w-]$)\S+?\xc2\xa0\S+")  # No-break spaces alone part it.
_PENN = re.compile(r"NNP?S?|VB[DGNPZ]?|JJ[RS]?|RB|DT|IN|PRP\$?|CC|CD|TO|MD")  # The commonest.
_IS_TAG = names.TAG_SPELLING.fullmatch


@dataclass(frozen=True)
class Style:
    """How the first lines of a file are written. Its columns count from 0."""

    layout: Layout
    on_spaces: bool
    rows: Sequence[Sequence[str]]  # The cells of the lines that are surely tokens.
    regularity: float  # The share of those lines that have the usual width, or only a word.
    header: str = ""
    title: str = ""  # A first line that is unlike the others.
    quoted: bool = False  # Saved by a spreadsheet.
    is_label_studios: bool = False  # Between spaces, and yet its tags may contain them.

    @classmethod
    def of(cls, layout: Layout, head: str) -> "Style":
        is_label_studios = bool(re.search(r"(?m) -X- _ [BI]-\S+ \S|^\S+ -X- _ O$", head))
        lines, on_spaces = _sample(head.replace(" -X- _ ", "\t-X-\t_\t"))
        rows = [_split(line, on_spaces) for line in lines]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        width, count = widths.most_common(1)[0] if widths else (1, 0)
        regularity = 1 - (widths.total() - count) / max(len(rows), 1)
        full = [row[:width] for row in rows if len(row) >= width]
        quoted = not on_spaces and width > 1 and _is_quoted([cell for row in full for cell in row])
        full = [[*map(unquoted, row)] for row in full] if quoted else full
        header, title, called = "", "", [str(i + 1) for i in range(width)]
        if width > 1 and _is_header(full, layout.options.text_column):
            header = next(line for line, row in zip(lines, rows, strict=True) if len(row) >= width)
            called = token_rows.column_names(full.pop(0))
        if rows and lines[0] != header and _is_title(rows, width):
            is_apart = re.search(rf"{re.escape(lines[0])}\n[ \t]*\n", head)
            if is_apart or len(rows[0]) == width or layout.options.tags != "required":
                title, full = lines[0], full[len(rows[0]) >= width :]
        layout = token_rows.decide(replace(layout, format="conll", names=called), full)
        return cls(layout, on_spaces, rows, regularity, header, title, quoted, is_label_studios)

    @property
    def width(self) -> int:
        return len(self.layout.names)

    @cached_property
    def word(self) -> int:
        return self.layout.names.index(self.layout.text)

    @cached_property
    def tag(self) -> int | None:
        name = self.layout.predictions or self.layout.labels
        return None if name is None else self.layout.names.index(name)

    @cached_property
    def tags(self) -> list[str]:
        rows = self.rows[bool(self.title) + bool(self.header) :]
        return [row[self.tag] for row in rows if self.tag is not None and len(row) == self.width]

    def are_columns(self, head: str) -> bool:
        """Tell a column file from prose. "Take I-95" and "blood type O" are sentences."""
        rows, tags = self.rows[bool(self.title) :], self.tags
        words = [row[self.word] for row in rows if len(row) > self.word]
        n_spaced = sum(" " in word for word in words)
        if (
            self.regularity < 0.9 - bool(self.title) / 4
            or len(rows) < (2 if self.on_spaces or not names.are_entity_tags(tags) else 1)
            or n_spaced > len(words) / 2
        ):
            return False
        has_breaks = bool(re.search(r"\S[ \t]*\n[ \t]*\n\s*\S", head))
        if self.header or not tags:
            return bool(self.header) or (has_breaks and not n_spaced and self.width == 1)
        if len(tags) <= len(rows) / 2:
            return False
        is_typed = any(re.match(r"[BISU][-_][^\W\d]{2}", tag) for tag in tags)
        if names.are_entity_tags(tags) and (is_typed or len(tags) > 4):
            return True
        if not self.on_spaces:
            return sum(" " in tag for tag in tags) <= len(tags) / 10
        has_sentences = has_breaks and bool(re.search(r"\S[ \t]*\n[ \t]*\S", head))
        repeats = len(tags) / len(set(tags))
        are_few = has_sentences and (repeats > 3 or (repeats >= 2 and names.are_tags(tags)))
        are_known = (
            2 * sum(t in UNIVERSAL_TAGS or bool(_PENN.fullmatch(t)) for t in tags) > len(tags) > 2
        )
        return len(tags) >= 0.9 * len(rows) and (are_known or are_few)

    def blocks(self, layout: Layout) -> Iterator[Corpus]:
        file, options = layout.file, layout.options
        documents, title = Documents(file), self.title if not file.start else ""
        for line, block in file.blocks(after_last_blank_line):
            grid = _grid(block, self)
            docstart = grid.starting_with(DOCSTART.encode())
            breaks = (grid.widths == 0) | docstart
            for i in np.flatnonzero(grid.starting_with(b"<")).tolist():
                if element := _MARKUP.fullmatch(grid.line(i)):
                    breaks[i], docstart[i] = True, bool(element["document"])
            if self.header:
                breaks |= grid.starting_with(self.header.encode())
            if title and (is_title := grid.starting_with(title.encode())).any():
                warn(f"{file.name}: the first line, {title[:40]!r}, was left out as a title.")
                breaks[is_title.argmax()], title = True, ""
            comments, opens = _comments(grid, breaks, self)
            words = np.flatnonzero(~breaks & ~comments)
            openings = np.flatnonzero(docstart | opens)
            if not len(words):
                documents.of(grid, openings, words)
                continue
            offsets = sentence_offsets(words, breaks)
            if self.word == 1 and self.tag and not self.header:
                warn_of_splits(grid, words, offsets, 0, file, line)
            others = self._others() if options.other_columns else []
            if layout.tags or others:
                _check_widths(grid, words, self, line)
            decode = with_line_breaks if b"\0" in grid.data else None
            decode = _unquoted if self.quoted else decode
            corpus = token_rows.build(layout, grid, words, offsets, decode)
            if others:
                found = (token_rows.cells(layout, grid, words, name, decode) for name in others)
                rows = zip(*(per_value(column, str, object) for column in found), strict=True)
                corpus = replace(corpus, other_columns=np.fromiter(rows, object))
            fields = {"document": documents.of(grid, openings, words[corpus.offsets[:-1]])}
            yield finish(replace(corpus, fields=fields), layout, line + words)

    def _others(self) -> list[str]:
        """Return the columns after the word that hold no labels. `word POS` is text without any."""
        layout = self.layout
        after = [name for name in layout.names[self.word + 1 :] if name not in layout.others]
        taken = [name for name, layer in layout.layers.items() if layer.is_entities and layer.tags]
        if layout.tags or (len(after) > 1 and not taken):
            taken.append(layout.labels or "")
        return [name for name in after if name not in taken]


def decide(layout: Layout, head: str) -> Layout:
    style = Style.of(layout, head)
    if style.regularity < 0.6 and style.on_spaces:
        remedy = f"for prose, give {option('format', 'text')}"
        raise layout.error(None, f"the lines differ in their number of columns; {remedy}.")
    return replace(style.layout, blocks=style.blocks)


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
        return cells.interleave(*columns, cells.endings(batch))


def _is_header(rows: Sequence[Sequence[str]], text_column: str | None) -> bool:
    """A header names the words' column, and names the tags' or stands above entity tags."""
    header, *body = rows
    if text_column and text_column in header and not text_column.isdigit():
        return True
    if not (word := names.find(header, names.WORD + names.TEXT)):
        return False
    above_entities = (
        names.are_entity_tags(column) and not names.are_entity_tags([name])
        for name, *column in zip(header, *body, strict=True)
    )
    return any(names.is_for_labels(name) for name in header if name != word) or any(above_entities)


def _is_title(rows: Sequence[Sequence[str]], width: int) -> bool:
    """Tell whether only the first line has another width, or a word where the tags are."""
    first, *rest = rows
    if len(rest) < 2 or width == 1 or any(len(row) != width for row in rest):
        return False
    tags = {row[-1] for row in rest}
    is_wordy = first[-1].isalnum() and not _IS_TAG(first[-1]) and all(map(_IS_TAG, tags))
    return not any(map(_IS_TAG, first[1:])) if len(first) != width else is_wordy and len(tags) > 1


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


def _grid(block: bytes, style: Style) -> Grid:
    if style.is_label_studios:
        block = block.replace(b" -X- _ ", b"\t-X-\t_\t")
    if not style.on_spaces:
        return Grid.of(with_cells_joined(block))
    if b"\xc2\xa0" in block:
        block = _PASTED_ROW.sub(lambda row: row[0].replace(b"\xc2\xa0", b" "), block)
    grid = Grid.of(block, on_spaces=True)
    short = np.flatnonzero(grid.starting_with(b" ") & (grid.widths == style.width - 1))
    return grid.with_space_first([i for i in short.tolist() if _is_space_token(grid.line(i))])


def _is_space_token(line: str) -> bool:
    """Between spaces, a word that is itself a space leaves only its tags."""
    return line[0] == " " and names.are_tags(line.split())


def _check_widths(grid: Grid, words: Ints, style: Style, line: int) -> None:
    word, width, widths = style.word, style.width, grid.widths[words]
    if word == 1 and not style.on_spaces:
        return  # Numbered files may have notes on only some lines.
    if len(bad := words[(widths != width) & (widths > word + 1)]):
        raise style.layout.error(
            line + bad[0],
            f"{grid.line(bad[0])[:60]!r} has {grid.widths[bad[0]]} columns where other lines "
            f"have {width}; mend it, and use tabs if words contain spaces.",
        )


def _comments(grid: Grid, breaks: Bools, style: Style) -> tuple[Bools, Bools]:
    """Return (L,) which lines are comments, and which of those open a document.

    A comment is unlike a token, and comes before a sentence unless it is like `# key = value`.
    """
    comments, widths = grid.starting_with(b"#"), grid.widths
    if style.quoted:
        comments |= grid.starting_with(b'"#')
    openings = np.zeros_like(comments)
    for i in np.flatnonzero(comments).tolist():
        line = grid.line(i)
        line = ("\t".join(map(unquoted, line.split("\t"))) if style.quoted else line).rstrip(" \t")
        leads = i == 0 or breaks[i - 1] or comments[i - 1] or line.startswith("#end ")
        if _METADATA.match(line):
            comments[i] = "\t" not in line or not _is_token(line, style)
        else:  # A hashtag may have lost its tag, but hardly its sentence too.
            is_alone = leads and widths[i] < style.width and not widths[i + 1]
            comments[i] = is_alone or (leads and not _is_token(line, style))
        openings[i] = comments[i] and _OPENING.match(line) is not None
    return comments, openings


def _is_token(line: str, style: Style) -> bool:
    """Judge a line that starts with `#` by its shape."""
    word, *rest = row = _split(line, style.on_spaces)
    if style.word and style.tag:  # The sign is where a token's number belongs.
        return False
    if len(row) != style.width:
        return bool(re.fullmatch(r"#\w+" if rest else r"#\w*", word)) and all(map(_IS_TAG, rest))
    if not rest:
        return " " not in word
    tag = row[style.tag or 0]
    is_hashtag = word.split(" ")[0] != "#" and " " not in tag
    return is_hashtag or bool(_IS_TAG(tag)) or not names.are_tags(style.tags)


def _is_quoted(all_cells: Sequence[str]) -> bool:
    if '""""' in all_cells and '"' not in all_cells:
        return True
    return all(unquoted(cell) != cell for cell in all_cells)


def _unquoted(cell: str) -> str:
    return with_line_breaks(cell) if "\0" in cell else unquoted(cell)
