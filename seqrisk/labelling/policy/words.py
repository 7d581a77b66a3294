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
_PRIOR = np.array([*[_UNIT / 3] * 3, *[0.0] * 11])
_PENALTY = np.array([*[4.0] * 13, 0.3])  # The pull towards that; slight for the constant.
_ENTITY_WEIGHT = 3.0  # The rare words in entities decide the threshold, so they count for more.
_NEWTON_STEPS, _LONGEST_STEP = 20, 1.5
N_FEATURES = len(_PRIOR)


@dataclass(frozen=True, slots=True, eq=False)
class Words:
    """What is known of a batch's T words. Nothing in a row depends on another document."""

    pooled: Coverage  # By judge and tagger together.
    own: Coverage  # By the tagger.
    shared: Floats  # (T, 12) the features that are the same for every type

    @classmethod
    def of(
        cls, batch: Corpus, pooled: Coverage, own: Coverage, tagged: Bools, seen: Floats
    ) -> "Words":
        """Take (T,) which words the tagger marked, and (V,) how often the judge has seen each."""
        odds = _log_odds(pooled.inside.sum(axis=1))
        first, last = np.zeros((2, batch.n_tokens), bool)
        first[batch.offsets[:-1]] = last[batch.offsets[1:] - 1] = True
        marks = np.where(tagged, np.maximum(odds, 1), odds)
        before, after = (
            np.where(first, -2, np.roll(marks, 1)),
            np.where(last, -2, np.roll(marks, -1)),
        )
        spelling = np.array(list(map(_spelling, batch.vocabulary)), float)[batch.word_ids]
        capital, seen = spelling[:, 0], seen[batch.word_ids]
        columns = odds, before, after, capital * ~first, capital * first, *spelling[:, 1:].T
        rest = seen == 0, np.log1p(seen) / 3, np.ones(batch.n_tokens)
        return cls(pooled, own, np.column_stack([*columns, *rest]))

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
    """Tell whether it starts with a capital, has one later, has a digit, or is or has a symbol."""
    if word.isalpha():
        return word[0].isupper(), word[1:] != word[1:].lower(), False, False, False
    is_symbol, has_digit = not any(map(str.isalnum, word)), any(map(str.isdigit, word))
    is_mixed = not (is_symbol or word.isalnum())
    return word[0].isupper(), word[1:] != word[1:].lower(), has_digit, is_symbol, is_mixed
