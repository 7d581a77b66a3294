"""Make results safe to show: in a terminal, as strict JSON, and in a notebook."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from html import escape
from typing import Any

# Control characters, overrides of the writing direction, and halves of surrogate pairs.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out the characters that would move the cursor, change colours or reorder a line."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def plain(value: Any) -> Any:
    """Turn dataclasses and structs into dicts, arrays into lists, and NaN or infinity into None."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or type(value) in (str, int):
        return value
    if is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    if names := getattr(value, "__struct_fields__", None):
        return {name: plain(getattr(value, name)) for name in names}
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [plain(inner) for inner in value]
    return value


def html_table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[str]], notes: Iterable[str] = ()
) -> str:
    def each(tag: str, texts: Iterable[str]) -> str:
        return "".join(f"<{tag}>{escape(printable(text))}</{tag}>" for text in texts)

    body = "".join(f"<tr>{each('th', row[:1])}{each('td', row[1:])}</tr>" for row in rows)
    head = f"<thead><tr>{each('th', header)}</tr></thead>"
    return f"{each('p', [title])}<table>{head}<tbody>{body}</tbody></table>{each('p', notes)}"
