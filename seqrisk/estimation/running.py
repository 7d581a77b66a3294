"""Run a fitted estimator over a text: measure each batch, add up, and conclude.

A slice is reduced to a few figures as soon as its last token has been measured, so only unfinished
slices take memory.
"""

import operator
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial, reduce
from typing import Any, cast

import numpy as np

from seqrisk._base.arrays import Additive, Groups
from seqrisk._base.errors import InputError
from seqrisk._base.types import Ints
from seqrisk.corpus.alignment import not_in_text, uncut
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.document import Span
from seqrisk.corpus.metrics import Counts
from seqrisk.corpus.schemes import entities, is_entity_tagset
from seqrisk.corpus.text import Text
from seqrisk.estimation.method import Estimator, Evidence, Fitted
from seqrisk.estimation.result import Caveat, Composition, Metric, Result, Slice
from seqrisk.estimation.slices import Slicing
from seqrisk.estimation.students import with_student_caveats
from seqrisk.estimation.tables import class_row
from seqrisk.taggers.protocol import Tagger

_NO_TABLES: dict[str, Any] = {"confusion": None, "diagnostics": {}}
_NO_TABLES |= dict.fromkeys(("likely_errors", "likely_missed"), ())


@dataclass(frozen=True, slots=True, eq=False)
class Measured(Additive):
    """The estimator's statistics of some sentences, and what those are made of."""

    statistics: Any
    tokens: int
    capitalised: int
    tags: Counter[str]  # Or entity types, as they were predicted.
    spans: Counter[str]  # In characters. Where they share a token, the tags show only one.
    not_in_text: Counter[str]  # Strings, by type.


def run(fitted: Fitted, evidence: Evidence, level: float) -> Result:
    """Return the estimate for the evidence's tagger on its text."""
    estimator = fitted.estimator.for_size(evidence.text.n_tokens)
    measure = partial(_measure_whole, estimator, evidence.tagger)
    return _conclude(fitted, evidence, evidence.text.total(measure, "Estimating"), level)


def run_sliced(
    fitted: Fitted, evidence: Evidence, slicing: Slicing, level: float
) -> tuple[Result, dict[str, Result]]:
    """Return the estimate with its `slices`, and if those are runs, each one's result by name."""
    fitted = replace(fitted, estimator=fitted.estimator.for_size(min(slicing.sizes.values())))
    # The meter travels to the workers, and the text does not.
    meter = _SliceMeter(
        fitted, evidence.tagger, replace(slicing, text=Text([])), level, evidence.conventions.ignore
    )
    total: Any = None
    finished: dict[str, tuple[Slice, Result | None]] = {}
    pending: dict[str, Measured] = {}
    for whole, done, parts in slicing.text.map(meter, "Estimating"):
        total = whole if total is None else total + whole
        finished |= done
        for name, part in parts.items():
            pending[name] = pending[name] + part if name in pending else part
            if pending[name].tokens == slicing.sizes[name]:
                finished[name] = meter.finish(name, pending.pop(name))
    result = _conclude(fitted, evidence, total, level)
    runs = {
        n: replace(own, provenance=result.provenance) for n, (_, own) in finished.items() if own
    }
    rows = [finished[name][0] for name in slicing.sizes]
    return replace(result, sliced_by=slicing.field, slices=rows), runs


def _measure_whole(estimator: Estimator[Any], tagger: Tagger, batch: Corpus) -> Measured:
    return _measure(estimator, tagger, batch)[0]


def _measure(
    estimator: Estimator[Any], tagger: Tagger, batch: Corpus, slicing: Slicing | None = None
) -> tuple[Measured, Iterable[tuple[str, Measured]]]:
    """Tag a batch, and measure it and each of its slices."""
    tagging = tagger.run(batch)
    spans = list(zip(batch.offsets.tolist(), tagging.document_spans or (), strict=False))
    batch = uncut(batch, tagging.document_spans)
    names, groups = slicing.groups(batch) if slicing else ([], None)
    whole, parts = estimator.measure(batch, tagging, groups)
    census = partial(_census, batch, tagger.tags, tagging.best, spans)
    [total] = map(Measured, [whole], *census(Groups.of(batch.offsets)))
    return total, zip(names, map(Measured, parts, *census(groups)), strict=True) if groups else ()


