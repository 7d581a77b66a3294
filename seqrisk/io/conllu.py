"""CoNLL-U and CoNLL-U Plus. Where rows have an ID, only those with a whole number are words."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from seqrisk._base.errors import InputError, option, warn
from seqrisk._base.types import Bools, Ints
from seqrisk.corpus.corpus import NO_TAG, Corpus, FileName
from seqrisk.corpus.schemes import UNIVERSAL_TAGS, is_entity_tagset
from seqrisk.io import cells, names
from seqrisk.io.decoding import File, after_last_blank_line
from seqrisk.io.finishing import finish, renamed
from seqrisk.io.grid import Column, Documents, Grid, per_value, sentence_offsets, warn_of_splits
from seqrisk.io.layout import Layout
from seqrisk.io.token_rows import as_confidence

STANDARD = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")
ENTITY_KEY, CONFIDENCE_KEY = "NER", "Confidence"

DECLARATION = re.compile(r"^[ \t]*#\s*global\.columns\s*=(.*)", re.MULTILINE)
_ID = re.compile(r"([0-9]{1,9})(?:([-.])([0-9]{1,9}))?")
_ENTITY_ITEM = re.compile(r"[\t|](\w+)=[BISU]-\w")
_MISC_KEY = re.compile(r"[\t|](\w+)=[^\t\n]*?(?=\||$)", re.MULTILINE)
_SPACES_IN_ROW = re.compile(rb"^(#.*)| +", re.MULTILINE)
_EMPTY_NODE, _NOT_AN_ID = 0, -1


@dataclass(frozen=True, slots=True)
class Columns:
    """A file's columns, and the one in which tags are read or written."""

    names: tuple[str, ...]
    tag: int = 0  # The column of the tags.
    key: str | None = None  # Their key, if that column is MISC.

    @classmethod
    def of(cls, head: str) -> "Columns":
        declared = DECLARATION.search(head)
        return cls(tuple(declared[1].upper().split()) if declared else STANDARD)

    def choose(self, column: str, head: str) -> "Columns":
        """Point at `upos`, `xpos`, `misc:KEY` or another column, by name or number."""
        numbers = {str(i + 1): name for i, name in enumerate(self.names)}
        name, _, key = numbers.get(column, column).partition(":")
        if column.upper() in self.names and column.upper() != "MISC":
            return replace(self, tag=self.names.index(column.upper()))
        if name.upper() in ("MISC", ENTITY_KEY) and "MISC" in self.names:
            found = _ENTITY_ITEM.search(head)
            key = key or (found[1] if found else ENTITY_KEY)
            return replace(self, tag=self.names.index("MISC"), key=key)
        if column in numbers:
            return replace(self, tag=int(column) - 1)
        choices = ", ".join(name.lower() for name in self.names if name not in ("ID", "FORM"))
        raise InputError(f"CoNLL-U has no column {column!r}; choose from {choices} or misc:KEY.")

    def values(self, name: str, head: str) -> set[str]:
        """Return the values of a column in these lines, other than `_`."""
        rows = [line.split("\t") for line in head.split("\n") if line[:1] != "#"]
        named = (dict(zip(self.names, row, strict=False)) for row in rows[:2000])
        return {row.get(name, NO_TAG).strip() for row in named} - {NO_TAG, ""}


@dataclass(frozen=True, slots=True, eq=False)
class Rows:
    """A block's lines, sorted by what they are."""

    grid: Grid
    words: Ints  # (T,) line indices
    offsets: Ints  # (S + 1,)
    ranges: Ints  # (R,) the lines of multiword tokens
    range_sizes: Ints  # (R,)

    @classmethod
    def of(cls, block: bytes, columns: Columns, file: File, line: int) -> "Rows":
        grid = Grid.of(block)
        widths = grid.widths
        has_ids, comments = "ID" in columns.names, grid.starting_with(b"#")
        if columns.names[0] == "FORM":
            comments &= widths != max(len(columns.names), 2)
        rows = np.flatnonzero((widths > 0) & ~comments)
        ids: Column = ["2"], np.zeros(len(rows), int)  # Without IDs, any row is a further word.
        if has_ids:
            ids = grid.column(rows, columns.names.index("ID"))
        sizes = per_value(ids, _words_covered, np.int64)
        if len(bad := rows[(sizes == _NOT_AN_ID) | (widths[rows] != len(columns.names))]):
            raise file.error(
                line + bad[0],
                f"expected {'an ID' if has_ids else 'a word'} and {len(columns.names) - 1} more "
                f"columns between tabs, but found {widths[bad[0]]} in {grid.line(bad[0])[:60]!r}; "
                f"mend the line, or give {option('format')} if this is not CoNLL-U.",
            )
        words = rows[sizes == 1]
        offsets = sentence_offsets(words, widths == 0)
        restarts = per_value(ids, "1".__eq__, bool)[sizes == 1]
        if len(words) and len(bad := np.setdiff1d(np.flatnonzero(restarts), offsets)):
            message = "the IDs start again at 1; put a blank line before each sentence."
            raise file.error(line + words[bad[0]], message)
        return cls(grid, words, offsets, rows[sizes > 1], sizes[sizes > 1])


