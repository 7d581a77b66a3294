"""Learn on held-out labels what the judge's and the tagger's opinions are worth.

docs/judge.md explains the constants. They were chosen on shifts from fifteen sources.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from seqrisk._base.types import Bools, Floats, Ints
from seqrisk.corpus.corpus import UNLABELLED, Corpus
from seqrisk.corpus.metrics import Counts, compare
from seqrisk.estimation.baselines import threshold
from seqrisk.estimation.judge.opinions import Opinion, Output
from seqrisk.estimation.losses import fit_sharpness, sharpened
from seqrisk.taggers.protocol import Tagging

_SHARPNESSES = 0.7 * 1.15 ** np.arange(-4, 5)
_LEAST_SHARE, _MOST_SHARE = 0.3, 0.85
_SURE = 1e-4
_PULL = 10.0  # Towards the default weights, which therefore prevail on a tiny dev set.
_EQUAL, _OUTCLASSED = 1.05, 1.7  # The judge's errors per error of the tagger.


@dataclass(frozen=True, slots=True)
class Scale:
    """logit P(right) = judge logit(judge's probability) + tagger logit(tagger's) + bias."""

    judge: float = 0.8
    tagger: float = 0.25
    bias: float = 0.0

    def __call__(self, opinions: Floats) -> Floats:
        """Take the (N, 2) probabilities that judge and tagger give."""
        return expit(_logits(opinions) @ (self.judge, self.tagger) + self.bias)

    def refitted(self, opinions: Floats, right: Bools) -> "Scale":
        """Run logistic regression by Newton's method, with a pull towards these weights."""
        inputs = np.column_stack([_logits(opinions), np.ones(len(right))])
        prior = np.array([self.judge, self.tagger, self.bias])
        pull, weights = np.diag([_PULL, _PULL, 1.0]), np.zeros(3)
        for _ in range(15):
            p = expit(inputs @ weights)
            curvature = (inputs.T * (p * (1 - p))) @ inputs + pull
            weights += np.linalg.solve(curvature, inputs.T @ (right - p) - pull @ (weights - prior))
        return Scale(*weights.tolist())


@dataclass(frozen=True, slots=True)
class Calibration:
    """The defaults serve when there are no held-out labels."""

    authority: float  # 1 if the judge is at least the tagger's equal on new text, down to 0.
    share: float  # The judge's, in the mixture of the two opinions.
    judge_sharpness: float = 0.7
    tagger_sharpness: float = 1.0
    token_threshold: float = 0.62  # What the mixture must give a tag for it to count as right.
    entity_threshold: float = 0.6
    entity_count: float = 1.0  # True entities per entity that the mixture expects.
    found: float = 1.0  # True entities found per predicted entity that is right.
    tokens: Scale = Scale()
    entities: Scale = Scale()
    encoder: bool = False  # Whether the judge has one.
    pupil: bool = False  # Whether the tagger was adapted to agree with a judge.

    @classmethod
    def with_authority(cls, authority: float) -> "Calibration":
        return cls(authority, _LEAST_SHARE + (_MOST_SHARE - _LEAST_SHARE) * authority)


# For a judge that has only the tagger's own output to learn from.
SELF_TAUGHT = Calibration(
    0, 0.5, token_threshold=0.66, tokens=Scale(0.5, 0.5), entities=Scale(0.5, 0.5)
)


def calibrate(
    dev: Corpus,
    tagging: Tagging,
    output: Output,
    marginals: Callable[[float], Floats],
    kin: bool,
    cross_fitted: bool,
) -> Calibration:
    """Make the estimate exact on `dev`.

    Args:
        marginals: the judge's on dev, which it was not trained on, at an inverse temperature.
        kin: whether the tagger learned from the old domain, as the judge did. If not, dev is the
            judge's home ground but not the tagger's, and says nothing of who is better elsewhere.
        cross_fitted: whether the judge learned from the rest of dev, which flatters it there.
    """
    gold = dev.tags_in(output.tags)
    judge_sharpness = max(_SHARPNESSES.tolist(), key=lambda s: _likelihood(marginals(s), gold))
    tagger_sharpness = fit_sharpness(tagging, gold, dev.offsets)
    judge = output.opinion(marginals(judge_sharpness))
    tagger = output.own_opinion(sharpened(tagging, tagger_sharpness))
    compared = compare(dev, output.tags, output.best, output.conventions)
    truth = compared.total()
    rival = compare(dev, output.tags, judge.posterior.argmax(axis=1), output.conventions).total()
    how = Calibration.with_authority(_authority(rival, truth) if kin else 0.0)
    if cross_fitted:
        how = Calibration(min(how.authority, 0.5), _LEAST_SHARE)

    mixture = judge.mixed(tagger, how.share)
    counted, labelled = compared.counted, gold[output.entities.start] != UNLABELLED
    tokens, entities = side_by_side(judge, tagger)
    return replace(
        how,
        judge_sharpness=judge_sharpness,
        tagger_sharpness=tagger_sharpness,
        token_threshold=threshold(mixture.tokens[counted], truth.accuracy),
        entity_threshold=threshold(mixture.entities[labelled], truth.precision),
        entity_count=(truth.gold + 1) / (float(mixture.starts[gold != UNLABELLED].sum()) + 1),
        found=(truth.found + 1) / (truth.right + 1),
        tokens=how.tokens.refitted(tokens[counted], compared.correct[counted]),
        entities=how.entities.refitted(entities[labelled], compared.right),
    )


def side_by_side(judge: Opinion, tagger: Opinion | None) -> tuple[Floats, Floats]:
    """Return the inputs of a `Scale`, for tokens and for entities."""
    own = tagger or judge
    return np.column_stack([judge.tokens, own.tokens]), np.column_stack(
        [judge.entities, own.entities]
    )


def _authority(judge: Counts, tagger: Counts) -> float:
    errors = [1 - (counts.f1 if tagger.gold else counts.accuracy) for counts in (judge, tagger)]
    return float(np.interp((errors[0] + 1e-3) / (errors[1] + 1e-3), (_EQUAL, _OUTCLASSED), (1, 0)))


def _likelihood(marginals: Floats, gold: Ints) -> float:
    rows = np.flatnonzero(gold != UNLABELLED)
    return float(np.log(marginals[rows, gold[rows]] + 1e-6).sum())


def _logits(probabilities: Floats) -> Floats:
    return logit(np.clip(probabilities, _SURE, 1 - _SURE))
