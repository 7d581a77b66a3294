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
    padded, count = np.frombuffer(data + bytes(_CHUNK), np.uint8), len(starts)
    starts, ends = starts.astype(np.int64, copy=False), ends.astype(np.int64, copy=False)
    bits = (2 * count + 15).bit_length()
    slots, values = np.full(1 << bits, -1, np.int32), np.empty((count, 3), np.int64)
    ids = np.empty(count, np.int32)
    _, lengths, firsts = values[: _intern(padded, starts, ends, 64 - bits, slots, values, ids)].T
    distinct = np.full(lengths.sum() + len(lengths), _NEWLINE, np.uint8)
    _copy_lines(padded, firsts.copy(), lengths.copy(), distinct)
    return distinct.tobytes().decode("utf-8", "surrogatepass").split("\n")[:-1], ids


def intern_lines(text: str) -> tuple[list[str], Ints]:
    """Do what `intern(text.split("\\n"))` would, mostly without the interpreter's lock."""
    data = text.encode("utf-8", "surrogatepass")
    breaks = np.flatnonzero(np.frombuffer(data, np.uint8) == _NEWLINE)
    return intern_spans(data, np.append(0, breaks + 1), np.append(breaks, len(data)))


@kernel
def _intern(
    data: Bytes, starts: Ints, ends: Ints, shift: int, slots: Ints, values: Ints, ids: Ints
) -> int:
    """Fill `ids`, and count the distinct `values`: each has its first chunk, length and start."""
    n_values = 0
    for row in range(len(starts)):
        start, length = starts[row], ends[row] - starts[row]
        head = _chunk(data, start, length)
        code = _scrambled(head)
        for at in range(_CHUNK, length, _CHUNK):
            code = _scrambled(code ^ _chunk(data, start + at, length - at))
        slot = (code >> shift) & (len(slots) - 1)
        while slots[slot] >= 0:
            found = slots[slot]
            is_same = values[found, 0] == head and values[found, 1] == length
            if is_same and _have_same_tail(data, start, values[found, 2], length):
                break
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] < 0:
            values[n_values, 0], values[n_values, 1], values[n_values, 2] = head, length, start
            slots[slot] = n_values
            n_values += 1
        ids[row] = slots[slot]
    return n_values


@kernel
def _copy_lines(data: Bytes, starts: Ints, lengths: Ints, lines: Bytes) -> None:
    """Copy the spans, leaving a byte after each."""
    at = 0
    for n in range(len(starts)):
        for i in range(lengths[n]):
            lines[at + i] = data[starts[n] + i]
        at += lengths[n] + 1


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
