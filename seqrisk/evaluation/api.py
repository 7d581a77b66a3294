"""`estimate`: open the inputs, fit or reopen a method, run it over the text, and apply the gate."""

from dataclasses import replace
from datetime import date
from typing import Any, Unpack

from seqrisk._base.errors import InputError
from seqrisk._base.files import check_output
from seqrisk._base.naming import option
from seqrisk._base.types import FilePath
from seqrisk.corpus.sources import Source
from seqrisk.corpus.text import Text
from seqrisk.estimation.feature_check import checked_for
from seqrisk.estimation.fitted import Fitted, check_method, fit
from seqrisk.estimation.gates import Gate
from seqrisk.estimation.monitoring import Monitor, dates_slices, parse_time
from seqrisk.estimation.options import Inputs, Options
from seqrisk.estimation.result import Result, check_level
from seqrisk.estimation.sampling import metric_names
from seqrisk.estimation.saved import Saved, save
from seqrisk.estimation.slices import Slicing
from seqrisk.estimation.students import unlearned

_INCOMPATIBLE = [
    ("by", "chunk"),
    ("labels", "by"),
    ("labels", "chunk"),
    ("estimator", "save_estimator"),
    ("estimator", "method"),
]


def estimate(
    model: Any,
    text: Source,
    *,
    method: str = "auto",
    level: float = 0.9,
    by: str | None = None,
    chunk: int | None = None,
    labels: Source | None = None,
    width: float | None = None,
    estimator: FilePath | None = None,
    save_estimator: FilePath | None = None,
    gate: Gate | None = None,
    history: FilePath | None = None,
    time: date | str | None = None,
    **options: Unpack[Options],
) -> Result:
    """Estimate how good a tagger is on `text`, without reading any labels found there.

    Args:
        model: anything that `seqrisk.load` accepts.
        text: a `Corpus`, one or more `Path`s, or an iterable of word lists.
        method: "auto", "judge", "tensor", "atc", "confidence" or "dev".
        level: the intervals' coverage.
        by: also estimate each "file", each "document", or each value of this field.
        chunk: also estimate each run of about this many tokens.
        labels: a labelled sample of the text, which makes the interval statistically valid.
        width: with `labels`, say how many more would narrow the interval to this width.
        estimator: a file that `save_estimator` wrote, in place of `train` and `dev`.
        save_estimator: where to keep the fitted method, for later texts.
        gate: rules that the result is checked against; see its `passed`.
        history: a log of runs, which the gate compares with and which this run is added to.
        time: this run's date there, or the name of the field `by` to make each slice a run.
        **options: `features`, `train`, `dev` and the others of `Options`.
    """
    check_level(level)
    check_method(method)
    chosen = {"by": by, "chunk": chunk, "labels": labels, "width": width, "estimator": estimator}
    chosen |= {"save_estimator": save_estimator, "method": None if method == "auto" else method}
    chosen |= {"history": history, "time": None if time is None else str(time)}
    _check_combination({name for name, value in chosen.items() if value is not None})
    if save_estimator is not None:
        check_output(save_estimator)
    monitor = Monitor.open(gate, history, text)
    when = None if time is None or time == by else parse_time(time)

    inputs, saved = Inputs(model, options), None if estimator is None else Saved.open(estimator)
    if saved:
        inputs = saved.inputs(inputs)
    evidence = inputs.evidence(text, check_features=False, forks=True)
    if gate:
        only_accuracy = method == "tensor" and labels is None
        metrics = ["accuracy"] if only_accuracy else metric_names(evidence.tagger.tags)
        gate.check_applies(metrics, bool(saved.dev if saved else evidence.dev), history is not None)
    evidence.text.summary()  # An empty or broken text is refused before anything is fitted.
    if by is None and chunk is None and labels is None:
        evidence = replace(evidence, text=unlearned(evidence.text, [evidence.tagger]))
    slicing, checked = _slicing(evidence.text, by, chunk), checked_for(evidence)

    def prepare() -> Fitted:
        fitted = saved.fitted(evidence) if saved else fit(evidence, method)
        if save_estimator is not None:
            save(save_estimator, fitted, inputs)
        return fitted

    if labels is not None:
        from seqrisk import labelling

        given = labelling.read(labels, evidence, options.get("column"), options.get("encoding"))
        return monitor.record(
            checked(labelling.estimate(evidence, given, prepare, level, width)), when
        )
    are_runs = slicing and dates_slices(time, slicing.field, slicing.sizes, monitor.gate)
    fitted = prepare()
    if not slicing:
        return monitor.record(checked(fitted.apply(evidence.tagger, evidence.text, level)), when)
    result, slices = slicing.estimate(fitted, evidence.tagger, level, as_runs=bool(are_runs))
    result = checked(result)
    return monitor.record_slices(result, slices) if are_runs else monitor.record(result, when)


def _check_combination(given: set[str]) -> None:
    for first, second in _INCOMPATIBLE:
        if {first, second} <= given:
            raise InputError(
                f"{option(first)} and {option(second)} do not go together; leave one out."
            )
    if "width" in given and "labels" not in given:
        raise InputError(
            f"{option('width')} says how many more labels are needed, "
            f"so it needs {option('labels')}."
        )
    if "time" in given and "history" not in given:
        raise InputError("a time dates the run in a history, so it needs one.")


def _slicing(text: Text, by: str | None, chunk: int | None) -> Slicing | None:
    if by is not None:
        return Slicing.by_field(text, by)
    return None if chunk is None else Slicing.by_chunk(text, chunk)
