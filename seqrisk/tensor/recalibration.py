"""Sharper views: a copy of the chain whose scores are refitted to the new text.

Any function of a view is as independent of the other views as the view itself. So the copy need
not be right: it only decides how much the decomposed features say about the tag, and with that
the variance of the estimate. The losses that are estimated remain the tagger's own.
"""

from dataclasses import dataclass

import numpy as np
import scipy
from scipy.special import softmax

from seqrisk._base.arrays import pair_rows
from seqrisk._base.types import Floats, Ints
from seqrisk.chain import Chain, expectations
from seqrisk.corpus.corpus import Corpus
from seqrisk.moments.statistics import with_constant
from seqrisk.moments.whitening import Whitener
from seqrisk.tensor.states import Extension, States, find_states
from seqrisk.tensor.views import bounded, log_softmax

_FLOOR_QUANTILE = 0.02  # Lower scores are cut off, so that a few outliers set no scale.
_FIRST_SPREAD = 1.5  # The standard deviation of the logits at the start: unsure but informed.
_TRANSITION_SCALE = 3.0  # Evens out the curvature between transitions and weights.


@dataclass(frozen=True, slots=True, eq=False)
class _Standardiser:
    """Turns (T, K) unary scores into (T, 2K + 1) features: 1, z-scores, and their softmax."""

    floor: float
    mean: Floats  # (K,)
    spread: float

    @classmethod
    def of(cls, unary: Floats) -> "_Standardiser":
        floor = float(np.quantile(bounded(log_softmax(unary)), _FLOOR_QUANTILE)) - 1
        scores = cls(floor, np.zeros(unary.shape[1]), 1.0).scores(unary)
        mean = scores.mean(axis=0)
        return cls(floor, mean, max(float((scores - mean).std()), 1e-9))

    def scores(self, unary: Floats) -> Floats:
        scores = np.maximum(log_softmax(unary), self.floor)
        return (scores - scores.mean(axis=1, keepdims=True) - self.mean) / self.spread

    def features(self, unary: Floats) -> Floats:
        scores = self.scores(unary)
        return with_constant(np.hstack([scores, softmax(2 * scores, axis=1)]))


@dataclass(frozen=True, slots=True, eq=False)
class Recalibration:
    """An HMM in which P(state | x_t) is a softmax regression on the tagger's unary scores."""

    standardiser: _Standardiser
    extension: Extension | None  # Further features, if there are more states than tags.
    weights: Floats  # (features, S)
    transition: Floats  # (S, S) log P(next | previous)
    log_prior: Floats  # (S,)

    def __call__(self, batch: Corpus, chain: Chain) -> Chain:
        features = self.standardiser.features(chain.unary)
        if self.extension is not None:
            features = np.hstack([features, self.extension(batch, features)])
        unary = log_softmax(features @ self.weights) - self.log_prior
        return Chain(unary, self.transition, chain.offsets, self.log_prior)


def recalibrate(
    sample: Corpus, chain: Chain, states: States, iterations: int, rng: np.random.Generator
) -> Recalibration:
    """Maximise the likelihood of the unlabelled sequences, from the tagger or the moments."""
    standardiser, (n_tokens, n_tags) = _Standardiser.of(chain.unary), chain.unary.shape
    features = standardiser.features(chain.unary)
    found = None if states == n_tags else find_states(sample, features, n_tags, states, rng)
    if found is None:
        extension, scores = None, standardiser.scores(chain.unary)
        pairs = expectations(chain).pair_counts
    else:
        (extension, guess), later = found, pair_rows(chain.offsets)
        features = np.hstack([features, extension(sample, features)])
        scores, pairs = (guess - guess.mean()) / guess.std(), guess[later - 1].T @ guess[later]
    whiten = Whitener.of(features.T @ features).forward
    features = features @ whiten.T
    weights = _FIRST_SPREAD * features.T @ scores / n_tokens
    transition = np.log(pairs + 0.1 * n_tokens / pairs.size)
    start = np.vstack([weights, transition / _TRANSITION_SCALE])
    objective = Likelihood(features, chain.offsets, start)
    options = {"maxiter": iterations}
    best = scipy.optimize.minimize(
        objective, start.ravel(), jac=True, method="L-BFGS-B", options=options
    )
    weights, fitted, _ = objective.unpack(best.x)
    return Recalibration(
        standardiser, extension, whiten.T @ weights, fitted.transition, fitted.start
    )


@dataclass(frozen=True, slots=True, eq=False)
class Likelihood:
    """Minus the log likelihood per token, with a unit Gaussian prior at `start`, and its gradient.

    The emission ratio p(x | y) / p(x) is q(y | x) / mean_x q(y | x), so x needs no density model.
    """

    features: Floats  # (T, D)
    offsets: Ints
    start: Floats  # (D + K, K) the regression's weights, then the transitions' scaled logits

    def unpack(self, vector: Floats) -> tuple[Floats, Chain, Floats]:
        """Return the weights, the chain, and (T, K) q(y | x_t)."""
        weights, logits = np.split(vector.reshape(self.start.shape), [self.features.shape[1]])
        log_local = log_softmax(self.features @ weights)
        local = np.exp(log_local)
        log_prior = np.log(local.mean(axis=0) + 1e-300)
        transition = log_softmax(_TRANSITION_SCALE * logits)
        return weights, Chain(log_local - log_prior, transition, self.offsets, log_prior), local

    def __call__(self, vector: Floats) -> tuple[float, Floats]:
        _, chain, local = self.unpack(vector)
        found, n_tokens = expectations(chain), len(local)
        entered, left = found.pair_counts.sum(axis=0), found.pair_counts.sum(axis=1, keepdims=True)
        by_logit = found.marginals - local * (entered / n_tokens / np.exp(chain.start))
        by_logit -= local * by_logit.sum(axis=1, keepdims=True)
        by_transition = _TRANSITION_SCALE * (found.pair_counts - left * np.exp(chain.transition))
        gradient = np.vstack([self.features.T @ by_logit, by_transition]).ravel()
        pull = vector - self.start.ravel()
        value = pull @ pull / 2 - found.log_partition.sum()
        return float(value) / n_tokens, (pull - gradient) / n_tokens
