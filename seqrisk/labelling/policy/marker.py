"""Apply a policy's rules: drop the spans that threaten precision, and add words for recall."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from seqrisk._base.types import Bools, Floats, Ints
from seqrisk.corpus import schemes
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import Entities
from seqrisk.judge import JudgeEstimator
from seqrisk.labelling.forecast import Forecast, Forecaster
from seqrisk.labelling.policy.words import Words
from seqrisk.taggers.protocol import Member, Tagger

ALL_TYPES = "*"


class Rule(Struct, frozen=True):
    """A target for one entity type or for all, and the threshold that meets it."""

    metric: Literal["recall", "precision"]
    type: str
    target: float
    threshold: float | None = None  # None if the tagger's spans meet it as they are.
    coefficients: tuple[float, ...] = ()  # For recall, of `Words.features`.

    def __str__(self) -> str:
        return f"{'' if self.type == ALL_TYPES else self.type + ' '}{self.metric}"

    def concerns(self, spans: Entities) -> Bools:
        """Return (E,) which are of its type."""
        return np.array([self.type in (ALL_TYPES, type) for type in spans.types], bool)[spans.type]


class Reading(NamedTuple):
    """All that the rules ask about one batch."""

    forecast: Forecast
    spans: Entities  # The tagger's.
    sureness: Floats  # (E,) the probability that each is right
    words: Words

    def kept(self, rules: Sequence[Rule]) -> Entities:
        """Return the spans that no rule for precision drops."""
        kept = np.ones(len(self.spans), bool)
        for rule in rules:
            if rule.metric == "precision" and rule.threshold is not None:
                kept &= ~rule.concerns(self.spans) | (self.sureness >= rule.threshold)
        return self.spans.select(kept)


@dataclass(frozen=True, eq=False)
class Marker:
    """What it does with a document depends on no other, so a threshold means the same for all."""

    tagger: Tagger
    judge: JudgeEstimator | None  # Frozen.
    conventions: Conventions
    rules: Sequence[Rule] = ()

    @cached_property
    def types(self) -> tuple[str, ...]:
        """The tagger's entity types, and any that only a rule has."""
        named = {rule.type for rule in self.rules} - {ALL_TYPES}
        return tuple(sorted({*schemes.roles(self.tagger.tags).types, *named}))

    @cached_property
    def tags(self) -> tuple[str, ...]:
        """All the tags of these types, in the tagger's scheme and spelling."""
        own, nothing = self.tagger.tags, np.zeros(0, np.int64)
        spelling = dict(zip(schemes.split_tags(own)[::-1], own[::-1], strict=True))
        tags, _ = self._encoded(Entities(nothing, nothing, nothing, self.types), np.zeros(1, int))
        return "O", *(spelling.get(schemes.split_tag(tag), tag) for tag in tags[1:])

    def read(self, batch: Corpus) -> Reading:
        forecast = Forecaster(self.tagger, self.judge, self.conventions)(batch)
        output = forecast.output
        spans = schemes.entities(output.tags, output.best, batch.offsets)
        pooled, seen = forecast.coverage(), np.zeros(len(batch.vocabulary))
        if self.judge:
            lexical = self.judge.judge.lexical
            seen[:] = lexical.lexicon.occurrences(lexical.spelling(batch).keys)
        sureness = pooled.probability(spans, output.conventions.match == "exact")
        words = Words.of(batch, pooled, forecast.own_coverage(), spans.inside(batch.n_tokens), seen)
        return Reading(forecast, spans, sureness, words)

    def spans(self, reading: Reading) -> Entities:
        """Return the spans that are kept, and one for each run of added words of one type."""
        kept, offsets = reading.kept(self.rules), reading.forecast.output.offsets
        is_free, pooled = ~kept.inside(offsets[-1]), reading.words.pooled
        added = np.full(offsets[-1], -1)
        # Rules for one type come last, and so name the words that a rule for all types adds too.
        for rule in sorted(self.rules, key=lambda rule: rule.type != ALL_TYPES):
            if rule.metric == "recall" and rule.threshold is not None:
                scores = reading.words.features(rule.type) @ np.array(rule.coefficients)
                runs = _runs(np.where(is_free & (scores >= rule.threshold), 0, -1), offsets)
                if rule.type == ALL_TYPES:
                    types = self._likeliest_types(pooled.types, pooled.inside, runs)
                else:
                    types = np.full(len(runs), self.types.index(rule.type))
                added[runs.inside(len(added))] = np.repeat(types, runs.end - runs.start)
        new = _runs(added, offsets)
        own = np.array([self.types.index(t) if t in self.types else -1 for t in kept.types])
        columns = (kept.start, new.start), (kept.end, new.end), (own[kept.type], new.type)
        start, end, type = map(np.concatenate, columns)
        return Entities(start, end, type, self.types).select(np.argsort(start))

    def tagged(self, batch: Corpus, reading: Reading) -> Corpus:
        return batch.with_tags(self.tags, self._encoded(self.spans(reading), batch.offsets)[1])

    def _encoded(self, spans: Entities, offsets: Ints) -> tuple[tuple[str, ...], Ints]:
        return schemes.encode(spans, offsets, schemes.scheme_of(self.tagger.tags) or "bio")

    def _likeliest_types(self, names: Sequence[str], shares: Floats, runs: Entities) -> Ints:
        known = [type in self.types for type in names]
        running = np.pad(shares[:, known].cumsum(axis=0), ((1, 0), (0, 0)))
        table = np.array([self.types.index(type) for type in names if type in self.types])
        return table[(running[runs.end] - running[runs.start]).argmax(axis=1)]


def frozen(judge: JudgeEstimator) -> JudgeEstimator:
    """Return a judge that counts nothing in new text, and so sees each sentence alone."""
    return with_lexical(judge, judge.judge.lexical.frozen())


def with_lexical(judge: JudgeEstimator, lexical: Member) -> JudgeEstimator:
    panel = judge.judge
    members = [lexical if m is panel.lexical else m for m in panel.members]
    return replace(judge, judge=replace(panel, members=members))


def _runs(type: Ints, offsets: Ints) -> Entities:
    """Return the runs of equal (T,) types within each sentence; -1 is outside."""
    breaks = np.append(True, np.append(type[1:] != type[:-1], True))
    breaks[offsets] = True
    start, end = np.flatnonzero(breaks[:-1] & (type >= 0)), np.flatnonzero(breaks[1:] & (type >= 0))
    return Entities(start, end + 1, type[start], ())
