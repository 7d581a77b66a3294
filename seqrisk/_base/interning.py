"""Number the distinct pieces of some bytes, and make a string only once for each."""

import itertools
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from seqrisk._base.kernel import inlined, kernel
from seqrisk._base.types import Bytes, Ints

_NEWLINE = 10
_CHUNK = 8  # Bytes are hashed and compared this many at a time, which for most words is at once.


def intern(strings: Iterable[str]) -> tuple[list[str], Ints]:
    """Return the distinct strings in order of appearance, and each string's index among them."""
    index: dict[str, int] = defaultdict(itertools.count().__next__)
    ids = np.fromiter(map(index.__getitem__, strings), np.int32)
    return list(index), ids


def intern_spans(data: bytes, starts: Ints, ends: Ints) -> tuple[list[str], Ints]:
    """Return the distinct values of UTF-8 spans without line breaks, and each span's index."""
    padded = np.frombuffer(data + bytes(_CHUNK), np.uint8)
    ids, distinct = _intern(
        padded, starts.astype(np.int64, copy=False), ends.astype(np.int64, copy=False)
    )
    return distinct.tobytes().decode("utf-8", "surrogatepass").split("\n")[:-1], ids


def intern_lines(text: str) -> tuple[list[str], Ints]:
    """Do what `intern(text.split("\\n"))` would, mostly without the interpreter's lock."""
    data = text.encode("utf-8", "surrogatepass")
    return intern_spans(data, *_lines(np.frombuffer(data, np.uint8)))


@kernel
def _lines(data: Bytes) -> tuple[Ints, Ints]:
    count = 1
    for i in range(len(data)):
        count += data[i] == _NEWLINE
    starts, ends, line = np.zeros(count, np.int64), np.empty(count, np.int64), 0
    for i in range(len(data)):  # Without a branch, which would be mispredicted at every line.
        ends[line] = i
        line += data[i] == _NEWLINE
    ends[line] = len(data)
    for line in range(1, count):
        starts[line] = ends[line - 1] + 1
    return starts, ends


@kernel
def _intern(data: Bytes, starts: Ints, ends: Ints) -> tuple[Ints, Bytes]:
    """Return the ids, and the distinct values with a newline after each."""
    bits = 4
    while 1 << bits < 2 * len(starts):
        bits += 1
    slots, ids = np.full(1 << bits, -1, np.int32), np.empty(len(starts), np.int32)
    values = np.empty((len(starts), 3), np.int64)  # The first chunk, the length and the start.
    n_values = size = 0
    for row in range(len(starts)):
        start, length = starts[row], ends[row] - starts[row]
        head = _chunk(data, start, length)
        code = _scrambled(head)
        for at in range(_CHUNK, length, _CHUNK):
            code = _scrambled(code ^ _chunk(data, start + at, length - at))
        slot = (code >> (64 - bits)) & (len(slots) - 1)
        while slots[slot] >= 0:
            found = slots[slot]
            is_same = values[found, 0] == head and values[found, 1] == length
            if is_same and _have_same_tail(data, start, values[found, 2], length):
                break
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] < 0:
            values[n_values, 0], values[n_values, 1], values[n_values, 2] = head, length, start
            slots[slot] = n_values
            n_values, size = n_values + 1, size + length + 1
        ids[row] = slots[slot]
    distinct, size = np.empty(size, np.uint8), 0
    for value in range(n_values):
        length, start = values[value, 1], values[value, 2]
        for i in range(length):
            distinct[size + i] = data[start + i]
        distinct[size + length] = _NEWLINE
        size += length + 1
    return ids, distinct


@inlined
def _chunk(data: Bytes, start: int, length: int) -> np.int64:
    """Return the first bytes of a span as one number. The loop compiles to a single load."""
    chunk = np.uint64(0)
    for i in range(_CHUNK):
        chunk |= np.uint64(data[np.uint64(start + i)]) << np.uint64(8 * i)
    unused = np.uint64(8 * (_CHUNK - min(length, _CHUNK)))
    return np.int64(chunk << unused) if length else np.int64(0)


@inlined
def _scrambled(code: np.int64) -> np.int64:
    return (code ^ (code >> 32)) * -0x61C8864680B583EB


@inlined
def _have_same_tail(data: Bytes, one: int, other: int, length: int) -> bool:
    for at in range(_CHUNK, length, _CHUNK):
        if _chunk(data, one + at, length - at) != _chunk(data, other + at, length - at):
            return False
    return True
