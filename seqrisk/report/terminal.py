"""Results as text for a terminal. Everything that came from a user's files is printed literally."""

from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from seqrisk._base.printable import printable
from seqrisk.estimation.result import Doubt, Result

_ROWS = 5
_CONTEXT = 5
_TRUST_COLOURS = {"ok": "green", "caution": "yellow", "unreliable": "red"}
_NAMES = {"f1": "entity F1", "log_loss": "log loss"}


def show(*parts: RenderableType) -> None:
    """Print the parts with a blank line between them."""
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 100
    with console.capture() as captured:
        for part in parts:
            console.print(part, end="\n")
            console.print()
    print("\n".join(line.rstrip() for line in captured.get().rstrip().split("\n")))


def result_parts(result: Result, details: bool = False) -> Iterator[RenderableType]:
    """The headline, the verdict and the first rows of the main tables; all, with `details`."""
    measured, rows = result.method == "score", None if details else _ROWS
    source = "Measured" if measured else f"Estimated by {result.method}"
    yield Text(f"{source} on {result.tokens:,} tokens", style="bold")
    yield _metrics(result)
    if not measured or result.warnings:
        yield _verdict(result)
    if classes := result.per_type or (result.per_tag if details else ()):
        yield table(
            [
                "type" if result.per_type else "tag",
                "predicted>",
                "true>",
                "precision>",
                "recall>",
                "F1>",
            ],
            (
                [c.name, f"{c.predicted:,.0f}", f"{c.actual:,.0f}"]
                + [f"{share:.1%}" for share in (c.precision, c.recall, c.f1)]
                for c in classes
            ),
        )
    if measured and (pairs := _disagreements(result)[: 30 if details else _ROWS]):
        yield table(["labelled", "tagged", "tokens>"], ([a, b, f"{n:,.0f}"] for n, a, b in pairs))
    if words := result.costly_words[:rows]:
        yield table(
            ["costliest words", "seen>", "errors>", "tagged", "labelled" if measured else "likely"],
            ([w.word, f"{w.count:,}", f"{w.errors:,.0f}", w.predicted, w.suggested] for w in words),
        )
    for title, doubts in (
        ("likely errors", result.likely_errors),
        ("likely missed", result.likely_missed),
    ):
        if details and doubts:
            yield table(
                [title, "tagged", "likely", "doubt>"],
                (
                    [_in_context(d), d.predicted, d.suggested, f"{d.probability:.0%}"]
                    for d in doubts
                ),
            )


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> RenderableType:
    """A plain table. A header that ends in `>` right-aligns its column."""
    grid = Table(box=None, header_style="dim", padding=(0, 0, 0, 2))
    for header in headers:
        grid.add_column(header.rstrip(">"), justify="right" if header[-1:] == ">" else "left")
    for row in rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    return grid


def number(metric: str, value: float) -> str:
    return f"{value:.3f}" if metric == "log_loss" else f"{value:.1%}"


def _metrics(result: Result) -> RenderableType:
    headers = [
        "",
        "value>" if result.method == "score" else "estimate>",
        f"{result.level:.0%} interval>",
    ]
    rows = [
        [
            _NAMES.get(name, name),
            number(name, m.value),
            f"{number(name, m.low)} to {number(name, m.high)}",
        ]
        + [number(name, result.dev[name]) if name in result.dev else ""] * bool(result.dev)
        for name, m in result.metrics.items()
    ]
    return table(headers + ["on dev>"] * bool(result.dev), rows)


def _verdict(result: Result) -> RenderableType:
    notes = Table.grid(padding=(0, 1))
    for warning in result.warnings:
        notes.add_row("-", Text(f"{printable(warning.message)} [{warning.code}]"))
    if result.reason:
        notes.add_row("-", Text(printable(result.reason), style="dim"))
    verdict = Table.grid()
    verdict.add_row(
        Text.assemble("Trust: ", (result.trust, f"bold {_TRUST_COLOURS[result.trust]}"))
    )
    if notes.row_count:
        verdict.add_row(Padding(notes, (0, 0, 0, 2)))
    return verdict


def _disagreements(result: Result) -> list[tuple[float, str, str]]:
    if result.confusion is None:
        return []
    tags, counts = result.confusion.tags, result.confusion.counts
    cells = [(n, tags[i], tags[j]) for i, row in enumerate(counts) for j, n in enumerate(row)]
    return sorted((c for c in cells if c[0] and c[1] != c[2]), key=lambda cell: -cell[0])


def _in_context(doubt: Doubt) -> str:
    before = doubt.words[max(0, doubt.start - _CONTEXT) : doubt.start]
    span = "[" + " ".join(doubt.words[doubt.start : doubt.end]) + "]"
    return " ".join([*before, span, *doubt.words[doubt.end : doubt.end + _CONTEXT]])
