"""`seqrisk score`."""

from pathlib import Path
from typing import Any

import click

import seqrisk
from seqrisk.cli import options, reporting
from seqrisk.estimation.result import check_level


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
    from seqrisk.estimation.options import Inputs
    from seqrisk.estimation.sampling import metric_names
    from seqrisk.estimation.scoring import score_text

    check_level(level)
    gate = seqrisk.Gate(fail_under=fail_under)
    outputs = reporting.Outputs.take(model, files, rest)
    outputs.check(options.input_paths(model, files, rest))
    inputs = Inputs(model, rest)  # type: ignore[arg-type]
    text = inputs.text(files, labelled=True)
    gate.check_applies(metric_names(inputs.tagger.tags), has_dev=False)
    outputs.deliver(gate.apply(score_text(inputs, text, level)))
