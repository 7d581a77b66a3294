"""Read JSON lines a block at a time, where all are alike: words, perhaps tags, and some fields."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from seqrisk._base.collector import collector_paused
from seqrisk._base.interning import intern, intern_spans
from seqrisk._base.types import Ints
from seqrisk.corpus.corpus import Corpus
from seqrisk.io.decoding import line_breaks
from seqrisk.io.finishing import finish
from seqrisk.io.mappings import Parser, as_field

_QUOTE, _COMMA, _OPEN, _CLOSE = b'",[]'
_SCALAR = str | int | float | bool | None


class _AnyArray(msgspec.Struct, array_like=True, gc=False):
    """It is passed over without being built."""


class _AnyObject(msgspec.Struct, gc=False):
    """Likewise."""


@collector_paused()
def in_bulk(block: bytes, line: int, parser: Parser) -> Corpus | None:
    """Return what the parser would make of these lines, or None if it must look at each."""
    end = block.find(b"\n") + 1 or None
    try:
        first = msgspec.json.decode(block[:end], type=dict)
        if (found := parser.columns(first)) is None:
            return None
        roles, named = found
        kinds = {key: _kind(value) for key, value in first.items()}
        kinds |= {
            key: list[bool] if role == "spaces" else msgspec.Raw for role, key in roles.items()
        }
        rows = _decoder(tuple(kinds.items())).decode_lines(block)
        columns = {key: list(map(attrgetter(f"c{i}"), rows)) for i, key in enumerate(kinds)}
        corpus = _corpus({role: columns[key] for role, key in roles.items()})
    except (ValueError, TypeError, RecursionError):
        return None
    if len(rows) != line_breaks(block.rstrip()) + 1:
        return None
    parser.n_rows += len(rows)
    fields: dict[str, Any] = {
        key: ["" if value is None else as_field(value) for value in values]
        for key, values in columns.items()
        if key in named and kinds[key] is _SCALAR and values.count(None) < len(values)
    }
    lines = np.repeat(line + np.arange(len(rows)), corpus.lengths)
    return finish(replace(corpus, fields=fields), parser.layout, lines)


def _corpus(columns: Mapping[str, list[Any]]) -> Corpus:
    corpus = Corpus(*_strings(columns["words"]))
    if "tags" in columns:
        tagset, ids, offsets = _strings(columns["tags"])
        if not np.array_equal(offsets, corpus.offsets):
            raise ValueError("words and tags differ in number")
        corpus = corpus.with_tags(tagset, ids)
    if (spaces := columns.get("spaces")) is None:
        return corpus
    if list(map(len, spaces)) != corpus.lengths.tolist():
        raise ValueError("words and spaces differ in number")
    return replace(corpus, spaces=np.frombuffer(bytearray(chain.from_iterable(spaces)), bool))


def _strings(arrays: list[msgspec.Raw]) -> tuple[list[str], Ints, Ints]:
    """Take valid JSON arrays of strings. Return the distinct strings, their ids and the offsets."""
    text = b"".join([b'"]', *arrays, b'["'])  # So every array is between two like it.
    if is_escaped := b"\\" in text:
        text = text.replace(rb"\\", rb"\u005c").replace(rb"\"", rb"\u0022")
    data = np.frombuffer(text, np.uint8)
    closing, opening = np.flatnonzero(data == _QUOTE).reshape(-1, 2).T
    is_last = (data[closing + 1] == _CLOSE) & (data[closing + 2] == _OPEN)
    are_strings = (opening - closing <= 3) & (is_last | (data[closing + 1] == _COMMA))
    if not are_strings.all() or np.count_nonzero(is_last) != len(arrays) + 1:
        raise ValueError("an array is empty, or holds more than strings")
    values, ids = intern_spans(text, opening[:-1] + 1, closing[1:])
    if is_escaped:
        values = msgspec.json.decode('["' + '","'.join(values) + '"]')
    if is_escaped and len(set(values)) < len(values):  # Some string was spelt in two ways.
        values, table = intern(values)
        ids = table[ids]
    if "" in values:
        raise ValueError("a string is empty")
    return values, ids, np.flatnonzero(is_last)


def _kind(value: Any) -> Any:
    if isinstance(value, list):
        return _AnyArray
    return _AnyObject if isinstance(value, dict) else _SCALAR


@lru_cache(maxsize=16)
def _decoder(kinds: tuple[tuple[str, Any], ...]) -> Any:
    """Return one that refuses a record with other keys, or with other kinds of values."""
    fields = [(f"c{i}", kind, msgspec.field(name=key)) for i, (key, kind) in enumerate(kinds)]
    row = msgspec.defstruct("Row", fields, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(row)
