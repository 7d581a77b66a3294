"""Cut a table into columns, some rows at a time: in bulk where each row is one plain line."""

from collections.abc import Iterable, Iterator
from itertools import chain, compress, count, islice, repeat
from typing import NamedTuple, cast

import numpy as np

from seqrisk._base.interning import intern
from seqrisk._base.types import Ints
from seqrisk.io.decoding import File, after_last_line, line_breaks
from seqrisk.io.dialects import Dialect, unquoted, with_cells_joined
from seqrisk.io.grid import Column, Grid
from seqrisk.io.header import Header

_ROWS = 8_000
_TAB, _NEWLINE, _QUOTE = b'\t\n"'


class Chunk(NamedTuple):
    lines: Ints  # The one on which each row starts.
    columns: list[Column]  # A value may be listed twice.


def of_file(file: File, dialect: Dialect, header: Header) -> Iterator[Chunk]:
    """From the first block that is not plain, the csv module reads on and names any fault."""
    blocks, skip = file.blocks(after_last_line), header.skip
    for line, block in blocks:
        if (chunk := _in_bulk(block, line, skip, dialect, len(header.names))) is None:
            rows = dialect.rows_of(chain([block], (rest for _, rest in blocks)), file, line)
            yield from of_rows(islice(rows, skip, None), header, file)
            return
        skip = 0
        yield chunk


def of_rows(rows: Iterable[tuple[int, list[str]]], header: Header, file: File) -> Iterator[Chunk]:
    padded = ((line, *header.padded(row, line, file)) for line, row in rows)
    while some := list(islice(padded, _ROWS)):
        lines, *columns = zip(*some, strict=True)
        yield Chunk(np.array(lines), list(map(intern, columns)))


def _in_bulk(block: bytes, line: int, skip: int, dialect: Dialect, width: int) -> Chunk | None:
    data = np.frombuffer(block, np.uint8).copy()
    if dialect.quoted:
        runs = np.diff(np.flatnonzero(data == _QUOTE), prepend=0, append=len(data))
        is_quoted = np.repeat(np.arange(len(runs)) % 2 == 1, runs)
        cuts = (data == ord(dialect.separator)) & ~is_quoted
        if ((data == _NEWLINE) & is_quoted).any() or ((data == _TAB) & ~cuts).any():
            return None
        data -= cuts * np.uint8(ord(dialect.separator) - _TAB)
    elif with_cells_joined(block) != block:
        return None
    grid = Grid.of(data.tobytes())
    rows = np.arange(skip, line_breaks(block) + (not block.endswith(b"\n")))
    if not len(rows) or grid.widths[rows].max() > width:
        return None
    columns = [grid.column(rows, i) for i in range(width)]
    is_plain = all(_unquote(cast(list[str], values), dialect) for values, _ in columns)
    return Chunk(line + rows, columns) if is_plain else None


def _unquote(values: list[str], dialect: Dialect) -> bool:
    """Turn cells into values in place, and tell whether their quotation marks were in order."""
    marked = list(compress(count(), map(str.startswith, values, repeat(("'", '"', " ")))))
    stray = "".join(values).count('"') if dialect.quoted else 0
    for i in marked:
        value = unquoted(values[i]) if dialect.quoted else values[i]
        stray -= values[i].count('"') * (value != values[i])
        values[i] = dialect.value(value)
    return not stray
