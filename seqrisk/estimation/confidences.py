"""How likely each tag and entity of a tagger's output is to be right, under some probabilities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from seqrisk._base.arrays import Groups, pair_rows
from seqrisk._base.errors import InputError
from seqrisk._base.types import Bools, Floats, Ints
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.schemes import Entities, entities, entity_tags, roles
from seqrisk.taggers.protocol import Span, Tagging, reorder_columns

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
        if not exact:
            return _highest(self.inside, spans)[np.arange(len(spans)), type]
        runs_on, logs = self._running_on()
        through = np.exp(logs[spans.end - 1, type] - logs[spans.start, type])
        return self.starts[spans.start, type] * through * (1 - runs_on[spans.end - 1, type])

    def covered_by(self, spans: Entities) -> Floats:
        """Return (T, types) P(an entity that starts here lies wholly within the spans)."""
        is_within = spans.inside(len(self.inside) + 1)  # So a gap follows every span.
        rows, gaps = np.flatnonzero(is_within), np.flatnonzero(~is_within)
        logs, covered = self._running_on()[1], np.zeros_like(self.inside)
        covered[rows] = 1 - np.exp(logs[gaps[np.searchsorted(gaps, rows)]] - logs[rows])
        return covered

    def _running_on(self) -> tuple[Floats, Floats]:
        """Return (T, types) P(an entity goes on past this token), and its log's running sum."""
        continued = np.pad((self.inside - self.starts)[1:], ((0, 1), (0, 0)))
        runs_on = np.clip(continued / (self.inside + _TINY), _TINY, 1)
        return runs_on, np.pad(np.log(runs_on).cumsum(axis=0), ((1, 0), (0, 0)))


def _highest(values: Floats, spans: Entities) -> Floats:
    """Return (E, C) the highest of (T, C) values within each span."""
    bounds = np.column_stack([spans.start, spans.end]).ravel()
    return np.maximum.reduceat(np.pad(values, ((0, 1), (0, 0))) + _TINY, bounds)[::2]


@dataclass(frozen=True, eq=False)
class Output:
    """A tagger's decisions on one batch."""

    tags: tuple[str, ...]
    best: Ints
    offsets: Ints
    conventions: Conventions

    @cached_property
    def entities(self) -> Entities:
        """Without ignored types; empty unless the tags are entity tags."""
        return self.conventions.kept(entities(entity_tags(self.tags), self.best, self.offsets))

    @cached_property
    def counted(self) -> Bools:
        """(T,) whether the predicted tag is one that is not ignored."""
        return ~self.conventions.ignored(self.tags)[self.best]


@dataclass(frozen=True, slots=True, eq=False)
class Confidences:
    output: Output
    tokens: Floats  # (T,) P(the predicted tag is right)
    entities: Floats  # (E,) P(the predicted entity is right)
    starts: Floats  # (T, types) P(a true entity starts here); 0 for ignored types
    covered: Floats | None = None  # (T, types) P(it is found, if so), when matching by cover

    @classmethod
    def under(cls, probabilities: Floats, output: Output) -> "Confidences":
        """Take (T, K) anyone's probabilities of the output's tags."""
        tokens, claimed = probabilities[np.arange(len(output.best)), output.best], output.entities
        if not claimed.types:
            return cls(output, tokens, np.zeros(0), np.zeros((len(tokens), 0)))
        coverage = Coverage.of(output.tags, probabilities, output.offsets)
        kept = np.array([type not in output.conventions.ignore for type in coverage.types])
        if output.conventions.match == "cover":
            right = _highest(coverage.inside @ kept[:, None], claimed)[:, 0].clip(max=1)
            return cls(output, tokens, right, coverage.starts * kept, coverage.covered_by(claimed))
        right = coverage.probability(claimed, output.conventions.match == "exact")
        return cls(output, tokens, right, coverage.starts * kept)

    @classmethod
    def own(cls, tagging: Tagging, output: Output) -> "Confidences":
        """Return what the tagger itself believes, from its probabilities or its scored spans."""
        if (given := tagging.probabilities) is not None:
            if output.entities.types:  # The output's further tags have none.
                given = reorder_columns(given, output.tags[: given.shape[1]], output.tags)
            return cls.under(given, output)
        if tagging.spans is None:
            raise InputError(
                "this method needs a tagger's probabilities; for hard tags use the judge."
            )
        return cls._of_spans(tagging.spans, output)

    @classmethod
    def _of_spans(cls, spans: Mapping[Span, float], output: Output) -> "Confidences":
        claimed, n_tokens = output.entities, len(output.best)
        kept = {t: k for k, t in enumerate(claimed.types) if t not in output.conventions.ignore}
        covered, starts = np.zeros(n_tokens), np.zeros((n_tokens, len(claimed.types)))
        for (start, end, type), probability in spans.items():
            covered[start:end] += probability
            if type in kept:
                starts[start, kept[type]] += probability
        tokens = np.clip(1 - covered, 0, 1)
        right = np.array([spans.get(span, 0.0) for span in claimed.tolist()])
        for start, end, probability in zip(claimed.start, claimed.end, right, strict=True):
            tokens[start:end] = probability
        return cls(output, tokens, right, starts)

    def found(self) -> Floats:
        """Return (T, types) P(a true entity is found, and counted at this token)."""
        if self.covered is not None:
            return self.starts * self.covered
        found, claimed = np.zeros_like(self.starts), self.output.entities
        found[claimed.start, claimed.type] = self.entities
        return found

    def expected(self, groups: Groups) -> Floats:
        """Return (G, 6) the `Counts` that these probabilities expect in each group."""
        counted, firsts = self.output.counted, self.output.entities.start
        tokens = groups.sums(None, counted), groups.sums(self.tokens[counted], counted)
        predicted, right = groups.sums(None, firsts), groups.sums(self.entities, firsts)
        gold = groups.sums(self.starts.sum(axis=1))
        found = right if self.covered is None else groups.sums(self.found().sum(axis=1))
        return np.column_stack([*tokens, predicted, right, gold, found])
