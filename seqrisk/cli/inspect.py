"""`seqrisk inspect`."""

from pathlib import Path
from typing import Any

import click

from seqrisk._base.display import printable
from seqrisk._base.errors import InputError
from seqrisk.cli import options
from seqrisk.cli.output import print_json


@click.command("inspect")
@options.files
@options.reading
@click.option("--prediction-column", metavar="COLUMN", help="Where the predictions are.")
@click.option("--sentences", type=click.IntRange(0), default=3, help="How many to show; default 3.")
@options.as_json
def command(files: list[Path], as_json: bool, **reading: Any) -> None:
    """Say how each FILE is read, and why.

    It shows the format, where the text, labels and predictions are, what is left unread, and the
    first sentences.
    """
    from seqrisk.api.inspect import inspect

    found = inspect(files, **reading)
    if as_json:
        print_json({"files": found})
    else:
        click.echo(printable("\n\n".join(map(str, found))))
    if errors := [error for inspection in found for error in inspection.errors]:
        raise InputError(errors[0])
