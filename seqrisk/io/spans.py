"""Recognise entities by what they hold, however a tool, a script or a language model wrote them."""

import ast
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple

from seqrisk.corpus import alignment, document
from seqrisk.corpus.checks import MAX_JSON_DEPTH
from seqrisk.corpus.document import Mention
from seqrisk.corpus.schemes import join_tag
from seqrisk.io import names

_EDGE = "(char|offset|span)?({})(offset|char|pos|position|index|idx)?"
_START = re.compile(_EDGE.format("start|begin|from") + "|offsets?|span|position|indices|range")
_END = re.compile(_EDGE.format("end|stop|to") + "|len(gth)?")
_TYPE = (
    *("label", "type", "entitygroup", "entitytype", "entitylabel", "labels", "tag", "category"),
    *("extractionclass", "class", "kind", "ner"),
)
_QUOTE = (
    *("text", "entityvalue", "extractiontext", "entitytext", "entityname", "mention", "quote"),
    *("spantext", "surface", "phrase", "string", "entity", "name", "span", "value", "word"),
)
_WHOLE = re.compile(r"[0-9]{1,15}(\.0)?")  # 4, and the 4.0 and "4" that a data frame leaves.
_FENCED = re.compile(r"```[a-zA-Z]*\s*([\[{].*?)```", re.DOTALL)
_PACKED = re.compile(r"""\s*(<\w+Array>\s*)?(\[\s*([\[\]({'"\d]|\w+\(|-\d)|\{\s*['"}])""")
_ITEM = re.compile(
    r"""(?P<open>[\[{]|[\w.]*+\()|(?P<close>[\])}])|(?P<string>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
    r"""|dtype=[^)]*+|^\s*<\w+Array>|Length: \d+, dtype.*|(?P<bare>[^\s,:\[\](){}]++)"""
)
_CONSTANTS = {"None": None, "null": None, "nan": None, "True": True, "False": False}
_CONSTANTS |= {"true": True, "false": False}


class Roles(NamedTuple):
    """Which of an object's keys holds what."""

    start: str | None  # Or both offsets, as a pair.
    end: str | None  # Or the length.
    type: str | None
    quote: str | None
    score: str | None


def is_packed(value: str) -> bool:
    """Tell whether a string holds a list or an object."""
    return bool(_PACKED.match(value) or ("```" in value and _FENCED.search(value)))


def unpacked(value: Any) -> Any:
    """Read a string that holds JSON, perhaps in a code fence, or a printed list or array."""
    if not isinstance(value, str) or not is_packed(value):
        return value
    value = value if _PACKED.match(value) else _FENCED.findall(value)[-1]
    with suppress(ValueError, RecursionError):
        return json.loads(value if '"' in value or "\\" in value else value.replace("'", '"'))
    try:
        return _literal(value)
    except (ValueError, TypeError, SyntaxError, IndexError):
        cause = "is cut short" if "..." in value else "is neither valid JSON nor a Python list"
        raise ValueError(f"{value!r:.60} {cause}; save it whole, as JSON.") from None


def _literal(text: str) -> Any:
    """Commas are optional, as NumPy prints none, and a call such as `np.int64(3)` is its value."""
    stack: list[tuple[str, list[Any]]] = [("", [])]
    for item in _ITEM.finditer(text):
        if item["open"]:
            stack.append((item[0], []))
        elif item["close"]:
            opener, values = stack.pop()
            if opener == "{":
                stack[-1][1].append(dict(zip(values[::2], values[1::2], strict=True)))
            else:
                stack[-1][1].append(values[0] if len(opener) > 1 and len(values) == 1 else values)
        elif item["string"]:
            stack[-1][1].append(ast.literal_eval(item[0]) if "\\" in item[0] else item[0][1:-1])
        elif item["bare"]:
            stack[-1][1].append(_CONSTANTS[item[0]] if item[0] in _CONSTANTS else _number(item[0]))
        if len(stack) > MAX_JSON_DEPTH:
            raise ValueError
    [(_, [value])] = stack
    return value


def _number(text: str) -> float:
    return int(text) if text.lstrip("-").isdigit() else float(text)


