"""`estimate --labels`: let a labelled sample correct a label-free estimate."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import astuple, replace
from functools import partial
from typing import Any

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk.corpus.corpus import UNLABELLED
from seqrisk.corpus.metrics import compare
from seqrisk.corpus.sources import Source
from seqrisk.estimation.fitted import Fitted
from seqrisk.estimation.labels import checks
from seqrisk.estimation.labels.forecast import Forecaster, Survey
from seqrisk.estimation.labels.given import Labels
from seqrisk.estimation.labels.inference import Sample, correct
from seqrisk.estimation.labels.reading import read
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.result import Caveat, Metric, Result
from seqrisk.estimation.sampling import metric_names


def estimate(
    evidence: Evidence,
    source: Source,
    fit: Callable[[], Fitted],
    *,
    level: float = 0.9,
    width: float | None = None,
    column: str | None = None,
    encoding: str | None = None,
) -> Result:
    """Return intervals that rest on the labels in `source` being a random sample, and on no model.

    Args:
        fit: gives the label-free method. It is called once the labels have been accepted.
        width: also say how many more labels would narrow the headline's interval to this.
    """
    if width is not None and not 0 < width < 1:
        raise InputError(f"the width must lie between 0 and 1, such as 0.02; it is {width}.")
    labels = read(source, evidence, column, encoding)
    checks.refuse_learned(labels, evidence)
    if len(labels.corpus) < 2 and labels.probability.min() < 1:
        raise InputError("one labelled item gives no interval; label about 30 or more.")

    fitted = fit()
    free = fitted.apply(evidence.tagger, evidence.text, level)
    judge: Any = fitted.estimator if hasattr(fitted.estimator, "review") else None
    forecaster = Forecaster(evidence.tagger, judge, evidence.conventions)
    survey = evidence.text.total(partial(forecaster.survey, labels.corpus.keys), "Correcting")
    sample, total = _sample(labels, survey, evidence), survey.total
    correction = correct(sample, total)
    names = [name for name in metric_names(evidence.tagger.tags) if name != "log_loss"]
    metrics = {name: Metric(*map(float, correction.interval(name, level))) for name in names}

    warnings = [*checks.caveats(labels, sample, total, evidence), *_contradiction(metrics, free)]
    summary = {"tokens": labels.tokens, "items": len(labels.corpus)}
    if width is not None:
        summary["more_tokens"] = _more_tokens(metrics[names[0]], width, labels.tokens, free.tokens)
        warnings.append(_advice(summary["more_tokens"], width, labels, free.tokens))
    label_free = {"method": free.method, "metrics": free.metrics, "trust": free.trust}
    return replace(
        free,
        method="labels",
        interval="prediction-powered",
        metrics=metrics,
        warnings=warnings,
        reason=_reason(labels, free),
        per_tag=(),  # These counts are not corrected, and would not add up to the headline.
        per_type=(),
        confusion=None,
        diagnostics={"labels": summary, "label_free": label_free},
    )


def _sample(labels: Labels, survey: Survey, evidence: Evidence) -> Sample:
    gold = labels.corpus
    best, expected = survey.of(gold)
    observed = compare(gold, evidence.tagger.tags, best, evidence.conventions).by_sentence()
    if not observed.tokens.any():
        raise InputError("every label has an ignored tag, so none is left to count.")
    asked = gold.tags_in(gold.tagset) != UNLABELLED
    return Sample(
        np.column_stack(astuple(observed)).astype(np.float64),
        np.add.reduceat(expected * asked[:, None], gold.offsets[:-1]),
        labels.probability,
        labels.weight,
    )


def _contradiction(metrics: Mapping[str, Metric], free: Result) -> Iterator[Caveat]:
    for name in ("f1", "precision", "recall") if "f1" in metrics else ("accuracy",):
        ours, theirs = metrics[name], free.metrics.get(name)
        if theirs and (ours.high < theirs.low or ours.low > theirs.high):
            yield Caveat(
                "labels-contradict",
                f"The labels put {name} at {ours.value:.1%}, against {theirs.value:.1%} without "
                "them, and the intervals do not meet. Either the label-free estimate fails on this "
                "text, or the labels follow other conventions than the tagger's training text.",
            )
            return


def _more_tokens(metric: Metric, width: float, labelled: int, text_tokens: int) -> int:
    """Width falls with the square root of the labels. Labelling all the text leaves none."""
    factor = ((metric.high - metric.low) / width) ** 2
    return min(text_tokens, max(0, math.ceil(labelled * (factor - 1))))


def _advice(more: int, width: float, labels: Labels, text_tokens: int) -> Caveat:
    goal = f"An interval {100 * width:.3g} points wide"
    if not more:
        message = f"{goal} needs no more labels."
    elif more >= text_tokens:
        message = f"{goal} needs nearly all of the text to be labelled."
    else:
        message = f"{goal} needs about {more:,} more labelled tokens. "
        if unreached := sum(part.unreached for part in labels.parts):
            message += f"First answer the {unreached:,} items that are left. For the rest, run "
        else:
            message += "Run "
        message += "`seqrisk sample` with another --seed, and give --labels once for each file."
    return Caveat("more-labels", message, "ok")


def _reason(labels: Labels, free: Result) -> str:
    sentences = len(np.unique(labels.corpus.keys))
    reason = f"From {labels.tokens:,} labelled tokens in {sentences:,} sentences."
    if headline := free.metrics.get(free.headline):
        reason += f" Without them, the {free.method} estimate is {headline.value:.1%}."
    return reason
