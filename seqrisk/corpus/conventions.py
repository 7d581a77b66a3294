"""How tags are compared when a tagger and a corpus follow different conventions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True, slots=True)
class Conventions:
    """`tag_map` is applied to the tagger and to all labels before any method sees them."""

    tag_map: Mapping[str, str] = field(default_factory=dict)  # Tags or entity types; also to O.
    ignore: frozenset[str] = frozenset()  # Tokens with these tags do not count.
    match: Literal["exact", "overlap"] = "exact"  # When a predicted entity is right.
