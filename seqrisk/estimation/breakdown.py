"""Where the errors are expected: totals by tag, entity type and word, and the likeliest cases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from seqrisk._base.types import Bools, Floats, Ints
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.metrics import Counts
from seqrisk.estimation.result import ClassRow, Doubt, WordCost

LISTED_DOUBTS = 200
LISTED_WORDS = 50
_KEPT_WORDS = 1000  # A word's counts leave out batches in which it was not among these.
_CONTEXT = 25  # Words shown on each side of a doubt.


@dataclass(frozen=True, slots=True, eq=False)
class Doubts:
    """The likeliest mistakes, one for each wording and tag so that no word fills the list."""

    listed: Sequence[Doubt] = ()

    @classmethod
    def of(
        cls,
        batch: Corpus,
        start: Ints,
        end: Ints,
        probability: Floats,
        names: Sequence[str],
        predicted: Ints,
        suggested: Ints,
    ) -> "Doubts":
        """Take one entry per candidate; the last two are indices into `names`."""
        doubts = []
        chosen = np.argsort(-probability, kind="stable")[: 2 * LISTED_DOUBTS]
        sentences = np.searchsorted(batch.offsets, start[chosen], side="right") - 1
        for i, s in zip(chosen.tolist(), sentences.tolist(), strict=True):
            first = int(max(batch.offsets[s], start[i] - _CONTEXT))
            ids = batch.word_ids[first : min(batch.offsets[s + 1], end[i] + _CONTEXT)].tolist()
            span = int(start[i]) - first, int(end[i]) - first
            tags = names[predicted[i]], names[suggested[i]]
            doubts.append(
                Doubt([batch.vocabulary[w] for w in ids], *span, *tags, float(probability[i]))
            )
        return cls() + cls(doubts)

    def __add__(self, other: "Doubts") -> "Doubts":
        distinct: dict[tuple[str, ...], Doubt] = {}
        for doubt in sorted([*self.listed, *other.listed], key=lambda d: -d.probability):
            distinct.setdefault((doubt.predicted, *doubt.words[doubt.start : doubt.end]), doubt)
        return Doubts(list(distinct.values())[:LISTED_DOUBTS])


@dataclass(frozen=True, slots=True, eq=False)
class WordCosts:
    """The words with the most expected errors, each with the mass of its commonest confusion."""

    words: Mapping[str, tuple[WordCost, float]]

    @classmethod
    def of(
        cls, batch: Corpus, best: Ints, wrong: Floats, counted: Bools, tags: Sequence[str]
    ) -> "WordCosts":
        """`wrong[t, k]` is the probability that token t has tag k and not its predicted tag."""
        by_token = wrong.sum(axis=1) * counted
        errors = np.bincount(batch.word_ids, by_token, len(batch.vocabulary))
        costly = np.argsort(-errors, kind="stable")[: min(_KEPT_WORDS, np.count_nonzero(errors))]
        rows = np.flatnonzero(np.isin(batch.word_ids, costly) & counted)
        cells, cell_of = np.unique(
            batch.word_ids[rows].astype(np.int64) * len(tags) + best[rows], return_inverse=True
        )
        masses = sums_by(cell_of, wrong[rows], len(cells))
        counts, mass, words = np.bincount(batch.word_ids), masses.max(axis=1), {}
        for cell in np.argsort(mass, kind="stable").tolist():  # The largest comes last, and stays.
            w, predicted = divmod(int(cells[cell]), len(tags))
            word, pair = batch.vocabulary[w], (tags[predicted], tags[masses[cell].argmax()])
            words[word] = WordCost(word, int(counts[w]), float(errors[w]), *pair), float(mass[cell])
        return cls(words)

    def __add__(self, other: "WordCosts") -> "WordCosts":
        words = {**self.words, **other.words}
        for word in self.words.keys() & other.words.keys():
            (a, _), (b, _) = both = self.words[word], other.words[word]
            cost, mass = max(both, key=lambda entry: entry[1])
            words[word] = replace(cost, count=a.count + b.count, errors=a.errors + b.errors), mass
        ranked = sorted(words.items(), key=lambda item: -item[1][0].errors)
        return WordCosts(dict(ranked[: 2 * _KEPT_WORDS]))

    def listed(self, factor: float) -> list[WordCost]:
        """Return the costliest words, the odds of error on each multiplied by `factor`."""
        costs = [cost for cost, _ in self.words.values()]
        counts, errors = np.array([(c.count, c.errors) for c in costs]).reshape(-1, 2).T
        errors = with_odds_times(errors, counts, factor)
        ranked = np.argsort(-errors, kind="stable")[:LISTED_WORDS]
        return [replace(costs[i], errors=float(errors[i])) for i in ranked]


def sums_by(group: Ints, rows: Floats, n_groups: int) -> Floats:
    """Return (n_groups, K) the sum of each group's (N, K) rows."""
    members = group, np.arange(len(group))
    return sparse.coo_array((np.ones(len(group)), members), (n_groups, len(group))) @ rows


def with_odds_times(part: Floats, whole: Floats | Ints | float, factor: float) -> Floats:
    """Return the part whose odds, part : (whole - part), are `factor` times as high."""
    return whole * factor * part / np.maximum(whole + (factor - 1) * part, 1e-300)


def odds_factor(parts: Floats, wholes: Floats | Ints | float, total: float) -> float:
    """Return the factor on every part's odds at which the parts add up to `total`."""
    low, high = -20.0, 20.0
    for _ in range(40):
        middle = (low + high) / 2
        if with_odds_times(parts, wholes, np.exp(middle)).sum() < total:
            low = middle
        else:
            high = middle
    return float(np.exp((low + high) / 2))


def class_row(name: str, counts: Counts) -> ClassRow:
    values = counts.predicted, counts.gold, counts.right, counts.precision, counts.recall, counts.f1
    return ClassRow(name, *map(float, values))


def tag_rows(tags: Sequence[str], confusion: Floats) -> list[ClassRow]:
    """Return a row for each tag in use, from (K, K) [true, predicted] counts."""
    columns = confusion.sum(axis=0), confusion.sum(axis=1), confusion.diagonal()
    return [
        class_row(tag, Counts(0, 0, predicted, right, actual, right))
        for tag, predicted, actual, right in zip(tags, *columns, strict=True)
        if predicted or actual
    ]
