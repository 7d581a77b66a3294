"""A score for each word that the tagger left out: the log odds that it is in an entity after all.

Judge and tagger were calibrated on other text, and know little about their own small probabilities.
A logistic regression on the labelled sample weighs them against the word's spelling and neighbours.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from seqrisk._base.types import Bools, Floats, Ints
from seqrisk.corpus.corpus import Corpus
from seqrisk.estimation.confidences import Coverage

_FLOOR = 1e-6  # On probabilities, whose log odds then lie within 14 of 0.
_UNIT = 4.0  # Log odds are divided by this, which gives all features about the same spread.
# Before any label, the score is the mean of the three log odds that come first among the features.
_PRIOR = np.array([*[_UNIT / 3] * 3, *[0.0] * 16])
_PENALTY = np.array([*[6.0] * 18, 0.3])  # The pull towards that; slight for the constant.
_ENTITY_WEIGHT = 5.0  # The rare words in entities decide the threshold, so they count for more.
_NEWTON_STEPS, _LONGEST_STEP = 20, 1.5
N_FEATURES = len(_PRIOR)


@dataclass(frozen=True, slots=True, eq=False)
class Words:
    """What is known of a batch's T words. Nothing in a row depends on another document."""

    pooled: Coverage  # By judge and tagger together.
    own: Coverage  # By the tagger.
    shared: Floats  # (T, 17) the features that are the same for every type

    @classmethod
    def of(
        cls, batch: Corpus, pooled: Coverage, own: Coverage, tagged: Bools, seen: Floats
    ) -> "Words":
        """Take (T,) which words the tagger marked, and (V,) how often the judge has seen each."""
        first, last = np.zeros((2, batch.n_tokens), bool)
        first[batch.offsets[:-1]] = last[batch.offsets[1:] - 1] = True

        def beside(values: Floats | Bools, edge: float = 0) -> list[Floats]:
            """Return the values of the word before and of the word after."""
            sides = (first, 1), (last, -1)
            return [np.where(is_edge, edge, np.roll(values, step)) for is_edge, step in sides]

        odds, seen = _log_odds(pooled.inside.sum(axis=1)), seen[batch.word_ids]
        spelling = np.array(list(map(_spelling, batch.vocabulary)), float)[batch.word_ids]
        capital, symbol, *others = spelling.T
        columns = [
            *(odds, *beside(np.where(tagged, np.maximum(odds, 1), odds), -2)),
            *(*beside(tagged), *beside(capital), beside(symbol)[0]),
            *(capital * ~first, capital * first, symbol, *others),
            *(seen == 0, np.log1p(seen) / 3, np.ones(batch.n_tokens)),
        ]
        return cls(pooled, own, np.column_stack(columns))

    def features(self, type: str) -> Floats:
        """Return (T, N_FEATURES) for being in an entity of this type, or of any for `*`."""
        shares = (
            c.inside @ [type in ("*", own) for own in c.types] for c in (self.own, self.pooled)
        )
        return np.column_stack([*map(_log_odds, shares), self.shared])


def fit(features: Floats, inside: Bools, sentence: Ints) -> tuple[Floats, Floats]:
    """Return the coefficients, and (N,) each word's score from a fit without its sentence.

    A threshold that is set on those scores holds for new sentences. One Newton step from the whole
    fit gives them, and only the sentences with a word in an entity need it.
    """
    weight, penalty = np.where(inside, _ENTITY_WEIGHT, 1.0), np.diag(_PENALTY)
    coefficients = _PRIOR.copy()
    for _ in range(_NEWTON_STEPS):
        p = expit(features @ coefficients)
        residual, curvature = weight * (inside - p), features.T * (weight * p * (1 - p))
        hessian = curvature @ features + penalty
        step = np.linalg.solve(hessian, residual @ features - penalty @ (coefficients - _PRIOR))
        if (size := np.abs(step).max()) < 1e-2:
            break
        coefficients += step / max(1, size / _LONGEST_STEP)
    scores = features @ coefficients
    left_out = np.unique(sentence[inside])
    runs = list(map(slice, sentence.searchsorted(left_out), sentence.searchsorted(left_out + 1)))
    if runs:
        hessians = hessian - np.array([curvature[:, rows] @ features[rows] for rows in runs])
        slopes = np.array([residual[rows] @ features[rows] for rows in runs])
        for rows, step in zip(runs, np.linalg.solve(hessians, slopes[..., None]), strict=True):
            scores[rows] -= features[rows] @ step[:, 0]
    return coefficients, scores


def _log_odds(probability: Floats) -> Floats:
    return np.log((probability + _FLOOR) / (np.maximum(1 - probability, 0) + _FLOOR)) / _UNIT


def _spelling(word: str) -> tuple[bool, ...]:
    """Tell whether it is capitalised or a symbol, and has a later capital, a digit or a symbol."""
    is_symbol, has_digit = not any(map(str.isalnum, word)), any(map(str.isdigit, word))
    is_mixed = not (is_symbol or word.isalnum())
    return word[0].isupper(), is_symbol, word[1:] != word[1:].lower(), has_digit, is_mixed
