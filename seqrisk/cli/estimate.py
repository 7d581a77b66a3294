"""`seqrisk estimate`."""

from pathlib import Path
from typing import Any

import click

import seqrisk
from seqrisk.cli import options
from seqrisk.cli.output import print_result


@click.command("estimate", cls=options.Command)
@options.model_and_text
@options.evidence
@click.option(
    "--method",
    type=click.Choice(["auto", "judge", "tensor", "atc", "confidence", "dev"]),
    default="auto",
    help="By default, the best one for this tagger and text.",
)
@options.level
@options.details
@options.as_json
@options.model_options
def command(model: str, files: list[Path], details: bool, as_json: bool, **rest: Any) -> None:
    """Say how good a tagger is on unlabelled text.

    MODEL is a seqrisk model, a CRFsuite file (with --features), spacy:NAME, hf:NAME or
    predictions:FILE. Any labels in FILE are never read.
    """
    print_result(seqrisk.estimate(model, files, **rest), as_json, details)
