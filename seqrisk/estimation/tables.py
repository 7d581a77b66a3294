"""Where the errors are expected: totals by tag, entity type and word, and the likeliest cases."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from seqrisk._base.arrays import Additive, sums_by
from seqrisk._base.interning import intern
from seqrisk._base.types import Bools, Floats, Ints
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.metrics import Counts
from seqrisk.corpus.schemes import entities, entity_tags, roles
from seqrisk.estimation.confidences import Coverage
from seqrisk.estimation.posterior import Posterior, odds_factor, with_odds_times
from seqrisk.estimation.result import ClassRow, Confusion, Doubt, Result, WordCost

LISTED_DOUBTS = 200
LISTED_WORDS = 50
_KEPT_WORDS = 1000  # A word's counts leave out batches in which it was not among these.
_DOUBTED = 0.9  # A tag that is likelier than this to be right is never listed.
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
        doubts: dict[tuple[int, bytes], Doubt] = {}
        chosen = np.argsort(-probability, kind="stable")[: 2 * LISTED_DOUBTS]
        sentences = np.searchsorted(batch.offsets, start[chosen], side="right") - 1
        for i, s in zip(chosen.tolist(), sentences.tolist(), strict=True):
            key = predicted[i], batch.word_ids[start[i] : end[i]].tobytes()
            if key in doubts or len(doubts) == LISTED_DOUBTS:
                continue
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
            doubts[key] = doubt
        return cls(list(doubts.values()))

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


def class_row(name: str, counts: Counts) -> ClassRow:
    values = counts.predicted, counts.gold, counts.right, counts.precision, counts.recall, counts.f1
    return ClassRow(name, *map(float, values))


def tag_rows(
    tags: Sequence[str], confusion: Floats, counted: Bools | None = None
) -> list[ClassRow]:
    """Return a row for each tag in use, from (K, K) [true, predicted] counts.

    Args:
        counted: (K,) the true tags that count; by default, all.
    """
    counted = np.ones(len(tags), bool) if counted is None else counted
    confusion = confusion * counted[:, None]
    columns = confusion.sum(axis=0), confusion.sum(axis=1), confusion.diagonal(), counted
    return [
        class_row(tag, Counts(0, 0, predicted, right, actual, right))
        for tag, predicted, actual, right, counts in zip(tags, *columns, strict=True)
        if counts and (predicted or actual)
    ]


@dataclass(frozen=True, slots=True, eq=False)
class ErrorTables(Additive):
    """Where the posterior expects the errors."""

    confusion: Floats  # (K, K) [true, predicted]
    predicted: Ints  # (types,) entities
    right: Floats  # (types,) those that are right
    gold: Floats  # (types,) true entities
    found: Floats  # (types,) those that are found
    errors: Doubts
    missed: Doubts
    words: WordCosts

    @classmethod
    def of(cls, posterior: Posterior) -> "ErrorTables":
        right, output = posterior.confidences, posterior.confidences.output
        n_tags, claimed = len(output.tags), output.entities
        confusion = sums_by(output.best, posterior.wrong, n_tags).T
        confusion += np.diag(np.bincount(output.best, right.tokens, n_tags))
        confusion[:, output.conventions.ignored(output.tags)] = 0
        doubted = _doubted(posterior)
        return cls(
            confusion,
            np.bincount(claimed.type, minlength=len(claimed.types)),
            np.bincount(claimed.type, right.entities, len(claimed.types)).astype(float),
            right.starts.sum(axis=0),
            right.found().sum(axis=0),
            *(_entity_doubts if claimed.types else _tag_doubts)(posterior, doubted),
            WordCosts.of(posterior.text, output.best, posterior.wrong, doubted, output.tags),
        )

    def added_to(self, result: Result, tags: Sequence[str], estimate: Counts) -> Result:
        """Return the result with these tables, scaled so that they add up to its estimate."""
        confusion = self.confusion_for(estimate)
        return replace(
            result,
            per_tag=tag_rows(tags, confusion),
            per_type=self.type_rows(tags, estimate),
            confusion=Confusion(tags, confusion.round(6).tolist()),
            likely_errors=self.errors.listed,
            likely_missed=self.missed.listed,
            costly_words=self.words.listed(self.error_odds(estimate)),
        )

    def error_odds(self, estimate: Counts) -> float:
        """Return the factor on the odds of every error at which they add up to the estimate's."""
        predicted = self.confusion.sum(axis=0)
        errors = predicted - self.confusion.diagonal()
        return odds_factor(errors, predicted, estimate.tokens - estimate.correct)

    def confusion_for(self, estimate: Counts) -> Floats:
        predicted = self.confusion.sum(axis=0)
        wrong = self.confusion - np.diag(self.confusion.diagonal())
        errors = wrong.sum(axis=0)
        wanted = with_odds_times(errors, predicted, self.error_odds(estimate))
        wrong *= wanted / np.maximum(errors, 1e-300)
        return wrong + np.diag(np.maximum(predicted - wrong.sum(axis=0), 0))

    def type_rows(self, tags: Sequence[str], estimate: Counts) -> list[ClassRow]:
        """Return a row for each entity type in use. Their counts add up to the estimate's."""
        odds = odds_factor(self.right, self.predicted, estimate.right)
        right = with_odds_times(self.right, self.predicted, odds)
        found = np.where(self.found == self.right, right, self.found)
        found = found * estimate.found / max(found.sum(), 1e-300)
        missed = np.maximum(self.gold - np.minimum(self.found, found), 1e-9 * self.gold)
        gold = found + missed * (estimate.gold - estimate.found) / max(missed.sum(), 1e-300)
        rows = np.column_stack([self.predicted, right, gold, found]).tolist()
        types = zip(roles(entity_tags(tags)).types, rows, strict=True)
        return [class_row(name, Counts(0, 0, *row)) for name, row in types if row[0] or row[2]]


