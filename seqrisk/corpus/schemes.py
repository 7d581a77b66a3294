"""Entities and the tag schemes that encode them: IOB1, BIO, BIOES and BILOU.

One rule decodes them all: a stray `I-` opens an entity, and a change of type or a sentence break
closes one. `M-` is `I-`, and so is no prefix at all. A prefix may be in lower case, or a suffix.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, TypeAlias, get_args

import numpy as np

from seqrisk._base.arrays import token_rows
from seqrisk._base.errors import InputError
from seqrisk._base.types import Bools, Ints
from seqrisk.corpus.checks import MAX_TAGS
from seqrisk.corpus.corpus import UNLABELLED, Corpus

Scheme: TypeAlias = Literal["iob1", "bio", "bioes", "bilou"]
SCHEMES: tuple[Scheme, ...] = get_args(Scheme)

OUTSIDE = ("O", "o")
UNIVERSAL_TAGS = {"ADJ", "ADV", "INTJ", "NOUN", "PROPN", "VERB", "PUNCT", "SYM", "X"}
UNIVERSAL_TAGS |= {"ADP", "AUX", "CCONJ", "DET", "NUM", "PART", "PRON", "SCONJ"}

_PREFIXED = re.compile(r"(?ais)(?P<prefix>[BIESLUM])(?:[-_:](?P<type>.+))?")
_SUFFIXED = re.compile(r"(?ais)(?P<type>.+)[-_](?P<prefix>[BIESLUM])")
# What models list for padding, word pieces and a sentence's ends.
_SPECIAL = re.compile(r"X|\[.*\]|<.*>|_*(?:PAD|pad|UNK|CLS|SEP|MASK|IGNORE|IGN)_*|-100")
_BARE_TYPE = re.compile(r"(?=.*[^\W\d_]).{2,}")
_PARTS_OF_SPEECH = {"noun", "verb", "punct", "nn", "nns", "nnp", "vb", "vbd", "n", "v"}
_OTHER_OUTSIDES = {"0", "none", "out", "outside"}
_USUAL_TYPES = {"per", "person", "org", "gpe", "location", "organization"}
# The prefixes of an entity's first, inner, last and only token.
PREFIXES = {"iob1": "BIIB", "bio": "BIIB", "bioes": "BIES", "bilou": "BILU"}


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

    def inside(self, n_tokens: int) -> Bools:
        """Return (T,) which tokens lie in an entity."""
        opened, closed = (np.bincount(at, minlength=n_tokens + 1) for at in (self.start, self.end))
        return np.cumsum(opened - closed)[:-1] > 0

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


class Observed(tuple[str, ...]):
    """A tagger's tags, with the scheme that its output follows. The tags alone can mislead."""

    scheme: Scheme

    @classmethod
    def of(cls, tagset: Sequence[str], votes: Counter[Scheme], usual: Scheme = "bio") -> "Observed":
        observed = cls(tagset)
        observed.scheme = max(SCHEMES, key=lambda s: (votes[s], s == usual, s == "bio"))
        return observed


def split_tag(tag: str) -> tuple[str, str]:
    """Return prefix and type: ("B", "PER") for B-PER, and ("O", "") for a tag without a prefix."""
    match = _marked(tag)
    return (match["prefix"].upper().replace("M", "I"), match["type"] or "") if match else ("O", "")


def split_tags(tagset: Sequence[str]) -> list[tuple[str, str]]:
    """Split each tag. Only in an entity tag set is a tag such as PER inside an entity."""
    has_entities = is_entity_tagset(tagset)
    return [("I", tag) if has_entities and _is_bare(tag) else split_tag(tag) for tag in tagset]


def join_tag(prefix: str, type: str) -> str:
    return f"{prefix}-{type}" if type else prefix


def bio_tags(types: Iterable[str]) -> tuple[str, ...]:
    return ("O", *(join_tag(prefix, type) for type in types for prefix in "BI"))


def respelt(tag: str, part: Literal["prefix", "type"], new: str) -> str:
    """Replace a part of an entity tag, keeping its style: PER-b with the type LOC is LOC-b."""
    if not (match := _marked(tag)):
        return new if part == "type" else join_tag(new, tag)
    new = new.lower() if part == "prefix" and match[part].islower() else new
    return tag[: match.start(part)] + new + tag[match.end(part) :]


def is_entity_tagset(tagset: Sequence[str]) -> bool:
    """Tell whether most tags have a prefix and a type, or are types beside O, or are plain B, I."""
    return _is_entity_tagset(tuple(tagset))


