"""Many strings as one array of code points, so that compiled code can hash their parts."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqrisk._base.kernel import inlined, kernel
from seqrisk._base.types import Ints, Keys

Codes = NDArray[np.uint32]

NO_CHARACTERS = np.uint64(0x243F6A8885A308D3)  # The hash of the empty string.


class Strings(NamedTuple):
    """String i is `codes[bounds[i] : bounds[i + 1] - 1]`, and a NUL follows it."""

    codes: Codes
    bounds: Ints

    @classmethod
    def of(cls, strings: Sequence[str], change: Callable[[str], str] = str) -> "Strings":
        """`change`, such as `str.lower`, is applied to each."""
        strings = strings if change is str else list(map(change, strings))
        joined = "\0".join([*strings, ""])
        codes = np.frombuffer(bytearray(joined, "utf-32-le", "surrogatepass"), np.uint32)
        bounds = np.append(0, np.flatnonzero(codes == 0) + 1)
        if len(bounds) != len(strings) + 1:  # Some hold a NUL themselves.
            bounds = np.cumsum([0, *(len(string) + 1 for string in strings)])
        return cls(codes, bounds)

    def hashes(self) -> Keys:
        """Return a 64-bit hash of each string, the same in every process."""
        hashes = np.empty(len(self.bounds) - 1, np.uint64)
        _hash(self.codes, self.bounds, hashes)
        return hashes


class CharacterClasses(dict[int, str]):
    """Maps each character to one that stands for its class. It serves `str.translate` too."""

    def __init__(self, classify: Callable[[str], str]) -> None:
        self._classify = classify
        self._table = np.zeros(0x110000, np.uint32)  # Only the pages in use take memory.

    def __missing__(self, code: int) -> str:
        self[code] = self._classify(chr(code))
        return self[code]

    def of(self, strings: Strings) -> Codes:
        """Return the class of each of `strings.codes`."""
        classes = self._table.take(strings.codes)
        if np.count_nonzero(classes) == np.count_nonzero(strings.codes):
            return classes
        for code in set(strings.codes[classes == 0].tolist()) - {0}:
            self._table[code] = ord(self[code])
        return self._table.take(strings.codes)


class HashIndex:
    """Finds the position of a hash among given ones, or -1."""

    def __init__(self, hashes: Keys) -> None:
        self._hashes, self._slots = hashes, np.full(4 << len(hashes).bit_length(), -1, np.int32)
        _place(hashes, self._slots)

    def find(self, hashes: Keys) -> Ints:
        found = np.empty(hashes.shape, np.int32)
        _find(self._slots, self._hashes, hashes.ravel(), found.ravel())
        return found


@inlined
def prepended(state: np.uint64, codes: Codes, start: int, stop: int) -> np.uint64:
    """Given the hash of a string, return that of `codes[start:stop]` followed by the string."""
    for at in range(stop - 1, start - 1, -1):
        state = (state ^ np.uint64(codes[np.uint64(at)])) * np.uint64(0x9E3779B97F4A7C15)
        state ^= state >> np.uint64(32)
    return state


@kernel
def _hash(codes: Codes, bounds: Ints, hashes: Keys) -> None:
    for i in range(len(hashes)):
        hashes[i] = prepended(NO_CHARACTERS, codes, bounds[i], bounds[i + 1] - 1)


@kernel
def _place(hashes: Keys, slots: Ints) -> None:
    """Place each hash's position by linear probing."""
    mask = np.uint64(len(slots) - 1)
    for i in range(len(hashes)):
        slot = hashes[i] & mask
        while slots[slot] >= 0:
            slot = (slot + np.uint64(1)) & mask
        slots[slot] = i


@kernel
def _find(slots: Ints, known: Keys, hashes: Keys, found: Ints) -> None:
    mask = np.uint64(len(slots) - 1)
    for i in range(len(hashes)):  # On their own, the first probes wait for memory together.
        found[i] = slots[hashes[i] & mask]
    for i in range(len(hashes)):
        slot = hashes[i] & mask
        while found[i] >= 0 and known[found[i]] != hashes[i]:
            slot = (slot + np.uint64(1)) & mask
            found[i] = slots[slot]
