"""The scores of a batch of chains, checked once so that the kernels can trust them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from seqrisk._base.errors import InputError
from seqrisk._base.types import Floats, Ints


@dataclass(frozen=True, slots=True, eq=False, init=False)
class Chain:
    """S sequences of T tokens in all, over K tags. Scores are logs, and `-inf` forbids.

    p(y) is proportional to the exponential of
    start[y_1] + sum_t unary[t, y_t] + sum_t transition[y_t-1, y_t] + end[y_last].
    """

    unary: Floats  # (T, K)
    transition: Floats  # (K, K) [previous, next]
    offsets: Ints  # (S + 1,) sequence s is rows offsets[s]:offsets[s + 1]; by default, all rows
    start: Floats  # (K,) zero by default
    end: Floats  # (K,) zero by default

    def __init__(
        self,
        unary: ArrayLike,
        transition: ArrayLike,
        offsets: ArrayLike | None = None,
        start: ArrayLike | None = None,
        end: ArrayLike | None = None,
    ) -> None:
        shape = np.shape(unary)
        if len(shape) != 2 or 0 in shape:
            raise InputError(f"unary must have shape (tokens, tags) and not be empty, not {shape}.")
        n_tokens, n_tags = shape
        zeros = np.zeros(n_tags)
        checked = {
            "unary": as_scores(unary, "unary", shape),
            "transition": as_scores(transition, "transition", (n_tags, n_tags)),
            "offsets": _as_offsets([0, n_tokens] if offsets is None else offsets, n_tokens),
            "start": as_scores(zeros if start is None else start, "start", (n_tags,)),
            "end": as_scores(zeros if end is None else end, "end", (n_tags,)),
        }
        for name, array in checked.items():
            object.__setattr__(self, name, array)

    def scaled(self, factor: float) -> "Chain":
        """Return the chain with all scores times a positive factor, the inverse temperature."""
        unary, transition = factor * self.unary, factor * self.transition
        return Chain(unary, transition, self.offsets, factor * self.start, factor * self.end)


def unchecked(unary: Floats, transition: Floats, offsets: Ints, *edges: Floats) -> Chain:
    """Make a chain of arrays that are known to be sound, where even checking them is too slow."""
    chain, edges = object.__new__(Chain), edges or (np.zeros(len(transition)),) * 2
    for name, array in zip(Chain.__slots__, (unary, transition, offsets, *edges), strict=True):
        object.__setattr__(chain, name, array)
    return chain


def as_scores(values: ArrayLike, name: str, shape: tuple[int, ...]) -> Floats:
    scores = np.require(values, np.float64, ["C_CONTIGUOUS", "WRITEABLE"])
    if scores.shape != shape:
        raise InputError(
            f"{name} has shape {scores.shape} where {shape} is needed; "
            "export all scores from the same model."
        )
    if not scores.max(initial=0.0) < np.inf:
        where = np.argwhere(~(scores < np.inf))[0].tolist()
        raise InputError(
            f"{name}{where} is {scores[tuple(where)]}, but scores must be finite or -inf; "
            "check the model's weights and the features' values."
        )
    return scores


def _as_offsets(values: ArrayLike, n_tokens: int) -> Ints:
    offsets = np.asarray(values)
    well_formed = offsets.ndim == 1 and offsets.dtype.kind in "iu" and len(offsets) > 1
    if not well_formed or offsets[0] != 0 or offsets[-1] != n_tokens:
        raise InputError(f"offsets must be integers that run from 0 to the {n_tokens} tokens.")
    if (offsets[1:] <= offsets[:-1]).any():
        raise InputError("offsets must increase strictly: a sequence cannot be empty.")
    return np.array(offsets, dtype=np.int64)
