"""`seqrisk estimate`."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import click

import seqrisk
from seqrisk.cli import options, reporting

method = click.option(
    "--method",
    type=click.Choice(["auto", "judge", "tensor", "atc", "confidence", "dev"]),
    default="auto",
    help="By default, the best one for this tagger and text.",
)


@click.command("estimate", cls=options.Command)
@options.model_and_text
@options.evidence
@options.states
@method
@options.level
@options.labels("A labelled sample of the text, such as a filled-in file from `seqrisk sample`.")
@click.option(
    "--width",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="With --labels: say how many more would narrow the interval to this, such as 0.02.",
)
@click.option("--by", metavar="file|document|FIELD", help="Also estimate each of these.")
@click.option(
    "--chunk", type=click.IntRange(1), metavar="TOKENS", help="Also estimate each run of so many."
)
@click.option("--save-estimator", type=options.PATH, help="Keep the fitted method in this file.")
@click.option("--estimator", type=options.PATH, help="Use a saved one, without --train or --dev.")
@reporting.fail_under
@reporting.fail_drop
@reporting.fail_change
@reporting.require_trust
@reporting.history
@click.option(
    "--time",
    metavar="ISO|FIELD",
    help="The run's date in the history; or the field of --by, to enter each slice under its own.",
)
@reporting.html
@options.details
@options.as_json
@options.model_options
def command(model: str, files: list[Path], **rest: Any) -> None:
    """Say how good a tagger is on unlabelled text.

    MODEL is a seqrisk model, a CRFsuite file (with --features), spacy:NAME, hf:NAME,
    python:MODULE:NAME or predictions:FILE. Any labels in FILE are never read.
    """
    rules = ("fail_under", "fail_drop", "fail_change", "require_trust")
    gate = seqrisk.Gate(**{name: rest.pop(name) for name in rules})
    outputs = reporting.Outputs.take(model, files, rest)
    if not outputs.history and (gate.fail_change or rest["time"]):
        raise click.UsageError("--fail-change and --time need --history FILE, the log of runs.")
    inputs = options.input_paths(model, files, rest)
    outputs.check([*inputs, *filter(None, [rest["estimator"]])], rest["save_estimator"])
    with _judge_compiled_ahead() if rest["threads"] > 1 else nullcontext():
        result = seqrisk.estimate(model, files, gate=gate, history=outputs.history, **rest)
    outputs.show(result)


def _judge_compiled_ahead() -> AbstractContextManager[None]:
    from seqrisk._base.kernel import compiling_ahead

    return compiling_ahead("seqrisk.taggers.window._warm_up")
