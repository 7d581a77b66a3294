"""`estimate`: open the inputs, fit or reopen a method, run it over the text, and apply the gate."""

from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING, Any, Unpack

from seqrisk import methods
from seqrisk._base.errors import InputError, option
from seqrisk._base.files import check_output
from seqrisk._base.types import FilePath
from seqrisk.api.inputs import Options, open_inputs, open_models
from seqrisk.api.saved import Saved, save
from seqrisk.corpus.text import Text
from seqrisk.estimation.learned import Learned
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.result import Result, check_level
from seqrisk.estimation.running import run, run_sliced
from seqrisk.estimation.sampling import metric_names
from seqrisk.estimation.slices import Slicing
from seqrisk.estimation.students import unlearned
from seqrisk.io.sources import Source
from seqrisk.monitoring.gates import Gate
from seqrisk.monitoring.monitor import Monitor, dates_slices, parse_time

if TYPE_CHECKING:
    from seqrisk.labelling import Rounds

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
    methods.check_method(method)
    if width is not None and not 0 < width < 1:
        raise InputError(f"the width must lie between 0 and 1, such as 0.02; it is {width}.")
    chosen = {"by": by, "chunk": chunk, "labels": labels, "width": width, "estimator": estimator}
    chosen |= {"save_estimator": save_estimator, "method": None if method == "auto" else method}
    chosen |= {"history": history, "time": None if time is None else str(time)}
    _check_combination({name for name, value in chosen.items() if value is not None})
    if save_estimator is not None:
        check_output(save_estimator)
    monitor = Monitor.open(gate, history, text)
    when = None if time is None or time == by else parse_time(time)

    # Open the tagger and the texts. Whatever will be refused is refused before any long work.
    models = open_models(model, options)
    saved = None if estimator is None else Saved.open(estimator)
    if saved:
        options = saved.options(options)
        models = models._replace(tagger=saved.matching(models.tagger))
    evidence = open_inputs(models, text, options, forks=True)
    only_accuracy = method == "tensor" and labels is None
    metrics = ["accuracy"] if only_accuracy else metric_names(evidence.tagger.tags)
    has_dev = bool(saved.header.dev if saved else evidence.dev)
    monitor.gate.check_applies(metrics, has_dev, history is not None)
    evidence.text.summary()
    slicing = _slicing(evidence.text, by, chunk, time, monitor.gate)
    if slicing is None and labels is None:
        evidence = replace(evidence, text=unlearned(evidence.text, [evidence.tagger]))
    sample = None if labels is None else _labelled_sample(labels, evidence, options)
    caveats = evidence.feature_caveats()

    # Fit the method, unless it was saved.
    fitted = saved.fitted(evidence) if saved else methods.fit(evidence, method)
    if save_estimator is not None:
        save(save_estimator, fitted, evidence)

    # Measure every batch, conclude from the sums, and let any labels correct the result.
    runs: dict[str, Result] = {}
    if slicing:
        result, runs = run_sliced(fitted, evidence, slicing, level)
    else:
        result = run(fitted, evidence, level)
    if sample:
        from seqrisk.labelling import Graded

        result = Graded.of(evidence, sample, fitted.estimator).result(result, width=width)
    result = replace(result, warnings=[*caveats, *result.warnings])

    # Apply the gate, and add the run to the history.
    if slicing and slicing.are_runs:
        return monitor.record_slices(result, runs)
    return monitor.record(result, when)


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


def _slicing(
    text: Text, by: str | None, chunk: int | None, time: date | str | None, gate: Gate
) -> Slicing | None:
    if by is not None:
        slicing = Slicing.by_field(text, by)
    elif chunk is not None:
        slicing = Slicing.by_chunk(text, chunk)
    else:
        return None
    return replace(slicing, are_runs=dates_slices(time, slicing.field, slicing.sizes, gate))


def _labelled_sample(labels: Source, evidence: Evidence, options: Options) -> "Rounds":
    from seqrisk.labelling import Rounds, read_labels

    found = read_labels(labels, evidence, options)
    return Rounds.of(found, [Learned.of(evidence.tagger.lineage)], evidence.text)
