"""Count what a text and its tags are made of, whatever the method."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seqrisk._base.additive import Additive
from seqrisk._base.types import Ints
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import entities, is_entity_tagset
from seqrisk.estimation.result import Composition


@dataclass(frozen=True, slots=True, eq=False)
class Census(Additive):
    tags: Counter[str]  # Or entity types.
    capitalised: int

    @classmethod
    def of(cls, batch: Corpus, tags: Sequence[str], best: Ints) -> "Census":
        if is_entity_tagset(tags):
            found = entities(tags, best, batch.offsets)
            tags, best = [type or "entity" for type in found.types], found.type
        counts = Counter(dict(zip(tags, np.bincount(best).tolist(), strict=False)))
        is_capital = np.array([word[0].isupper() for word in batch.vocabulary])
        return cls(+counts, int(is_capital[batch.word_ids].sum()))

    def composition(self) -> Composition:
        return Composition(dict(sorted(self.tags.items())), self.capitalised)
