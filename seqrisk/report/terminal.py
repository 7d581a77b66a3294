"""Results as text for a terminal. Everything that came from a user's files is printed literally."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.styled import Styled
from rich.table import Table
from rich.text import Text

from seqrisk._base.display import printable
from seqrisk.estimation.ranking import Ranking
from seqrisk.estimation.result import Caveat, ClassRow, Doubt, Metric, Result
from seqrisk.report import wording
from seqrisk.report.charts import Axis
from seqrisk.report.wording import metric_name, number

_ROWS = 5
_SLICES = 40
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
            console.print(part, end="\n")
            console.print()
    print("\n".join(line.rstrip() for line in captured.get().rstrip().split("\n")), flush=True)


def result_parts(result: Result, details: bool = False) -> Iterator[RenderableType]:
    """The headline, the verdict and the first rows of the main tables; all, with `details`.

    An unreliable result leads with its verdict, and has no tables of errors without `details`.
    """
    measured, unreliable = result.method == "score", result.trust == "unreliable"
    source = "Measured" if measured else f"Estimated by {result.method}"
    yield Text(f"{source} on {result.tokens:,} tokens", style="bold")
    if unreliable:
        yield _verdict(result, details)
        yield Group(Text("Do not rely on these figures:"), Styled(_metrics(result), "dim"))
    else:
        yield _metrics(result)
        if not measured or result.warnings:
            yield _verdict(result, details)
    if result.slices:
        yield from _slices(result, len(result.slices) if details else _SLICES)
    if details or not (result.slices or unreliable):
        yield from _breakdown(result, details)
    if result.checks:
        outcome = ("passed", "bold green") if result.passed else ("failed", "bold red")
        lines = (Text(f"{'pass' if c.passed else 'FAIL'}: {c.message}") for c in result.checks)
        yield _listing(Text.assemble("Gate: ", outcome), lines)
    if result.changes:
        lines = (Text(printable(change.message)) for change in result.changes)
        yield _listing(Text("What changed against the recent runs", style="bold"), lines)


def ranking_parts(ranking: Ranking) -> Iterator[RenderableType]:
    """A row for each tagger, how clear the lead is, and the warnings."""
    name, best = ranking.metric, ranking.results[ranking.best]
    methods = " and ".join(dict.fromkeys(result.method for result in ranking.results.values()))
    yield Text(
        f"Estimated {metric_name(name)} on {best.tokens:,} tokens, by {methods}", style="bold"
    )
    yield table(
        ["tagger", "estimate>", _interval(best), "points behind>", "best>", "on dev>", "trust"],
        (
            [
                model,
                *_figures(name, r.metrics),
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
    yield _listing(Text(printable(f"Best: {ranking.best}. {wording.lead(ranking)}")), notes)


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> RenderableType:
    """A plain table. A header that ends in `>` right-aligns its column."""
    grid = Table(box=None, header_style="dim", padding=(0, 0, 0, 2))
    for header in headers:
        right = header.endswith(">")
        grid.add_column(header.rstrip(">"), justify="right" if right else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    return grid


def _metrics(result: Result) -> RenderableType:
    headers = ["", "value>" if result.method == "score" else "estimate>", _interval(result)]
    rows = [
        [metric_name(name), *_figures(name, result.metrics)]
        + [_on_dev(name, result)] * bool(result.dev)
        for name in result.metrics
    ]
    return table(headers + ["on dev>"] * bool(result.dev), rows)


def _interval(result: Result) -> str:
    return f"{100 * result.level:g}% interval>"


def _figures(name: str, metrics: Mapping[str, Metric]) -> list[str]:
    if name not in metrics:
        return ["", ""]
    return [number(name, metrics[name].value), wording.bounds(name, metrics[name])]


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


def _slices(result: Result, most: int) -> Iterator[RenderableType]:
    name, listed = result.headline, wording.listed_slices(result, most)
    values = [s.metrics[name].value for s in result.slices if name in s.metrics]
    axis = Axis.around([*values, result.metrics[name].value])

    def plot(metrics: Mapping[str, Metric]) -> str:
        filled = round(_BAR * axis.at(metrics[name].value) / 100) if name in metrics else 0
        return "#" * filled + "." * (_BAR - filled)

    scale = f"{axis.ticks[0][1]} to {axis.ticks[-1][1]}"
    by = printable(result.sliced_by)
    yield table(
        [by, "tokens>", "errors>", f"{metric_name(name)}>", _interval(result), scale, "trust"],
        (
            [
                s.name,
                f"{s.tokens:,}",
                wording.errors(s),
                *_figures(name, s.metrics),
                plot(s.metrics),
                s.trust,
            ]
            for s in listed
        ),
    )
    if len(listed) < len(result.slices):
        yield (
            f"These {len(listed)} of {len(result.slices):,} have the most expected errors; "
            "--details lists all."
        )


def _breakdown(result: Result, details: bool) -> Iterator[RenderableType]:
    measured, most = result.method == "score", None if details else _ROWS
    truth = "labelled" if measured else "likely"
    if result.per_type:
        yield _classes("type", result.per_type)
    if details and result.per_tag:
        yield _classes("tag", result.per_tag)
    if (measured or details) and (pairs := _confusions(result)[:most]):
        yield table([truth, "tagged", "tokens>"], ([a, b, f"{n:,.0f}"] for n, a, b in pairs))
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


def _classes(kind: str, rows: Sequence[ClassRow]) -> RenderableType:
    return table(
        [kind, "predicted>", "true>", "precision>", "recall>", "F1>"],
        (
            [row.name, f"{row.predicted:,.0f}", f"{row.actual:,.0f}"]
            + [f"{share:.1%}" for share in (row.precision, row.recall, row.f1)]
            for row in rows
        ),
    )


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
