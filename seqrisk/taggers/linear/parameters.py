"""A CRF's weights theta, and anything shaped like them: feature counts, gradients, masks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from seqrisk._base.arrays import pair_rows, sequence_of
from seqrisk._base.types import Floats, Ints
from seqrisk.chain import Chain
from seqrisk.chain.inference import MANY_TAGS
from seqrisk.taggers.linear.design import Design

_BLOCK_ROWS = 256
_CSR = ("data", "indices", "indptr")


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
    def links(self) -> Floats:
        """(K + 2, K) all rows but the attributes'."""
        return self.array[-self.array.shape[1] - 2 :]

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
        return linked(design.scores(self.weights), self.links, offsets)

    def blocks(self) -> Iterator[Floats]:
        yield self.array


@dataclass(frozen=True, slots=True, eq=False)
class SparseParameters:
    """Among many tags, an attribute has weights for few. This form serves to tag and to store."""

    weights: Any  # (A, K) CSR
    links: Floats

    def blocks(self) -> Iterator[Floats]:
        """Yield the rows of the dense array, some at a time."""
        for start in range(0, self.weights.shape[0], _BLOCK_ROWS):
            rows = self.weights[start : start + _BLOCK_ROWS]
            block = np.zeros(rows.shape)
            block[sequence_of(rows.indptr), rows.indices] = rows.data
            yield block
        yield self.links


def linked(unary: Floats, links: Floats, offsets: Ints) -> Chain:
    return Chain(unary, links[:-2], offsets, links[-2], links[-1])


def compact(parameters: Parameters | SparseParameters) -> Parameters | SparseParameters:
    """Return the sparse form if there are many tags, and most weights are 0."""
    if isinstance(parameters, SparseParameters) or len(parameters.start) <= MANY_TAGS:
        return parameters
    weights = np.asarray(parameters.weights, np.float64)
    is_set = weights.view(np.int64) != 0  # Even -0.0 is kept, so that the fingerprint is.
    if 4 * np.count_nonzero(is_set) > is_set.size:
        return parameters
    at = np.divmod(np.flatnonzero(is_set), weights.shape[1])
    return SparseParameters(csr_array((weights[at], at), weights.shape), parameters.links.copy())


def to_arrays(parameters: Parameters | SparseParameters) -> dict[str, Any]:
    """Return the arrays of a model file."""
    if isinstance(stored := compact(parameters), Parameters):
        return {"parameters": stored.array}
    parts = {name: getattr(stored.weights, name) for name in _CSR}
    return {"links": stored.links, **{f"weights.{name}": part for name, part in parts.items()}}


def from_arrays(arrays: Mapping[str, Any], shape: tuple[int, int]) -> Parameters | SparseParameters:
    """Open what `to_arrays` returned, for weights of this shape."""
    if "parameters" in arrays:
        return compact(Parameters(arrays["parameters"].astype(np.float64, copy=False)))
    weights = csr_array(tuple(arrays[f"weights.{name}"] for name in _CSR), shape, np.float64)
    weights.check_format(full_check=True)
    return SparseParameters(weights, arrays["links"].astype(np.float64))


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