def decide(layout: Layout, head: str) -> Layout:
    options, has_tabs = layout.options, "\t" in head
    head = head if has_tabs else _with_tabs(head.encode()).decode()
    columns = Columns.of(head)
    if "FORM" not in columns.names:
        raise layout.error(None, "global.columns must include FORM, the column of the words.")
    called = [name.lower() for name in columns.names]
    items = [f"misc:{key}" for key in dict.fromkeys(_MISC_KEY.findall(head))]
    labels = options.column or _filled_column(columns, head).lower()
    outputs = (name for name in called + items if names.is_prediction(name) and name != labels)
    layout = replace(
        layout,
        row="token",
        names=called,
        text=(options.text_column or "").lower()
        if (options.text_column or "").lower() in called
        else "form",
        labels=labels,
        predictions=options.prediction_column or next(outputs, labels),
        others=["id", "misc"],
    )
    try:
        columns = columns.choose(layout.tags, head) if layout.tags else columns
    except InputError as error:
        raise layout.error(None, str(error)) from error
    return replace(layout, blocks=partial(_blocks, columns, has_tabs, f"{columns.key}=" in head))


def _blocks(columns: Columns, has_tabs: bool, has_key: bool, layout: Layout) -> Iterator[Corpus]:
    file = layout.file
    documents = Documents(file)
    for line, block in file.blocks(after_last_blank_line):
        rows = Rows.of(block if has_tabs else _with_tabs(block), columns, file, line)
        if "ID" in columns.names:
            warn_of_splits(
                rows.grid, rows.words, rows.offsets, columns.names.index("ID"), file, line
            )
        openings = np.flatnonzero(rows.grid.starting_with(b"# newdoc"))
        called = documents.of(rows.grid, openings, rows.words[rows.offsets[:-1][: len(rows.words)]])
        if not len(rows.words):
            continue
        corpus = replace(_words(rows, layout), fields={"document": called})
        if layout.tags:
            has_key = has_key or f"{columns.key}=".encode() in block
            corpus = _with_tags(corpus, rows, columns, "O" if has_key else NO_TAG)
        yield finish(corpus, layout, line + rows.words)


class Writer(cells.Writer):
    """Writes tags into the lines that were read, or else into new ones."""

    columns: Columns | None = None
    opened = b""  # The line that opened the last batch's last document, if it was written here.

    def draft(self, batch: Corpus) -> tuple[bytes, bytes]:
        """Return the lines, and what `opened` is after them."""
        if batch.conllu is not None:
            return self._tagged(b"".join(batch.conllu), batch), b""
        openings = _openings(batch)
        return self._tagged(self._bare(batch, openings), batch), cells.utf_8(openings[-1])

    def place(self, draft: tuple[bytes, bytes]) -> bytes:
        data, self.opened = draft[0].removeprefix(self.opened), draft[1]
        return data

    def _tagged(self, data: bytes, batch: Corpus) -> bytes:
        if not batch.tagset:
            return data
        columns = self.columns = self.columns or self._choose(data[: 1 << 16], batch.tagset)
        output = File(Path(), "the CoNLL-U output")
        tags, tag_ids = cells.tags_of(batch)
        edits: list[tuple[Columns, Column]] = [(columns, (cells.one_line(tags), tag_ids))]
        if batch.confidences is not None:
            edits.append(
                (columns.choose(f"misc:{CONFIDENCE_KEY}", ""), cells.decimals(batch.confidences))
            )
        for where, values in edits:
            rows = Rows.of(data, columns, output, 1)
            if where.key:
                values = _with_item(rows.grid.column(rows.words, where.tag), where.key, values)
            data = cells.splice(rows.grid.data, *rows.grid.spans(rows.words, where.tag), values)
        return data

    def _choose(self, data: bytes, tagset: Sequence[str]) -> Columns:
        """Tags go to UPOS, unless they would replace tags of another kind there."""
        head = data.decode(errors="ignore")
        columns = Columns.of(head)
        present = columns.values("UPOS", head)
        if self.column:
            return columns.choose(self.column, head)
        if is_entity_tagset(tagset) and not is_entity_tagset(list(present)):
            return columns.choose("misc", head)
        if _are_universal(present) and not _are_universal(tagset) and "XPOS" in columns.names:
            warn("these tags are not Universal ones, so they were written to the XPOS column.")
            return columns.choose("xpos", head)
        return columns.choose("upos", head)

    def _bare(self, batch: Corpus, openings: Sequence[str]) -> bytes:
        spaces = np.ones(batch.n_tokens, int) if batch.spaces is None else batch.spaces.astype(int)
        positions = np.arange(batch.n_tokens) - np.repeat(batch.offsets[:-1], batch.lengths)
        numbers = [f"{i + 1}\t" for i in range(batch.lengths.max())]
        words = cells.one_line(batch.vocabulary), batch.word_ids
        texts = batch.split((cells.spread(*words) + cells.spread(["", " "], spaces)).tolist())
        positions[batch.offsets[:-1]] = len(numbers) + np.arange(len(batch))
        for text, opening, before in zip(texts, openings, ["", *openings], strict=False):
            numbers.append(f"{opening * (opening != before)}# text = {''.join(text).strip()}\n1\t")
        rest = ["\t_" * 7 + "\tSpaceAfter=No", "\t_" * 8]
        return cells.interleave((numbers, positions), words, (rest, spaces), cells.endings(batch))


