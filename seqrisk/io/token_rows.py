"""A token in each row: which column is which, and the one builder of a corpus from such rows."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice, pairwise
from typing import Any, TypeAlias

import numpy as np

from seqrisk._base.interning import intern
from seqrisk._base.types import Ints
from seqrisk.corpus.checks import MAX_SENTENCE_TOKENS
from seqrisk.corpus.corpus import Corpus
from seqrisk.io import names, spans
from seqrisk.io.finishing import finish, renamed
from seqrisk.io.grid import Column, Grid, per_value, sentence_offsets
from seqrisk.io.layout import Layer, Layout

Rows: TypeAlias = Sequence[Sequence[str]]
Block: TypeAlias = tuple[
    Ints, bytes
]  # Rows of cells between tabs, and each one's line in the file.
Decode: TypeAlias = Callable[[str], str] | None  # From a cell as it is written to its value.

ABOUT_TOKENS = (*names.WORD, *names.TAG, *names.CONFIDENCE, "lemma", "chunk", "chunktags")
_CONFIDENCE = re.compile(r"[01]\.\d+(e-\d+)?|_")
_ROWS = 8_000
_ESCAPED, _RESTORED = str.maketrans("\n\t", "\0\x1f"), str.maketrans("\0\x1f", "\n\t")


def column_names(header: Sequence[str]) -> list[str]:
    """A column whose name is missing or taken is called by its number."""
    return [n if n and n not in header[:i] else str(i + 1) for i, n in enumerate(header)]


def is_by_token(layout: Layout, rows: Rows) -> bool:
    """Tell a table with a word in each row from one with a sentence or a text."""
    columns = _columns(layout, rows)
    if not (name := layout.chosen_text() or names.find(columns, names.WORD + names.TEXT)):
        return False
    words, has_ids = columns.pop(name), names.find(columns, names.SENTENCE_ID)
    n_spaced = sum(" " in word or len(word) > 40 for word in words)
    if _are_lists(words) and (
        not has_ids or name[-1] in "sS" or any(map(_are_lists, columns.values()))
    ):
        return False
    if any(are_sentences(words, column) for column in columns.values()):
        return False
    if names.plain(name) in names.WORD:
        is_listed = all(word.count(" ") > 1 for word in words)
        is_listed = is_listed or (name[-1] in "sS" and 2 * n_spaced >= len(words))
        return bool(has_ids) or not (words and is_listed)
    has_tags = any(Layer.of_tags(column).is_entities for column in columns.values())
    has_breaks = bool(has_ids) or not all(map(any, rows[:-1]))
    has_tags = has_tags or (has_breaks and any(map(names.is_for_labels, columns)))
    return has_tags and len(words) > 1 and n_spaced <= len(words) / 10


def _are_lists(column: Sequence[str]) -> bool:
    return any(column) and all(map(spans.is_packed, filter(None, column)))


def are_sentences(words: Sequence[str], tags: Sequence[str]) -> bool:
    """Tell whether most "words" have as many parts as their "tags", and these parts are tags."""
    if not any(" " in tag for tag in tags):
        return False
    parts = [(len(w.split()), len(t.split())) for w, t in zip(words, tags, strict=True)]
    alike, items = [n for n, n_tags in parts if n == n_tags], " ".join(tags).split()
    are_few = 3 * max(len(set(items)), len(tags)) < len(items) and len(set(items)) < len(
        set(" ".join(words).split())
    )
    n_spelt = sum(bool(names.TAG_SPELLING.fullmatch(item)) for item in items)
    are_tags = are_few or (2 * n_spelt > len(items) and any(map(str.isalpha, "".join(items))))
    return 2 * len(alike) > len(parts) and max(alike) > 1 and are_tags


def decide(layout: Layout, rows: Rows) -> Layout:
    """Find the words and the layers of tags: by name, or without a header by place and content."""
    columns, word = _columns(layout, rows), layout.chosen_text()
    if has_header := not all(map(str.isdigit, columns)):
        word = word or names.find(columns, names.WORD + names.TEXT)
        usual, confidence = None, names.find(columns, names.CONFIDENCE)
    else:
        word, usual, confidence = _by_place(columns, word)
    taken = (word, confidence, *_markers(layout))
    found = {name: Layer.of_tags(columns[name]) for name in columns if name not in taken}
    named = [name for name in found if name == usual or _is_named_for_tags(name, columns[name])]
    layers = {
        name: layer
        for name, layer in found.items()
        if name in named
        or (layer.is_entities and layer.tags)
        or any(layer.is_like(found[other]) for other in named)
    }
    others = list(filter(None, [confidence]))
    layout = replace(layout, row="token", text=word, others=others).with_layers(layers, usual)
    if not has_header or layout.format == "conll":
        return layout
    rest = [name for name in layout.unread if name not in layers and not name.isdigit()]
    return layout.with_fields([name for name in rest if names.plain(name) not in ABOUT_TOKENS])


def _columns(layout: Layout, rows: Rows) -> dict[str, list[str]]:
    filled = [row for row in rows if any(row) and not names.is_comment(row)]
    return {
        n: [row[i] if i < len(row) else "" for row in filled] for i, n in enumerate(layout.names)
    }


def _is_named_for_tags(name: str, column: Sequence[str]) -> bool:
    is_usual = names.plain(name) in names.TAG or re.fullmatch(
        r"(pred(icted|iction)?|gold|true)(tag|label)?s?", names.plain(name)
    )
    return bool(is_usual) or (names.is_for_labels(name) and names.are_tags(column))


def _by_place(
    columns: Mapping[str, Sequence[str]], word: str | None
) -> tuple[str, str | None, str | None]:
    """Return the columns of the words, the tags and the confidences."""
    left, confidence = list(columns), None
    last = columns[left[-1]]
    if len(left) > 2 and all(map(_CONFIDENCE.fullmatch, last)) and set(last) != {"_"}:
        confidence = left.pop()
    is_numbered = len(left) > 1 and _is_numbering(columns["1"])
    if is_numbered := is_numbered and (len(left) > 2 or len(set(columns["2"])) > 3):
        left.pop(0)
    if _is_reversed(columns[left[0]], columns[left[-1]], is_pair=len(left) == 2):
        left.reverse()
    word = word or left[0]
    left = [name for name in left if name != word]
    filled = [name for name in left if not set(columns[name]) <= {"_", "-"}] or left
    # Numbered files, such as Universal NER's, put notes and nested entities after the tag.
    outer = [name for name in filled if is_numbered and names.are_entity_tags(columns[name])]
    if len(filled) > 1 and names.are_tags(columns[filled[-2]]):
        filled = filled[:-1] if _are_notes(columns[filled[-1]], columns[word]) else filled
    return word, next(iter(outer + filled[::-1]), None), confidence


def _is_numbering(column: Sequence[str]) -> bool:
    if not all(cell.isascii() and cell.isdigit() and len(cell) < 9 for cell in column):
        return False
    numbers = np.array(column, dtype=int)
    counts_on = len(numbers) > 1 and ((np.diff(numbers) == 1) | (numbers[1:] == numbers[0])).all()
    return bool(counts_on and numbers[0] <= 1)


def _is_reversed(first: Sequence[str], last: Sequence[str], *, is_pair: bool) -> bool:
    """Words that are all tags are tags, if the last column is more like words."""
    varies = 1 < len(set(first)) < len(set(last))
    are_tags = names.are_tags(first) and (is_pair or names.are_entity_tags(first))
    return varies and are_tags and not names.are_tags(last)


def _are_notes(column: Sequence[str], words: Sequence[str]) -> bool:
    """Tell lemmas and remarks from tags: they are about as varied as words, or hardly vary."""
    counts = Counter(column)
    if names.are_tags(column) or "O" in counts or "o" in counts:
        return False
    return len(counts) > 0.7 * len(set(words)) or max(counts.values()) >= 0.8 * len(column)


def cells(layout: Layout, grid: Grid, rows: Ints, name: str, decode: Decode = None) -> Column:
    column = grid.column(rows, layout.names.index(name))
    return renamed(*column, decode) if decode else column


def build(layout: Layout, grid: Grid, words: Ints, offsets: Ints, decode: Decode = None) -> Corpus:
    """Return the sentences, given the (T,) lines that are words. HIPE's flag also ends one."""
    if misc := names.find(layout.names, ["misc"]):
        flags = cells(layout, grid, words, misc)
        ends = per_value(flags, lambda cell: names.END_OF_SENTENCE in cell, bool)
        offsets = np.union1d(offsets, np.flatnonzero(ends) + 1)
    corpus = Corpus(*cells(layout, grid, words, layout.text or "", decode), offsets)
    if layout.tags:
        corpus = corpus.with_tags(*cells(layout, grid, words, layout.tags, decode))
        for name in layout.others:
            numbers = per_value(cells(layout, grid, words, name, decode), as_confidence, float)
            corpus = replace(corpus, confidences=numbers)
    return corpus


