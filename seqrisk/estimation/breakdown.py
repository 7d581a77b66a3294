"""Where the errors are expected: totals by tag, entity type and word, and the likeliest cases."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from seqrisk._base.ragged import sums_by
from seqrisk._base.types import Bools, Floats, Ints
from seqrisk.corpus.corpus import Corpus, intern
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
            doubt = Doubt([batch.vocabulary[w] for w in ids], *span, *tags, float(probability[i]))
            if batch.bounds is not None and batch.documents and batch.documents[s]:
                doubt = replace(
                    doubt,
                    document=str(batch.fields["document"][s]) if "document" in batch.fields else "",
                    start_char=int(batch.bounds[start[i], 0]),
                    end_char=int(batch.bounds[end[i] - 1, 1]),
                )
            doubts.append(doubt)
        return cls() + cls(doubts)

    def __add__(self, other: "Doubts") -> "Doubts":
        distinct: dict[tuple[str, ...], Doubt] = {}
        for doubt in sorted([*self.listed, *other.listed], key=lambda d: -d.probability):
            distinct.setdefault((doubt.predicted, *doubt.words[doubt.start : doubt.end]), doubt)
        return Doubts(list(distinct.values())[:LISTED_DOUBTS])


@dataclass(frozen=True, slots=True, eq=False)
class WordCosts:
    """The N words with the most expected errors, the costliest first."""

    tags: Sequence[str]
    words: Sequence[str]
    counts: Ints  # (N,)
    errors: Floats  # (N,)
    confusions: Ints  # (N, 2) the commonest: the predicted tag, and the one suggested
    masses: Floats  # (N,) how many errors that accounts for, in the batch where it has most

    @classmethod
    def of(
        cls, batch: Corpus, best: Ints, wrong: Floats, counted: Bools, tags: Sequence[str]
    ) -> "WordCosts":
        """`wrong[t, k]` is the probability that token t has tag k and not its predicted tag."""
        size = len(batch.vocabulary)
        errors, confusions, masses = _by_word(batch.word_ids, size, best, wrong, counted)
        counts = np.bincount(batch.word_ids, minlength=size)
        return cls(tags, batch.vocabulary, counts, errors, confusions, masses)._top(_KEPT_WORDS)

    def __add__(self, other: "WordCosts") -> "WordCosts":
        words, ids = intern([*self.words, *other.words])
        counts = np.bincount(ids, np.append(self.counts, other.counts)).astype(np.int64)
        errors = np.bincount(ids, np.append(self.errors, other.errors)).astype(float)
        masses = np.append(self.masses, other.masses)
        order = np.argsort(-masses, kind="stable")
        largest = order[np.unique(ids[order], return_index=True)[1]]
        confusions = np.vstack([self.confusions, other.confusions])[largest]
        both = WordCosts(self.tags, words, counts, errors, confusions, masses[largest])
        return both._top(2 * _KEPT_WORDS)

    def listed(self, factor: float) -> list[WordCost]:
        """Return the costliest words, the odds of error on each multiplied by `factor`."""
        errors = with_odds_times(self.errors, self.counts, factor)
        top = replace(self, errors=errors)._top(LISTED_WORDS)
        rows = zip(top.words, top.counts.tolist(), top.errors.tolist(), strict=True)
        return [
            WordCost(*row, self.tags[predicted], self.tags[suggested])
            for row, (predicted, suggested) in zip(rows, top.confusions.tolist(), strict=True)
        ]

    def _top(self, limit: int) -> "WordCosts":
        kept = np.argsort(-self.errors, kind="stable")[: min(limit, np.count_nonzero(self.errors))]
        columns = self.counts[kept], self.errors[kept], self.confusions[kept], self.masses[kept]
        return WordCosts(self.tags, [self.words[w] for w in kept.tolist()], *columns)


def _by_word(
    words: Ints, n_words: int, best: Ints, wrong: Floats, counted: Bools
) -> tuple[Floats, Ints, Floats]:
    """Return each word's expected errors, its commonest confusion, and the errors in that."""
    n_tags = wrong.shape[1]  # A cell is a word with one predicted tag.
    codes, numbers = words.astype(np.int64) * n_tags + best, np.zeros(n_words * n_tags, np.int32)
    numbers[codes] = 1
    cells = np.flatnonzero(numbers)
    numbers[cells] = np.arange(len(cells))
    sums = sums_by(np.where(counted, numbers[codes], len(cells)), wrong, len(cells) + 1)[:-1]
    word, predicted = np.divmod(cells, n_tags)
    suggested = sums.argmax(axis=1)
    mass = sums[np.arange(len(cells)), suggested]
    masses, confusions = np.zeros(n_words), np.zeros((n_words, 2), np.int64)
    np.maximum.at(masses, word, mass)
    is_commonest = mass == masses[word]
    confusions[word[is_commonest]] = np.column_stack([predicted, suggested])[is_commonest]
    return np.bincount(word, sums.sum(axis=1), n_words).astype(float), confusions, masses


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
