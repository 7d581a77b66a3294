"""Learning with any differentiable loss A(x) - sum_v f_v(x_v, y), by estimated gradients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax

from seqrisk._base.errors import InputError
from seqrisk._base.types import Floats
from seqrisk.moments.statistics import as_views, with_constant
from seqrisk.moments.targets import Targets

# (parameters, each view's inputs (B, D_v), each view's targets (B, K)) -> the mean over the batch
# of A - sum_v sum_j targets[v][:, j] f_v(x_v, j), and its gradient.
Objective: TypeAlias = Callable[[Floats, Sequence[Floats], Sequence[Floats]], tuple[float, Floats]]


def learn_by_gradients(
    objective: Objective,
    seed: ArrayLike,
    inputs: Sequence[ArrayLike],
    targets: Targets,
    *,
    radius: float = 10.0,
    rate: float = 0.1,
    steps: int = 1000,
    batch_size: int = 128,
    rng: np.random.Generator | None = None,
) -> Floats:
    """Return the average of the later half of the iterates of projected stochastic descent.

    With `targets` in place of one-hot labels, the objective's gradient at any parameters is an
    estimate of the labelled one, so the moments are decomposed only once.
    Each view's scores must depend on that view alone, or the model could read off the targets.

    Args:
        objective: such as `ViewNetworks.objective`; see `Objective`.
        seed: the parameters to start from.
        inputs: each view's (N, D_v) unlabelled examples.
        targets: from `estimate_targets`, on the same rows.
        radius: how far the parameters may move from the seed. Without such a bound a flexible
            model would fit the targets' noise, and the estimated loss would fall without end.
        rate: of the descent, which takes `steps` steps on batches of `batch_size`.
        rng: for the batches; seeded with 0 if not given.
    """
    rng = rng or np.random.default_rng(0)
    start, views = np.asarray(seed, dtype=np.float64), as_views(inputs)
    if [len(view) for view in views] != [len(weights) for weights in targets.weights]:
        raise InputError("inputs and targets differ in views or rows; estimate on these inputs.")
    if not all(0 < value < np.inf for value in (radius, rate, steps, batch_size)):
        raise InputError("radius, rate, steps and batch_size must be positive and finite.")
    move, total = np.zeros_like(start), np.zeros_like(start)
    for step in range(steps):
        rows = rng.integers(len(views[0]), size=batch_size)
        batch = [view[rows] for view in views], [weights[rows] for weights in targets.weights]
        _, gradient = objective(start + move, *batch)
        if np.shape(gradient) != start.shape or not np.isfinite(gradient).all():
            raise InputError(
                f"at step {step} the gradient is not a finite array of shape {start.shape}; "
                "check the objective, or lower the rate."
            )
        move -= rate * gradient
        move /= max(1, np.linalg.norm(move) / radius)
        if step >= steps // 2:
            total += move
    return start + total / (steps - steps // 2)


@dataclass(frozen=True, slots=True)
class ViewNetworks:
    """f_v = (1, tanh((1, x_v) @ U_v)) @ W_v. Parameters are one flat vector, kept by the caller."""

    widths: tuple[int, ...]  # Each view's number of columns.
    hidden: int
    classes: int

    def initial(self, rng: np.random.Generator) -> Floats:
        """Return random parameters, scaled for inputs of about unit variance."""
        return np.concatenate([rng.normal(0, a**-0.5, a * b) for a, b in self._shapes])

    def scores(self, parameters: Floats, inputs: Sequence[Floats]) -> list[Floats]:
        """Return each view's (N, K) scores."""
        return [hidden @ output for hidden, output in self._forward(parameters, inputs)]

    def objective(
        self, parameters: Floats, inputs: Sequence[Floats], targets: Sequence[Floats]
    ) -> tuple[float, Floats]:
        """Return the mean of logsumexp(sum_v f_v) - sum_v targets[v] . f_v, and its gradient.

        With the one-hot labels as every view's (N, K) targets, that is the log loss.
        """
        layers = self._forward(parameters, inputs)
        scores = [hidden @ output for hidden, output in layers]
        total = np.sum(scores, axis=0)
        logs = log_softmax(total, axis=1)
        gradients = []
        for view, (hidden, output), weights in zip(inputs, layers, targets, strict=True):
            error = (np.exp(logs) - weights) / len(total)
            before_tanh = (error @ output[1:].T) * (1 - hidden[:, 1:] ** 2)
            gradients += [with_constant(view).T @ before_tanh, hidden.T @ error]
        value = ((total - logs)[:, 0].sum() - np.vdot(scores, targets)) / len(total)
        return float(value), np.concatenate(gradients, axis=None)

    @property
    def _shapes(self) -> list[tuple[int, int]]:
        output = (self.hidden + 1, self.classes)
        return [shape for width in self.widths for shape in ((width + 1, self.hidden), output)]

    def _forward(self, parameters: Floats, inputs: Sequence[Floats]) -> list[tuple[Floats, Floats]]:
        """Return each view's hidden activations, after a 1, and its output weights."""
        ends = np.cumsum([a * b for a, b in self._shapes])
        widths = tuple(view.shape[1] for view in inputs)
        if widths != tuple(self.widths) or parameters.shape != (ends[-1],):
            raise InputError(
                f"these networks take views of widths {self.widths} and {ends[-1]} parameters, "
                f"not {widths} and {parameters.size}."
            )
        blocks = zip(np.split(parameters, ends[:-1]), self._shapes, strict=True)
        layers = [block.reshape(shape) for block, shape in blocks]
        return [
            (with_constant(np.tanh(with_constant(view) @ first)), second)
            for view, first, second in zip(inputs, layers[::2], layers[1::2], strict=True)
        ]
