"""`seqrisk calibrate`."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import seqrisk
from seqrisk._base.display import printable
from seqrisk.cli import options, reporting
from seqrisk.cli.output import print_json


def _shares(ctx: click.Context, param: click.Parameter, given: Sequence[str]) -> dict[str, float]:
    shares: dict[str, float] = {}
    for pair in (pair for value in given for pair in value.split(",")):
        type, _, share = pair.rpartition("=")
        if (type := type.strip() or "*") in shares:
            raise click.BadParameter(f"{type} is given twice.")
        try:
            shares[type] = float(share)
        except ValueError:
            raise click.BadParameter(f"{pair!r} is not TYPE=SHARE, as in PER=0.95.") from None
    return shares


def _target(flag: str, help: str) -> Any:
    return click.option(flag, multiple=True, callback=_shares, metavar="TYPE=SHARE", help=help)


@click.command("calibrate", cls=options.Command)
@options.model_and_text
@options.labels("A labelled sample of the text, such as a filled-in file from `seqrisk sample`.")
@_target("--recall", "Cover this share of a type's entities, as in PER=0.95; * is all types.")
@_target("--precision", "Have this share of a type's spans right.")
@click.option("-o", "--output", required=True, type=options.PATH, help="The policy to write.")
@click.option(
    "--level",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.9,
    help="The chance that all the targets are met; default 0.9.",
)
@options.evidence
@options.as_json
@options.model_options
def command(model: str, files: list[Path], output: Path, as_json: bool, **rest: Any) -> None:
    """Turn a few labels into a promised recall.

    It writes thresholds for `seqrisk tag --policy`, and prints how many words each recall marks.
    """
    if not rest["labels"]:
        raise click.UsageError("only labels can certify a target; `seqrisk sample` asks for some.")
    reporting.check_outputs([output], options.input_paths(model, files, rest))
    policy = seqrisk.calibrate(model, files, output=output, **rest)
    if as_json:
        print_json({"output": str(output), **policy.to_dict()})
    else:
        use = f"seqrisk tag {shlex.quote(model)} FILE --policy {shlex.quote(str(output))} --mask"
        click.echo(printable(f"{policy}\n\nWrote {output}. To use it: {use}"))
