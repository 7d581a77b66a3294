"""Read CSV and TSV as spreadsheets and scripts really write them; write cells that stay text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from seqrisk._base.types import FilePath
from seqrisk.corpus.checks import MAX_LINE_BYTES
from seqrisk.io import names
from seqrisk.io.decoding import HEAD_BYTES, File, after_last_line

_SEPARATORS = "\t,;|"
_SNIFFED_ROWS = 200
_TAB, _NEWLINE, _QUOTE = b'\t\n"'
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\n')  # Excel's way to name the separator.
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
_LONE_QUOTE = re.compile(r'(?:^|\t)"(?:\t|$)', re.MULTILINE)
_BROKEN_CELL = re.compile(rb'"(?<![^\t\n]")(?:[^"\t\n]|"")*+\n(?:[^"\t]|"")*+"(?![^\t\n])')
_FORMULA = re.compile(r"'*[=+\-@\t\r].", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Dialect:
    separator: str
    quoted: bool = True  # In a bare TSV file, a quotation mark is a character like any other.
    text: int | None = None  # The column whose cells keep their white space and line ends.
    is_padded: bool = True  # Spaces may follow a separator.

    @classmethod
    def of(cls, head: str) -> "Dialect":
        """Choose the separator that cuts the most rows into one same number of cells."""
        if named := _SEPARATOR_LINE.match(head):
            candidates = [cls(named[1] if named[1] in _SEPARATORS else ",")]
        else:
            candidates = [cls(separator) for separator in _SEPARATORS]
        best = max(candidates, key=lambda dialect: dialect.agreement(head))
        if best.separator == "\t" and not _has_quoted_cells(head):
            return cls("\t", quoted=False)
        return best if best.agreement(head) else cls(",")

    def with_text(self, column: int, head: str) -> "Dialect":
        """Read this column as it is written, since character offsets count all of it."""
        tight = replace(self, is_padded=False)
        header = next((row for row in tight.first_rows(head) if len(row) > column), [])
        return replace(self if any(name[:1] == " " for name in header) else tight, text=column)

    def agreement(self, head: str) -> int:
        bare = Dialect(self.separator, quoted=self.separator != "\t")
        rows = islice(bare._reader([head.encode()], strict=False), _SNIFFED_ROWS)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(widths.values(), default=0)

    def first_rows(self, head: str) -> list[list[str]]:
        rows = self._reader([head.encode()], strict=False)
        return [self._cells(row) for row in islice(rows, _SNIFFED_ROWS)]

    def rows(self, file: File) -> Iterator[tuple[int, list[str]]]:
        """Yield each row's first line number and its cells, without the spaces around them."""
        file = replace(file, keeps_returns=self.text is not None and self.quoted)
        rows = self.rows_of((block for _, block in file.blocks(after_last_line)), file, 1)
        return ((line, self._cells(row)) for line, row in rows)

    def rows_of(
        self, blocks: Iterable[bytes], file: File, line: int
    ) -> Iterator[tuple[int, list[str]]]:
        """Likewise, for the file's blocks from this line on, with the cells as they are written."""
        reader, extra = self._reader(blocks, strict=True), line
        try:
            for row in reader:
                yield line, row
                extra += 0 if self.quoted else "".join(row).count("\0")
                line = reader.line_num + extra
        except csv.Error as error:
            message = f'the quotation marks do not pair up ({error}); write a lone " as """".'
            raise file.error(line, message) from error

    def between_tabs(self, block: bytes) -> bytes | None:
        """Rewrite whole rows with tabs and without quoting, unless cells hold tabs or line ends."""
        if not self.quoted:
            return block if with_cells_joined(block) == block else None
        data, separator = np.frombuffer(b"\n" + block + b"\n", np.uint8).copy(), ord(self.separator)
        quotes = np.flatnonzero(data == _QUOTE)
        runs = np.diff(quotes, prepend=0, append=len(data))
        is_quoted = np.repeat(np.arange(len(runs)) % 2 == 1, runs)
        cuts, opening, closing = (data == separator) & ~is_quoted, quotes[::2], quotes[1::2]
        outside = np.append(data[opening - 1], data[closing + 1])
        is_broken = ((data == _NEWLINE) & is_quoted).any() or ((data == _TAB) & ~cuts).any()
        if is_broken or not np.isin(outside, [separator, _NEWLINE, _QUOTE]).all():
            return None
        data -= cuts * np.uint8(separator - _TAB)
        kept = np.delete(data, np.append(opening[data[opening - 1] != _QUOTE], closing))
        return kept[1:-1].tobytes()

    def value(self, cell: str) -> str:
        cell = _bare(cell) if '"' in cell and not self.quoted else cell
        return _unguarded(cell) if cell[:1] == "'" else cell.rstrip(" ")

    def _reader(self, blocks: Iterable[bytes], *, strict: bool) -> Any:
        blocks = blocks if self.quoted else map(with_cells_joined, blocks)
        lines = chain.from_iterable(io.StringIO(block.decode(), newline="") for block in blocks)
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        quoting: Any = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        return csv.reader(
            lines,
            delimiter=self.separator,
            quoting=quoting,
            skipinitialspace=self.is_padded,
            strict=strict,
        )

    def _cells(self, row: list[str]) -> list[str]:
        cells = list(map(self.value, row))
        if self.text is not None and self.text < len(row):
            cells, text = [cell.lstrip(" ") for cell in cells], row[self.text]
            cells[self.text] = _unguarded(text if self.quoted else _bare(text), "")
        return cells


