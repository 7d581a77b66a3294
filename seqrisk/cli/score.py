"""`seqrisk score`."""

from pathlib import Path
from typing import Any

import click

import seqrisk
from seqrisk.cli import options, reporting


@click.command("score")
@options.model_and_text
@options.level
@reporting.fail_under
@reporting.history
@reporting.html
@options.details
@options.as_json
@options.model_options
def command(
    model: str, files: list[Path], level: float, fail_under: dict[str, float], **rest: Any
) -> None:
    """Measure a tagger against the labels in FILE."""
    gate = seqrisk.Gate(fail_under=fail_under)
    outputs = reporting.Outputs.take(model, files, rest)
    outputs.check(options.input_paths(model, files, rest))
    outputs.show(
        seqrisk.score(model, files, level=level, gate=gate, history=outputs.history, **rest)
    )
