"""Class-conditional means of anything computed from one view, with the other two as the label."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from seqrisk._base.errors import InputError
from seqrisk._base.types import Floats
from seqrisk.moments.decomposition import MomentFit
from seqrisk.moments.statistics import as_views, with_constant


def stand_in(fit: MomentFit, views: Sequence[Floats], without: int) -> Floats:
    """Return (N, K) rows s with E[s | y] = onehot(y), computed without view `without`.

    s = pinv(khatri_rao(M_u, M_w)) (g_u (x) g_w) for the other views u and w, whitened. Entries
    can be negative. For any function q of the view left out, E[q s_j] = prior[j] E[q | y = j],
    so sums of `q.T @ s` over batches take the place of sums over labelled examples.
    """
    products, gram = np.ones((len(views[0]), len(fit.prior))), np.ones((len(fit.prior),) * 2)
    for v, factor in enumerate(fit.mixture.factors):
        if v != without:
            factor = factor / np.linalg.norm(factor, axis=0)
            products *= with_constant(views[v]) @ (fit.whiteners[v].forward.T @ factor)
            gram *= factor.T @ fit.mixture.factors[v]
    return products @ np.linalg.pinv(gram).T


def conditional_means(fit: MomentFit, views: Sequence[Floats], view: int, values: Any) -> Floats:
    """Return (Q, K) E[values | y = j], in O(N Q K).

    Args:
        fit: the decomposition of `views`.
        views: the three arrays (N, D_v).
        view: 0, 1 or 2, the view whose input alone determines `values`.
        values: (N, Q), dense or sparse.
    """
    if view not in range(3):
        raise InputError(f"view must be 0, 1 or 2, not {view!r}.")
    views, widths = as_views(views), [len(means) for means in fit.means]
    if [array.shape[1] for array in views] != widths:
        raise InputError(
            f"the fit is of views with {widths} columns; give those that it came from."
        )
    values = values if sparse.issparse(values) else np.asarray(values)
    if values.ndim != 2 or values.shape[0] != len(views[0]):
        raise InputError(
            f"the values have shape {values.shape}; give a matrix with one row for each of the "
            f"{len(views[0])} examples."
        )
    weights = stand_in(fit, views, without=view)
    overall = np.asarray(values.mean(axis=0)).reshape(-1, 1)
    # Centring makes the result move with the values, whatever the noise in the weights' totals.
    centred = values.T @ weights - overall * weights.sum(axis=0)
    return overall + centred / (len(weights) * np.maximum(fit.prior, 1 / len(weights)))
