"""Read records: JSON objects and rows of a table that each hold a sentence, a text or a span."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import chain, compress, repeat
from pathlib import PurePath
from typing import Any, NamedTuple, TypeAlias

from seqrisk._base.errors import InputError, option
from seqrisk.corpus.corpus import Corpus, FileName
from seqrisk.corpus.document import locate
from seqrisk.io import exports, keys, names, records, spans, tag_names, token_rows
from seqrisk.io.exports import Export, Object
from seqrisk.io.layout import Layout
from seqrisk.io.records import Record

Values: TypeAlias = Iterable[tuple[int, Any]]  # Each with its line.

_SAMPLE_ROWS, _SAMPLE_SIZE = 1_000, 100_000  # The size is about that of their JSON.


class Scalar(str):
    """A JSON number or boolean held as text, to be written back without quotation marks."""

    __slots__ = ()


def decide(layout: Layout, values: Values, index: Iterable[Any] | None = None) -> Layout:
    """Look at the first records. `index` names those that have no id."""
    rows, first, size = plain(values, layout), [], 0
    for line, row in rows:
        first.append((line, row))
        sizes = (
            len(v) * (1 if isinstance(v, str) else 8)
            for v in row.values()
            if isinstance(v, str | list)
        )
        size += min(sum(sizes), _SAMPLE_SIZE // 5)
        if size > _SAMPLE_SIZE or len(first) == _SAMPLE_ROWS:
            break
    if not (sample := [row for _, row in first]):
        return layout
    rows = chain(first, rows)
    outputs = filter(names.is_output, layout.names)  # Rows of spans lose those when gathered.
    layout = replace(layout, names=list(dict.fromkeys(chain(*sample, outputs))))
    if tool := next((row.tool for row in sample if isinstance(row, Export)), None):
        layout = replace(layout, reason=f"{layout.reason}; it has the keys of {tool}")
    if type := keys.span_key(layout, sample):
        return decide(replace(layout, row="span"), _by_text(rows, layout, type))
    word = layout.chosen_text() or names.find(layout.names, names.WORD + names.TEXT) or ""
    if layout.format != "csv" and not any(isinstance(row.get(word), list) for row in sample):
        body = [_as_cells(layout.names, row) for row in sample[:200]]
        if token_rows.is_by_token(layout, body):
            blocks = token_rows.as_blocks((n, _as_cells(layout.names, row)) for n, row in rows)
            read = partial(token_rows.read_table, blocks, token_rows.restored)
            return replace(token_rows.decide(layout, body), blocks=read)
    layout = keys.decide(layout, sample, first[0][0] if layout.format != "csv" else 0)
    keys.refuse_misplaced_spans(layout, sample)
    seen = frozenset(key for row in sample for key in row if row[key] not in keys.EMPTY)
    return replace(layout, seen=seen, blocks=lambda layout: Parser(layout).corpora(rows, index))


def plain(values: Values, layout: Layout) -> Iterator[tuple[int, Object]]:
    """Yield objects whose keys include those that an option names by a path, as `meta.source`."""
    options = layout.options
    named = options.text_column, options.column, options.prediction_column, *options.field_names
    paths = [name for name in named if name and "." in name]
    for line, value in values:
        try:
            record: Any = exports.plain(value)
            for path in paths:
                if (inner := _inner(value, path.split("."))) is not None:
                    record[path] = inner
        except ValueError as error:
            raise layout.error(line, str(error)) from error
        yield line, record


def _inner(value: Any, path: Sequence[str]) -> Any:
    for step in path:
        value = spans.answered(value)
        if isinstance(value, list):
            value = {str(i): item for i, item in enumerate(value)}
        value = value.get(step) if isinstance(value, dict) else None
    return value


def _as_cells(columns: Sequence[str], row: Object) -> list[str]:
    return ["" if value is None else str(value) for value in map(row.get, columns)]


def _by_text(rows: Iterable[tuple[int, Object]], layout: Layout, type: str) -> Values:
    """Gather the spans of each text, wherever their rows are. A field is what these all share."""
    text = layout.chosen_text() or names.find(layout.names, names.TEXT) or ""
    document = names.find(layout.names, names.DOCUMENT) or ""
    found: dict[tuple[str, str], tuple[int, dict[str, Any], list[Any]]] = {}
    for line, row in rows:
        span, place = keys.as_span(row, text, type), (str(row.get(document)), str(row.get(text)))
        _, shared, listed = found.setdefault(place, (line, dict(row), []))
        for key in [key for key in shared if key in span or shared[key] != row.get(key)]:
            del shared[key]
        listed += [span] if any(value not in keys.EMPTY for value in span.values()) else []
    return [(line, {**shared, type: listed}) for line, shared, listed in found.values()]


class Keys(NamedTuple):
    """Which of an object's keys holds what."""

    words: str | None
    text: str | None
    id: str | None
    confidences: str | None
    probabilities: str | None
    fields: Sequence[str]
    unseen: Sequence[str]  # They have been missing or empty so far.


