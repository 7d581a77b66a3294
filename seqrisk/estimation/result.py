"""What `estimate` and `score` return. Field names are the JSON keys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, TypeAlias

from seqrisk._base.display import html_table, plain
from seqrisk._base.errors import InputError, require

Trust: TypeAlias = Literal["ok", "caution", "unreliable"]
TRUST_LEVELS: tuple[Trust, ...] = ("ok", "caution", "unreliable")
SCHEMA = 1
CLASS_METRICS = ("precision", "recall", "f1")
_NAMED_SLICES = 5


@dataclass(frozen=True, slots=True)
class Metric:
    """A value and its interval: a share from 0 to 1, or nats per token for `log_loss`."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class Caveat:
    """A reason for care: a stable code, words to act on, and the most trust that it allows."""

    code: str
    message: str
    trust: Trust = "caution"


@dataclass(frozen=True, slots=True)
class ClassRow:
    """One tag or entity type. In an estimate, `actual` and `correct` are expected counts.

    `intervals` has those of precision, recall and F1 that the evidence supports. No gate passes on
    the others.
    """

    name: str
    predicted: float
    actual: float
    correct: float
    precision: float
    recall: float
    f1: float
    intervals: Mapping[str, Metric] = field(default_factory=dict, kw_only=True)

    def measures(self, metric: str) -> bool:
        """Tell whether the metric is a share of anything: expected counts must round to 1."""
        return self.trials(metric) >= 0.5

    def trials(self, metric: str) -> float:
        sizes = {"precision": self.predicted, "recall": self.actual}
        return sizes.get(metric, self.predicted + self.actual)


@dataclass(frozen=True, slots=True)
class Confusion:
    """`counts[i][j]` tokens have the true tag `tags[i]` and the predicted tag `tags[j]`."""

    tags: Sequence[str]
    counts: Sequence[Sequence[float]]


@dataclass(frozen=True, slots=True)
class Doubt:
    """A likely mistake at `words[start:end]`, in its sentence or an excerpt of it."""

    words: Sequence[str]
    start: int
    end: int
    predicted: str
    suggested: str
    probability: float  # That it is a mistake.
    document: str | None = None  # Its id, where the words came from a text,
    start_char: int | None = None  # and the mistake's place in that text.
    end_char: int | None = None


@dataclass(frozen=True, slots=True)
class WordCost:
    """A word type, the errors expected on it, and its commonest confusion."""

    word: str
    count: int
    errors: float
    predicted: str
    suggested: str


@dataclass(frozen=True, slots=True)
class Disagreement:
    """A word that the panel's members tag differently, `count` times in just this way."""

    word: str
    count: int
    predicted: str
    members: Mapping[str, str]  # Each one's tag, by its name.


@dataclass(frozen=True, slots=True)
class Slice:
    """One file, document, chunk or value of a field, estimated on its own."""

    name: str
    tokens: int
    metrics: Mapping[str, Metric]
    trust: Trust
    warnings: Sequence[str]  # Their codes.
    expected_errors: float | None = None  # Wrong and missed entities, or else wrong tags.


@dataclass(frozen=True, slots=True)
class Review:
    """What is left after reading the documents in the order of their expected missed entities."""

    read: float  # The share of the documents.
    remaining: float  # The share of the missed entities that is in the others, by the labels,
    low: float  # and its interval.
    high: float


@dataclass(frozen=True, slots=True)
class Check:
    """How one rule of a gate came out."""

    rule: str  # As on the command line, such as "fail-under accuracy=0.9".
    passed: bool
    message: str


@dataclass(frozen=True, slots=True)
class Composition:
    """Counts that tell one run from another, and that hold none of the text's words."""

    tags: Mapping[str, int]  # How often each tag, or each entity type, was predicted.
    capitalised: int  # Tokens that start with a capital.


@dataclass(frozen=True, slots=True)
class Change:
    """A way in which a run that failed its gate differs from the recent ones."""

    code: str  # "tagger", "casing", "rate" or "costly-words"
    message: str