def _openings(batch: Corpus) -> list[str]:
    """Return the line that would open each sentence's document."""
    called = cells.one_line(batch.fields.get("document", [""] * len(batch)))
    return [f"# newdoc id = {n}\n" if n and not isinstance(n, FileName) else "" for n in called]


def _are_universal(tags: Collection[str]) -> bool:
    return 2 * len(UNIVERSAL_TAGS.intersection(tags)) > len(tags)


def _words_covered(id: str) -> int:
    match = _ID.fullmatch(id)
    if not match:
        return _NOT_AN_ID
    if match[2] == "-":
        return max(int(match[3]) - int(match[1]) + 1, 2)
    return _EMPTY_NODE if match[2] else 1


def _with_tabs(block: bytes) -> bytes:
    return _SPACES_IN_ROW.sub(lambda match: match[1] or b"\t", block)


def _filled_column(columns: Columns, head: str) -> str:
    for name in ("UPOS", "XPOS"):
        if columns.values(name, head):
            return name
    if "MISC" in columns.names and (_ENTITY_ITEM.search(head) or f"{ENTITY_KEY}=" in head):
        return "MISC"
    return "UPOS" if "UPOS" in columns.names else columns.names[-1]


def _words(rows: Rows, layout: Layout) -> Corpus:
    form = layout.names.index(layout.text)
    corpus = Corpus(*rows.grid.column(rows.words, form), rows.offsets)
    if "misc" in layout.names:
        corpus = replace(corpus, spaces=_spaces(rows, form, layout.names.index("misc")))
    if layout.options.verbatim:
        blank = np.flatnonzero(rows.grid.widths == 0)
        closing = blank[np.searchsorted(blank, rows.words[rows.offsets[1:] - 1])]
        cuts = pairwise([0, *rows.grid.line_starts[closing + 1].tolist()])
        corpus = replace(corpus, conllu=[rows.grid.data[start:stop] for start, stop in cuts])
    return corpus


def _spaces(rows: Rows, form: int, misc: int) -> Bools:
    def spaced(lines: Ints) -> Bools:
        return per_value(rows.grid.column(lines, misc), lambda m: "SpaceAfter=No" not in m, bool)

    spaces = spaced(rows.words)
    first = np.searchsorted(rows.words, rows.ranges).clip(max=len(spaces) - 1)
    last = (first + rows.range_sizes - 1).clip(max=len(spaces) - 1)
    # "can't" is "ca" + "n't" with nothing between, whereas "del" is not "di" + "il".
    start, end = rows.grid.spans(rows.words, form)
    written = np.append(0, np.cumsum(end - start))
    start, end = rows.grid.spans(rows.ranges, form)
    joined = written[last + 1] - written[first] == end - start
    inside = np.bincount(first[joined], minlength=len(spaces))
    inside -= np.bincount(last[joined], minlength=len(spaces))
    spaces[np.cumsum(inside) > 0] = False
    spaces[last] &= spaced(rows.ranges)
    return spaces


def _with_tags(corpus: Corpus, rows: Rows, columns: Columns, absent: str) -> Corpus:
    tags = rows.grid.column(rows.words, columns.tag)
    if key := columns.key:
        tags = renamed(*tags, lambda misc: _item(misc, key) or absent)
    corpus = corpus.with_tags(*tags)
    if "MISC" in columns.names and f"{CONFIDENCE_KEY}=".encode() in rows.grid.data:
        misc = rows.grid.column(rows.words, columns.names.index("MISC"))
        numbers = per_value(misc, lambda m: as_confidence(_item(m, CONFIDENCE_KEY)), float)
        corpus = replace(corpus, confidences=numbers)
    return corpus


def _item(misc: str, key: str) -> str:
    items = (item.partition("=") for item in misc.split("|"))
    return next((value.replace("\\p", "|") for name, _, value in items if name == key), "")


def _with_item(misc: Column, key: str, values: Column) -> Column:
    """Set `key` in each row's MISC, keeping the other items."""
    kept = [
        "".join(f"{i}|" for i in items.split("|") if i != NO_TAG and not i.startswith(f"{key}="))
        for items in misc[0]
    ]
    added = [f"{key}={value}".replace("|", "\\p") for value in values[0]]
    pairs, ids = np.unique(misc[1].astype(np.int64) * len(added) + values[1], return_inverse=True)
    return [kept[pair // len(added)] + added[pair % len(added)] for pair in pairs.tolist()], ids
