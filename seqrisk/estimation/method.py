"""The one signature behind every method: fit once, measure each batch, conclude from the sum."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any, Literal, Protocol, Self, TypeVar, runtime_checkable

from seqrisk._base.groups import Groups
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.metrics import Counts
from seqrisk.corpus.text import Text, tokens_for
from seqrisk.estimation.result import Result
from seqrisk.estimation.sampling import SentenceSums, measured, metric_names
from seqrisk.taggers.protocol import Tagger, Tagging


@dataclass(frozen=True, eq=False)
class Evidence:
    """All that a method may learn from. A method's module has `fit(evidence) -> Estimator`."""

    tagger: Tagger
    text: Text  # The new text. Its batches never carry tags.
    train: Corpus | None = None
    dev: Corpus | None = None
    conventions: Conventions = field(default_factory=Conventions)
    encoder: str | None = None
    seed: int = 0
    states: int | Literal["auto"] | None = None  # Of the tensor method.
    judges: Mapping[str, Tagger] = field(default_factory=dict)  # Further members, by name.

    @cached_property
    def dev_tagging(self) -> Tagging | None:
        return None if self.dev is None else self.tagger.run(self.dev.without_tags())

    @cached_property
    def dev_sums(self) -> SentenceSums | None:
        tags, batches = self.tagger.tags, self.dev_batches()
        sums = [measured(batch, tags, tagging, self.conventions) for batch, tagging in batches]
        return reduce(operator.add, sums) if sums else None

    def dev_batches(self) -> Iterator[tuple[Corpus, Tagging]]:
        """Yield dev with the tagger's output. It comes whole unless there are many tags."""
        tokens = tokens_for(len(self.tagger.tags))
        for batch in () if self.dev is None else self.dev.batches(tokens):
            kept = self.dev_tagging if batch is self.dev else None
            yield batch, kept or self.tagger.run(batch.without_tags())

    @property
    def dev_score(self) -> dict[str, float]:
        """The metrics measured on dev, if there is one."""
        sums = self.dev_sums
        return {} if sums is None else sums.values(metric_names(self.tagger.tags))


class Statistics(Protocol):
    """What one batch contributes. Its size does not grow with the text."""

    def __add__(self, other: Self) -> Self: ...


S = TypeVar("S", bound=Statistics)


class Estimator(Protocol[S]):
    """A fitted method. It is immutable and picklable, and holds neither tagger nor text."""

    def measure(self, batch: Corpus, tagging: Tagging) -> S: ...

    def conclude(self, total: S, level: float) -> Result: ...


@runtime_checkable
class SlicingEstimator(Protocol):
    """One that measures all of a batch's slices in one go. Others are given each by itself."""

    def measure_slices(
        self, batch: Corpus, tagging: Tagging, groups: Groups
    ) -> tuple[Any, Sequence[Any]]:
        """Return what `measure` does, and each group's own, smaller statistics."""

    def conclude_slice(self, total: Any, level: float) -> tuple[Result, Counts]:
        """Return metrics and warnings without tables, and the expected counts behind them."""