def as_confidence(text: str) -> float:
    """Return NaN for anything but a number between 0 and 1."""
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return np.nan
    return number if 0 <= number <= 1 else np.nan


def as_blocks(rows: Iterator[tuple[int, Sequence[str]]]) -> Iterator[Block]:
    """Join cells that came one by one. `restored` brings back their tabs and line breaks."""
    while some := list(islice(rows, _ROWS)):
        lines = ["\t".join(row) for _, row in some]
        for i, (line, (_, row)) in enumerate(zip(lines, some, strict=True)):
            if "\n" in line or line.count("\t") >= len(row):
                lines[i] = "\t".join(cell.translate(_ESCAPED) for cell in row)
        yield np.array([n for n, _ in some]), "\n".join([*lines, ""]).encode("utf-8", "replace")


def restored(cell: str) -> str:
    return cell if cell.isprintable() else cell.translate(_RESTORED)


def read_table(blocks: Iterable[Block], decode: Decode, layout: Layout) -> Iterator[Corpus]:
    """A sentence ends where its name changes; without a column of names, at an empty row.

    An empty name is that of the row above. A block's last sentence may go on, and so is read again.
    """
    current, held_lines, held = dict.fromkeys(_markers(layout), ""), np.zeros(0, np.int64), b""
    sentence = names.find(current, names.SENTENCE)
    for block, following in pairwise(chain(blocks, [None])):
        assert block is not None
        lines: Any = np.append(held_lines, block[0])
        grid = Grid.of(held + block[1])
        rows, widths = np.arange(len(lines)), grid.widths[: len(lines)]
        check_width(layout, lines[widths.argmax()], widths.max())
        is_word, ends, filled = widths > 0, widths == 0, {}
        for i in np.flatnonzero(grid.starting_with(b"#")[rows] & (widths == 1)).tolist():
            is_word[i] = len(layout.names) == 1 or not names.is_comment([grid.line(i)])
        for name in current:
            values, ids = cells(layout, grid, rows, name, decode)
            values, table = intern(["", current[name], *map(str.strip, values)])
            ids = np.append(table[1], table[2:][ids] * is_word)
            ids = ids[np.maximum.accumulate(np.arange(len(ids)) * (ids > 0))]
            ends &= ids[1:] == 0 if name == sentence else True
            filled[name], ends = (values, ids[1:]), ends | (ids[1:] != ids[:-1])
        words = np.flatnonzero(is_word)
        offsets, first = sentence_offsets(words, ends), len(lines)
        if following and 0 < offsets[-1] - offsets[-2] <= MAX_SENTENCE_TOKENS:
            first, words, offsets = words[offsets[-2]], words[: offsets[-2]], offsets[:-1]
            current = {name: values[ids[first]] for name, (values, ids) in filled.items()}
        held_lines, held = lines[first:], grid.data[slice(*grid.line_starts[[first, len(lines)]])]
        if len(words):
            corpus = build(layout, grid, words, offsets, decode)
            firsts, fields = words[corpus.offsets[:-1]], dict[str, Any]()
            for name in layout.fields:
                values, ids = filled.get(name) or cells(layout, grid, firsts, name, decode)
                fields[name] = [
                    values[i] for i in (ids[firsts] if name in filled else ids).tolist()
                ]
            yield finish(replace(corpus, fields=fields), layout, lines[words])


def check_width(layout: Layout, line: int, width: int) -> None:
    if width > len(layout.names):
        raise layout.error(
            line,
            f"this row has {width} cells, but there are {len(layout.names)} columns; put cells "
            "that contain the separator in quotation marks.",
        )


def _markers(layout: Layout) -> list[str]:
    """Return the columns that name a row's sentence and document."""
    found = names.find(layout.names, names.SENTENCE), names.find(layout.names, names.DOCUMENT)
    return [name for name in found if name and name != layout.text]
