"""Results as text for a terminal. Everything that came from a user's files is printed literally."""

from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.segment import Segment, Segments
from rich.table import Table
from rich.text import Text

from seqrisk._base.display import printable
from seqrisk.estimation.ranking import Ranking
from seqrisk.estimation.result import CLASS_METRICS, Caveat, ClassRow, Doubt, Result, Slice
from seqrisk.report import wording
from seqrisk.report.advice import Invocation, next_steps
from seqrisk.report.charts import Axis
from seqrisk.report.wording import metric_name, number

_ROWS = 5
_SLICES, _DOCUMENTS = 40, 15
_BAR = 14
_CONTEXT = 5
_TRUST_COLOURS = {"ok": "green", "caution": "yellow", "unreliable": "red"}


def show(*parts: RenderableType) -> None:
    """Print the parts with a blank line between them."""
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 100
    with console.capture() as captured:
        for part in parts:
            console.print(part, end="\n", crop=False)
            console.print()
    print("\n".join(line.rstrip() for line in captured.get().rstrip().split("\n")), flush=True)


def result_parts(
    result: Result, details: bool = False, typed: Invocation | None = None
) -> Iterator[RenderableType]:
    """The headline, the verdict and the first rows of the main tables; all, with `details`.

    An unreliable result has no figures, but its ranked errors and the step that gives an answer.
    """
    measured, is_known = result.method == "score", result.trust != "unreliable"
    source = "Measured" if measured else f"Estimated by {result.method}"
    title = f"{source} on {result.tokens:,} tokens. {wording.graded(result)}".removesuffix(". ")
    yield Text(printable(title), style="bold")
    if is_known:
        yield _metrics(result, details)
    if not measured or result.warnings:
        yield _verdict(result, details)
    if result.slices:
        yield from _slices(result, details)
    if details or not result.slices:
        yield from _breakdown(result, details) if is_known else ()
        yield from _ranked_errors(result, details)
    if result.checks:
        outcome = ("passed", "bold green") if result.passed else ("failed", "bold red")
        said = (f"{'pass' if c.passed else 'FAIL'}: {c.message}" for c in result.shown_checks())
        yield _listing(Text.assemble("Gate: ", outcome), map(Text, map(printable, said)))
    if result.changes:
        lines = (Text(printable(change.message)) for change in result.changes)
        yield _listing(Text("What changed against the recent runs", style="bold"), lines)
    if not is_known:
        step = next_steps(result, typed or Invocation())[0]
        commands = (printable("  " + " ".join(command)) for command in step.commands)
        yield Text(f"Next step: {step.title}", style="bold")
        yield Segments([Segment(f"{line}\n") for line in commands])  # Unwrapped, to be copied.


