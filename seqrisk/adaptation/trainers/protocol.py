"""What adaptation knows about a student."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Protocol, TypeAlias, TypeVar

from seqrisk._base.errors import InputError
from seqrisk._base.files import check_output
from seqrisk._base.types import FilePath
from seqrisk.adaptation.report import Report
from seqrisk.adaptation.soft_labels import SoftLabels
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.posterior import OUTSIDE_FACTOR
from seqrisk.taggers.mapped import mapped
from seqrisk.taggers.protocol import Tagger

MOST_TOKENS = 300_000  # A longer text is sampled.

TrainEpoch: TypeAlias = Callable[[], Tagger]  # Trains further, and returns a copy of the student.


class Adapted(Protocol):
    """What `adapt` returns. Saving leaves the report out."""

    @property
    def report(self) -> Report: ...

    def save(self, path: FilePath) -> None: ...


class Trainer(ABC):
    """Trains one kind of student on soft labels. The original is never changed."""

    into = "same"  # As users ask for it.
    original: Tagger | None = None  # What the student starts from; None for a new model.
    epochs = 1  # The most checkpoints that a training gives.
    outside_factor = OUTSIDE_FACTOR  # On the teacher's probability of O.
    target_type: type = float  # Of the soft labels. One that reads only the best tags takes bool.

    @property
    def retrains(self) -> str:
        """The original's `kind`, or nothing for a new model."""
        return self.original.kind if self.original else ""

    @property
    def most_tokens(self) -> int:
        """How much of the new text it learns."""
        return MOST_TOKENS

    @abstractmethod
    def old_tokens(self, new_tokens: int) -> int:
        """Return how much of the old domain's labelled text it goes over beside the new text."""

    def check_output(self, path: Path) -> None:
        """Refuse, before any long work, a place that cannot take the student."""
        if path.suffix == ".crfsuite":
            raise InputError("a .crfsuite file holds only a CRF; choose another extension.")
        check_output(path)

    @abstractmethod
    def start(self, texts: Sequence[SoftLabels], evidence: Evidence) -> TrainEpoch:
        """Prepare to learn these texts, which are in the student's own tags."""

    def in_mapped_tags(self, student: Tagger, evidence: Evidence) -> Tagger:
        """Return the student in the evidence's tags, which a new model has from the start."""
        return mapped(student, evidence.conventions) if self.original else student

    def extent(self, epoch: int) -> str:
        """Say how much of the training a student has had, if not all."""
        return "" if epoch == self.epochs else f"{epoch / self.epochs:.0%} of the training"

    def smaller_steps(self, student: Any) -> list[tuple[Tagger, str]]:
        """Return any models between the student and the original, each with its extent."""
        return []

    @abstractmethod
    def finish(self, student: Any, lineage: Mapping[str, Any], report: Report) -> Adapted:
        """Return a checkpoint, or the original, with its lineage and its report."""


@dataclass(frozen=True, eq=False, repr=False)
class Reported:
    report: Report = field(kw_only=True)


R = TypeVar("R", bound=Reported)


def recast(model: Any, kind: type[R], **changed: Any) -> R:
    """Return the model as its subclass with a report."""
    return kind(**{f.name: getattr(model, f.name) for f in fields(model)} | changed)
