"""On a long text an encoder reads only some sentences, and the lexical member stands in elsewhere.

What the encoder changes in a random sample, divided by the sample's share, is added to the figures
of the whole text: survey sampling's difference estimator. It also reads the sentences that the
lexical member doubts most, since the likeliest errors are listed only from what it has read.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from itertools import starmap
from typing import Any

import numpy as np

from seqrisk._base.types import Bools, Floats, Ints
from seqrisk.corpus.corpus import Corpus, mix
from seqrisk.estimation.confidences import Confidences, Output
from seqrisk.estimation.posterior import Posterior
from seqrisk.estimation.tables import Doubts, ErrorTables, WordCosts
from seqrisk.judge.panel import Panel
from seqrisk.judge.statistics import Dissent, Statistics
from seqrisk.taggers.encoder.model import EncoderTagger
from seqrisk.taggers.protocol import Member

DRAWN_TOKENS = 25_000
_DRAWN_ENTITIES = 600  # Where they are rarer than this, more is drawn.
_SUSPECTS = 0.4  # Their tokens, for each that is drawn.


def share_to_draw(judge: Panel, output: Output, tokens: int) -> float:
    """Return the share of this batch to draw, if it is part of a text of so many tokens."""
    wanted = float(DRAWN_TOKENS)
    if output.entities.types:
        wanted = max(wanted, _DRAWN_ENTITIES * len(output.best) / (len(output.entities) + 1))
    is_worth_it = wanted * (1 + _SUSPECTS) < tokens and any(map(_is_slow, judge.members))
    return wanted / tokens if is_worth_it else 1.0


def _is_slow(member: Member) -> bool:
    """A tagger's own layers come with its output."""
    return isinstance(member, EncoderTagger) and member.runtime != "own"


@dataclass(frozen=True, slots=True, eq=False)
class Subsample:
    batch: Corpus
    share: float
    suspect: Bools  # (S,)
    drawn: Bools  # (S,) each with the probability `share`

    @classmethod
    def of(cls, batch: Corpus, share: float, lexical: Floats, best: Ints) -> "Subsample":
        """Take (T, K) the lexical member's probabilities, and (T,) the tagger's tags."""
        trust = np.minimum.reduceat(lexical[np.arange(len(best)), best], batch.offsets[:-1])
        distinct = np.unique(batch.keys, return_index=True)[1]
        order = distinct[np.argsort(trust[distinct], kind="stable")]
        suspect = np.zeros(len(batch), bool)
        suspect[order] = np.cumsum(batch.lengths[order]) <= _SUSPECTS * share * batch.n_tokens
        # Seeded by the words, the lots are the same wherever the batch is read.
        lots = np.random.default_rng(int(mix(batch.keys).sum())).random(len(batch))
        return cls(batch, share, suspect, lots < share)

    def opinions(self, judge: Panel, lexical: Floats) -> Iterator[tuple[Floats, Floats]]:
        """Yield each member's (T, K) probabilities, before and after the drawn sentences count."""
        read = self.suspect | self.drawn
        for member in judge.members:
            if member is judge.lexical or (_is_slow(member) and not read.any()):
                yield lexical, lexical
            elif _is_slow(member):
                after = lexical.copy()
                after[self._rows(read)] = judge.proba_of(member, self.batch.select(read))
                yield np.where(self._rows(self.suspect)[:, None], after, lexical), after
            else:
                yield (judge.proba_of(member, self.batch),) * 2

    def extended(self, before: Statistics, after: Statistics) -> Statistics:
        """Return what the sums would be, had the encoder read all."""
        inflation = after.profile.tokens * (1 / self.share - 1)
        return replace(self._extended(before, after), inflation=inflation)

    def tables(self, posterior: Posterior) -> ErrorTables:
        """List only errors that the encoder has read, and rate each word by its drawn tokens."""
        tables = ErrorTables.of(posterior)
        if not self.drawn.any():
            return replace(tables, errors=Doubts(), missed=Doubts())
        read, drawn = (
            ErrorTables.of(self._part(posterior, sentences))
            for sentences in (self.suspect | self.drawn, self.drawn)
        )
        words = self._costs(drawn.words, tables.words)
        return replace(tables, errors=read.errors, missed=read.missed, words=words)

    def _costs(self, drawn: WordCosts, whole: WordCosts) -> WordCosts:
        words = self.batch.word_ids
        index = {word: n for n, word in enumerate(self.batch.vocabulary)}
        counts = np.bincount(words)[[index[word] for word in drawn.words]]
        is_drawn = np.bincount(words, self._rows(self.drawn)) > 0
        undrawn = ~is_drawn[[index[word] for word in whole.words]]
        return _times(drawn, counts / drawn.counts) + _times(whole, undrawn)

    def _extended(self, before: Any, after: Any) -> Any:
        """Extend the arrays. The other fields do not depend on the judge, or need no such care."""
        if isinstance(after, np.ndarray):
            return before + (after - before) / self.share
        if not isinstance(after, Statistics | ErrorTables | Dissent):
            return after
        pairs = ((getattr(before, f.name), getattr(after, f.name)) for f in fields(after))
        return type(after)(*starmap(self._extended, pairs))

    def _part(self, posterior: Posterior, sentences: Bools) -> Posterior:
        text, rows, old = self.batch.select(sentences), self._rows(sentences), posterior.confidences
        output = replace(old.output, best=old.output.best[rows], offsets=text.offsets)
        pooled = posterior.pooled[rows]
        return Posterior(text, pooled, Confidences.under(pooled, output), posterior.n_tags)

    def _rows(self, sentences: Bools) -> Bools:
        return np.repeat(sentences, self.batch.lengths)


def _times(costs: WordCosts, factors: Floats | Bools) -> WordCosts:
    counts = np.rint(costs.counts * factors).astype(np.int64)
    return replace(
        costs, counts=counts, errors=costs.errors * factors, masses=costs.masses * factors
    )


def possible(total: Statistics) -> Statistics:
    """Bring extended sums within their bounds. Done to each batch's, that would bias them."""
    if not total.inflation:
        return total
    total = replace(total, expected=total.expected.clip(0), tags=total.tags.clip(0))
    total = replace(total, rates=total.rates.clip(0, total.rates[:, :1].clip(0)))
    if (tables := total.tables) is None:
        return total
    confusion = tables.confusion.clip(0)
    confusion *= tables.confusion.sum(axis=0) / confusion.sum(axis=0).clip(1e-9)
    right = tables.right.clip(0, tables.predicted)
    found = np.where(tables.found == tables.right, right, tables.found.clip(0))
    tables = replace(tables, confusion=confusion, right=right, found=found)
    return replace(total, tables=replace(tables, gold=np.maximum(tables.gold, found)))
