"""`seqrisk train`."""

from pathlib import Path
from typing import Any

import click

import seqrisk
from seqrisk._base.files import check_output
from seqrisk.cli import options
from seqrisk.cli.output import print_json

_CRF_ONLY = ("features", "l1", "l2", "iterations", "trainer")


@click.command("train")
@options.files
@click.option(
    "-o",
    "--output",
    required=True,
    type=options.PATH,
    help="The model file. If it ends in .crfsuite, CRFsuite opens it too.",
)
@click.option("--kind", type=click.Choice(["crf", "hmm"]), default="crf", help="Default crf.")
@click.option(
    "--features",
    metavar="window|local|dense|MODULE:FUNCTION",
    help="By default window: each word, its affixes and its neighbours.",
)
@click.option("--l1", type=click.FloatRange(0), help="The L1 penalty, CRFsuite's c1; default 0.")
@click.option("--l2", type=click.FloatRange(0), help="The L2 penalty, CRFsuite's c2; default 0.1.")
@click.option("--iterations", type=click.IntRange(1), help="The most L-BFGS steps; default 100.")
@click.option("--trainer", type=click.Choice(["seqrisk", "crfsuite"]), help="Default seqrisk.")
@options.as_json
@options.reading
@options.threads
def command(
    files: list[Path], output: Path, kind: Any, as_json: bool, threads: int, **rest: Any
) -> None:
    """Train a CRF or an HMM on labelled text."""
    from seqrisk.io.sources import as_labelled

    settings = {name: value for name in _CRF_ONLY if (value := rest.pop(name)) is not None}
    if kind == "crf":
        settings["threads"] = threads
    elif settings:
        raise click.UsageError(f"--{min(settings)} applies to a CRF, not to an HMM.")
    elif output.suffix == ".crfsuite":
        raise click.UsageError("only a CRF can be written as a .crfsuite file.")
    check_output(output, options.expanded(files))
    corpus = as_labelled(files, other_columns=":" in settings.get("features", ""), **rest)
    model = seqrisk.train(corpus, kind=kind, **settings)
    model.save(output)
    if as_json:
        print_json(
            {"output": str(output), "kind": kind, "tokens": corpus.n_tokens, "tags": model.tags}
        )
    else:
        click.echo(
            f"Wrote {output}: {len(model.tags)} tags, trained on {corpus.n_tokens:,} tokens."
        )
