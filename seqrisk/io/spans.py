"""Recognise entities by what they hold, however a tool, a script or a language model wrote them."""

import ast
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import repeat
from numbers import Real
from typing import Any, NamedTuple

from seqrisk.corpus.checks import MAX_JSON_DEPTH
from seqrisk.corpus.document import Mention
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
_MESSAGE = ("content", "text", "arguments", "response", "generated_text", "output_text")
_WHOLE = re.compile(r"[0-9]{1,15}(\.0*)?|\d(\.\d+)?[eE]\+?0?\d")  # As tables also write them.
_FENCED = re.compile(r"```[a-zA-Z]*\s*([\[{].*?)```", re.DOTALL)
_PACKED = re.compile(r"""\s*(<\w+Array>\s*)?(\[\s*([\[\]({'"\d]|\w+\(|-\d)|\{\s*['"}])""")
_OPENING = re.compile(r"""\{\s*['"}]|\[\s*[\[\]({'"]""")
_CLOSING = re.compile(r"(.*[\]}])[^\[\]{}]*", re.DOTALL)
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


def answered(value: Any) -> Any:
    """Like `unpacked`, for a language model's answer, which may have words around its JSON."""
    if not isinstance(value, str):
        return value
    answer = value.rpartition("</think>")[2]
    opening = None if _FENCED.search(answer) else _OPENING.search(answer)
    if opening and (found := _CLOSING.fullmatch(answer, opening.start())):
        with suppress(ValueError):  # Otherwise it is printed by NumPy, or is at fault.
            return unpacked(found[1])
    return unpacked(answer)


def leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the strings and numbers in a value, however deep they lie, each with its key."""
    if isinstance(value, list | dict):
        for name, item in value.items() if isinstance(value, dict) else zip(repeat(key), value):
            yield from leaves(item, name)
    else:
        yield key, value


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
    for mention in _mentions(answered(value), text, None):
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
    for item in map(unpacked, value) if isinstance(value, list) else [value]:
        if isinstance(item, dict):
            yield from _of_object(item, text, type)
        elif isinstance(item, list):
            yield _of_tuple(item, text, type)
        elif isinstance(item, str) and type:
            yield Mention(-1, -1, type, item)
        else:
            raise _no_span(item)


def _of_object(value: dict[str, Any], text: str, type: str | None) -> Iterator[Mention]:
    """An object is one span, or has a column for each key of its spans, or groups them."""
    keys = roles(tuple(value))
    if not keys.end and (answer := _enclosed(value, text)) is not None:
        return _mentions(answer, text, type)
    for inner in () if keys.end else value.values():
        if isinstance(inner, dict) and (own := roles(tuple(inner))).end:  # Its place, or all of it.
            return _of_object(inner if own.type else value | inner, text, type)
    held: list[Any] = [value[key] if key else None for key in keys]
    start, end, types, quote, _ = held
    if _is_pair(start) and not keys.end:
        held[:2] = held[0]
    elif isinstance(types, str) and _are_pairs(start):  # The parts of one span, and their quotes.
        held[:2], quotes = (start[0][0], start[-1][1]), [leaf for _, leaf in leaves(quote)]
        held[3] = quotes[0] if len(start) == len(quotes) == 1 else None
    if _is_whole(held[1]) or (types and isinstance(quote, str)):
        return _of_span(value, keys, held, text, type)
    lists = {key: item for key, item in value.items() if isinstance(item, list)}
    if {keys.type, keys.quote} <= lists.keys() or (
        keys.end in lists and all(map(_is_whole, end or "x"))
    ):
        rows = [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
        return _mentions(rows, text, type)
    is_quoted = isinstance(quote, str) and (type or keys.quote != "name")  # A type may be `name`.
    if not lists and (is_quoted or isinstance(types, str)):
        return _of_span(value, keys, held, text, type)
    if type and all(map(_are_pairs, value.values())):  # `{"PER": {"Ada": [[0, 3]]}}`
        return (Mention(int(a), int(b), type, key) for key in value for a, b in value[key])
    return _of_groups(value, text)


def _enclosed(value: dict[str, Any], text: str) -> Any:
    """Return the JSON in the message of a service's whole response, if it has just one."""
    messages = [leaf for key, leaf in leaves(value) if key in _MESSAGE and isinstance(leaf, str)]
    found = [message for message in messages if _OPENING.search(message) and message not in text]
    if len(found) != 1 or names.find(value, names.SPANS):
        return None
    return None if isinstance(answer := answered(found[0]), str) else answer


