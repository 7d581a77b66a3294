"""Labels that are ready for use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from seqrisk._base.types import Bools, Floats, Ints, Keys
from seqrisk.corpus.corpus import UNLABELLED, Corpus, mix
from seqrisk.estimation.learned import Learned


@dataclass(frozen=True, slots=True, eq=False)
class Part:
    """The n answered items of one random draw: a request, or a plain sample of sentences."""

    name: str  # For messages.
    corpus: Corpus  # One sentence per item, UNLABELLED outside the item.
    probability: Floats  # (n,) of being drawn and answered
    copies: Ints  # (n,) how often the text has the item's sentence
    request: int  # Names the draw.
    follows: int = 0  # The last of the requests that it continues,
    known: int = 0  # and the distinct tokens labelled in those, which it could not draw.
    is_plain: bool = False
    skipped: Sequence[int] = ()  # Items that were passed over or left unfinished, counted from 1.
    unreached: int = 0  # Items after the last answer.
    consecutive: bool = False  # Whether the sentences follow each other in the text.

    @property
    def labelled(self) -> Ints:
        """(n,) the labelled tokens of each item."""
        return np.add.reduceat(is_labelled(self.corpus), self.corpus.offsets[:-1], dtype=np.int64)

    @property
    def token_keys(self) -> Keys:
        """The key of each labelled token."""
        return token_keys(self.corpus)[is_labelled(self.corpus)]

    @property
    def item_keys(self) -> Keys:
        """(n,) the key of each item's first labelled token."""
        return self.token_keys[np.cumsum(self.labelled) - self.labelled]

    def select(self, items: Bools) -> "Part":
        corpus, probability = self.corpus.select(items), self.probability[items]
        return replace(self, corpus=corpus, probability=probability, copies=self.copies[items])


@dataclass(frozen=True, eq=False)
class Labels:
    """Draws from one text, in the tagger's tags and scheme."""

    parts: Sequence[Part]

    @cached_property
    def corpus(self) -> Corpus:
        return Corpus.join([part.corpus for part in self.parts])

    @property
    def tokens(self) -> int:
        return int(sum(part.labelled.sum() for part in self.parts))

    @property
    def token_keys(self) -> Keys:
        """The keys of the labelled tokens, each once."""
        return np.unique(np.concatenate([_NO_KEYS, *(part.token_keys for part in self.parts)]))

    def record(self, lineage: Mapping[str, Any], held_out: Sequence[Part] = ()) -> dict[str, Any]:
        """Return `lineage["labels"]` for a model that learns these on top of that lineage."""
        before = Learned.of(lineage)
        # Which items a request could draw depends on the one before it, so that is spent too.
        requests = {part.request for part in self.parts} | {
            p.follows for p in self.parts if p.known
        }
        kept = np.concatenate([before.held_out, *(part.item_keys for part in held_out)])
        return Learned(
            before.requests | requests,
            np.union1d(before.sentences, self.corpus.keys),
            np.setdiff1d(kept, self.token_keys),
        ).record()


_NO_KEYS: Keys = np.zeros(0, np.uint64)


def token_keys(corpus: Corpus) -> Keys:
    """Return (T,) a hash of each token's sentence and place, which is equal in all its copies."""
    position = np.arange(corpus.n_tokens) - np.repeat(corpus.offsets[:-1], corpus.lengths)
    return mix(np.repeat(corpus.keys, corpus.lengths) + position.astype(np.uint64))


def is_labelled(corpus: Corpus) -> Bools:
    return corpus.tags_in(corpus.tagset) != UNLABELLED
