"""Names, numbers and plain sentences about a result, shared by the terminal and the page."""

from collections.abc import Sequence
from dataclasses import dataclass

from seqrisk.estimation.ranking import Ranking
from seqrisk.estimation.result import Caveat, ClassRow, Metric, Result, Slice, Trust

_METRICS = {"f1": "entity F1", "log_loss": "log loss"}
_METHODS = {
    "judge": "a second tagger that has read this text and makes different mistakes",
    "tensor": "the agreement between each token's past, present and future",
    "labels": "a labelled sample of this text",
    "atc": "how often the tagger's confidence passes a threshold set on dev",
    "confidence": "the tagger's own confidence",
    "dev": "the score on dev alone",
}
_BASELINES = ("atc", "confidence", "dev")
_VERDICTS: dict[Trust, tuple[str, str]] = {
    "ok": ("This figure passed its checks", "Nothing found in this text speaks against it."),
    "caution": ("Take this figure with care", "The truth may lie outside the interval."),
    "unreliable": ("Do not rely on this figure", "The method's conditions do not hold here."),
}


@dataclass(frozen=True, slots=True)
class Step:
    """Something to do next, why, and its commands."""

    title: str
    why: str
    commands: tuple[str, ...]


_GIVE_EVIDENCE = Step(
    "Give seqrisk the tagger's labelled text",
    "With it, the judge replaces this baseline and shows where the errors are.",
    ("seqrisk estimate MODEL FILE --train TRAIN --dev DEV",),
)
_LABEL = Step(
    "Confirm it with a few labels",
    "A few hundred chosen tokens give an interval that holds whatever has changed in the text.",
    (
        "seqrisk sample MODEL FILE --train TRAIN --dev DEV --budget 500 -o sample.csv",
        "seqrisk estimate MODEL FILE --train TRAIN --dev DEV --labels sample.csv",
    ),
)
_ADAPT = Step(
    "Adapt the tagger to this text",
    "It does worse here than on dev. Adapting needs no new labels.",
    ("seqrisk adapt MODEL FILE --train TRAIN --dev DEV -o ADAPTED",),
)
_WATCH = Step(
    "Keep watching",
    "Save the estimator once, and every new batch can be checked without labels.",
    (
        "seqrisk estimate MODEL FILE --train TRAIN --dev DEV --save-estimator watch.seqrisk",
        "seqrisk estimate MODEL BATCH --estimator watch.seqrisk --history runs.jsonl",
    ),
)


def metric_name(metric: str) -> str:
    return _METRICS.get(metric, metric)


def number(metric: str, value: float) -> str:
    return f"{value:.3f}" if metric == "log_loss" else f"{value:.1%}"


def bounds(metric: str, interval: Metric) -> str:
    return f"{number(metric, interval.low)} to {number(metric, interval.high)}"


def basis(result: Result) -> str:
    """Say in a sentence where the figure comes from."""
    if result.method == "score":
        return f"Measured against the labels of {result.tokens:,} tokens."
    source = _METHODS.get(result.method, f"the method {result.method}")
    return f"Estimated for {result.tokens:,} tokens, from {source}."


def verdict(result: Result) -> tuple[str, str]:
    """Return the level of trust in plain words, and what it means."""
    if result.method == "score" and result.trust == "ok":
        return "This figure is measured", "It is as good as the labels that it was checked against."
    return _VERDICTS[result.trust]


def against_dev(result: Result) -> str:
    """Say how the headline metric compares with dev, if there is a dev score."""
    metric, dev = result.metrics[result.headline], result.dev.get(result.headline)
    if dev is None or result.method == "dev":
        return ""
    if metric.low <= dev <= metric.high:
        return "not clearly different from dev"
    side = "below" if metric.value < dev else "above"
    return f"{100 * abs(dev - metric.value):.1f} points {side} dev"


def _has_dropped(result: Result) -> bool:
    return result.dev.get(result.headline, 0) > result.metrics[result.headline].high


def next_steps(result: Result) -> list[Step]:
    """Return what to do about this result, the most pressing first."""
    if result.method in _BASELINES:
        return [_GIVE_EVIDENCE, _LABEL]
    if result.trust == "unreliable":
        return [_LABEL]
    doubtful = result.trust != "ok" and result.method not in ("labels", "score")
    return [_LABEL] * doubtful + [_ADAPT] * _has_dropped(result) or [_WATCH]


def by_errors(rows: Sequence[ClassRow]) -> list[ClassRow]:
    """Put first the classes with the most false and missed cases."""
    return sorted(rows, key=lambda row: 2 * row.correct - row.predicted - row.actual)


def listed_slices(result: Result, most: int) -> Sequence[Slice]:
    """Return all the slices in order or, if there are more than `most`, the lowest."""
    if len(result.slices) <= most:
        return result.slices
    rated = [s for s in result.slices if result.headline in s.metrics]
    return sorted(rated, key=lambda s: s.metrics[result.headline].value)[:most]


def lead(ranking: Ranking) -> str:
    """Say how far the best tagger is ahead of the next."""
    first, second = [result.metrics[ranking.metric] for result in ranking.results.values()][:2]
    gap = f"It leads by {100 * (first.value - second.value):.1f} points"
    if first.low > second.high:
        return f"{gap}, and its interval is clear of the runner-up's."
    return f"{gap}, but the intervals overlap, so the order is not certain."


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
