"""A document's text as it was given, and spans of its characters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias


@dataclass(frozen=True, slots=True, eq=False)
class Document:
    """One row of the input. Its sentences share this object, and it holds no labels."""

    text: str
    fields: Mapping[str, Any] = field(default_factory=dict)  # The row's other values, as they came.
    is_raw: bool = True  # Otherwise it came with its words.


class Span(NamedTuple):
    """`text[start:end]` has this label."""

    start: int
    end: int
    label: str
    score: float | None = None  # The probability that it is right.


SentenceSpans: TypeAlias = Sequence[Sequence[Span]]
"""For each sentence the spans that start in it, in order, with offsets into its document."""
