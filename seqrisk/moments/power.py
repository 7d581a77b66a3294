"""The robust tensor power method of Anandkumar, Ge, Hsu, Kakade and Telgarsky (2014)."""

import numpy as np

from seqrisk._base.types import Floats
from seqrisk.moments.whitening import Mixture, transform

_RESTARTS = 16
_ITERATIONS = 30
_TINY = 1e-12


def power_method(tensor: Floats, rank: int, rng: np.random.Generator) -> Mixture:
    """Return the mixture behind a whitened moment tensor; exact if the moments are.

    Symmetrising inverts the cross moment of two views, so the best-conditioned pair is used.
    """
    strengths = [np.linalg.svd(tensor.take(0, v), compute_uv=False)[rank - 1] for v in range(3)]
    pivot = int(np.argmax(strengths))
    tensor = np.moveaxis(tensor, pivot, 2)
    orthogonal, unwhiten = _symmetrise(tensor, rank)
    values, vectors = _eigenpairs(orthogonal, rng)
    third = unwhiten @ vectors * values  # The eigenvalues are prior ** -0.5.
    prior = 1 / np.maximum(values**2, 1)
    dual = np.linalg.pinv(third).T / prior
    factors = [tensor[:, 0, :] @ dual, tensor[0, :, :] @ dual]
    factors.insert(pivot, third)
    return Mixture(prior / prior.sum(), Mixture.from_scaled(factors).factors)


def _symmetrise(tensor: Floats, rank: int) -> tuple[Floats, Floats]:
    """Return sum_j prior[j] ** -0.5 u_j (x) u_j (x) u_j with orthonormal u_j, and a map back.

    The first two views are mapped so that their conditional means become the third view's.
    """
    left, values, right = np.linalg.svd(tensor[:, :, 0], full_matrices=False)
    inverse = right[:rank].T / np.maximum(values[:rank], _TINY) @ left[:, :rank].T
    from_first = tensor[0, :, :].T @ inverse
    from_second = tensor[:, 0, :].T @ inverse.T
    pair = from_first @ tensor[:, 0, :]
    axes, variances, _ = np.linalg.svd((pair + pair.T) / 2)
    axes, spread = axes[:, :rank], np.sqrt(np.maximum(variances[:rank], _TINY))
    whiten = (axes / spread).T
    cube = transform(tensor, [whiten @ from_first, whiten @ from_second, whiten])
    cube = (cube + cube.transpose(1, 2, 0) + cube.transpose(2, 0, 1)) / 3
    return (cube + cube.transpose(0, 2, 1)) / 2, axes * spread


def _eigenpairs(cube: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Find each eigenpair from several random starts, keep the largest, and deflate."""
    rank = len(cube)
    values, vectors = np.empty(rank), np.empty((rank, rank))
    for j in range(rank):
        starts = _iterate(cube, rng.standard_normal((rank, _RESTARTS)))
        best = np.argmax((starts * _apply(cube, starts)).sum(axis=0))
        vector = _iterate(cube, starts[:, [best]])
        values[j], vectors[:, j] = (vector * _apply(cube, vector)).sum(), vector[:, 0]
        cube = cube - values[j] * np.einsum("a,b,c->abc", *[vector[:, 0]] * 3)
    return values, vectors


def _iterate(cube: Floats, vectors: Floats) -> Floats:
    for _ in range(_ITERATIONS):
        vectors = _apply(cube, vectors)
        vectors /= np.maximum(np.linalg.norm(vectors, axis=0), _TINY)
    return vectors


def _apply(cube: Floats, vectors: Floats) -> Floats:
    """Return cube(I, u, u) for each column u."""
    return np.einsum("abr,br->ar", cube @ vectors, vectors)
