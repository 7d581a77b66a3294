"""Understand one JSON object, or one CSV row, that holds a whole sentence or text."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from seqrisk.corpus.formats import names, spans
from seqrisk.corpus.formats.decoding import File
from seqrisk.corpus.formats.options import Options
from seqrisk.corpus.formats.records import Record

_LARGEST_SIDECAR = 16 << 20


class Scalar(str):
    """A JSON number or boolean held as text, to be written back without quotation marks."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Keys:
    """Which of an object's keys holds what."""

    words: str | None
    text: str | None
    labels: tuple[str, ...]  # Tags or spans, in order of preference.
    confidences: str | None
    probabilities: str | None
    tag_names: str | None
    fields: tuple[str, ...]

    @classmethod
    def of(cls, keys: Sequence[str], column: str | None) -> "Keys":
        words, text = names.find(keys, names.WORD), names.find(keys, names.TEXT)
        wanted = [names.plain(column)] if column else dict.fromkeys(names.TAG + names.SPANS)
        return cls(
            words,
            text,
            tuple(filter(None, (names.find(keys, [name]) for name in wanted))),
            names.find(keys, names.CONFIDENCE),
            names.find(keys, names.PROBABILITIES),
            names.find(keys, names.TAG_NAMES),
            tuple(key for key in keys if key not in (words, text)),
        )


class Parser:
    """Turns the objects of one file into records."""

    def __init__(self, file: File, options: Options, *, has_spans: bool = False) -> None:
        self.file, self.options = file, options
        self.has_spans = has_spans  # If so, a text that lists none has no entities.
        self._last: tuple[tuple[str, ...], Keys] = ((), Keys.of((), None))

    def record(self, value: Any, line: int) -> Record:
        try:
            return self._record(_as_object(value), line)
        except ValueError as error:
            raise self.file.error(line, str(error)) from error

    def _record(self, value: Mapping[str, Any], line: int) -> Record:
        if tuple(value) != self._last[0]:
            self._last = (tuple(value), Keys.of(tuple(value), self.options.column))
        keys = self._last[1]
        record = _unlabelled(value, keys, line)
        if self.options.tags == "unread":
            return record
        self._add_labels(record, value, keys)
        if keys.confidences and isinstance(value[keys.confidences], list):
            record.confidences = value[keys.confidences]
        if keys.probabilities and isinstance(rows := value[keys.probabilities], list):
            record.probabilities = [self._distribution(row, value, keys) for row in rows]
        return record

    def _add_labels(self, record: Record, value: Mapping[str, Any], keys: Keys) -> None:
        key = next((key for key in keys.labels if isinstance(value[key], list)), None)
        labels = value[key] if key else []
        are_spans = isinstance(labels[0], list | dict) if labels else self.has_spans
        if key and not labels and names.plain(key) in names.SPANS and record.text is not None:
            are_spans = True
        if are_spans and record.text is not None:
            record.spans = spans.parse(labels)
            if record.words and all(isinstance(word, str) for word in record.words):
                record.tags = spans.to_tags(record.text, record.words, record.spans, self.file)
        elif are_spans and labels:
            raise ValueError(f'"{key}" holds character spans, which need a "text"; add it.')
        elif key:
            if record.words is None:
                record.words = (record.text or "").split()
            if len(labels) != len(record.words):
                raise ValueError(
                    f"there are {len(record.words)} tokens but {len(labels)} tags; give one tag "
                    "per token."
                )
            is_numbered = labels and type(labels[0]) is int
            record.tags = (
                _named(labels, self._tag_names(key, value, keys)) if is_numbered else labels
            )

    def _distribution(self, row: Any, value: Mapping[str, Any], keys: Keys) -> Any:
        if not isinstance(row, list):
            return row
        tag_names = self._tag_names(keys.labels[0] if keys.labels else "tags", value, keys)
        if len(row) != len(tag_names):
            raise ValueError(f"a token has {len(row)} probabilities for {len(tag_names)} tags.")
        return dict(zip(tag_names, row, strict=True))

    def _tag_names(self, key: str, value: Mapping[str, Any], keys: Keys) -> Sequence[str]:
        found = self.options.tag_names or _as_names(value.get(f"{key}_names"))
        found = found or _as_names(value.get(keys.tag_names or ""))
        found = found or self._sidecar.get(key) or self._sidecar.get("")
        if not found:
            raise ValueError(
                'tags are given by number, without their names; add a "tag_names" list to each '
                "record, or put dataset_info.json or labels.txt in the file's folder."
            )
        return found

    @cached_property
    def _sidecar(self) -> Mapping[str, Sequence[str] | None]:
        """The tag names stored beside the file: by key, or for any key under the empty one."""
        found: dict[str, Sequence[str] | None] = {}
        for name in names.SIDECARS:
            path = self.file.path.with_name(name)
            if not path.is_file() or path.stat().st_size > _LARGEST_SIDECAR:
                continue
            sidecar = File(path, str(path))
            text = sidecar.whole(sidecar.chunks()).decode()
            try:
                content = text.split() if name.endswith(".txt") else json.loads(text)
                listed = _as_names(content)
                found = ({"": listed} if listed else _class_labels(content)) | found
            except (ValueError, RecursionError) as error:
                raise ValueError(f"{path}, which names the tags, is not valid JSON.") from error
        return found


