"""CQDB, the table from strings to numbers and back that a CRFsuite file holds two of."""

import struct
from collections.abc import Sequence

_HEADER = struct.Struct("<4s5I")  # magic, size, flag, byte-order mark, count, backward array
_PAIR = struct.Struct("<2I")
_BYTE_ORDER = 0x62445371
_TABLES = 256
_MASK = 0xFFFFFFFF


def parse(data: bytes, at: int, count: int) -> list[str]:
    """Return the `count` strings of the table at this offset, in the order of their numbers."""
    magic, size, _, byte_order, found, backward = _HEADER.unpack_from(data, at)
    if (magic, byte_order, found) != (b"CQDB", _BYTE_ORDER, count) or at + size > len(data):
        raise ValueError(f"no table of {count} strings at byte {at}")
    chunk, strings, total = data[at : at + size], [], 0
    for number, record in enumerate(struct.unpack_from(f"<{count}I", chunk, backward)):
        stored, length = _PAIR.unpack_from(chunk, record)
        key = chunk[record + _PAIR.size : record + _PAIR.size + length]
        total += length
        if stored != number or len(key) != length or not key.endswith(b"\0") or total > size:
            raise ValueError(f"a broken string at byte {at + record}")
        strings.append(key[:-1].decode("utf-8", "surrogateescape"))
    return strings


def serialise(strings: Sequence[str]) -> bytes:
    first_record = _HEADER.size + _TABLES * _PAIR.size
    body, backward = bytearray(), []
    tables: list[list[tuple[int, int]]] = [[] for _ in range(_TABLES)]
    for number, string in enumerate(strings):
        key = string.encode("utf-8", "surrogateescape") + b"\0"
        digest = lookup3(key)
        backward.append(first_record + len(body))
        tables[digest % _TABLES].append((digest, backward[-1]))
        body += _PAIR.pack(number, len(key)) + key
    directory = bytearray()
    for entries in tables:
        directory += _PAIR.pack(first_record + len(body) if entries else 0, 2 * len(entries))
        body += _hash_table(entries)
    backward_at = first_record + len(body) if strings else 0
    body += struct.pack(f"<{len(backward)}I", *backward)
    size = first_record + len(body)
    return _HEADER.pack(b"CQDB", size, 0, _BYTE_ORDER, len(strings), backward_at) + directory + body


def _hash_table(entries: list[tuple[int, int]]) -> bytes:
    slots = [(0, 0)] * (2 * len(entries))
    for digest, record in entries:
        slot = (digest >> 8) % len(slots)
        while slots[slot][1]:
            slot = (slot + 1) % len(slots)
        slots[slot] = (digest, record)
    return b"".join(_PAIR.pack(*slot) for slot in slots)


def lookup3(key: bytes) -> int:
    """Bob Jenkins' `hashlittle` with seed 0, for a key that is not empty."""
    v = [(0xDEADBEEF + len(key)) & _MASK] * 3
    for at, block in enumerate(struct.iter_unpack("<3I", key + bytes(-len(key) % 12))):
        for i, bits in enumerate((4, 6, 8, 16, 19, 4) if at else ()):
            x, y, z = i % 3, (i + 1) % 3, (i + 2) % 3
            v[x] = ((v[x] - v[z]) & _MASK) ^ _rotate(v[z], bits)
            v[z] = (v[z] + v[y]) & _MASK
        v = [(old + word) & _MASK for old, word in zip(v, block, strict=True)]
    for i, bits in enumerate((14, 11, 25, 16, 4, 14, 24)):
        x, y = (i + 2) % 3, (i + 1) % 3
        v[x] = ((v[x] ^ v[y]) - _rotate(v[y], bits)) & _MASK
    return v[2]


def _rotate(word: int, bits: int) -> int:
    return (word << bits | word >> (32 - bits)) & _MASK
