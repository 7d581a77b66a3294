"""What writers share: turn a batch's columns into text, working once per distinct value."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqrisk._base.arrays import offsets_from
from seqrisk._base.errors import warn
from seqrisk._base.kernel import kernel
from seqrisk._base.types import Bytes, Floats, Ints
from seqrisk.corpus.corpus import NO_TAG, UNLABELLED, Corpus, FileName
from seqrisk.io.grid import Column

_BREAKS = "\t\n\r\0"
_AS_SPACES = str.maketrans(dict.fromkeys(_BREAKS, " "))
_STEPS = 10_000  # Confidences are written with four decimals.


class Writer:
    """Turns batches into the bytes of one file, in two steps."""

    def __init__(self, column: str | None = None) -> None:
        self.column = column

    def draft(self, batch: Corpus) -> Any:
        """Do most of the work. Any copy that has drafted the first batch may draft any other."""
        return batch

    def place(self, draft: Any) -> bytes:
        """Return the bytes that come next. One writer places all the drafts, in order."""
        return draft

    def close(self) -> bytes:
        """Return what follows the last batch."""
        return b""


def utf_8(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")


def spread(values: Sequence[str], ids: Ints, form: Callable[[str], str] = str) -> NDArray[Any]:
    """Return (T,) strings: `form` of each token's value."""
    return np.array(list(map(form, values)), dtype=object)[ids]


def tags_of(batch: Corpus) -> tuple[list[str], Ints]:
    """Return the tag column, with `_` for tokens that have no tag."""
    ids = np.full(batch.n_tokens, UNLABELLED) if batch.tag_ids is None else batch.tag_ids
    return [*batch.tagset, NO_TAG], np.where(ids == UNLABELLED, len(batch.tagset), ids)


def decimals(confidences: Floats) -> tuple[list[str], Ints]:
    """Return a column of numbers between 0 and 1 as text; `_` stands for NaN."""
    steps = np.nan_to_num(np.rint(confidences.clip(0, 1) * _STEPS), nan=_STEPS + 1).astype(np.int64)
    used = np.bincount(steps) > 0
    texts = [NO_TAG if i > _STEPS else f"{i / _STEPS:.4f}" for i in np.flatnonzero(used).tolist()]
    return texts, (np.cumsum(used) - 1)[steps]


def one_line(values: Sequence[str]) -> Sequence[str]:
    """Make values fit between tabs, warning if that changes any."""
    if not any(map("".join(values).__contains__, _BREAKS)):
        return values
    warn("tabs and line breaks inside words were written as spaces; JSON lines would keep them.")
    return [value.translate(_AS_SPACES) for value in values]


def own_fields(batch: Corpus) -> dict[str, Sequence[str]]:
    """Return the fields that came from the input's content."""
    return {
        name: values
        for name, values in batch.fields.items()
        if not all(isinstance(value, FileName) for value in values)
    }


def prefixed(prefix: str, column: Column) -> Column:
    return [prefix + value for value in column[0]], column[1]


def endings(batch: Corpus, of_word: str = "\n", of_sentence: str = "\n\n") -> Column:
    """Return what follows each token: by default a line break, and a blank line after the last."""
    is_last = np.zeros(batch.n_tokens, dtype=np.int32)
    is_last[batch.offsets[1:] - 1] = 1
    return [of_word, of_sentence], is_last


def interleave(*columns: Column) -> bytes:
    """Join the columns' values, row by row. None may hold a NUL."""
    pool, starts, ends = _encoded([value for values, _ in columns for value in values])
    firsts = offsets_from([len(values) for values, _ in columns]).tolist()
    pieces = np.column_stack(
        [first + ids for first, (_, ids) in zip(firsts, columns, strict=False)]
    )
    return _gathered(pool, starts, ends, pieces.ravel().astype(np.int64))


def splice(data: bytes, starts: Ints, ends: Ints, values: Column) -> bytes:
    """Replace the spans, which are in order and apart, by each one's value."""
    pool, new_starts, new_ends = _encoded(values[0])
    pieces = np.empty(2 * len(starts) + 1, dtype=np.int64)
    pieces[::2], pieces[1::2] = len(new_starts) + np.arange(len(starts) + 1), values[1]
    kept_starts, kept_ends = (
        len(pool) + np.append(0, ends),
        len(pool) + np.append(starts, len(data)),
    )
    spans = np.append(new_starts, kept_starts), np.append(new_ends, kept_ends)
    return _gathered(pool + data, *spans, pieces)


def _gathered(data: bytes, starts: Ints, ends: Ints, pieces: Ints) -> bytes:
    gathered = np.empty((ends - starts).take(pieces).sum(), np.uint8)
    _gather(np.frombuffer(data, np.uint8), starts, ends, pieces, gathered)
    return gathered.tobytes()


def _encoded(values: Sequence[str]) -> tuple[bytes, Ints, Ints]:
    """Return the values as UTF-8, and where each starts and ends."""
    pool = "\0".join([*values, ""]).encode("utf-8", "backslashreplace")
    ends = np.flatnonzero(np.frombuffer(pool, np.uint8) == 0)
    if len(ends) != len(values):
        raise ValueError("a value to be written holds a NUL")
    return pool, np.append(0, ends + 1)[:-1], ends


@kernel
def _gather(data: Bytes, starts: Ints, ends: Ints, pieces: Ints, gathered: Bytes) -> None:
    at = np.uint64(0)
    for piece in pieces:
        for i in range(np.uint64(starts[piece]), np.uint64(ends[piece])):
            gathered[at] = data[i]
            at += np.uint64(1)
