"""The records that annotation tools and libraries write, each rewritten as a plain one.

A plain record has `text` or `tokens`, and lists of tags or character spans under the tool's own
names for answers and for predictions.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any, TypeAlias

from seqrisk.io import names

Object: TypeAlias = Mapping[str, Any]

_LABELS = re.compile(r"\w*labels|taxonomy")  # Other regions of Label Studio hold remarks.


def plain(value: Any) -> Object:
    match value:
        case dict():
            for tool, rewrite in _shapes_with(tuple(value)):
                try:
                    value = rewrite(value)
                except (AttributeError, LookupError, TypeError) as error:
                    cause = f"this has the keys of {tool}'s records, but not their content"
                    raise ValueError(f"{cause} ({error!r:.60}); export it again.") from error
            return value
        case str():
            return {"text": value}
        case [str(text), dict(annotations)]:  # spaCy's training examples.
            return {**annotations, "text": text}
        case list():
            return {"tokens": value}
    raise ValueError(f'expected an object such as {{"tokens": [...]}}, not {value!r:.40}.')


def is_rewritten(record: Object) -> bool:
    """Tell whether `plain` may change a record with these keys whose tokens are strings."""
    return any(rewrite is not _token_objects for _, rewrite in _shapes_with(tuple(record)))


def is_accepted(record: Object) -> bool:
    return "answer" not in record or not names.is_rejection(record["answer"])


def submitted_values(task: Object) -> list[Object] | None:
    """Return what was marked in a Label Studio task's ground truth, or else its latest answer."""
    given = task.get("annotations") or task.get("completions") or ()
    submitted = [a for a in given if not (a.get("was_cancelled") or a.get("skipped"))]
    submitted.sort(key=lambda a: (bool(a.get("ground_truth")), a.get("updated_at") or ""))
    return _values(submitted[-1]) if submitted else None


def _values(annotation: Object) -> list[Object]:
    return [region["value"] for region in annotation["result"] if "value" in region]


def _label_studio(task: Object) -> Object:
    if not isinstance(task["data"], dict | str) or names.find(task, names.WORD + names.TEXT):
        return task
    if isinstance(task["data"], str):  # So doccano has called the text.
        return {"text" if key == "data" else key: value for key, value in task.items()}
    record = {"id": task.get("id"), **_with_text(task["data"])}
    if predictions := [p for p in task.get("predictions") or () if isinstance(p, dict)]:
        record["predictions"] = _labelled(_values(predictions[-1]))
    if task.keys().isdisjoint(("annotations", "completions", "predictions")):
        return record
    values = submitted_values(task)
    return _answered(record, "annotations", values and _labelled(values))


def _labelled(values: Sequence[Object]) -> list[Object]:
    return [v for v in _spans(values) if any(v[key] for key in v if _LABELS.fullmatch(key))]


def _label_studio_minimal(row: Object) -> Object:
    """JSON-MIN and CSV, which have no list at all for a task without spans."""
    is_answered = row["annotation_id"] not in (None, "")
    return _answered(row, "annotations", _spans(*row.values()) if is_answered else None)


def _argilla_1(record: Object) -> Object:
    is_validated = record.get("status") in (None, "Validated")
    return _answered(record, "annotation", record["annotation"] if is_validated else None)


def _argilla_2(record: Object) -> Object:
    """Each question has one response per person. A response that has no status has the record's."""
    usual = "submitted" if record.get("status", "completed") == "completed" else "draft"
    answers = [
        submitted[0]["value"]
        for responses in (record.get("responses") or {}).values()
        if (submitted := [r for r in responses if (r.get("status") or usual) == "submitted"])
    ]
    rewritten = {**record, **(record.get("metadata") or {}), **_with_text(record["fields"])}
    suggested = [suggestion["value"] for suggestion in (record.get("suggestions") or {}).values()]
    rewritten["suggestions"] = _spans(*suggested) if suggested else None
    return _answered(rewritten, "responses", _spans(*answers) if answers else None)


