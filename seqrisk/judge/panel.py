"""A panel of taggers, pooled into one posterior, and how it is stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from msgspec import Struct

from seqrisk._base.archive import Archive
from seqrisk._base.display import plain
from seqrisk._base.errors import InputError, option
from seqrisk._base.types import Floats
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.estimation.confidences import Output
from seqrisk.judge.pooling import Opinion, logs, pool, translated
from seqrisk.taggers.encoder.model import EncoderTagger
from seqrisk.taggers.protocol import Member, PlainTagging, Tagger, distribution
from seqrisk.taggers.window import WindowTagger


@dataclass(frozen=True, slots=True, eq=False)
class External(Member):
    """It speaks in the panel's tags. A file keeps only its name and fingerprint."""

    tags: tuple[str, ...]
    name: str
    fingerprint: str
    tagger: Tagger | None = None
    kind: ClassVar[str] = "external"

    @classmethod
    def from_archive(cls, archive: Archive) -> "External":
        """It comes back without its tagger, which `Panel.joined_by` supplies."""
        header = archive.header
        return cls(tuple(header["tags"]), str(header["name"]), str(header["fingerprint"]))

    def to_archive(self) -> Archive:
        return Archive({"name": self.name, "fingerprint": self.fingerprint}, {})

    def run(self, batch: Corpus) -> PlainTagging:
        if self.tagger is None:
            raise InputError(f"this panel includes {self.name}; name it with {option('judges')}.")
        own, tagging = self.tagger.tags, self.tagger.run(batch)
        given, floor = Opinion.of(tagging, Output(own, tagging.best, batch.offsets, Conventions()))
        scores = translated(given, own, self.tags, batch.offsets) + floor
        return PlainTagging(scores.argmax(axis=1), scores / scores.sum(axis=1, keepdims=True))


_KINDS: dict[str, type[Member]] = {
    member.kind: member for member in (WindowTagger, EncoderTagger, External)
}


class _StoredMember(Struct):
    kind: str
    weight: float
    state: Mapping[str, Any]


class _StoredPanel(Struct):
    tags: tuple[str, ...]
    members: list[_StoredMember]


@dataclass(frozen=True, slots=True, eq=False)
class Panel:
    """Members may have any tags. One that lacks a tag of the panel speaks against it."""

    tags: tuple[str, ...]
    members: Sequence[Member]
    weights: Sequence[float]

    @classmethod
    def from_archive(cls, archive: Archive) -> "Panel":
        stored, members = archive.header_as(_StoredPanel), []
        for n, member in enumerate(stored.members):
            if member.kind not in _KINDS:
                raise InputError(
                    f"its panel has a member of the unknown kind {member.kind!r}; upgrade seqrisk."
                )
            state = archive.part({"tags": stored.tags, **member.state}, f"member{n}.")
            members.append(_KINDS[member.kind].from_archive(state))
        return cls(stored.tags, members, [member.weight for member in stored.members])

    def to_archive(self) -> Archive:
        stored = _StoredPanel(self.tags, [])
        arrays: dict[str, Any] = {}
        for n, (member, weight) in enumerate(zip(self.members, self.weights, strict=True)):
            part = member.to_archive()
            stored.members.append(_StoredMember(member.kind, weight, part.header))
            arrays |= {f"member{n}.{name}": array for name, array in part.arrays.items()}
        return Archive(plain(stored), arrays)

    @property
    def lexical(self) -> WindowTagger:
        """The member that knows the labelled text's words."""
        return next(member for member in self.members if isinstance(member, WindowTagger))

    @property
    def fingerprint(self) -> str:
        members = [member.fingerprint for member in self.members]
        header = {"tags": self.tags, "members": members, "weights": list(self.weights)}
        return Archive(header, {}).digest()

    @property
    def names(self) -> list[str]:
        """What users call each member."""
        return [member.name for member in self.members]

    @property
    def encoder(self) -> str | None:
        return next((m.name for m in self.members if isinstance(m, EncoderTagger)), None)

    def joined_by(self, taggers: Mapping[str, Tagger]) -> "Panel":
        """Return a stored panel with the taggers of its external members, which must be these."""
        wanted = [member for member in self.members if isinstance(member, External)]
        pairs = zip(wanted, taggers.values(), strict=True)
        if len(wanted) != len(taggers) or not all(
            t.has_fingerprint(m.fingerprint) for m, t in pairs
        ):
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

    def beside(self, tagger: Tagger) -> "Panel":
        return replace(self, members=[member.beside(tagger) for member in self.members])

    def with_target_counts(self, text: Corpus) -> "Panel":
        """Return the panel whose members have read this text in place of any earlier one."""
        members = [member.with_target_counts(text) for member in self.members]
        return replace(self, members=members)

    def predict_proba(self, batch: Corpus) -> Floats:
        """Return (T, K) the pooled posterior."""
        return self.pooled(self.members_proba(batch))

    def members_proba(self, batch: Corpus) -> list[Floats]:
        return [self.proba_of(member, batch) for member in self.members]

    def proba_of(self, member: Member, batch: Corpus) -> Floats:
        return distribution(member.run(batch), member.tags, self.tags)

    def pooled(self, by_member: Sequence[Floats]) -> Floats:
        if list(self.weights) == [1]:
            return by_member[0]
        return pool([logs(member) for member in by_member], self.weights)
