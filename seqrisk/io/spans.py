"""Read character spans as people and programs write them, whichever way their offsets count."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

from seqrisk.corpus import document
from seqrisk.corpus.schemes import join_tag, split_tag
from seqrisk.io import names

Note: TypeAlias = Callable[[str, str], None]  # Takes one of the remarks below, and an example.

INSIDE_WORD = "spans that start or end inside a word tag all of it, but are scored by their offsets"
SPACED = "spans that start or end with white space are scored with it, so few will match"
CROWDED = "spans that overlap a longer one were left out"
NO_SHARE = "scores that are not between 0 and 1 were not taken for probabilities"
MOVED = "spans whose offsets miss their quoted text were moved to it"
MISQUOTED = "spans whose quoted text is not in the text were placed by their offsets"
UTF_16 = "spans after an emoji fit the words only in UTF-16 units, and were read so"
EMOJI = "spans after an emoji quote no text, and are misplaced if their offsets count UTF-16 units"

_KEYS = (
    ("start", "start_offset", "start_char", "start_position", "begin"),
    ("end", "end_offset", "end_char", "end_position"),
    ("label", "type", "entity_group", "entity_type", "labels", "tag", "entity"),
    ("text", "entity_value"),  # Not the `word` of transformers, which its tokenizer has rewritten.
    ("score", "confidence"),
)
_WHOLE = re.compile(r"[0-9]{1,15}(\.0)?")  # 4, and the 4.0 and "4" that a data frame leaves.
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")  # Two units in UTF-16, as JavaScript counts.
_LINE_BREAK = re.compile("\n")  # Two characters in a file from Windows.
_RETURN = re.compile("\r(?=\n)")  # No character in a text that was read without it.


class Span(NamedTuple):
    """A span as it was written."""

    start: int
    end: int  # One past the last character.
    label: str
    quote: str | None = None  # The text that it says it covers.
    score: float | None = None
    is_tag: bool = False  # The label is one token's tag, such as I-PER, and not an entity's type.


def parse(values: Sequence[Any]) -> list[Span]:
    """Read objects, `[start, end, label]` or `[label, start, end]`, perhaps with a score."""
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
        scores = [item for item in rest if isinstance(item, Real) and item == item]
        # E-MAIL is a type, unless an entity of the type MAIL has just begun.
        goes_on = bool(spans) and spans[-1].is_tag and spans[-1].label[1:] == label[1:]
        is_tag = is_piece or goes_on or label == "O" or label[:2] in ("B-", "I-", "S-", "U-")
        offsets = int(float(start)), int(float(end))
        spans.append(
            Span(*offsets, label.strip(), quote, float(scores[0]) if scores else None, is_tag)
        )
    return spans


def locate(text: str, words: Sequence[str]) -> list[tuple[int, int]]:
    """Return where each word starts and ends in the text."""
    bounds, end = [], 0
    for word in words:
        start = text.find(word, end)
        if start < 0:
            raise ValueError(
                f"the token {word!r:.60} is not in the text, so spans cannot be placed."
            )
        end = start + len(word)
        bounds.append((start, end))
    return bounds


def settled(
    text: str, spans: Sequence[Span], note: Note, *, from_python: bool = False
) -> list[document.Span]:
    """Return entities that count this text's characters and do not overlap, in order.

    Of two that overlap, the longer is kept; then the one with the higher score; then the first.
    """
    if any(span.quote for span in spans) or not from_python:
        spans = _placed(text, spans, note)
    _check(text, spans)
    distinct = {span[:3]: span for span in spans}.values()
    kept, is_taken = [], bytearray(len(text))
    for start, end, label, _, score, _ in sorted(
        distinct, key=lambda span: (span.start - span.end, -(span.score or 0), span.start)
    ):
        if is_taken.find(1, start, end) >= 0:
            note(CROWDED, text[start:end])
            continue
        is_taken[start:end] = b"\1" * (end - start)
        if score is not None and not 0 <= score <= 1.001:
            note(NO_SHARE, str(score))
            score = None
        kept.append(document.Span(start, end, label, score and min(score, 1.0)))
    return sorted(kept, key=lambda span: span.start)


def piece_tags(
    text: str, bounds: Sequence[Sequence[int]], pieces: Sequence[Span], note: Note
) -> list[str]:
    """Give each word the tag of its first piece. A piece may also cover several words."""
    pieces = sorted(_placed(text, pieces, note), key=lambda piece: piece[:2])
    _check(text, pieces)
    tags, (starts, ends) = [""] * len(bounds), zip(*bounds, strict=True)
    for piece in pieces:
        first = piece.label if piece.is_tag else join_tag("B", piece.label)
        prefix, type = split_tag(first)
        touched = range(bisect_right(ends, piece.start), bisect_left(starts, piece.end))
        for position, word in enumerate([word for word in touched if not tags[word]]):
            tags[word] = join_tag("I", type) if position and prefix != "O" else first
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


def _placed(text: str, spans: Sequence[Span], note: Note) -> Sequence[Span]:
    """Return the spans with offsets that count characters of this text."""
    if any(span.quote for span in spans):
        for double in (None, _ASTRAL, _LINE_BREAK, _RETURN):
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
    """Read the offsets as if each `double` had been counted twice, or a return not at all."""
    step = -1 if double is _RETURN else 1
    places = [found.end() + step * i - (step < 0) for i, found in enumerate(double.finditer(text))]

    def moved(offset: int) -> int:
        return offset - step * bisect_left(places, offset)

    return [span._replace(start=moved(span.start), end=moved(span.end)) for span in spans]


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
