"""The container of models and saved estimators: a zip of one JSON header and .npy arrays.

Nothing in it is executable, equal content gives equal bytes, and no size is believed unchecked.
"""

import hashlib
import io
import json
import math
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any, TypeVar

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from seqrisk._base.errors import InputError
from seqrisk._base.files import refuse_url, replacing
from seqrisk._base.types import FilePath

H = TypeVar("H", bound=Struct)

MAX_BYTES = 2 << 30  # Decompressed, in all.
_HEADER = "header.json"
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    msgspec.ValidationError,
    AttributeError,
    EOFError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)


@dataclass(frozen=True, slots=True, eq=False)
class Archive:
    """JSON values and named numeric arrays. The header holds `format` and `version`."""

    header: Mapping[str, Any]
    arrays: Mapping[str, NDArray[Any]]

    def digest(self) -> str:
        """Return the SHA-256 of the content, which does not depend on compression."""
        return digest(self.header, (self.arrays[name] for name in sorted(self.arrays)))

    def header_as(self, kind: type[H]) -> H:
        """Return the header as a struct, with its types checked. Lists may become arrays."""
        return msgspec.convert(self.header, kind, dec_hook=lambda _, rows: np.array(rows, float))

    def part(self, header: Mapping[str, Any], prefix: str) -> "Archive":
        """Return the archive that has this header, and the arrays whose names have this prefix."""
        own = (name for name in self.arrays if name.startswith(prefix))
        return Archive(header, {name.removeprefix(prefix): self.arrays[name] for name in own})


def digest(header: Mapping[str, Any], arrays: Iterable[NDArray[Any]]) -> str:
    """Return the SHA-256 of JSON values and of arrays, which may come in pieces."""
    state = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for array in arrays:
        state.update(np.ascontiguousarray(array).ravel().data)
    return state.hexdigest()


def write_archive(path: FilePath, archive: Archive) -> None:
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as bundle:
        members = {_HEADER: json.dumps(archive.header, allow_nan=False).encode()}
        for name, array in archive.arrays.items():
            buffer = io.BytesIO()
            np.save(buffer, np.asarray(array, order="C"), allow_pickle=False)
            members[f"{name}.npy"] = buffer.getvalue()
        for name, data in members.items():
            bundle.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, compresslevel=1)


@contextmanager
def reading_archive(path: FilePath, format: str, version: int) -> Iterator[Archive]:
    """Yield the archive at `path`, of this format and at most this version.

    Build the object inside the block: a missing key or a wrong shape there is reported as damage.
    """
    with reporting_damage(
        path, lambda error: f"a {format} file ({error}); copy or create it again."
    ):
        with zipfile.ZipFile(path) as bundle:
            if sum(member.file_size for member in bundle.infolist()) > MAX_BYTES:
                raise InputError(f"it unpacks to more than the limit of {MAX_BYTES >> 30} GiB.")
            with _open(bundle, _HEADER) as stream:  # Bounded, even if the stated size is a lie.
                header = json.loads(stream.read(bundle.getinfo(_HEADER).file_size))
            _check_header(header, format, version)
            names = [name for name in bundle.namelist() if name.endswith(".npy")]
            arrays = {name.removesuffix(".npy"): _read_array(bundle, name) for name in names}
        yield Archive(header, arrays)


@contextmanager
def reporting_damage(path: FilePath, expected: Callable[[Exception], str]) -> Iterator[None]:
    """Turn whatever reading a binary file raises into an `InputError` that names the file.

    Args:
        expected: given the error, completes "PATH is damaged or is not ...", with the remedy.
    """
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        refuse_url(path)
        raise InputError(f"{path}: cannot read: {error.strerror or error}.") from error
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged or is not {expected(error)}") from error


def _check_header(header: Mapping[str, Any], format: str, version: int) -> None:
    if header["format"] != format:
        raise InputError(f"expected a {format} file, but this is a {header['format']} file.")
    if header["version"] > version:
        raise InputError(
            f"it has format version {header['version']}, and this seqrisk reads up to "
            f"{version}; upgrade seqrisk."
        )


def _open(bundle: zipfile.ZipFile, name: str) -> IO[bytes]:
    if bundle.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} has an unknown compression")
    return bundle.open(name)


def _read_array(bundle: zipfile.ZipFile, name: str) -> NDArray[Any]:
    """Check the header first, since NumPy allocates whatever it claims."""
    with _open(bundle, name) as stream:
        np.lib.format.read_magic(stream)
        shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(stream)
        if fortran_order or dtype.kind not in "biuf":
            raise ValueError(f"an array has the unexpected type {dtype}")
        if stream.tell() + math.prod(shape) * dtype.itemsize != bundle.getinfo(name).file_size:
            raise ValueError(f"{name} does not have the size that it claims")
        stream.seek(0)
        return np.lib.format.read_array(stream, allow_pickle=False)
