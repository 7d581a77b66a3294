"""L-BFGS with an L1 term (OWL-QN, Andrew and Gao 2007), which SciPy does not have."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg.blas import daxpy

from seqrisk._base.kernel import kernel
from seqrisk._base.types import Floats

Objective: TypeAlias = Callable[[Floats], tuple[float, Floats]]
_LONGEST_STEP = 10.0  # In any one coordinate.


class Iterate(NamedTuple):
    x: Floats
    value: float
    pseudo_gradient: Floats  # The steepest subgradient, which without an L1 term is the gradient.
    trials: int  # How many step lengths were tried to get here,
    step: float  # and the one that was taken.


def minimise(
    smooth: Objective, x: Floats, l1: float, diagonal: Floats, memory: int, max_trials: int
) -> Iterator[Iterate]:
    """Yield x and then ever lower points of smooth(x) + l1 |x|_1, until no step improves it.

    `smooth` gives a value and its gradient; `diagonal` guesses its Hessian's diagonal.
    """
    history: deque[tuple[Floats, Floats, float]] = deque(maxlen=memory)  # Of (s, y, s . y).
    value, gradient = smooth(x)
    value += l1 * float(np.abs(x).sum())
    trials, step = 0, 0.0
    while True:
        pseudo_gradient = gradient
        if l1:
            _make_pseudo_gradient(pseudo_gradient := gradient.copy(), x, float(l1))
        yield Iterate(x, value, pseudo_gradient, trials, step)
        direction = -_inverse_hessian_times(pseudo_gradient, history, diagonal)
        if l1:
            _keep_descending(direction, x, pseudo_gradient)
        longest = _LONGEST_STEP if history else 1.0
        first = longest / float(np.abs(direction).max(initial=longest))
        for trials in range(1, max_trials + 1):
            step = first * 0.5 ** (trials - 1)
            trial = x + step * direction
            if l1:
                _keep_in_orthant(trial, x)
            trial_value, trial_gradient = smooth(trial)
            trial_value += l1 * float(np.abs(trial).sum())
            s = trial - x
            if trial_value < value + 1e-4 * min(0.0, float(pseudo_gradient @ s)):
                break
        else:
            return
        y = trial_gradient - gradient
        if l1:  # What happened to weights that rest at zero says nothing about the others.
            y *= s != 0
        if (sy := float(s @ y)) > 0:
            history.append((s, y, sy))
        x, value, gradient = trial, trial_value, trial_gradient


@kernel
def _make_pseudo_gradient(gradient: Floats, x: Floats, l1: float) -> None:
    for i in range(len(x)):
        at_zero = -min(max(gradient[i], -l1), l1)
        gradient[i] += l1 if x[i] > 0 else -l1 if x[i] < 0 else at_zero


@kernel
def _keep_descending(direction: Floats, x: Floats, gradient: Floats) -> None:
    """A weight at zero may leave it only downhill."""
    for i in range(len(x)):
        direction[i] *= (x[i] != 0) | (direction[i] * gradient[i] < 0)


@kernel
def _keep_in_orthant(trial: Floats, x: Floats) -> None:
    """Let no weight pass zero, so that the L1 term is linear."""
    for i in range(len(x)):
        trial[i] = 0.0 if trial[i] * x[i] < 0 else trial[i]


def _inverse_hessian_times(
    vector: Floats, history: deque[tuple[Floats, Floats, float]], diagonal: Floats
) -> Floats:
    """The two-loop recursion, over past steps s and the changes y in the gradient."""
    result, alphas = vector.copy(), []
    for s, y, sy in reversed(history):
        alphas.append(s @ result / sy)
        daxpy(y, result, a=-alphas[-1])
    result /= diagonal
    if history:
        _, y, sy = history[-1]
        result *= sy / (y @ (y / diagonal))
    for s, y, sy in history:
        daxpy(s, result, a=alphas.pop() - y @ result / sy)
    return result