def _doubted(posterior: Posterior) -> Bools:
    """Return (T,) the tokens worth listing. A judge's faint doubts on frequent words are noise.

    So is its wish to put a symbol into an entity: one that is really missed has words too.
    """
    right, output = posterior.confidences.tokens, posterior.confidences.output
    doubted = output.counted & (right < _DOUBTED)
    if output.entities.types:
        rows = np.flatnonzero(doubted & (roles(output.tags).type[output.best] < 0))
        words, ids = np.unique(posterior.text.word_ids[rows], return_inverse=True)
        is_word = [any(map(str.isalnum, posterior.text.vocabulary[w])) for w in words.tolist()]
        doubted[rows] = np.array(is_word, bool)[ids]
    return doubted


def _tag_doubts(posterior: Posterior, doubted: Bools) -> tuple[Doubts, Doubts]:
    right, output = posterior.confidences.tokens, posterior.confidences.output
    rows = np.flatnonzero(doubted)
    tags = output.best[rows], posterior.wrong[rows].argmax(axis=1)
    return Doubts.of(posterior.text, rows, rows + 1, 1 - right[rows], output.tags, *tags), Doubts()


def _entity_doubts(posterior: Posterior, doubted: Bools) -> tuple[Doubts, Doubts]:
    """Return the predicted entities likely to be wrong, and the corrected ones that none meets."""
    batch, right, output = posterior.text, posterior.confidences, posterior.confidences.output
    claimed, coverage = output.entities, Coverage.of(output.tags, posterior.pooled, batch.offsets)
    outside = len(coverage.types)
    names = [*coverage.types, "O", *(f"{type} (other bounds)" for type in coverage.types)]

    shares = np.column_stack([coverage.inside, 1 - coverage.inside.sum(axis=1)])
    running = np.pad(shares.cumsum(axis=0), ((1, 0), (0, 0)))
    mean = (running[claimed.end] - running[claimed.start]) / (claimed.end - claimed.start)[:, None]
    own = np.arange(len(claimed)), claimed.type
    mean[own] -= coverage.probability(claimed, output.conventions.match == "exact")
    instead = mean.argmax(axis=1)
    instead += (outside + 1) * (instead == claimed.type)
    errors = Doubts.of(
        batch, claimed.start, claimed.end, 1 - right.entities, names, claimed.type, instead
    )

    seen = output.conventions.kept(entities(output.tags, posterior.best, batch.offsets))
    tagged = np.append(0, np.cumsum(roles(output.tags).type[output.best] >= 0))
    listed = np.append(0, np.cumsum(doubted))
    is_new = tagged[seen.end] == tagged[seen.start]
    unseen = seen.select(is_new & (listed[seen.end] > listed[seen.start]))
    nothing, probability = np.full(len(unseen), outside), coverage.probability(unseen, exact=False)
    missed = Doubts.of(batch, unseen.start, unseen.end, probability, names, nothing, unseen.type)
    return errors, missed
