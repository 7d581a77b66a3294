"""A document's text as it was given, spans of its characters, and how mentions become spans."""

import re
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, Literal, NamedTuple, TypeAlias

Origin: TypeAlias = Literal["labels", "predictions", "function"]
Note: TypeAlias = Callable[[str, str], None]  # Takes one of the remarks below, and an example.

NO_SHARE = "scores that are not between 0 and 1 were not taken for probabilities"
NOT_IN_TEXT = "strings that are not in the text mark no words, and as predictions count as wrong"
MOVED = "spans whose offsets miss their quoted text were moved to it"
MISQUOTED = "spans whose quoted text is not in the text were placed by their offsets"
UTF_16 = "spans after an emoji fit the words only in UTF-16 units, and were read so"
EMOJI = "spans after an emoji quote no text, and are misplaced if their offsets count UTF-16 units"

_ASTRAL = re.compile("[\U00010000-\U0010ffff]")  # Two units in UTF-16, as JavaScript counts.
_LINE_BREAK = re.compile("\n")  # Two characters in a file from Windows.
_RETURN = re.compile("\r(?=\n)")  # No character in a text that was read without it.
# In Thai, Lao, Burmese, Khmer, Japanese, Chinese and Korean, no space need follow a name.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af]")


@dataclass(frozen=True, slots=True, eq=False)
class Document:
    """One row of the input. Its sentences share this object, and it holds no labels."""

    text: str
    fields: Mapping[str, Any] = field(default_factory=dict)  # The row's other values, as they came.
    is_raw: bool = True  # Otherwise it came with its words.


class Span(NamedTuple):
    """`text[start:end]` has this label. A string that is not in the text has the span 0:0."""

    start: int
    end: int
    label: str
    score: float | None = None  # The probability that it is right.

    @property
    def is_in_text(self) -> bool:
        return self.end > 0


SentenceSpans: TypeAlias = Sequence[Sequence[Span]]
"""For each sentence the spans that start in it, in order, with offsets into its document.

They may nest and overlap.
"""


class Mention(NamedTuple):
    """An entity as it was written, with offsets, a quote or both."""

    start: int  # -1 for a string without offsets.
    end: int
    label: str
    quote: str | None = None  # The text that it says it covers.
    score: float | None = None
    is_tag: bool = False  # The label is one token's tag, such as I-PER, and not an entity's type.


def as_spans(
    text: str, mentions: Sequence[Mention], note: Note, origin: Origin = "labels"
) -> list[Span]:
    """Return the distinct spans of this text's characters, in order.

    A model's quote that is not in the text was invented. A person's was more likely masked or
    corrected, so there the offsets stand. A Python function's offsets never count UTF-16 units.
    """
    found = [mention for mention in mentions if mention.start >= 0]
    if origin != "function" or any(mention.quote for mention in found):
        found = _placed(text, found, note, origin != "labels")
    found += _found(text, [mention for mention in mentions if mention.start < 0])
    spans: dict[tuple[object, ...], Span] = {}
    for start, end, label, quote, score, _ in found:
        if score is not None and not 0 <= score <= 1.001:
            note(NO_SHARE, str(score))
            score = None
        if start >= 0:
            _check(text, start, end)
            spans[start, end, label] = Span(start, end, label, score and min(score, 1.0))
        elif (quote, label) not in spans:
            note(NOT_IN_TEXT, quote or "")
            spans[quote, label] = Span(0, 0, label, score and min(score, 1.0))
    return sorted(spans.values(), key=lambda span: (span.start, -span.end))


def flattened(spans: Iterable[Span]) -> list[Span]:
    """Return spans that do not overlap, in order, as tags on tokens need them.

    Of two that overlap, the longer is kept; then the one with the higher score; then the first.
    """
    kept: list[Span] = []
    for span in sorted(spans, key=lambda s: (s.start - s.end, -(s.score or 0), s.start)):
        after = bisect_left(kept, span.end, key=lambda other: other.start)
        if span.is_in_text and not (after and kept[after - 1].end > span.start):
            kept.insert(after, span)
    return kept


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


def _occurrences(text: str, string: str) -> list[tuple[int, int]]:
    """Return where a string stands as whole words: as written, or else in any case and spacing."""
    if not (string := string.strip()):
        return []
    found, start = [], text.find(string)
    while start >= 0:
        end = start + len(string)
        if is_whole := _fits_words(text, start, end):
            found.append((start, end))
        start = text.find(string, end if is_whole else start + 1)
    if found:
        return found
    forms = (unicodedata.normalize(form, string).split() for form in ("NFC", "NFD"))
    loose = "|".join(r"\s+".join(map(re.escape, words)) for words in forms)
    return [m.span() for m in re.finditer(loose, text, re.I) if _fits_words(text, *m.span())]


