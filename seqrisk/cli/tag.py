"""`seqrisk tag`."""

from pathlib import Path
from typing import Any

import click

from seqrisk._base.files import check_output
from seqrisk.cli import options
from seqrisk.cli.output import print_json


@click.command("tag", cls=options.Command)
@options.model_and_text
@click.option("-o", "--output", type=options.PATH, help="Its extension sets the format.")
@click.option("--confidence", is_flag=True, help="Add each tag's probability of being right.")
@click.option("--correct", is_flag=True, help="Write the judge's tags instead of the tagger's.")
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
    confidence: bool,
    correct: bool,
    documents: bool,
    as_json: bool,
    **rest: Any,
) -> None:
    """Tag text.

    The result goes to standard output unless -o names a file. With --json it is JSON Lines.
    """
    from seqrisk.corpus.writing import output_format, write_tagged
    from seqrisk.estimation.annotation import annotator
    from seqrisk.estimation.options import Inputs

    if output:
        output_format(output, documents=documents)
        check_output(output, options.input_paths(model, files, rest))
    inputs = Inputs(model, rest, documents)  # type: ignore[arg-type]
    evidence = inputs.evidence(files, forks=True, verbatim=True)
    text, annotate = evidence.text, annotator(evidence, confidence, correct)
    format = "jsonl" if as_json and not output else None
    tags = evidence.tagger.tags or ["_"]
    write_tagged(text, annotate, tags, output, format, rest["column"], documents)
    if as_json and output:
        print_json({"output": str(output), "tokens": evidence.text.summary().tokens})
