"""Statistics that are merged across batches by adding them field by field."""

from dataclasses import dataclass, fields
from typing import Self


@dataclass(frozen=True, slots=True, eq=False)
class Additive:
    def __add__(self, other: Self) -> Self:
        return type(self)(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))
