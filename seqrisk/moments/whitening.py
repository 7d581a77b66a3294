"""Coordinates in which each view is centred and uncorrelated, with unit variance.

There every moment, of any order, has a sampling variance of about 1 / N. Plain least squares on
the whitened tensor is therefore weighted least squares on the original moments, and no result
depends on the units or the offset of a view. A `Mixture` is a decomposition in these coordinates.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seqrisk._base.types import Floats

_NEGLIGIBLE = 1e-11  # A variance this small, relative to the mean square, is rounding error.
_LEAST_PRIOR = 1e-8


@dataclass(frozen=True, slots=True, eq=False)
class Whitener:
    """An affine map of one view, and its inverse. Both keep the leading 1 of g = (1, h).

    Directions in which the view never varies, such as the sum of probabilities, map to zero.
    """

    forward: Floats  # (D + 1, D + 1) z = forward @ g
    backward: Floats  # (D + 1, D + 1) g = backward @ z

    @classmethod
    def of(cls, within: Floats) -> "Whitener":
        """Build it from the sum of g g'."""
        second = within / within[0, 0]
        mean = second[1:, 0]
        size = np.sqrt(np.diag(second)[1:])
        size[size == 0] = 1
        covariance = (second[1:, 1:] - np.outer(mean, mean)) / np.outer(size, size)
        variances, axes = np.linalg.eigh(covariance)
        varies = variances > _NEGLIGIBLE
        spread = np.sqrt(np.where(varies, variances, 1))
        forward, backward = np.eye(len(second)), np.eye(len(second))
        forward[1:, 1:] = (axes * varies / spread).T / size
        forward[1:, 0] = -forward[1:, 1:] @ mean
        backward[1:, 1:] = size[:, None] * axes * varies * spread
        backward[1:, 0] = mean
        return cls(forward, backward)

    @property
    def rank(self) -> int:
        """The number of coordinates that are not always zero, the leading 1 included."""
        return int(self.forward.any(axis=1).sum())


def transform(tensor: Floats, maps: Sequence[Floats]) -> Floats:
    """Apply one matrix to each of the last three axes of `tensor`."""
    for matrix in reversed(maps):
        tensor = np.moveaxis(tensor @ matrix.T, -1, -3)
    return np.ascontiguousarray(tensor)


@dataclass(frozen=True, slots=True, eq=False)
class Mixture:
    """Stands for the tensor sum_j prior[j] A[:, j] (x) B[:, j] (x) C[:, j]."""

    prior: Floats  # (K,) on the simplex
    factors: tuple[Floats, ...]  # A, B and C, each (D_v + 1, K) with a first row of ones

    @classmethod
    def from_scaled(cls, factors: Sequence[Floats]) -> "Mixture":
        """Read the prior off columns of any scale, whose first entries multiply to it."""
        scales = [np.where(np.abs(f[0]) > _LEAST_PRIOR, f[0], 1.0) for f in factors]
        prior = np.maximum(np.prod([f[0] for f in factors], axis=0), _LEAST_PRIOR)
        columns = [f / scale for f, scale in zip(factors, scales, strict=True)]
        for factor in columns:
            factor[0] = 1
        return cls(prior / prior.sum(), tuple(columns))

    def tensor(self) -> Floats:
        first, second, third = self.factors
        return ((first * self.prior)[:, None, :] * second) @ third.T

    def error(self, tensor: Floats) -> float:
        """Return the squared distance from `tensor`."""
        return float(np.square(self.tensor() - tensor).sum())
