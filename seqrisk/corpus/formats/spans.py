"""Turn entities given as character spans into BIO tags."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Any, TypeAlias

from seqrisk._base.errors import warn
from seqrisk.corpus.corpus import NO_TAG
from seqrisk.corpus.formats.decoding import File

Span: TypeAlias = tuple[int, int, str]  # First character, one past the last, entity type.

_KEYS = (
    ("start", "start_offset", "start_char", "begin"),
    ("end", "end_offset", "end_char"),
    ("label", "type", "entity_group", "labels", "tag", "entity"),
)


def parse(values: Any) -> list[Span]:
    """Read spans as spaCy, Prodigy, doccano, Label Studio and transformers write them."""
    spans = []
    for value in values if isinstance(values, list) else [values]:
        parts = value
        if isinstance(value, dict):
            parts = [next((value[key] for key in keys if key in value), None) for keys in _KEYS]
        match parts:
            case [start, end, str(label) | [str(label)], *_] if label and _are_whole(start, end):
                spans.append((int(float(start)), int(float(end)), label))
            case _:
                raise ValueError(
                    f'{value!r:.60} is no span; write {{"start": 0, "end": 4, "label": "LOC"}}.'
                )
    return sorted(set(spans))


def _are_whole(*numbers: Any) -> bool:
    """Accept 4, and also the 4.0 and "4" that passing through a data frame leaves."""
    return all(re.fullmatch(r"-?[0-9]{1,15}(\.0)?", str(number)) for number in numbers)


def locate(text: str, words: Sequence[str]) -> tuple[list[int], list[int]]:
    """Return where each word starts and ends in the text."""
    starts, ends, end = [], [], 0
    for word in words:
        start = text.find(word, end)
        if start < 0:
            raise ValueError(
                f"the token {word!r:.60} is not in the text, so spans cannot be placed."
            )
        end = start + len(word)
        starts.append(start)
        ends.append(end)
    return starts, ends


def to_tags(text: str, words: Sequence[str], spans: Sequence[Span] | None, file: File) -> list[str]:
    """Tag every word that a span touches. Words are never re-cut to fit their labels."""
    if not spans:
        return [NO_TAG if spans is None else "O"] * len(words)
    starts, ends = locate(text, words)
    tags, previous_end = ["O"] * len(words), 0
    for start, end, label in spans:
        if not 0 <= start < end <= len(text):
            raise ValueError(
                f"the span {start}:{end} is not within the text's {len(text)} characters; count "
                "characters from 0, and end one past the last."
            )
        if start < previous_end:
            raise ValueError(f"the span {start}:{end} overlaps another; keep only one of them.")
        previous_end = end
        touched = range(bisect_right(ends, start), bisect_left(starts, end))
        if touched and (starts[touched[0]] < start or ends[touched[-1]] > end):
            warn(f"{file.name}: some spans start or end inside a word, and now cover all of it.")
        for position, word in enumerate(word for word in touched if tags[word] == "O"):
            tags[word] = f"{'I' if position else 'B'}-{label}"
    return tags
