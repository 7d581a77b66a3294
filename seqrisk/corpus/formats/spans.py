"""Turn entities given as character spans into BIO tags, whichever way their offsets count."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

from seqrisk.corpus.formats import names
from seqrisk.corpus.schemes import join_tag, split_tag

Note: TypeAlias = Callable[[str, str], None]  # Takes one of the remarks below, and an example.

INSIDE_WORD = "spans that start or end inside a word now cover all of it"
CROWDED = "spans that overlap a longer one, or hold no word, were cut short or left out"
MOVED = "spans whose offsets miss their quoted text were moved to it"
MISQUOTED = "spans whose quoted text is not in the text were placed by their offsets"
UTF_16 = "spans after an emoji fit the words only in UTF-16 units, and were read so"
EMOJI = "spans after an emoji quote no text, and are misplaced if their offsets count UTF-16 units"

_KEYS = (
    ("start", "start_offset", "start_char", "start_position", "begin"),
    ("end", "end_offset", "end_char", "end_position"),
    ("label", "type", "entity_group", "entity_type", "labels", "tag", "entity"),
    ("text", "entity_value"),  # Not the `word` of transformers, which its tokenizer has rewritten.
    ("score",),
)
_WHOLE = re.compile(r"[0-9]{1,15}(\.0)?")  # 4, and the 4.0 and "4" that a data frame leaves.
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")  # Two units in UTF-16, as JavaScript counts.
_LINE_BREAK = re.compile("\n")  # Two characters in a file from Windows.


class Span(NamedTuple):
    start: int
    end: int  # One past the last character.
    label: str
    quote: str | None = None  # The text that it says it covers.
    may_overlap: bool = False  # As a model's scored spans may.
    is_tag: bool = False  # The label is one token's tag, such as I-PER, and not an entity's type.


def parse(values: Sequence[Any]) -> list[Span]:
    """Read objects, `[start, end, label]` or `[label, start, end]`; leave out rejected spans."""
    spans: list[Span] = []
    for value in values:
        parts, is_piece = value, False
        if isinstance(value, dict):
            if names.is_rejection(value.get("answer")):
                continue
            parts = [next((value[key] for key in keys if key in value), None) for keys in _KEYS]
            is_piece = {"entity", "index"} <= value.keys()  # Unaggregated transformers output.
        match parts:
            case [start, end, str(label) | [str(label)], *rest] if label and _whole(start, end):
                pass
            case [str(label), start, end, *rest] if label and _whole(start, end):
                pass
            case _:
                raise ValueError(
                    f'{value!r:.60} is no span; write {{"start": 0, "end": 4, "label": "LOC"}}.'
                )
        quote = rest[0] if isinstance(value, dict) and isinstance(rest[0], str) else None
        is_scored = any(isinstance(item, float) or item == 1 for item in rest)
        # E-MAIL is a type, unless an entity of the type MAIL has just begun.
        goes_on = bool(spans) and spans[-1].is_tag and spans[-1].label[1:] == label[1:]
        is_tag = is_piece or goes_on or label == "O" or label[:2] in ("B-", "I-", "S-", "U-")
        offsets = int(float(start)), int(float(end))
        spans.append(Span(*offsets, label.strip(), quote, is_scored, is_tag))
    return spans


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


def to_tags(text: str, words: Sequence[str], spans: Sequence[Span], note: Note) -> list[str]:
    """Tag every word that a span touches. Words are never re-cut to fit their labels."""
    if not spans:
        return ["O"] * len(words)
    starts, ends = locate(text, words)
    spans = sorted({span[:3]: span for span in _placed(text, spans, note)}.values())
    _check(text, spans)
    tags = [""] * len(words)
    # A word that several touch goes to the longest entity, or has the tag of its first piece.
    for span in sorted(spans, key=lambda span: 0 if span.is_tag else span.start - span.end):
        start, end, label = span[:3]
        touched = range(bisect_right(ends, start), bisect_left(starts, end))
        free = [word for word in touched if not tags[word]]
        if not span.is_tag and (not free or len(free) < len(touched)):
            note(CROWDED, text[start:end])
        elif free and (starts[free[0]] < start or (ends[free[-1]] > end and not span.is_tag)):
            note(INSIDE_WORD, text[start:end])
        first, inner = join_tag("B", label), join_tag("I", label)
        if span.is_tag:
            prefix, type = split_tag(label)
            first, inner = label, label if prefix == "O" else join_tag("I", type)
        for position, word in enumerate(free):
            tags[word] = inner if position else first
    return [tag or "O" for tag in tags]


def _whole(*numbers: Any) -> bool:
    return all(_WHOLE.fullmatch(str(number)) for number in numbers)


def _check(text: str, spans: Sequence[Span]) -> None:
    for start, end, *_ in spans:
        if not 0 <= start < end <= len(text):
            raise ValueError(
                f"the span {start}:{end} is not within the text's {len(text)} characters; count "
                "characters from 0, and end one past the last."
            )
    for one, other in pairwise(span for span in spans if not span.may_overlap):
        if other.start < one.end:
            raise ValueError(
                f"{text[other.start : min(one.end, other.end)]!r:.60} has two labels, as the span "
                f"{other.start}:{other.end} overlaps another; keep only one of them."
            )


def _placed(text: str, spans: Sequence[Span], note: Note) -> Sequence[Span]:
    """Return the spans with offsets that count characters of this text."""
    if any(span.quote for span in spans):
        for double in (None, _ASTRAL, _LINE_BREAK):
            recounted = _recounted(text, spans, double) if double else spans
            if all(_is_as_quoted(text, span) for span in recounted):
                return recounted
        return list(_moved(text, spans, note))
    if text.isascii() or (recounted := _recounted(text, spans, _ASTRAL)) == spans:
        return spans
    fits, fits_utf_16 = _fit_words(text, spans), _fit_words(text, recounted)
    remark, placed = (UTF_16, recounted) if fits_utf_16 and not fits else (EMOJI, spans)
    for span, old, new in zip(placed, spans, recounted, strict=True):
        if old != new and (fits_utf_16 or not fits):
            note(remark, text[span.start : span.end])
    return placed


def _recounted(text: str, spans: Sequence[Span], double: re.Pattern[str]) -> list[Span]:
    """Read the offsets as if each `double` character had been counted twice."""
    seconds = [found.end() + i for i, found in enumerate(double.finditer(text))]
    return [
        s._replace(
            start=s.start - bisect_left(seconds, s.start), end=s.end - bisect_left(seconds, s.end)
        )
        for s in spans
    ]


def _moved(text: str, spans: Sequence[Span], note: Note) -> Iterator[Span]:
    """Move spans to the nearest copy of their quotes, allowing for the drift so far."""
    drift = 0
    for span in sorted(spans, key=lambda span: span[:3]):
        if span.quote and not _is_as_quoted(text, span):
            near, size = max(span.start + drift, 0), len(span.quote)
            copies = {text.find(span.quote, near), text.rfind(span.quote, 0, near + size)} - {-1}
            note(MOVED if copies else MISQUOTED, span.quote)
            start = min(copies, key=lambda start: abs(start - near), default=None)
            if start is not None:
                span, drift = span._replace(start=start, end=start + size), start - span.start
        yield span


def _is_as_quoted(text: str, span: Span) -> bool:
    def bare(text: str) -> str:  # Label Studio writes a line break in a quote as \n.
        return unicodedata.normalize("NFC", re.sub(r"\s|\\n", "", text)).casefold()

    covered = text[span.start : span.end]
    return not span.quote or covered == span.quote or bare(covered) == bare(span.quote)


def _fit_words(text: str, spans: Sequence[Span]) -> bool:
    """Tell whether the spans lie within the text, end in no space, and cut no word."""
    return all(
        0 < len(text[start:end].strip()) == end - start
        and not any(re.fullmatch(r"\w\w", text[at - 1 : at + 1]) for at in (start, end))
        for start, end, *_ in spans
    )
