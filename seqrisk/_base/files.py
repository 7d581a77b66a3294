"""Write local files, whole or not at all."""

from __future__ import annotations

import atexit
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from seqrisk._base.errors import InputError, is_own_program

if TYPE_CHECKING:  # That module loads numpy, which `seqrisk --help` must not wait for.
    from seqrisk._base.types import FilePath

_URL = re.compile(r"(\w{2,}):/(.*)")  # A path keeps one of the two slashes.


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` only if the block finishes."""
    try:
        if Path(path).exists() and not Path(path).is_file():  # A device or a pipe.
            with Path(path).open("wb") as stream:
                yield stream
        else:
            with _draft_of(Path(path).resolve()) as stream:
                yield stream
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror or error}.") from error


@contextmanager
def new_folder(path: FilePath) -> Iterator[Path]:
    """Yield a folder whose files become those of `path` only if the block finishes."""
    if not is_own_program.is_set():  # A command checked at its start, and would lose its work.
        check_folder(path)
    target = Path(path).resolve()
    try:
        # A folder that exists may be a mount point, which cannot be replaced.
        with _draft(target, target if target.is_dir() else target.parent) as draft:
            draft.mkdir()
            yield draft
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror or error}.") from error


@contextmanager
def _draft_of(target: Path) -> Iterator[BinaryIO]:
    with _draft(target, target.parent) as draft, draft.open("xb") as stream:
        if target.exists():
            shutil.copymode(target, draft)
        yield stream
        stream.flush()
        os.fsync(stream.fileno())


@contextmanager
def _draft(target: Path, folder: Path) -> Iterator[Path]:
    """Yield a new name in the folder. What is written there is removed only if it is unfinished."""
    draft = folder / f".{target.name[:100]}.{secrets.token_hex(4)}.part"
    discard = atexit.register(partial(_remove, draft))
    try:
        yield draft
    except BaseException:
        discard()
        raise
    finally:
        atexit.unregister(discard)
    try:
        _move(draft, target)
    except OSError as error:
        raise InputError(
            f"{target}: cannot write: {error.strerror or error}. The finished work is kept as "
            f"{draft}; move it by hand."
        ) from error


def _move(draft: Path, target: Path) -> None:
    if draft.parent != target:
        draft.replace(target)
        return
    if list(target.iterdir()) != [draft]:
        raise FileExistsError("the folder is no longer empty")
    for entry in list(draft.iterdir()):
        entry.replace(target / entry.name)
    draft.rmdir()


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            path.unlink()


def write_text(path: FilePath, text: str) -> None:
    """Write `text` to `path` atomically, as UTF-8."""
    with replacing(path) as stream:
        stream.write(text.encode("utf-8", "backslashreplace"))


def refuse_url(path: FilePath) -> None:
    if url := _URL.match(Path(path).as_posix()):
        raise InputError(
            f"{url[1]}://{url[2]}: only local files can be used; copy it, or mount its store."
        )


def check_output(path: FilePath, inputs: Iterable[FilePath] = ()) -> None:
    """Refuse, before any long work, an output that cannot be written or that is an input."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{path}: cannot write: it is a folder; name a file.")
    _check_parent(target)
    if target.is_file() and any(os.path.isfile(i) and target.samefile(i) for i in inputs):  # noqa: PTH113
        raise InputError(f"{path} is also an input; choose another name for the output.")


def check_folder(path: FilePath) -> None:
    """Refuse, before any long work, a folder for output that cannot be made or is in use."""
    target = Path(path)
    _check_parent(target)
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(
            f"{path} exists, and is not an empty folder; delete it, or name a new one."
        )


def _check_parent(target: Path) -> None:
    if not target.parent.is_dir():
        refuse_url(target)
        raise InputError(f"{target}: cannot write: the folder {target.parent} does not exist.")
