"""Turn what people typed into tags, or say which answers are not tags."""

import difflib
import unicodedata
from collections.abc import Sequence

from seqrisk._base.errors import InputError
from seqrisk._base.naming import option
from seqrisk.corpus.schemes import is_entity_tagset, join_tag, split_tag
from seqrisk.estimation.method import Evidence
from seqrisk.labelling.codes import Answer

_NO_ANSWER = ("", "_", "?")
_LISTED_ANSWERS, _LISTED_TAGS = 5, 60


def tags_meant(
    answers: Sequence[Answer], evidence: Evidence, other_tags: Sequence[str]
) -> dict[str, str]:
    """Map each distinct answer to a tag, after the tag map, or to "" if it is no answer."""
    known = _known(evidence, other_tags)
    meant = {typed: _meant(typed, known, evidence) for typed in {answer.tag for answer in answers}}
    if unknown := [answer for answer in answers if meant[answer.tag] is None]:
        raise InputError(_complaint(unknown, evidence.tagger.tags))
    return {typed: tag or "" for typed, tag in meant.items()}


def label_names(evidence: Evidence, other_tags: Sequence[str] = ()) -> list[str]:
    """Return the tags of the tagger, the labelled text and the options; for entities, the types."""
    conventions = evidence.conventions
    known = {*evidence.tagger.tags, *other_tags, *conventions.ignore, *conventions.tag_map.values()}
    known.update(*(corpus.tagset for corpus in (evidence.train, evidence.dev) if corpus))
    if not is_entity_tagset(evidence.tagger.tags):
        return sorted(known)
    parts = [(*split_tag(tag), tag) for tag in known - {"O"}]
    return sorted({tag if prefix == "O" else type for prefix, type, tag in parts})


def _known(evidence: Evidence, other_tags: Sequence[str]) -> set[str]:
    """Return the tags that an answer may be, entities in any scheme."""
    names = label_names(evidence, other_tags)
    if not is_entity_tagset(evidence.tagger.tags):
        return set(names)
    return {"O", *evidence.tagger.tags, *(join_tag(p, type) for type in names for p in "BIESLU")}


def _meant(typed: str, known: set[str], evidence: Evidence) -> str | None:
    if typed in evidence.tagger.tags:
        return typed
    if (renamed := evidence.conventions.rename(typed)) in known:
        return renamed
    if typed in _NO_ANSWER:
        return ""
    spellings = {_folded(renamed), _folded(typed).rstrip(".")}
    alike = [tag for tag in known if _folded(tag) in spellings]
    if not alike and is_entity_tagset(evidence.tagger.tags):  # A type alone continues or opens one.
        inside = evidence.conventions.rename(join_tag("I", typed))
        alike = [tag for tag in known if _folded(tag) == _folded(inside)]
    return alike[0] if len(alike) == 1 else None


def _folded(tag: str) -> str:
    """Undo case and what autocorrection does to hyphens and spaces."""
    plain = unicodedata.normalize("NFKC", tag).casefold()
    return "".join("-" if unicodedata.category(c) == "Pd" else c for c in "".join(plain.split()))


def _complaint(unknown: Sequence[Answer], own: Sequence[str]) -> str:
    lines = []
    for answer in unknown[:_LISTED_ANSWERS]:
        close = difflib.get_close_matches(answer.tag[:40].upper(), own, n=1)
        hint = f"; did you mean {close[0]}?" if close else "."
        lines.append(f"{answer.place}: unknown tag {answer.tag[:40]!r}{hint}")
    if len(unknown) > _LISTED_ANSWERS:
        lines.append(f"{len(unknown) - _LISTED_ANSWERS:,} more answers have unknown tags.")
    return (
        "\n".join(lines) + f"\nThe tagger's tags are {' '.join(sorted(own)[:_LISTED_TAGS])}. "
        f"Correct the answers, or rename them with {option('tag_map')}. Mapping a tag to itself "
        "admits a real one that the tagger lacks."
    )
