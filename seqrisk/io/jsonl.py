"""JSON lines, and JSON files that hold one array of the same records."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from seqrisk.corpus.checks import MAX_JSON_DEPTH
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import entities, is_entity_tagset
from seqrisk.io import cells, jsonl_columns, mappings
from seqrisk.io.decoding import HEAD_BYTES, File, after_last_line
from seqrisk.io.layout import Layout
from seqrisk.io.mappings import Parser, Scalar

_OWN_KEYS = ("tokens", "tags", "spaces", "confidences", "entities", "probabilities", "features")
_ARRAY_OF_RECORDS = re.compile(r"\s*\[\s*[\[{]")
_OPEN_OBJECT = re.compile(r"\s*[\[{] *\n")
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')
_BETWEEN_VALUES = re.compile(r"[\s,]*")
_DECODER = json.JSONDecoder(strict=False)  # Lets tabs stand inside strings.
_strictly = msgspec.json.Decoder().decode
_encode = json.JSONEncoder(ensure_ascii=False).encode


def decide(layout: Layout, head: str) -> Layout:
    file = layout.file
    if not is_by_line(head) or (file.suffix == ".json" and head.lstrip().startswith("[")):
        return mappings.decide(layout, _document(file))
    whole = replace(file, start=0, stop=None)
    layout = mappings.decide(layout, _lines(whole.blocks(after_last_line, HEAD_BYTES), whole))
    return replace(layout, blocks=_by_line) if layout.row == "record" else layout


def _by_line(layout: Layout) -> Iterator[Corpus]:
    """From the first block that cannot be read in bulk, the parser looks at each record."""
    parser, blocks = Parser(layout), layout.file.blocks(after_last_line)
    for line, block in blocks:
        if (corpus := jsonl_columns.in_bulk(block, line, parser)) is None:
            values = _lines(chain([(line, block)], blocks), layout.file)
            yield from parser.corpora(mappings.plain(values, layout))
            return
        yield corpus


def is_by_line(head: str) -> bool:
    return not _ARRAY_OF_RECORDS.match(head) and not _OPEN_OBJECT.match(head)


def _lines(blocks: Iterable[tuple[int, bytes]], file: File) -> Iterator[tuple[int, Any]]:
    for first, block in blocks:
        for line, text in enumerate(block.decode().split("\n"), first):
            if text := text.strip():
                _check_depth(text, file, line)
                try:
                    value = _strictly(text)
                except ValueError:  # Python's parser takes NaN and more, or else names the fault.
                    value = _record(text, file, line)
                yield line, value


def _record(text: str, file: File, line: int) -> Any:
    value, end = _decode(text, 0, file, line)
    if text[end:] not in ("", ","):
        raise file.error(line, "there is more after the record; write one per line.")
    return value


def _document(file: File) -> Iterator[tuple[int, Any]]:
    """Yield the items of an array, or objects that each span several lines."""
    text = file.text().rstrip()
    _check_depth(text, file, None)
    is_array = text.lstrip().startswith("[")
    if is_array and not text.endswith("]"):
        raise file.error(None, "the JSON array never closes, so the file may be cut short.")
    start, end, line = 0, text.find("[") + 1 if is_array else 0, 1
    while True:
        previous, start = start, _BETWEEN_VALUES.match(text, end).end()  # type: ignore[union-attr]
        if start >= len(text) - is_array:
            return
        line += text.count("\n", previous, start)
        value, end = _decode(text, start, file, line)
        yield line, value


def _decode(text: str, start: int, file: File, line: int) -> tuple[Any, int]:
    try:
        return _DECODER.raw_decode(text, start)
    except json.JSONDecodeError as error:
        raise file.error(
            line + text.count("\n", start, error.pos),
            f"this is not valid JSON at column {error.colno} ({error.msg}); mend or delete it.",
        ) from error
    except ValueError as error:
        raise file.error(line, "a number here has thousands of digits; mend it.") from error


def _check_depth(text: str, file: File, line: int | None) -> None:
    if text.count("[") + text.count("{") <= MAX_JSON_DEPTH:
        return
    outside = np.frombuffer(_STRING.sub("", text).encode(), np.uint8) | 0x20  # [] become {}.
    brackets = outside[(outside == ord("{")) | (outside == ord("}"))]
    steps = np.where(brackets == ord("{"), np.int8(1), np.int8(-1))
    if np.cumsum(steps, dtype=np.int32).max(initial=0) > MAX_JSON_DEPTH:
        message = f"the JSON is nested past the limit of {MAX_JSON_DEPTH} levels; flatten it."
        raise file.error(line, message)


class Writer(cells.Writer):
    """Writes one object per sentence: the input's scalar fields, then what the batch holds."""

    def draft(self, batch: Corpus) -> bytes:
        return cells.utf_8("".join(f"{line}\n" for line in self.objects(batch)))

    def objects(self, batch: Corpus) -> Iterator[str]:
        return objects(batch)


