"""`seqrisk compare`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import seqrisk
from seqrisk._base.files import write_text
from seqrisk.cli import estimate, options, reporting
from seqrisk.cli.output import print_json


@click.command("compare", cls=options.Command)
@click.argument(
    "models", nargs=-1, required=True, type=click.Path(readable=False), metavar="MODEL..."
)
@click.option(
    "--text",
    multiple=True,
    required=True,
    type=options.PATH,
    help="The unlabelled text: a file, folder or quoted glob.",
)
@options.evidence
@options.states
@estimate.method
@options.level
@options.labels("A labelled sample of the text, which makes the intervals statistically valid.")
@reporting.html
@options.as_json
@options.model_options
def command(
    models: tuple[str, ...], text: tuple[Path, ...], html: Path | None, as_json: bool, **rest: Any
) -> None:
    """Rank taggers on the same unlabelled text.

    Each MODEL is as for `seqrisk estimate`. None of them may have been trained on --dev.
    """
    from seqrisk.monitoring.monitor import text_name
    from seqrisk.report import terminal

    inputs = [path for model in models for path in options.input_paths(model, list(text), rest)]
    reporting.check_outputs([html], inputs)
    ranking = seqrisk.compare(models, text, **rest)
    short, shown = {model: reporting.model_name(model) for model in models}, ranking
    if len(set(short.values())) == len(models):
        results = {short[model]: result for model, result in ranking.results.items()}
        behind = {short[model]: gap for model, gap in ranking.behind.items()}
        chances = {short[model]: share for model, share in ranking.probability_best.items()}
        shown = replace(ranking, results=results, behind=behind, probability_best=chances)
    if html:
        notes = reporting.warnings_so_far()
        write_text(html, seqrisk.to_html(shown, text=text_name(text), notes=notes))
    if as_json:
        print_json(ranking.to_dict())
    else:
        terminal.show(*terminal.ranking_parts(shown))
