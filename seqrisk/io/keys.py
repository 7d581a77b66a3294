"""Decide from the first records which key holds the text, and which hold tags or spans."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from itertools import chain, islice
from typing import Any, TypeAlias

from seqrisk._base.errors import option
from seqrisk.corpus.document import Mention
from seqrisk.io import exports, names, spans
from seqrisk.io.layout import Layer, Layout

Sample: TypeAlias = Sequence[Mapping[str, Any]]

SCALAR = (str, int, float, date)
EMPTY: tuple[Any, ...] = (None, "", [], {})
WITH_WORDS = (
    *(*names.WORD, *names.CONFIDENCE, *names.PROBABILITIES, *names.TAG_NAMES),
    *("spaces", "sentstarts", "features"),
)
_EXAMPLES = 10  # So many of a key's values show what it holds.
_SUSPECTED = 100  # And so many strings and numbers in one of them.
_NOT_UNDERSTOOD = Layer("something else")


def decide(layout: Layout, sample: Sample, line: int) -> Layout:
    text = text_key(layout, sample)
    if not text and "features" not in layout.names:
        raise layout.error(
            line,
            "no column is called word, token or text; the keys here are "
            f"{names.listed(layout.names) or 'none'}. Name one with {option('text_column')}.",
        )
    layout = replace(layout, row=layout.row or "record", text=text)
    lists = [key for key in layout.unread if _has(sample, key, list)]
    others = [key for key in lists if names.plain(key) in WITH_WORDS]
    if text == "tokens" and {"tags", "confidences", "entities"} <= {*lists}:
        others.append("entities")  # `write` repeats the tags there.
    found = {key: layer_of(layout, key, sample) for key in layout.unread if key not in others}
    layers = {key: layer for key, layer in found.items() if layer}
    # Beside real labels a list of another length is the text's topics; alone, it is at fault.
    layers = layers or {key: _NOT_UNDERSTOOD for key in lists if names.is_for_labels(key)}
    layout = replace(layout, others=others).with_layers(layers)
    rest = [key for key in layout.unread if key not in layers]
    layout = replace(layout, suspects=[key for key in rest if _is_suspect(layout, key, sample)])
    return layout.with_fields(
        [k for k in layout.unread if k not in layers and _has(sample, k, SCALAR)]
    )


def text_key(layout: Layout, sample: Sample) -> str | None:
    """The option decides; then the spans' quotes and targets; then the name or the most words."""
    if chosen := layout.chosen_text():
        return chosen
    usual = names.find(layout.names, names.TEXT + names.WORD)
    fits, targets, words = Counter[str](), Counter[str](), Counter[str]()
    for record in sample[:_EXAMPLES]:
        texts = {key: value for key, value in record.items() if isinstance(value, str)}
        for value in record.values() if texts.keys() - {usual} else ():
            for start, end, _, quote, *_ in _parsed(value, "") or ():
                fits.update(key for key in texts if start >= 0 and texts[key][start:end] == quote)
            targets.update(key for key in exports.targets(value) if key in texts)
        if isinstance(record, exports.Export):
            words.update({key: len(text.split()) for key, text in texts.items()})
    return max(
        [usual, *fits, *targets] if usual else [*fits, *targets, *words],
        key=lambda key: (fits[key], targets[key], key == usual, words[key]),
        default=None,
    )


def span_key(layout: Layout, sample: Sample) -> str | None:
    """Where each row is one span beside its text, return the key of its type."""
    return _span_key(layout, sample, _share_in)


def refuse_misplaced_spans(layout: Layout, sample: Sample) -> None:
    """Refuse rows of spans that miss their texts, which would otherwise pass for unlabelled."""
    if layout.options.tags == "unread" or layout.tags in layout.layers:
        return
    if type := _span_key(layout, sample, _are_short_enough):
        raise layout.error(
            None,
            f'each row seems to be a span of the type in "{type}", but most are not within their '
            f'"{layout.text}"; give the text that they were found in, with offsets that count '
            f'characters from its start. If these are no spans, rename or drop "{type}".',
        )


def _span_key(
    layout: Layout, sample: Sample, fit: Callable[[str, Sequence[Mention] | None], float]
) -> str | None:
    text = layout.chosen_text() or names.find(layout.names, names.TEXT)
    roles = spans.roles(tuple(key for key in layout.names if key != text))
    chosen = layout.options.prediction_column if layout.options.predicted else layout.options.column
    type = layout.named(chosen, must_exist=False) or roles.type
    is_quoted = names.plain(roles.quote or "").startswith(("entity", "mention", "span"))
    if not text or not type or not (roles.end or is_quoted):
        return None
    rows = list(islice((row for row in sample if row.get(type) not in EMPTY), _EXAMPLES))
    if not all(isinstance(row[type], str) and not spans.is_packed(row[type]) for row in rows):
        return None
    fits = [fit(str(row.get(text)), _parsed([as_span(row, text, type)], "")) for row in rows]
    return type if 2 * sum(fits) > len(fits) else None


def as_span(row: Mapping[str, Any], text: str, type: str) -> dict[str, Any]:
    """Return the part of a row that is its span."""
    roles = spans.roles(tuple(key for key in row if key != text))
    return {key: row[key] for key in roles if key and key != roles.type} | {"label": row.get(type)}


