"""Learn a linear softmax model from unlabelled examples and a weak seed model.

With scores theta . phi(x, y), the risk is E[A(theta; x)] - theta . phi_bar. Only phi_bar needs
labels, and it does not depend on theta: estimate it once, and what remains is convex.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from seqrisk._base.errors import InputError
from seqrisk._base.types import Floats, Ints
from seqrisk.moments._softmax import Matrix, Restrained, SoftmaxRisk
from seqrisk.moments.columns import Columns, as_matrix, split_columns
from seqrisk.moments.risk import RiskEstimate
from seqrisk.moments.targets import estimate_targets

_HELD_OUT = 0.2
_PULLS = 4.0 ** np.arange(1, -10, -1)  # Times the inputs' mean variance.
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
        weights = np.array(classifier.coef_, dtype=np.float64).T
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

    Args:
        seed: a model that is better than chance on every class.
        inputs: (N, D) unlabelled examples, dense or sparse.
        views: three or more sets of columns that partition them, independent given the label.
        pull: by default the one with the least estimated risk on a held-out fifth of the rows.
            The noisier the moments are, the closer that keeps the model to the seed.
        radius: a bound on the norm. The paper's method is `pull=0, radius=10`.
        rng: for the held-out rows and the power method; seeded with 0 if not given.
    """
    rng = rng or np.random.default_rng(0)
    matrix = as_matrix(inputs)
    _check(seed, matrix, pull, radius)
    columns = split_columns(views, matrix.shape[1])
    scores = [matrix[:, c] @ seed.weights[c] + seed.bias / len(columns) for c in columns]
    targets = estimate_targets(scores, rng=rng)
    examples = _Examples(matrix, np.asarray(matrix.mean(axis=0)).ravel(), columns, targets.weights)
    theta = np.vstack([seed.bias + examples.centre @ seed.weights, seed.weights])
    if pull is None:
        pull, theta = _choose_pull(examples, theta, rng)
    risk = examples.risk(slice(None))
    theta[1:] /= max(1, np.linalg.norm(theta[1:]) / radius)
    theta = Restrained(risk, seed.weights, pull, radius).minimise(theta, _ITERATIONS)
    model = LinearModel(theta[1:], theta[0] - examples.centre @ theta[1:])
    phi_bar = risk.phi_bar[1:] + np.outer(examples.centre, risk.phi_bar[0])
    return LinearFit(model, pull, phi_bar, targets.seed)


@dataclass(frozen=True, slots=True, eq=False)
class _Examples:
    inputs: Matrix
    centre: Floats
    columns: Sequence[Ints]
    targets: Sequence[Floats]

    def risk(self, rows: Ints | slice) -> SoftmaxRisk:
        """Return the estimated risk over these rows, as a function of theta."""
        inputs, targets = self.inputs[rows], [weights[rows] for weights in self.targets]
        phi_bar = np.empty((len(self.centre) + 1, targets[0].shape[1]))
        phi_bar[0] = np.mean(targets, axis=(0, 1))
        for columns, weights in zip(self.columns, targets, strict=True):
            sums = inputs[:, columns].T @ weights - np.outer(self.centre[columns], weights.sum(0))
            phi_bar[columns + 1] = sums / len(weights)
        return SoftmaxRisk(inputs, self.centre, phi_bar)

    def variance(self) -> float:
        """Return the mean variance of the columns."""
        squares = self.inputs.power(2) if sparse.issparse(self.inputs) else np.square(self.inputs)
        return float(squares.mean() - np.square(self.centre).mean())


def _choose_pull(
    examples: _Examples, seed: Floats, rng: np.random.Generator
) -> tuple[float, Floats]:
    """Loosen the pull for as long as the held-out estimate of the risk falls."""
    order = rng.permutation(examples.inputs.shape[0])
    held_out, kept = (examples.risk(r) for r in np.split(order, [int(len(order) * _HELD_OUT) + 1]))
    least, chosen, best = np.inf, 0.0, seed
    for pull in _PULLS * examples.variance():
        theta = Restrained(kept, seed[1:], pull).minimise(best, _SEARCH_ITERATIONS)
        risk, _ = held_out(theta)
        if risk > least:
            break
        least, chosen, best = risk, float(pull), theta
    return chosen, best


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
