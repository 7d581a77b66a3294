"""Learning with any differentiable loss A(x) - sum_v f_v(x_v, y), by estimated gradients."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from seqrisk._base.errors import InputError
from seqrisk._base.types import Floats
from seqrisk.moments.statistics import as_views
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
