"""Entities under per-token probabilities, in any tag scheme."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seqrisk import chain
from seqrisk._base.types import Floats, Ints
from seqrisk.corpus.schemes import Entities, roles, scheme_of
from seqrisk.estimation.breakdown import sums_by
from seqrisk.estimation.claims import entity_starts

_TINY = 1e-9
_INVALID = -100.0  # Finite, since a tag set may leave no valid path.


@dataclass(frozen=True, slots=True, eq=False)
class Coverage:
    """For each token and entity type, the probability of being inside one, and of starting one."""

    types: tuple[str, ...]
    inside: Floats  # (T, types)
    starts: Floats  # (T, types)

    @classmethod
    def of(cls, tags: Sequence[str], probabilities: Floats, offsets: Ints) -> "Coverage":
        role = roles(tags)
        inside = probabilities @ (role.type[:-1, None] == np.arange(len(role.types)))
        return cls(role.types, inside, np.maximum(entity_starts(tags, probabilities, offsets), 0))

    def probability(self, spans: Entities, exact: bool) -> Floats:
        """Return (E,) P(a true entity equals the span), or else overlaps it.

        Exactly, that is P(start) times P(running on) at each further token, times P(stopping).
        """
        if not len(spans):
            return np.zeros(0)
        type = self.columns(spans)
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

    def columns(self, spans: Entities) -> Ints:
        """Return (E,) each span's type as an index into `types`."""
        return np.array([self.types.index(type) for type in spans.types], dtype=int)[spans.type]


def pooled_by_word(
    tags: Sequence[str], probabilities: Floats, words: Ints, outside: float
) -> Floats:
    """Draw each token's entity type halfway to its word's mean, and multiply O by `outside`.

    A name tends to keep its type throughout a text, and F1 is best served by doubting O.
    """
    type = roles(tags).type[:-1] + 1  # 0 is outside.
    by_token = probabilities @ np.eye(type.max() + 1)[type] + _TINY
    by_word = sums_by(words, by_token, words.max() + 1)[words]
    pooled = by_token + by_word / by_word.sum(axis=1, keepdims=True)
    pooled[:, 0] *= outside
    weighted = probabilities * (pooled / by_token)[:, type]
    return weighted / weighted.sum(axis=1, keepdims=True)


def best_valid_tags(tags: Sequence[str], probabilities: Floats, offsets: Ints) -> Ints:
    """Return (T,) the likeliest tags that form a well-formed sequence in their scheme."""
    scheme = scheme_of(tags)
    if scheme is None:
        return probabilities.argmax(axis=1).astype(np.int32)
    role = roles(tags)  # Its last entry acts as O, and so as the sentence's edge.
    entity, same = role.type >= 0, role.type[:, None] == role.type
    joined = same & ~role.closes[:, None] & ~role.opens
    invalid = role.opens & ~same if scheme == "iob1" else entity & ~role.opens & ~joined
    if scheme in ("bioes", "bilou"):
        invalid |= (entity & ~role.closes)[:, None] & ~joined
    scores, unary = _INVALID * invalid, np.log(probabilities + _TINY)
    return chain.viterbi(
        chain.Chain(unary, scores[:-1, :-1], offsets, scores[-1, :-1], scores[:-1, -1])
    )
