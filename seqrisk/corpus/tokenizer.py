"""Split raw text into sentences and words, much as the Universal Dependencies treebanks do."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import chain
from typing import NamedTuple, TypeAlias

import numpy as np

from seqrisk._base.arrays import offsets_from, token_rows
from seqrisk._base.interning import intern
from seqrisk._base.types import Bools, Ints

Tokenizer: TypeAlias = Callable[[str], Iterable[str]]
"""Cuts a run of characters that holds no white space into words."""

LONGEST_SENTENCE = 500  # Tokens. Text without punctuation is cut here.

_ABBREVIATIONS = (
    "Mr|Mrs|Ms|Dr|Prof|Sr|Jr|St|Mt|Gen|Gov|Sen|Rep|Rev|Col|Lt|Sgt|Capt|Inc|Corp|Ltd|Co|Bros|Ave"
    "|Jan|Feb|Aug|Sept|Oct|Nov|Dec|Fig|Vol|Mme|Mlle|Sra|Sig|Dott|Nr|vs|etc|cf|pp|approx|bzw|usw"
)
_PREFIXES = "e|re|co|non|anti|pre|post|ex|mid|semi|multi|sub|un|inter|pro|vice|counter"
_ELIDED = "l|d|c|j|m|n|s|t|qu|un|dell|dall|nell|sull|all|quest|quell|jusqu|lorsqu|puisqu"
_CLITIC = re.compile(r"(.+?)(n['’]t|['’](?:s|m|d|re|ve|ll))", re.IGNORECASE)
_FUSED = {"cannot": 3, "gonna": 3, "wanna": 3, "gotta": 3, "dont": 2, "didnt": 3, "doesnt": 4}
_STOP = re.compile(r"[.!?…‼؟۔।॥։።。！？]+")
_UNSPACED_STOPS = "。！？"
_CLOSERS = frozenset("\"'’”»)]}」』）") | {"''"}


class Tokens(NamedTuple):
    """The columns of a `Corpus`, and (S,) the text of each sentence."""

    vocabulary: list[str]
    word_ids: Ints
    offsets: Ints
    spaces: Bools
    bounds: Ints
    text_of: Ints


def tokenize(texts: Sequence[str], tokenizer: Tokenizer | None = None) -> Tokens:
    """A line break always ends a sentence. Each distinct run of characters is cut only once."""
    lines = [
        (i, line.split()) for i, text in enumerate(texts) for line in text.splitlines() if line
    ]
    runs, run_ids = intern(chain.from_iterable(line for _, line in lines))
    pieces = (
        [[word for word in tokenizer(run) if word] or [run] for run in runs]
        if tokenizer
        else list(map(split_run, runs))
    )
    vocabulary, piece_ids = intern(chain.from_iterable(pieces))
    bounds = offsets_from(list(map(len, pieces)))
    rows = token_rows(bounds, run_ids)
    word_ids = piece_ids[rows]

    run_offsets = offsets_from(np.diff(bounds)[run_ids])
    line_offsets = run_offsets[offsets_from([len(line) for _, line in lines])]
    spaces = np.zeros(len(word_ids), dtype=bool)
    spaces[run_offsets[1:] - 1] = True
    offsets = np.union1d(line_offsets, _sentence_ends(vocabulary, word_ids, spaces))
    for long in np.flatnonzero(np.diff(offsets) > LONGEST_SENTENCE)[::-1].tolist():
        cuts = np.arange(offsets[long], offsets[long + 1], LONGEST_SENTENCE)[1:]
        offsets = np.insert(offsets, long + 1, cuts)
    line_of = np.searchsorted(line_offsets, offsets[:-1], side="right") - 1
    text_of = np.array([i for i, _ in lines], dtype=np.int64)[line_of]
    if tokenizer:
        within = np.fromiter(chain.from_iterable(map(_places, runs, pieces)), np.int64).reshape(
            -1, 2
        )
    else:  # Its words lie end to end.
        edges = offsets_from(np.fromiter(map(len, vocabulary), np.int64)[piece_ids])
        within = (
            np.column_stack([edges[:-1], edges[1:]])
            - np.repeat(edges[bounds[:-1]], np.diff(bounds))[:, None]
        )
    places = np.repeat(_run_starts(texts), np.diff(run_offsets))[:, None] + within[rows]
    return Tokens(vocabulary, word_ids, offsets, spaces, places.astype(np.int32), text_of)


def _run_starts(texts: Sequence[str]) -> Ints:
    """Return where each run of characters without white space starts in its own text."""
    codes = np.frombuffer(" ".join(["", *texts]).encode("utf-32-le", "surrogatepass"), np.uint32)
    is_space = _is_space().take(codes, mode="clip")
    starts = np.flatnonzero(is_space[:-1] & ~is_space[1:])
    firsts = offsets_from([len(text) + 1 for text in texts])
    return starts - firsts[np.searchsorted(firsts, starts, side="right") - 1]


@cache
def _is_space() -> Bools:
    return np.array([chr(code).isspace() for code in range(0x3002)])  # U+3000 is the last.


def _places(run: str, words: Sequence[str]) -> list[int]:
    """Return each word's start and end in its run. A rewritten word counts by its length."""
    places: list[int] = []
    end = 0
    for word in words:
        start = min(max(run.find(word, end), end), len(run) - 1)
        end = min(start + len(word), len(run))
        places += start, end
    return places


