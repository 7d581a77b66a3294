"""Moments of three views, up to the third order. They add across batches."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from seqrisk._base.errors import InputError
from seqrisk._base.types import Floats, Ints

_MAX_CLASSES = 128
_MAX_ENTRIES = (_MAX_CLASSES + 1) ** 3
_BLOCK_ENTRIES = 1 << 18  # Row-wise products are formed in blocks that stay in the cache.


@dataclass(frozen=True, slots=True, eq=False)
class Moments:
    """Sums over examples of products of g_v = (1, h_v), where view v's h_v has D_v coordinates.

    Because of the leading 1, `cross` holds every order: `cross[0, 0, 0]` is the count,
    `cross[1:, 0, 0]` the sum of h_1, `cross[1:, 1:, 0]` that of h_1 h_2', and so on.
    """

    cross: Floats  # (D_1 + 1, D_2 + 1, D_3 + 1) sum of g_1 (x) g_2 (x) g_3
    within: tuple[Floats, ...]  # Per view, (D_v + 1, D_v + 1) sum of g_v g_v'
    guess: tuple[Floats, ...] = ()  # Per view, (D_v + 1, K) sum of g_v posterior', if given

    @property
    def count(self) -> float:
        return float(self.cross[0, 0, 0])

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            self.cross + other.cross,
            tuple(a + b for a, b in zip(self.within, other.within, strict=True)),
            tuple(a + b for a, b in zip(self.guess, other.guess, strict=True)),
        )


def accumulate(views: Sequence[ArrayLike], posteriors: ArrayLike | None = None) -> Moments:
    """Return the moments of one batch, in O(N D_1 D_2 D_3).

    Args:
        views: three arrays (N, D_v), independent of each other given the unseen class.
        posteriors: (N, K) a rough guess at each example's class, such as the model's own
            probabilities. It only gives the decomposition a second starting point.
    """
    arrays = as_views(views)
    if len(arrays) != 3:
        raise InputError(
            f"moments are of three views, not {len(arrays)}; join neighbours into three groups."
        )
    check_size([view.shape[1] for view in arrays])
    extended = [with_constant(view) for view in arrays]
    guess: tuple[Floats, ...] = ()
    if posteriors is not None:
        weights = as_views([*arrays, posteriors])[-1]
        guess = tuple(view.T @ weights for view in extended)
    return Moments(_triple_product(*extended), tuple(view.T @ view for view in extended), guess)


def merge_views(scores: Sequence[ArrayLike]) -> list[Floats]:
    """Return three views from three or more of one shape, by adding up runs of neighbours.

    Disjoint groups of independent views are independent, and their scores keep the same total.
    """
    arrays = as_views(scores)
    if len({view.shape for view in arrays}) > 1:
        shapes = ", ".join(str(view.shape) for view in arrays)
        raise InputError(f"every view must score the same classes, but the shapes are {shapes}.")
    if not len(arrays[0]):
        raise InputError("the views have 0 examples.")
    groups = view_groups(len(arrays))
    return [np.sum([arrays[v] for v in np.flatnonzero(groups == g)], axis=0) for g in range(3)]


def view_groups(n_views: int) -> Ints:
    """Return (V,) which of the three merged views each view is added to."""
    return np.repeat(np.arange(3), [len(run) for run in np.array_split(np.arange(n_views), 3)])


def as_views(views: Sequence[ArrayLike]) -> list[Floats]:
    """Return at least three finite matrices with one row per example, or say what is wrong."""
    arrays = [np.asarray(view, dtype=np.float64) for view in views]
    if len(arrays) < 3:
        raise InputError(
            f"it takes at least three views to identify the classes, but there are {len(arrays)}."
        )
    for v, view in enumerate(arrays):
        if view.ndim != 2 or view.shape[1] == 0 or len(view) != len(arrays[0]):
            raise InputError(
                f"view {v} has shape {view.shape}; give each view as a matrix with one row per "
                "example, and the same examples in each."
            )
        if not np.isfinite(view).all():
            raise InputError(f"view {v} holds NaN or infinite values; clip or remove them.")
    return arrays


def check_size(dimensions: Sequence[int]) -> None:
    """Refuse views whose third moment would be too large to hold or to decompose."""
    if prod(d + 1 for d in dimensions) > _MAX_ENTRIES:
        raise InputError(
            f"too many classes or coordinates: the third moment would have "
            f"{' x '.join(map(str, dimensions))} entries, and the limit is {_MAX_CLASSES} cubed. "
            "Merge rare classes, or project the views onto fewer coordinates."
        )


def with_constant(view: Floats) -> Floats:
    """Return (N, D + 1) the rows (1, h)."""
    return np.column_stack([np.ones(len(view)), view])


def _triple_product(first: Floats, second: Floats, third: Floats) -> Floats:
    """Return (A, B, C) the sum over rows n of first[n] (x) second[n] (x) third[n]."""
    width = second.shape[1] * third.shape[1]
    total = np.zeros((first.shape[1], width))
    step = max(_BLOCK_ENTRIES // width, 64)
    for start in range(0, len(first), step):
        rows = slice(start, start + step)
        pairs = np.einsum("nb,nc->nbc", second[rows], third[rows])
        total += first[rows].T @ pairs.reshape(-1, width)
    return total.reshape(first.shape[1], second.shape[1], third.shape[1])
