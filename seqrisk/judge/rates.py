"""Kinds of case that need no label, of which a share goes wrong. Each share is a signal."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from seqrisk._base.arrays import Groups, token_rows
from seqrisk._base.types import Bools, Floats, Ints
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import roles
from seqrisk.estimation.confidences import Confidences, Output

RATES = ("ease", "clear", "sure", "consistent", "novel")
_SURE = 0.6
_NEARBY = 5000  # Tokens. A limit makes short and long texts comparable.
_USUAL_GAP = 1000


@dataclass(frozen=True, slots=True, eq=False)
class Comparison:
    """The tagger's output on a batch, beside the judge's own."""

    batch: Corpus
    tagger: Output
    judge: Confidences
    clear: Ints  # (T,) `clear_tags`
    known: Bools  # (V,) the words that the labelled text has

    def rates(self, groups: Groups) -> Floats:
        """Return (G, len(RATES), 2) the weight of each group's cases, and of the wrong ones."""
        rates = self._ease(groups), self._clear(groups), self._sure(groups)
        return np.stack([*rates, *self._recurring(groups)], axis=1)

    def _ease(self, groups: Groups) -> Floats:
        """The judge's tags, or for F1 its entities: how many does it expect to be wrong?"""
        tokens, correct, predicted, right, gold, _ = self.judge.expected(groups).T
        if self.tagger.entities.types:
            tokens, correct = (predicted + gold) / 2, right
        return np.column_stack([tokens, (tokens - correct).clip(0)])

    def _clear(self, groups: Groups) -> Floats:
        rows = np.flatnonzero(self.clear >= 0)
        return _sums(groups, rows, self.tagger.best[rows] != self.clear[rows])

    def _sure(self, groups: Groups) -> Floats:
        """The judge is fairly sure of an entity, or else of a tag: does the tagger lack it?"""
        said = self.judge.output
        if not said.entities.types:
            rows = np.flatnonzero(said.counted & (self.judge.tokens > _SURE))
            return _sums(groups, rows, self.tagger.best[rows] != said.best[rows])
        found = Confidences.under(np.eye(len(said.tags))[self.tagger.best], said).entities
        is_sure = self.judge.entities > _SURE
        return _sums(groups, said.entities.start[is_sure], found[is_sure] < 0.5)

    def _recurring(self, groups: Groups) -> Iterator[Floats]:
        """A word comes again: does the tagger give it another class?

        Yield first the pairs in which the judge does not, and then those of unknown words. A long
        gap weighs more, or a few frequent words would decide.
        """
        tags, (pairs, gaps) = self.tagger.tags, _recurrences(self.batch, groups)
        # A token's class is its tag, or for entities its type, with -1 for O.
        classes = roles(tags).type if self.tagger.entities.types else np.arange(len(tags))
        own, judge = (classes[output.best[pairs]] for output in (self.tagger, self.judge.output))
        later = pairs[1]
        is_telling = (np.maximum(*own) >= 0) & self.tagger.counted[later]
        changed, weights = np.not_equal(*own), np.sqrt(gaps / _USUAL_GAP)
        for kind in np.equal(*judge), ~self.known[self.batch.word_ids[later]]:
            kept = kind & is_telling
            yield _sums(groups, later[kept], changed[kept], weights[kept])


def _sums(groups: Groups, tokens: Ints, wrong: Bools, weights: Floats | float = 1.0) -> Floats:
    """Return (G, 2) the weight of the cases at these tokens, and of the wrong ones."""
    sums = [groups.sums(weights * kept, tokens) for kept in (np.ones_like(wrong), wrong)]
    return np.array(sums, float).T


def _recurrences(batch: Corpus, groups: Groups) -> tuple[Ints, Ints]:
    """Return (2, N) the tokens whose word comes again nearby and where it does, and (N,) the gaps.

    Each group is read alone. Copies of a sentence are left out, since any tagger repeats itself.
    """
    keys = batch.keys + groups.of_sentence.astype(np.uint64)
    distinct = np.unique(keys, return_index=True)[1]
    rows = token_rows(batch.offsets, distinct[np.lexsort((distinct, groups.of_sentence[distinct]))])
    words = groups.of_token[rows] * len(batch.vocabulary) + batch.word_ids[rows]
    order = np.argsort(words.astype(np.min_scalar_type(words.max())), kind="stable")  # By radix.
    rows, gaps = rows[order], np.diff(order)
    is_pair = (np.diff(words[order]) == 0) & (gaps <= _NEARBY)
    return np.stack([rows[:-1][is_pair], rows[1:][is_pair]]), gaps[is_pair]
