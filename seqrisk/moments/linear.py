"""Learn a linear softmax model from unlabelled examples and a weak seed model.

With scores theta . phi(x, y), the risk is E[A(theta; x)] - theta . phi_bar. Only phi_bar needs
labels, and it does not depend on theta: estimate it once, and what remains is convex.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import logsumexp

from seqrisk._base.errors import InputError
from seqrisk._base.types import Columns, Floats, Ints, Matrix
from seqrisk.moments._softmax import Restrained, SoftmaxRisk
from seqrisk.moments.columns import as_matrix, split_columns
from seqrisk.moments.risk import RiskEstimate
from seqrisk.moments.targets import estimate_targets

_HELD_OUT = 0.2
_PULLS = 4.0 ** np.arange(2, -10, -1)  # Times the inputs' mean variance.
_SEARCH_ITERATIONS = 20
_ITERATIONS = 100


@dataclass(frozen=True, slots=True, eq=False)
class LinearModel:
    """P(y | x) = softmax(x @ weights + bias)."""

    weights: Floats  # (D, K)
    bias: Floats  # (K,)

    @classmethod
    def from_classifier(cls, classifier: Any) -> "LinearModel":
        """Copy a fitted scikit-learn linear classifier; column j is `classifier.classes_[j]`."""
        if not hasattr(classifier, "coef_"):
            raise InputError(f"{classifier} has no coef_; give a fitted linear classifier.")
        coef = classifier.coef_
        weights = np.array(coef.toarray() if sparse.issparse(coef) else coef, dtype=np.float64).T
        bias = np.zeros(weights.shape[1]) + classifier.intercept_
        halves = np.array([-0.5, 0.5]) if len(bias) == 1 else 1  # One logit means two classes.
        return cls(weights * halves, bias * halves)

    def scores(self, inputs: Matrix) -> Floats:
        """Return (N, K) logits."""
        return inputs @ self.weights + self.bias


@dataclass(frozen=True, slots=True, eq=False)
class LinearFit:
    """A learned model, and what it rests on."""

    model: LinearModel
    pull: float  # As given, or as chosen.
    phi_bar: Floats  # (D, K) the estimate of E[x 1{y = j}]
    seed: RiskEstimate  # The seed's risk on these examples, with the moments' diagnostics.


def learn_linear(
    seed: LinearModel,
    inputs: ArrayLike,
    views: Sequence[Columns],
    *,
    pull: float | None = None,
    radius: float = np.inf,
    rng: np.random.Generator | None = None,
) -> LinearFit:
    """Minimise the estimated log loss + pull / 2 |W - W_seed|^2 over weights with |W| <= radius.

    Each view's features are crossed only with K numbers from the other views, so time is
    O(N D K) a step and memory is O(D K) beyond the inputs.

    Classes that the seed swaps stay swapped, and with a few hundred examples the result can be
    worse than the seed. After a poor seed, call it again on the result.

    Args:
        seed: a model that is better than chance on every class.
        inputs: (N, D) unlabelled examples, dense or sparse.
        views: three or more sets of columns that partition them, independent given the label.
        pull: by default it is loosened while the estimated risk on a held-out fifth of the rows
            clearly falls. The noisier the moments, the closer the model stays to the seed.
        radius: a bound on the norm. The paper's method is `pull=0, radius=10`.
        rng: for the held-out rows and the power method; seeded with 0 if not given.
    """
    rng = rng or np.random.default_rng(0)
    matrix = as_matrix(inputs)
    _check(seed, matrix, pull, radius)
    columns = split_columns(views, matrix.shape[1])
    scores = [matrix[:, c] @ seed.weights[c] + seed.bias / len(columns) for c in columns]
    targets = estimate_targets(scores, rng=rng)
    problem = _Problem.of(seed, matrix, columns, targets.weights)
    pull, start = _choose_pull(problem, rng) if pull is None else (pull, problem.anchor.copy())
    start[1:] /= max(1, np.linalg.norm(start[1:]) / radius)
    risk = problem.risk()
    theta = Restrained(risk, problem.anchor, pull * problem.stiffness, radius).minimise(
        start, _ITERATIONS
    )
    model = LinearModel(theta[1:], theta[0] - problem.centre @ theta[1:])
    phi_bar = risk.phi_bar[1:] + np.outer(problem.centre, risk.phi_bar[0])
    return LinearFit(model, pull, phi_bar, targets.seed)


@dataclass(frozen=True, slots=True, eq=False)
class _Problem:
    """Examples and their targets, in the coordinates theta = (mean score, weights)."""

    inputs: Matrix
    columns: Sequence[Ints]
    targets: Sequence[Floats]
    centre: Floats  # (D,) the columns' means
    variance: float  # Their mean variance.
    anchor: Floats  # (D + 1, K) the seed

    @classmethod
    def of(
        cls, seed: LinearModel, inputs: Matrix, columns: Sequence[Ints], targets: Sequence[Floats]
    ) -> "_Problem":
        centre = np.asarray(inputs.mean(axis=0, dtype=np.float64)).ravel()
        if sparse.issparse(inputs):
            variance = inputs.power(2).mean() - np.square(centre).mean()
        else:
            variance = inputs.var(axis=0).mean()
        anchor = np.vstack([seed.bias + centre @ seed.weights, seed.weights])
        return cls(inputs, columns, targets, centre, max(float(variance), 1e-12), anchor)

    @property
    def stiffness(self) -> Floats:
        """(D + 1, 1) The mean score is held like the weight of a column as large as all x."""
        return np.vstack([1 / (self.variance * len(self.centre)), np.ones((len(self.centre), 1))])

    def select(self, rows: Ints) -> "_Problem":
        return replace(self, inputs=self.inputs[rows], targets=[t[rows] for t in self.targets])

    def risk(self) -> SoftmaxRisk:
        phi_bar = np.empty_like(self.anchor)
        phi_bar[0] = np.mean(self.targets, axis=(0, 1))
        for view, weights in zip(self.columns, self.targets, strict=True):
            sums = self.inputs[:, view].T @ weights - np.outer(self.centre[view], weights.sum(0))
            phi_bar[view + 1] = sums / len(weights)
        return SoftmaxRisk(self.inputs, self.centre, phi_bar)

    def losses(self, theta: Floats) -> Floats:
        """Return (N,) each example's term of the estimated risk."""
        scores = np.array(
            [self.inputs[:, c] @ theta[c + 1] - self.centre[c] @ theta[c + 1] for c in self.columns]
        )
        scores += theta[0] / len(self.columns)
        return logsumexp(scores.sum(axis=0), axis=1) - (scores * self.targets).sum(axis=(0, 2))


