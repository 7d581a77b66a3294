"""`seqrisk convert`."""

from pathlib import Path
from typing import Any

import click

from seqrisk.cli import options
from seqrisk.cli.output import print_json


@click.command("convert")
@options.files
@click.option(
    "-o", "--output", type=options.PATH, required=True, help="Its extension sets the format."
)
@click.option(
    "--scheme",
    type=click.Choice(["iob1", "bio", "bioes", "bilou"], case_sensitive=False),
    help="Re-encode entities; by default tags stay as written.",
)
@click.option(
    "--documents", is_flag=True, help="Write each document's text, with its character spans."
)
@options.reading
@options.as_json
def command(
    files: list[Path], output: Path, scheme: Any, documents: bool, as_json: bool, **reading: Any
) -> None:
    """Write a corpus in another format or tag scheme.

    OUTPUT ends in .conllu, .conll, .tsv, .csv, .jsonl, .json, .parquet or .spacy, which .gz, .bz2
    or .xz may follow; - is standard output.
    """
    from seqrisk.io.writing import convert

    if as_json and str(output) == "-":
        raise click.UsageError("--json needs standard output for itself; give -o a file.")
    if output.is_file():
        from seqrisk.labelling.reading import check_unanswered

        check_unanswered(output)
    tokens = convert(files, output, scheme, documents=documents, **reading)
    if as_json:
        print_json({"output": str(output), "tokens": tokens})
