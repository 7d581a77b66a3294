"""Turn a model's scores into the views that decompose best: each view's own class posterior.

Any function of a view may be decomposed, but the error grows as the views say less about the
class. On new data a model's scores are offset and badly scaled, and their softmax hides whole
classes. So a rough decomposition comes first, and teaches each view to read its own scores.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from seqrisk._base.types import Floats, Ints
from seqrisk.moments._softmax import Restrained, SoftmaxRisk
from seqrisk.moments.decomposition import decompose, stand_in
from seqrisk.moments.statistics import accumulate, check_size, merge_views, with_constant
from seqrisk.moments.whitening import Whitener

_INVERSE_TEMPERATURE = 2.0
_RIDGE = 1e-3
_ITERATIONS = 15
_MAX_ROWS = 20_000  # Enough to fit the 2 K^2 weights of a view.


def standardised_views(scores: Sequence[Floats]) -> list[Floats]:
    """Return each view's softmax, after removing each class's offset and scale."""
    return [softmax(_INVERSE_TEMPERATURE * _standardise(view), axis=1) for view in scores]


def calibrated_views(
    scores: Sequence[ArrayLike], *, rng: np.random.Generator | None = None
) -> list[Floats]:
    """Return three (N, K) estimates of P(class | view), for classes in no particular order.

    Args:
        scores: three or more arrays (N, K). More than three are added up in runs of neighbours.
        rng: for the power method's restarts.
    """
    merged = merge_views(scores)
    n_examples, n_classes = merged[0].shape
    check_size([n_classes] * 3)
    rough = standardised_views(merged)
    fit = decompose(accumulate(rough, np.mean(rough, axis=0)), n_classes, rng=rng)
    rows = np.random.default_rng(0).permutation(n_examples)[:_MAX_ROWS]
    sample = [view[rows] for view in rough]
    return [
        _posterior(
            np.hstack([_standardise(merged[v]), rough[v]]),
            rows,
            balanced(stand_in(fit, sample, without=v), fit.prior),
        )
        for v in range(3)
    ]


def balanced(weights: Floats, prior: Floats) -> Floats:
    """Make stand-ins for one-hot labels sum to 1 in each row, and average to the prior.

    Both hold in expectation already. If they hold exactly, an estimated loss ignores what the
    true one ignores, such as a number added to all of an example's scores.
    """
    weights = weights + (1 - weights.sum(axis=1, keepdims=True)) * prior
    return weights - weights.mean(axis=0) + prior


def _standardise(scores: Floats) -> Floats:
    centred = scores - scores.mean(axis=1, keepdims=True)
    centred -= centred.mean(axis=0)
    return centred / np.maximum(centred.std(axis=0), 1e-9)


def _posterior(inputs: Floats, rows: Ints, targets: Floats) -> Floats:
    """Fit softmax regression to the targets of these rows, and apply it to all rows."""
    inputs = with_constant(inputs)
    white = inputs @ Whitener.of(inputs.T @ inputs).forward.T
    phi_bar = white[rows].T @ targets / len(rows)
    risk = SoftmaxRisk(white[rows, 1:], np.zeros(len(phi_bar) - 1), phi_bar)
    problem = Restrained(risk, np.zeros_like(phi_bar), _RIDGE)
    return softmax(white @ problem.minimise(phi_bar * targets.shape[1], _ITERATIONS), axis=1)