def _census(
    batch: Corpus,
    tags: Sequence[str],
    best: Ints,
    spans: Iterable[tuple[int, Sequence[Span]]],
    groups: Groups,
) -> tuple[list[Any], ...]:
    """Return the other fields of `Measured` for each group. Each row of spans has a token."""
    owners = groups.of_token
    if is_entity_tagset(tags):
        found = entities(tags, best, batch.offsets)
        tags, best, owners = [t or "entity" for t in found.types], found.type, owners[found.start]
    counters: list[Counter[str]] = [Counter() for _ in range(groups.count)]
    cells = np.bincount(owners * len(tags) + best)
    for cell in np.flatnonzero(cells).tolist():
        counters[cell // len(tags)][tags[cell % len(tags)]] = int(cells[cell])
    is_capital = np.array([word[0].isupper() for word in batch.vocabulary])
    placed, strings = ([Counter[str]() for _ in range(groups.count)] for _ in range(2))
    for token, row in spans:
        group = groups.of_token[token]
        placed[group].update(span.label for span in row if span.is_in_text)
        strings[group].update(not_in_text([row]))
    return groups.sums(), groups.sums(None, is_capital[batch.word_ids]), counters, placed, strings


def _conclude(fitted: Fitted, evidence: Evidence, total: Measured, level: float) -> Result:
    result = fitted.estimator.conclude(total.statistics, level)
    result = _described(result, total, fitted, evidence.conventions.ignore)
    warnings = with_student_caveats(result, evidence.tagger, evidence.text)
    return replace(
        result, warnings=warnings, reason=fitted.reason, provenance=evidence.provenance()
    )


def _described(result: Result, total: Measured, fitted: Fitted, ignored: frozenset[str]) -> Result:
    counted = total.tags | total.spans
    composition = Composition(dict(sorted(counted.items())), total.capitalised)
    result = replace(result, composition=composition, dev=fitted.dev)
    if nested := total.spans - total.tags:
        result = _with_nested(result, nested)
    strings = Counter({type: n for type, n in total.not_in_text.items() if type not in ignored})
    placed = sum(n for type, n in counted.items() if type not in ignored)
    return _with_strings(result, strings, placed) if strings else result


def _with_nested(result: Result, nested: Counter[str]) -> Result:
    """A method sees one entity on each token. The others count as no better or worse."""
    rows = []
    for row in result.per_type:
        more, share = nested[row.name], 1 + nested[row.name] / max(row.predicted, 1)
        actual, correct = row.actual * share, row.correct * share
        rows.append(replace(row, predicted=row.predicted + more, actual=actual, correct=correct))
    message = (
        f"{nested.total():,} predicted spans overlap a longer one or share its word. An estimate "
        "works on tokens, and takes these to be as good as the others of their type."
    )
    warnings = [*result.warnings, Caveat("spans-nested", message, "ok")]
    return replace(result, per_type=rows, warnings=warnings)


def _with_strings(result: Result, strings: Counter[str], placed: int) -> Result:
    """A method sees only the entities that are in the text. The other strings are surely wrong."""
    metrics, count = dict(result.metrics), strings.total()
    if {"precision", "recall", "f1"} <= metrics.keys():
        precision, recall = metrics["precision"].value, metrics["recall"].value
        gold = placed * precision / recall if recall else placed
        for name, size in {"precision": placed, "f1": placed + gold}.items():
            metrics[name] = Metric(*(x * size / (size + count) for x in astuple(metrics[name])))
    rows = {row.name: row for row in result.per_type}
    for type in strings if rows else ():
        _, predicted, actual, right, _, recall, *_ = astuple(
            rows.get(type) or class_row(type, Counts())
        )
        rows[type] = class_row(
            type, Counts(0, 0, predicted + strings[type], right, actual, actual * recall)
        )
    result = replace(result, metrics=metrics, per_type=list(rows.values()))
    return result.with_not_in_text(count, placed + count)


@dataclass(frozen=True, eq=False)
class _SliceMeter:
    """Measures a batch, and finishes the slices that lie wholly in it."""

    fitted: Fitted
    tagger: Tagger
    slicing: Slicing
    level: float
    ignored: frozenset[str]

    def __call__(
        self, batch: Corpus
    ) -> tuple[Measured, dict[str, tuple[Slice, Result | None]], dict[str, Measured]]:
        estimator, finished, unfinished = self.fitted.estimator, {}, {}
        if self.slicing.are_runs:  # A run needs its costly words, which only a whole batch has.
            names, groups = self.slicing.groups(batch)
            pieces = [
                _measure_whole(estimator, self.tagger, batch.select(s)) for s in groups.members()
            ]
            whole, parts = reduce(operator.add, pieces), cast(Any, zip(names, pieces, strict=True))
        else:
            whole, parts = _measure(estimator, self.tagger, batch, self.slicing)
        for name, part in parts:
            if part.tokens == self.slicing.sizes[name]:
                finished[name] = self.finish(name, part)
            else:
                unfinished[name] = part
        return whole, finished, unfinished

    def finish(self, name: str, total: Measured) -> tuple[Slice, Result | None]:
        """Return a slice's row, and if it is a run, what a history keeps of it."""
        try:
            result, counts = self.fitted.estimator.conclude_slice(
                total.statistics, self.level, len(self.slicing.sizes)
            )
        except InputError:  # One slice that the method cannot handle must not stop the rest.
            return Slice(name, total.tokens, {}, "unreliable", ["no-estimate"]), None
        result = _described(result, total, self.fitted, self.ignored)
        result = replace(result, warnings=with_student_caveats(result, self.tagger))
        row = _row(name, total.tokens, result, counts or _counts(result))
        return row, replace(result, **_NO_TABLES) if self.slicing.are_runs else None


def _row(name: str, tokens: int, result: Result, counts: Counts) -> Slice:
    codes = [warning.code for warning in result.warnings]
    metrics = {name: metric for name, metric in result.metrics.items() if counts.measures(name)}
    is_tagging = result.headline == "accuracy"
    errors = counts.tokens - counts.correct if is_tagging else counts.entity_errors
    return Slice(name, tokens, metrics, result.trust, codes, max(0.0, float(errors)))


def _counts(result: Result) -> Counts:
    """Return the expected counts behind a result's shares."""
    share = {name: metric.value for name, metric in result.metrics.items()}
    tags = result.tokens, result.tokens * share["accuracy"]
    if "f1" not in share or result.composition is None:
        return Counts(*tags)
    predicted = sum(row.predicted for row in result.per_type)
    if not result.per_type:
        predicted = sum(result.composition.tags.values())
    right = predicted * share["precision"]
    gold = sum(row.actual for row in result.per_type) or right / (share["recall"] or 1)
    return Counts(*tags, predicted, right, gold, gold * share["recall"])