def parse(value: Any, text: str = "") -> list[Mention]:
    """Return the entities in a value. The text tells a quote from a type, where names do not."""
    mentions: list[Mention] = []
    for mention in _mentions(value, text, None):
        label = mention.label
        # E-MAIL is a type, unless an entity of the type MAIL has just begun.
        goes_on = bool(mentions) and mentions[-1].is_tag and mentions[-1].label[1:] == label[1:]
        is_tag = goes_on or label == "O" or label[:2] in ("B-", "I-", "S-", "U-")
        mentions.append(mention._replace(is_tag=True) if is_tag else mention)
    return mentions


@lru_cache(maxsize=256)
def roles(keys: tuple[str, ...]) -> Roles:
    starts, ends = ([k for k in keys if r.fullmatch(names.plain(k))] for r in (_START, _END))
    start = min(starts, key=lambda key: not re.search("start|begin", key.lower()), default=None)
    end = min(ends, key=lambda key: "len" in key.lower(), default=None)
    type = names.find(keys, _TYPE) or names.find(keys, ["entity"])
    quote = names.find([key for key in keys if key != type], _QUOTE)
    return Roles(start, end, type, quote, names.find(keys, ("confidencescore", *names.CONFIDENCE)))


def _mentions(value: Any, text: str, type: str | None) -> Iterator[Mention]:
    """`type` is the key that the value stands under, in an object such as `{"PER": ["Ada"]}`."""
    value = unpacked(value)
    if isinstance(value, list | tuple):
        for item in value:
            if isinstance(item := unpacked(item), list | tuple):
                yield _of_tuple(item, text, type)
            else:
                yield from _mentions(item, text, type)
    elif isinstance(value, Mapping):
        yield from _of_object(value, text, type)
    elif isinstance(value, str) and type:
        yield Mention(-1, -1, type, value)
    else:
        raise _no_span(value)


def _of_object(value: Mapping[str, Any], text: str, type: str | None) -> Iterator[Mention]:
    keys = roles(tuple(value))
    for inner in () if keys.end else value.values():
        if isinstance(inner, Mapping) and (inner_keys := roles(tuple(inner))).end:
            value = inner if inner_keys.type else {**value, **inner}  # Its place, or all of it.
            keys = roles(tuple(value))
            break
    held: list[Any] = [value[key] if key else None for key in keys]
    start, end, types, quote, score = held
    if isinstance(start, list | tuple) and len(start) == 2 and end is None:
        (start, end), quote = start, None if quote is start else quote
    if isinstance(start if keys.end else types and quote, list):  # A column for each key.
        rows = zip(*(column for column in value.values() if isinstance(column, list)), strict=True)
        listed = [key for key in value if isinstance(value[key], list)]
        yield from _mentions([dict(zip(listed, row, strict=True)) for row in rows], text, type)
        return
    has_lists = any(isinstance(item, list) and key != keys.type for key, item in value.items())
    is_string = isinstance(quote, str) and (types or (type and not has_lists))
    if not _is_whole(end) and not is_string:
        if keys.end or (
            not has_lists and isinstance(types or (quote if keys.quote != "name" else None), str)
        ):
            raise _no_span(value)
        yield from _of_groups(value, text)
        return
    if names.is_rejection(value.get("answer")):
        return
    if not (_is_whole(start) and _is_whole(end)):
        if not isinstance(quote, str) or start not in (None, "", -1, quote):
            raise _no_span(value)
        start = end = -1
    else:
        start, end = int(float(start)), int(float(end))
        end += start if "len" in (keys.end or "").lower() else 0
        # A tokenizer has rewritten transformers' `word`, and Rasa's `value` may be a synonym.
        if (keys.quote == "word" and keys.score) or (keys.quote, keys.type) == ("value", "entity"):
            quote = None
        if not keys.type and not type:  # Under unknown keys, the strings tell for themselves.
            strings = [
                item for key, item in value.items() if isinstance(item, str) and key not in keys
            ]
            _, _, types, found, *_ = _of_tuple([start, end, *strings], text, None)
            quote = quote or found
    is_piece = keys.type == "entity" and "index" in value  # Unaggregated transformers output.
    for label in types if isinstance(types, list) and types else [types or type]:
        if isinstance(label, Mapping):  # Flair's.
            score, label = label.get("confidence"), label.get("value")
        if not isinstance(label, str) or not label.strip():
            raise _no_span(value)
        quote = quote if isinstance(quote, str) else None
        yield Mention(start, end, label.strip(), quote, _score([score]), is_piece)


