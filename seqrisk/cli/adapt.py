"""`seqrisk adapt`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import seqrisk
from seqrisk._base.display import printable
from seqrisk._base.files import check_output
from seqrisk.cli import options
from seqrisk.cli.output import print_json

if TYPE_CHECKING:
    from rich.console import RenderableType

    from seqrisk.adaptation.report import Report

_ROWS = 8


@click.command("adapt", cls=options.Command)
@options.model_and_text
@click.option(
    "-o",
    "--output",
    required=True,
    type=options.PATH,
    help="The new model: a folder for spaCy and transformers. CRFsuite opens a .crfsuite file.",
)
@click.option(
    "--into",
    type=click.Choice(["same", "fast", "crf", "judge"]),
    default="same",
    help="The kind of the new model: that of MODEL, a small fast network, a CRF, or the judge.",
)
@options.evidence
@options.states
@options.labels(
    "Also learn these labels of FILE: a filled-in `seqrisk sample`, or labelled sentences."
)
@click.option(
    "--hold-out",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="SHARE",
    help="Keep this share of --labels back, such as 0.5, and measure the gain on it.",
)
@click.option(
    "--folds",
    type=click.IntRange(2, 20),
    metavar="K",
    help="Learn all --labels, and measure the gain by K further trainings, such as 5.",
)
@click.option(
    "--method",
    type=click.Choice(["auto", "judge", "moments", "co-training", "self-training", "baum-welch"]),
    default="auto",
    help="By default, the best one for this tagger and text.",
)
@click.option(
    "--max-dev-loss",
    type=click.FloatRange(0, 1),
    help="How far dev accuracy may fall, on the 0 to 1 scale; default 0.003, with labels 0.02.",
)
@click.option(
    "--layers",
    type=click.IntRange(1),
    metavar="N",
    help="How many of a transformer's top layers learn; by default 2, and all on a GPU.",
)
@options.details
@options.as_json
@options.model_options
def command(
    model: str,
    files: list[Path],
    output: Path,
    details: bool,
    as_json: bool,
    **rest: Any,
) -> None:
    """Train a tagger for new, unlabelled text.

    A CRF, an HMM, a spaCy component or a transformer is retrained. If that is expected to do harm,
    the output is a copy of the original, and the report says why. Any other tagger needs --into.
    """
    if output.is_file():
        check_output(output, options.input_paths(model, files, rest))
    better = seqrisk.adapt(model, files, output=output, **rest)
    if as_json:
        print_json({**better.report.to_dict(), "output": str(output)})
        return
    from seqrisk.report import terminal

    parts = _parts(better.report, output, None if details else _ROWS)
    terminal.show(*parts, *_alternative(better.report, model, files))


def _alternative(report: "Report", model: str, files: list[Path]) -> Iterator["RenderableType"]:
    """Give the command for a kind of student that would gain much more."""
    from rich.text import Text

    from seqrisk.report.advice import Invocation

    if report.better_into:
        typed = Invocation(model, list(map(str, files)), options.as_typed())
        kept = ("--train", "--dev", "--encoder", "--judge", "--seed", "--labels", "--method")
        output = typed.unused(report.better_into, ".seqrisk")
        words = typed.command("adapt", kept, "--into", report.better_into, "-o", output)
        yield Text(printable(f"{report.alternative}\n  {' '.join(words)}"))


def _parts(report: "Report", output: Path, rows: int | None) -> Iterator["RenderableType"]:
    from rich.text import Text

    from seqrisk.report.terminal import table
    from seqrisk.report.wording import metric_name, number

    yield Text(report.headline, style="bold red" if report.is_worse else "bold")
    for sentences in filter(None, [report.forecast, report.reason]):
        yield Text(printable(sentences))
    if report.gain:
        notes = [f"{warning.message} [{warning.code}]" for warning in report.gain.warnings]
        yield Text(printable("\n".join([report.certificate, *notes])))
    if report.dev_after:
        yield table(
            ["on dev", "before>", "after>" if report.adapted else "rejected>"],
            (
                [metric_name(name), number(name, report.dev_before[name]), number(name, after)]
                for name, after in report.dev_after.items()
                if name in report.dev_before
            ),
        )
    if report.adapted:
        yield Text(report.changes)
        words = ([w.word, w.before, w.after, f"{w.tokens:,}"] for w in report.words[:rows])
        yield table(["word", "was", "is now", "tokens>"], words)
        tags = ([t.before, t.after, f"{t.tokens:,}"] for t in report.tags[:rows])
        yield table(["was", "is now", "tokens>"], tags)
    added = f", with {report.new_attributes:,} new attributes" * bool(report.new_attributes)
    yield Text(
        printable(f"Wrote {output}{added if report.adapted else ', with the original model'}.")
    )
