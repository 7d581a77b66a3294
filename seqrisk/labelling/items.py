"""One item of a request, and the code on each of its rows, which is all that reading relies on.

Spreadsheets round numbers, turn words into dates and lose accents, but they leave a run of ASCII
letters alone. Every row carries its own code, so rows may be sorted, split up or deleted.
"""

import base64
import binascii
import re
import struct
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import entities, is_entity_tagset

PATTERN = re.compile(r"\bsr(\d+)x([a-z2-7]{40,})", re.IGNORECASE | re.ASCII)
# By version; a CRC-16 follows. Version 1, which is only read, lacks `follows` and `known`, and its
# sheets had no column `done`.
_LAYOUTS = {1: struct.Struct(">IIIIQI?f"), 2: struct.Struct(">IIIIQI?fII2x")}
_VERSION = 2
_CONTEXT = 25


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
    follows: int = 0  # As in `Part`, for a request that continues others.
    known: int = 0
    version: int = _VERSION  # That it was read in.

    def __str__(self) -> str:
        packed = _LAYOUTS[_VERSION].pack(*astuple(self)[:-1])
        return f"sr{_VERSION}x{base64.b32encode(packed + _checksum(packed)).decode().lower()}"

    @classmethod
    def parse(cls, cell: str, place: str) -> "Code":
        match = PATTERN.search(cell)
        layout = match and _LAYOUTS.get(version := int(match[1][:9]))
        if match and layout and len(match[2]) * 5 == (layout.size + 2) * 8:
            data = base64.b32decode(match[2], casefold=True)
            if data[-2:] == _checksum(data[:-2]):
                code = replace(cls(*layout.unpack(data[:-2])), version=version)
                if code.item < code.items and 0 < code.probability <= 1:
                    return code
        elif match and version >= _VERSION:
            raise InputError(
                f"{place}: the code is cut short, or a later release wrote it. Copy it from the "
                "file that `seqrisk sample` wrote, or upgrade seqrisk."
            )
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
    done: bool = False  # Whether the row marks its sentence as done, so that blanks in it mean O.
    is_new: bool = False  # Whether the tag was added in the page, and so is no slip.


@dataclass(frozen=True, slots=True)
class Item:
    """A sentence to be labelled in full, or one token of it."""

    code: Code
    words: Sequence[str]
    suggested: Sequence[str] | None  # The tagger's tags for all the words.
    document: str = ""  # Its id, or a file's name.
    before: Sequence[str] = ()  # The sentences next to it in that document.
    after: Sequence[str] = ()
    bounds: Sequence[Sequence[int]] = ()  # Each word's start and end, if the document is a text.

    @property
    def positions(self) -> Sequence[int]:
        return [self.code.position] if self.code.single else range(len(self.words))

    @property
    def context(self) -> str:
        """The sentence or, for a single token, the words around it with [[the token]] marked."""
        if not self.code.single:
            return " ".join(self.words)
        at = self.code.position
        before, after = self.words[max(0, at - _CONTEXT) : at], self.words[at + 1 :][:_CONTEXT]
        return " ".join([*before, f"[[{self.words[at]}]]", *after])

    def suggested_spans(self, tags: Sequence[str]) -> list[tuple[int, int, str]]:
        """Return each suggestion's first word, one past its last, and its entity type or tag."""
        if self.suggested and is_entity_tagset(tags):
            tag_ids = np.array([tags.index(tag) for tag in self.suggested])
            return entities(tags, tag_ids, np.array([0, len(tag_ids)])).tolist()
        return [(at, at + 1, tag) for at, tag in enumerate(self.suggested or ())]

    def code_at(self, position: int) -> str:
        return str(replace(self.code, position=position))


def fingerprint(batch: Corpus, before: int = 0) -> int:
    """Add a batch to a 32-bit hash of a text that does not depend on the order of its sentences."""
    return (before + int(batch.keys.sum(dtype=np.uint64))) % 2**32


def _checksum(data: bytes) -> bytes:
    return binascii.crc_hqx(data, 0xFFFF).to_bytes(2)
