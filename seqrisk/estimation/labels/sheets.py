"""A request as CSV or TSV, with one row per token, for a spreadsheet or a text editor."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence

from seqrisk._base.errors import InputError
from seqrisk._base.printable import printable
from seqrisk.corpus.formats.decoding import File
from seqrisk.corpus.formats.dialects import guarded, read_table
from seqrisk.corpus.formats.names import plain
from seqrisk.estimation.labels.codes import PATTERN, Answer, Code
from seqrisk.estimation.labels.items import Item

HEADER = ("item", "position", "word", "tag", "suggested", "context", "probability", "code")


def render(items: Iterable[Item], separator: str) -> str:
    """Return the file's text. Its byte order mark makes Excel read it as UTF-8."""
    stream = io.StringIO()
    writer = csv.writer(stream, delimiter=separator, lineterminator="\n")
    writer.writerow(HEADER)
    for item in items:
        writer.writerows(_rows(item))
    return "\ufeff" + stream.getvalue()


def read(file: File) -> Iterator[Answer]:
    """Yield every row's answer. Only the column `tag` holds answers, never `suggested`."""
    columns: dict[str, int] = {}
    for line, cells in read_table(file.path, file.encoding):
        names = [plain(cell) for cell in cells]
        place = f"{file.name}, line {line}"
        if "code" in names and not any(map(PATTERN.search, cells)):
            columns = _columns(names, place)
        elif columns:
            row = {name: cells[i].strip() for name, i in columns.items() if i < len(cells)}
            if row.get("tag") or any(map(PATTERN.search, cells)):  # Else a note or a total.
                code = Code.parse(row.get("code", ""), place)
                yield Answer(code, row.get("tag", ""), place, row.get("word", ""))
    if not columns:
        raise file.error(None, f"the header is missing; restore it: {', '.join(HEADER)}.")


def _rows(item: Item) -> Iterator[Sequence[object]]:
    for row, at in enumerate(item.positions):
        yield (
            item.code.item + 1,
            at + 1,
            _cell(item.words[at]),
            "",
            _cell(item.suggested[at]) if item.suggested else "",
            "" if row else _cell(item.context),
            f"{item.code.probability:.6g}",
            item.code_at(at),
        )


def _cell(text: str) -> str:
    return guarded(printable(" ".join(text.split())))


def _columns(names: Sequence[str], place: str) -> dict[str, int]:
    if names.count("tag") != 1:
        raise InputError(
            f"{place}: the answers belong in one column named 'tag', and there are "
            f"{names.count('tag')}. If this came from Label Studio, export it as JSON instead."
        )
    return {name: names.index(name) for name in ("code", "tag", "word") if name in names}
