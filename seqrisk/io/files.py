"""From paths to shards: expand folders and globs, spool pipes, and cut large files into ranges."""

import glob
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import ceil
from pathlib import Path
from typing import BinaryIO

from seqrisk._base.errors import InputError, warn
from seqrisk._base.files import refuse_url
from seqrisk._base.types import FilePath
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.text import rebatch
from seqrisk.io import columns, formats, jsonl, names, prose
from seqrisk.io.decoding import File, format_suffix
from seqrisk.io.layout import Layout, Options

SHARD_BYTES = 4 << 20  # Small enough that the workers finish together.
_COMPRESSION_RATIO = 6  # A guess, used only to size shards.
_DOCUMENTATION = re.compile(r"readme|licen[cs]e|changelog|contributing", re.IGNORECASE)


class Spool:
    """A temporary copy of a stream, deleted along with this object."""

    def __init__(self, stream: BinaryIO, name: str) -> None:
        try:
            with tempfile.NamedTemporaryFile(prefix="seqrisk-", delete=False) as copy:
                self.path = Path(copy.name)
                weakref.finalize(self, self.path.unlink, missing_ok=True)
                shutil.copyfileobj(stream, copy)
        except OSError as error:
            raise InputError(
                f"{name}: cannot copy it to {tempfile.gettempdir()}: {error.strerror}; free some "
                "space, or set TMPDIR."
            ) from error


@dataclass(frozen=True, slots=True)
class FileShard:
    """Some small files, or a range of a large one."""

    files: Sequence[File]
    options: Options
    size: int  # About how many bytes of text.
    spools: Sequence[Spool] = ()

    @property
    def is_portable(self) -> bool:
        return not self.spools

    def __call__(self) -> Iterator[Corpus]:
        layouts = (formats.sniff(file, self.options) for file in self.files)
        return rebatch(block for layout in layouts for block in layout.read())


def shards(paths: Sequence[FilePath], options: Options) -> list[FileShard]:
    """Plan the shards. They depend on the files alone, never on who will read them."""
    groups: list[list[File]] = []
    sizes: list[int] = []
    spools: dict[Path, Spool] = {}
    for file, spool in opened(paths, options):
        if spool:
            spools[file.path] = spool
        for part, size in _parts(file, options):
            if not groups or sizes[-1] + size > SHARD_BYTES or groups[-1][0].suffix != file.suffix:
                groups.append([])
                sizes.append(0)
            groups[-1].append(part)
            sizes[-1] += size
    return [
        FileShard(files, options, size, [spools[f.path] for f in files if f.path in spools])
        for files, size in zip(groups, sizes, strict=True)
    ]


def opened(paths: Sequence[FilePath], options: Options) -> Iterator[tuple[File, Spool | None]]:
    """Yield each file, and for a pipe the copy that must be kept while it is read."""
    found = expand(paths)
    annotated = [path for path in found if path.suffix.lower() == ".ann"]  # They bring their texts.
    texts = {path.with_suffix(suffix) for path in annotated for suffix in (".txt", ".TXT")}
    return (_open(path, options) for path in found if path not in texts)


def expand(paths: Sequence[FilePath]) -> list[Path]:
    """Return the files meant by these files, folders and globs. `-` is standard input."""
    files: list[Path] = []
    for path in map(Path, paths):
        try:
            if str(path) == "-" or path.exists():
                matches = [path]
            else:
                refuse_url(path)
                pattern = str(path.expanduser())
                matches = [Path(name) for name in sorted(glob.glob(pattern, recursive=True))]  # noqa: PTH207
            if not matches:
                raise InputError(f"{path}: no such file or folder, and nothing matches it.")
            found = [file for m in matches for file in (_files_in(m) if m.is_dir() else [m])]
        except (OSError, RuntimeError) as error:
            raise InputError(f"{path}: cannot read: {error}.") from error
        files += dict.fromkeys(found)
    return files


def _files_in(folder: Path) -> list[Path]:
    files = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and not (_DOCUMENTATION.match(path.name) or path.name in names.SIDECARS)
    ]
    known = [path for path in files if format_suffix(path.name) in ("", *formats.BY_SUFFIX)]
    if not known:
        raise InputError(
            f"{folder}: the folder has no file ending in {', '.join(formats.BY_SUFFIX)}; name "
            "the files, or give a glob."
        )
    if skipped := sorted({path.suffix for path in set(files) - set(known)}):
        warn(f"{folder}: skipped the files ending in {', '.join(skipped)}; name them to read them.")
    return known


def _open(path: Path, options: Options) -> tuple[File, Spool | None]:
    if str(path) == "-":
        if sys.stdin is None:
            raise InputError("standard input is closed; name a file instead of -.")
        name, spool = "standard input", Spool(sys.stdin.buffer, "standard input")
    elif path.is_file():
        return File(path.absolute(), str(path), options.encoding), None
    else:  # A pipe can be read only once.
        try:
            with path.open("rb") as stream:
                name, spool = str(path), Spool(stream, str(path))
        except OSError as error:
            raise InputError(f"{path}: cannot read: {error.strerror}.") from error
    return File(spool.path, name, options.encoding), spool


def _parts(file: File, options: Options) -> list[tuple[File, int]]:
    """Return the file's ranges, and about how many bytes of text each holds."""
    size = file.path.stat().st_size
    if file.is_compressed():
        return [(file, size * _COMPRESSION_RATIO)]
    if size <= 2 * SHARD_BYTES or not file.is_seekable():
        return [(file, size)]
    layout, head = formats.recognise(file, options)
    boundary = _boundary(layout, head)
    # Equal ranges, in a number that cores divide, let the workers finish together.
    cuts, step = [0], ceil(size / (4 * ceil(size / (4 * SHARD_BYTES))))
    for position in range(step, size, step) if boundary else ():
        start = position
        for chunk in replace(file, start=position, stop=position + step).raw(1 << 16):
            if match := re.search(boundary, chunk):
                cuts.append(start + match.end())
                break
            start += len(chunk)
    parts, row = [], 1
    for start, stop in pairwise([*cuts, size]):
        parts.append((replace(file, start=start, stop=stop, first_row=row), stop - start))
        if layout.format == "jsonl":  # A row without an id is known by its number.
            row += sum(chunk.count(b"\n") for chunk in parts[-1][0].raw())
    return parts


def _boundary(layout: Layout, head: str) -> bytes:
    """Return the pattern after which a range may start; empty if the file must be read whole."""
    format = layout.format
    if format in ("conllu", "conll"):
        openers = [o for o in (columns.DOCSTART, "# newdoc") if f"\n{o}" in f"\n{head}"]
        if openers:  # Documents are kept whole.
            return rb"\n[ \t\r]*\n(?=%s)" % openers[0].encode()
    if format in ("conllu", "conll") or (format == "text" and prose.is_wrapped(head)):
        return rb"\n[ \t\r]*\n"
    if format == "jsonl" and jsonl.is_by_line(head):
        return rb"\n" if jsonl.decide(layout, head).row == "record" else b""
    return rb"\n" if format in ("text", "tokens") else b""
