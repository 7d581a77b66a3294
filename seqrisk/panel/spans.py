"""Entities under per-token probabilities, in any tag scheme."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seqrisk._base.ragged import pair_rows
from seqrisk._base.types import Floats, Ints
from seqrisk.corpus.schemes import Entities, roles

_TINY = 1e-9


@dataclass(frozen=True, slots=True, eq=False)
class Coverage:
    """For each token and entity type, the probability of being inside one, and of starting one."""

    types: tuple[str, ...]
    inside: Floats  # (T, types)
    starts: Floats  # (T, types)

    @classmethod
    def of(cls, tags: Sequence[str], probabilities: Floats, offsets: Ints) -> "Coverage":
        """An entity is taken to run on into a token as often as the tags on both sides allow."""
        role, rows = roles(tags), pair_rows(offsets)
        member = (role.type[:-1, None] == np.arange(len(role.types))).astype(np.float64)
        inner = probabilities @ (member * ~role.opens[:-1, None])
        unclosed = probabilities @ (member * ~role.closes[:-1, None])
        inside = probabilities @ member
        starts = inside.copy()
        starts[rows] -= np.minimum(inner[rows], unclosed[rows - 1])
        return cls(role.types, inside, np.maximum(starts, 0))

    def probability(self, spans: Entities, exact: bool) -> Floats:
        """Return (E,) P(a true entity equals the span), or else overlaps it.

        Exactly, that is P(start) times P(running on) at each further token, times P(stopping).
        """
        if not len(spans):
            return np.zeros(0)
        type = np.array([self.types.index(type) for type in spans.types], dtype=int)[spans.type]
        inside = np.pad(self.inside, ((0, 1), (0, 0))) + _TINY
        if not exact:
            bounds = np.column_stack([spans.start, spans.end]).ravel()
            return np.maximum.reduceat(inside, bounds)[::2][np.arange(len(spans)), type]
        runs_on = np.clip(
            (inside[1:] - np.pad(self.starts[1:], ((0, 1), (0, 0))) - _TINY) / inside[:-1], _TINY, 1
        )
        logs = np.pad(np.log(runs_on).cumsum(axis=0), ((1, 0), (0, 0)))
        through = np.exp(logs[spans.end - 1, type] - logs[spans.start, type])
        return self.starts[spans.start, type] * through * (1 - runs_on[spans.end - 1, type])
