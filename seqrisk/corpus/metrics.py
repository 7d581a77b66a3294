"""Accuracy and entity precision, recall and F1, as counts that add across batches."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from seqrisk._base.arrays import sequence_of
from seqrisk._base.interning import intern
from seqrisk._base.types import Bools, Ints
from seqrisk.corpus.alignment import spans_of, stretches, with_documents
from seqrisk.corpus.conventions import Conventions, Match
from seqrisk.corpus.corpus import UNLABELLED, Corpus
from seqrisk.corpus.document import SentenceSpans
from seqrisk.corpus.schemes import Entities, entities, is_entity_tagset


@dataclass(frozen=True, slots=True, eq=False)
class Counts:
    """Each field is a number, or an array with one entry per sentence. A ratio 0 / 0 is 0."""

    tokens: Any = 0  # Labelled and not ignored.
    correct: Any = 0  # Those whose predicted tag is the gold tag.
    predicted: Any = 0  # Predicted entities.
    right: Any = 0  # Those that match a gold entity.
    gold: Any = 0  # Gold entities.
    found: Any = 0  # Those that a predicted entity matches; equals `right` for exact matches.

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

    @property
    def accuracy(self) -> Any:
        return _ratio(self.correct, self.tokens)

    @property
    def precision(self) -> Any:
        return _ratio(self.right, self.predicted)

    @property
    def recall(self) -> Any:
        return _ratio(self.found, self.gold)

    @property
    def f1(self) -> Any:
        return _ratio(2 * self.precision * self.recall, self.precision + self.recall)

    @property
    def entity_errors(self) -> Any:
        """Those that are wrong, and those that are missed."""
        return self.predicted - self.right + self.gold - self.found

    def measures(self, metric: str) -> bool:
        """Tell whether a metric has anything to measure: expected counts must round to 1."""
        return metric == "log_loss" or bool(self.trials(metric) >= 0.5)

    def trials(self, metric: str) -> Any:
        """Return how many tokens or entities the named metric is a share of."""
        sizes = {"accuracy": self.tokens, "precision": self.predicted, "recall": self.gold}
        return sizes.get(metric, self.predicted + self.gold)


@dataclass(frozen=True, slots=True, eq=False)
class Comparison:
    """Predicted against gold tags in one batch. Other tags than entity tags give no entities."""

    offsets: Ints
    counted: Bools  # (T,) labelled and not ignored
    correct: Bools  # (T,) counted and tagged as in the gold
    predicted: Entities
    right: Bools  # Per predicted entity.
    gold: Entities
    found: Bools  # Per gold entity.

    def total(self) -> Counts:
        return Counts(
            int(self.counted.sum()),
            int(self.correct.sum()),
            len(self.predicted),
            int(self.right.sum()),
            len(self.gold),
            int(self.found.sum()),
        )

    def by_sentence(self) -> Counts:
        """Return counts whose fields are (S,) arrays."""
        tokens = sequence_of(self.offsets)
        predicted, gold = self.predicted.sentences(self.offsets), self.gold.sentences(self.offsets)
        events = (
            *(tokens[self.counted], tokens[self.correct]),
            *(predicted, predicted[self.right]),
            *(gold, gold[self.found]),
        )
        return Counts(*(np.bincount(rows, minlength=len(self.offsets) - 1) for rows in events))

    def by_type(self) -> dict[str, Counts]:
        """Return the entity counts of each type that is predicted or gold."""
        return {
            type: Counts(*(int(np.sum(getattr(counts, f.name))) for f in fields(Counts)))
            for type, counts in self.by_type_and_sentence()
        }

    def by_type_and_sentence(self) -> Iterator[tuple[str, Counts]]:
        """Yield each of those types, with entity counts that are (S,) arrays."""
        predicted, gold = self.predicted.sentences(self.offsets), self.gold.sentences(self.offsets)
        for type in sorted({*self.predicted.types, *self.gold.types}):
            claimed, actual = _of_type(self.predicted, type), _of_type(self.gold, type)
            if claimed.any() or actual.any():
                events = (
                    *(predicted[claimed], predicted[claimed & self.right]),
                    *(gold[actual], gold[actual & self.found]),
                )
                size = len(self.offsets) - 1
                yield type, Counts(0, 0, *(np.bincount(rows, minlength=size) for rows in events))

    def of_tags(self, gold: Corpus, tagset: Sequence[str], predicted: Ints) -> "Comparison":
        """Take each counted token for an entity whose type is its tag, to count tags by type."""
        rows = np.flatnonzero(self.counted)
        claimed = Entities(rows, rows + 1, predicted[rows], tuple(tagset))
        actual = Entities(rows, rows + 1, gold.tags_in(gold.tagset)[rows], gold.tagset)
        right = self.correct[rows]
        return replace(self, predicted=claimed, right=right, gold=actual, found=right)


def compare(
    gold: Corpus, tagset: Sequence[str], predicted: Ints, conventions: Conventions | None = None
) -> Comparison:
    """Compare (T,) indices into `tagset` with the corpus's tags.

    Both must have been through the tag map already; `ignore` and `match` are applied here.
    Predicted entities that start on an unlabelled token are left out.
    """
    conventions = conventions or Conventions()
    gold_ids = gold.tags_in(gold.tagset)
    counted = ~np.append(conventions.ignored(gold.tagset), True)[gold_ids]
    correct = counted & (gold.tags_in(tagset) == predicted)
    if is_entity_tagset(tagset):
        claimed = conventions.kept(entities(tagset, predicted, gold.offsets))
        claimed = claimed.select(gold_ids[claimed.start] != UNLABELLED)
        # A batch without O would not show by itself that tags such as PER are entity tags.
        named = gold.tagset if is_entity_tagset(gold.tagset) else (*gold.tagset, *tagset)
        actual = conventions.kept(entities(named, gold_ids, gold.offsets))
    else:
        nothing = np.zeros(0, dtype=np.int64)
        claimed = actual = Entities(nothing, nothing, nothing, ())
    right, found = matched(claimed, actual, conventions.match)
    return Comparison(gold.offsets, counted, correct, claimed, right, actual, found)


def compare_spans(
    gold: Corpus,
    tagset: Sequence[str],
    predicted: Ints,
    spans: SentenceSpans | None,
    conventions: Conventions,
) -> Comparison:
    """`compare`, with entities matched by character offsets if either side has its own spans."""
    compared = compare(gold, tagset, predicted, conventions)
    if (spans is None and gold.spans is None) or not is_entity_tagset(tagset):
        return compared
    gold = with_documents(gold)
    spans = spans_of(gold.with_tags(tagset, predicted)) if spans is None else spans
    claimed, claimed_tokens = _located(gold, spans, conventions)
    is_labelled = gold.tags_in(gold.tagset)[claimed_tokens.start] != UNLABELLED
    claimed, claimed_tokens = claimed.select(is_labelled), claimed_tokens.select(is_labelled)
    named = gold.tagset if is_entity_tagset(gold.tagset) else (*gold.tagset, *tagset)
    given = spans_of(replace(gold, tagset=tuple(named), probabilities=None))
    given = [[span for span in row if span.is_in_text] for row in given]
    actual, actual_tokens = _located(gold, given, conventions)
    right, found = matched(claimed, actual, conventions.match)
    return replace(compared, predicted=claimed_tokens, right=right, gold=actual_tokens, found=found)


def _located(
    corpus: Corpus, spans: SentenceSpans, conventions: Conventions
) -> tuple[Entities, Entities]:
    """Return the spans in characters, counted on through all documents, and in tokens.

    White space need not be covered, so for that way of matching it takes up no room.
    """
    rows, labels, before = [], [], 0
    for stretch in stretches(corpus):
        text = stretch.document.text
        gaps = [m.start() for m in re.finditer(r"\s", text)] if conventions.match == "cover" else []
        for start, end, label, _ in (span for s in stretch.sentences for span in spans[s]):
            if label not in conventions.ignore:
                tokens = stretch.nearest(start, end)
                start, end = start - bisect_left(gaps, start), end - bisect_left(gaps, end)
                rows.append((before + start, before + end, tokens.start, tokens.stop))
                labels.append(label)
        before += len(text)
    starts, ends, firsts, stops = np.array(rows, dtype=np.int64).reshape(-1, 4).T
    types, ids = intern(labels)
    return Entities(starts, ends, ids, tuple(types)), Entities(firsts, stops, ids, tuple(types))


def matched(predicted: Entities, gold: Entities, match: Match) -> tuple[Bools, Bools]:
    """Return which predicted entities are right, and which gold ones are found.

    On either side they may come in any order, nest and overlap.
    """
    if match == "cover":
        return _overlaps(predicted, gold), _is_covered(gold, predicted)
    meets = _equals if match == "exact" else _overlaps
    right, found = np.zeros(len(predicted), bool), np.zeros(len(gold), bool)
    for type in set(predicted.types) & set(gold.types):
        rows, gold_rows = _of_type(predicted, type), _of_type(gold, type)
        claimed, actual = predicted.select(rows), gold.select(gold_rows)
        right[rows], found[gold_rows] = meets(claimed, actual), meets(actual, claimed)
    return right, found


def _equals(these: Entities, those: Entities) -> Bools:
    size = 1 + int(max(these.end.max(initial=0), those.end.max(initial=0)))
    mine, theirs = (side.start.astype(np.int64) * size + side.end for side in (these, those))
    return np.isin(mine, theirs)


def _overlaps(these: Entities, those: Entities) -> Bools:
    starts, reach = _reach(those)
    return reach[np.searchsorted(starts, these.end)] > these.start


def _is_covered(these: Entities, those: Entities) -> Bools:
    starts, reach = _reach(those)
    firsts = np.flatnonzero(starts > reach[:-1])  # Each opens a run of spans without a gap.
    run_ends = reach[np.append(firsts, len(starts))]  # Of the run before each, and of the last.
    return run_ends[np.searchsorted(starts[firsts], these.start, side="right")] >= these.end


def _reach(spans: Entities) -> tuple[Ints, Ints]:
    """Return (E,) the sorted starts, and (E + 1,) the furthest end among the first e spans."""
    order = np.argsort(spans.start, kind="stable")
    return spans.start[order], np.maximum.accumulate(np.append(-1, spans.end[order]))


def _of_type(found: Entities, type: str) -> Bools:
    return found.type == (found.types.index(type) if type in found.types else -1)


def _ratio(above: Any, below: Any) -> Any:
    return above / (below + (below == 0))
