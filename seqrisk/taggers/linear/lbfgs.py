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


class Point(NamedTuple):
    x: Floats
    value: float
    slope: Floats  # The gradient; with an L1 term, the steepest subgradient.
    trials: int  # How many step lengths were tried to get here,
    step: float  # and the one that was taken.


def descend(
    smooth: Objective, x: Floats, l1: float, curvature: Floats, memory: int, max_trials: int
) -> Iterator[Point]:
    """Yield x and then ever lower points of smooth(x) + l1 |x|_1, until no step improves it.

    `smooth` gives a value and its gradient; `curvature` guesses its Hessian's diagonal.
    """
    history: deque[tuple[Floats, Floats, float]] = deque(maxlen=memory)
    value, gradient = smooth(x)
    value += l1 * float(np.abs(x).sum())
    trials, step = 0, 0.0
    while True:
        slope = gradient
        if l1:
            _add_steepest_subgradient(slope := gradient.copy(), x, float(l1))
        yield Point(x, value, slope, trials, step)
        direction = -_inverse_hessian_times(slope, history, curvature)
        if l1:
            _keep_descending(direction, x, slope)
        longest = _LONGEST_STEP if history else 1.0
        first = longest / float(np.abs(direction).max(initial=longest))
        for trials in range(1, max_trials + 1):
            step = first * 0.5 ** (trials - 1)
            trial = x + step * direction
            if l1:
                _keep_in_orthant(trial, x)
            trial_value, trial_gradient = smooth(trial)
            trial_value += l1 * float(np.abs(trial).sum())
            moved = trial - x
            if trial_value < value + 1e-4 * min(0.0, float(slope @ moved)):
                break
        else:
            return
        turned = trial_gradient - gradient
        if l1:  # What happened to weights that rest at zero says nothing about the others.
            turned *= moved != 0
        if (bend := float(moved @ turned)) > 0:
            history.append((moved, turned, bend))
        x, value, gradient = trial, trial_value, trial_gradient


@kernel
def _add_steepest_subgradient(slope: Floats, x: Floats, l1: float) -> None:
    for i in range(len(x)):
        at_zero = -min(max(slope[i], -l1), l1)
        slope[i] += l1 if x[i] > 0 else -l1 if x[i] < 0 else at_zero


@kernel
def _keep_descending(direction: Floats, x: Floats, slope: Floats) -> None:
    """A weight at zero may leave it only downhill."""
    for i in range(len(x)):
        direction[i] *= (x[i] != 0) | (direction[i] * slope[i] < 0)


@kernel
def _keep_in_orthant(trial: Floats, x: Floats) -> None:
    """Let no weight pass zero, so that the L1 term is linear."""
    for i in range(len(x)):
        trial[i] = 0.0 if trial[i] * x[i] < 0 else trial[i]


def _inverse_hessian_times(
    vector: Floats, history: deque[tuple[Floats, Floats, float]], curvature: Floats
) -> Floats:
    result, shares = vector.copy(), []
    for moved, turned, bend in reversed(history):
        shares.append(moved @ result / bend)
        daxpy(turned, result, a=-shares[-1])
    result /= curvature
    if history:
        _, turned, bend = history[-1]
        result *= bend / (turned @ (turned / curvature))
    for moved, turned, bend in history:
        daxpy(moved, result, a=shares.pop() - turned @ result / bend)
    return result
