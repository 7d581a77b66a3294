"""A request as Label Studio tasks, the labelling setup that goes with them, and their export."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any
from xml.sax.saxutils import quoteattr

from seqrisk._base.errors import InputError
from seqrisk.corpus.alignment import piece_tags
from seqrisk.corpus.document import EMOJI, Mention, as_spans, flattened, locate
from seqrisk.corpus.schemes import is_entity_tagset, join_tag, roles
from seqrisk.io import exports
from seqrisk.io.decoding import File
from seqrisk.labelling.items import Answer, Code, Item
from seqrisk.taggers.protocol import Span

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
        tasks = json.loads(file.text())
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
    if item.bounds:
        data |= {"document": item.document, "start": item.bounds[0][0], "end": item.bounds[-1][1]}
    task: dict[str, Any] = {"data": {**data, "code": str(item.code)}}
    if item.suggested:
        kind, values = "choices", [{"choices": [item.suggested[item.code.position]]}]
        if not item.code.single:
            kind, values = "labels", list(_regions(words, item.suggested_spans(tags)))
        result = [{"from_name": "tag", "to_name": "text", "type": kind, "value": v} for v in values]
        task["predictions"] = [{"model_version": "suggested", "result": result}]
    return task


def _regions(words: Sequence[str], labelled: Iterable[Span]) -> Iterator[dict[str, Any]]:
    starts = [0, *accumulate(len(word) + 1 for word in words)]
    for first, stop, label in labelled:
        bounds = {"start": starts[first], "end": starts[stop] - 1}
        yield {**bounds, "text": " ".join(words[first:stop]), "labels": [label or _UNTYPED]}


def _answers(task: Mapping[str, Any], has_entities: bool, place: str) -> Iterator[Answer]:
    code = Code.parse(task["data"]["code"], place)
    values = exports.submitted_values(task)
    if values is None:
        yield Answer(code, "", place)
        return
    if code.single:
        chosen = [choice for value in values for choice in value.get("choices", ())]
        if len(chosen) > 1:
            raise InputError(f"{place}: several tags are chosen; keep one.")
        yield Answer(code, chosen[0] if chosen else "", place)
        return
    regions = [value for value in values if value.get("labels")]
    try:
        tags = _tags(task["data"]["text"], regions, has_entities)
    except ValueError as error:
        raise InputError(f"{place}: {error}") from error
    for at, tag in enumerate(tags):
        yield Answer(replace(code, position=at), tag, place)


def _tags(text: str, regions: Iterable[Mapping[str, Any]], has_entities: bool) -> list[str]:
    """Give each word the label of the span that touches it."""
    mentions = [
        Mention(int(r["start"]), int(r["end"]), "" if name == _UNTYPED else name, r.get("text"))
        for r in regions
        for name in r["labels"]
    ]
    found = as_spans(text, mentions, _refuse_doubts)
    for start, end, *_ in sorted({*found} - {*flattened(found)}):
        raise ValueError(f"{text[start:end]!r:.60} has two labels; keep only one of them.")
    starts, ends = zip(*locate(text, text.split(" ")), strict=True)
    tags = piece_tags(starts, ends, [s._replace(label=join_tag("B", s.label)) for s in found])
    return tags if has_entities else [tag.partition("-")[2] for tag in tags]


def _refuse_doubts(remark: str, example: str) -> None:
    """The text is our own, so a span that does not fit it shows an edit or a slip."""
    if remark != EMOJI:
        raise ValueError(f"the span {example!r} does not fit the text; redo it.")
