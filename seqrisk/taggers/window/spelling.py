"""What can be read off a word's letters, as 64-bit keys computed once per word type."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from seqrisk._base.arrays import token_rows
from seqrisk._base.interning import intern
from seqrisk._base.kernel import inlined, kernel
from seqrisk._base.strings import CharacterClasses, Codes, Strings
from seqrisk._base.types import Bools, Ints, Keys
from seqrisk.corpus.corpus import Corpus

_SHAPE_RUNS = 5
_LONGEST = 12  # Longer words all have this length.
_KINDS = CharacterClasses(
    lambda c: "X" if c.isupper() else "x" if c.isalpha() else "d" if c.isdigit() else c
)


class Feature(IntEnum):
    """The columns of `Spelling.keys`. All but FORM and SHAPE read the word without its case."""

    FORM = 0
    WORD = 1
    SHAPE = 2  # Runs of capitals, other letters, digits and each other character: Xx-d
    ENDING_1 = 3  # The last letters, with the kind of the first.
    ENDING_2 = 4
    ENDING_3 = 5
    ENDING_4 = 6
    STEM = 7  # The first five letters.
    PREFIX_2 = 8
    PREFIX_3 = 9
    SUFFIX_1 = 10
    SUFFIX_2 = 11
    SUFFIX_3 = 12
    LENGTH = 13


def caseless(word: str) -> str:
    """Return the same for a word and for its capitals, also with ß and the Turkish forms of i."""
    if word.isascii():
        return word.lower()
    return word.upper().lower().replace("\N{COMBINING DOT ABOVE}", "")


@dataclass(frozen=True, slots=True, eq=False)
class Spelling:
    keys: Keys  # (V, len(Feature)); equal in every process, and different between columns
    capitalised: Bools  # (V,)
    lower: Bools  # (V,) starts with a small letter
    shouted: Bools  # (V,) several characters, and no small letter

    @classmethod
    def of(cls, words: Sequence[str]) -> "Spelling":
        written = Strings.of(words)
        kinds = _KINDS.of(written)
        first, is_long = kinds[written.bounds[:-1]], np.diff(written.bounds) > 2
        shouted = np.fromiter(map(str.isupper, words), bool, len(words)) & is_long
        keys, runs = (
            np.empty((len(words), len(Feature)), np.uint64),
            np.empty(_SHAPE_RUNS, np.uint32),
        )
        _hash_features(written, kinds, Strings.of(words, caseless), shouted, runs, keys)
        return cls(keys, first == ord("X"), first == ord("x"), shouted)

    @property
    def words(self) -> Keys:
        """(V,) each word's key, whatever its case."""
        return self.keys[:, Feature.WORD]

    def select(self, rows: Ints) -> "Spelling":
        return Spelling(
            self.keys[rows], self.capitalised[rows], self.lower[rows], self.shouted[rows]
        )

    def sentence_keys(self, text: Corpus) -> Keys:
        """Return (S,) hashes like `text.keys`, at no further cost per word."""
        return text.hash_sentences(self.keys[text.word_ids, Feature.FORM])


@kernel
def _hash_features(
    written: Strings, kinds: Codes, folded: Strings, shouted: Bools, runs: Codes, keys: Keys
) -> None:
    (letters, bounds), (lowered, lowered_bounds) = written, folded
    for v in range(len(keys)):
        start, stop = lowered_bounds[v], lowered_bounds[v + 1] - 1
        n_runs, runs[0] = 0, 0
        for at in range(bounds[v], bounds[v + 1] - 1):
            if n_runs == 0 or (n_runs < _SHAPE_RUNS and kinds[at] != runs[n_runs - 1]):
                runs[n_runs] = kinds[at]
                n_runs += 1
        keys[v, 0] = _hash(0, 0, letters, bounds[v], bounds[v + 1] - 1)
        keys[v, 1] = _hash(1, 0, lowered, start, stop)
        keys[v, 2] = _hash(2, 1 if shouted[v] else 0, runs, 0, n_runs)
        for n in range(1, 5):
            keys[v, 2 + n] = _hash(2 + n, np.int64(runs[0]), lowered, max(start, stop - n), stop)
        for column, n in ((7, 5), (8, 2), (9, 3)):
            keys[v, column] = _hash(column, 0, lowered, start, min(stop, start + n))
        for n in range(1, 4):
            keys[v, 9 + n] = _hash(9 + n, 0, lowered, max(start, stop - n), stop)
        keys[v, 13] = _hash(13, min(stop - start, _LONGEST), lowered, 0, 0)


@inlined
def _hash(column: int, salt: int | np.int64, codes: Codes, start: int, stop: int) -> np.uint64:
    state = _mixed(np.uint64(1 + column + 16 * salt))
    for at in range(start, stop):
        state = _mixed(state + np.uint64(codes[at]))
    return state


@inlined
def _mixed(state: np.uint64) -> np.uint64:
    state *= np.uint64(0xBF58476D1CE4E5B9)
    return state ^ (state >> np.uint64(29))


def lowercase_all_caps(text: Corpus) -> Corpus:
    """Put sentences that are all capitals into lower case, where a capital misleads nobody."""
    size, starts = len(text.vocabulary), text.offsets[:-1]
    is_upper = np.fromiter(map(str.isupper, text.vocabulary), bool, size)
    is_lower = np.fromiter(map(str.islower, text.vocabulary), bool, size)
    n_upper, n_lower = (
        np.add.reduceat(flags[text.word_ids], starts, dtype=np.int64)
        for flags in (is_upper, is_lower)
    )
    shouted = [
        s
        for s in np.flatnonzero((n_upper > 1) & (n_lower == 0)).tolist()
        if all(word == word.upper() for word in text.words(s))
    ]
    if not shouted:
        return text
    rows, word_ids = token_rows(text.offsets, np.array(shouted)), text.word_ids.copy()
    used, which = np.unique(word_ids[rows], return_inverse=True)
    vocabulary, ids = intern([*text.vocabulary, *(caseless(text.vocabulary[w]) for w in used)])
    word_ids[rows] = size + which
    return replace(text, vocabulary=vocabulary, word_ids=ids[word_ids]).select(slice(None))
