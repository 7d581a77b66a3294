"""The names of a CRF's attributes, and their rows in its weights."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import repeat

import numpy as np

from seqrisk._base.strings import HashIndex, Strings
from seqrisk._base.types import Ints


class Attributes:
    """Numbers attribute names. A growing instance adds new names; any other gives them -1."""

    def __init__(self, names: Iterable[str] = (), *, growing: bool = False) -> None:
        self._rows = {name: row for row, name in enumerate(names)}
        self.growing = growing

    def __len__(self) -> int:
        return len(self._rows)

    def names(self) -> list[str]:
        return list(self._rows)

    def rows(self, names: Sequence[str]) -> Ints:
        if self.growing:
            for name in dict.fromkeys(names):
                self._rows.setdefault(name, len(self._rows))
        return np.fromiter(map(self._rows.get, names, repeat(-1)), np.int32, len(names))

    @cached_property
    def by_hash(self) -> HashIndex:
        """Finds rows without building the names. Not for an instance that is still growing."""
        return HashIndex(Strings.of(self.names()).hashes())
