"""Many strings as one array of code points, so that compiled code can hash their parts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from seqrisk._base.kernel import kernel
from seqrisk._base.types import Ints, Keys

Codes = NDArray[np.uint32]


@dataclass(frozen=True, slots=True, eq=False)
class Strings:
    """String i is `codes[starts[i]:stops[i]]`."""

    codes: Codes
    starts: Ints
    stops: Ints

    @classmethod
    def of(cls, strings: Sequence[str]) -> "Strings":
        joined = "\0".join(strings) + "\0"
        codes = np.frombuffer(joined.encode("utf-32-le", "surrogatepass"), np.uint32)
        stops = np.flatnonzero(codes == 0)
        if len(stops) != len(strings):  # Some hold a NUL themselves.
            stops = np.cumsum([len(string) + 1 for string in strings], dtype=np.int64) - 1
        return cls(codes, np.append(0, stops + 1)[:-1], stops)

    def head(self, length: int) -> "Strings":
        return Strings(self.codes, self.starts, np.minimum(self.stops, self.starts + length))

    def tail(self, length: int) -> "Strings":
        return Strings(self.codes, np.maximum(self.starts, self.stops - length), self.stops)

    def hashes(self, prefix: str = "") -> Keys:
        """Return a 64-bit hash of `prefix + string` for each string. None is 0."""
        before = np.frombuffer(prefix.encode("utf-32-le"), np.uint32)
        return _hashes(before, self.codes, self.starts, self.stops)


class HashIndex:
    """Finds the position of a hash among given ones, or -1."""

    def __init__(self, hashes: Keys) -> None:
        self._table = np.zeros((2 << len(hashes).bit_length(), 2), np.uint64)
        _fill(self._table, hashes)

    def find(self, hashes: Keys) -> Ints:
        return _find(self._table, hashes)


@kernel
def _hashes(prefix: Codes, codes: Codes, starts: Ints, stops: Ints) -> Keys:
    seed = np.uint64(0x243F6A8885A308D3)
    for code in prefix:
        seed = _mix(seed, code)
    result = np.empty(len(starts), np.uint64)
    for i in range(len(starts)):
        state = seed
        for at in range(starts[i], stops[i]):
            state = _mix(state, codes[np.uint64(at)])
        result[i] = max(state, np.uint64(1))
    return result


@kernel
def _mix(state: np.uint64, code: np.uint32) -> np.uint64:
    state = (state ^ np.uint64(code)) * np.uint64(0x9E3779B97F4A7C15)
    return state ^ (state >> np.uint64(32))


@kernel
def _fill(table: Keys, hashes: Keys) -> None:
    """Place rows of (hash, position + 1) by linear probing."""
    mask = np.uint64(len(table) - 1)
    for i in range(len(hashes)):
        slot = hashes[i] & mask
        while table[slot, 0]:
            slot = (slot + np.uint64(1)) & mask
        table[slot, 0], table[slot, 1] = hashes[i], i + 1


@kernel
def _find(table: Keys, hashes: Keys) -> Ints:
    mask, found = np.uint64(len(table) - 1), np.empty(len(hashes), np.int32)
    for i in range(len(hashes)):
        slot = hashes[i] & mask
        while table[slot, 0] and table[slot, 0] != hashes[i]:
            slot = (slot + np.uint64(1)) & mask
        found[i] = np.int64(table[slot, 1]) - 1
    return found
