"""Read and write `.crfsuite` files exactly. CRFsuite's own dump rounds weights to six decimals.

A file is a header, the features (FEAT), string tables of labels and of attributes, and lists of
the features that leave each label (LFRF) and each attribute (AFRF).
"""

import json
import struct
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.types import Ints
from seqrisk.taggers.linear import cqdb
from seqrisk.taggers.linear.chain_model import check_size
from seqrisk.taggers.linear.parameters import Parameters

MAGIC = b"lCRF"
# An attribute with this prefix, then JSON, holds a model's lineage. It has no weights.
_LINEAGE_PREFIX = "__seqrisk_lineage_1__"

_HEADER = struct.Struct("<4sI4s9I")
_CHUNK = struct.Struct("<4s2I")  # name, size, count
_FEATURE = np.dtype(
    [("is_transition", "<u4"), ("source", "<u4"), ("tag", "<u4"), ("weight", "<f8")]
)

Model = tuple[tuple[str, ...], list[str], Parameters, dict[str, Any]]


def parse(data: bytes) -> Model:
    """Return the tags, attributes, weights and lineage in a file's bytes."""
    try:
        return _parse(data)
    except InputError:
        raise
    except (struct.error, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"the CRFsuite model is damaged ({error}); copy it again.") from error


def _parse(data: bytes) -> Model:
    magic, size, kind, version, _, n_tags, n_attributes, *at = _HEADER.unpack_from(data)
    if (magic, kind, version) != (MAGIC, b"FOMC", 100):
        raise ValueError("its header is not that of a first-order model")
    if size != len(data):
        raise ValueError(f"it has {len(data):,} of the {size:,} bytes that its header states")
    tags, attributes = cqdb.parse(data, at[1], n_tags), cqdb.parse(data, at[2], n_attributes)
    check_size(n_attributes, n_tags)
    name, _, count = _CHUNK.unpack_from(data, at[0])
    features = np.frombuffer(data, _FEATURE, count, at[0] + _CHUNK.size)
    kinds, sources = features["is_transition"], features["source"].astype(np.int64)
    in_range = (sources < np.where(kinds, n_tags, n_attributes)) & (features["tag"] < n_tags)
    if name != b"FEAT" or (kinds > 1).any() or not in_range.all():
        raise ValueError("a weight belongs to no attribute or label")
    if not (features["weight"] < np.inf).all():
        raise ValueError("a weight is NaN or infinite")
    array = np.zeros((n_attributes + n_tags + 2, n_tags))
    np.add.at(array, (sources + (kinds > 0) * n_attributes, features["tag"]), features["weight"])
    lineage = {}
    if attributes and attributes[-1].startswith(_LINEAGE_PREFIX):
        lineage = dict(json.loads(attributes.pop().removeprefix(_LINEAGE_PREFIX)))
        array = np.delete(array, len(attributes), axis=0)
    return tuple(tags), attributes, Parameters(array), lineage


def serialise(
    tags: Sequence[str],
    attributes: Sequence[str],
    parameters: Parameters,
    lineage: Mapping[str, Any],
) -> bytes:
    """Return a file's bytes. Like CRFsuite, leave out zero weights and unused attributes."""
    if parameters.start.any() or parameters.end.any():
        raise InputError(
            "this model has start and end scores, which a .crfsuite file cannot hold; "
            "save it under another extension."
        )
    used = np.flatnonzero(parameters.weights.any(axis=1)).tolist()
    names = [attributes[i] for i in used] + [_LINEAGE_PREFIX + json.dumps(lineage)] * bool(lineage)
    blank = np.zeros((len(names) - len(used), len(tags)))
    table = np.vstack([parameters.weights[used], blank, parameters.transition])
    rows, columns = np.nonzero(table)
    features = np.zeros(len(rows), _FEATURE)
    features["is_transition"] = rows >= len(names)
    features["source"] = rows - len(names) * (rows >= len(names))
    features["tag"], features["weight"] = columns, table[rows, columns]
    bounds = np.searchsorted(rows, np.arange(len(table) + 1))

    data, at = bytearray(_HEADER.size), []
    feat = _CHUNK.pack(b"FEAT", _CHUNK.size + features.nbytes, len(rows)) + features.tobytes()
    for chunk in (feat, cqdb.serialise(tags), cqdb.serialise(names)):
        at.append(len(data))
        data += chunk
    data += bytes(-len(data) % 4)
    for name, part, spare in (
        (b"LFRF", bounds[len(names) :], 2),
        (b"AFRF", bounds[: len(names) + 1], 0),
    ):
        at.append(len(data))
        data += _references(name, part, spare, len(data))
    _HEADER.pack_into(data, 0, MAGIC, len(data), b"FOMC", 100, 0, len(tags), len(names), *at)
    return bytes(data)


def _references(name: bytes, bounds: Ints, spare: int, at: int) -> bytes:
    """List features bounds[i]:bounds[i + 1] for each source i, after a directory of offsets."""
    count = len(bounds) - 1 + spare
    directory: list[int] = []
    lists: list[int] = []
    for first, stop in pairwise(bounds.tolist()):
        directory.append(at + _CHUNK.size + 4 * (count + len(lists)))
        lists += [stop - first, *range(first, stop)]
    body = np.array(directory + [0] * spare + lists, "<u4").tobytes()
    return _CHUNK.pack(name, _CHUNK.size + len(body), count) + body
