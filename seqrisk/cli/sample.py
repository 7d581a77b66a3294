"""`seqrisk sample`."""

import shlex
from pathlib import Path
from typing import Any

import click

import seqrisk
from seqrisk._base.display import printable
from seqrisk.cli import options, reporting
from seqrisk.cli.output import print_json


@click.command("sample", cls=options.Command)
@options.model_and_text
@click.option(
    "--sentences", type=click.IntRange(1), metavar="N", help="Ask for so many, such as 150."
)
@click.option(
    "--budget",
    type=click.IntRange(1),
    metavar="TOKENS",
    help="Or ask for at most so many tokens, such as 500 for POS or 3000 for entities.",
)
@click.option(
    "-o",
    "--output",
    required=True,
    type=options.PATH,
    help="An .html page or a .csv or .tsv sheet to label in, or .json tasks for Label Studio.",
)
@click.option(
    "--unit",
    type=click.Choice(["sentence", "token"]),
    default="sentence",
    help="Single tokens need about half the labels, but cannot measure entities.",
)
@click.option("--suggest/--no-suggest", default=True, help="Show the tagger's tags; the default.")
@options.labels("Earlier answers to continue: nothing that is labelled there is asked for.")
@options.evidence
@options.as_json
@options.model_options
def command(model: str, files: list[Path], output: Path, as_json: bool, **rest: Any) -> None:
    """Choose the sentences or tokens most worth labelling.

    Fill in the file from the top, then give it to `seqrisk estimate --labels` for an interval that
    holds however wrong the label-free estimate is.
    """
    from seqrisk.corpus.schemes import is_entity_tagset
    from seqrisk.labelling.reading import check_unanswered
    from seqrisk.labelling.request import files_of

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
    earlier = "".join(f" --labels {shlex.quote(str(path))}" for path in rest["labels"] or ())
    message = (
        f"Wrote {request.tokens:,} tokens{sentences} to {output}.\n"
        f"{_instructions(written, is_entity_tagset(request.tags))}\n"
        "Work from the top; you may stop early, but leave no gaps.\n"
        f"Then run `seqrisk estimate` on the same text with{earlier} --labels ANSWERS."
        + " `seqrisk calibrate` takes the same."
        * is_entity_tagset(request.tags)
    )
    click.echo(printable(message))


def _instructions(written: list[Path], entities: bool) -> str:
    if written[1:]:
        return f"Import it into Label Studio with the setup in {written[1]}."
    if written[0].suffix.lower().startswith(".htm"):
        return "Open it in a browser, or mail it to someone; its Download button gives the answers."
    if entities:
        return "Write the entities in the column 'tag', and one x a sentence in the column 'done'."
    return "Fill in the column 'tag'."