def _argilla_2_flat(row: Object) -> Object:
    responses, suggestions = {}, {}
    for key, value in row.items():
        if key.endswith(".responses") and value:
            pairs = zip(value, row.get(f"{key}.status") or [None] * len(value), strict=False)
            responses[key] = [{"value": answer, "status": status} for answer, status in pairs]
        elif key.endswith(".suggestion") and value is not None:
            suggestions[key] = {"value": value}
    fields = {key: value for key, value in row.items() if "." not in key}
    return _argilla_2(
        {**fields, "fields": fields, "responses": responses, "suggestions": suggestions}
    )


def _gliner(record: Object) -> Object:
    """Spans count tokens, and include their last."""
    words = record["tokenized_text"]
    if not isinstance(words, list) or names.find(record, names.WORD):
        return record
    starts = dict(enumerate(accumulate((len(word) + 1 for word in words), initial=0)))
    spans = record.get("ner") and [[starts[a], starts[b + 1] - 1, t] for a, b, t in record["ner"]]
    return {**record, "tokens": words, "text": " ".join(words), "ner": spans}


def _token_objects(record: Object) -> Object:
    """Prodigy's tokens hold their text, and those of spaCy's `Doc.to_json()` only its place."""
    tokens = record["tokens"]
    if not (isinstance(tokens, list) and tokens and isinstance(tokens[0], dict)):
        return record
    if "text" in tokens[0]:
        words, spaces = [t.get("text") for t in tokens], [t.get("ws", True) for t in tokens]
        return {**record, "tokens": words, "spaces": spaces}
    if record["text"][tokens[-1]["end"] :].strip():
        raise ValueError("the tokens end before the text does, so it has changed; export it again.")
    firsts = {sentence["start"] for sentence in record.get("sents", ())}
    groups = record.get("spans", {})
    return {
        **record,
        **groups,
        "tokens": [record["text"][token["start"] : token["end"]] for token in tokens],
        "sent_starts": [token["start"] in firsts for token in tokens],
        "ner": record.get("ents", groups.get("sc", next(iter(groups.values()), None))),
        "upos": [token["pos"] for token in tokens] if "pos" in tokens[0] else None,
        "xpos": [token["tag"] for token in tokens] if "tag" in tokens[0] else None,
    }


def _bare_span(record: Object) -> Object:
    if names.find(record, ("tokens", *names.TEXT)):
        return record
    raise ValueError('this span lacks its text; save records like {"text": ..., "spans": [...]}.')


def _answered(record: Object, key: str, spans: Any) -> Object:
    """None is for a record that is skipped, discarded, a draft or still to do."""
    return {**record, key: spans, **({"answer": "ignore"} if spans is None else {})}


def _with_text(fields: Object) -> Object:
    """Keep what is not a list. Where no field has a name for text, the longest is the text."""
    kept = {name: value for name, value in fields.items() if not isinstance(value, list)}
    texts = {len(value): name for name, value in kept.items() if isinstance(value, str)}
    if texts and not names.find(kept, names.TEXT):
        kept["text"] = kept.pop(texts[max(texts)])
    return kept


def _spans(*values: Any) -> list[Object]:
    """Gather the spans from among the answers to several questions."""
    items = (item for value in values if isinstance(value, list) for item in value)
    return [item for item in items if isinstance(item, dict) and "start" in item]


# The tool, a pattern for each key that marks its records, and what makes them plain.
_SHAPES: Sequence[tuple[str, Sequence[str], Callable[[Object], Object]]] = (
    ("Label Studio", ["data"], _label_studio),
    ("Label Studio", ["annotator", "annotation_id"], _label_studio_minimal),
    ("Argilla", ["annotation", "prediction|status"], _argilla_1),
    ("Argilla", ["fields", "responses|suggestions"], _argilla_2),
    ("Argilla", [r".+\.(responses|suggestion)"], _argilla_2_flat),
    ("transformers or Presidio", ["start", "end", "score", "entity(_group|_type)?"], _bare_span),
    ("GLiNER", ["tokenized_text"], _gliner),
    ("Prodigy or spaCy", ["tokens"], _token_objects),
)


@lru_cache(maxsize=64)
def _shapes_with(keys: tuple[str, ...]) -> list[tuple[str, Callable[[Object], Object]]]:
    return [
        (tool, rewrite)
        for tool, marks, rewrite in _SHAPES
        if all(any(re.fullmatch(mark, key) for key in keys) for mark in marks)
    ]
