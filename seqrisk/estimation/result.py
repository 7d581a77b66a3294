"""What `estimate` and `score` return. Field names are the JSON keys."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

Trust: TypeAlias = Literal["ok", "caution", "unreliable"]
TRUST_LEVELS: tuple[Trust, ...] = ("ok", "caution", "unreliable")
SCHEMA = 1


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
    """One tag or entity type. Without labels, `actual` and `correct` are expected counts."""

    name: str
    predicted: float
    actual: float
    correct: float
    precision: float
    recall: float
    f1: float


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


@dataclass(frozen=True, slots=True)
class WordCost:
    """A word type, the errors expected on it, and its commonest confusion."""

    word: str
    count: int
    errors: float
    predicted: str
    suggested: str


@dataclass(frozen=True, slots=True)
class Result:
    """How good a tagger is on a text, and how far to trust that."""

    method: str
    tokens: int
    level: float
    interval: str  # What the bounds rest on.
    metrics: Mapping[str, Metric]  # accuracy, f1, precision, recall, log_loss: those that apply
    warnings: Sequence[Caveat] = ()
    reason: str = ""  # Why `auto` chose this method.
    dev: Mapping[str, float] = field(default_factory=dict)  # The same metrics, measured on dev.
    per_tag: Sequence[ClassRow] = ()
    per_type: Sequence[ClassRow] = ()
    confusion: Confusion | None = None
    likely_errors: Sequence[Doubt] = ()
    likely_missed: Sequence[Doubt] = ()
    costly_words: Sequence[WordCost] = ()
    provenance: Mapping[str, Any] = field(default_factory=dict)
    diagnostics: Mapping[str, Any] = field(default_factory=dict)  # Free to change.

    @property
    def trust(self) -> Trust:
        return least_trust(warning.trust for warning in self.warnings)

    @property
    def headline(self) -> str:
        """The name of the metric that matters most: F1 for entities, otherwise accuracy."""
        return "f1" if "f1" in self.metrics else "accuracy"


def least_trust(levels: Iterable[Trust]) -> Trust:
    return max(levels, key=TRUST_LEVELS.index, default=TRUST_LEVELS[0])
