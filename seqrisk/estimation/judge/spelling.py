"""What can be read off a word's letters, as 64-bit keys computed once per word type."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from seqrisk._base.kernel import kernel
from seqrisk._base.ragged import offsets_from
from seqrisk._base.types import Bools, Ints, Keys
from seqrisk.corpus.corpus import Corpus

_SHAPE_RUNS = 5
_LONGEST = 12  # Longer words all have this length.


class Clue(IntEnum):
    """The columns of `Spelling.keys`. All but FORM and SHAPE read the word in lower case."""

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


@dataclass(frozen=True, slots=True, eq=False)
class Spelling:
    keys: Keys  # (V, len(Clue)); equal in every process, and different between columns
    capitalised: Bools  # (V,)
    lower: Bools  # (V,) starts with a small letter
    shouted: Bools  # (V,) several characters, and no small letter

    @classmethod
    def of(cls, words: Sequence[str]) -> "Spelling":
        lowered = [word.lower() for word in words]
        letters, offsets = _code_points(words)
        kinds = _kinds(letters)
        first = np.append(kinds, 0)[offsets[:-1]]
        shouted = np.array([len(word) > 1 and word.isupper() for word in words], dtype=bool)
        keys = _keys(letters, kinds, offsets, *_code_points(lowered), shouted)
        return cls(keys, first == ord("X"), first == ord("x"), shouted)

    def sentence_keys(self, text: Corpus) -> Keys:
        """Return (S,) hashes like `text.keys`, at no further cost per word."""
        return text.hash_sentences(self.keys[text.word_ids, Clue.FORM])


def _code_points(words: Sequence[str]) -> tuple[Ints, Ints]:
    encoded = "".join(words).encode("utf-32-le", "surrogatepass")
    return np.frombuffer(encoded, "<u4").astype(np.int64), offsets_from([len(w) for w in words])


def _kinds(letters: Ints) -> Ints:
    used = np.flatnonzero(np.bincount(letters))
    table = np.zeros(used.max(initial=0) + 1, dtype=np.int64)
    table[used] = [
        ord("X" if c.isupper() else "x" if c.isalpha() else "d" if c.isdigit() else c)
        for c in map(chr, used.tolist())
    ]
    return table[letters]


@kernel
def _keys(
    letters: Ints, kinds: Ints, offsets: Ints, lowered: Ints, lowered_offsets: Ints, shouted: Bools
) -> Keys:
    keys = np.empty((len(shouted), 14), dtype=np.uint64)
    runs = np.empty(_SHAPE_RUNS, dtype=np.int64)
    for v in range(len(keys)):
        low = lowered[lowered_offsets[v] : lowered_offsets[v + 1]]
        n_runs, runs[0] = 0, 0
        for kind in kinds[offsets[v] : offsets[v + 1]]:
            if n_runs == 0 or (n_runs < _SHAPE_RUNS and kind != runs[n_runs - 1]):
                runs[n_runs] = kind
                n_runs += 1
        keys[v, 0] = _hash(0, 0, letters[offsets[v] : offsets[v + 1]])
        keys[v, 1] = _hash(1, 0, low)
        keys[v, 2] = _hash(2, int(shouted[v]), runs[:n_runs])
        for n in range(1, 5):
            keys[v, 2 + n] = _hash(2 + n, runs[0], low[-n:])
        for column, n in ((7, 5), (8, 2), (9, 3)):
            keys[v, column] = _hash(column, 0, low[:n])
        for n in range(1, 4):
            keys[v, 9 + n] = _hash(9 + n, 0, low[-n:])
        keys[v, 13] = _hash(13, min(len(low), _LONGEST), low[:0])
    return keys


@kernel
def _hash(column: int, salt: int, values: Ints) -> np.uint64:
    state = _mixed(np.uint64(1 + column + 16 * salt))
    for value in values:
        state = _mixed(state + np.uint64(value))
    return state


@kernel
def _mixed(state: np.uint64) -> np.uint64:
    state *= np.uint64(0xBF58476D1CE4E5B9)
    return state ^ (state >> np.uint64(29))
