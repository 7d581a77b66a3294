"""A batch's sentences in groups, to add up its columns for all the groups at once."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqrisk._base.types import Bools, Ints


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

    def sums(self, values: Any = None, tokens: Ints | Bools | slice = slice(None)) -> list[Any]:
        """Add up a value for each of these tokens, or without values count them."""
        return np.bincount(self.of_token[tokens], values, self.count).tolist()

    def table(
        self, columns: Ints, width: int, tokens: Ints | Bools | slice = slice(None)
    ) -> NDArray[Any]:
        """Return (G, width) how often each group has each column, given one for each token."""
        cells = self.of_token[tokens] * width + columns
        return np.bincount(cells, minlength=self.count * width).reshape(self.count, width)
