"""Ragged batches: concatenated rows, of which sequence s has offsets[s]:offsets[s + 1]."""

from collections.abc import Iterator, Sequence

import numpy as np

from seqrisk._base.types import Floats, Ints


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
