"""How tags are compared when a tagger and a corpus follow different conventions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias, get_args

import numpy as np

from seqrisk._base.errors import InputError, option, warn
from seqrisk._base.interning import intern
from seqrisk._base.types import Bools, Ints
from seqrisk.corpus import schemes
from seqrisk.corpus.alignment import spans_of
from seqrisk.corpus.corpus import UNLABELLED, Corpus
from seqrisk.corpus.document import SentenceSpans
from seqrisk.corpus.schemes import (
    OUTSIDE,
    Entities,
    is_entity_tagset,
    join_tag,
    split_tag,
    split_tags,
)

# exact: the same bounds and type. overlap: the same type, and anything in common. cover: a true
# entity lies wholly in predicted spans, and a predicted one overlaps a true one, of any type.
Match: TypeAlias = Literal["exact", "overlap", "cover"]
MATCHES: tuple[Match, ...] = get_args(Match)

_LISTED_CHARACTERS = 140
_OTHER_TYPES = "*"
_TELLING_ENTITY_TOKENS = 50  # In fewer, a type may be absent by chance.


@dataclass(frozen=True, slots=True)
class Conventions:
    """`tag_map` is applied to the tagger and to all labels before any method sees them."""

    tag_map: Mapping[str, str] = field(default_factory=dict)  # Tags or entity types; also to O.
    ignore: frozenset[str] = frozenset()  # Tokens with these tags do not count.
    match: Match = "exact"  # When a predicted entity is right, and a true one found.

    def __post_init__(self) -> None:
        if self.match not in MATCHES:
            raise InputError(f"match must be 'exact', 'overlap' or 'cover', not {self.match!r}.")
        if not all(isinstance(tag, str) and tag for pair in self.tag_map.items() for tag in pair):
            raise InputError("a tag map goes from tag to tag, as in {'MISC': 'O', 'GPE': 'LOC'}.")

    def rename(self, tag: str) -> str:
        """Map one tag. An entry for the whole tag comes before one for its entity type.

        The entry `*` is for the entity types that the map names on neither side.
        """
        return self._renamed([tag])[0]

    def map_tagset(self, tagset: Sequence[str]) -> tuple[tuple[str, ...], Ints]:
        """Return a tagger's mapped tags, of which some may have merged, and (K,) each one's id."""
        names, table = intern(self._renamed(tagset))
        if schemes.may_mean_entities(names):
            warn(
                f"entities are not scored, as {_listed(names)} are not all entity tags. If they "
                f"should be, use {option('tag_map')} to make them like B-PER or PER, beside O."
            )
        elif "0" in names and is_entity_tagset(names):
            warn(
                f"the tagger has the tag 0, a zero. If it means O, put 0=O in {option('tag_map')}."
            )
        return tuple(names), table

    def map_corpus(self, corpus: Corpus, tagger_tags: Sequence[str] = ()) -> Corpus:
        """Map the corpus's tags, having written its entities as the tagger would."""
        if corpus.tag_ids is None:
            return corpus
        if corpus.spans is not None:
            mapped = self.map_corpus(replace(corpus, spans=None), tagger_tags)
            return replace(mapped, spans=self.map_spans(spans_of(corpus), tagger_tags))
        if not is_entity_tagset(tagger_tags):  # The map may give LABEL_1 its meaning.
            tagger_tags = self._renamed(tagger_tags)
        scheme = schemes.scheme_of(tagger_tags)
        if scheme and is_entity_tagset(corpus.tagset):
            votes = schemes.scheme_votes(corpus.tagset, corpus.tag_ids, corpus.offsets)
            own, known = ({p for p, _ in split_tags(t)} for t in (corpus.tagset, tagger_tags))
            # In the tagger's own scheme, even ill-formed tags are compared as they are written.
            if votes[scheme] < max(votes.values()) or not own <= {*known, "O"}:
                corpus = schemes.recode(corpus, scheme)
            names = self._renamed(_spelt_like(corpus.tagset, tagger_tags))
            names = _spelt_like(names, self._renamed(tagger_tags))
        else:
            names = self._renamed(corpus.tagset)
        if tuple(names) == corpus.tagset:
            return corpus
        tagset, table = intern(names)
        return corpus.with_tags(tagset, np.append(table, UNLABELLED)[corpus.tags_in(corpus.tagset)])

    def map_spans(self, spans: SentenceSpans, tagger_tags: Sequence[str] = ()) -> SentenceSpans:
        """Map the spans' types as `map_corpus` maps tags. Those mapped to O are dropped."""
        labels = list(dict.fromkeys(span.label for row in spans for span in row))
        if not is_entity_tagset(tagger_tags):
            tagger_tags = self._renamed(tagger_tags)
        names = _spelt_like(["O", *(join_tag("B", label) for label in labels)], tagger_tags)
        names = _spelt_like(self._renamed(names), self._renamed(tagger_tags))
        types = {
            label: type
            for label, (prefix, type) in zip(labels, split_tags(names)[1:], strict=True)
            if prefix != "O"
        }
        return [[s._replace(label=types[s.label]) for s in r if s.label in types] for r in spans]

    def ignored(self, tagset: Sequence[str]) -> Bools:
        """Return (K,) whether each tag, or its entity type, is ignored."""
        if not self.ignore:
            return np.zeros(len(tagset), bool)
        ignored = [tag in self.ignore or split_tag(tag)[1] in self.ignore for tag in tagset]
        return np.array(ignored, dtype=bool)

    def kept(self, found: Entities) -> Entities:
        """Drop the entities of ignored types."""
        kept = np.array([type not in self.ignore for type in found.types], dtype=bool)
        return found.select(kept[found.type])

    def check(self, tagger_tags: Sequence[str], gold: Corpus, name: str = "the labels") -> None:
        """Warn of gold tags that the tagger lacks; refuse labels of another tag set altogether.

        Both have been through the tag map. Entity tags are compared by type, and O is no evidence
        of agreement. Other tag sets count as different when most tokens have a tag that is lacking,
        since Penn and Universal tags, say, share SYM.
        """
        ids = gold.tags_in(gold.tagset)
        counts = np.bincount(ids[ids != UNLABELLED], minlength=len(gold.tagset))
        counts[self.ignored(gold.tagset)] = 0
        used = {tag: int(n) for tag, n in zip(gold.tagset, counts, strict=True) if n}
        if is_entity_tagset(tagger_tags) and is_entity_tagset(gold.tagset):
            types = set(schemes.roles(tagger_tags).types)
            type_of = dict(zip(gold.tagset, (t for _, t in split_tags(gold.tagset)), strict=True))
            inside = {tag: type_of[tag] for tag in used if tag not in OUTSIDE}
            lacking = [t for t in inside if inside[t] not in types and t not in tagger_tags]
            different = bool(types) and len(lacking) == len(inside)
            is_telling = sum(used[tag] for tag in inside) >= _TELLING_ENTITY_TOKENS
            unused = types - set(inside.values()) - self.ignore if is_telling else ()
        else:
            unused = ()
            lacking = [tag for tag in used if tag not in tagger_tags]
            different = 2 * sum(used[tag] for tag in lacking) > counts.sum()
        if lacking and different:
            raise InputError(
                f"the tagger and {name} use different tags. Tagger: {_listed(tagger_tags)}. "
                f"Labels: {_listed(list(used))}. Choose another column with {option('column')}, "
                f"or map one set onto the other with {option('tag_map')}."
            )
        if lacking:
            warn(
                f"the tagger never predicts {_listed(lacking)}, found on "
                f"{sum(used[tag] for tag in lacking):,} of {counts.sum():,} tokens in {name}. They "
                f"count as errors; {option('tag_map')} or {option('ignore_tags')} changes that."
            )
        if unused:
            warn(
                f"the tagger's entity types {_listed(list(unused))} never occur in {name}, so they "
                f"count as errors. In {option('tag_map')}, {min(unused)}=O drops one, and '*=O' "
                "all but those that the map names."
            )
        self._warn_of_slips({*tagger_tags, *gold.tagset}, name)

    def _renamed(self, tagset: Sequence[str]) -> list[str]:
        """Entity tags keep their spelling, such as B_PER, and their prefix: PER=I-PER is a type."""
        named = {*self.tag_map.values(), *(split_tag(tag)[1] for tag in self.tag_map.values())}
        names = []
        for tag, (_, type) in zip(tagset, split_tags(tagset), strict=True):
            new = self.tag_map.get(tag, tag)
            if type and tag not in self.tag_map:
                other = type if type in named else self.tag_map.get(_OTHER_TYPES, type)
                new = self.tag_map.get(type, other)
                if new not in OUTSIDE:
                    new = schemes.respelt(
                        tag, "type", new if new == type else split_tag(new)[1] or new
                    )
            names.append("o" if type and new == "O" and "o" in tagset else new)
        return names

    def _warn_of_slips(self, tags: set[str], name: str) -> None:
        """A map may list tags that do not occur, but hardly one that occurs in another case."""
        known = tags | {split_tag(tag)[1] for tag in tags}
        spelling = {tag.casefold(): tag for tag in sorted(known - set(self.tag_map.values()))}
        for old in sorted(self.tag_map.keys() - known):
            if old.casefold() in spelling:
                meant = spelling[old.casefold()]
                warn(f"{option('tag_map')} names {old}, but the tag is spelt {meant}.")
        if unknown := self.ignore - known:
            warn(
                f"{option('ignore_tags')} names {_listed(list(unknown))}, which neither the tagger "
                f"nor {name} have. Give each tag or type by itself, as spelt after any tag map."
            )


def _spelt_like(tagset: Sequence[str], own: Sequence[str]) -> list[str]:
    """Give entity tags the spelling of the tagger's `own`: M-PER for I-PER, or per-b for B-PER."""
    spelling = {
        parts: tag
        for tag, parts in zip(own, split_tags(own), strict=True)
        if parts[0] != "O" or tag in OUTSIDE
    }
    types = {type.casefold(): type for _, type in spelling}
    names = []
    for tag, (prefix, type) in zip(tagset, split_tags(tagset), strict=True):
        if tag not in own and (prefix != "O" or tag in OUTSIDE):
            known = types.get(type.casefold(), type)
            tag = spelling.get(
                (prefix, known), schemes.respelt(tag, "type", known) if type else tag
            )
        names.append(tag)
    return names


def _listed(tags: Sequence[str]) -> str:
    tags = sorted(tags)
    shown = 1 + int(np.searchsorted(np.cumsum([len(tag) + 1 for tag in tags]), _LISTED_CHARACTERS))
    return " ".join(tags[:shown]) + f" and {len(tags) - shown:,} more" * (len(tags) > shown)
