"""A run among earlier ones: date it, gate it against them, say what changed, and log it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from os import PathLike
from pathlib import Path

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.files import check_output
from seqrisk._base.types import FilePath
from seqrisk.estimation.result import Change, Composition, Result
from seqrisk.io.sources import Source
from seqrisk.monitoring.gates import Gate
from seqrisk.monitoring.history import Edit, Run, editing, read_history, recent_runs, word_hash

_STANDARD_ERRORS = 3  # A smaller change in a count is put down to chance.
_LISTED = 5


@dataclass(frozen=True, slots=True)
class Monitor:
    """A gate and a history, either of which may be absent."""

    gate: Gate
    history: FilePath | None
    name: str  # Of the text.

    @classmethod
    def open(cls, gate: Gate | None, history: FilePath | None, text: Source) -> "Monitor":
        """Refuse, before any work, a history that cannot be read or added to."""
        if history is not None:
            check_output(history)
            if Path(history).exists():
                read_history(history)
        return cls(gate or Gate(), history, text_name(text))

    def record(self, result: Result, time: datetime | None = None) -> Result:
        """Return the result with its `checks` and `changes`, having logged it."""
        with self._editing() as history:
            time = time or datetime.now(UTC)
            result = self._checked(result, history.runs, time)
            history.add(Run.of(result, self.name, time))
        return result

    def record_slices(self, whole: Result, slices: Mapping[str, Result]) -> Result:
        """Take each slice for a run on the date that names it. One failure fails the whole.

        A growing file may be read again and again. A date is never compared with an earlier
        reading of itself, and the history keeps only its fullest.
        """
        if lacking := [row.name for row in whole.slices if row.name not in slices]:
            raise InputError(f"the method gives no estimate for {lacking[0]}; run it on its own.")
        dated: dict[str, Result] = {}
        with self._editing() as history:
            for name in sorted(slices, key=parse_time):
                time, result = parse_time(name), slices[name]
                earlier = [run for run in history.runs if _is_reading_of(run, result, time)]
                others = [run for run in history.runs if not _is_reading_of(run, result, time)]
                dated[name] = self._checked(result, others, time)
                if all(_outdates(result, run.result) for run in earlier):
                    history.add(Run.of(dated[name], self.name, time), in_place_of=earlier)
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

    def _editing(self) -> AbstractContextManager[Edit]:
        return nullcontext(Edit(None)) if self.history is None else editing(self.history)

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


def _is_reading_of(run: Run, result: Result, time: datetime) -> bool:
    """Another tagger's run on that date is a run of its own, unless it tagged just the same."""
    logged = run.result
    if (run.time, logged.method) != (time.replace(microsecond=0), result.method):
        return False
    is_same_tagger = logged.provenance.get("model") == result.provenance.get("model")
    return is_same_tagger or _content(logged) == _content(result)


def _outdates(result: Result, logged: Result) -> bool:
    """A file that holds only the last days may have lost the start of its first one."""
    return result.tokens >= logged.tokens and _content(result) != _content(logged)


def _content(result: Result) -> tuple[object, ...]:
    return result.tokens, result.composition


def changes(result: Result, recent: Sequence[Run]) -> Iterator[Change]:
    """Yield what sets a result apart from these runs, the likeliest causes first."""
    models = {run.result.provenance.get("model") for run in recent}
    if models and result.provenance.get("model") not in models:
        yield Change("tagger", "The tagger is not the one that the recent runs used.")
    if now := result.composition:
        before = [(c, run.result.tokens) for run in recent if (c := run.result.composition)]
        yield from _casing(now, result.tokens, before)
        yield from _rates(now, result.tokens, before)
    if known := {number for run in recent for number in run.costly}:
        new = [cost.word for cost in result.costly_words if word_hash(cost.word) not in known]
        if new:
            yield Change("costly-words", f"Newly costly words: {', '.join(new[:_LISTED])}")


def _casing(
    now: Composition, tokens: int, before: Sequence[tuple[Composition, int]]
) -> Iterator[Change]:
    size, usual = _departure(now.capitalised, tokens, [(c.capitalised, n) for c, n in before])
    if size > _STANDARD_ERRORS:
        share = now.capitalised / tokens
        yield Change(
            "casing", f"{share:.1%} of the tokens start with a capital; it was {usual:.1%}."
        )


def _rates(
    now: Composition, tokens: int, before: Sequence[tuple[Composition, int]]
) -> Iterator[Change]:
    departures = {
        tag: _departure(now.tags.get(tag, 0), tokens, [(c.tags.get(tag, 0), n) for c, n in before])
        for tag in sorted({*now.tags, *(tag for c, _ in before for tag in c.tags)})
    }
    for tag, (size, usual) in sorted(departures.items(), key=lambda pair: -pair[1][0])[:_LISTED]:
        if size > _STANDARD_ERRORS:
            rate = now.tags.get(tag, 0) / tokens
            often = f"given {1000 * rate:.1f} times in 1,000 tokens" if rate else "never given"
            yield Change("rate", f"{tag} is {often}; it was {1000 * usual:.1f} in 1,000.")


def _departure(count: int, tokens: int, before: Sequence[tuple[int, int]]) -> tuple[float, float]:
    """Return how many standard errors a count lies from its usual rate, and that rate.

    Names come in bursts, so a rate within the range of the earlier ones is no departure at all.
    """
    if not before:
        return 0.0, 0.0
    counts, sizes = np.array(before).T
    usual = counts.sum() / sizes.sum()
    if min(counts / sizes) <= count / tokens <= max(counts / sizes):
        return 0.0, usual
    # The square root of a Poisson count has variance 1/4.
    size = 2 * abs(count**0.5 - (usual * tokens) ** 0.5)
    return size / (1 + tokens / sizes.sum()) ** 0.5, usual
