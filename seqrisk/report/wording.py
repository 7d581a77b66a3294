"""Names, numbers and plain sentences about a result, shared by the terminal and the page."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from seqrisk.estimation.ranking import Ranking
from seqrisk.estimation.result import Caveat, ClassRow, Doubt, Metric, Result, Slice, Trust

_METRICS = {"f1": "entity F1", "log_loss": "log loss"}
_METHODS = {
    "judge": "a second tagger that has read this text and makes different mistakes",
    "tensor": "the agreement between each token's past, present and future",
    "labels": "a labelled sample of this text",
    "atc": "how often the tagger's confidence passes a threshold set on dev",
    "confidence": "the tagger's own confidence",
    "dev": "the score on dev alone",
}
_INTERVALS = {
    "empirical": "The interval rests on the errors that this method made on other kinds of text.",
    "sampling": "The interval covers the luck of which sentences were drawn, and nothing else.",
    "bootstrap": "The interval comes from resampling the sentences.",
    "prediction-powered": "The interval rests on the labels, and holds however the text changed.",
}
_BASELINES = ("atc", "confidence", "dev")
_FAULTS_OF_A_SLICE = ("tagger-broken", "no-estimate", "language-differs", "casing-differs")
_VERDICTS: dict[Trust, tuple[str, str]] = {
    "ok": ("This figure looks sound", "No check on this text speaks against it."),
    "caution": ("Take this figure with care", "The truth may lie outside the interval."),
    "unreliable": ("No figure can be given", "The evidence does not support one."),
}


def metric_name(metric: str) -> str:
    return _METRICS.get(metric, metric)


def number(metric: str, value: float) -> str:
    return f"{value:.3f}" if metric == "log_loss" else f"{value:.1%}"


def bounds(metric: str, interval: Metric) -> str:
    return f"{number(metric, interval.low)} to {number(metric, interval.high)}"


def graded(result: Result) -> str:
    """Say which part of a pipeline was graded, if the tagger is one."""
    component = result.provenance.get("component")
    return f"The component graded is {component}." if component else ""


def basis(result: Result) -> str:
    """Say in a sentence where the figure comes from."""
    source = _METHODS.get(result.method, f"the method {result.method}")
    said = f"Estimated for {result.tokens:,} tokens, from {source}."
    if result.method == "score":
        said = f"Measured against the labels of {result.tokens:,} tokens."
    return f"{said} {graded(result)}".strip()


def unconfirmed(result: Result) -> str:
    """Warn that the lists of errors beside a labelled figure do not come from the labels."""
    is_labelled = result.method == "labels"
    return "These are the judge's guesses, which the labels have not checked." * is_labelled


def interval_basis(result: Result) -> str:
    return _INTERVALS.get(result.interval, "")


def verdict(result: Result) -> tuple[str, str]:
    """Return the level of trust in plain words, and what it means."""
    if result.method == "score" and result.trust == "ok":
        return "This figure is measured", "It is as good as the labels that it was checked against."
    if result.method == "labels" and result.trust != "unreliable":
        name = result.headline
        return f"The labels put it at {bounds(name, result.metrics[name])}", result.reason
    return _VERDICTS[result.trust]


def in_plain_words(result: Result) -> str:
    """Restate the headline as counts, for a reader who does not know the metrics."""
    shares = {name: metric.value for name, metric in result.metrics.items()}
    if "f1" in shares and not {"precision", "recall"} <= shares.keys():
        return f"The {'labels have' if 'precision' in shares else 'tagger finds'} no entities."
    if "f1" in shares:
        return (
            f"The tagger finds about {100 * shares['recall']:.0f} of every 100 entities, and "
            f"{100 * shares['precision']:.0f} of every 100 that it reports are right."
        )
    wrong = f"About {1000 * (1 - shares['accuracy']):.0f} of every 1,000 tokens get the wrong tag"
    if "accuracy" not in result.dev:
        return f"{wrong}."
    return f"{wrong}, against {1000 * (1 - result.dev['accuracy']):.0f} on dev."


def against_dev(result: Result) -> str:
    """Say how the headline metric compares with dev, if there is a dev score."""
    metric, dev = result.metrics[result.headline], result.dev.get(result.headline)
    if dev is None or result.method == "dev":
        return ""
    if metric.low <= dev <= metric.high:
        return "not clearly different from dev"
    side = "below" if metric.value < dev else "above"
    return f"{100 * abs(dev - metric.value):.1f} points {side} dev"


def by_errors(rows: Sequence[ClassRow]) -> list[ClassRow]:
    """Put first the classes with the most false and missed cases."""
    return sorted(rows, key=lambda row: 2 * row.correct - row.predicted - row.actual)


def class_figure(row: ClassRow, name: str, result: Result) -> tuple[str, str]:
    """Return one of a type's or tag's metrics and its interval, or blanks where it is unknown."""
    if interval := row.intervals.get(name):
        ends = f"({100 * interval.low:.0f} to {100 * interval.high:.0f})"
        return number(name, interval.value), ends
    is_known = row.measures(name) and result.method != "labels"
    return number(name, getattr(row, name)) * is_known, ""


def actual(result: Result) -> str:
    """Head the column of true entities or tags, which only `score` has counted."""
    return "labelled" if result.method == "score" else "expected"


def headline(result: Result | Slice, name: str) -> tuple[str, str]:
    """Return a metric and its interval, or blanks if there is none that can be relied on."""
    if name not in result.metrics or result.trust == "unreliable":
        return "", ""
    return number(name, result.metrics[name].value), bounds(name, result.metrics[name])


def ranks_documents(result: Result) -> bool:
    """Tell whether slices are shown as a ranked count: most documents are too short for more."""
    return result.sliced_by == "document"


def ranked_slices(result: Result, most: int) -> list[tuple[Slice, float]]:
    """Return those with the most expected errors, each with the share of all errors so far."""
    slices = sorted(named_slices(result), key=lambda s: -(s.expected_errors or 0))
    totals = list(accumulate(s.expected_errors or 0 for s in slices))
    return [(s, n / (totals[-1] or 1)) for s, n in zip(slices[:most], totals, strict=False)]


def faults(row: Slice) -> str:
    """List the warnings that set a slice apart, and do not come from its being short."""
    return ", ".join(code for code in row.warnings if code in _FAULTS_OF_A_SLICE)


def named_slices(result: Result) -> Sequence[Slice]:
    """Return the slices, without the folder that all files have in common."""
    if result.sliced_by not in ("file", "document"):
        return result.slices
    names = [s.name for s in result.slices]
    shared = os.path.commonprefix(names)  # noqa: RUF071 (cut back to a whole folder below)
    return [replace(s, name=s.name[shared.rfind(os.sep) + 1 :]) for s in result.slices]


def listed_slices(result: Result, most: int) -> Sequence[Slice]:
    """Return all the slices in order or, if there are more than `most`, the worst."""
    if len(result.slices) <= most:
        return named_slices(result)
    return [row for row, _ in ranked_slices(result, most)]


def errors(row: Slice) -> str:
    return "" if row.expected_errors is None else f"{row.expected_errors:,.1f}"


def place(doubt: Doubt) -> str:
    return "" if doubt.document is None else f"{doubt.document} {doubt.start_char}:{doubt.end_char}"


def lead(ranking: Ranking) -> str:
    """Say how far the best tagger is ahead of the next."""
    if ranking.best is None or not ranking.results[ranking.best].shown():
        return "The evidence does not show which is best, so do not rely on the order."
    first, second = [result.metrics[ranking.metric] for result in ranking.results.values()][:2]
    gap = f"It leads by {100 * (first.value - second.value):.1f} points"
    if (paired := next(iter(ranking.behind.values()), None)) is None:
        is_clear = first.low > second.high
        return f"{gap}, {'so its lead is clear' if is_clear else 'but the intervals overlap'}."
    if ranking.is_labelled:
        return gap + _paired(paired, ranking.more_tokens)
    verdict = "its lead is clear" if paired.low > 0 else "the order is not certain"
    return f"{gap} ({points(paired)}), so {verdict}."


def _paired(lead: Metric, more_tokens: int | None) -> str:
    if lead.low > 0:
        return f" ({points(lead)} on the same labels), so its lead is clear."
    doubt = f" ({points(lead)} on the same labels), so the order is not certain."
    if more_tokens is None:
        return f"{doubt} More labels are not expected to break the tie."
    return (
        f"{doubt} If that lead is real, about {more_tokens:,} more labelled tokens would show it."
    )


def points(difference: Metric) -> str:
    return f"{100 * difference.low:+.1f} to {100 * difference.high:+.1f}"


def behind(ranking: Ranking, model: str) -> str:
    gap = ranking.behind.get(model)
    return f"{100 * gap.value:.1f} ({points(gap)})" if gap and ranking.best is not None else ""


def chance(ranking: Ranking, model: str) -> str:
    """Return the probability that this tagger is the best, which is never said to be certain."""
    if (share := ranking.probability_best.get(model)) is None or ranking.best is None:
        return ""
    return ">99%" if share > 0.99 else "<1%" if share < 0.01 else f"{share:.0%}"


def shared_warnings(ranking: Ranking) -> list[tuple[Caveat, str]]:
    """Return each distinct warning, with the taggers that it concerns unless that is all."""
    concerned: dict[Caveat, list[str]] = {}
    for model, result in ranking.results.items():
        for warning in result.warnings:
            concerned.setdefault(warning, []).append(model)
    return [
        (warning, ", ".join(models) if len(models) < len(ranking.results) else "")
        for warning, models in concerned.items()
    ]