def layer_of(layout: Layout, key: str, sample: Sample) -> Layer | None:
    """Tell what a key holds. Under a name that does not announce them, labels must be evident."""
    options, name = layout.options, names.plain(key)
    is_named = names.is_for_labels(key) or key in (options.column, options.prediction_column)
    is_meant = is_named or names.is_output(key)
    rows = list(islice((row for row in sample if row.get(key) not in EMPTY), _EXAMPLES))
    values = [_unpacked(row[key]) for row in rows]
    if not _tags(layout, rows, values, is_named):  # Brackets and quotation marks may be tags.
        values = [_unpacked(row[key], spans.answered) for row in rows]
    if is_meant and (rows or _has(sample, key, list | dict)) and all(v in EMPTY for v in values):
        return Layer("nothing")
    if any(map(is_nested, values)):
        is_answer = is_named or (is_meant and _has(rows, key, str | list))
        return _spans(layout, rows, values, is_meant) or (_NOT_UNDERSTOOD if is_answer else None)
    is_owed = name in ("prediction", "predictions", "pred", "preds", "suggestions")
    is_owed = is_owed or (bool(rows) and name in ("spans", "entities", "ents"))
    is_owed = is_owed or (names.is_prediction(key) and _has(rows, key, list))
    return _tags(layout, rows, values, is_named) or (_NOT_UNDERSTOOD if is_owed else None)


def _is_suspect(layout: Layout, key: str, sample: Sample) -> bool:
    """Tell whether a key that was not understood quotes the text, or names the labels' types."""
    types = {tag.casefold() for layer in layout.layers.values() for tag in layer.tags}
    for row in islice((row for row in sample if row.get(key) not in EMPTY), _EXAMPLES):
        value, text = _unpacked(row[key]), _text(layout, row)
        if not isinstance(value, list | dict):
            continue
        found = {str(leaf) for _, leaf in islice(spans.leaves(value), _SUSPECTED)}
        places = [(text.find(s), len(s)) for s in found if 1 < len(s) < len(text) and s in text]
        is_placed = any(str(at) in found and {str(n), str(at + n)} & found for at, n in places)
        labels = [mention.label for mention in _parsed(value, text) or ()] + [key] * bool(places)
        if is_placed or not types.isdisjoint(map(str.casefold, labels)):
            return True
    return False


def _spans(layout: Layout, rows: Sample, values: Sequence[Any], is_meant: bool) -> Layer | None:
    """Unless they are meant to be spans, most must fit the text, and none be like `{"a": "b"}`."""
    texts = [_text(layout, row) for row in rows]
    found = list(map(_parsed, values, texts))
    share = sum(map(_share_in, texts, found)) / len(rows)
    is_flat = all(
        isinstance(v, dict) and {list, dict}.isdisjoint(map(type, v.values())) for v in values
    )
    if share > 0 if is_meant else share > 0.5 and not is_flat:
        types = frozenset(mention.label for own in found for mention in own or ())
        return Layer("spans", types, is_entities=True)
    return Layer("nothing") if is_meant and all(own == [] for own in found) else None


def _tags(layout: Layout, rows: Sample, values: Sequence[Any], is_named: bool) -> Layer | None:
    """One for each word, with two of three signs: a name for tags, their spelling, and a list."""
    lists = [split_tags(value) if isinstance(value, str) else value for value in values]
    if not rows or not all(isinstance(tags, list) for tags in lists):
        return None
    n_fitting = sum(len(own) == _n_words(layout, row) for row, own in zip(rows, lists, strict=True))
    if not is_named and 2 * n_fitting <= len(rows):
        return None
    tags = [str(tag) for tag in chain.from_iterable(lists) if tag is not None]
    layer, are_several = Layer.of_tags(tags), len(tags) > len(rows)
    signs = is_named + names.are_tags(tags) + (are_several or lists == values)
    if 2 * n_fitting > len(rows):
        return layer if signs >= 2 else None
    return layer if layer.is_entities and are_several else None  # Reading names the misfit.


def split_tags(joined: str) -> list[str]:
    """Commas part the tags, unless a comma is one."""
    return joined.split() if "," in joined.split() else joined.replace(",", " ").split()


def _has(sample: Sample, key: str, kind: Any) -> bool:
    return any(isinstance(row.get(key), kind) for row in sample)


def is_nested(value: Any) -> bool:
    """Tell whether a value is an object or holds lists or objects, perhaps still as strings."""
    inner = value[0] if isinstance(value, list) and value else value
    if isinstance(inner, str):
        return spans.is_packed(inner)
    return isinstance(inner, dict) or (isinstance(inner, list) and inner is not value)


def _unpacked(value: Any, unpack: Callable[[Any], Any] = spans.unpacked) -> Any:
    with suppress(ValueError):
        return unpack(value)
    return value


def _parsed(value: Any, text: str) -> list[Mention] | None:
    with suppress(ValueError):
        return spans.parse(value, text) if is_nested(value) or value == [] else None
    return None


def _text(layout: Layout, row: Mapping[str, Any]) -> str:
    text = row.get(layout.text or "")
    return " ".join(map(str, text)) if isinstance(text, list) else str(text or "")


def _n_words(layout: Layout, row: Mapping[str, Any]) -> int:
    for key in (names.find(row, names.WORD), layout.text, "features"):
        if isinstance(words := _unpacked(row.get(key or "")), list | str):
            return len(words.split() if isinstance(words, str) else words)
    return 0


def _share_in(text: str, mentions: Sequence[Mention] | None) -> float:
    """Return the share of the mentions that could be placed in the text."""
    folded = text.casefold()
    fits = [
        start < end <= len(text) if start >= 0 else (quote or "").casefold() in folded
        for start, end, _, quote, *_ in mentions or ()
    ]
    return sum(fits) / max(len(fits), 1)


def _are_short_enough(text: str, mentions: Sequence[Mention] | None) -> bool:
    """Tell misplaced spans from the times of a transcript, which are longer than their text."""
    return any(mention.end - mention.start <= len(text) for mention in mentions or ())