class Parser:
    """Turns the objects of one source into records."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.n_rows = layout, layout.file.first_row - 1
        self._origin = f"{PurePath(layout.file.name).name}#" if layout.file.is_stored else ""
        self._keys = lru_cache(maxsize=64)(self._find_keys)

    def corpora(
        self, rows: Iterable[tuple[int, Object]], index: Iterable[Any] | None = None
    ) -> Iterator[Corpus]:
        labelled = zip(rows, repeat(None) if index is None else index, strict=False)
        found = (self.record(value, line, label) for (line, value), label in labelled)
        return records.corpora(found, self.layout)

    def record(self, value: Object, line: int, label: object = None) -> Record:
        """A raw text is a document, called by its id, or else by `label` or its row's number."""
        file, self.n_rows = self.layout.file, self.n_rows + 1
        try:
            own = self._keys(tuple(value))
            if any(value[key] not in keys.EMPTY for key in own.unseen):
                own = self._notice(value, own)
            record = _unlabelled(value, own, line)
            if self.layout.options.tags != "unread":
                self._add_labels(record, value, own)
        except InputError:
            raise
        except (ValueError, TypeError) as error:
            raise file.error(line, str(error)) from error
        if record.words is None and "document" not in record.fields:
            name = value.get(own.id or "")
            if name in keys.EMPTY:
                name = f"{self._origin}{self.n_rows if label is None else label}"
            record.fields = {**record.fields, "document": FileName(name)}
        return record

    def columns(self, first: dict[str, Any]) -> tuple[dict[str, str], Sequence[str]] | None:
        """If such records hold only words, tags, spaces and fields, return the keys of each."""
        own = self._keys(tuple(first))
        is_open = any(isinstance(first[key], list | dict) for key in own.unseen)
        if own.text or is_open or "features" in first or exports.is_rewritten(first):
            return None
        record = _unlabelled(first, own, 0)
        if self.layout.options.tags != "unread":
            self._add_labels(record, first, own)
        lists = {role: getattr(record, role) for role in ("words", "tags", "spaces")}
        roles = {
            role: key for role in lists for key in first if first[key] is lists[role] is not None
        }
        is_all = len(roles) == sum(value is not None for value in lists.values())
        others = record.starts, record.confidences, record.probabilities, record.spans
        return (roles, own.fields) if is_all and others == (None,) * 4 else None

    def _find_keys(self, present: Sequence[str]) -> Keys:
        layout = self.layout
        words, text = names.find(present, names.WORD), names.find(present, names.TEXT)
        if layout.text in present and layout.text not in (words, text):
            is_words = names.plain(layout.text) in names.WORD
            words, text = (layout.text, None) if is_words else (None, layout.text)
        elif layout.text == words and layout.options.text_column:
            text = None
        taken = (
            words if words in layout.others or not text else None,
            text,
            *layout.layers,
            *layout.others,
        )
        fields = [key for key in present if key not in taken]
        return Keys(
            words,
            text,
            names.find(present, (*names.DOCUMENT, "id")),
            names.find(present, names.CONFIDENCE),
            names.find(present, names.PROBABILITIES),
            [key for key in fields if layout.options.fields is None or key in layout.fields],
            [key for key in present if key not in (*layout.seen, words, text)],
        )

    def _notice(self, value: Object, own: Keys) -> Keys:
        """Take in keys that the first records lacked. What is read changes only if it was empty."""
        old, late = self.layout, [key for key in own.unseen if value[key] not in keys.EMPTY]
        others = [
            k for k in late if names.plain(k) in keys.WITH_WORDS and isinstance(value[k], list)
        ]
        found = {key: keys.layer_of(old, key, [value]) for key in late if key not in others}
        layers = {key: layer for key, layer in found.items() if layer}
        new = replace(
            old, names=[*old.names, *late], seen=old.seen | {*late}, others=[*old.others, *others]
        )
        new = new.with_layers({**old.layers, **layers})
        if new.tags != old.tags and old.tags in old.seen:
            if old.options.predicted:
                raise ValueError(_mixed(old.tags, new.tags or late[0]))
            new = replace(new, labels=old.labels)
        new.warn_of_unread([key for key in layers if key in new.unread])
        self.layout = new
        self._keys.cache_clear()
        return self._keys(tuple(value))

    def _add_labels(self, record: Record, value: Object, own: Keys) -> None:
        layout, key = self.layout, self.layout.tags or ""
        wants_output = layout.options.predicted or names.is_output(key)
        if isinstance(value, Export):
            record.is_accepted = value.is_accepted or (wants_output and value.get(key) is not None)
            record.is_partial = value.is_partial and not names.is_output(key)
            if not record.is_accepted:
                return
        try:
            if key:
                self._add_layer(record, value, key)
        except ValueError as error:
            flag = option("prediction_column" if layout.options.predicted else "column")
            raise ValueError(f'{error} If "{key}" is the wrong key, give {flag}.') from error
        if own.confidences and isinstance(value[own.confidences], list):
            record.confidences = value[own.confidences]
        if own.probabilities and isinstance(rows := value[own.probabilities], list):
            record.probabilities = [self._distribution(row, value) for row in rows]

    def _add_layer(self, record: Record, value: Object, key: str) -> None:
        layout = self.layout
        holds = layout.layers[key].holds if key in layout.layers else "nothing"
        labels = (spans.unpacked if holds == "tags" else spans.answered)(value.get(key))
        if labels is None and not layout.is_chosen:
            for other in {*layout.like(key), layout.labels if layout.options.predicted else key}:
                if other and value.get(other) not in keys.EMPTY:
                    raise ValueError(_mixed(key, other))
        if holds == "tags" and isinstance(labels, str):
            labels = keys.split_tags(labels) or None
        if labels in keys.EMPTY and (labels is None or holds != "tags"):
            is_for_tags = holds == "tags" or names.plain(key) in set(names.TAG) - set(names.SPANS)
            if holds == "spans" or (record.text is not None and not is_for_tags):
                self._add_spans(record, [], value)
        elif holds == "spans" or not isinstance(labels, list) or keys.is_nested(labels):
            self._add_spans(record, labels, value)
        else:
            record.words = (record.text or "").split() if record.words is None else record.words
            is_numbered = bool(labels) and type(labels[0]) is int
            if len(labels) != len(record.words):
                are_ids = is_numbered and isinstance(value, Export)
                raise ValueError(
                    f"{labels!r:.40} are only the ids of predictions; export them in full."
                    if are_ids
                    else f"there are {len(record.words)} tokens but {len(labels)} tags; give one "
                    "tag per token."
                )
            record.tags = tag_names.named(labels, self._tag_names(value)) if is_numbered else labels

    def _add_spans(self, record: Record, labels: Any, value: Object) -> None:
        text = " ".join(record.words or ()) if record.text is None else record.text
        targets = list(exports.targets(labels)) if isinstance(value, Export) else []
        if set(targets) - {"text"}:  # That is also the usual name of a setup's only text.
            is_here = [name == self.layout.text or name not in value for name in targets]
            labels, record.n_elsewhere = list(compress(labels, is_here)), is_here.count(False)
        record.spans = spans.parse(labels, text)
        if record.text is None and any(mention.start >= 0 for mention in record.spans):
            raise ValueError('offsets count characters, and so need a "text"; add it.')
        record.text = text
        if record.words and not record.bounds:
            record.bounds = locate(text, record.words)

    def _distribution(self, row: Any, value: Object) -> Any:
        if not isinstance(row, list):
            return row
        if len(row) != len(tags := self._tag_names(value)):
            raise ValueError(f"a token has {len(row)} probabilities for {len(tags)} tags.")
        return dict(zip(tags, row, strict=True))

    def _tag_names(self, value: Object) -> Sequence[str]:
        key = self.layout.tags or "tags"
        found = self.layout.options.tag_names or tag_names.as_names(value.get(f"{key}_names"))
        found = found or tag_names.as_names(value.get(names.find(value, names.TAG_NAMES) or ""))
        found = found or self._sidecar.get(key) or self._sidecar.get("")
        if not found:
            raise ValueError(
                'tags are given by number, without their names; add a "tag_names" list to each '
                "record, or put dataset_info.json or labels.txt in the file's folder."
            )
        return found

    @cached_property
    def _sidecar(self) -> Mapping[str, Sequence[str] | None]:
        return tag_names.beside(self.layout.file)


