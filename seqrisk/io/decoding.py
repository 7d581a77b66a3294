"""Read a file, however it was compressed and encoded, as UTF-8 with `\\n` line ends."""

import bz2
import codecs
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise
from math import inf
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from charset_normalizer import from_bytes

from seqrisk._base.errors import InputError, option, warn
from seqrisk.corpus.checks import MAX_LINE_BYTES, MAX_SENTENCE_TOKENS, MAX_UNSTREAMED_BYTES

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
    b"PAR1\x15": "a Parquet file; end its name in .parquet",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard; decompress it, or use gzip, bzip2 or xz",
    b"version https://git-lfs": "a Git LFS pointer; run git lfs pull",
}
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_INSIDE_CHARACTER = re.compile(rb"[\x80-\xbf]|.?[\xdc-\xdf]", re.DOTALL)  # Of UTF-8 or UTF-16.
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
    first_row: int = 1  # The number of the row at `start`, for JSON lines.
    keeps_returns: bool = False  # Leave `\r` in the text, where character offsets count it.
    is_stored: ClassVar[bool] = True

    @property
    def suffix(self) -> str:
        return format_suffix(self.name)

    def error(self, line: int | None, message: str) -> InputError:
        """Return an error at a line, counted from 1 at `start`, or about the whole file."""
        return InputError(f"{self.place(line)}: {message}")

    def place(self, line: int | None) -> str:
        if not line:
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
        return _encoding_of(next(self.raw(), b"")) in ("utf_8", "cp1252")

    def raw(self, size: int | None = None) -> Iterator[bytes]:
        """Yield the decompressed bytes, `size` at a time."""
        size = size or CHUNK_BYTES
        left = inf if self.stop is None else self.stop - self.start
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
        line, returns, mark = 1, b"", codecs.BOM_UTF8
        try:
            for piece in self._as_utf8(size or CHUNK_BYTES, quiet):
                data, mark = returns + piece.removeprefix(mark), b"" if piece else mark
                returns = data[len(data.rstrip(b"\r")) :][-2:]  # A line feed may follow.
                data = data.removesuffix(returns)
                if b"\r" in data and not self.keeps_returns:
                    data = _without_returns(data)
                if b"\xef" in data:
                    data = _INNER_MARK.sub(b"\n", data)
                if (nul := data.find(b"\0")) >= 0:
                    message = f"a NUL byte, so the file is damaged or is not text; {_remedy()}."
                    raise self.error(line + data.count(b"\n", 0, nul), message)
                line += line_breaks(data)
                yield from filter(None, [data])
        except UnicodeDecodeError as error:
            line += error.object.count(b"\n", 0, error.start)
            raise self.error(line, f"not valid {error.encoding}; {_remedy()}.") from error
        except UnicodeError as error:
            raise self.error(line, f"not valid {self.encoding} ({error}); {_remedy()}.") from error

    def blocks(
        self, cut: Callable[[bytes], int], chunk_bytes: int | None = None
    ) -> Iterator[tuple[int, bytes]]:
        """Yield a line number and the text from there to where `cut` lets a chunk end (0: not)."""
        held: list[bytes] = []
        line, size, lines = 1, 0, 0
        for chunk, following in pairwise(chain(self.chunks(chunk_bytes), [b""])):
            if following and (end := cut(chunk)):
                block = b"".join([*held, chunk[:end]])
                yield line, block
                line += line_breaks(block)
                held, size, lines, chunk = [], 0, 0, chunk[end:]
            held.append(chunk)
            size, lines = size + len(chunk), lines + line_breaks(chunk)
            if following and (size > MAX_LINE_BYTES or lines > MAX_SENTENCE_TOKENS):
                raise self.error(
                    line,
                    f"the line or sentence here is past the limit of {MAX_LINE_BYTES >> 20} MiB or "
                    f"{MAX_SENTENCE_TOKENS:,} tokens; split it, or check the file's format.",
                )
        if size:
            yield line, b"".join(held)

    def text(self) -> str:
        return self.whole(self.chunks()).decode()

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

    def _as_utf8(self, size: int, quiet: bool) -> Iterator[bytes]:
        """ASCII passes as it is; the first chunk that is more than that shows the encoding."""
        raw = self.raw(size)
        first = next(raw, b"")
        for magic, what in _FOREIGN.items():
            if first.startswith(magic) and not self.start:
                raise self.error(None, f"this is {what}.")
        while first and not self.encoding and first.isascii() and b"\0" not in first:
            yield first
            first = next(raw, b"")
        first += b"".join(islice(raw, HEAD_BYTES // size))
        encoding = self.encoding or _encoding_of(first)
        if encoding == "cp1252" and not self.encoding and not quiet:
            word = next(word for word in first.split() if not word.isascii())[:40].decode(encoding)
            warn(
                f"{self.name} is not UTF-8 and was read as Windows-1252; if words such as {word!r} "
                f"look wrong, give {option('encoding')}."
            )
        try:
            "a".encode(encoding)
        except (LookupError, ValueError) as error:
            raise InputError(f"unknown encoding {encoding!r}; try utf-8 or cp1252.") from error
        for text in codecs.iterdecode(chain([first], raw), encoding):
            yield text.encode("utf-8", "replace")

    def _opener(self) -> Callable[..., Any]:
        try:
            with self.path.open("rb") as stream:
                magic = stream.read(10)
        except OSError as error:
            raise self.error(None, f"cannot read: {error.strerror}.") from error
        return next((opener for m, opener in _OPENERS.items() if re.match(m, magic)), open)


@dataclass(frozen=True, slots=True)
class Rows(File):
    """Rows that are already in memory, which stand where a file would in messages."""

    is_stored: ClassVar[bool] = False

    @classmethod
    def of(cls, name: str) -> "Rows":
        return cls(Path(), name)

    def place(self, line: int | None) -> str:
        return f"{self.name}, row {line}" if line else self.name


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


def _remedy() -> str:
    return f"save it as UTF-8, or name its encoding with {option('encoding')}"


def _encoding_of(sample: bytes) -> str:
    """Where nothing fits, the answer is UTF-8, and decoding names the line at fault."""
    if len(sample) > HEAD_BYTES:  # It may end in half a character.
        ends = range(len(sample) // 4 * 4 - 4, 0, -4)
        sample = sample[: next((i for i in ends if not _INSIDE_CHARACTER.match(sample, i)), 0)]
    with suppress(UnicodeDecodeError):  # A detector takes some valid UTF-8 for Windows-1252.
        sample.decode()
        return "utf_8"
    best = from_bytes(sample, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    return best.encoding if best else "utf_8"


def _without_returns(data: bytes) -> bytes:
    codes = np.frombuffer(data, np.uint8)
    is_return = codes == ord("\r")
    if not is_return[-1] and not (is_return[:-1] & (codes[1:] != ord("\n"))).any():
        return data.translate(None, b"\r")  # Several times as fast as the general way.
    return data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def line_breaks(data: bytes) -> int:
    """Several times as fast as `data.count`, and other threads can run meanwhile."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
