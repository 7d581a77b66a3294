"""`seqrisk sample`."""

from pathlib import Path
from typing import Any

import click

import seqrisk
from seqrisk._base.printable import printable
from seqrisk.cli import options, reporting
from seqrisk.cli.output import print_json


@click.command("sample", cls=options.Command)
@options.model_and_text
@click.option(
    "--budget",
    required=True,
    type=click.IntRange(1),
    metavar="TOKENS",
    help="The most tokens to ask for, such as 500 for POS or 3000 for entities.",
)
@click.option(
    "-o",
    "--output",
    required=True,
    type=options.PATH,
    help="A .csv or .tsv file to fill in, or .json tasks for Label Studio.",
)
@click.option(
    "--unit",
    type=click.Choice(["sentence", "token"]),
    default="sentence",
    help="Single tokens need about half the labels, but cannot measure entities.",
)
@click.option("--suggest/--no-suggest", default=True, help="Show the tagger's tags; the default.")
@options.evidence
@options.as_json
@options.model_options
def command(model: str, files: list[Path], output: Path, as_json: bool, **rest: Any) -> None:
    """Choose the sentences or tokens most worth labelling.

    Fill in the file from the top, then give it to `seqrisk estimate --labels` for an interval that
    holds however wrong the label-free estimate is.
    """
    from seqrisk.estimation.labels.reading import check_unanswered
    from seqrisk.estimation.labels.request import files_of

    written = files_of(output)
    reporting.check_outputs(written, options.input_paths(model, files, rest))
    check_unanswered(output)
    request = seqrisk.sample(model, files, **rest)
    request.save(output)
    if as_json:
        sizes = {"unit": request.unit, "items": len(request.items), "tokens": request.tokens}
        print_json({"output": str(output), "files": list(map(str, written)), **sizes})
        return
    sentences = f" in {len(request.items):,} sentences" if request.unit == "sentence" else ""
    how = "Fill in the column 'tag'"
    if written[1:]:
        how = f"Import it into Label Studio with the setup in {written[1]}. Label the tasks"
    message = (
        f"Wrote {request.tokens:,} tokens{sentences} to {output}.\n"
        f"{how} from the top; you may stop early, but leave no gaps.\n"
        "Then run `seqrisk estimate` on the same text with --labels."
    )
    click.echo(printable(message))
