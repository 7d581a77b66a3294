"""The parameters of a three-view mixture in whitened coordinates, as the solvers pass them on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seqrisk._base.types import Floats

_LEAST_PRIOR = 1e-8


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
