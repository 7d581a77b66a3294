"""Cut lines into cells and join them again, in bulk, with one string per distinct value."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from seqrisk._base.errors import warn
from seqrisk._base.interning import intern_spans
from seqrisk._base.kernel import kernel
from seqrisk._base.types import Bools, Bytes, Ints
from seqrisk.corpus.corpus import FileName
from seqrisk.io.decoding import File

Column: TypeAlias = tuple[Sequence[str], Ints]  # Distinct values, and an index into them per row.

_TAB, _NEWLINE, _SPACE = 9, 10, 32


@dataclass(frozen=True, slots=True, eq=False)
class Grid:
    """L lines of C cells in all. Blank cells at a line's end are dropped."""

    data: bytes
    starts: Ints  # (C,) each cell's first byte, after any spaces
    ends: Ints  # (C,)
    first_cells: Ints  # (L + 1,) line l has the cells first_cells[l]:first_cells[l + 1]
    line_starts: Ints  # (L + 1,)

    @classmethod
    def of(cls, block: bytes, *, on_spaces: bool = False) -> "Grid":
        """Cut at tabs, or at runs of spaces and tabs. The last line is always a blank one."""
        if not block.endswith(b"\n\n"):
            block += b"\n" if block.endswith(b"\n") else b"\n\n"
        data = np.frombuffer(block, np.uint8)
        cuts = np.flatnonzero(data <= (_SPACE if on_spaces else _NEWLINE))
        cells = np.zeros((2, len(cuts)), np.int32)
        lines = np.zeros((2, np.count_nonzero(data == _NEWLINE) + 1), np.int64)
        _scan(data, cuts, on_spaces, *cells, *lines)
        return cls(block, *cells, *lines)

    @property
    def widths(self) -> Ints:
        return np.diff(self.first_cells)

    def line(self, index: int) -> str:
        return self.data[self.line_starts[index] : self.line_starts[index + 1] - 1].decode()

    def starting_with(self, prefix: bytes) -> Bools:
        """Return (L,) whether each line starts with these bytes."""
        data, starts = np.frombuffer(self.data, np.uint8), self.line_starts[:-1]
        found = data[starts] == prefix[0]
        for shift, byte in enumerate(prefix[1:], 1):
            found[found] = data[starts[found] + shift] == byte
        return found

    def with_space_first(self, lines: Sequence[int]) -> "Grid":
        """Make a cell of the space with which these lines start."""
        if not lines:
            return self
        cells, at = self.first_cells[lines], self.line_starts[lines]
        starts, ends = np.insert(self.starts, cells, at), np.insert(self.ends, cells, at + 1)
        added = np.searchsorted(lines, np.arange(len(self.first_cells)))
        return Grid(self.data, starts, ends, self.first_cells + added, self.line_starts)

    def spans(self, lines: Ints, column: int) -> tuple[Ints, Ints]:
        """Return the bytes of one cell of each line: an empty span where the line is too short."""
        cells = self.first_cells[lines] + column
        present = cells < self.first_cells[lines + 1]
        cells = np.where(present, cells, 0)
        return self.starts[cells], np.where(present, self.ends[cells], self.starts[cells])

    def column(self, lines: Ints, column: int) -> Column:
        return intern_spans(self.data, *self.spans(lines, column))


def per_value(column: Column, function: Callable[[str], Any], dtype: Any) -> NDArray[Any]:
    """Return `function` of each row's value."""
    values, ids = column
    return np.array(list(map(function, values)), dtype=dtype)[ids]


def sentence_offsets(words: Ints, breaks: Bools) -> Ints:
    """Return (S + 1,) offsets, given the (T,) lines that are words and (L,) which lines break."""
    group = np.cumsum(breaks)[words]
    return np.concatenate([[0], np.flatnonzero(np.diff(group)) + 1, [len(words)]])


def warn_of_splits(grid: Grid, words: Ints, offsets: Ints, ids: int, file: File, line: int) -> None:
    """Where most sentences number their words from the start in the column `ids`, all should."""
    firsts = words[offsets[:-1][: len(words)]]
    restarts = per_value(grid.column(firsts, ids), lambda id: id.strip('"') in ("0", "1"), bool)
    if len(restarts) / 2 < restarts.sum() < len(restarts):
        warn(
            f"{file.place(line + firsts[restarts.argmin()])}: a sentence starts here, but its "
            "words' numbers do not; delete the blank line above, if it is a slip."
        )


class Documents:
    """Follows the lines that open documents, from block to block."""

    def __init__(self, file: File) -> None:
        self.file, self.count = file, 0
        self.current: str = FileName(file.name)

    def of(self, grid: Grid, openings: Ints, sentences: Ints) -> list[str]:
        """Name the document of the sentences that start on these lines."""
        names = [self.current, *(self._name(grid.line(line)) for line in openings.tolist())]
        self.current = names[-1]
        return [names[i] for i in np.searchsorted(openings, sentences).tolist()]

    def _name(self, line: str) -> str:
        self.count += 1
        if named := re.match(r"#[^=]*=\s*(\S.*)", line):
            return named[1].strip()
        part = f"@{self.file.start}" if self.file.start else ""
        return f"{self.file.name}{part}#{self.count}"


@kernel
def _scan(
    data: Bytes,
    cuts: Ints,
    on_spaces: bool,
    starts: Ints,
    ends: Ints,
    first_cells: Ints,
    line_starts: Ints,
) -> None:
    """Fill a grid's four arrays, given the places that may end a cell."""
    start = cell = filled = line = 0
    for cut in cuts:
        if data[cut] != _NEWLINE and data[cut] != _TAB and data[cut] != _SPACE:
            continue
        left, right = start, cut
        while left < right and data[left] == _SPACE:
            left += 1
        while left < right and data[right - 1] == _SPACE:
            right -= 1
        if left < right:
            starts[cell], ends[cell] = left, right
            cell = filled = cell + 1
        elif not on_spaces:
            starts[cell], ends[cell] = start, cut
            cell += 1
        start = cut + 1
        if data[cut] == _NEWLINE:
            cell = filled
            line += 1
            first_cells[line], line_starts[line] = cell, start
