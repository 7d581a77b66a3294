"""What the labelled text says about a word: the tags that it had, and that words like it had."""

from dataclasses import dataclass

import numpy as np

from seqrisk._base.kernel import kernel
from seqrisk._base.types import Floats, Floats32, Ints, Keys
from seqrisk.taggers.window.spelling import Feature
from seqrisk.taggers.window.tally import Tally

BACK_OFF = (Feature.SHAPE, Feature.ENDING_1, Feature.ENDING_2, Feature.ENDING_3, Feature.ENDING_4)
_GUESS_WEIGHT = 3.0
_BY_TOKEN = (Feature.FORM, Feature.WORD)
_BY_TYPE = (*BACK_OFF, Feature.STEM)  # Each word counts once, as new words resemble rare ones.


@dataclass(frozen=True, slots=True, eq=False)
class Lexicon:
    """Methods take (V, features) keys from `Spelling`, and return a row for each word."""

    tally: Tally  # K columns

    @classmethod
    def of(cls, keys: Keys, counts: Floats32) -> "Lexicon":
        """Learn from (V, K) counts of each word with each tag."""
        seen = counts.any(axis=1)
        keys, counts = keys[seen], counts[seen]
        rows = np.vstack([counts] * len(_BY_TOKEN) + [shares(counts, 0.0)] * len(_BY_TYPE))
        return cls(Tally.of(keys[:, _BY_TOKEN + _BY_TYPE].T.ravel(), rows))

    def counts(self, keys: Keys, feature: Feature = Feature.WORD) -> Floats32:
        return self.tally[keys[:, feature]]

    def guess(self, keys: Keys, features: tuple[Feature, ...] = BACK_OFF) -> Floats32:
        """Return P(tag | spelling), each feature starting from the last as if from three words."""
        rows = self.tally.positions(keys[:, features])
        return _backed_off(self.tally.rows, rows, np.full(len(features), _GUESS_WEIGHT))

    def likely_tags(self, keys: Keys) -> Floats32:
        """Return P(tag | word), which for a new word is the guess."""
        rows = self.tally.positions(keys[:, (*BACK_OFF, Feature.WORD)])
        return _backed_off(self.tally.rows, rows, np.array([_GUESS_WEIGHT] * len(BACK_OFF) + [0.5]))


@kernel
def shares(counts: Floats32, weight: float) -> Floats32:
    """Return counts / (total + weight), row by row."""
    result = np.empty(counts.shape, np.float32)
    for v in range(len(counts)):
        total = np.float32(weight)
        for k in range(counts.shape[1]):
            total += counts[v, k]
        for k in range(counts.shape[1]):
            result[v, k] = counts[v, k] / total
    return result


@kernel
def _backed_off(counts: Floats32, rows: Ints, weights: Floats) -> Floats32:
    """From even shares, take each row in turn: (counts + weight shares) / (total + weight)."""
    n_tags = counts.shape[1]
    result = np.full((len(rows), n_tags), 1 / n_tags, np.float32)
    for v in range(len(rows)):
        for c in range(len(weights)):
            if rows[v, c] >= 0:
                row, weight = np.uint64(rows[v, c]), np.float32(weights[c])
                total = weight
                for k in range(n_tags):
                    total += counts[row, k]
                inverse = np.float32(1) / total
                for k in range(n_tags):
                    result[v, k] = (counts[row, k] + weight * result[v, k]) * inverse
    return result
