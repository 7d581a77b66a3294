"""Hash the attributes of CRFsuite items without a loop in Python.

msgspec packs the items as MessagePack, and a kernel reads that. Whatever is unusual or at fault is
left to `items.py`, except that a tuple passes for a list, and a date for its text.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import msgpack
from numpy.typing import NDArray

from seqrisk._base.kernel import inlined, kernel
from seqrisk._base.strings import NO_CHARACTERS, prepended
from seqrisk._base.types import Floats, Ints, Keys
from seqrisk.taggers.linear.design import Entries

Bytes = NDArray[Any]

_OTHER, _NUMBER, _STRING, _LIST, _DICT = range(5)
_COLON: Bytes = np.array([ord(":")], np.uint8)
_DEPTH = 8
_LARGEST = 1e100  # With a larger value, the scores have to be checked.

# For the first bytes that a value or size follows: the object's kind, and how many bytes that has.
_FORMATS = np.zeros((256, 2), np.int64)
_FORMATS[0xCB:0xCF] = (_NUMBER, 8), (_NUMBER, 1), (_NUMBER, 2), (_NUMBER, 4)
_FORMATS[[0xD9, 0xDA, 0xDC, 0xDE]] = (_STRING, 1), (_STRING, 2), (_LIST, 2), (_DICT, 2)


def _builtin(value: Any) -> Any:
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else None


_pack = msgpack.Encoder(enc_hook=_builtin, decimal_format="number").encode


def hashed(items: Sequence[Any]) -> Entries | None:
    """Return the items' entries, hashed for `Attributes.by_utf8_hash`."""
    try:
        data = np.frombuffer(_pack(items), np.uint8)
    except (ValueError, OverflowError, RecursionError):
        return None
    hashes, values = np.empty(len(data), np.uint64), np.empty(len(data))
    starts = np.zeros(len(items) + 1, np.int32)
    count = _read(data, np.empty((_DEPTH, 3), np.int64), hashes, values, starts)
    return (hashes[:count], values, starts) if count > 0 else None


@kernel
def _read(data: Bytes, stack: Ints, hashes: Keys, values: Floats, starts: Ints) -> int:
    """Return the number of entries, or -1. The stack has the dicts and lists that are open."""
    count, at = 0, _head(data, 0)[2]
    for t in range(1, len(starts)):
        outer, size, at = _head(data, at)
        depth, left, prefix = 0, int(size), NO_CHARACTERS
        if outer < _LIST:
            return -1
        while left or depth:
            if not left:
                depth -= 1
                outer, left, prefix = stack[depth, 0], stack[depth, 1], np.uint64(stack[depth, 2])
                continue
            left, key, name = left - 1, prefix, prefix
            if outer == _DICT:
                kind, size, at = _head(data, at)
                if kind != _STRING:
                    return -1
                key, at = _extended(prefix, data, at, size)
                name = prepended(key, _COLON, 0, 1)
            kind, size, at = _head(data, at)
            if kind == _STRING:
                (hashes[count], at), values[count] = _extended(name, data, at, size), 1.0
            elif outer == _DICT and kind == _NUMBER and abs(size) < _LARGEST:
                hashes[count], values[count] = key, size
            elif outer == _DICT and kind >= _LIST and depth < len(stack):
                stack[depth, 0], stack[depth, 1], stack[depth, 2] = outer, left, np.int64(prefix)
                depth, outer, left, prefix = depth + 1, kind, int(size), name
                continue
            else:
                return -1
            count += 1
        starts[t] = count
    return count if at == len(data) else -1


@inlined
def _extended(state: np.uint64, data: Bytes, at: int, size: float) -> tuple[np.uint64, int]:
    """Hash a string on to a name, and return where it ends. A NUL ends the reading."""
    for i in range(at, at + int(size)):
        if not data[i]:
            return state, len(data) + 1
        state = prepended(state, data, i, i + 1)
    return state, at + int(size)


@inlined
def _head(data: Bytes, at: int) -> tuple[int, float, int]:
    """Return the kind of the object that starts here, its size or value, and where that ends."""
    code = int(data[at]) if at < len(data) else 0xC0
    if code < 0x80 or code >= 0xE0:
        return _NUMBER, float(code - 256 * (code >= 0xE0)), at + 1
    if code < 0xA0:
        return _DICT if code < 0x90 else _LIST, float(code & 15), at + 1
    if code < 0xC0:
        return _STRING, float(code & 31), at + 1
    if 0xC2 <= code <= 0xC3:
        return _NUMBER, float(code & 1), at + 1
    kind, width = _FORMATS[code]
    bits = np.uint64(0)
    for i in range(at + 1, at + 1 + width):
        bits = bits << np.uint64(8) | np.uint64(data[i])
    return kind, np.uint64(bits).view(np.float64) if code == 0xCB else float(bits), at + 1 + width
