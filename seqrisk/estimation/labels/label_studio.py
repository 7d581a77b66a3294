"""A request as Label Studio tasks, the labelling setup that goes with them, and their export."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any
from xml.sax.saxutils import quoteattr

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk.corpus.formats.decoding import File
from seqrisk.corpus.schemes import entities, is_entity_tagset, join_tag, roles
from seqrisk.estimation.labels.codes import Answer, Code
from seqrisk.estimation.labels.items import Item

_UNTYPED = "entity"  # The label for a tagger whose tags are plain B, I and O.
_NOT_AN_EXPORT = "this is not Label Studio's export of a request; export it as JSON, not JSON-MIN."


def render(items: Iterable[Item], tags: Sequence[str]) -> str:
    """Return the tasks. Suggestions are `predictions`, which count only once someone submits."""
    tasks = (json.dumps(_task(item, tags), ensure_ascii=False) for item in items)
    return "[\n" + ",\n".join(tasks) + "\n]\n"


def setup(tags: Sequence[str], single: bool) -> str:
    """Return the project's labelling configuration."""
    names = [t or _UNTYPED for t in roles(tags).types] if is_entity_tagset(tags) else tags
    group, option = ("Choices", "Choice") if single else ("Labels", "Label")
    lines = [
        "<View>",
        f'  <{group} name="tag" toName="text" showInline="true">',
        *(f"    <{option} value={quoteattr(name)}/>" for name in names),
        f"  </{group}>",
        '  <Text name="text" value="$text"/>',
        "</View>\n",
    ]
    return "\n".join(lines)


def read(file: File, has_entities: bool) -> Iterator[Answer]:
    """Yield the submitted answers; predictions, drafts and skipped tasks are no answers."""
    try:
        tasks = json.loads(file.whole(file.chunks()))
    except (json.JSONDecodeError, RecursionError) as error:
        raise file.error(None, f"the JSON is damaged ({error}); export it again.") from error
    for number, task in enumerate(tasks if isinstance(tasks, list) else [tasks], 1):
        try:
            place = f"{file.name}, task {task.get('id', number)}"
            yield from _answers(task, has_entities, place)
        except InputError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
            raise file.error(None, _NOT_AN_EXPORT) from error


def _task(item: Item, tags: Sequence[str]) -> dict[str, Any]:
    # Single spaces separate the words and occur nowhere else, so spans can be traced to tokens.
    words = [re.sub(r"\s", "\N{OPEN BOX}", word) for word in item.words]
    text = item.context if item.code.single else " ".join(words)
    data = {"item": item.code.item + 1, "text": text, "probability": item.code.probability}
    task: dict[str, Any] = {"data": {**data, "code": str(item.code)}}
    if item.suggested:
        kind, values = "choices", [{"choices": [item.suggested[item.code.position]]}]
        if not item.code.single:
            kind, values = "labels", list(_suggested_spans(words, item.suggested, tags))
        result = [{"from_name": "tag", "to_name": "text", "type": kind, "value": v} for v in values]
        task["predictions"] = [{"model_version": "suggested", "result": result}]
    return task


def _suggested_spans(
    words: Sequence[str], suggested: Sequence[str], tags: Sequence[str]
) -> Iterator[dict[str, Any]]:
    spans = [(at, at + 1, tag) for at, tag in enumerate(suggested)]
    if is_entity_tagset(tags):
        spans = entities(suggested, np.arange(len(words)), np.array([0, len(words)])).tolist()
    starts = [0, *accumulate(len(word) + 1 for word in words)]
    for first, stop, label in spans:
        bounds = {"start": starts[first], "end": starts[stop] - 1}
        yield {**bounds, "text": " ".join(words[first:stop]), "labels": [label or _UNTYPED]}


def _answers(task: Mapping[str, Any], has_entities: bool, place: str) -> Iterator[Answer]:
    code = Code.parse(task["data"]["code"], place)
    submitted = [a for a in task.get("annotations") or () if not a.get("was_cancelled")]
    if not submitted:
        yield Answer(code, "", place)
        return
    submitted.sort(key=lambda a: (bool(a.get("ground_truth")), a.get("updated_at") or ""))
    values = [region["value"] for region in submitted[-1]["result"] if "value" in region]
    if code.single:
        chosen = [choice for value in values for choice in value.get("choices", ())]
        if len(chosen) > 1:
            raise InputError(f"{place}: several tags are chosen; keep one.")
        yield Answer(code, chosen[0] if chosen else "", place)
        return
    spans = [value for value in values if value.get("labels")]
    for at, tag in enumerate(_tags(task["data"]["text"], spans, has_entities, place)):
        yield Answer(replace(code, position=at), tag, place)


def _tags(
    text: str, spans: Iterable[Mapping[str, Any]], has_entities: bool, place: str
) -> list[str]:
    """Give each word the label of the span that touches it."""
    words = text.split(" ")
    tags = [""] * len(words)
    for span in spans:
        label = span["labels"][0]
        for i, at in enumerate(_touched(text, span, place)):
            tag = label
            if has_entities:
                tag = join_tag("I" if i else "B", "" if label == _UNTYPED else label)
            if tags[at] not in ("", tag) or len(span["labels"]) > 1:
                raise InputError(f"{place}: {words[at][:40]!r} has two labels; remove one.")
            tags[at] = tag
    return [tag or ("O" if has_entities else "") for tag in tags]


def _touched(text: str, span: Mapping[str, Any], place: str) -> range:
    start, end = int(span["start"]), int(span["end"])
    if span.get("text", text[start:end]) != text[start:end]:  # Some releases count UTF-16 units.
        wide = text.encode("utf-16-le", "replace")
        start, end = (len(wide[: 2 * n].decode("utf-16-le", "replace")) for n in (start, end))
    covered = text[start:end]
    if not covered.strip(" ") or span.get("text", covered).strip() != covered.strip():
        raise InputError(f"{place}: the span at {start}:{end} does not fit the text; redo it.")
    first = text.count(" ", 0, end - len(covered.lstrip(" ")))
    return range(first, first + covered.strip(" ").count(" ") + 1)
