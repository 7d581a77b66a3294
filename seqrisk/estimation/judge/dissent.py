"""Where the members of a panel, and the tagger, give different tags."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seqrisk._base.types import Ints
from seqrisk.corpus.corpus import Corpus
from seqrisk.estimation.breakdown import LISTED_WORDS
from seqrisk.estimation.result import Disagreement

_KEPT = 2000  # A word's count leaves out batches in which it was not among these.


@dataclass(frozen=True, slots=True, eq=False)
class Dissent:
    differing: Ints  # (members,) tokens on which each differs from the tagger
    words: Counter[tuple[str, ...]]  # A word, the tagger's tag and then each member's.

    @classmethod
    def of(cls, batch: Corpus, tags: Sequence[str], best: Ints, votes: Sequence[Ints]) -> "Dissent":
        """Take (T,) the tagger's tags and each member's. One member alone is never split."""
        given = np.column_stack(votes)
        split = (given != given[:, :1]).any(axis=1)
        rows = np.column_stack([batch.word_ids[split], best[split], given[split]])
        counted = Counter(map(tuple, rows.tolist())).most_common(_KEPT)
        words = {
            (batch.vocabulary[word], *(tags[k] for k in said)): n for (word, *said), n in counted
        }
        return cls((given != best[:, None]).sum(axis=0), Counter(words))

    def __add__(self, other: "Dissent") -> "Dissent":
        words = (self.words + other.words).most_common(2 * _KEPT)
        return Dissent(self.differing + other.differing, Counter(dict(words)))

    def listed(self, names: Sequence[str]) -> list[Disagreement]:
        return [
            Disagreement(word, count, predicted, dict(zip(names, said, strict=True)))
            for (word, predicted, *said), count in self.words.most_common(LISTED_WORDS)
        ]