def read_table(path: FilePath, encoding: str | None = None) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and cells of each row that is not empty, in any dialect and encoding.

    The apostrophe that `guarded` adds is taken off again.
    """
    file = File(Path(path), str(path), encoding)
    head = file.head()
    rows = Dialect.of(head).rows(file)
    return (row for row in islice(rows, bool(_SEPARATOR_LINE.match(head)), None) if any(row[1]))


def guarded(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def quoted(cell: str) -> str:
    """Quote a cell of CSV where the csv module would, which takes five times as long."""
    is_plain = not ('"' in cell or "," in cell or "\n" in cell or "\r" in cell)
    return cell if is_plain else '"' + cell.replace('"', '""') + '"'


def unquoted(cell: str) -> str:
    match = cell[:1] == '"' and _QUOTED.fullmatch(cell)
    return match[1].replace('""', '"') if match else cell


def with_cells_joined(block: bytes) -> bytes:
    """Write NUL for the line breaks in quoted TSV cells, so that each row is on one line.

    A quotation mark may also be a word, so the row must come out no wider than the others.
    """

    @cache
    def widest() -> int:
        return max(line.count(b"\t") for line in block.split(b"\n", _SNIFFED_ROWS)[:_SNIFFED_ROWS])

    def joined(cell: re.Match[bytes]) -> bytes:
        start, end = block.rfind(b"\n", 0, cell.start()) + 1, block.find(b"\n", cell.end())
        tabs = block.count(b"\t", start, end if end > 0 else None)
        return cell[0].replace(b"\n", b"\0") if 0 < tabs <= widest() else cell[0]

    return _BROKEN_CELL.sub(joined, block)


def with_line_breaks(cell: str) -> str:
    return unquoted(cell).replace("\0", "\n") if "\0" in cell else cell


def _bare(cell: str) -> str:
    is_escaped = '""' in cell and cell != '""' and "\0" not in cell
    return unquoted(cell) if is_escaped else with_line_breaks(cell)


def _unguarded(cell: str, padding: str = " ") -> str:
    return (cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell).rstrip(padding)


def _has_quoted_cells(head: str) -> bool:
    if len(head.encode()) > HEAD_BYTES / 2 and head.count('"') % 2:  # It ends inside a cell.
        head = head[: max(head.rfind('\n"'), head.rfind('\t"')) + 1] or head
    is_word = _LONE_QUOTE.search(head) and not names.find(head.split("\n", 1)[:1], names.TEXT)
    if is_word or not re.search(r'(?:^|\t)"', head, re.MULTILINE):
        return False
    try:
        list(islice(Dialect("\t")._reader([head.encode()], strict=True), _SNIFFED_ROWS))
    except csv.Error:
        return False
    return True