class ArrayWriter(Writer):
    """Writes the same objects as one JSON array."""

    before = b"[\n"

    def draft(self, batch: Corpus) -> bytes:
        return cells.utf_8(",\n".join(self.objects(batch)))

    def place(self, draft: bytes) -> bytes:
        text, self.before = self.before + draft, b",\n"
        return text

    def close(self) -> bytes:
        return b"\n]\n"


def objects(batch: Corpus) -> Iterator[str]:
    def lists(key: str, texts: Any) -> list[str]:
        return [f'"{key}": [{", ".join(row)}]' for row in batch.split(texts.tolist())]

    members = [
        [f"{key}: {value if isinstance(value, Scalar) else _encode(value)}" for value in values]
        for name, values in cells.own_fields(batch).items()
        if name not in _OWN_KEYS and (key := _encode(name))
    ]
    members.append(lists("tokens", cells.spread(batch.vocabulary, batch.word_ids, _encode)))
    if batch.tagset:
        members.append(lists("tags", cells.spread(*cells.tags_of(batch), _encode)))
    if batch.spaces is not None:
        members.append(lists("spaces", cells.spread(["false", "true"], batch.spaces.astype(int))))
    if batch.confidences is not None:
        members.append(lists("confidences", _numbers(batch.confidences)))
        if is_entity_tagset(batch.tagset):
            members.append(_entities(batch))
    if batch.probabilities is not None:
        rows = batch.probabilities.round(6).tolist()
        named = [{t: p for t, p in zip(batch.tagset, row, strict=True) if p} for row in rows]
        members.append([f'"probabilities": {_encode(row)}' for row in batch.split(named)])
    if batch.dense is not None:
        members.append([f'"features": {_encode(r.tolist())}' for r in batch.split(batch.dense)])
    return (f"{{{', '.join(row)}}}" for row in zip(*members, strict=True))


def _numbers(confidences: Any) -> Any:
    return cells.spread(*cells.decimals(confidences), lambda text: text.replace("_", "null"))


def _entities(batch: Corpus) -> list[str]:
    """List entities by token, each with the least confidence of its tokens."""
    found = entities(batch.tagset, batch.tags_in(batch.tagset), batch.offsets)
    tokens: Any = batch.confidences
    confidences = np.array([tokens[start:end].min() for start, end, _ in found.tolist()])
    listed: list[list[str]] = [[] for _ in range(len(batch))]
    sentences = found.sentences(batch.offsets)
    firsts = batch.offsets[sentences].tolist()
    rows = zip(found.tolist(), sentences.tolist(), firsts, _numbers(confidences), strict=True)
    for (start, end, type), sentence, first, confidence in rows:
        listed[sentence].append(
            f'{{"start": {start - first}, "end": {end - first}, "type": {_encode(type)}, '
            f'"confidence": {confidence}}}'
        )
    return [f'"entities": [{", ".join(row)}]' for row in listed]
