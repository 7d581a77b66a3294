"""What annotation tools mean by their records: which answers count, and where the spans are."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any, TypeAlias

from seqrisk.io import names

Object: TypeAlias = Mapping[str, Any]

_LABELS = re.compile(r"\w*labels|taxonomy")  # Other regions of Label Studio hold remarks.


class Export(dict[str, Any]):
    """A tool's record, with its text, words, tags and spans each under a key of their own."""

    def __init__(self, tool: str, values: Object, is_accepted: bool = True) -> None:
        super().__init__(values)
        self.tool = tool
        self.is_accepted = is_accepted  # Otherwise it was rejected, skipped or is still to do.
        # A yes to one suggested span says nothing about the other words.
        self.is_partial = values.get("_view_id") == "ner" and not values.get("no_missing")


def plain(value: Any) -> Object:
    match value:
        case dict():
            for rewrite in _rewriters(tuple(value)):
                try:
                    value = rewrite(value)
                except (AttributeError, LookupError, TypeError) as error:
                    cause = "this has the keys of an annotation tool's record, but not its content"
                    raise ValueError(f"{cause} ({error!r:.60}); export it again.") from error
            return value
        case str():
            return {"text": value}
        case [str(text), dict(annotations)]:  # spaCy's training examples.
            return {**annotations, "text": text}
        case list():
            return plain({"tokens": value})
    raise ValueError(f'expected an object such as {{"tokens": [...]}}, not {value!r:.40}.')


def is_rewritten(record: Object) -> bool:
    """Tell whether `plain` may change a record with these keys whose tokens are strings."""
    return any(rewrite is not _token_objects for rewrite in _rewriters(tuple(record)))


def submitted_values(task: Object) -> list[Object] | None:
    """Return what was marked in a Label Studio task's ground truth, or else its latest answer."""
    given = task.get("annotations") or task.get("completions") or ()
    submitted = [a for a in given if not (a.get("was_cancelled") or a.get("skipped"))]
    submitted.sort(key=lambda a: (bool(a.get("ground_truth")), a.get("updated_at") or ""))
    return _values(submitted[-1]) if submitted else None


def targets(value: Any) -> Iterator[Any]:
    """Yield the name of the text that each of Label Studio's spans is in."""
    if isinstance(value, list):
        yield from (str(isinstance(span, dict) and span.get("to_name")) for span in value)


def _values(annotation: Object) -> list[Object]:
    return [
        {**r["value"], "to_name": r.get("to_name")} for r in annotation["result"] if "value" in r
    ]


def _labelled(values: Sequence[Object]) -> list[Object]:
    return [
        {**value, "labels": value[key]}
        for value in _spans(values)
        for key in value
        if _LABELS.fullmatch(key) and value[key]
    ]


def _label_studio(task: Object) -> Object:
    if not isinstance(task["data"], dict | str) or names.find(task, names.WORD + names.TEXT):
        return task
    if isinstance(task["data"], str):  # So doccano has called the text.
        return {"text" if key == "data" else key: value for key, value in task.items()}
    record = {"id": task.get("id"), **_without_lists(task["data"])}
    if "predictions" in task:
        given = [p for p in task["predictions"] or () if isinstance(p, dict)]
        record["predictions"] = (
            _labelled(_values(given[-1])) if given else task["predictions"] or None
        )
    if task.keys().isdisjoint(("annotations", "completions", "predictions")):
        return Export("Label Studio", record)
    values = submitted_values(task)
    record["annotations"] = values and _labelled(values)
    return Export("Label Studio", record, values is not None)


def _label_studio_minimal(row: Object) -> Object:
    """JSON-MIN and CSV, which have no list at all for a task without spans."""
    answer = row[names.find(row, ["annotationid"]) or ""]
    return Export("Label Studio", row, answer not in (None, ""))


def _argilla_1(record: Object) -> Object:
    is_validated = record.get("status") in (None, "Validated") and record["annotation"] is not None
    return (
        Export("Argilla", record, is_validated)
        if "status" in record or not is_validated
        else record
    )


def _argilla_2(record: Object) -> Object:
    """Each question has one response per person. A response that has no status has the record's."""
    usual = "submitted" if record.get("status", "completed") == "completed" else "draft"
    answers = [
        submitted[0]["value"]
        for responses in (record.get("responses") or {}).values()
        if (submitted := [r for r in responses if (r.get("status") or usual) == "submitted"])
    ]
    suggested = [suggestion["value"] for suggestion in (record.get("suggestions") or {}).values()]
    rewritten = {**record, **(record.get("metadata") or {}), **_without_lists(record["fields"])}
    rewritten["suggestions"] = _spans(*suggested) if suggested else None
    rewritten["responses"] = _spans(*answers) if answers else None
    return Export("Argilla", rewritten, bool(answers))


