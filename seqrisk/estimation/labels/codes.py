"""The code on each row of a request, which is all that reading the row back relies on.

Spreadsheets round numbers, turn words into dates and lose accents, but they leave a run of ASCII
letters alone. Every row carries its own code, so rows may be sorted, split up or deleted.
"""

import base64
import binascii
import re
import struct
from dataclasses import astuple, dataclass

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk.corpus.corpus import Corpus

_VERSION = 1
PATTERN = re.compile(r"\bsr(\d+)x([a-z2-7]{40,})", re.IGNORECASE | re.ASCII)
_LAYOUT = struct.Struct(">IIIIQI?f")  # 33 bytes; a CRC-16 follows


@dataclass(frozen=True, slots=True)
class Code:
    """An item is what was drawn: a whole sentence, or a single token."""

    request: int  # Equal for requests that used the same random numbers.
    text: int  # The `fingerprint` of the text that it was drawn from.
    items: int  # How many the request has.
    item: int  # Its place, from 0, in the request's random order.
    sentence: int  # Its sentence's entry in `Corpus.keys`.
    position: int  # The row's token, from 0, in that sentence.
    single: bool  # Whether the item is this token alone.
    probability: float  # That the request would include the item.

    def __str__(self) -> str:
        packed = _LAYOUT.pack(*astuple(self))
        return f"sr{_VERSION}x{base64.b32encode(packed + _checksum(packed)).decode().lower()}"

    @classmethod
    def parse(cls, cell: str, place: str) -> "Code":
        match = PATTERN.search(cell)
        if match and int(match[1][:9]) > _VERSION:
            raise InputError(f"{place}: a later release wrote this request; upgrade seqrisk.")
        if match and len(match[2]) * 5 == (_LAYOUT.size + 2) * 8:
            data = base64.b32decode(match[2], casefold=True)
            if data[-2:] == _checksum(data[:-2]):
                code = cls(*_LAYOUT.unpack(data[:-2]))
                if code.item < code.items and 0 < code.probability <= 1:
                    return code
        raise InputError(
            f"{place}: the code {cell[:70]!r} is missing or damaged; copy it from the file that "
            "`seqrisk sample` wrote, or run that command again to get the same file."
        )


@dataclass(frozen=True, slots=True)
class Answer:
    """What someone wrote for one token. The tag is empty if they wrote nothing."""

    code: Code
    tag: str
    place: str  # File and line, for messages.
    word: str = ""  # As the file now shows it, if it does.


def fingerprint(batch: Corpus, before: int = 0) -> int:
    """Add a batch to a 32-bit hash of a text that does not depend on the order of its sentences."""
    return (before + int(batch.keys.sum(dtype=np.uint64))) % 2**32


def _checksum(data: bytes) -> bytes:
    return binascii.crc_hqx(data, 0xFFFF).to_bytes(2)
