"""What writers share: turn a batch's columns into text, working once per distinct value."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqrisk._base.errors import warn
from seqrisk._base.types import Floats, Ints
from seqrisk.corpus.corpus import NO_TAG, UNLABELLED, Corpus
from seqrisk.corpus.formats.options import FileName

_BREAKS = re.compile("[\t\n\r\0]")
_STEPS = 10_000  # Confidences are written with four decimals.


class Writer:
    """Turns batches into the bytes of one file."""

    def __init__(self, column: str | None = None) -> None:
        self.column = column

    def render(self, batch: Corpus) -> bytes:
        raise NotImplementedError

    def close(self) -> bytes:
        """Return what follows the last batch."""
        return b""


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
    if not _BREAKS.search("".join(values)):
        return values
    warn("tabs and line breaks inside words were written as spaces; JSON lines would keep them.")
    return [_BREAKS.sub(" ", value) for value in values]


def own_fields(batch: Corpus) -> dict[str, Sequence[str]]:
    """Return the fields that came from the input's content."""
    return {
        name: values
        for name, values in batch.fields.items()
        if not all(isinstance(value, FileName) for value in values)
    }


def interleave(*columns: Any) -> bytes:
    """Join (T,) arrays of strings, and strings that are the same for all, token by token."""
    table = np.empty((max(np.size(c) for c in columns), len(columns)), dtype=object)
    for i, column in enumerate(columns):
        table[:, i] = column
    return "".join(table.ravel().tolist()).encode("utf-8", "backslashreplace")


def line_ends(batch: Corpus) -> NDArray[Any]:
    """Return (T,) a line break per token, and a blank line after each sentence."""
    ends = np.full(batch.n_tokens, "\n", dtype=object)
    ends[batch.offsets[1:] - 1] = "\n\n"
    return ends


def as_confidence(text: str) -> float:
    """Read back what `decimals` wrote: NaN for anything but a number between 0 and 1."""
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return np.nan
    return number if 0 <= number <= 1 else np.nan
