"""Split raw text into sentences and words, much as the Universal Dependencies treebanks do."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import chain
from typing import NamedTuple, TypeAlias

import numpy as np

from seqrisk._base.arrays import offsets_from, token_rows
from seqrisk._base.interning import intern, intern_spans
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
_STOPS = ".!?…‼؟۔।॥։።。！？"
_WIDER_FROM = 0x80, 0x800, 0x10000  # From each, a character takes one more byte in UTF-8.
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
    runs, run_ids, run_starts, first_runs = _runs("\n".join(["", *texts, ""]))
    pieces, within = _cut(runs, tokenizer)
    vocabulary, piece_ids = intern(chain.from_iterable(pieces))
    bounds = offsets_from(list(map(len, pieces)))
    rows = token_rows(bounds, run_ids)
    word_ids = piece_ids[rows]

    run_offsets = offsets_from(np.diff(bounds)[run_ids])
    spaces = np.zeros(len(word_ids), dtype=bool)
    spaces[run_offsets[1:] - 1] = True
    offsets = np.union1d(run_offsets[first_runs], _sentence_ends(vocabulary, word_ids, spaces))
    for long in np.flatnonzero(np.diff(offsets) > LONGEST_SENTENCE)[::-1].tolist():
        cuts = np.arange(offsets[long], offsets[long + 1], LONGEST_SENTENCE)[1:]
        offsets = np.insert(offsets, long + 1, cuts)

    text_starts = 1 + offsets_from([len(text) + 1 for text in texts])
    places = np.repeat(run_starts, np.diff(run_offsets))[:, None] + within.take(rows, axis=0)
    text_of = np.searchsorted(text_starts, places[offsets[:-1], 0], side="right") - 1
    places -= np.repeat(text_starts[text_of], np.diff(offsets))[:, None]
    return Tokens(vocabulary, word_ids, offsets, spaces, places.astype(np.int32), text_of)


def _runs(text: str) -> tuple[list[str], Ints, Ints, Ints]:
    """Find the runs of characters without white space, in a text between two line breaks.

    Returns the distinct runs; each run's index among those, and its start; and the run that
    follows each line break.
    """
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
    spacing = _spacing().take(codes, mode="clip")
    is_space = spacing > 0
    edges = in_bytes = np.flatnonzero(is_space[:-1] != is_space[1:]) + 1
    if not text.isascii():
        wide = np.flatnonzero(codes > 0x7F)
        more = offsets_from(np.searchsorted(_WIDER_FROM, codes[wide], side="right"))
        in_bytes = edges + more[wide.searchsorted(edges)]
    data, starts = text.encode("utf-8", "surrogatepass"), edges[::2].copy()
    runs, run_ids = intern_spans(data, in_bytes[::2].copy(), in_bytes[1::2].copy())
    return runs, run_ids, starts, starts.searchsorted(np.flatnonzero(spacing == 2))


def _cut(runs: Sequence[str], tokenizer: Tokenizer | None) -> tuple[list[list[str]], Ints]:
    """Return each run's words, and (words, 2) where they are in their runs."""
    if tokenizer:
        pieces = [[word for word in tokenizer(run) if word] or [run] for run in runs]
        places = np.fromiter(chain.from_iterable(map(_places, runs, pieces)), np.int64)
        return pieces, places.reshape(-1, 2)
    pieces = list(map(split_run, runs))  # These words lie end to end.
    edges = offsets_from(np.fromiter(map(len, chain.from_iterable(pieces)), np.int64))
    counts = np.fromiter(map(len, pieces), np.int64)
    firsts = np.repeat(edges[offsets_from(counts)[:-1]], counts)
    return pieces, np.column_stack([edges[:-1] - firsts, edges[1:] - firsts])


@cache
def _spacing() -> Ints:
    """For each character: 1 if it is white space, 2 if it also ends a line, and else 0."""
    characters = map(chr, range(0x3002))  # U+3000 is the last white space.
    return np.array([len(f"a{c}a".splitlines()) * c.isspace() for c in characters], np.uint8)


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
    may_have_one = len(word) < 40 and "/" not in word and not word.isalnum()
    match = _CLITIC.fullmatch(word) if may_have_one else None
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

    stop = np.fromiter((not word.lstrip(_STOPS) for word in vocabulary), bool)[word_ids]
    closer = np.fromiter(map(_CLOSERS.__contains__, vocabulary), bool)[word_ids]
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