def _as_object(value: Any) -> Mapping[str, Any]:
    match value:
        case dict():
            return value
        case str():
            return {"text": value}
        case [str(text), dict(annotations)]:  # spaCy's training examples.
            return {**annotations, "text": text}
        case list():
            return {"tokens": value}
    raise ValueError(f'expected an object such as {{"tokens": [...]}}, not {value!r:.40}.')


def _unlabelled(value: Mapping[str, Any], keys: Keys, line: int) -> Record:
    words, text = value.get(keys.words or ""), value.get(keys.text or "")
    dense, spaces = value.get("features"), value.get("spaces")
    if isinstance(text, list) and words is None:
        words, text = text, None
    if not (isinstance(dense, list) and dense and isinstance(dense[0], list)):
        dense = None
    elif words is None:
        words = ["_"] * len(dense)
    if isinstance(words, str):
        words = words.split()
    elif isinstance(words, list) and words and isinstance(words[0], dict):
        tokens = [word if isinstance(word, dict) else {} for word in words]  # Prodigy's.
        words, spaces = [t.get("text") for t in tokens], [t.get("ws", True) for t in tokens]
    if not isinstance(words, list | None) or (words is None and not isinstance(text, str)):
        raise ValueError(
            f'expected "tokens" with a list of words, or "text" with a string; the keys here are '
            f"{names.listed(value) or 'none'}."
        )
    text = text if isinstance(text, str) else None
    if not isinstance(spaces, list):
        spaces = _spaces_in(text, words) if words and text else None
    fields = {
        key: item if isinstance(item, str) else Scalar(json.dumps(item))
        for key in keys.fields
        if isinstance(item := value[key], str | int | float)
    }
    return Record(line, words, text, spaces=spaces, dense=dense, fields=fields)


def _spaces_in(text: str, words: Sequence[str]) -> list[bool] | None:
    try:
        _, ends = spans.locate(text, words)
    except (ValueError, TypeError):
        return None
    return [not text[end : end + 1].strip() for end in ends]


def _named(numbers: Sequence[Any], tag_names: Sequence[str]) -> list[str | None]:
    for number in numbers:
        if type(number) is not int or number >= len(tag_names):
            raise ValueError(f"the tag {number!r:.40} is not among the {len(tag_names)} tag names.")
    return [tag_names[number] if number >= 0 else None for number in numbers]


def _as_names(value: Any) -> list[str] | None:
    """Read a list of names, or a mapping between names and numbers in either direction."""
    if isinstance(value, dict):
        by_number = {str(n): name for name, n in value.items() if type(n) is int} or value
        value = [by_number.get(str(number)) for number in range(len(value))]
    is_names = isinstance(value, list) and all(isinstance(name, str) for name in value)
    return value if is_names and value else None


def _class_labels(info: Any, key: str = "") -> dict[str, Sequence[str] | None]:
    """Find each feature's names in Hugging Face's description of a data set."""
    if isinstance(info, list) and len(info) == 1:
        info = info[0]
    if not isinstance(info, dict):
        return {}
    found: dict[str, Sequence[str] | None] = (
        {key: _as_names(info["names"])} if "names" in info else {}
    )
    for name, inner in info.items():
        found = _class_labels(inner, key if name == "feature" else name) | found
    return found
