"""Softmax regression that sees the labels only through the expected features, phi_bar."""

from dataclasses import dataclass

import numpy as np
import scipy

from seqrisk._base.types import Floats, Matrix

_TOLERANCE = 1e-6


@dataclass(frozen=True, slots=True, eq=False)
class SoftmaxRisk:
    """R(theta) = E[logsumexp_j theta[:, j] . (1, x - centre)] - theta . phi_bar.

    Row 0 of theta is the bias. Centring leaves the minimum alone and makes it quicker to find.
    """

    inputs: Matrix  # (N, D)
    centre: Floats  # (D,)
    phi_bar: Floats  # (D + 1, K) E[(1, x - centre) 1{y = j}]

    def __call__(self, theta: Floats) -> tuple[float, Floats]:
        """Return the risk and its (D + 1, K) gradient, in O(N D K)."""
        precision = self.inputs.dtype
        scores = np.ascontiguousarray((self.inputs @ theta[1:].astype(precision)).T, np.float64)
        scores += (theta[0] - self.centre @ theta[1:])[:, None]
        top = scores.max(axis=0)
        weights = np.exp(scores - top)
        totals = weights.sum(axis=0)
        weights /= totals * len(totals)
        mass = weights.sum(axis=1)
        expected = (weights.astype(precision) @ self.inputs).T - np.outer(self.centre, mass)
        value = np.mean(top + np.log(totals)) - np.vdot(theta, self.phi_bar)
        return float(value), np.vstack([mass, expected]) - self.phi_bar


@dataclass(frozen=True, slots=True, eq=False)
class Restrained:
    """R(theta) + pull / 2 |theta - anchor|^2 over |W| <= radius, W being theta[1:].

    The free variable U stands for W = radius sin(|U| / radius) U / |U|. That map is smooth and
    covers exactly the ball, so an unconstrained solver finds the constrained minimum.
    """

    risk: SoftmaxRisk
    anchor: Floats  # (D + 1, K)
    pull: float | Floats  # One number, or (D + 1, 1) one for each row.
    radius: float = np.inf

    def minimise(self, start: Floats, iterations: int) -> Floats:
        """Return theta after at most this many steps of L-BFGS."""
        options = {"maxiter": iterations, "ftol": _TOLERANCE, "gtol": 0}
        found = scipy.optimize.minimize(
            self, start.ravel(), jac=True, method="L-BFGS-B", options=options
        )
        theta = found.x.reshape(start.shape)
        theta[1:] *= np.sinc(np.linalg.norm(theta[1:]) / self.radius / np.pi)
        return theta

    def __call__(self, vector: Floats) -> tuple[float, Floats]:
        bias, free = np.split(vector.reshape(self.risk.phi_bar.shape), [1])
        length = max(float(np.linalg.norm(free)), 1e-12)
        shrink = np.sinc(length / self.radius / np.pi)
        theta = np.vstack([bias, shrink * free])
        value, gradient = self.risk(theta)
        force = self.pull * (theta - self.anchor)
        gradient += force
        radial = (np.cos(length / self.radius) - shrink) * np.vdot(free, gradient[1:]) / length**2
        gradient[1:] = shrink * gradient[1:] + radial * free
        return value + float(np.vdot(force, theta - self.anchor)) / 2, gradient.ravel()
