"""A request as one HTML page to label in. What it downloads is the filled-in sheet."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from string import ascii_lowercase
from typing import Any

from seqrisk._base.display import printable
from seqrisk.corpus.schemes import is_entity_tagset, join_tag
from seqrisk.io.dialects import guarded
from seqrisk.labelling import sheets
from seqrisk.labelling.items import Item

_GENERATOR = re.compile(r'<meta name="generator" content="seqrisk [^"]* labelling page">')
_NEIGHBOUR_CHARACTERS = 400
_VERSION = 2  # Of what the page keeps in the browser.


def render(items: Sequence[Item], tags: Sequence[str], names: Sequence[str], download: str) -> str:
    """Return a page that offers these names as labels, and saves its answers as `download`."""
    from seqrisk._base.pages import page_environment

    entities = is_entity_tagset(tags)
    header = sheets.header(items)
    shown = [_shown(item, tags, header) for item in items]
    keys = _keys(names, Counter(name for item in shown for _, _, name in item["spans"]))
    labels = [
        {
            "name": _label(name),
            "key": keys.get(i, ""),
            "cells": [guarded(join_tag(prefix, name) if entities else name) for prefix in "BI"],
        }
        for i, name in enumerate(names)
    ]
    mode = "entities" if entities else "token" if items[0].code.single else "tags"
    # The same items find their answers again, whatever is suggested or offered.
    asked = mode, [(item.code.sentence, item.code.position) for item in items]
    identity = hashlib.blake2b(repr(asked).encode(), digest_size=8).hexdigest()
    request = {
        "mode": mode,
        "storage": f"seqrisk-labels-{_VERSION}-{identity}",
        "download": download,
        "header": header,
        "labels": labels,
        "items": shown,
    }
    template = page_environment(__package__, "labelling").get_template("labelling.html")
    return template.render(request=request, mode=mode, suggested=items[0].suggested is not None)


def is_page(head: str) -> bool:
    """Tell whether a file that starts so is such a page."""
    return bool(_GENERATOR.search(head))


def _shown(item: Item, tags: Sequence[str], header: Sequence[str]) -> dict[str, Any]:
    directions = [_direction(word) for word in item.words]
    return {
        "words": [printable(word) for word in item.words],
        "directions": directions,
        "direction": _direction(" ".join(item.words)) or "ltr",
        "asked": list(item.positions),
        "spans": [
            (start, end, _label(name))
            for start, end, name in item.suggested_spans(tags)
            if start in item.positions
        ],
        "document": printable(item.document),
        "before": [printable(text[-_NEIGHBOUR_CHARACTERS:]) for text in item.before],
        "after": [printable(text[:_NEIGHBOUR_CHARACTERS]) for text in item.after],
        "rows": list(sheets.rows(item, header)),
    }


def _label(name: str) -> str:
    return printable(name or "entity")


def _direction(text: str) -> str:
    """Return that of most of the letters, since a Hebrew post may well start with a Latin name."""
    kinds = Counter(map(unicodedata.bidirectional, text))
    return "rtl" if kinds["R"] + kinds["AL"] > kinds["L"] else "ltr" if kinds["L"] else ""


def _keys(names: Sequence[str], suggested: Counter[str]) -> dict[int, str]:
    """Give labels a letter each: the initial, else one of their own, else any.

    Up to 26 labels keep their keys from one request to the next. Of more, the commonest get one.
    """
    commonest = sorted(range(len(names)), key=lambda i: -suggested[_label(names[i])])[
        : len(ascii_lowercase)
    ]
    keys: dict[int, str] = {}
    for letters in (lambda name: name[:1], str, lambda name: ascii_lowercase):
        for i in sorted(set(commonest) - set(keys)):
            free = set(ascii_lowercase) - set(keys.values())
            if key := next((c for c in letters(names[i] or "entity").lower() if c in free), ""):
                keys[i] = key
    return keys
