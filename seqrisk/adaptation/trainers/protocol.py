"""What adaptation knows about a student."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from seqrisk._base.types import FilePath
from seqrisk.adaptation.report import Report
from seqrisk.adaptation.soft_labels import SoftLabels
from seqrisk.estimation.method import Evidence
from seqrisk.taggers.protocol import Tagger

MOST_TOKENS = 300_000  # A longer text is sampled.


class Candidate(NamedTuple):
    """A student at one point of its training. Going on does not change it."""

    tagger: Tagger
    extent: str = ""  # How much of the full training it has had, if not all.

    @classmethod
    def after(cls, tagger: Tagger, done: int, passes: int) -> "Candidate":
        return cls(tagger, "" if done == passes else f"{done / passes:.0%} of the training")


class Adapted(Protocol):
    """What `adapt` returns. Saving leaves the report out."""

    @property
    def report(self) -> Report: ...

    def save(self, path: FilePath) -> None: ...


class Trainable(Protocol):
    """A model that learns from soft labels. The original is never changed."""

    @property
    def original(self) -> Tagger | None:
        """What the student starts from and would replace; None if it is a new model."""

    @property
    def most_tokens(self) -> int:
        """Of the new text."""

    def old_tokens(self, new_tokens: int) -> int:
        """Return how much of the old domain's labelled text it goes over beside the new text."""

    def check_output(self, path: Path) -> None:
        """Refuse, before any long work, a place that cannot take the student."""

    def candidates(self, texts: Sequence[SoftLabels], evidence: Evidence) -> Iterator[Candidate]:
        """Learn texts in the student's own tags, no further than the caller iterates."""

    def finished(self, student: Any, lineage: Mapping[str, Any], report: Report) -> Adapted:
        """Take a candidate's tagger, or the original."""


@dataclass(frozen=True, eq=False, repr=False)
class Reported:
    report: Report = field(kw_only=True)


R = TypeVar("R", bound=Reported)


def recast(model: Any, kind: type[R], **changed: Any) -> R:
    """Return the model as its subclass with a report."""
    return kind(**{f.name: getattr(model, f.name) for f in fields(model)} | changed)
