"""Text of any size, read one bounded batch at a time, as often as needed."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import TypeAlias, TypeVar

import numpy as np

from seqrisk.corpus.corpus import Corpus

BATCH_TOKENS = 50_000

R = TypeVar("R")
Shard: TypeAlias = Callable[[], Iterator[Corpus]]


@dataclass(frozen=True, slots=True)
class Text:
    """Shards that yield the same batches on every pass, however the work is spread."""

    shards: Sequence[Shard]

    @classmethod
    def of(cls, corpus: Corpus) -> "Text":
        return cls([partial(corpus.batches, BATCH_TOKENS)])

    def batches(self) -> Iterator[Corpus]:
        for shard in self.shards:
            yield from shard()

    def map(self, function: Callable[[Corpus], R], description: str = "Reading") -> Iterator[R]:
        """Yield `function(batch)` in order. It must be picklable and safe to run in threads."""
        return map(function, self.batches())

    def total(self, function: Callable[[Corpus], R], description: str = "Reading") -> R:
        """Add up `function(batch)` over the batches, in order."""
        return reduce(operator.add, self.map(function, description))

    def sample(self, tokens: int, seed: int = 0) -> Corpus:
        """Return all the text if it has at most `tokens` tokens, else random sentences of it."""
        corpus = Corpus.join(list(self.batches()))
        order = np.random.default_rng(seed).permutation(len(corpus))
        before = np.cumsum(corpus.lengths[order]) - corpus.lengths[order]
        return corpus.select(np.sort(order[before < tokens]))
