"""A result as one HTML page that needs no other file and makes no request."""

import json
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from jinja2 import Environment

from seqrisk._base.display import plain
from seqrisk._base.pages import page_environment
from seqrisk.estimation.ranking import Ranking
from seqrisk.estimation.result import Result
from seqrisk.monitoring.history import Run
from seqrisk.report import wording
from seqrisk.report.advice import Invocation, next_steps
from seqrisk.report.charts import Axis, HeatMap, Point, Series, shortened

# What keeps the page small, whatever the text: rows of a table, runs plotted, words on each side
# of a doubt, and characters of a word.
_LIMITS = {"ROWS": 200, "CONTEXT": 20}
_PLOTTED_RUNS = 1000
_WORD_CHARACTERS = 60


def to_html(
    result: Result | Ranking,
    *,
    model: str = "",
    text: str = "",
    history: Sequence[Run] = (),
    notes: Sequence[str] = (),
) -> str:
    """Return a self-contained page for what `estimate`, `score` or `compare` returned.

    Args:
        model: what to call the tagger.
        text: what to call the text.
        history: runs to plot, from `read_history`.
        notes: further warnings to show, such as those that were issued during the run.
    """
    if isinstance(result, Ranking):
        axis = _axis(list(result.results.values()), result.metric)
        return _render("ranking.html", ranking=result, text=text, axis=axis, notes=notes)
    return result_page(result, model, text, history, Invocation(), notes)


def result_page(
    result: Result,
    model: str,
    text: str,
    history: Sequence[Run],
    typed: Invocation,
    notes: Sequence[str] = (),
) -> str:
    """Return a result's page, whose next steps are worded with the user's own command."""
    runs = [run for run in history if result.headline in run.result.metrics]
    runs = sorted(runs, key=lambda run: run.time)[-_PLOTTED_RUNS:]
    return _render(
        "result.html",
        result=result,
        model=model,
        text=text,
        runs=runs,
        notes=notes,
        steps=next_steps(result, typed, watched=bool(runs)),
        axis=_axis([result], result.headline),
        slice_series=_slice_series(result),
        run_series=_run_series(runs, result),
        heat=result.shown() and result.confusion and HeatMap.of(result.confusion),
    )


def _axis(results: Sequence[Result], name: str) -> Axis:
    metrics = [result.metrics[name] for result in results if result.shown()]
    devs = [result.dev[name] for result in results if name in result.dev]
    return Axis.around([*(m.low for m in metrics), *(m.high for m in metrics), *devs] or [0, 1])


def _slice_series(result: Result) -> Series | None:
    """Only chunks follow each other, and are joined by a line. Of other slices, the table's."""
    name, joined = result.headline, result.sliced_by == "chunk"
    if wording.ranks_documents(result) or result.trust == "unreliable":
        return None
    slices = result.slices if joined else wording.listed_slices(result, _LIMITS["ROWS"])
    points = [
        Point(s.name, s.metrics[name], s.trust) for s in slices if wording.headline(s, name)[0]
    ]
    return Series.of(points, result.dev.get(name), joined) if points else None


def _run_series(runs: Sequence[Run], result: Result) -> Series | None:
    name, one_day = result.headline, len({run.time.date() for run in runs}) == 1
    points = [
        Point(
            f"{run.time:%H:%M}" if one_day else f"{run.time:%Y-%m-%d}",
            run.result.metrics[name],
            run.result.trust if run.result.passed else "failed",
            run.name,
        )
        for run in runs
        if run.result.shown()
    ]
    return Series.of(points, result.dev.get(name), joined=True) if points else None


def _render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(context)


@cache
def _environment() -> Environment:
    environment = page_environment("seqrisk.report", "page")
    environment.globals |= {"wording": wording, **_LIMITS}
    environment.filters |= {
        "percent": "{:.1%}".format,
        "whole": "{:,.0f}".format,
        "short": _short,
        "distinct": _distinct,
        "sentence": lambda text: text[:1].upper() + text[1:],
        "diagnostic": _diagnostic,
    }
    return environment


def _short(text: str, characters: int = _WORD_CHARACTERS) -> str:
    return text if len(text) <= characters else text[: characters - 1] + "…"


def _distinct(names: Iterable[str], characters: int = _WORD_CHARACTERS) -> list[str]:
    return shortened(list(names), characters)


def _diagnostic(value: Any) -> str:
    rounded = json.loads(json.dumps(plain(value)), parse_float=lambda x: float(f"{float(x):.4g}"))
    shown = rounded if isinstance(rounded, str) else json.dumps(rounded, ensure_ascii=False)
    return _short(shown, 500)