def ranking_parts(ranking: Ranking) -> Iterator[RenderableType]:
    """A row for each tagger, how clear the lead is, and the warnings."""
    name, first = ranking.metric, next(iter(ranking.results.values()))
    methods = " and ".join(dict.fromkeys(result.method for result in ranking.results.values()))
    yield Text(
        f"Estimated {metric_name(name)} on {first.tokens:,} tokens, by {methods}", style="bold"
    )
    yield table(
        ["tagger", "estimate>", _interval(first), "points behind>", "best>", "on dev>", "trust"],
        (
            [
                model,
                *wording.headline(r, name),
                wording.behind(ranking, model),
                wording.chance(ranking, model),
                _on_dev(name, r),
                r.trust,
            ]
            for model, r in ranking.results.items()
        ),
    )
    notes = (
        _warning(warning, f"{models}: " * bool(models))
        for warning, models in wording.shared_warnings(ranking)
    )
    best = "" if ranking.best is None else f"Best: {ranking.best}. "
    yield _listing(Text(printable(best + wording.lead(ranking))), notes)


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> RenderableType:
    """A plain table. A header that ends in `>` right-aligns its column."""
    grid = Table(box=None, header_style="dim", padding=(0, 0, 0, 2))
    for header in headers:
        right = header.endswith(">")
        grid.add_column(header.rstrip(">"), justify="right" if right else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    return grid


def _metrics(result: Result, details: bool) -> RenderableType:
    headers = ["", "value>" if result.method == "score" else "estimate>", _interval(result)]
    rows = [
        [metric_name(name), *wording.headline(result, name)]
        + [_on_dev(name, result)] * bool(result.dev)
        for name in result.shown(details)
    ]
    return table(headers + ["on dev>"] * bool(result.dev), rows)


def _interval(result: Result) -> str:
    return f"{100 * result.level:g}% interval>"


def _on_dev(name: str, result: Result) -> str:
    return number(name, result.dev[name]) if name in result.dev else ""


def _verdict(result: Result, details: bool) -> RenderableType:
    notes = [_warning(warning) for warning in result.warnings]
    # Any other reason says why a method was passed over, which few readers need to know.
    if result.reason and (details or result.method in ("labels", "tensor")):
        notes.append(Text(printable(result.reason), style="dim"))
    trust = (result.trust, f"bold {_TRUST_COLOURS[result.trust]}")
    return _listing(Text.assemble("Trust: ", trust), notes)


def _warning(warning: Caveat, prefix: str = "") -> Text:
    return Text(printable(f"{prefix}{warning.message} [{warning.code}]"))


def _listing(title: Text, items: Iterable[Text]) -> RenderableType:
    bullets = Table.grid(padding=(0, 1))
    for item in items:
        bullets.add_row("-", item)
    return Group(title, Padding(bullets, (0, 0, 0, 2))) if bullets.row_count else title


def _slices(result: Result, details: bool) -> Iterator[RenderableType]:
    is_ranked = wording.ranks_documents(result) or result.trust == "unreliable"
    most = len(result.slices) if details else _DOCUMENTS if is_ranked else _SLICES
    yield _ranked_slices(result, most) if is_ranked else _estimated_slices(result, most)
    if most < len(result.slices):
        yield (
            f"These {most} of {len(result.slices):,} have the most expected errors; "
            "--details lists all."
        )


def _ranked_slices(result: Result, most: int) -> RenderableType:
    return table(
        ["rank>", printable(result.sliced_by), "tokens>", "expected errors>", "share so far>", ""],
        (
            [str(n), s.name, f"{s.tokens:,}", wording.errors(s), f"{share:.0%}", wording.faults(s)]
            for n, (s, share) in enumerate(wording.ranked_slices(result, most), 1)
        ),
    )


def _estimated_slices(result: Result, most: int) -> RenderableType:
    name = result.headline
    values = [s.metrics[name].value for s in result.slices if wording.headline(s, name)[0]]
    axis = Axis.around([*values, result.metrics[name].value])

    def cells(row: Slice) -> list[str]:
        value, bounds = wording.headline(row, name)
        filled = round(_BAR * axis.at(row.metrics[name].value) / 100) if value else 0
        bar = "#" * filled + "." * (_BAR - filled)
        return [row.name, f"{row.tokens:,}", wording.errors(row), value, bounds, bar, row.trust]

    by, scale = printable(result.sliced_by), f"{axis.ticks[0][1]} to {axis.ticks[-1][1]}"
    return table(
        [by, "tokens>", "errors>", f"{metric_name(name)}>", _interval(result), scale, "trust"],
        map(cells, wording.listed_slices(result, most)),
    )


def _breakdown(result: Result, details: bool) -> Iterator[RenderableType]:
    if result.per_type:
        yield _classes("type", result.per_type, result)
    if details and result.per_tag:
        yield _classes("tag", result.per_tag, result)
    if result.review:
        yield table(
            ["documents read>", "missed entities left>", _interval(result)],
            (
                [f"{r.read:.0%}", f"{r.remaining:.0%}", f"{r.low:.0%} to {r.high:.0%}"]
                for r in result.review
            ),
        )
    is_wanted = result.method == "score" or details
    if is_wanted and (pairs := _confusions(result)[: None if details else _ROWS]):
        rows = ([a, b, f"{n:,.0f}"] for n, a, b in pairs)
        yield table([_truth(result), "tagged", "tokens>"], rows)


def _truth(result: Result) -> str:
    return "labelled" if result.method == "score" else "likely"


def _ranked_errors(result: Result, details: bool) -> Iterator[RenderableType]:
    most, truth = None if details else _ROWS, _truth(result)
    if result.costly_words and (warning := wording.unconfirmed(result)):
        yield Text(warning, style="dim")
    if words := result.costly_words[:most]:
        yield table(
            ["costliest words", "seen>", "errors>", "tagged", truth],
            ([w.word, f"{w.count:,}", f"{w.errors:,.0f}", w.predicted, w.suggested] for w in words),
        )
    if details and (split := result.disagreements):
        yield table(
            ["the panel is split on", "times>", "tagged", *map(printable, split[0].members)],
            ([d.word, f"{d.count:,}", d.predicted, *d.members.values()] for d in split),
        )
    if details and result.likely_errors:
        yield _doubts("likely errors", result.likely_errors)
    if details and result.likely_missed:
        yield _doubts("likely missed", result.likely_missed)


def _classes(kind: str, rows: Sequence[ClassRow], result: Result) -> RenderableType:
    def cells(row: ClassRow) -> list[str]:
        shares = [
            cell for name in CLASS_METRICS for cell in wording.class_figure(row, name, result)
        ]
        return [row.name, f"{row.predicted:,.0f}", f"{row.actual:,.0f}", *shares]

    headers = ["precision>", "", "recall>", "", "F1>", ""]
    return table([kind, "predicted>", f"{wording.actual(result)}>", *headers], map(cells, rows))


def _doubts(title: str, doubts: Sequence[Doubt]) -> RenderableType:
    is_placed = any(doubt.document for doubt in doubts)
    rows = (
        [_in_context(d), d.predicted, d.suggested, f"{d.probability:.0%}"]
        + [wording.place(d)] * is_placed
        for d in doubts
    )
    return table([title, "tagged", "likely", "doubt>", *["document"] * is_placed], rows)


def _confusions(result: Result) -> list[tuple[float, str, str]]:
    if result.confusion is None:
        return []
    tags, counts = result.confusion.tags, result.confusion.counts
    cells = [(n, tags[i], tags[j]) for i, row in enumerate(counts) for j, n in enumerate(row)]
    return sorted((c for c in cells if round(c[0]) and c[1] != c[2]), key=lambda cell: -cell[0])


def _in_context(doubt: Doubt) -> str:
    before = doubt.words[max(0, doubt.start - _CONTEXT) : doubt.start]
    span = "[" + " ".join(doubt.words[doubt.start : doubt.end]) + "]"
    return " ".join([*before, span, *doubt.words[doubt.end : doubt.end + _CONTEXT]])
