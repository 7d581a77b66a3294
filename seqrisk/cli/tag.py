"""`seqrisk tag`."""

from pathlib import Path
from typing import Any

import click

import seqrisk
from seqrisk._base.files import check_output
from seqrisk.cli import options
from seqrisk.cli.output import print_json


@click.command("tag", cls=options.Command)
@options.model_and_text
@click.option("-o", "--output", type=options.PATH, help="Its extension sets the format.")
@click.option("--confidence", is_flag=True, help="Add each tag's probability of being right.")
@click.option("--correct", is_flag=True, help="Change tags where the judge expects a gain.")
@click.option("--policy", type=options.PATH, help="Tag under what `seqrisk calibrate` wrote.")
@click.option("--mask", is_flag=True, help="Write the text with each span replaced by [TYPE].")
@click.option(
    "--documents", is_flag=True, help="Write each document's text, with its character spans."
)
@options.evidence
@options.as_json
@options.model_options
def command(
    model: str,
    files: list[Path],
    output: Path | None,
    as_json: bool,
    **rest: Any,
) -> None:
    """Tag text.

    The result goes to standard output unless -o names a file. With --json it is JSON Lines.
    """
    if output:
        policies = filter(None, [rest["policy"]])
        check_output(output, [*options.input_paths(model, files, rest), *policies])
    format = "jsonl" if as_json and not output else None
    tokens = seqrisk.tag(model, files, output=output or "-", output_format=format, **rest)
    if as_json and output:
        print_json({"output": str(output), "tokens": tokens})