def split_run(run: str) -> list[str]:
    """The built-in `Tokenizer`. The words, joined, give the run back."""
    if run.isascii() and run.isalpha() and run.lower() not in _FUSED:
        return [run]
    return [piece for word in _pattern().findall(run) for piece in _split_clitic(word)]


def _split_clitic(word: str) -> Sequence[str]:
    if len(word) < 3:
        return (word,)
    if cut := _FUSED.get(word.lower()):
        return word[:cut], word[cut:]
    match = _CLITIC.fullmatch(word) if len(word) < 40 and "/" not in word else None
    return (*_split_clitic(match[1]), match[2]) if match else (word,)


@cache
def _pattern() -> re.Pattern[str]:
    # Python's \w leaves out combining marks, without which Hindi or Thai words fall apart.
    marks = "".join(c for c in map(chr, range(0x300, 0x10000)) if unicodedata.category(c)[0] == "M")
    han = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
    letter = rf"(?:[^\W{han}]|[{marks}\u00ad\u200c\u200d])"
    # Every repetition that can fail is bounded, so that the time is linear in any input.
    alternatives = (
        r"(?i:https?://|ftp://|www\.)[!#-;=?-~]{0,2000}[A-Za-z0-9/=#]",
        r"[A-Za-z0-9][\w.+-]{0,63}+@[\w-]{1,63}+(?:\.[\w-]+)+",
        r"(?:[A-Za-z0-9-]{1,63}+\.){1,4}(?:com|org|net|edu|gov|io|html?|pdf|docx?|xlsx?)\b",
        rf"[@#](?=[^\W\d]){letter}+",
        r"(?:[:;=][-']?[()DPp]+|<3)(?!\w)",
        rf"(?:[^\W\d_{han}]\.){{2,}}|(?:{_ABBREVIATIONS}|[A-HJ-Z])\.(?!\.)",
        r"\d+(?:(?:[.,:/]\d+)+|(?:-\d+){2,})",
        rf"(?i:{_ELIDED})['’](?=[^\W\d])(?!(?i:s|m|d|re|ve|ll|t)\b)",
        rf"(?:(?i:{_PREFIXES})-(?=\w))?{letter}+(?:['’&]{letter}+)*",
        r"['’](?i:s|m|d|re|ve|ll)\b",
        r"[\U0001f1e6-\U0001f1ff]{2}",
        r"[.!?]+|-+|\*+|=+|''|``|<+|>+",
        rf"\S(?:[{marks}\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]|\u200d\S)*",
    )
    return re.compile("|".join(alternatives))


def _sentence_ends(vocabulary: Sequence[str], word_ids: Ints, spaces: Bools) -> Ints:
    def holds(test: Callable[[str], object], tokens: Ints) -> Bools:
        return np.fromiter(map(test, map(vocabulary.__getitem__, word_ids[tokens].tolist())), bool)

    stop, closer = (
        np.fromiter(map(bool, map(test, vocabulary)), bool)[word_ids]
        for test in (_STOP.fullmatch, _CLOSERS.__contains__)
    )
    stops = np.flatnonzero(stop)
    # A sentence takes in the quotation marks, brackets and further stops attached to its stop.
    attached = np.append((stop | closer)[1:] & ~spaces[:-1], False)[: len(stop)]
    free = np.flatnonzero(~attached)
    last = free[np.searchsorted(free, stops)]
    is_break = spaces[last] | holds(lambda word: word[-1] in _UNSPACED_STOPS, stops)
    # A lower-case word may follow a plain stop in casual text, but not a quotation or an ellipsis.
    weak = closer[last] | holds(lambda word: word == "…" or word.startswith(".."), stops)
    is_lower = holds(lambda word: word[0].islower(), np.minimum(last + 1, len(stop) - 1))
    goes_on = weak & is_lower
    return last[is_break & ~goes_on] + 1
