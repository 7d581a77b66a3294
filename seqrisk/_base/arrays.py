"""Index ragged batches, and add up their rows by group.

Sequence s of a batch has the rows offsets[s]:offsets[s + 1].
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from seqrisk._base.types import AnyFloats, Bools, Floats, Floats32, Ints


def offsets_from(lengths: Sequence[int] | Ints) -> Ints:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def token_rows(offsets: Ints, sequences: Ints) -> Ints:
    """Return the rows of these sequences, one sequence after another."""
    lengths = offsets[sequences + 1] - offsets[sequences]
    shift = offsets[sequences] - offsets_from(lengths)[:-1]
    return np.arange(lengths.sum()) + np.repeat(shift, lengths)


def runs_of(offsets: Ints, rows: int) -> Iterator[slice]:
    """Cut the sequences into runs, each ending as soon as it has so many rows."""
    start, count = 0, len(offsets) - 1
    while start < count:
        stop = min(int(np.searchsorted(offsets, offsets[start] + max(rows, 1))), count)
        yield slice(start, stop)
        start = stop


def longest_of(offsets: Ints) -> int:
    """Return the length of the longest sequence."""
    return int(offsets[1] - offsets[0] if len(offsets) == 2 else (offsets[1:] - offsets[:-1]).max())


def sequence_of(offsets: Ints) -> Ints:
    """Return (T,) the index of each row's sequence."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def pair_rows(offsets: Ints) -> Ints:
    """Return the rows that have a predecessor in their sequence."""
    return np.delete(np.arange(offsets[-1]), offsets[:-1])


def sums_by(group: Ints, rows: Floats, n_groups: int) -> Floats:
    """Return (n_groups, K) the sum of each group's (N, K) rows."""
    from scipy.sparse import csc_array  # Reading and writing text need no SciPy.

    ones, starts = np.ones(len(group)), np.arange(len(group) + 1)
    return csc_array((ones, group, starts), shape=(n_groups, len(group))) @ rows


@dataclass(frozen=True, slots=True, eq=False)
class Groups:
    of_sentence: Ints  # (S,) from 0 to G - 1
    of_token: Ints  # (T,)
    count: int  # G

    @classmethod
    def of(cls, offsets: Ints, of_sentence: Ints | None = None) -> "Groups":
        """By default, all the sentences are one group."""
        ids = np.zeros(len(offsets) - 1, np.int64) if of_sentence is None else of_sentence
        ids = ids.astype(np.int64, copy=False)
        return cls(ids, np.repeat(ids, np.diff(offsets)), int(ids.max()) + 1)

    def members(self) -> list[Ints]:
        """Return each group's sentences."""
        order = np.argsort(self.of_sentence, kind="stable")
        return np.split(order, np.bincount(self.of_sentence).cumsum()[:-1])

    def sums(self, values: Any = None, tokens: Ints | Bools | slice = slice(None)) -> list[Any]:
        """Add up a value for each of these tokens, or without values count them."""
        owners = self.of_token[tokens]
        if self.count == 1:  # Each addition to one cell would wait for the last.
            return [len(owners) if values is None else float(np.sum(values))]
        return np.bincount(owners, values, self.count).tolist()

    def table(
        self, columns: Ints, width: int, tokens: Ints | Bools | slice = slice(None)
    ) -> NDArray[Any]:
        """Return (G, width) how often each group has each column, given one for each token."""
        cells = self.of_token[tokens] * width + columns
        return np.bincount(cells, minlength=self.count * width).reshape(self.count, width)


def dropout_factors(shape: tuple[int, int], share: float, rng: np.random.Generator) -> Floats32:
    """Return 0 for this share of the cells, and for the others what keeps the mean at 1."""
    return ((rng.random(shape) >= share) / (1 - share)).astype(np.float32)


def softmax(scores: AnyFloats) -> AnyFloats:
    """Normalise the rows of (T, K) scores in place, and return them."""
    # Over short rows, `max` and `sum` take several times as long as these.
    scores -= np.take_along_axis(scores, scores.argmax(axis=1, keepdims=True), axis=1)
    np.exp(scores, out=scores)
    scores /= np.einsum("tk->t", scores)[:, None]
    return scores


@dataclass(frozen=True, slots=True, eq=False)
class Additive:
    """Statistics that are merged across batches field by field. A field may be None in all."""

    def __add__(self, other: Self) -> Self:
        pairs = ((getattr(self, f.name), getattr(other, f.name)) for f in fields(self))
        return type(self)(*(None if own is None else own + theirs for own, theirs in pairs))