def _of_span(
    value: dict[str, Any], keys: Roles, held: Sequence[Any], text: str, type: str | None
) -> Iterator[Mention]:
    """`held` has the value of each role."""
    start, end, types, quote, score = held
    quote = quote if isinstance(quote, str) else None
    if "answer" in value and names.is_rejection(value["answer"]):
        return
    if _is_whole(start) and _is_whole(end):
        start, end = int(float(start)), int(float(end))
        end += start if "len" in (keys.end or "").lower() else 0
        # A tokenizer has rewritten transformers' `word`, and Rasa's `value` may be a synonym.
        if (keys.quote == "word" and keys.score) or (keys.quote, keys.type) == ("value", "entity"):
            quote = None
        if not keys.type and not type:  # Under unknown keys, the strings tell for themselves.
            rest = [
                item for key, item in value.items() if key not in keys and isinstance(item, str)
            ]
            found = _of_tuple([start, end, *rest], text, None) if rest else None
            types, quote = found and found.label, quote or (found and found.quote)
    elif quote is not None and start in (None, "", -1, quote):
        start = end = -1
    else:
        raise _no_span(value)
    is_piece = keys.type == "entity" and "index" in value  # Unaggregated transformers output.
    for label in types if isinstance(types, list) and types else [types or type]:
        if isinstance(label, dict):  # Flair's.
            score, label = label.get("confidence"), label.get("value")
        if not isinstance(label, str) or not label.strip():
            raise _no_span(value)
        yield Mention(start, end, label.strip(), quote, _score(score), is_piece)


def _of_groups(value: dict[str, Any], text: str) -> Iterator[Mention]:
    """Read `{"entities": [...]}`, `{"PER": ["Ada"]}` or `{"Ada": "PER"}`."""
    if key := names.find([key for key in value if value[key] is not None], names.SPANS):
        yield from _mentions(value[key], text, None)
        return
    has_lists = any(isinstance(item, list | dict) for item in value.values())
    for key, item in value.items():
        if isinstance(item, list | dict):
            yield from _mentions(item, text, key)
        elif not has_lists and item not in (None, ""):
            yield _of_tuple([key, item], text, None)
        elif isinstance(item, str) and item and item != text and (item in text or key.isupper()):
            yield Mention(-1, -1, key, item)  # Any other string beside lists is a remark.


def _of_tuple(value: Sequence[Any], text: str, type: str | None) -> Mention:
    """Read offsets, a type, a quote and a score, in any order."""
    items = [x for item in value for x in (item if _is_pair(item) else [item])]
    places = [i for i, item in enumerate(items) if not isinstance(item, str) and _is_whole(item)][
        :2
    ]
    if len(places) < 2:  # A data frame may have made strings of them.
        places = [i for i, item in enumerate(items) if _is_whole(item)][-2:]
    places = places if len(places) == 2 else []
    start, end = [int(float(items[i])) for i in places] or [-1, -1]
    rest = [item for i, item in enumerate(items) if i not in places and item not in (None, "")]
    strings = [item for item in rest if isinstance(item, str)]
    numbers = [item for item in rest if isinstance(item, Real)]
    covered, quote = text[start:end], None
    if len(strings) > 1 or (strings and (type or (" " in covered and covered in strings))):
        quote = max(strings, key=lambda s: (s == covered, s in text, not s.isupper(), s.istitle()))
        is_id = (
            places
            and quote not in text
            and items[0] not in strings
            and re.search(r"\d", strings[-1])
        )
        strings.remove(strings[-1] if is_id else quote)
        quote = None if is_id else quote
    label = (strings[0] if strings else type or "").strip()
    is_several = len(strings) > 2 or any(isinstance(item, list) for item in rest)
    if is_several or not label or not (places or quote):
        raise _no_span(value)
    return Mention(start, end, label, quote, _score(next(iter(numbers), None)))


def _is_whole(value: Any) -> bool:
    return value >= 0 if type(value) is int else bool(_WHOLE.fullmatch(str(value)))


def _is_pair(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and all(map(_is_whole, value))


def _are_pairs(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(map(_is_pair, value))


def _score(value: Any) -> float | None:
    is_number = value is not None and isinstance(value, Real) and value == value and value != -1
    return float(value) if is_number else None


def _no_span(value: Any) -> ValueError:
    return ValueError(
        f'{value!r:.60} is no span; write {{"start": 0, "end": 4, "label": "LOC"}} or '
        '{"text": "Oslo", "label": "LOC"}.'
    )
