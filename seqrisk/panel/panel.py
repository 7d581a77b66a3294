"""A panel of taggers, which is a tagger itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

from seqrisk._base.archive import Archive
from seqrisk._base.errors import InputError
from seqrisk._base.naming import option
from seqrisk._base.types import Floats, Ints
from seqrisk.corpus.corpus import Corpus
from seqrisk.panel.decoding import best_valid_tags
from seqrisk.panel.external import External
from seqrisk.panel.pooling import distribution, logs, pool
from seqrisk.taggers.encoder.model import EncoderTagger
from seqrisk.taggers.protocol import Tagger


@runtime_checkable
class Reader(Protocol):
    """A member that learns from unlabelled text."""

    def having_read(self, text: Corpus) -> Tagger: ...


@dataclass(frozen=True, eq=False)
class PooledTagging:
    tags: tuple[str, ...]
    probabilities: Floats
    offsets: Ints
    votes: Sequence[Ints] = ()  # (T,) each member's likeliest tags
    chain: None = None
    spans: None = None
    document_spans: None = None

    @cached_property
    def best(self) -> Ints:
        return best_valid_tags(self.tags, self.probabilities, self.offsets)


@dataclass(frozen=True, slots=True, eq=False)
class Panel:
    """Members may have any tags. One that lacks a tag of the panel speaks against it."""

    tags: tuple[str, ...]
    members: Sequence[Tagger]
    weights: Sequence[float]

    @property
    def fingerprint(self) -> str:
        members = [member.fingerprint for member in self.members]
        header = {"tags": self.tags, "members": members, "weights": list(self.weights)}
        return Archive(header, {}).digest()

    @property
    def lineage(self) -> Mapping[str, Any]:
        return {}

    @property
    def names(self) -> list[str]:
        """What users call each member."""
        return [getattr(member, "name", "lexical") for member in self.members]

    @property
    def encoder(self) -> str | None:
        return next((m.name for m in self.members if isinstance(m, EncoderTagger)), None)

    def joined_by(self, taggers: Mapping[str, Tagger]) -> "Panel":
        """Return a stored panel with the taggers of its external members, which must be these."""
        wanted = [member for member in self.members if isinstance(member, External)]
        if [m.fingerprint for m in wanted] != [tagger.fingerprint for tagger in taggers.values()]:
            saved = ", ".join(member.name for member in wanted) or "nothing"
            raise InputError(
                f"the estimator was saved with {saved} as {option('judges')}. Give the same, "
                "unchanged and in that order, or save a new estimator."
            )
        given = iter(taggers.values())
        members = [
            replace(m, tagger=next(given)) if isinstance(m, External) else m for m in self.members
        ]
        return replace(self, members=members)

    def having_read(self, text: Corpus) -> "Panel":
        """Return the panel whose members have read this text in place of any earlier one."""
        members = [m.having_read(text) if isinstance(m, Reader) else m for m in self.members]
        return replace(self, members=members)

    def run(self, batch: Corpus) -> PooledTagging:
        given = [distribution(m.run(batch), m.tags, self.tags) for m in self.members]
        votes = [member.argmax(axis=1) for member in given]
        pooled = given[0] if list(self.weights) == [1] else pool([*map(logs, given)], self.weights)
        return PooledTagging(self.tags, pooled, batch.offsets, votes)