def _found(text: str, strings: Sequence[Mention]) -> list[Mention]:
    """A string listed once marks all its occurrences, and one listed n times the first n."""
    listed, found = defaultdict(list), []
    for mention in strings:
        listed[(mention.quote or "").strip()].append(mention)
    for string, mentions in listed.items():
        places = _occurrences(text, string) or [(-1, -1)]
        for i, mention in enumerate(mentions * len(places) if len(mentions) == 1 else mentions):
            start, end = places[min(i, len(places) - 1)]
            found.append(mention._replace(start=start, end=end))
    return found


def _placed(text: str, spans: list[Mention], note: Note, predicted: bool) -> list[Mention]:
    """Return the mentions with offsets that count characters of this text."""
    if any(span.quote for span in spans):
        for double in (None, _ASTRAL, _LINE_BREAK, _RETURN):
            recounted = _recounted(text, spans, double) if double else spans
            if all(_is_as_quoted(text, span) for span in recounted):
                return recounted
        return list(_moved(text, spans, note, predicted))
    if text.isascii() or (recounted := _recounted(text, spans, _ASTRAL)) == spans:
        return spans
    fits, fits_utf_16 = (all(_fits_words(text, *m[:2]) for m in ms) for ms in (spans, recounted))
    remark, placed = (UTF_16, recounted) if fits_utf_16 and not fits else (EMOJI, spans)
    for span, old, new in zip(placed, spans, recounted, strict=True):
        if old != new and (fits_utf_16 or not fits):
            note(remark, text[span.start : span.end])
    return placed


def _recounted(text: str, spans: Sequence[Mention], double: re.Pattern[str]) -> list[Mention]:
    """Read the offsets as if each `double` had been counted twice, or a return not at all."""
    step = -1 if double is _RETURN else 1
    places = [found.end() + step * i - (step < 0) for i, found in enumerate(double.finditer(text))]

    def moved(offset: int) -> int:
        return offset - step * bisect_left(places, offset)

    return [span._replace(start=moved(span.start), end=moved(span.end)) for span in spans]


def _moved(text: str, spans: Sequence[Mention], note: Note, predicted: bool) -> Iterator[Mention]:
    """Move spans to the nearest copy of their quotes, allowing for the drift so far."""
    drift, copies = 0, cache(partial(_occurrences, text))
    for span in sorted(spans, key=lambda span: span[:2]):
        if (quote := span.quote) and not _is_as_quoted(text, span):
            if places := copies(quote):
                note(MOVED, quote)
                start, end = min(places, key=lambda place: abs(place[0] - span.start - drift))
                span, drift = span._replace(start=start, end=end), start - span.start
            elif predicted:
                span = span._replace(start=-1)
            else:
                note(MISQUOTED, quote)
        yield span


def _is_as_quoted(text: str, span: Mention) -> bool:
    def bare(text: str) -> str:  # Label Studio writes a line break in a quote as \n.
        return unicodedata.normalize("NFC", re.sub(r"\s|\\n", "", text)).casefold()

    covered = text[span.start : span.end]
    if not span.quote or covered == span.quote or bare(covered) == bare(span.quote):
        return True
    # A tool that widens a selection to whole words may quote only the part that was dragged over.
    is_part = span.quote in covered and _fits_words(text, span.start, span.end)
    return is_part and not _occurrences(covered, span.quote)


def _fits_words(text: str, start: int, end: int) -> bool:
    """Tell whether a span lies within the text, ends in no space, and cuts no word."""

    def is_letter(at: int) -> bool:
        is_inside = 0 <= at < len(text) and not _UNSPACED.match(text, at)
        return is_inside and unicodedata.category(text[at])[0] in "LMN"

    is_trimmed = 0 < len(text[start:end].strip()) == end - start
    return is_trimmed and not any(is_letter(at - 1) and is_letter(at) for at in (start, end))


def _check(text: str, start: int, end: int) -> None:
    if not start < end <= len(text):
        raise ValueError(
            f"the span {start}:{end} is not within the text's {len(text)} characters; count "
            "characters from 0, and end one past the last."
        )
