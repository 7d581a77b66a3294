"""A run among earlier ones: date it, gate it against them, say what changed, and log it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from os import PathLike
from pathlib import Path

from seqrisk._base.errors import InputError
from seqrisk._base.files import check_output
from seqrisk._base.types import FilePath
from seqrisk.corpus.sources import Source
from seqrisk.estimation.changes import changes
from seqrisk.estimation.gates import Gate
from seqrisk.estimation.history import Run, append_history, read_history, recent_runs
from seqrisk.estimation.result import Result


@dataclass(frozen=True, slots=True)
class Monitor:
    """A gate and a history, either of which may be absent."""

    gate: Gate
    history: FilePath | None
    runs: Sequence[Run]  # Those in it so far.
    name: str  # Of the text.

    @classmethod
    def open(cls, gate: Gate | None, history: FilePath | None, text: Source) -> "Monitor":
        """Refuse, before any work, a history that cannot be read or added to."""
        if history is not None:
            check_output(history)
        runs = read_history(history) if history is not None and Path(history).exists() else []
        return cls(gate or Gate(), history, runs, text_name(text))

    def record(self, result: Result, time: datetime | None = None) -> Result:
        """Return the result with its `checks` and `changes`, having logged it."""
        time = time or datetime.now(UTC)
        result = self._checked(result, self.runs, time)
        if self.history is not None:
            append_history(self.history, result, name=self.name, time=time)
        return result

    def record_slices(self, whole: Result, slices: Mapping[str, Result]) -> Result:
        """Take each slice for a run on the date that names it. One failure fails the whole.

        A slice that is in the history already, as when a growing file is read again, is not added.
        """
        if lacking := [row.name for row in whole.slices if row.name not in slices]:
            raise InputError(f"the method gives no estimate for {lacking[0]}; run it on its own.")
        runs = {_identity(run.result, run.time): run for run in self.runs}
        dated: dict[str, Result] = {}
        for name in sorted(slices, key=parse_time):
            time = parse_time(name)
            logged = runs.pop(key := _identity(slices[name], time), None)
            dated[name] = self._checked(slices[name], list(runs.values()), time)
            runs[key] = Run.of(dated[name], self.name, time)
            if self.history is not None and not logged:
                append_history(self.history, dated[name], name=self.name, time=time)
        shown = [pair for pair in dated.items() if not pair[1].passed] or [*dated.items()][-1:]
        checks = [replace(c, message=f"{n}: {c.message}") for n, r in shown for c in r.checks]
        if all(check.passed for check in checks):  # Short slices may hide what the whole shows.
            checks += self.gate.vetoes(whole)
        return replace(
            whole,
            checks=checks,
            changes=[
                replace(c, message=f"{n}: {c.message}") for n, r in shown[:1] for c in r.changes
            ],
        )

    def _checked(self, result: Result, runs: Sequence[Run], time: datetime) -> Result:
        if self.gate != Gate():
            result = self.gate.apply(result, runs, time)
        if result.passed:
            return result
        return replace(result, changes=[*changes(result, recent_runs(runs, result.method, time))])


def parse_time(time: date | str) -> datetime:
    """Read a date or a time. One without a zone is in UTC, as the history and its page are."""
    try:
        parsed = datetime.fromisoformat(str(time).strip())
        return parsed.astimezone(UTC) if parsed.tzinfo else parsed.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise InputError(
            f"{str(time)[:60]!r} is not a date in ISO 8601; write it as 2026-03-01 or "
            "2026-03-01T02:30:00+01:00."
        ) from None


def dates_slices(time: date | str | None, field: str, names: Collection[str], gate: Gate) -> bool:
    """Tell whether each slice is a run: if `time` names their field, or a change is gated."""
    if time != field and (time is not None or not gate.fail_change):
        return False
    try:
        for name in names:
            parse_time(name)
    except InputError as error:
        if time is None:
            return False
        raise InputError(f"the field {field!r} cannot date the runs: {error}") from None
    return True


def text_name(text: Source) -> str:
    """Name a text's files without their folders, since pages and histories get passed around."""
    files = [text] if isinstance(text, PathLike) else text
    if not (isinstance(files, Sequence) and files and isinstance(files[0], PathLike)):
        return ""
    if len(files) > 1:
        return f"{len(files):,} files"
    return "standard input" if str(files[0]) == "-" else Path(files[0]).resolve().name


def _identity(result: Result, time: datetime) -> tuple[object, ...]:
    return time.replace(microsecond=0), result.method, result.tokens, repr(result.composition)
