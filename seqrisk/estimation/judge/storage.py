"""Store nested dataclasses as JSON values and arrays. Their type hints say how to rebuild them.

The field names are therefore the format: renaming one needs a new `VERSION`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np
from scipy import sparse

from seqrisk._base.archive import Archive
from seqrisk._base.errors import InputError

FORMAT = "seqrisk judge"
VERSION = 1

T = TypeVar("T")


def to_archive(value: Any) -> Archive:
    arrays: dict[str, Any] = {}
    return Archive({"format": FORMAT, "version": VERSION, "judge": _pack(value, arrays)}, arrays)


def from_archive(kind: type[T], archive: Archive) -> T:
    if archive.header["version"] > VERSION:
        raise InputError("its judge comes from a later release; upgrade seqrisk.")
    return _unpack(kind, archive.header["judge"], archive.arrays)


def _pack(value: Any, arrays: dict[str, Any]) -> Any:
    if is_dataclass(value):
        return {field.name: _pack(getattr(value, field.name), arrays) for field in fields(value)}
    if isinstance(value, np.ndarray):
        arrays[name := f"judge-{len(arrays)}"] = value
        return name
    if sparse.issparse(value):
        parts = _pack([value.data, value.indices, value.indptr], arrays)
        return {"csr": parts, "shape": list(map(int, value.shape))}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, frozenset):
        return sorted(value)
    if isinstance(value, list | tuple):
        return [_pack(inner, arrays) for inner in value]
    return value


def _unpack(kind: Any, stored: Any, arrays: Mapping[str, Any]) -> Any:
    origin, inner = get_origin(kind), get_args(kind)
    if origin is UnionType and NoneType in inner:
        return None if stored is None else _unpack(inner[0], stored, arrays)
    if is_dataclass(kind) and isinstance(kind, type):
        hints = get_type_hints(kind)
        return kind(*(_unpack(hints[f.name], stored[f.name], arrays) for f in fields(kind)))
    if origin in (Sequence, tuple, frozenset):
        items = (_unpack(inner[0], item, arrays) for item in stored)
        return frozenset(items) if origin is frozenset else tuple(items)
    if kind in (int, float, str, bool):
        return kind(stored)
    if origin is Mapping:
        return {str(key): inner[1](value) for key, value in stored.items()}
    if inner and all(isinstance(choice, str) for choice in inner):  # A Literal.
        return inner[inner.index(stored)]
    if isinstance(stored, str):
        return arrays[stored]
    matrix = sparse.csr_array(tuple(arrays[name] for name in stored["csr"]), tuple(stored["shape"]))
    matrix.check_format(full_check=True)
    return matrix