def _mixed(one: str | None, other: str) -> str:
    return (
        f'some records have "{one}" and others only "{other}", which must not be mixed; choose '
        f"one with {option('column')} or {option('prediction_column')}."
    )


def _unlabelled(value: Object, own: Keys, line: int) -> Record:
    words, text = value.get(own.words or ""), value.get(own.text or "")
    dense, spaces = value.get("features"), value.get("spaces")
    if isinstance(words, str) and (not own.text or (own.words or "")[-1] in "sS"):
        words = words.split() if isinstance(listed := spans.unpacked(words), str) else listed
    if own.text and not isinstance(words, list):  # Beside a text, `tokens` may be their number.
        words, text = (
            (text, None) if isinstance(text, list) else (None, "" if text is None else text)
        )
    if not (isinstance(dense, list) and dense and isinstance(dense[0], list)):
        dense = None
    elif words is None:
        words = ["_"] * len(dense)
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
    record.fields = scalars(value, own.fields)
    if text is not None:
        record.values = {key: value[key] for key in own.fields}
    return record


def scalars(value: Object, named: Iterable[str]) -> dict[str, str]:
    """Return the values that a text can be sliced by."""
    return {key: as_field(item) for key in named if isinstance(item := value[key], keys.SCALAR)}


def as_field(value: Any) -> str:
    if type(value) is int:
        return Scalar(value)
    return Scalar(json.dumps(value)) if isinstance(value, int | float) else str(value)


def _bounds(text: str, words: Sequence[str]) -> list[tuple[int, int]] | None:
    try:
        return locate(text, words)
    except (ValueError, TypeError):
        return None