@dataclass(frozen=True, slots=True, repr=False)
class Result:
    """How good a tagger is on a text, and how far to trust that."""

    method: str
    tokens: int
    level: float
    interval: str  # What the bounds rest on.
    metrics: Mapping[str, Metric]  # accuracy, f1, precision, recall, log_loss: those that apply
    warnings: Sequence[Caveat] = ()
    reason: str = ""  # Why `auto` chose this method, or which labels were used.
    dev: Mapping[str, float] = field(default_factory=dict)  # The same metrics, measured on dev.
    per_tag: Sequence[ClassRow] = ()
    per_type: Sequence[ClassRow] = ()
    confusion: Confusion | None = None
    likely_errors: Sequence[Doubt] = ()
    likely_missed: Sequence[Doubt] = ()
    costly_words: Sequence[WordCost] = ()
    sliced_by: str = ""  # "chunk", or the name of a field.
    slices: Sequence[Slice] = ()  # In the order of the text.
    checks: Sequence[Check] = ()
    provenance: Mapping[str, Any] = field(default_factory=dict)
    diagnostics: Mapping[str, Any] = field(default_factory=dict)  # Free to change.
    composition: Composition | None = None
    changes: Sequence[Change] = ()
    disagreements: Sequence[Disagreement] = ()
    review: Sequence[Review] = ()
    not_in_text: float = 0.0  # The share of the predicted entities that are strings not in it.

    @property
    def trust(self) -> Trust:
        """The lowest trust that any warning allows."""
        levels: list[Trust] = ["ok", *(warning.trust for warning in self.warnings)]
        return max(levels, key=TRUST_LEVELS.index)

    @property
    def passed(self) -> bool:
        """Whether the gate, if there was one, let the result through."""
        return all(check.passed for check in self.checks)

    @property
    def headline(self) -> str:
        """The name of the metric that matters most: F1 for entities, otherwise accuracy."""
        return "f1" if "f1" in self.metrics else "accuracy"

    def with_not_in_text(self, count: int, predicted: float) -> "Result":
        """Record that so many of the predicted entities are strings that the text lacks."""
        if not count:
            return self
        message = (
            f"{count:,} of the {predicted:,.0f} predicted entities, or {count / predicted:.1%}, "
            "are strings that are not in the text. They count as wrong."
        )
        warnings = [*self.warnings, Caveat("not-in-text", message, "ok")]
        return replace(self, warnings=warnings, not_in_text=count / predicted)

    def shown(self, details: bool = False) -> dict[str, Metric]:
        """Return the metrics to show a person. An `unreliable` result has none.

        Token accuracy and log loss say little about entities, and count as details.
        """
        is_brief = self.headline == "f1" and not details
        metrics = {} if self.trust == "unreliable" else self.metrics
        return {name: m for name, m in metrics.items() if name in CLASS_METRICS or not is_brief}

    def shown_checks(self) -> list[Check]:
        """Return the checks to show a person. They name broken slices, which no history may do."""
        vetoes = [c for c in self.checks if not (c.passed or c.rule.startswith("fail-"))]
        if vetoes and self.trust == "unreliable":
            return vetoes  # The others quote its figures.
        broken = [row.name for row in self.slices if "tagger-broken" in row.warnings]
        names = ", ".join(broken[:_NAMED_SLICES]) + ", ..." * (len(broken) > _NAMED_SLICES)
        return [
            replace(c, message=f"{c.message[:-1]}: {names}") if c.rule == "tagger-broken" else c
            for c in self.checks
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints. Tables that the method does not give are left out."""
        given = {key: value for key, value in plain(self).items() if value or key in _ALWAYS}
        for table in given.keys() & {"likely_errors", "likely_missed", "slices"}:
            given[table] = [{k: v for k, v in r.items() if v is not None} for r in given[table]]
        for table in given.keys() & {"per_tag", "per_type"}:
            given[table] = [{k: v for k, v in r.items() if v != {}} for r in given[table]]
        verdict = {"passed": self.passed} if self.checks else {}
        return {"schema": SCHEMA, **given, "trust": self.trust, **verdict}

    def to_flat(self) -> dict[str, float]:
        """Return the figures for an experiment tracker: `f1`, `f1.low`, `PER:recall` and so on.

        The names are those that gates take. An entity tagger has types, and any other has tags.
        """
        flat = _flat(self.metrics, ".") | (
            {"not_in_text": self.not_in_text} if self.not_in_text else {}
        )
        for row in self.per_type if self.headline == "f1" else self.per_tag:
            values = {name: getattr(row, name) for name in CLASS_METRICS if row.measures(name)}
            flat |= {f"{row.name}:{k}": v for k, v in (values | _flat(row.intervals, ".")).items()}
        return {name: float(value) for name, value in flat.items()}

    def to_pandas(self, table: str = "metrics") -> Any:
        """Return a table as a data frame: "metrics", "per_tag", "confusion" or another field."""
        pandas = require("pandas", "pandas")
        if table == "metrics":
            frame = pandas.DataFrame.from_dict(plain(self.metrics), orient="index")
            return frame.assign(dev=pandas.Series(self.dev, dtype=float)).rename_axis("metric")
        if table == "confusion":
            tags, counts = plain(self.confusion).values() if self.confusion else ([], None)
            frame = pandas.DataFrame(counts, tags, tags)
            return frame.rename_axis(index="true", columns="predicted")
        if table not in _TABLES:
            names = ", ".join(["metrics", "confusion", *_TABLES])
            raise InputError(f"a result has no table {table!r}; choose from {names}.")
        if rows := getattr(self, table):
            return pandas.DataFrame([_cells(row) for row in rows])
        columns = [f.name for f in fields(_TABLES[table]) if f.name != "intervals"]
        return pandas.DataFrame(columns=["text", *columns] if _TABLES[table] is Doubt else columns)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Result":
        """Open what `to_dict` returned, in this or an earlier release."""
        try:
            if stored["schema"] > SCHEMA:
                raise InputError(f"the result has schema {stored['schema']}; upgrade seqrisk.")
            values = {f.name: stored[f.name] for f in fields(cls) if f.name in stored}
            values["metrics"] = _metrics(stored["metrics"])
            for key in _TABLES.keys() & stored.keys():
                values[key] = [_row(_TABLES[key], cells) for cells in stored[key]]
            if "confusion" in stored:
                values["confusion"] = Confusion(**stored["confusion"])
            if "composition" in stored:
                values["composition"] = Composition(**stored["composition"])
            return cls(**values)
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"this is not a seqrisk result ({error!r}).") from error

    def __str__(self) -> str:
        graded = f" for {name}" if (name := self.provenance.get("component")) else ""
        lines = [f"{self.method}{graded} on {self.tokens:,} tokens, trust: {self.trust}"]
        for name, metric in self.shown().items():
            bounds = f"{self.level:.0%} interval {metric.low:.3f} to {metric.high:.3f}"
            dev = f"; dev {self.dev[name]:.3f}" if name in self.dev else ""
            lines.append(f"  {name:<10}{metric.value:.3f}  ({bounds}{dev})")
        lines += [f"{warning.code}: {warning.message}" for warning in self.warnings]
        lines += [f"gate failed: {c.message}" for c in self.shown_checks() if not c.passed]
        lines += [f"changed: {change.message}" for change in self.changes]
        return "\n".join(lines)

    def __repr__(self) -> str:
        figures = "".join(f", {name}={metric.value:.3f}" for name, metric in self.shown().items())
        return f"<Result of {self.method} on {self.tokens:,} tokens{figures}, trust {self.trust}>"

    def _repr_html_(self) -> str:
        """Show the metrics and warnings in a notebook."""
        header = ["", "value", f"{self.level:.0%} interval", *["dev"] * bool(self.dev)]
        rows = (
            [name, f"{m.value:.3f}", f"{m.low:.3f} to {m.high:.3f}"]
            + [f"{self.dev[name]:.3f}" if name in self.dev else ""] * bool(self.dev)
            for name, m in self.shown().items()
        )
        title, *lines = str(self).split("\n")
        return html_table(title, header if self.shown() else (), rows, lines[len(self.shown()) :])


_ALWAYS = ("method", "tokens", "metrics", "warnings", "diagnostics")
_NESTED = {"metrics", "intervals"}  # The fields of a row that map names to a `Metric`.
_TABLES: dict[str, type] = {
    "warnings": Caveat,
    "per_tag": ClassRow,
    "per_type": ClassRow,
    "likely_errors": Doubt,
    "likely_missed": Doubt,
    "costly_words": WordCost,
    "checks": Check,
    "changes": Change,
    "disagreements": Disagreement,
    "slices": Slice,
    "review": Review,
}


def _metrics(stored: Mapping[str, Any]) -> dict[str, Metric]:
    return {name: Metric(**bounds) for name, bounds in stored.items()}


def _row(kind: type, cells: Mapping[str, Any]) -> Any:
    return kind(**{k: _metrics(v) if k in _NESTED else v for k, v in cells.items()})


def _flat(metrics: Mapping[str, Metric], mark: str) -> dict[str, float]:
    flat: dict[str, float] = {}
    for name, m in metrics.items():
        flat |= {name: m.value, f"{name}{mark}low": m.low, f"{name}{mark}high": m.high}
    return flat


def _cells(row: Any) -> dict[str, Any]:
    cells = {f.name: getattr(row, f.name) for f in fields(row)}
    if isinstance(row, Doubt):
        return {"text": " ".join(row.words[row.start : row.end]), **cells}
    for name in _NESTED & cells.keys():
        cells |= _flat(cells.pop(name), "_")
    return cells


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"the level must lie between 0 and 1, such as 0.9; it is {level}.")
