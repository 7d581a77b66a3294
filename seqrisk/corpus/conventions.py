"""How tags are compared when a tagger and a corpus follow different conventions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from seqrisk._base.errors import InputError, warn
from seqrisk._base.types import Bools, Ints
from seqrisk.corpus.corpus import UNLABELLED, Corpus, intern
from seqrisk.corpus.schemes import (
    Entities,
    is_entity_tagset,
    join_tag,
    recode,
    scheme_of,
    split_tag,
)

_LISTED_TAGS = 20
_OTHER_TYPES = "*"
_TELLING_ENTITY_TOKENS = 50  # In fewer, a type may be absent by chance.


@dataclass(frozen=True, slots=True)
class Conventions:
    """`tag_map` is applied to the tagger and to all labels before any method sees them."""

    tag_map: Mapping[str, str] = field(default_factory=dict)  # Tags or entity types; also to O.
    ignore: frozenset[str] = frozenset()  # Tokens with these tags do not count.
    match: Literal["exact", "overlap"] = "exact"  # When a predicted entity is right.

    def __post_init__(self) -> None:
        if self.match not in ("exact", "overlap"):
            raise InputError(f"match must be 'exact' or 'overlap', not {self.match!r}.")
        if not all(isinstance(tag, str) and tag for pair in self.tag_map.items() for tag in pair):
            raise InputError("a tag map goes from tag to tag, as in {'MISC': 'O', 'GPE': 'LOC'}.")

    def rename(self, tag: str) -> str:
        """Map one tag. An entry for the whole tag comes before one for its entity type.

        The entry `*` is for the entity types that the map names on neither side.
        """
        prefix, type = split_tag(tag)
        if tag in self.tag_map or not type:
            return self.tag_map.get(tag, tag)
        otherwise = type if type in self.tag_map.values() else self.tag_map.get(_OTHER_TYPES, type)
        new_type = self.tag_map.get(type, otherwise)
        if new_type == type:  # Its spelling, such as B_PER, stays too.
            return tag
        return "O" if new_type == "O" else join_tag(prefix, new_type)

    def map_tagset(self, tagset: Sequence[str]) -> tuple[tuple[str, ...], Ints]:
        """Return the mapped tag set, in which tags may have merged, and (K,) each tag's new id."""
        names, table = intern(map(self.rename, tagset))
        return tuple(names), table

    def map_corpus(self, corpus: Corpus, tagger_tags: Sequence[str] = ()) -> Corpus:
        """Map the corpus's tags, having put its entities into the scheme of `tagger_tags`."""
        scheme = scheme_of(tagger_tags)
        if scheme and is_entity_tagset(corpus.tagset):
            recoded = recode(corpus, scheme)
            known = {*tagger_tags, *map(self.rename, corpus.tagset), *corpus.tagset}
            # A tagger's unusual spelling, such as B_PER or M-PER, is better kept than corrected.
            if scheme != scheme_of(corpus.tagset) or known.issuperset(recoded.tagset):
                corpus = recoded
        if corpus.tag_ids is None or not self.tag_map:
            return corpus
        tagset, table = self.map_tagset(corpus.tagset)
        return corpus.with_tags(tagset, np.append(table, UNLABELLED)[corpus.tag_ids])

    def ignored(self, tagset: Sequence[str]) -> Bools:
        """Return (K,) whether each tag, or its entity type, is ignored."""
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
            types = {split_tag(tag)[1] for tag in tagger_tags if tag != "O"}
            lacking = [tag for tag in used if tag != "O" and split_tag(tag)[1] not in types]
            different = set(lacking) == set(used) - {"O"}
            is_telling = counts.sum() - used.get("O", 0) >= _TELLING_ENTITY_TOKENS
            unused = types - {split_tag(tag)[1] for tag in used} - self.ignore if is_telling else ()
        else:
            unused = ()
            lacking = [tag for tag in used if tag not in tagger_tags]
            different = 2 * sum(used[tag] for tag in lacking) > counts.sum()
        if lacking and different:
            raise InputError(
                f"the tagger and {name} use different tags. Tagger: {_listed(tagger_tags)}. "
                f"Labels: {_listed(list(used))}. Choose another column with --column, or map one "
                "set onto the other with --tag-map."
            )
        if lacking:
            warn(
                f"the tagger never predicts {_listed(lacking)}, found on "
                f"{sum(used[tag] for tag in lacking):,} of {counts.sum():,} tokens in {name}. They "
                "count as errors; --tag-map or --ignore-tag changes that."
            )
        if unused:
            warn(
                f"the tagger's entity types {_listed(list(unused))} never occur in {name}, so they "
                f"count as errors. --tag-map {min(unused)}=O drops one, and '*=O' all but those "
                "that the map names."
            )
        self._warn_of_slips({*tagger_tags, *gold.tagset}, name)

    def _warn_of_slips(self, tags: set[str], name: str) -> None:
        """A map may list tags that do not occur, but hardly one that occurs in another case."""
        known = tags | {split_tag(tag)[1] for tag in tags}
        spelling = {tag.casefold(): tag for tag in sorted(known - set(self.tag_map.values()))}
        for old in sorted(self.tag_map.keys() - known):
            if old.casefold() in spelling:
                warn(f"--tag-map names {old}, but the tag is spelt {spelling[old.casefold()]}.")
        if unknown := self.ignore - known:
            warn(
                f"--ignore-tag names {_listed(list(unknown))}, which neither the tagger nor {name} "
                "have. It takes one tag or type each time, as spelt after any --tag-map."
            )


def _listed(tags: Sequence[str]) -> str:
    more = f" and {len(tags) - _LISTED_TAGS:,} more" if len(tags) > _LISTED_TAGS else ""
    return " ".join(sorted(tags)[:_LISTED_TAGS]) + more
