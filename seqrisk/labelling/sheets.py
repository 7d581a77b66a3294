"""A request as CSV or TSV, with one row per token, for a spreadsheet or a text editor."""

import csv
import io
from collections.abc import Iterator, Sequence

from seqrisk._base.display import printable
from seqrisk._base.errors import InputError
from seqrisk.io.decoding import File
from seqrisk.io.dialects import guarded, read_table
from seqrisk.io.names import plain
from seqrisk.labelling.items import PATTERN, Answer, Code, Item

HEADER = ("item", "position", "word", "tag", "suggested", "context", "probability", "code")
_PLACE = ("document", "start", "end")
_READ = ("code", "tag", "word", "done", "new")
_DONE = ("x", "done", "ok", "y", "yes", "true", "1", "✓", "✔")
_NOT_DONE = ("", "n", "no", "false", "0", "_", "?")


def render(items: Sequence[Item], separator: str, entities: bool) -> str:
    """Return the file's text. Its byte order mark makes Excel read it as UTF-8."""
    stream = io.StringIO()
    writer = csv.writer(stream, delimiter=separator, lineterminator="\n")
    names = header(items)
    writer.writerow([*names, *["done"] * entities])
    for item in items:
        writer.writerows([*row, *[""] * entities] for row in rows(item, names))
    return "\ufeff" + stream.getvalue()


def read(file: File, has_entities: bool) -> Iterator[Answer]:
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
                has_mark = has_entities and code.version > 1
                done = has_mark and _is_done(row.get("done", ""), place)
                is_new = row.get("new", "").casefold() == "x"
                yield Answer(code, row.get("tag", ""), place, row.get("word", ""), done, is_new)
    if not columns:
        raise file.error(None, f"the header is missing; restore it: {', '.join(HEADER)}.")


def header(items: Sequence[Item]) -> Sequence[str]:
    return HEADER + _PLACE * any(item.bounds for item in items)


def rows(item: Item, names: Sequence[str]) -> Iterator[Sequence[str]]:
    """Yield an item's cells under these `names` from `header`, with no answers."""
    for row, at in enumerate(item.positions):
        bounds = map(str, item.bounds[at]) if item.bounds else ("", "")
        yield (
            str(item.code.item + 1),
            str(at + 1),
            _cell(item.words[at]),
            "",
            _cell(item.suggested[at]) if item.suggested else "",
            "" if row else _cell(item.context),
            f"{item.code.probability:.6g}",
            item.code_at(at),
            _cell(item.document),
            *bounds,
        )[: len(names)]


def _is_done(mark: str, place: str) -> bool:
    if mark.casefold() not in _DONE + _NOT_DONE:
        raise InputError(
            f"{place}: the column 'done' has {mark[:40]!r}; write x for a finished sentence, and "
            "otherwise nothing."
        )
    return mark.casefold() in _DONE


def _cell(text: str) -> str:
    return guarded(printable(" ".join(text.split())))


def _columns(names: Sequence[str], place: str) -> dict[str, int]:
    if names.count("tag") != 1:
        raise InputError(
            f"{place}: the answers belong in one column named 'tag', and there are "
            f"{names.count('tag')}. If this came from Label Studio, export it as JSON instead."
        )
    return {name: names.index(name) for name in _READ if name in names}
