"""Entities and the tag schemes that encode them: IOB1, BIO, BIOES and BILOU.

One rule decodes them all, that of conlleval and seqeval's default mode: a stray `I-` opens an
entity, and a change of type or a sentence break closes one.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.ragged import token_rows
from seqrisk._base.types import Bools, Ints
from seqrisk.corpus.corpus import UNLABELLED, Corpus

Scheme: TypeAlias = Literal["iob1", "bio", "bioes", "bilou"]
SCHEMES: tuple[Scheme, ...] = get_args(Scheme)

_ENTITY_TAG = re.compile(r"([BIESLUM])(?:[-_](.+))?", re.DOTALL)
# The prefixes of an entity's first, inner, last and only token.
_PREFIXES = {"iob1": "BIIB", "bio": "BIIB", "bioes": "BIES", "bilou": "BILU"}


@dataclass(frozen=True, slots=True, eq=False)
class Entities:
    """E entities that do not overlap, in the order of the text."""

    start: Ints  # (E,) first token, counted over the whole batch
    end: Ints  # (E,) one past the last token
    type: Ints  # (E,) indices into `types`
    types: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.start)

    def select(self, chosen: Bools | Ints) -> "Entities":
        return Entities(self.start[chosen], self.end[chosen], self.type[chosen], self.types)

    def sentences(self, offsets: Ints) -> Ints:
        """Return (E,) the sentence of each entity."""
        return np.searchsorted(offsets, self.start, side="right") - 1

    def tolist(self) -> list[tuple[int, int, str]]:
        names = [self.types[i] for i in self.type.tolist()]
        return list(zip(self.start.tolist(), self.end.tolist(), names, strict=True))


@dataclass(frozen=True, slots=True, eq=False)
class Roles:
    """What each of K tags does in an entity. A last entry, like O, serves ids K and UNLABELLED."""

    types: tuple[str, ...]  # Sorted.
    type: Ints  # (K + 1,) indices into `types`, or -1 outside entities
    opens: Bools  # (K + 1,) always starts an entity: B, S, U
    closes: Bools  # (K + 1,) always ends one: E, L, S, U


def split_tag(tag: str) -> tuple[str, str]:
    """Return prefix and type: ("B", "PER") for B-PER, and ("O", "") for any tag of no entity."""
    match = _ENTITY_TAG.fullmatch(tag)
    return (match[1], match[2] or "") if match else ("O", "")


def join_tag(prefix: str, type: str) -> str:
    return f"{prefix}-{type}" if type else prefix


def is_entity_tagset(tagset: Sequence[str]) -> bool:
    """Tell whether every tag is O or a prefix with a type. Plain B, I and O also count."""
    parts = [split_tag(tag) for tag in tagset if tag != "O"]
    if not tagset or any(prefix == "O" for prefix, _ in parts):
        return False
    return all(type for _, type in parts) or {"B", "I"} <= set(tagset)


def entity_tags(tagset: Sequence[str]) -> Sequence[str]:
    """Return entity tags as they are, and O in place of each tag of any other tag set."""
    return tagset if is_entity_tagset(tagset) else ["O"] * len(tagset)


def scheme_of(tagset: Sequence[str]) -> Scheme | None:
    """Return the scheme that an entity tag set suggests, or None for any other tag set.

    IOB1 is told from BIO only by a type that has `I-` but no `B-`.
    """
    if not is_entity_tagset(tagset):
        return None
    parts = {split_tag(tag) for tag in tagset}
    prefixes = {prefix for prefix, _ in parts}
    if prefixes & {"L", "U"}:
        return "bilou"
    if prefixes & {"E", "S"}:
        return "bioes"
    unopened = any(prefix == "I" and ("B", type) not in parts for prefix, type in parts)
    return "iob1" if unopened else "bio"


def roles(tagset: Sequence[str]) -> Roles:
    parts = [*map(split_tag, tagset), ("O", "")]
    types = tuple(sorted({type for prefix, type in parts if prefix != "O"}))
    index = {type: i for i, type in enumerate(types)}
    return Roles(
        types,
        np.array([-1 if prefix == "O" else index[type] for prefix, type in parts]),
        np.array([prefix in "BSU" for prefix, _ in parts]),
        np.array([prefix in "ELSU" for prefix, _ in parts]),
    )


def entities(tagset: Sequence[str], tag_ids: Ints, offsets: Ints) -> Entities:
    """Decode (T,) indices into `tagset`, in any scheme. Unlabelled tokens are outside."""
    role = roles(tagset)
    type = role.type[tag_ids]
    breaks = np.ones(len(type) + 1, dtype=bool)  # [t]: no entity runs from token t - 1 into t
    breaks[1:-1] = (type[1:] != type[:-1]) | role.opens[tag_ids[1:]] | role.closes[tag_ids[:-1]]
    breaks[offsets] = True
    start = np.flatnonzero(breaks[:-1] & (type >= 0))
    end = np.flatnonzero(breaks[1:] & (type >= 0)) + 1
    return Entities(start, end, type[start], role.types)


def encode(found: Entities, offsets: Ints, scheme: Scheme = "bio") -> tuple[tuple[str, ...], Ints]:
    """Return the scheme's full tag set for these types, and (T,) indices into it."""
    if scheme not in SCHEMES:
        raise InputError(f"unknown tag scheme {scheme!r}; choose from {', '.join(SCHEMES)}.")
    prefixes = list(dict.fromkeys(_PREFIXES[scheme]))
    tagset = ("O", *(join_tag(prefix, type) for type in found.types for prefix in prefixes))
    first, inner, last, only = (prefixes.index(prefix) for prefix in _PREFIXES[scheme])
    base = 1 + found.type * len(prefixes)
    lengths = found.end - found.start
    bounds = np.column_stack([found.start, found.end]).ravel()

    tag_ids = np.zeros(offsets[-1], dtype=np.int32)
    tag_ids[token_rows(bounds, np.arange(0, len(bounds), 2))] = np.repeat(base + inner, lengths)
    tag_ids[found.end - 1] = base + last
    opening = base + np.where(lengths == 1, only, first)
    if scheme == "iob1":
        opening = np.where(_follows_its_type(found, offsets), opening, base + inner)
    tag_ids[found.start] = opening
    return tagset, tag_ids


def recode(corpus: Corpus, scheme: Scheme) -> Corpus:
    """Return the same entities in another scheme. The tag set keeps only the tags that occur."""
    if corpus.tag_ids is None or not is_entity_tagset(corpus.tagset):
        raise InputError(
            f"only entity tags such as B-PER have a scheme, and these tags are "
            f"{', '.join(corpus.tagset[:8]) or 'missing'}; leave the scheme out."
        )
    found = entities(corpus.tagset, corpus.tag_ids, corpus.offsets)
    tagset, tag_ids = encode(found, corpus.offsets, scheme)
    tag_ids[corpus.tag_ids == UNLABELLED] = UNLABELLED
    return corpus.with_tags(tagset, tag_ids).without_unused_tags()


def _follows_its_type(found: Entities, offsets: Ints) -> Bools:
    follows = np.zeros(len(found), dtype=bool)
    follows[1:] = (found.start[1:] == found.end[:-1]) & (found.type[1:] == found.type[:-1])
    return follows & ~np.isin(found.start, offsets)