def _choose_pull(problem: _Problem, rng: np.random.Generator) -> tuple[float, Floats]:
    """Loosen the pull for as long as the held-out risk falls by more than its standard error.

    A fall below 0 does not count. No log loss is negative, so that can only be the moments' error,
    which ever larger weights would multiply without limit.
    """
    order = rng.permutation(problem.inputs.shape[0])
    held_out, kept = map(problem.select, np.split(order, [int(len(order) * _HELD_OUT) + 1]))
    risk, pulls = kept.risk(), _PULLS * problem.variance
    chosen, best, before = pulls[0], problem.anchor.copy(), held_out.losses(problem.anchor)
    for pull in pulls[1:]:
        restrained = Restrained(risk, problem.anchor, pull * problem.stiffness)
        theta = restrained.minimise(best, _SEARCH_ITERATIONS)
        after = held_out.losses(theta)
        if before.mean() - max(after.mean(), 0) <= (before - after).std() / np.sqrt(len(after)):
            break
        chosen, best, before = pull, theta, after
    return float(chosen), best


def _check(seed: LinearModel, inputs: Matrix, pull: float | None, radius: float) -> None:
    if np.shape(seed.weights) != (inputs.shape[1], *np.shape(seed.bias)):
        raise InputError(
            f"the seed has weights {np.shape(seed.weights)} and bias {np.shape(seed.bias)}, but "
            f"the inputs have {inputs.shape[1]} columns; expected (D, K) and (K,)."
        )
    if not (radius > 0 and 0 <= (pull or 0) < np.inf) or (pull == 0 and radius == np.inf):
        raise InputError(
            f"pull is {pull} and radius {radius}. With estimated features the risk can fall "
            "without end, so give a positive pull, or a finite positive radius."
        )
