"""How far apart two taggers are, which is known far better than how good either is.

What the judge gets wrong about a token counts alike for all taggers that give it the same tag.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from seqrisk._base.types import Floats
from seqrisk.corpus.corpus import Corpus, intern
from seqrisk.estimation.intervals import normal_quantile
from seqrisk.estimation.judge import JudgeEstimator
from seqrisk.estimation.method import Estimator
from seqrisk.estimation.result import Metric
from seqrisk.taggers.protocol import Tagger, confidence

SAMPLED_TOKENS = 20_000
_DRAWS = 20_000


def correlations(
    taggers: Sequence[Tagger], estimators: Sequence[Estimator[Any]], text: Corpus
) -> Floats:
    """Return (N, N) the share of their expected mistakes that two taggers have in common."""
    said, doubts = [], []
    for tagger, estimator in zip(taggers, estimators, strict=True):
        tagging = tagger.run(text)
        said.append(np.array(tagger.tags, dtype=object)[tagging.best])
        if isinstance(estimator, JudgeEstimator):
            doubts.append(1 - estimator.posterior(text, tagging).confidences.tokens)
        else:
            doubts.append(1 - own if (own := confidence(tagging)) is not None else said[-1] != "O")
    tags = intern(np.concatenate(said))[1].reshape(len(taggers), -1)
    roots = np.sqrt(np.maximum(doubts, 1e-12))
    roots /= np.linalg.norm(roots, axis=1, keepdims=True)
    return np.array([((tags == own) * roots) @ root for own, root in zip(tags, roots, strict=True)])


def gap_variances(metrics: Sequence[Metric], level: float, correlated: Floats) -> Floats:
    """Return (N, N) the variance of the error in each difference of two estimates."""
    deviations = np.array([deviation(metric, level) for metric in metrics])
    squares = deviations[:, None] ** 2 + deviations**2
    return np.maximum(squares - 2 * correlated * np.outer(deviations, deviations), 0)


def deviation(metric: Metric, level: float) -> float:
    """Return the standard error that an interval stands for. One side may be cut off at 0 or 1."""
    return max(metric.high - metric.value, metric.value - metric.low) / normal_quantile(level)


def chances_of_being_best(values: Sequence[float], variances: Floats) -> Floats:
    """Take the (N, N) variances of the differences, as normal. Those that tie share the chance."""
    covariance = (variances[0][:, None] + variances[0] - variances) / 2  # Of leads over the first.
    scales, axes = np.linalg.eigh(covariance)
    noise = np.random.default_rng(0).normal(size=(_DRAWS, len(values)))
    draws = np.asarray(values) + noise @ (axes * np.sqrt(np.maximum(scales, 0))).T
    is_best = draws >= draws.max(axis=1, keepdims=True) - 1e-7
    return (is_best / is_best.sum(axis=1, keepdims=True)).mean(axis=0)