def _argilla_2_flat(row: Object) -> Object:
    responses, suggestions = {}, {}
    for key, value in row.items():
        if key.endswith(".responses") and value:
            pairs = zip(value, row.get(f"{key}.status") or [None] * len(value), strict=False)
            responses[key] = [{"value": answer, "status": status} for answer, status in pairs]
        elif key.endswith(".suggestion") and value is not None:
            suggestions[key] = {"value": value}
    fields = {key: value for key, value in row.items() if "." not in key}
    return _argilla_2({**fields, "fields": {}, "responses": responses, "suggestions": suggestions})


def _gliner(record: Object) -> Object:
    """Spans count tokens, and include their last."""
    rest = dict(record)
    words = rest.pop("tokenized_text")
    if not isinstance(words, list) or names.find(record, names.WORD):
        return record
    starts = dict(enumerate(accumulate((len(word) + 1 for word in words), initial=0)))
    for key, value in rest.items():
        if isinstance(value, list) and (key == "ner" or names.is_output(key)):
            rest[key] = [[starts[a], starts[b + 1] - 1, *more] for a, b, *more in value]
    return Export("GLiNER", {**rest, "tokens": words, "text": " ".join(words)})


def _token_objects(record: Object) -> Object:
    """Tokens may hold their text and tags, or as in spaCy's `Doc.to_json()` only their place."""
    tokens = record["tokens"]
    if not (isinstance(tokens, list) and tokens and isinstance(tokens[0], dict)):
        return record
    tags = {key: [t.get(key) for t in tokens] for key in tokens[0] if names.is_for_labels(key)}
    if word := names.find(tokens[0], ("text", *names.WORD)):
        words, spaces = [t.get(word) for t in tokens], [t.get("ws", True) for t in tokens]
        return {**tags, **record, "tokens": words, "spaces": spaces}
    if record["text"][tokens[-1]["end"] :].strip():
        raise ValueError("the tokens end before the text does, so it has changed; export it again.")
    rest = dict(record)
    firsts, groups = {s["start"] for s in rest.pop("sents", ())}, rest.pop("spans", {})
    rest["ner"] = rest.pop("ents", groups.get("sc", next(iter(groups.values()), None)))
    rest["tokens"] = [record["text"][token["start"] : token["end"]] for token in tokens]
    rest["sent_starts"] = [token["start"] in firsts for token in tokens]
    return {**rest, **groups, "upos": tags.get("pos"), "xpos": tags.get("tag")}


def _prodigy(record: Object) -> Object:
    is_answer = str(record["answer"]).strip().lower() in ("accept", "reject", "ignore")
    return (
        Export("Prodigy", record, not names.is_rejection(record["answer"])) if is_answer else record
    )


def _bare_span(record: Object) -> Object:
    if names.find(record, ("tokens", *names.TEXT)):
        return record
    raise ValueError('this span lacks its text; save records like {"text": ..., "spans": [...]}.')


def _without_lists(fields: Object) -> Object:
    return {name: value for name, value in fields.items() if not isinstance(value, list)}


def _spans(*values: Any) -> list[Object]:
    """Gather the spans from among the answers to several questions."""
    items = (item for value in values if isinstance(value, list) for item in value)
    return [item for item in items if isinstance(item, dict) and "start" in item]


# A pattern for each key that marks such records, and what rewrites them.
_MARKS: Sequence[tuple[Sequence[str], Callable[[Object], Object]]] = (
    (["tokens"], _token_objects),
    (["data"], _label_studio),
    (["(?i)annotator", "(?i)annotation.?id"], _label_studio_minimal),
    (["annotation", "prediction|status"], _argilla_1),
    (["fields", "responses|suggestions"], _argilla_2),
    ([r".+\.(responses|suggestion)"], _argilla_2_flat),
    (["start", "end", "score", "entity(_group|_type)?"], _bare_span),
    (["tokenized_text"], _gliner),
    (["answer"], _prodigy),
)


@lru_cache(maxsize=64)
def _rewriters(keys: tuple[str, ...]) -> list[Callable[[Object], Object]]:
    return [
        rewrite
        for marks, rewrite in _MARKS
        if all(any(re.fullmatch(mark, key) for key in keys) for mark in marks)
    ]
