"""Decompose the sums, solve, and do both again on resampled groups of sentences."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from seqrisk._base.errors import InputError
from seqrisk._base.types import Floats
from seqrisk.chain import Chain
from seqrisk.estimation.tensor.solution import Solution, solve
from seqrisk.estimation.tensor.statistics import GROUPS, Sums
from seqrisk.moments.decomposition import MomentFit, decompose
from seqrisk.moments.least_squares import alternate
from seqrisk.moments.whitening import transform

_LEAST_PER_TAG = 10
_SWEEPS = 30


@dataclass(frozen=True, slots=True, eq=False)
class Replicate:
    """The estimate from one resample, and how far its residual is from the original's."""

    solution: Solution
    noise: float  # Squared.


@dataclass(frozen=True, slots=True, eq=False)
class Analysis:
    """The estimate from the whole text, and the bootstrap around it."""

    sums: Sums
    fit: MomentFit
    solution: Solution
    replicates: tuple[Replicate, ...]
    groups: int  # How many hold any text.
    error: float  # The squared residual of the whitened third moment.

    @property
    def tokens(self) -> int:
        return round(self.sums.predicted.sum())

    @property
    def dependence_ratio(self) -> float:
        """The squared residual over what sampling alone would leave: about 1 if the model holds."""
        return self.error / (float(np.mean([r.noise for r in self.replicates])) + 1e-9)

    @property
    def dependence_p_value(self) -> float:
        """The chance of so high a ratio, by a chi-square with the replicates' mean and variance."""
        noise = np.array([replicate.noise for replicate in self.replicates]) + 1e-9
        freedom = 2 * noise.mean() ** 2 / (noise.var() + 1e-18)
        return float(chdtrc(freedom, freedom * self.dependence_ratio))

    @property
    def excess_residual(self) -> float:
        """`fit.residual` with the part due to sampling taken out."""
        return self.fit.residual * float(np.sqrt(1 - 1 / max(self.dependence_ratio, 1)))

    @property
    def renamed(self) -> float:
        """The share of replicates that match the classes to the tags differently."""
        named = self.solution.labels
        return float(np.mean([any(r.solution.labels != named) for r in self.replicates]))


def analyse(grouped: Sums, model: Chain, resamples: int, rng: np.random.Generator) -> Analysis:
    sums, n_tags = grouped.weighted(np.ones(GROUPS)), len(model.transition)
    _check_enough(sums, n_tags)
    fit = decompose(sums.moments, len(sums.context), rng=rng)
    solution = solve(sums, fit.means[1], model)
    whiten, start = [whitener.forward for whitener in fit.whiteners], fit.mixture

    def refit(resample: Sums) -> tuple[Floats, Floats]:
        """Return the local means and the residual; starting from `fit` keeps the classes' order."""
        tensor = transform(resample.cross / max(resample.moments.count, 1), whiten)
        mixture = alternate(tensor, start, _SWEEPS)
        return (fit.whiteners[1].backward @ mixture.factors[1])[1:], tensor - mixture.tensor()

    residual, filled = refit(sums)[1], grouped.pieces > 0
    replicates = []
    for _ in range(resamples):
        drawn = rng.multinomial(filled.sum(), filled / filled.sum())
        resample = grouped.weighted(drawn.astype(np.float64))
        means, left = refit(resample)
        noise = float(np.square(left - residual).sum())
        replicates.append(Replicate(solve(resample, means, model), noise))
    error = float(np.square(residual).sum())
    return Analysis(sums, fit, solution, tuple(replicates), int(filled.sum()), error)


def _check_enough(sums: Sums, n_tags: int) -> None:
    if sums.moments.count < _LEAST_PER_TAG * n_tags:
        raise InputError(
            f"the tensor method learns from tokens with a neighbour on each side, and this text "
            f"has {sums.moments.count:,.0f}. For {n_tags} tags it cannot start with fewer than "
            f"{_LEAST_PER_TAG * n_tags:,}, and needs thousands per tag to be precise. "
            "Give more or longer sentences, or use another method."
        )
