"""Understand one JSON object, or one CSV row, that holds a whole sentence or text."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property, lru_cache, partial
from numbers import Integral
from pathlib import PurePath
from typing import Any

from seqrisk._base.errors import option, warn
from seqrisk.corpus.corpus import FileName
from seqrisk.io import names, shapes, spans
from seqrisk.io.decoding import File
from seqrisk.io.dialects import unquoted
from seqrisk.io.readers import Options
from seqrisk.io.records import Record

_LARGEST_SIDECAR = 16 << 20
_PER_TOKEN = set(names.TAG) - {*names.SPANS, *names.PREDICTED}  # Keys that never hold spans.
_ANNOTATIONS = {*names.TAG, *names.SPANS, *names.CONFIDENCE, *names.PROBABILITIES, *names.TAG_NAMES}
_ANNOTATIONS |= {"spaces", "sentstarts", "sents", "features", "tokenizedtext", "completions"}
_SCALAR = (str, int, float, date)
_NUMBERED = (r"(?P<id>\d+)[\s:,]+(?P<name>.+)", r"(?P<name>.+?)[\s:,]+(?P<id>\d+)")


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
    annotations: frozenset[str]  # Lists under these keys are no part of a document.
    id: str | None

    @classmethod
    def of(cls, keys: Sequence[str], labels: Sequence[str]) -> "Keys":
        words, text = names.find(keys, names.WORD), names.find(keys, names.TEXT)
        return cls(
            words,
            text,
            tuple(filter(None, (names.find(keys, [name]) for name in labels))),
            names.find(keys, names.CONFIDENCE),
            names.find(keys, names.PROBABILITIES),
            names.find(keys, names.TAG_NAMES),
            tuple(key for key in keys if key not in (words, text)),
            frozenset(key for key in keys if names.plain(key) in (*_ANNOTATIONS, *labels)),
            names.find(keys, (*names.DOCUMENT, "id")),
        )


class Parser:
    """Turns the objects of one file into records."""

    def __init__(self, file: File, options: Options, *, has_spans: bool = False) -> None:
        self.file, self.options = file, options
        self.has_spans = has_spans  # If so, a text that lists none has no entities.
        labels = names.of_labels(options.column, predicted=options.predicted)
        self._keys = lru_cache(maxsize=64)(partial(Keys.of, labels=labels))
        self._wants_output = options.predicted or labels[0] in names.PREDICTED
        self._sources: dict[bool, str] = {}  # The keys read so far, by whether they predict.
        self._row = file.first_row

    def record(self, value: Any, line: int, label: object = None) -> Record:
        """A raw text is a document, called by its id, or else by `label` or its row's number."""
        number, self._row = self._row, self._row + 1
        try:
            value = shapes.plain(value)
            keys = self._keys(tuple(value))
            record = self._record(value, keys, line)
            if record.words and record.spans is not None and not record.bounds:
                record.bounds = spans.locate(record.text or "", record.words)
        except (ValueError, TypeError) as error:
            raise self.file.error(line, str(error)) from error
        if record.words is None and "document" not in record.fields:
            origin = f"{PurePath(self.file.name).name}#" if self.file.is_stored else ""
            name = (
                record.fields.get(keys.id or "") or f"{origin}{number if label is None else label}"
            )
            record.fields = {**record.fields, "document": FileName(name)}
        return record

    def columns(self, first: dict[str, Any]) -> dict[str, str] | None:
        """Return the keys of its words, tags and spaces, if records like this one hold no more."""
        keys = self._keys(tuple(first))
        if keys.text or {"features", "answer"} & first.keys() or shapes.is_rewritten(first):
            return None
        record = self._record(first, keys, 0)
        lists = {role: getattr(record, role) for role in ("words", "tags", "spaces")}
        roles = {
            role: key for role in lists for key in first if first[key] is lists[role] is not None
        }
        is_all = len(roles) == sum(value is not None for value in lists.values())
        others = record.starts, record.confidences, record.probabilities
        return roles if is_all and others == (None, None, None) else None

    def pass_over(self, records: int) -> None:
        self._row += records

    def _record(self, value: Mapping[str, Any], keys: Keys, line: int) -> Record:
        record = _unlabelled(value, keys, line)
        if self.options.tags == "unread":
            return record
        key = _labels_key(value, keys)
        if not shapes.is_accepted(value) and not (key and self._wants_output):
            return replace(record, is_accepted=False)
        if key:
            self._add_labels(record, value, key, keys)
        elif self.has_spans and record.text is not None:
            record.spans = []
        if keys.confidences and isinstance(value[keys.confidences], list):
            record.confidences = value[keys.confidences]
        if keys.probabilities and isinstance(rows := value[keys.probabilities], list):
            record.probabilities = [self._distribution(row, value, keys) for row in rows]
        return record

    def _add_labels(self, record: Record, value: Mapping[str, Any], key: str, keys: Keys) -> None:
        labels, name = value[key], names.plain(key)
        is_output = name in names.PREDICTED
        if is_output and not (
            self._sources or self._wants_output or self.options.tags == "optional"
        ):
            warn(
                f'{self.file.name}: "{key}" is read as labels, though it may be a model\'s output.'
            )
        self._sources[is_output] = key
        if len(self._sources) > 1:
            raise ValueError(
                f'some records have "{self._sources[False]}" and others "{self._sources[True]}", '
                f"which must not be mixed; choose one with {option('column')} or "
                f"{option('prediction_column')}."
            )
        if labels and isinstance(labels[0], list | dict):
            if record.text is None:
                raise ValueError(f'"{key}" holds character spans, which need a "text"; add it.')
            record.spans = spans.parse(labels)
        elif not labels and record.text is not None and name not in _PER_TOKEN:
            record.spans = []
        else:
            if record.words is None:
                record.words = (record.text or "").split()
            if len(labels) != len(record.words):
                raise ValueError(
                    f"there are {len(record.words)} tokens but {len(labels)} tags; give one tag "
                    "per token."
                )
            is_numbered = labels and type(labels[0]) is int
            record.tags = (
                named(labels, self._tag_names(key, value, keys)) if is_numbered else labels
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
        for name in names.SIDECARS if self.file.is_stored else ():
            path = self.file.path.with_name(name)
            if not path.is_file() or path.stat().st_size > _LARGEST_SIDECAR:
                continue
            text = File(path, str(path)).text()
            try:
                content = _by_line(text) if name.endswith(".txt") else json.loads(text)
                listed = _as_names(content)
                found = ({"": listed} if listed else _class_labels(content)) | found
            except (ValueError, RecursionError) as error:
                raise ValueError(f"{path}, which names the tags, is not valid JSON.") from error
            if listed and len(set(listed)) < len(listed) and name.endswith(".txt"):
                raise ValueError(f"{path} repeats a tag's name; write each on a line of its own.")
        return found


def named(numbers: Sequence[Any], tag_names: Sequence[str]) -> list[str | None]:
    """Return the tags with these numbers. A negative one, such as -100, is no tag."""
    if all(isinstance(tag, str | None) for tag in numbers):
        return list(numbers)
    for number in numbers:
        if not isinstance(number, (int, Integral)) or int(number) >= len(tag_names):
            raise ValueError(f"the tag {number!r:.40} is not among the {len(tag_names)} tag names.")
    return [tag_names[number] if number >= 0 else None for number in numbers]


def _labels_key(value: Mapping[str, Any], keys: Keys) -> str | None:
    """An empty list must not hide spans under another key, nor yield to those of another source."""
    lists = [key for key in keys.labels if isinstance(value[key], list)]
    for key in lists[1:] if lists and not value[lists[0]] else ():
        is_alike = len({names.plain(k) in names.PREDICTED for k in (key, lists[0])}) == 1
        if is_alike and value[key] and isinstance(value[key][0], list | dict):
            return key
    return next(iter(lists), None)


def _unlabelled(value: Mapping[str, Any], keys: Keys, line: int) -> Record:
    words, text = value.get(keys.words or ""), value.get(keys.text or "")
    dense, spaces = value.get("features"), value.get("spaces")
    if keys.text and text is None and words is None and dense is None:
        text = ""
    if isinstance(text, list) and words is None:
        words, text = text, None
    if not (isinstance(dense, list) and dense and isinstance(dense[0], list)):
        dense = None
    elif words is None:
        words = ["_"] * len(dense)
    if isinstance(words, str):
        words = words.split()
    if not isinstance(words, list) and (words is not None or not isinstance(text, str)):
        raise ValueError(
            f'expected "tokens" with a list of words, or "text" with a string; the keys here are '
            f"{names.listed(value) or 'none'}."
        )
    text = text if isinstance(text, str) else None
    bounds = _bounds(text, words) if words and text else None
    if not isinstance(spaces, list):
        spaces = [not text[end : end + 1].strip() for _, end in bounds] if text and bounds else None
    record = Record(line, words, text, bounds=bounds, spaces=spaces, dense=dense)
    record.starts = value["sent_starts"] if isinstance(value.get("sent_starts"), list) else None
    record.fields = scalars(value, keys.fields)
    if text is not None:
        record.values = {
            key: value[key]
            for key in keys.fields
            if key not in keys.annotations or not isinstance(value[key], list | dict | None)
        }
    return record


def scalars(value: Mapping[str, Any], keys: Iterable[str]) -> dict[str, str]:
    """Return the values that a text can be sliced by."""
    return {key: as_field(item) for key in keys if isinstance(item := value[key], _SCALAR)}


def as_field(value: Any) -> str:
    if type(value) is int:
        return Scalar(value)
    return Scalar(json.dumps(value)) if isinstance(value, int | float) else str(value)


def _bounds(text: str, words: Sequence[str]) -> list[tuple[int, int]] | None:
    try:
        return spans.locate(text, words)
    except (ValueError, TypeError):
        return None


def _by_line(text: str) -> Any:
    """Read a name per line, each perhaps with its number, or else all the names on one line."""
    text = re.sub(r"(?i)\A\s*(?:id\W+)?(?:label|tag)s?(?:\W+id)? *\n", "", text)  # A header.
    if text.lstrip()[:2] in ("['", '["'):  # A printed list.
        return [name for _, name in re.findall(r"""(['"])(.+?)\1""", text)]
    lines = [unquoted(line.strip()) for line in text.split("\n") if line.strip()]
    for pattern in _NUMBERED:
        found = [match for line in lines if (match := re.fullmatch(pattern, line))]
        if len(found) == len(lines) > 1:
            return {match["id"]: match["name"] for match in found}
    return re.split(r"\s*,\s*" if "," in text else r"\s+", lines[0]) if len(lines) == 1 else lines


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
