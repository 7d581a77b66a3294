"""L-BFGS with an L1 term (OWL-QN, Andrew and Gao 2007), which SciPy does not have."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from seqrisk._base.types import Floats

Objective: TypeAlias = Callable[[Floats], tuple[float, Floats]]
_MEMORY = 8
_LONGEST_STEP = 10.0  # In any one coordinate.


def descend(
    smooth: Objective, x: Floats, l1: float, curvature: Floats
) -> Iterator[tuple[float, Floats]]:
    """Yield ever lower (value, x) for smooth(x) + l1 |x|_1, until no step improves it.

    `smooth` gives a value and its gradient; `curvature` guesses its Hessian's diagonal.
    """
    history: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY)
    value, gradient = smooth(x)
    value += l1 * float(np.abs(x).sum())
    while True:
        yield value, x
        slope = _steepest_subgradient(x, gradient, l1) if l1 else gradient
        direction = -_inverse_hessian_times(slope, history, curvature)
        if l1:  # Stay in one orthant, where the L1 term is linear.
            orthant = np.sign(x - (x == 0) * slope)
            direction *= (x != 0) | (direction * slope < 0)
        longest = _LONGEST_STEP if history else 1.0
        for step in 0.5 ** np.arange(30) / max(1.0, np.abs(direction).max(initial=0) / longest):
            trial = x + step * direction
            if l1:
                trial *= trial * orthant > 0
            trial_value, trial_gradient = smooth(trial)
            trial_value += l1 * float(np.abs(trial).sum())
            if trial_value < value + 1e-4 * min(0.0, slope @ (trial - x)):
                break
        else:
            return
        moved, turned = trial - x, trial_gradient - gradient
        if l1:  # What happened to weights that rest at zero says nothing about the others.
            turned *= moved != 0
        if (bend := float(moved @ turned)) > 0:
            history.append((moved, turned, bend))
        x, value, gradient = trial, trial_value, trial_gradient


def _steepest_subgradient(x: Floats, gradient: Floats, l1: float) -> Floats:
    return gradient + l1 * np.sign(x) - (x == 0) * np.clip(gradient, -l1, l1)


def _inverse_hessian_times(
    vector: Floats, history: deque[tuple[Floats, Floats, float]], curvature: Floats
) -> Floats:
    result, shares = vector.copy(), []
    for moved, turned, bend in reversed(history):
        shares.append(moved @ result / bend)
        result -= shares[-1] * turned
    result /= curvature
    if history:
        _, turned, bend = history[-1]
        result *= bend / (turned @ (turned / curvature))
    for moved, turned, bend in history:
        result += (shares.pop() - turned @ result / bend) * moved
    return result
