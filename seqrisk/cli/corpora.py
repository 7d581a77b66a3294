"""`seqrisk corpora`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from seqrisk.cli import options
from seqrisk.cli.output import print_json

if TYPE_CHECKING:
    from seqrisk.datasets.corpora import PublicCorpus


@click.group("corpora")
def command() -> None:
    """List or fetch the benchmarks' public corpora."""


@command.command("list")
@options.as_json
def list_corpora(as_json: bool) -> None:
    """Show each corpus with its licence and credit."""
    from seqrisk.datasets.corpora import catalogue

    if as_json:
        print_json({"corpora": [_record(corpus) for corpus in catalogue()]})
        return
    for corpus in catalogue():
        click.echo(_line(corpus))
    click.echo("\nLicences with NC forbid commercial use.")


@command.command("fetch")
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    default=".cache/corpora",
    help="The folder to build in; default .cache/corpora.",
)
@click.option("--mirror", metavar="URL", help="A server that stands in for https://github.com.")
@options.as_json
def fetch_corpora(names: tuple[str, ...], output: Path, mirror: str | None, as_json: bool) -> None:
    """Download corpora at their pinned commits, and build the benchmarks' files.

    NAME is as listed, or pos, ner or lang for all of a kind. By default all are fetched.
    """
    from seqrisk.datasets.corpora import GITHUB, choose, fetch

    records = []
    for corpus in choose(names):
        if not as_json:
            click.echo(_line(corpus))
        records.append(_record(corpus) | {"downloaded": fetch(corpus, output, mirror or GITHUB)})
    if as_json:
        print_json({"output": str(output), "corpora": records})
    else:
        fetched = sum(record["downloaded"] for record in records)
        click.echo(f"\n{output}: {fetched} fetched, {len(records) - fetched} already there.")


def _line(corpus: "PublicCorpus") -> str:
    return f"{corpus.name:<19}{corpus.licence:<15}  {corpus.title}: {corpus.credit}"


def _record(corpus: "PublicCorpus") -> dict[str, Any]:
    keys = ("name", "title", "credit", "licence", "url", "commit")
    return {key: getattr(corpus, key) for key in keys} | {"files": list(corpus.outputs)}
