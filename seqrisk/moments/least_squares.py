"""Fit a mixture to a whitened moment tensor by least squares, from a given start."""

import numpy as np
import scipy
from scipy.special import softmax

from seqrisk._base.types import Floats
from seqrisk.moments.whitening import Mixture

_RIDGE = 1e-10
_TOLERANCE = 1e-5
_ITERATIONS = (100, 500)  # The limit for large tensors, and for small ones.
_WORK = 1e7


def alternate(tensor: Floats, start: Mixture, sweeps: int = 100) -> Mixture:
    """Alternating least squares: solve for each view's factor in turn, the others held fixed.

    It moves far and fast, but nothing in it keeps the prior positive.
    """
    factors = [factor * np.cbrt(start.prior) for factor in start.factors]
    unfolded = [np.ascontiguousarray(np.moveaxis(tensor, v, 0)) for v in range(3)]
    ridge = _RIDGE * np.eye(len(start.prior))
    for _ in range(sweeps):
        before = factors[0]
        for v in range(3):
            left, right = (factors[u] for u in range(3) if u != v)
            gram = (left.T @ left) * (right.T @ right)
            projected = np.einsum("abk,bk->ka", unfolded[v] @ right, left)
            factors[v] = np.linalg.solve(gram + ridge * (1 + gram.trace()), projected).T
        if np.abs(factors[0] - before).max() < _TOLERANCE:
            break
    return Mixture.from_scaled(factors)


def refine(tensor: Floats, start: Mixture) -> tuple[Mixture, bool]:
    """Minimise the misfit of all three orders by L-BFGS, with the prior on the simplex.

    Returns the mixture, and whether the search converged.
    """
    problem = Misfit(tensor, start)
    limit = int(np.clip(_WORK / tensor.size, *_ITERATIONS))
    options = {"maxiter": limit, "ftol": 1e-11, "gtol": 1e-7}
    found = scipy.optimize.minimize(
        problem, problem.start, jac=True, method="L-BFGS-B", options=options
    )
    return problem.mixture(found.x), found.nit < limit


class Misfit:
    """Half the squared distance to a tensor, and its gradient, as a function of a flat vector.

    The vector holds the prior's logits and the factors without their rows of ones. Each entry is
    scaled by the curvature at the start, so that rare classes converge as fast as common ones.
    """

    def __init__(self, tensor: Floats, start: Mixture) -> None:
        self._tensor = tensor
        self._cuts = np.cumsum([1, tensor.shape[0] - 1, tensor.shape[1] - 1])
        norms = [np.linalg.norm(factor, axis=0) for factor in start.factors]
        size = np.maximum(start.prior * np.prod(norms, axis=0), 0.01)
        rows = [np.tile(size / norms[v], (tensor.shape[v] - 1, 1)) for v in range(3)]
        self._scale = np.vstack([size, *rows])
        values = np.vstack([np.log(start.prior), *(factor[1:] for factor in start.factors)])
        self.start = (values * self._scale).ravel()

    def mixture(self, vector: Floats) -> Mixture:
        logits, *blocks = np.split(vector.reshape(self._scale.shape) / self._scale, self._cuts)
        ones = np.ones_like(logits)
        return Mixture(softmax(logits[0]), tuple(np.vstack([ones, block]) for block in blocks))

    def __call__(self, vector: Floats) -> tuple[float, Floats]:
        mixture = self.mixture(vector)
        prior, (first, second, third) = mixture.prior, mixture.factors
        residual = mixture.tensor() - self._tensor
        by_third = residual @ third
        pulls = [
            np.einsum("abk,bk->ak", by_third, second),
            np.einsum("abk,ak->bk", by_third, first),
            np.einsum("ack,ak->ck", residual.transpose(0, 2, 1) @ second, first),
        ]
        by_prior = (pulls[0] * first).sum(axis=0)
        gradient = np.vstack([by_prior - prior @ by_prior, *(pull[1:] for pull in pulls)]) * prior
        return float(np.square(residual).sum()) / 2, (gradient / self._scale).ravel()
