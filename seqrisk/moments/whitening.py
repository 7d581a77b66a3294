"""Coordinates in which each view is centred and uncorrelated, with unit variance.

There every moment, of any order, has a sampling variance of about 1 / N. Plain least squares on
the whitened tensor is therefore weighted least squares on the original moments, and no result
depends on the units or the offset of a view.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seqrisk._base.types import Floats

_NEGLIGIBLE = 1e-11  # A variance this small, relative to the mean square, is rounding error.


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
