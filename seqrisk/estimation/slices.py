"""Estimate each file, document, chunk or value of a field with one fitted estimator.

A first pass counts every slice's tokens. In the second, a slice is reduced to a few
figures as soon as its last token has been measured, so only unfinished slices take memory.
"""

import operator
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple, cast

import numpy as np

from seqrisk._base.additive import Additive
from seqrisk._base.errors import InputError
from seqrisk._base.groups import Groups
from seqrisk._base.naming import option
from seqrisk.corpus.alignment import uncut
from seqrisk.corpus.corpus import Corpus, intern
from seqrisk.corpus.metrics import Counts
from seqrisk.corpus.text import Text
from seqrisk.estimation.composition import Census
from seqrisk.estimation.fitted import Fitted, Measured
from seqrisk.estimation.method import SlicingEstimator
from seqrisk.estimation.result import Result, Slice
from seqrisk.taggers.protocol import Tagger

MAX_SLICES = 5_000_000  # Each takes about a kilobyte.
_CHUNK, _NO_VALUE = "chunk", "(none)"
_NO_TABLES: dict[str, Any] = {"confusion": None, "diagnostics": {}}
_NO_TABLES |= dict.fromkeys(("per_tag", "per_type", "likely_errors", "likely_missed"), ())


@dataclass(frozen=True, slots=True, eq=False)
class Slicing:
    """A text, the field that divides it, and the tokens that each value has."""

    text: Text
    field: str
    sizes: Mapping[str, int]  # In order of first appearance.

    @classmethod
    def by_field(cls, text: Text, field: str) -> "Slicing":
        sizes: Counter[str] = Counter()
        known: dict[str, None] = {}
        for found, fields in text.map(partial(_survey, field), "Finding slices"):
            sizes.update(found)
            known |= dict.fromkeys(fields)
            if len(sizes) > MAX_SLICES:
                raise InputError(
                    f"{option('by', field)} gives more than the limit of {MAX_SLICES:,} slices; "
                    f"choose another field, or use {option('chunk')}."
                )
        if field not in known:
            listed = f"its fields are {', '.join(list(known)[:20])}" if known else "it has none"
            raise InputError(f"the text has no field {field!r} to slice by; {listed}.")
        return cls(text, field, sizes)

    @classmethod
    def by_chunk(cls, text: Text, tokens: int) -> "Slicing":
        if tokens < 1:
            raise InputError(f"a chunk needs at least one token, not {tokens}.")
        if (least := -(-text.summary().tokens // MAX_SLICES)) > tokens:
            raise InputError(
                f"{option('chunk')} {tokens} gives more than the limit of {MAX_SLICES:,} slices; "
                f"for this text, give at least {least}."
            )
        return cls.by_field(replace(text, shards=[partial(_chunked, text, tokens)]), _CHUNK)

    def estimate(
        self, fitted: Fitted, tagger: Tagger, level: float, as_runs: bool = False
    ) -> tuple[Result, dict[str, Result]]:
        """Return the whole text's result, with its `slices`.

        If they are to count `as_runs`, also return for each, by name, what a history keeps.
        """
        # A run needs its costly words, and so the statistics of a whole text.
        kind = _AtOnce if isinstance(fitted.estimator, SlicingEstimator) and not as_runs else _Meter
        meter = kind(fitted, tagger, self.field, self.sizes, level, as_runs)
        total: Any = None
        found: dict[str, _Finished] = {}
        pending: dict[str, _Part] = {}
        for batch, finished, unfinished in self.text.map(meter, "Estimating"):
            total = batch if total is None else total + batch
            found |= finished
            for name, part in unfinished.items():
                pending[name] = pending[name] + part if name in pending else part
                if pending[name].tokens == self.sizes[name]:
                    found[name] = meter.finish(name, pending.pop(name))
        whole = fitted.conclude(total, tagger, self.text, level)
        rows = [found[name].row for name in self.sizes]
        runs = {n: replace(f.run, provenance=whole.provenance) for n, f in found.items() if f.run}
        return replace(whole, sliced_by=self.field, slices=rows), runs


@dataclass(frozen=True, slots=True, eq=False)
class _Part(Additive):
    tokens: int
    statistics: Any


class _Finished(NamedTuple):
    row: Slice
    run: Result | None = None


@dataclass(frozen=True, eq=False)
class _Meter:
    """Measures each slice of a batch as a text of its own."""

    fitted: Fitted
    tagger: Tagger
    field: str
    sizes: Mapping[str, int]
    level: float
    as_runs: bool

    def __call__(self, batch: Corpus) -> tuple[Measured, dict[str, _Finished], dict[str, _Part]]:
        """Return a batch's statistics, the figures of slices wholly in it, and parts of others."""
        finished, unfinished = {}, {}

        def take(name: str, part: _Part) -> None:
            if part.tokens == self.sizes[name]:
                finished[name] = self.finish(name, part)
            else:
                unfinished[name] = part

        return self._measure(batch, take), finished, unfinished

    def finish(self, name: str, part: _Part) -> _Finished:
        try:
            result, counts = self._conclude(part.statistics)
        except InputError:  # One slice that the method cannot handle must not stop the rest.
            return _Finished(Slice(name, part.tokens, {}, "unreliable", ["no-estimate"]))
        run = replace(result, dev=self.fitted.dev, **_NO_TABLES) if self.as_runs else None
        return _Finished(_row(name, part.tokens, result, counts), run)

    def _measure(self, batch: Corpus, take: Callable[[str, _Part], None]) -> Measured:
        """Hand over each slice's part as it is measured, and return the batch's statistics."""
        names, ids = intern(_values(batch, self.field))
        pieces = np.split(np.argsort(ids, kind="stable"), np.bincount(ids).cumsum()[:-1])

        def measured(name: str, piece: Corpus) -> Measured:
            take(name, _Part(piece.n_tokens, statistics := self.fitted.measure(self.tagger, piece)))
            return statistics

        return reduce(operator.add, map(measured, names, map(batch.select, pieces)))

    def _conclude(self, statistics: Any) -> tuple[Result, Counts]:
        result = self.fitted.figures(statistics, self.tagger, self.level)
        return result, _counts(result)


class _AtOnce(_Meter):
    """Measures all the slices of a batch together, for a `SlicingEstimator`."""

    def _measure(self, batch: Corpus, take: Callable[[str, _Part], None]) -> Measured:
        tagging = self.tagger.run(batch)
        batch = uncut(batch, tagging.document_spans)
        names, ids = intern(_values(batch, self.field))
        groups = Groups.of(batch.offsets, ids)
        statistics, measured = self._estimator.measure_slices(batch, tagging, groups)
        for name, part in zip(names, map(_Part, groups.sums(), measured), strict=True):
            take(name, part)
        return Measured(statistics, Census.of(batch, self.tagger.tags, tagging.best))

    def _conclude(self, statistics: Any) -> tuple[Result, Counts]:
        return self._estimator.conclude_slice(statistics, self.level)

    @property
    def _estimator(self) -> SlicingEstimator:
        return cast(SlicingEstimator, self.fitted.estimator)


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


def _values(batch: Corpus, field: str) -> Sequence[str]:
    return [str(value) or _NO_VALUE for value in batch.fields.get(field, [""] * len(batch))]


def _survey(field: str, batch: Corpus) -> tuple[dict[str, int], list[str]]:
    names, ids = intern(_values(batch, field))
    tokens = np.bincount(ids, batch.lengths).astype(int).tolist()
    return dict(zip(names, tokens, strict=True)), list(batch.fields)


def _chunked(text: Text, tokens: int) -> Iterator[Corpus]:
    """Number the chunks from 1. A sentence belongs to the chunk in which it starts."""
    before = 0
    for batch in text.batches():
        numbers = (before + batch.offsets[:-1]) // tokens + 1
        yield replace(batch, fields={**batch.fields, _CHUNK: list(map(str, numbers.tolist()))})
        before += batch.n_tokens
