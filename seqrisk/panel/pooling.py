"""The logarithmic opinion pool, p(k) = softmax_k(sum_m w_m log p_m(k)), and its weights."""

from collections.abc import Sequence

import numpy as np

from seqrisk._base.softmax import softmax
from seqrisk._base.types import AnyFloats, Floats, Ints
from seqrisk.taggers.protocol import Tagging

_ZERO = 1e-9
_PRIOR_TOKENS = 10.0  # The pull towards equal weights, which therefore prevail on a tiny text.
_NEWTON_STEPS = 30
_CELLS = 1 << 16  # Of each member, taken at once: they then stay in the cache.


def distribution(tagging: Tagging, own: Sequence[str], tags: Sequence[str]) -> Floats:
    """Return (T, len(tags)) a tagger's probabilities; one-hot rows if it gives none."""
    given = tagging.probabilities
    if given is None:
        given = np.eye(len(own))[tagging.best]
    return in_order(given, own, tags)


def in_order(columns: AnyFloats, own: Sequence[str], tags: Sequence[str]) -> AnyFloats:
    """Return (N, len(tags)) the columns of `own` rearranged, with zeros for other tags."""
    if tuple(own) == tuple(tags):
        return columns
    column = {tag: k for k, tag in enumerate(own)}
    if not own:
        return np.zeros((len(columns), len(tags)), columns.dtype)
    arranged = columns.take([column.get(tag, 0) for tag in tags], axis=1)
    arranged *= [tag in column for tag in tags]
    return arranged


def logs(probabilities: AnyFloats, floor: float = _ZERO) -> AnyFloats:
    """Return log(p + floor). With the weight w, a member moves no log odds by over -w log floor."""
    raised = probabilities + floor
    return np.log(raised, out=raised)


def pool(members: Sequence[AnyFloats], weights: Sequence[float]) -> AnyFloats:
    """Return (T, K) the posterior, from each member's (T, K) `logs`."""
    scores = weights[0] * members[0]
    for weight, member in zip(weights[1:], members[1:], strict=True):
        scores += weight * member
    return softmax(scores)


def equal_weights(n_members: int) -> tuple[float, ...]:
    """Return the weights of the geometric mean."""
    return (1 / n_members,) * n_members


def fit_weights(members: Sequence[Floats], gold: Ints) -> tuple[float, ...]:
    """Return the weights, none negative, under which (T,) tags are likeliest: stacking.

    For one member this is temperature scaling. Tokens whose tag is no column are left out.
    """
    known = np.flatnonzero((gold >= 0) & (gold < members[0].shape[1]))
    observed = np.array([member[known, gold[known]].sum() for member in members])
    parts = np.array_split(known, 1 + members[0].size // _CELLS)
    prior = np.array(equal_weights(len(members)))
    weights, pull = prior / 2, _PRIOR_TOKENS * np.eye(len(members))  # Newton is safe from below.
    for _ in range(_NEWTON_STEPS):
        curvature, slope = pull.copy(), observed - pull @ (weights - prior)
        for rows in parts:
            stacked = np.array([member[rows] for member in members])
            weighted = stacked * pool(list(stacked), weights.tolist())
            means = weighted.sum(axis=2)
            curvature += np.tensordot(weighted, stacked, ((1, 2), (1, 2))) - means @ means.T
            slope -= means.sum(axis=1)
        free = (weights > 0) | (slope > 0)
        step = np.linalg.solve(curvature[np.ix_(free, free)], slope[free])
        weights[free] = np.maximum(weights[free] + step, 0)
        if np.abs(step).max(initial=0) < 1e-4:
            break
    return tuple(weights.tolist())
