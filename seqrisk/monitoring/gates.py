"""Rules that turn a result into a pass or a failure."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from statistics import median
from typing import Literal, NamedTuple

from seqrisk._base.errors import InputError, option
from seqrisk.estimation.result import CLASS_METRICS, TRUST_LEVELS, Check, Metric, Result
from seqrisk.estimation.sampling import metric_names
from seqrisk.monitoring.history import Run, recent_runs

_SHARES = ("accuracy", "f1", "precision", "recall")
# Warnings of a text's form. It may always have been so, but it should not become so overnight.
_FORM = {"casing-differs", "tokenization-differs", "segmentation-differs"}
_LISTED = 30  # Types or tags.
_ROUNDING = 1e-12  # So that 0.93 - 0.9 is not a drop of more than 0.03.


class _Figure(NamedTuple):
    """What a name such as `PER:recall.low` stands for."""

    type: str  # An entity type or a tag; empty for the whole.
    metric: str
    is_low: bool

    @classmethod
    def parse(cls, name: str) -> "_Figure":
        type, _, metric = name.rpartition(":")
        return cls(type, metric.removesuffix(".low"), metric.endswith(".low"))

    def __str__(self) -> str:
        return f"{self.type} {self.metric}".strip()


@dataclass(frozen=True, slots=True, kw_only=True)
class Gate:
    """What a result must meet. An `unreliable` result passes no gate, whatever its numbers.

    Values are shares from 0 to 1, and are compared with the point estimate. The names in
    `fail_under` are `[TYPE:]METRIC[.low]`: `PER:recall.low` is one type's lower bound.
    """

    fail_under: Mapping[str, float] = field(default_factory=dict)  # The least of each metric.
    fail_drop: Mapping[str, float] = field(default_factory=dict)  # The most it may lie below dev.
    fail_change: Mapping[str, float] = field(default_factory=dict)  # Or below the recent runs.
    require_trust: Literal["ok", "caution"] | None = None

    def __post_init__(self) -> None:
        for name, value in self.fail_under.items():
            _check_rule("fail_under", name, value, allowed=0 <= value <= 1)
        for rule, limits in ("fail_drop", self.fail_drop), ("fail_change", self.fail_change):
            for name, value in limits.items():
                _check_rule(rule, name, value, allowed=0 <= value < 1)
        if self.require_trust not in ("ok", "caution", None):
            raise InputError(f"the trust to require is ok or caution, not {self.require_trust!r}.")

    def check_applies(
        self, metrics: Collection[str], has_dev: bool, has_history: bool = False
    ) -> None:
        """Refuse rules that a result with these metrics could not answer."""
        whole = {f.metric for f in map(_Figure.parse, self.fail_under) if not f.type}
        if absent := {*whole, *self.fail_drop, *self.fail_change} - set(metrics):
            usable = ", ".join(name for name in _SHARES if name in metrics)
            raise InputError(
                f"cannot gate on {min(absent)}: this tagger and method give only {usable}."
            )
        if self.fail_drop and not has_dev:
            raise InputError(
                f"{option('fail_drop')} compares with the score on dev, "
                f"so it needs {option('dev')}."
            )
        if self.fail_change and not has_history:
            raise InputError("a gate on change compares with earlier runs, so it needs a history.")

    def apply(
        self, result: Result, history: Sequence[Run] | None = None, time: datetime | None = None
    ) -> Result:
        """Return the result with its `checks`, from which `passed` follows.

        Args:
            history: for `fail_change`, the runs from `read_history`.
            time: when the text was seen; later runs do not count. By default, now.
        """
        has_dev = all(name in result.dev for name in self.fail_drop)
        tags = result.confusion.tags if result.method == "score" and result.confusion else ()
        self.check_applies(
            {*result.metrics, *(metric_names(tags) if tags else ())}, has_dev, history is not None
        )
        recent = recent_runs(history or (), result.method, time)
        return replace(result, checks=tuple(self._checks(result, recent)))

    def vetoes(self, result: Result) -> Iterator[Check]:
        """Yield the failures that no figure makes up for. A gate without rules has none."""
        if self == Gate():
            return
        broken = sum("tagger-broken" in row.warnings for row in result.slices)
        if result.trust == "unreliable":
            yield _trust(result, self.require_trust or "caution")
        elif broken:  # A history keeps this message, so `Result.shown_checks` adds the names.
            message = f"the tagger looks broken on {broken:,} of {len(result.slices):,} slices."
            yield Check("tagger-broken", False, message)

    def _checks(self, result: Result, recent: Sequence[Run]) -> Iterator[Check]:
        if absent := set(self.fail_change) - set(result.metrics):
            yield Check(min(absent), False, f"{min(absent)} has no entities to measure.")
            return
        for name, least in self.fail_under.items():
            yield _floor(name, result, least)
        for name, most in self.fail_drop.items():
            yield _drop(name, result.metrics[name].value, result.dev[name], most)
        for name, most in self.fail_change.items():
            yield _change(name, result.metrics[name].value, recent, most)
        if self.fail_change and recent:
            usual = {warning.code for run in recent for warning in run.result.warnings}
            for code in sorted(_FORM & {warning.code for warning in result.warnings} - usual):
                message = f"the warning {code} is new; no recent passing run had it."
                yield Check(f"fail-change {code}", False, message)
        if self.require_trust and result.trust != "unreliable":
            yield _trust(result, self.require_trust)
        yield from self.vetoes(result)


def _check_rule(rule: str, name: str, value: float, allowed: bool) -> None:
    figure = _Figure.parse(name) if rule == "fail_under" else _Figure("", name, False)
    choices = CLASS_METRICS if figure.type else _SHARES
    if figure.metric not in choices:
        raise InputError(f"{option(rule)} cannot take {name!r}; choose from {', '.join(choices)}.")
    if not allowed:
        example = value / 100 if 1 <= value < 100 else 0.9 if rule == "fail_under" else 0.05
        raise InputError(
            f"{option(rule)} {name}={value:g} is out of range: give a share between 0 and 1, "
            f"such as {name}={example:g}."
        )


def _floor(name: str, result: Result, least: float) -> Check:
    rule, figure = f"fail-under {name}={least:g}", _Figure.parse(name)
    if (metric := _supported(figure, result)) is None:
        return Check(rule, False, _unsupported(figure, result))
    value = metric.low if figure.is_low else metric.value
    passed = value >= least - _ROUNDING
    subject = f"the lower end of {figure}" if figure.is_low else figure
    message = (
        f"{subject} is {value:.2%}, which is {'at least' if passed else 'under'} {100 * least:g}%."
    )
    if passed and metric.low < least - _ROUNDING:
        message += f" Its interval reaches down to {metric.low:.2%}; {name}.low gates on that."
    return Check(rule, passed, message)


def _supported(figure: _Figure, result: Result) -> Metric | None:
    if not figure.type:
        return result.metrics.get(figure.metric)
    rows = {row.name: row for row in (*result.per_tag, *result.per_type)}
    # An extractor's types keep its own letter case, which the user may not know.
    alike = [name for name in rows if name.casefold() == figure.type.casefold()]
    row = rows.get(alike[0] if len(alike) == 1 else figure.type)
    return row.intervals.get(figure.metric) if row and row.measures(figure.metric) else None


def _unsupported(figure: _Figure, result: Result) -> str:
    names = [row.name for row in result.per_type or result.per_tag]
    if not figure.type:
        return f"{figure} has no entities to measure."
    if not names:
        return f"{figure} is not known: this result has no figures by type or tag."
    if figure.type in names:
        return f"{figure} is not known: too little in this text or its labels bears on it."
    return f"{figure} is not known: there are figures only for {' '.join(names[:_LISTED])}."


def _drop(name: str, value: float, dev: float, most: float) -> Check:
    passed = dev - value <= most + _ROUNDING
    message = f"{name} is {_points(value, dev)} dev; it may drop by {100 * most:g}."
    return Check(f"fail-drop {name}={most:g}", passed, message)


def _change(name: str, value: float, recent: Sequence[Run], most: float) -> Check:
    rule = f"fail-change {name}={most:g}"
    earlier = [run.result.metrics[name].value for run in recent if name in run.result.metrics]
    if not earlier:
        cause = "the history has no earlier passing run by this method"
        return Check(rule, True, f"{name} has nothing to compare with yet: {cause}.")
    usual = median(earlier)
    runs = f"the median of {len(earlier)} recent passing run{'s' * (len(earlier) > 1)}"
    change = f"{_points(value, usual)} {usual:.2%}, {runs}"
    message = f"{name} is {change}; it may fall by {100 * most:g}."
    return Check(rule, usual - value <= most + _ROUNDING, message)


def _points(value: float, other: float) -> str:
    return f"{100 * abs(other - value):.2f} points {'below' if value < other else 'above'}"


def _trust(result: Result, least: Literal["ok", "caution"]) -> Check:
    passed = TRUST_LEVELS.index(result.trust) <= TRUST_LEVELS.index(least)
    needed = "ok" if least == "ok" else "ok or caution"
    return Check(f"require-trust {least}", passed, f"trust is {result.trust}; it must be {needed}.")
