"""The logarithmic opinion pool, p(k) = softmax_k(sum_m w_m log p_m(k)), and its weights."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seqrisk._base.arrays import softmax
from seqrisk._base.types import AnyFloats, Floats, Ints
from seqrisk.corpus.schemes import is_entity_tagset, roles, scheme_of
from seqrisk.estimation.confidences import Confidences, Coverage, Output
from seqrisk.taggers.protocol import Tagging, is_bare, reorder_columns

_ZERO = 1e-9
_PRIOR_TOKENS = 10.0  # The pull towards equal weights, which therefore prevail on a tiny text.
_NEWTON_STEPS = 30
_CELLS = 1 << 16  # Of each member, taken at once: they then stay in the cache.
# A tagger's certainty counts as odds of at most 100 to 1, and a bare tag as 3 to 1.
_FLOOR, _BARE_FLOOR = 0.01, 0.5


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
    weights, pull = prior / 2, _PRIOR_TOKENS * np.eye(len(members))
    longest, last = 1.0, np.zeros(len(members))  # Among many tags, Newton's steps overshoot.
    for _ in range(_NEWTON_STEPS):
        curvature, slope = pull.copy(), observed - pull @ (weights - prior)
        for rows in parts:
            stacked = np.array([member[rows] for member in members])
            weighted = stacked * pool(list(stacked), weights.tolist())
            means = weighted.sum(axis=2)
            curvature += np.tensordot(weighted, stacked, ((1, 2), (1, 2))) - means @ means.T
            slope -= means.sum(axis=1)
        free = (weights > 0) | (slope > 0)
        step = np.zeros(len(members))
        step[free] = np.linalg.solve(curvature[np.ix_(free, free)], slope[free])
        longest /= 2 if step @ last < 0 else 1
        last = step * longest / max(np.abs(step).max(), longest)
        weights = np.maximum(weights + last, 0)
        if np.abs(step).max(initial=0) < 1e-4:
            break
    return tuple(weights.tolist())


class Opinion(NamedTuple):
    probabilities: Floats  # (T, K)
    floor: float  # Added to each, so that the tagger cannot silence the others in a pool.

    @classmethod
    def of(cls, tagging: Tagging, output: Output) -> "Opinion":
        """Return it over the output's tags, of which the tagger's own come first."""
        n_tags = len(output.tags)
        if (given := tagging.probabilities) is not None:
            return cls(reorder_columns(given, output.tags[: given.shape[1]], output.tags), _FLOOR)
        chosen = np.eye(n_tags)[output.best]
        if is_bare(tagging):
            return cls(chosen, _BARE_FLOOR)
        right = Confidences.own(tagging, output).tokens[:, None]
        return cls(right * chosen + (1 - right) * (1 - chosen) / max(n_tags - 1, 1), _FLOOR)

    def logs(self) -> Floats:
        return logs(self.probabilities, self.floor)


def translated(given: Floats, own: Sequence[str], tags: Sequence[str], offsets: Ints) -> Floats:
    """Return (T, len(tags)) how well each tag goes with (T, len(own)) a tagger's probabilities.

    Entity tags may be in another scheme. A type that only the tagger has counts as O, and one
    that it lacks goes with its O: it cannot tell the two apart.
    """
    if not (is_entity_tagset(own) and is_entity_tagset(tags)):
        return reorder_columns(given, own, tags)
    coverage, role, scheme = Coverage.of(own, given, offsets), roles(tags), scheme_of(tags)
    theirs, ours = ([type.casefold() for type in types] for types in (coverage.types, role.types))
    inside, starts = (reorder_columns(c, theirs, ours) for c in (coverage.inside, coverage.starts))
    ends = inside - np.roll(inside - starts, -1, axis=0)  # Nothing runs on into a sentence.
    opens, closes = (np.clip(part / (inside + 1e-9), 0, 1) for part in (starts, ends))
    if scheme == "iob1":  # It marks only a start that follows an entity of the same type.
        opens *= np.roll(inside, 1, axis=0)
        opens[offsets[:-1]] = 0
    type = role.type[:-1]
    found = inside[:, type] * np.where(role.opens[:-1], opens[:, type], 1 - opens[:, type])
    if scheme in ("bioes", "bilou"):
        found *= np.where(role.closes[:-1], closes[:, type], 1 - closes[:, type])
    is_known = (type >= 0) & np.isin(ours, theirs)[type]
    return np.where(is_known, found, np.maximum(1 - inside.sum(axis=1, keepdims=True), 0))
