"""Tags that are stored as numbers, and the files beside them that give their names."""

import json
import re
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

from seqrisk.io import names
from seqrisk.io.decoding import File
from seqrisk.io.dialects import unquoted

_LARGEST_SIDECAR = 16 << 20
_NUMBERED = (r"(?P<id>\d+)[\s:,]+(?P<name>.+)", r"(?P<name>.+?)[\s:,]+(?P<id>\d+)")


def named(numbers: Sequence[Any], tag_names: Sequence[str]) -> list[str | None]:
    """Return the tags with these numbers. A negative one, such as -100, is no tag."""
    if all(isinstance(tag, str | None) for tag in numbers):
        return list(numbers)
    for number in numbers:
        if not isinstance(number, (int, Integral)) or int(number) >= len(tag_names):
            raise ValueError(f"the tag {number!r:.40} is not among the {len(tag_names)} tag names.")
    return [tag_names[number] if number >= 0 else None for number in numbers]


def beside(file: File) -> Mapping[str, Sequence[str] | None]:
    """Return the tag names stored beside the file: by key, or for any key under the empty one."""
    found: dict[str, Sequence[str] | None] = {}
    for name in names.SIDECARS if file.is_stored else ():
        path = file.path.with_name(name)
        if not path.is_file() or path.stat().st_size > _LARGEST_SIDECAR:
            continue
        text = File(path, str(path)).text()
        try:
            content = _by_line(text) if name.endswith(".txt") else json.loads(text)
            listed = as_names(content)
            found = ({"": listed} if listed else _class_labels(content)) | found
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{path}, which names the tags, is not valid JSON.") from error
        if listed and len(set(listed)) < len(listed) and name.endswith(".txt"):
            raise ValueError(f"{path} repeats a tag's name; write each on a line of its own.")
    return found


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


def as_names(value: Any) -> list[str] | None:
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
        {key: as_names(info["names"])} if "names" in info else {}
    )
    for name, inner in info.items():
        found = _class_labels(inner, key if name == "feature" else name) | found
    return found
