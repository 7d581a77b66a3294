"""Test that the views' scores are independent given the hidden state, as the theorem needs.

If they are, everything that the scores before a point say about those after it passes through one
of S states, so the two sides have S canonical correlations. Any further ones are dependence. The
words themselves may depend on each other as they like, provided that their scores do not.
"""

import numpy as np

from seqrisk._base.arrays import pair_rows
from seqrisk._base.types import Floats, Ints
from seqrisk.moments.statistics import with_constant
from seqrisk.moments.whitening import Whitener
from seqrisk.tensor.views import Views

_BANDS = 4  # Of the likeliest state's probability.
_PARTS = 20
_SIGNIFICANT_ERRORS = 3.0


def leak(views: Views, offsets: Ints) -> float:
    """Return the dependence as a share of the signal that identifies the states, or 0 for none."""
    signal = least_correlation(views.local, views.context)
    return excess_correlation(views.local, offsets) / max(signal, 1e-9)


def excess_correlation(local: Floats, offsets: Ints) -> float:
    """Return the norm of the canonical correlations beyond the S-th, less what chance could give.

    Each side is two tokens long, so tags that are no Markov chain show too. Unlike the third
    moment's residual, this can also refute a model with two states.

    Args:
        local: (T, S) each token's distribution over the states, from its own input.
    """
    follows = np.zeros(len(local) + 1, bool)
    follows[pair_rows(offsets)] = True
    t = 1 + np.flatnonzero(follows[:-2] & follows[1:-1] & follows[2:])
    if len(t) < _PARTS**2:
        return 0.0
    n_states, bins = local.shape[1], _binned(local)
    before = _whitened(np.hstack([bins[t - 1], local[t - 1], local[t - 2]]))
    after = _whitened(np.hstack([bins[t], local[t], local[t + 1]]))
    sides = zip(np.array_split(before, _PARTS), np.array_split(after, _PARTS), strict=True)
    parts = np.array([a.T @ b / len(a) for a, b in sides])
    left, _, right = np.linalg.svd(parts.mean(axis=0))
    beyond = (left[:, n_states:].T @ parts @ right[n_states:].T).reshape(_PARTS, -1)
    # The parts' noise is independent, so a product of two is unbiased for the squared norm.
    products = (beyond @ beyond.T)[np.triu_indices(_PARTS, 1)]
    chance = _SIGNIFICANT_ERRORS * products.std() / np.sqrt(len(products))
    return float(np.sqrt(max(products.mean() - chance, 0)))


def least_correlation(first: Floats, second: Floats) -> float:
    """Return the S-th canonical correlation of two (T, S) distributions over the states."""
    cross = _whitened(first).T @ _whitened(second) / len(first)
    return float(np.linalg.svd(cross, compute_uv=False)[-2])


def _whitened(view: Floats) -> Floats:
    extended = with_constant(view)
    return extended @ Whitener.of(extended.T @ extended).forward.T


def _binned(local: Floats) -> Floats:
    """Return one-hot rows for the likeliest state and how likely it is."""
    n_states = local.shape[1]
    sureness = (n_states * local.max(axis=1) - 1) / (n_states - 1)
    band = np.clip((_BANDS * sureness).astype(np.int64), 0, _BANDS - 1)
    return np.eye(_BANDS * n_states)[_BANDS * local.argmax(axis=1) + band]
