"""Static vectors for any word, from the input embeddings of a pretrained encoder.

A word is cut into the encoder's pieces by longest match. That is close enough to the encoder's
own tokenizer, whichever it is, and needs neither that tokenizer nor its library.
"""

import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from seqrisk._base.kernel import inlined, kernel
from seqrisk._base.strings import NO_CHARACTERS, Strings, prepended
from seqrisk._base.types import Floats32, Ints, Keys
from seqrisk.taggers.encoder.frozen import Encoder

_DIMENSIONS = 192  # Principal components. There are fewer if the table would be too large.
_MOST_BYTES = 34_000_000
_LEAST_SHARE = 1e-3  # The pieces of a script that has fewer of the text's letters are left out.
_STEP = 1 / 8  # Of the stored integers, in standard deviations.
_PIECES, _LETTERS = 8, 20  # The most that are read of a word, and of a piece.
_INDEX_BITS = 18
_SPACE = np.array([ord(" ")], np.uint32)


@dataclass(frozen=True, eq=False)
class Subwords:
    """An encoder's word pieces, with their embeddings reduced and rounded to bytes."""

    keys: Keys  # (N,) sorted hashes of the pieces, each read backwards
    vectors: NDArray[np.int8]  # (N, D)
    is_cased: bool

    def __post_init__(self) -> None:
        fits = self.vectors.ndim == 2 and self.keys.shape == self.vectors.shape[:1]
        if not fits or (self.keys[1:] < self.keys[:-1]).any():
            raise ValueError("the word pieces and their vectors do not fit together")

    @classmethod
    def none(cls) -> "Subwords":
        return cls(np.zeros(0, np.uint64), np.zeros((0, 0), np.int8), False)

    @classmethod
    def of(cls, encoder: Encoder, words: Sequence[str]) -> "Subwords":
        """Take the encoder's pieces in the scripts that these words are written in."""
        letters = Counter(map(_script, "".join(words)))
        least = _LEAST_SHARE * letters.total()
        scripts = {"", *(script for script, count in letters.items() if count >= least)}
        pieces, vectors = encoder.input_embeddings(lambda piece: {*map(_script, piece)} <= scripts)
        if len(pieces) < 2:
            return cls.none()
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9
        vectors -= vectors.mean(axis=0)
        width = min(_DIMENSIONS, _MOST_BYTES // len(pieces) - 8)
        with threadpool_limits(1):  # Or the sums would depend on the number of threads.
            vectors = vectors @ np.linalg.eigh(vectors.T @ vectors)[1][:, -width:]
        steps = np.rint(vectors / (_STEP * vectors.std() + 1e-9)).clip(-127, 127).astype(np.int8)
        keys = Strings.of([piece[::-1] for piece in pieces]).hashes()
        is_cased = any(piece[1:].istitle() and piece[1:].isalpha() for piece in pieces)
        return cls(np.sort(keys), steps[np.argsort(keys)], is_cased)

    @property
    def width(self) -> int:
        return 3 * self.vectors.shape[1] + 2

    def pieces(self, words: Sequence[str]) -> Ints:
        """Return (V, 2, 8) each word's pieces, as written and capitalised, padded with -1.

        The second form finds a name that is written in lower case or in capitals.
        """
        found = np.full((len(words), 2, _PIECES), -1, np.int32)
        forms: list[Callable[[str], str]] = (
            [str, str.capitalize] if self.is_cased else [str.lower] * 2
        )
        for view, form in enumerate(forms if len(self.keys) else ()):
            _cut(Strings.of(words, form), self.keys, self._index, view, found)
        return found

    def pool(self, pieces: Ints, pooled: Floats32) -> None:
        """Add to each row: both forms' mean vector, the last piece's, and 1 / each one's pieces."""
        _pool(pieces, self.vectors, pooled)

    @cached_property
    def _index(self) -> Ints:
        """Where the keys start whose top bits are each number."""
        tops = (self.keys >> np.uint64(64 - _INDEX_BITS)).astype(np.int64)
        return tops.searchsorted(np.arange((1 << _INDEX_BITS) + 1)).astype(np.int32)


@cache
def _script(character: str) -> str:
    """Return LATIN, CYRILLIC and so on for a letter, and nothing for any other character."""
    return unicodedata.name(character, "?").partition(" ")[0] if character.isalpha() else ""


@kernel
def _cut(words: Strings, keys: Keys, index: Ints, view: int, found: Ints) -> None:
    """A first piece has a space before it, if there is such a one. Unknown letters are skipped."""
    codes, bounds = words
    after_space = prepended(NO_CHARACTERS, _SPACE, 0, 1)
    for w in range(len(found)):
        at, stop, count = bounds[w], bounds[w + 1] - 1, 0
        state = after_space
        while at < stop and count < _PIECES:
            is_first, piece, end = state == after_space, -1, at + 1
            for last in range(at, min(stop, at + _LETTERS)):
                state = prepended(state, codes, last, last + 1)
                position = _position(state, keys, index)
                if position >= 0:
                    piece, end = position, last + 1
            if piece >= 0:
                found[w, view, count] = piece
                count += 1
            if piece >= 0 or not is_first:
                at = end
            state = NO_CHARACTERS


@inlined
def _position(key: np.uint64, keys: Keys, index: Ints) -> int:
    top = np.int64(key >> np.uint64(64 - _INDEX_BITS))
    for position in range(index[top], index[top + 1]):
        if keys[position] == key:
            return position
    return -1


@kernel
def _pool(pieces: Ints, vectors: NDArray[np.int8], pooled: Floats32) -> None:
    width = vectors.shape[1]
    for w in range(len(pieces)):
        for view in range(2):
            count = 0
            while count < _PIECES and pieces[w, view, count] >= 0:
                count += 1
            for n in range(count):
                _add(vectors, pieces[w, view, n], _STEP / count, pooled, w, view * width)
            if count and not view:
                _add(vectors, pieces[w, view, count - 1], _STEP, pooled, w, 2 * width)
            pooled[w, 3 * width + view] = 1 / count if count else 0


@inlined
def _add(
    vectors: NDArray[np.int8], piece: int, factor: float, pooled: Floats32, row: int, first: int
) -> None:
    for j in range(vectors.shape[1]):
        pooled[row, np.uint64(first + j)] += np.float32(factor) * np.float32(vectors[piece, j])