def _of_groups(value: Mapping[str, Any], text: str) -> Iterator[Mention]:
    """Read `{"entities": [...]}`, `{"PER": ["Ada"]}` or `{"Ada": "PER"}`."""
    if key := names.find([key for key in value if value[key] is not None], names.SPANS):
        yield from _mentions(value[key], text, None)
        return
    has_lists = any(isinstance(item, list | Mapping) for item in value.values())
    for key, item in value.items():
        if isinstance(item, list | Mapping):
            yield from _mentions(item, text, key)
        elif not has_lists and item not in (None, ""):
            yield _of_tuple([key, item], text, None)
        elif isinstance(item, str) and item and item != text and item in text:
            yield Mention(-1, -1, key, item)  # Any other string beside lists is a remark.


def _of_tuple(value: Sequence[Any], text: str, type: str | None) -> Mention:
    """Read offsets, a type, a quote and a score, in any order."""
    items = [
        part for item in value for part in (item if isinstance(item, list | tuple) else [item])
    ]
    numbers = [i for i, item in enumerate(items) if not isinstance(item, str) and _is_whole(item)]
    if len(numbers) < 2:
        numbers = [i for i, item in enumerate(items) if _is_whole(item)][-2:]
    numbers = numbers[:2] if len(numbers) > 1 else []
    start, end = [int(float(items[i])) for i in numbers] or [-1, -1]
    rest = [item for i, item in enumerate(items) if i not in numbers]
    strings = [item for item in rest if isinstance(item, str) and item.strip()]
    covered, quote = text[start:end], None
    if len(strings) > 1 or (strings and (type or (" " in covered and covered in strings))):
        quote = max(strings, key=lambda s: (s == covered, s in text, not s.isupper(), s.istitle()))
        if numbers and quote not in text and strings[0] != items[0]:
            quote = None if re.search(r"\d", strings[1 % len(strings)]) else quote  # Its id.
        strings.remove(quote or strings[-1])
    is_odd = any(isinstance(item, Mapping) or item == -1 for item in rest if not quote)
    if is_odd or not (strings or type) or not (numbers or quote):
        raise _no_span(value[0] if len(value) == 1 else value)
    return Mention(start, end, (strings[0] if strings else type or "").strip(), quote, _score(rest))


def _is_whole(value: Any) -> bool:
    return value >= 0 if type(value) is int else bool(_WHOLE.fullmatch(str(value)))


def _score(values: Sequence[Any]) -> float | None:
    return next((float(v) for v in values if isinstance(v, Real) and v == v and v != -1), None)


def _no_span(value: Any) -> ValueError:
    return ValueError(
        f'{value!r:.60} is no span; write {{"start": 0, "end": 4, "label": "LOC"}} or '
        '{"text": "Oslo", "label": "LOC"}.'
    )


# For labelling/label_studio.py and adapters/function.py, until they use corpus/document.py.
Span, locate, EMOJI, CROWDED = Mention, document.locate, document.EMOJI, "spans overlap"


def settled(text: str, spans: Any, note: Any, *, from_python: bool = False) -> list[document.Span]:
    found = document.as_spans(text, spans, note, "function" if from_python else "labels")
    for start, end, *_ in () if from_python else {*found} - {*document.flattened(found)}:
        note(CROWDED, text[start:end])
    return found


def piece_tags(text: str, bounds: Any, pieces: Any, note: Any) -> list[str]:
    pieces = [piece._replace(label=join_tag("B", piece.label)) for piece in pieces]
    starts, ends = zip(*bounds, strict=True)
    return alignment.piece_tags(starts, ends, document.as_spans(text, pieces, note))
