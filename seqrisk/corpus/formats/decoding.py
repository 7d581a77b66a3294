"""Read a file, however it was compressed and encoded, as UTF-8 with `\\n` line ends."""

import bz2
import codecs
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from seqrisk._base.errors import InputError, warn
from seqrisk.corpus.limits import MAX_LINE_BYTES, MAX_SENTENCE_TOKENS, MAX_UNSTREAMED_BYTES

CHUNK_BYTES = 1 << 20
HEAD_BYTES = 1 << 16
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz")

_OPENERS: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
_FOREIGN = {
    b"PK\x03\x04": "a zip archive or an Excel or Word file; unpack it, or save it as CSV or text",
    b"%PDF-": "a PDF file; extract its text",
    b"PAR1\x15": "a Parquet file; export it as JSON lines",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard; decompress it, or use gzip, bzip2 or xz",
    b"version https://git-lfs": "a Git LFS pointer; run git lfs pull",
}
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # Before UTF-16, whose mark it starts with.
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# Latin-1 fills the five bytes that Windows-1252 leaves undefined.
_WINDOWS_1252 = "".join(bytes([i]).decode("cp1252", "ignore") or chr(i) for i in range(256))
_INNER_MARK = re.compile(rb"\n\xef\xbb\xbf(?=[#{\w])")  # Left where files were concatenated.
_BLANK_LINE = re.compile(rb"\n[ \t]*\n")


@dataclass(frozen=True, slots=True)
class File:
    """A file, or the bytes `start:stop` of one that is neither compressed nor wide."""

    path: Path
    name: str  # What messages call it.
    encoding: str | None = None  # None: UTF-8, UTF-16, UTF-32 or Windows-1252, as detected.
    start: int = 0
    stop: int | None = None

    @property
    def suffix(self) -> str:
        return format_suffix(self.name)

    def error(self, line: int | None, message: str) -> InputError:
        """Return an error at a line, counted from 1 at `start`, or about the whole file."""
        return InputError(f"{self.place(line)}: {message}")

    def place(self, line: int | None) -> str:
        if line is None:
            return self.name
        earlier = replace(self, start=0, stop=self.start).raw() if self.start else ()
        line += sum(chunk.count(b"\n") for chunk in earlier)
        return f"{self.name}, line {line}"

    def is_compressed(self) -> bool:
        return self._opener() is not open

    def is_seekable(self) -> bool:
        """Tell whether reading can start after any `\\n` byte."""
        if self.encoding or self.is_compressed():
            return False
        return not _wide_encoding(next(self.raw(HEAD_BYTES), b""))

    def raw(self, size: int | None = None) -> Iterator[bytes]:
        """Yield the decompressed bytes, `size` at a time."""
        size = size or CHUNK_BYTES
        left = float("inf") if self.stop is None else self.stop - self.start
        try:
            with self._opener()(self.path, "rb") as stream:
                stream.seek(self.start)
                while chunk := stream.read(int(min(size, left))):
                    left -= len(chunk)
                    yield chunk
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            if isinstance(error, OSError) and error.strerror:
                raise self.error(None, f"cannot read: {error.strerror}.") from error
            message = f"the compressed data is damaged or cut short ({error}); copy it again."
            raise self.error(None, message) from error

    def head(self) -> str:
        """Return the start of the whole file, in whole lines unless the first is very long."""
        chunks = replace(self, start=0, stop=None).chunks(HEAD_BYTES, quiet=True)
        head = next(chunks, b"")
        if next(chunks, b""):
            head = head[: head.rfind(b"\n") + 1] or head
        return head.decode()

    def chunks(self, size: int | None = None, *, quiet: bool = False) -> Iterator[bytes]:
        """Yield the text as pieces of valid UTF-8."""
        raw = self.raw(size)
        first = next(raw, b"")
        for magic, what in _FOREIGN.items():
            if first.startswith(magic) and not self.start:
                raise self.error(None, f"this is {what}.")
        decoder = _Decoder(self, self.encoding or _wide_encoding(first), quiet)
        for chunk in chain([first], raw):
            if text := decoder.feed(chunk):
                yield text
        if text := decoder.feed(b"", final=True):
            yield text

    def blocks(self, cut: Callable[[bytes], int]) -> Iterator[tuple[int, bytes]]:
        """Yield a line number and the text from there to where `cut` lets a chunk end (0: not)."""
        held: list[bytes] = []
        line, size, lines = 1, 0, 0
        for chunk, following in pairwise(chain(self.chunks(), [b""])):
            if following and (end := cut(chunk)):
                block = b"".join([*held, chunk[:end]])
                yield line, block
                line += _line_breaks(block)
                held, size, lines, chunk = [], 0, 0, chunk[end:]
            held.append(chunk)
            size, lines = size + len(chunk), lines + _line_breaks(chunk)
            if following and (size > MAX_LINE_BYTES or lines > MAX_SENTENCE_TOKENS):
                raise self.error(
                    line,
                    f"the line or sentence here is past the limit of {MAX_LINE_BYTES >> 20} MiB or "
                    f"{MAX_SENTENCE_TOKENS:,} tokens; split it, or check the file's format.",
                )
        if size:
            yield line, b"".join(held)

    def whole(self, chunks: Iterator[bytes]) -> bytes:
        """Join `chunks` of this file, for a format that cannot be streamed."""
        data = bytearray()
        for chunk in chunks:
            data += chunk
            if len(data) > MAX_UNSTREAMED_BYTES:
                raise self.error(
                    None,
                    f"this format is read whole, and the file is past the limit of "
                    f"{MAX_UNSTREAMED_BYTES >> 20} MiB; split it, or save it as JSON lines.",
                )
        return bytes(data)

    def _opener(self) -> Callable[..., Any]:
        try:
            with self.path.open("rb") as stream:
                magic = stream.read(10)
        except OSError as error:
            raise self.error(None, f"cannot read: {error.strerror}.") from error
        return next((opener for m, opener in _OPENERS.items() if re.match(m, magic)), open)


