"""`seqrisk score`."""

from pathlib import Path
from typing import Any

import click

import seqrisk
from seqrisk.cli import options, reporting


@click.command("score", cls=options.Command)
@options.model_and_text
@options.level
@reporting.fail_under
@reporting.history
@reporting.html
@options.details
@options.as_json
@options.model_options
def command(model: str, files: list[Path], fail_under: dict[str, float], **rest: Any) -> None:
    """Measure a tagger against the labels in FILE."""
    from seqrisk.estimation.options import Inputs
    from seqrisk.estimation.sampling import metric_names

    gate = seqrisk.Gate(fail_under=fail_under)
    outputs = reporting.Outputs.take(model, files, rest)
    outputs.check(options.input_paths(model, files, rest))
    level = rest.pop("level")
    if not fail_under:
        outputs.deliver(seqrisk.score(model, files, level=level, **rest))
        return
    inputs = Inputs(model, rest)  # type: ignore[arg-type]
    text = inputs.text(files, labelled=True)
    gate.check_applies(metric_names(inputs.tagger.tags), has_dev=False)
    outputs.deliver(gate.apply(seqrisk.score(inputs.original, text, level=level, **rest)))
