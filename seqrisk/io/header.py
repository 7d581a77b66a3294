"""The row of a table that names its columns."""

from collections.abc import Sequence
from dataclasses import dataclass

from seqrisk.io import names
from seqrisk.io.decoding import File
from seqrisk.io.readers import Options

_TITLE_ROWS = 20  # The header may come after this many other rows.
_KNOWN = frozenset((*names.TAG, *names.SENTENCE, *names.DOCUMENT, "id"))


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

    @classmethod
    def assumed(cls, rows: Sequence[Sequence[str]], file: File) -> "Header":
        """Take two columns without a header for words and tags, and refuse any others."""
        filled = [row for row in rows if any(row) and not names.is_comment(row)]
        if max(map(_width, filled), default=0) == 2 and names.TAG_SPELLING.fullmatch(
            [*filled[0], ""][1]
        ):
            return cls(["word", "tag"], 0)
        raise file.error(
            None,
            "no column is called word, token or text (the first row has "
            f"{names.listed(filled[0]) if filled else 'nothing'}); add a header, or rename a "
            "column.",
        )

    def index(self, wanted: Sequence[str]) -> int | None:
        name = names.find(self.names, wanted)
        return None if name is None else self.names.index(name)

    def tag_column(self, file: File, options: Options) -> int | None:
        if options.tags == "unread":
            return None
        if not options.column:
            return self.index(names.PREDICTED * options.predicted + names.TAG)
        numbers = {str(i + 1): i for i in range(len(self.names))}
        tag = numbers.get(options.column, self.index([names.plain(options.column)]))
        if tag is None:
            listed = names.listed(self.names)
            raise file.error(None, f"there is no column {options.column!r}; choose from {listed}.")
        return tag

    def padded(self, row: list[str], line: int, file: File) -> list[str]:
        """Return the row with a cell for each column."""
        width = len(self.names)
        if len(row) == width:
            return row
        if any(row[width:]):
            raise file.error(
                line,
                f"this row has {len(row)} cells, but there are {width} columns; put cells that "
                "contain the separator in quotation marks.",
            )
        return row[:width] + [""] * (width - len(row))


def _width(row: Sequence[str]) -> int:
    return max((i + 1 for i, cell in enumerate(row) if cell), default=0)
