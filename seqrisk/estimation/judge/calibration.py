"""Learn on held-out labels what the judge's and the tagger's opinions are worth."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from seqrisk._base.types import Bools, Floats, Ints
from seqrisk.chain import Chain
from seqrisk.estimation.judge.opinions import Opinion, mean_marginals

_SHARPNESSES = np.geomspace(0.35, 1.4, 9)
_JUDGE_SHARES = np.linspace(0.05, 0.95, 19)
_SURE = 1e-4
_PULL = 10.0  # Towards the default weights, which therefore prevail on a tiny dev set.


@dataclass(frozen=True, slots=True)
class Scale:
    """logit P(right) = judge logit(judge's probability) + tagger logit(tagger's) + bias."""

    judge: float
    tagger: float
    bias: float

    def __call__(self, judge: Floats, tagger: Floats | None) -> Floats:
        return expit(_inputs(judge, tagger) @ (self.judge, self.tagger, self.bias))

    def refitted(self, judge: Floats, tagger: Floats | None, right: Bools) -> "Scale":
        """Run logistic regression by Newton's method, with a pull towards these weights."""
        inputs, prior = _inputs(judge, tagger), np.array([self.judge, self.tagger, self.bias])
        pull, weights = np.diag([_PULL, _PULL, 1.0]), np.zeros(3)
        for _ in range(15):
            p = expit(inputs @ weights)
            curvature = (inputs.T * (p * (1 - p))) @ inputs + pull
            weights += np.linalg.solve(curvature, inputs.T @ (right - p) - pull @ (weights - prior))
        return Scale(*weights.tolist())


@dataclass(frozen=True, slots=True)
class Calibration:
    """The defaults serve when there are no held-out labels."""

    judge_sharpness: float = 0.7
    tagger_sharpness: float = 1.0
    judge_share: float = 0.8  # Of the teacher's posterior.
    tokens: Scale = Scale(0.9, 0.1, 0.0)
    entities: Scale = Scale(0.9, 0.1, 0.0)
    entity_count: float = 1.0  # True entities per expected one.
    found: float = 1.0  # True entities found per predicted entity that is right.
    loss: float = 1.0  # The log loss per expected loss of the tagger's marginals.


def fit_judge_sharpness(chains: Sequence[Chain], gold: Ints) -> float:
    """Return the inverse temperature at which the mean marginals best predict the labels."""
    rows = np.flatnonzero(gold >= 0)
    fits = [np.log(mean_marginals(chains, s)[rows, gold[rows]] + 1e-6).sum() for s in _SHARPNESSES]
    return float(_SHARPNESSES[np.argmax(fits)])


def fit_judge_share(judge: Opinion, tagger: Floats, gold: Ints) -> float:
    """Return the judge's share of the mixture that best predicts the labels."""
    rows = np.flatnonzero(gold >= 0)
    mine, theirs = judge.posterior[rows, gold[rows]], tagger[rows, gold[rows]]
    fits = [np.log(share * mine + (1 - share) * theirs + 1e-6).sum() for share in _JUDGE_SHARES]
    return float(_JUDGE_SHARES[np.argmax(fits)])


def _inputs(judge: Floats, tagger: Floats | None) -> Floats:
    even = np.full(len(judge), 0.5)
    columns = np.column_stack([judge, even if tagger is None else tagger])
    return np.column_stack([logit(np.clip(columns, _SURE, 1 - _SURE)), np.ones(len(judge))])
