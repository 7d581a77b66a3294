"""A log of results, one JSON line per run. It holds figures only, never the text's words."""

import json
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from seqrisk._base.errors import InputError, warn
from seqrisk._base.files import check_output, replacing
from seqrisk._base.types import FilePath
from seqrisk.estimation.result import Result

FORMAT, VERSION = "seqrisk-history", 1
_KEPT = (
    "schema",
    "method",
    "tokens",
    "level",
    "interval",
    "metrics",
    "dev",
    "checks",
    "provenance",
    "composition",
)
RECENT_RUNS = 7  # A week of nights, so that no weekday outweighs another.
_LONGEST_LINE = 1 << 20


@dataclass(frozen=True, slots=True)
class Run:
    """One line of a history. Its result has no tables, and its warnings no messages."""

    time: datetime
    name: str
    result: Result
    costly: frozenset[int] = frozenset()  # The `word_hash` of each of its costliest words.

    @classmethod
    def of(cls, result: Result, name: str, time: datetime) -> "Run":
        return cls(time, name, result, frozenset(word_hash(c.word) for c in result.costly_words))


def word_hash(word: str) -> int:
    """Return 16 bits: enough to notice a new word, and too few to tell which word it was."""
    return zlib.crc32(word.encode("utf-8", "surrogatepass")) & 0xFFFF


def recent_runs(runs: Iterable[Run], method: str, time: datetime | None = None) -> list[Run]:
    """Return the last runs up to this time, by default now, that set the standard for a method."""
    time = (time or datetime.now(UTC)).astimezone(UTC)
    sound = (run for run in runs if run.result.passed and run.result.trust != "unreliable")
    earlier = [run for run in sound if run.result.method == method and run.time <= time]
    return sorted(earlier, key=lambda run: run.time)[-RECENT_RUNS:]


def append_history(
    path: FilePath, result: Result, *, name: str = "", time: datetime | None = None
) -> None:
    """Add a line to the history at `path`, whole or not at all. Earlier lines are not touched.

    Args:
        name: what the text is called on the page, such as its file's name.
        time: when the text was seen; by default, now.
    """
    with editing(path) as history:
        history.add(Run.of(result, name, time or datetime.now(UTC)))


def read_history(path: FilePath) -> list[Run]:
    """Return the runs in the order of their lines. A damaged line is skipped, with a warning."""
    runs, damaged = _read(path)
    if damaged:
        more = f", like {len(damaged) - 1:,} more," if damaged[1:] else ""
        warn(f"{path}: line {damaged[0]} is damaged and{more} was skipped.")
    return list(runs.values())


class Edit:
    """Changes to a history, which are written together."""

    def __init__(self, path: Path | None) -> None:
        self._path = path  # Without one, there are only the runs that are added.
        self._added: list[Run] = []
        self._dropped: set[int] = set()  # Line numbers.

    @cached_property
    def _stored(self) -> dict[int, Run]:
        return _read(self._path)[0] if self._path and self._path.exists() else {}

    @property
    def runs(self) -> list[Run]:
        return [run for n, run in self._stored.items() if n not in self._dropped] + self._added

    def add(self, run: Run, in_place_of: Sequence[Run] = ()) -> None:
        if in_place_of:
            self._dropped |= {
                n for n, old in self._stored.items() if any(old is r for r in in_place_of)
            }
        self._added.append(run)

    def write(self, path: Path) -> None:
        records = (json.dumps(_record(run), allow_nan=False) for run in self._added)
        lines = "".join(f"{record}\n" for record in records).encode()
        if self._dropped:
            with replacing(path) as stream:
                kept = b"".join(line for n, line in _lines(path) if n not in self._dropped)
                stream.write(kept + b"\n" * (kept[-1:] not in b"\n") + lines)
        elif lines:
            _append(path, lines)


@contextmanager
def editing(path: FilePath) -> Iterator[Edit]:
    """Let one job at a time read and change a history."""
    from filelock import FileLock

    check_history(path)
    check_output(path)
    target = Path(path).resolve()
    try:
        with FileLock(target.with_name(f".{target.name}.lock"), mode=0o666):
            yield (edit := Edit(target))
            edit.write(target)
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror or error}.") from error


def _read(path: FilePath) -> tuple[dict[int, Run], list[int]]:
    """Return the runs by their line's number, and the numbers of the damaged lines."""
    check_history(path)
    runs, damaged = {}, []
    for number, line in _lines(path):
        try:
            runs[number] = _run(json.loads(line))
        except _Newer:
            raise InputError(f"{path}:{number}: a newer seqrisk wrote this; upgrade.") from None
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
            damaged.append(number)
    return runs, damaged


def check_history(path: FilePath) -> None:
    """Refuse a file that exists and is something else than a history."""
    if not Path(path).exists():
        return
    if not Path(path).is_file():
        raise InputError(f"{path} is not a regular file, as a history must be.")
    _, first = next(_lines(path), (0, b""))
    if first and f'"{FORMAT}"'.encode() not in first:
        raise InputError(f"{path} is not a seqrisk history; name a new file to start one.")


class _Newer(Exception):
    """A line is of a later version of the format."""


def _record(run: Run) -> dict[str, Any]:
    full = run.result.to_dict()
    return {
        "format": FORMAT,
        "version": VERSION,
        "time": run.time.astimezone(UTC).isoformat(timespec="seconds"),
        "name": run.name,
        **{key: full[key] for key in (*_KEPT, "trust", "passed") if key in full},
        # A message may quote the text.
        "warnings": [{"code": w.code, "trust": w.trust} for w in run.result.warnings],
        **({"costly_hashes": sorted(run.costly)} if run.costly else {}),
    }


def _run(record: dict[str, Any]) -> Run:
    if record["version"] > VERSION:
        raise _Newer
    warnings = [{"message": "", **warning} for warning in record["warnings"]]
    result = Result.from_dict({**record, "warnings": warnings, "tokens": int(record["tokens"])})
    _check_figures(result)
    time = datetime.fromisoformat(record["time"]).astimezone(UTC)
    return Run(time, str(record["name"]), result, frozenset(record.get("costly_hashes", ())))


def _check_figures(result: Result) -> None:
    for name in {result.headline, *result.metrics} - {"log_loss"}:
        metric = result.metrics[name]
        if not 0 <= metric.low <= metric.high <= 1 or not 0 <= metric.value <= 1:
            raise ValueError("the figures are not shares")
    if made_of := result.composition:
        counts = [*made_of.tags.values(), made_of.capitalised]
        if not (result.tokens and all(0 <= count <= result.tokens for count in counts)):
            raise ValueError("the counts are not of these tokens")


def _lines(path: FilePath) -> Iterator[tuple[int, bytes]]:
    try:
        with Path(path).open("rb") as stream:
            lines = iter(lambda: stream.readline(_LONGEST_LINE), b"")
            yield from ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    except OSError as error:
        raise InputError(f"{path}: cannot read: {error.strerror or error}.") from error


def _append(path: Path, line: bytes) -> None:
    with path.open("a+b", buffering=0) as stream:
        if stream.seek(0, os.SEEK_END):
            stream.seek(-1, os.SEEK_END)
            line = line if stream.read(1) == b"\n" else b"\n" + line
        written = stream.write(line)
        if written < len(line):
            stream.truncate(stream.tell() - written)
            raise OSError("the disk is full")
        os.fsync(stream.fileno())