def format_suffix(name: str) -> str:
    """Return `.conllu` for `a.conllu` and `a.CoNLLU.gz`."""
    path = Path(name.lower())
    return Path(path.stem).suffix if path.suffix in COMPRESSED_SUFFIXES else path.suffix


def after_last_line(chunk: bytes) -> int:
    return chunk.rfind(b"\n") + 1


def after_last_blank_line(chunk: bytes) -> int:
    if (found := chunk.rfind(b"\n\n")) >= 0:
        return found + 2
    return max((match.end() for match in _BLANK_LINE.finditer(chunk)), default=0)


class _Decoder:
    """Without a named encoding: UTF-8 until a byte shows that the file is in Windows-1252."""

    def __init__(self, file: File, encoding: str | None, quiet: bool) -> None:
        self.file, self.encoding, self.quiet = file, encoding, quiet
        try:
            "a".encode(encoding or "utf-8")
        except (LookupError, ValueError) as error:
            raise InputError(f"unknown encoding {encoding!r}; try utf-8 or cp1252.") from error
        self.decoder = codecs.getincrementaldecoder(encoding or "utf-8")()
        self.line = 1
        self.returns = ""  # Held back: a line feed may follow in the next chunk.
        self.started = self.has_accents = self.is_windows = False

    def feed(self, chunk: bytes, *, final: bool = False) -> bytes:
        text = self.returns + self._decode(chunk, final)
        if text and not self.started:
            text, self.started = text.lstrip("\ufeff"), True
        self.returns = "" if final else text[len(text.rstrip("\r")) :][-2:]
        data = text.removesuffix(self.returns).encode("utf-8", "replace")
        if b"\r" in data:
            data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if "\ufeff" in text:
            data = _INNER_MARK.sub(b"\n", data)
        if (nul := data.find(b"\0")) >= 0:
            raise self._error(data[:nul], "a NUL byte, so the file is damaged or is not text")
        self.line += _line_breaks(data)
        return data

    def _decode(self, chunk: bytes, final: bool) -> str:
        if not self.is_windows:
            try:
                text = self.decoder.decode(chunk, final)
            except UnicodeDecodeError as error:
                chunk = error.object
                self._fall_back(chunk, error.start)
            except UnicodeError as error:
                raise self._error(b"", f"not valid {self.encoding} ({error})") from error
            else:
                self.has_accents |= not text.isascii()
                return text
        return codecs.charmap_decode(chunk, "strict", _WINDOWS_1252)[0]

    def _fall_back(self, chunk: bytes, position: int) -> None:
        before = chunk[:position]
        if self.encoding:
            raise self._error(before, f"not valid {self.encoding}")
        text = chunk.decode("utf-8", "replace")
        invalid = text.count("\ufffd")
        valid = len(text) - len(text.encode("ascii", "ignore")) - invalid
        if self.has_accents or 4 * valid >= invalid:
            raise self._error(before, "not valid UTF-8, though other parts of the file are")
        # Western words have an accent here and there; other alphabets have little else.
        in_runs = sum(map(len, re.findall(rb"[\x80-\xff]{4,}", chunk)))
        if 3 * in_runs > invalid:
            raise self._error(before, "neither UTF-8 nor a Western European encoding")
        self.is_windows = True
        if not self.quiet:
            warn(
                f"{self.file.name} is not UTF-8 and was read as Windows-1252; if its accents look "
                "wrong, give --encoding."
            )

    def _error(self, before: bytes, cause: str) -> InputError:
        remedy = "save it as UTF-8, or name its encoding with --encoding"
        return self.file.error(self.line + before.count(b"\n"), f"{cause}; {remedy}.")


def _line_breaks(data: bytes) -> int:
    """Several times as fast as `data.count`, and other threads can run meanwhile."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def _wide_encoding(head: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return encoding
    even, odd = head[:4096:2].count(0), head[1:4096:2].count(0)
    if max(even, odd) > max(len(head[:4096]) / 16, 8 * min(even, odd), 1):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None
