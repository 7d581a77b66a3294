"""Gaussian views with planted parameters, independent given a hidden class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.types import Floats, Ints

__all__ = ["PlantedViews", "planted_views"]

_NUISANCE_DIRECTIONS = 3


@dataclass(frozen=True, slots=True, eq=False)
class PlantedViews:
    """Draw a subclass z, then each view as means[v, z] + noise; the label is labels[z]."""

    prior: Floats  # (Z,)
    labels: Ints  # (Z,)
    means: Floats  # (V, Z, D)
    nuisance: Floats  # (V, R, D) directions of further noise, on top of unit spherical noise

    @property
    def columns(self) -> list[slice]:
        """Each view's columns, once the views are joined by `np.hstack`."""
        n_views, _, width = self.means.shape
        return [slice(v * width, (v + 1) * width) for v in range(n_views)]

    def sample(self, size: int, rng: np.random.Generator) -> tuple[list[Floats], Ints]:
        """Return each view's (size, D) inputs, and the labels."""
        hidden = rng.choice(len(self.prior), size, p=self.prior)
        views = [
            means[hidden]
            + rng.standard_normal((size, means.shape[1]))
            + rng.standard_normal((size, len(directions))) @ directions
            for means, directions in zip(self.means, self.nuisance, strict=True)
        ]
        return views, self.labels[hidden]

    def shifted(self, distance: float, rng: np.random.Generator) -> "PlantedViews":
        """Return a new domain, in which every mean has moved this far in its own direction."""
        return replace(self, means=self.means + distance * _directions(self.means.shape, rng))

    def scores(self, views: Sequence[Floats]) -> list[Floats]:
        """Return each view's (N, K) scores from this domain's nearest-class-mean classifier."""
        members = np.eye(self.labels.max() + 1)[self.labels].T * self.prior
        centres = members / members.sum(axis=1, keepdims=True) @ self.means
        pairs = zip(views, centres, strict=True)
        return [view @ centre.T - np.square(centre).sum(axis=1) / 2 for view, centre in pairs]


def planted_views(
    n_classes: int,
    rng: np.random.Generator,
    *,
    n_views: int = 3,
    width: int = 10,
    distance: float = 2.0,
    subclasses: int = 1,
    nuisance: float = 0.0,
) -> PlantedViews:
    """Return a random domain whose most frequent class is about twice as common as its rarest.

    Args:
        n_classes: K.
        rng: for the parameters.
        n_views: V.
        width: each view's columns, D; at least K times `subclasses`.
        distance: between any two subclasses' means in one view, in standard deviations.
        subclasses: of each class. With more than one, the views depend on each other given y.
        nuisance: the size of further noise in three directions per view, like a topic or a style.
    """
    n_hidden = n_classes * subclasses
    if not 0 < n_hidden <= width:
        raise InputError(f"{n_hidden} subclasses do not fit in width {width}; widen the views.")
    axes = np.linalg.qr(rng.standard_normal((n_views, width, n_hidden))).Q.transpose(0, 2, 1)
    weights = np.linspace(2, 1, n_hidden)
    return PlantedViews(
        prior=weights / weights.sum(),
        labels=np.arange(n_hidden) // subclasses,
        means=axes * distance / np.sqrt(2),
        nuisance=nuisance * _directions((n_views, _NUISANCE_DIRECTIONS, width), rng),
    )


def _directions(shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    vectors = rng.standard_normal(shape)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
