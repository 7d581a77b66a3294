"""Bayes' rule on class posteriors: change their prior, and combine independent views."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from seqrisk._base.errors import InputError
from seqrisk._base.types import Floats

_TINY = np.finfo(np.float64).tiny  # Keeps the product defined when certain views disagree.


def correct_prior(posterior: ArrayLike, old: ArrayLike, new: ArrayLike) -> Floats:
    """Return P'(y | x), proportional to P(y | x) new(y) / old(y).

    This is exact when the classes' frequencies changed and P(x | y) did not.

    Args:
        posterior: (N, K) probabilities, learned where the classes had frequencies `old`.
        old: (K,) positive frequencies or counts.
        new: the same, where the posterior is wanted.
    """
    logs = _log_posterior(posterior)
    shift = np.log(as_prior(new, logs.shape[1]) / as_prior(old, logs.shape[1]))
    return softmax(logs + shift, axis=1)


def combine_views(posteriors: Sequence[ArrayLike], prior: ArrayLike) -> Floats:
    """Return P(y | x_1..x_V), proportional to prod_v P(y | x_v) / prior(y)^(V - 1).

    This is exact when the views are independent given y.

    Args:
        posteriors: (N, K) probabilities from each view alone.
        prior: (K,) the class frequencies that each of them already includes.
    """
    logs = [_log_posterior(posterior) for posterior in posteriors]
    shapes = [view.shape for view in logs]
    if len(set(shapes)) != 1:
        raise InputError(f"the posteriors have shapes {shapes}; give one (N, K) array per view.")
    repeats = (len(logs) - 1) * np.log(as_prior(prior, shapes[0][1]))
    return softmax(sum(logs) - repeats, axis=1)


def as_prior(values: ArrayLike, n_classes: int) -> Floats:
    prior = np.asarray(values, dtype=np.float64)
    if prior.shape != (n_classes,) or not (np.isfinite(prior) & (prior > 0)).all():
        raise InputError(f"a prior must be {n_classes} positive numbers, one per class: {prior}.")
    return prior / prior.sum()


def _log_posterior(values: ArrayLike) -> Floats:
    posterior = np.asarray(values, dtype=np.float64)
    if posterior.ndim != 2 or not (np.isfinite(posterior) & (posterior >= 0)).all():
        raise InputError("a posterior must be an (N, K) array of probabilities, not of scores.")
    return np.log(np.maximum(posterior, _TINY))
