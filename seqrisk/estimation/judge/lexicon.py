"""What the labelled text says about a word: the tags that it had, and that words like it had."""

from dataclasses import dataclass

import numpy as np

from seqrisk._base.types import Floats32, Keys
from seqrisk.estimation.judge.spelling import Clue
from seqrisk.estimation.judge.tally import Tally

BACK_OFF = (Clue.SHAPE, Clue.ENDING_1, Clue.ENDING_2, Clue.ENDING_3, Clue.ENDING_4)
_BY_TOKEN = (Clue.FORM, Clue.WORD)
_BY_TYPE = (*BACK_OFF, Clue.STEM)  # Each word counts once, as new words resemble rare ones.


@dataclass(frozen=True, slots=True, eq=False)
class Lexicon:
    """Methods take (V, clues) keys from `Spelling`, and return a row for each word."""

    tally: Tally  # K columns

    @classmethod
    def of(cls, keys: Keys, counts: Floats32) -> "Lexicon":
        """Learn from (V, K) counts of each word with each tag."""
        seen = counts.any(axis=1)
        keys, counts = keys[seen], counts[seen]
        rows = np.vstack([counts] * len(_BY_TOKEN) + [shares(counts, 0)] * len(_BY_TYPE))
        return cls(Tally.of(keys[:, _BY_TOKEN + _BY_TYPE].T.ravel(), rows))

    def counts(self, keys: Keys, clue: Clue = Clue.WORD) -> Floats32:
        return self.tally[keys[:, clue]]

    def guess(self, keys: Keys, clues: tuple[Clue, ...] = BACK_OFF) -> Floats32:
        """Return P(tag | spelling), each clue starting from the last as if from three words."""
        n_tags = self.tally.rows.shape[1]
        guess = np.full((1, n_tags), 1 / n_tags, dtype=np.float32)
        for clue in clues:
            guess = shares(self.counts(keys, clue), 3, guess)
        return guess

    def likely_tags(self, keys: Keys) -> Floats32:
        """Return P(tag | word), which for a new word is the guess."""
        return shares(self.counts(keys), 0.5, self.guess(keys))


def shares(counts: Floats32, weight: float, prior: Floats32 | int = 0) -> Floats32:
    """Return (counts + weight prior) / (total + weight), row by row."""
    return (counts + weight * prior) / (counts.sum(axis=1, keepdims=True) + weight)
