"""The one signature behind every method: fit once, measure each batch, conclude from the sum."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

import numpy as np

from seqrisk._base.archive import Archive
from seqrisk._base.arrays import Groups
from seqrisk._base.version import __version__
from seqrisk.corpus.alignment import not_in_text
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.metrics import Counts
from seqrisk.corpus.text import Text, tokens_for
from seqrisk.estimation.posterior import Posterior
from seqrisk.estimation.result import Caveat, Result
from seqrisk.estimation.sampling import SentenceSums, measured, metric_names, sentence_rows
from seqrisk.taggers.mapped import unmapped
from seqrisk.taggers.protocol import Tagger, Tagging

if TYPE_CHECKING:
    from seqrisk.taggers.encoder.frozen import Encoder

S = TypeVar("S")  # An estimator's statistics. They add with `+`, and do not grow with the text.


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
    own_layers: bool = True  # Without an encoder, a transformer's own layers may serve as one.
    layers: "Encoder | None" = None  # Those layers, once the judge has taken them.
    may_split: bool = True  # Some of train may be kept from the judge, to calibrate it on a twin.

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
        if (sums := self.dev_sums) is None:
            return {}
        if self.tagger.runs_foreign_code:  # Its strings that are not in the text count as wrong.
            spans = (tagging.document_spans for _, tagging in self.dev_batches())
            wrong = sum(not_in_text(own, self.conventions.ignore).total() for own in spans)
            sums = replace(
                sums, total=sums.total + sentence_rows(Counts(predicted=wrong), np.ones(1, int))[0]
            )
        return sums.values(metric_names(self.tagger.tags))

    def feature_caveats(self) -> list[Caveat]:
        """Warn of a CRF that is given other features than it was trained on."""
        model = unmapped(self.tagger)
        found = model.feature_mismatch(next(self.text.batches()), self.train)
        if not found and self.dev is not None:
            found = model.feature_mismatch(self.dev)
        return [Caveat("features-differ", found)] if found else []

    def provenance(self) -> dict[str, Any]:
        """Return what a result needs to be traced and repeated."""
        found = {"model": self.tagger.fingerprint, "input": self.text.summary().digest}
        if component := unmapped(self.tagger).component:
            found["component"] = component
        return {"version": __version__, **found, "seed": self.seed}


class Estimator(ABC, Generic[S]):
    """A fitted method. It is immutable and picklable, and holds neither tagger nor text."""

    @abstractmethod
    def measure(
        self, batch: Corpus, tagging: Tagging, groups: Groups | None = None
    ) -> tuple[S, Iterable[S]]:
        """Return the statistics of the batch, and those of each of its groups."""

    @abstractmethod
    def conclude(self, total: S, level: float) -> Result:
        """Turn the sum of all batches' statistics, or of one group's, into a result."""

    @abstractmethod
    def to_archive(self) -> Archive:
        """Return what serves a later text. The header's `kind` is a key of `methods.STORED`."""

    @property
    def dev_score(self) -> Mapping[str, float]:
        """The tagger's score on a text that the method took as dev, though it was not named so."""
        return {}

    def posterior(self, batch: Corpus, tagging: Tagging) -> Posterior | None:
        """Return its belief about each token, if that is better than the tagger's own."""
        return None

    def for_text(self, evidence: Evidence) -> "Estimator[S]":
        """Return an estimator that came from an archive, ready for this text and these judges."""
        return self

    def for_size(self, tokens: int) -> "Estimator[S]":
        """Return one that may save work by sampling, since no sum will be of fewer tokens."""
        return self

    def conclude_slice(self, total: S, level: float, among: int) -> tuple[Result, Counts | None]:
        """Return the result of one among so many groups, and its expected counts if known."""
        return self.conclude(total, level), None


@dataclass(frozen=True, slots=True, eq=False)
class Fitted:
    """An estimator, with what each of its results repeats."""

    estimator: Estimator[Any]
    reason: str  # Why `auto` chose it.
    dev: Mapping[str, float]  # The tagger's score there.
