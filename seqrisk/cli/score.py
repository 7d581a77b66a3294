"""`seqrisk score`."""

from pathlib import Path
from typing import Any

import click

import seqrisk
from seqrisk.cli import options
from seqrisk.cli.output import print_result


@click.command("score", cls=options.Command)
@options.model_and_text
@options.level
@options.details
@options.as_json
@options.model_options
def command(model: str, files: list[Path], details: bool, as_json: bool, **rest: Any) -> None:
    """Measure a tagger against the labels in FILE."""
    print_result(seqrisk.score(model, files, **rest), as_json, details)