@lru_cache(maxsize=64)
def _is_entity_tagset(tagset: tuple[str, ...]) -> bool:
    has_outside = any(tag in tagset for tag in OUTSIDE)
    tags = {tag for tag in tagset if tag not in OUTSIDE and not _SPECIAL.fullmatch(tag)}
    if not tags:
        return has_outside and set(tagset) <= set(OUTSIDE)
    prefixes = {split_tag(tag)[0] for tag in tags}
    typed = {tag for tag in tags if split_tag(tag)[1]}
    if 2 * len(typed) > len(tags):
        return has_outside or "B" in prefixes or all(re.match("[BIESLUM][-_]", t) for t in typed)
    if "O" not in prefixes and "B" in prefixes and prefixes & {"I", "E"}:
        return True
    named = len(typed) + sum(map(_is_bare, tags))
    return has_outside and 2 * named >= len(tags) and not _has_any(tags, _PARTS_OF_SPEECH)


def may_mean_entities(tagset: Sequence[str]) -> bool:
    """Tell whether tags that are not taken for entity tags look as if they were meant to be."""
    is_marked = any(re.match(r"[BI]-\w\w", tag) for tag in tagset)
    has_outside = "O" in tagset or _has_any(tagset, _OTHER_OUTSIDES)
    looks_so = is_marked or (has_outside and not _has_any(tagset, _PARTS_OF_SPEECH))
    return (looks_so or _has_any(tagset, _USUAL_TYPES)) and not is_entity_tagset(tagset)


def entity_tags(tagset: Sequence[str]) -> Sequence[str]:
    """Return entity tags as they are, and O in place of each tag of any other tag set."""
    return tagset if is_entity_tagset(tagset) else ["O"] * len(tagset)


def scheme_of(tagset: Sequence[str]) -> Scheme | None:
    """Return the scheme that an entity tag set suggests, or None for any other tag set.

    Unless it was observed, IOB1 is told from BIO by a type that has `I-` but no `B-`.
    """
    if not is_entity_tagset(tagset):
        return None
    if isinstance(tagset, Observed):
        return tagset.scheme
    parts = set(split_tags(tagset))
    tags = Counter(prefix for prefix, _ in parts)
    bioes, bilou, others = tags["E"] + tags["S"], tags["L"] + tags["U"], tags["B"] + tags["I"]
    if max(bioes, bilou) >= max(1, min(others, max(2, others / 2))):  # More than a stray one.
        return "bilou" if bilou > bioes else "bioes"
    opened, inner = ({type for prefix, type in parts if prefix == wanted} for wanted in "BI")
    return "iob1" if opened < inner else "bio"


def scheme_votes(tagset: Sequence[str], tag_ids: Ints, offsets: Ints) -> Counter[Scheme]:
    """Count, for each scheme, the entities that start and end as it would write them."""
    found = entities(tagset, tag_ids, offsets)
    prefixes = np.array([prefix for prefix, _ in split_tags(tagset)], dtype="U1")
    opening, closing = prefixes[tag_ids[found.start]], prefixes[tag_ids[found.end - 1]]
    is_single, votes = found.end - found.start == 1, Counter[Scheme]()
    for scheme in SCHEMES:
        first, inner, last, only = tuple(PREFIXES[scheme])
        expected = np.where(is_single, only, first)
        if scheme == "iob1":
            expected = np.where(_follows_its_type(found, offsets), expected, inner)
        votes[scheme] = int(np.sum((opening == expected) & (is_single | (closing == last))))
    return votes


def roles(tagset: Sequence[str]) -> Roles:
    parts = [*split_tags(tagset), ("O", "")]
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
    prefixes = list(dict.fromkeys(PREFIXES[scheme]))
    tagset = ("O", *(join_tag(prefix, type) for type in found.types for prefix in prefixes))
    first, inner, last, only = (prefixes.index(prefix) for prefix in PREFIXES[scheme])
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


@lru_cache(maxsize=2 * MAX_TAGS)
def _marked(tag: str) -> re.Match[str] | None:
    return _PREFIXED.fullmatch(tag) or _SUFFIXED.fullmatch(tag)


def _is_bare(tag: str) -> bool:
    return bool(_BARE_TYPE.fullmatch(tag)) and not _marked(tag) and not _SPECIAL.fullmatch(tag)


def _has_any(tags: Iterable[str], names: set[str]) -> bool:
    return not names.isdisjoint(map(str.casefold, tags))


def _follows_its_type(found: Entities, offsets: Ints) -> Bools:
    follows = np.zeros(len(found), dtype=bool)
    follows[1:] = (found.start[1:] == found.end[:-1]) & (found.type[1:] == found.type[:-1])
    return follows & ~np.isin(found.start, offsets)
