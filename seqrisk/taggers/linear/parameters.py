"""A CRF's weights theta, and anything shaped like them: feature counts, gradients, masks."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqrisk._base.ragged import pair_rows
from seqrisk._base.types import Floats, Ints
from seqrisk.chain import Chain
from seqrisk.taggers.linear.design import Design


@dataclass(frozen=True, slots=True, eq=False)
class Parameters:
    """One (A + K + 2, K) array: a row per attribute, a row per previous tag, start and end."""

    array: NDArray[Any]

    @classmethod
    def of(cls, weights: Any, transition: Any, start: Any, end: Any) -> "Parameters":
        return cls(np.vstack([weights, transition, start, end]))

    @property
    def weights(self) -> Floats:
        return self.array[: -self.array.shape[1] - 2]

    @property
    def transition(self) -> Floats:
        return self.array[-self.array.shape[1] - 2 : -2]

    @property
    def start(self) -> Floats:
        return self.array[-2]

    @property
    def end(self) -> Floats:
        return self.array[-1]

    def chain(self, design: Design, offsets: Ints) -> Chain:
        return Chain(design.scores(self.weights), self.transition, offsets, self.start, self.end)


def expected_counts(
    design: Design, offsets: Ints, marginals: Floats, pair_counts: Floats | None = None
) -> Parameters:
    """Return phi, the total of each feature under (T, K) marginals and (K, K) pair counts.

    Without pair counts, neighbouring tags are taken as independent: exact for one-hot rows.
    """
    if pair_counts is None:
        rows = pair_rows(offsets)
        pair_counts = marginals[rows - 1].T @ marginals[rows]
    first, last = marginals[offsets[:-1]], marginals[offsets[1:] - 1]
    return Parameters.of(design.totals(marginals), pair_counts, first.sum(0), last.sum(0))
