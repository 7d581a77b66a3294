"""Fit a CRF by minimising  sum log Z(theta) - theta . phi_bar + l1 |theta|_1 + l2 |theta - init|^2.

With phi_bar counted from labels this is CRFsuite's objective. Adaptation estimates it instead.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from seqrisk._base import progress
from seqrisk._base.arrays import offsets_from, token_rows
from seqrisk._base.kernel import kernel
from seqrisk._base.parallel import shared_out
from seqrisk._base.types import Floats, Ints
from seqrisk.chain.inference import MANY_TAGS, Expecter
from seqrisk.taggers.linear.design import Design
from seqrisk.taggers.linear.lbfgs import Iterate, minimise
from seqrisk.taggers.linear.parameters import Parameters, expected_counts

_BLOCK_TOKENS = 12_000
_PERIOD, _TOLERANCE = 5, 1e-4  # Stop once so many steps together gain less than this share.


@dataclass(frozen=True, slots=True, eq=False)
class Sentences:
    """Sentences whose log Z enters the objective, each `weight` times."""

    design: Design
    offsets: Ints
    weight: float = 1.0


def _has_stalled(values: Sequence[float], iterate: Iterate) -> bool:
    earlier = values[-1 - _PERIOD] if len(values) > _PERIOD else np.inf
    return earlier - iterate.value < _TOLERANCE * abs(iterate.value)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()  # Finding the libraries anew would take longer than a small fit.


class Problem:
    """The objective, as a function of the vector of free parameters.

    Args:
        parts: the text; a design made before more attributes were added may be narrower.
        phi_bar: feature totals over all the parts, weighted as they are.
        init: where to start, and what the L2 term pulls towards.
        free: true for each parameter that may move. Those at -inf never do.
    """

    def __init__(
        self,
        parts: Sequence[Sentences],
        phi_bar: Parameters,
        init: Parameters,
        free: Parameters,
        *,
        l1: float = 0.0,
        l2: float = 1.0,
    ) -> None:
        self._init, self._l1, self._l2 = init, l1, l2
        self._free = free.array.astype(bool) & np.isfinite(init.array)
        self._phi_bar, self.initial = phi_bar.array[self._free], init.array[self._free]
        position = np.full(self._free.shape, -1, np.int32)
        position[self._free] = np.arange(len(self.initial))
        self._blocks: list[Any] = [
            block for part in parts for block in _blocks(part, init, position)
        ]

    def smooth(self, x: Floats, threads: int = 1) -> tuple[float, Floats]:
        """Return the objective without its L1 term, and the gradient."""
        change = x - self.initial
        value = self._l2 * float(change @ change) - float(x @ self._phi_bar)
        gradient = 2 * self._l2 * change - self._phi_bar
        terms = shared_out(lambda block: block.log_partition(x), self._blocks, threads)
        for block, (log_z, expected) in zip(self._blocks, terms, strict=True):
            weight = float(block.sentences.weight)
            value += weight * log_z
            _add(expected, weight, gradient, block.positions)
        return value, gradient

    def solve(
        self,
        iterations: int = 100,
        threads: int = 1,
        is_done: Callable[[Sequence[float], Iterate], bool] = _has_stalled,
        memory: int = 8,
        max_trials: int = 30,
    ) -> Parameters:
        """Minimise by L-BFGS, for at most so many steps, or with 0 for any number.

        Args:
            is_done: is given the objective's values so far, and the latest iterate.
        """
        smooth, values = partial(self.smooth, threads=threads), []
        with (
            _blas().limit(limits=1),  # Results then do not depend on the number of cores.
            progress.task("Training", iterations + 1 if iterations else None) as advance,
        ):
            path = minimise(smooth, self.initial, self._l1, self._diagonal(), memory, max_trials)
            for iterate in islice(path, iterations + 1 if iterations else None):
                advance(1)
                values.append(iterate.value)
                if is_done(values, iterate):
                    break
        return self.parameters(iterate.x)

    def parameters(self, x: Floats) -> Parameters:
        array = self._init.array.copy()
        array[self._free] = x
        return Parameters(array)

    def _diagonal(self) -> Floats:
        """Guess the Hessian's diagonal, so that rare and common features learn at one pace."""
        squares = np.zeros_like(self.initial)
        for block in self._blocks:
            squares[block.positions] += block.squares()
        return 2 * self._l2 + 1e-3 + 0.1 * (squares * (np.abs(self._phi_bar) + 1)) ** 0.375


@dataclass(frozen=True, slots=True, eq=False)
class _Block:
    """Sentences of similar length, with only the parameters that they touch."""

    sentences: Sentences
    transposed: Design  # With a row of zeros for each parameter row after the attributes'.
    init: Floats  # The rows of the init's array that are used here. The free cells are scratch.
    cells: Ints  # Flat indices of the free ones,
    positions: Ints  # and where those are in the free vector.
    expect: Expecter
    has_edges: bool  # Whether any start or end score is free.

    def log_partition(self, x: Floats) -> tuple[float, Floats]:
        """Return the sum of log Z, and its gradient in the free cells."""
        design, offsets = self.sentences.design, self.sentences.offsets
        _put(x, self.positions, self.init.ravel(), self.cells)
        theta = Parameters(self.init)
        found = self.expect(design.scores(theta.weights), theta.links)
        counts = Parameters(self.transposed.scores(found.marginals))
        counts.transition[:] = found.pair_counts
        if self.has_edges:
            counts.start[:] = found.marginals.take(offsets[:-1], axis=0).sum(axis=0)
            counts.end[:] = found.marginals.take(offsets[1:] - 1, axis=0).sum(axis=0)
        return found.log_partition.sum(), counts.array.take(self.cells)

    def squares(self) -> Floats:
        offsets, n_tags = self.sentences.offsets, self.init.shape[1]
        uniform = np.full((offsets[-1], n_tags), 1 / n_tags)
        counts = expected_counts(self.sentences.design.squared(), offsets, uniform)
        return self.sentences.weight * counts.array.ravel()[self.cells]


def by_length(part: Sentences, tokens: int) -> Iterator[tuple[Sentences, Ints]]:
    """Yield about so many tokens of like sentences at a time, and the attributes that they use."""
    lengths = np.diff(part.offsets)
    order = np.argsort(lengths, kind="stable")
    n_blocks = -(-part.offsets[-1] // min(tokens, _BLOCK_TOKENS))
    n_blocks += n_blocks % 2 * (n_blocks > 1)  # So that two threads finish together.
    share = (np.cumsum(lengths[order]) - 1) * n_blocks // part.offsets[-1]
    for chosen in np.split(order, np.flatnonzero(np.diff(share)) + 1):
        design, attributes = part.design.compact(token_rows(part.offsets, chosen))
        yield Sentences(design, offsets_from(lengths[chosen]), part.weight), attributes


def _blocks(part: Sentences, init: Parameters, position: Ints) -> Iterator[_Block]:
    is_free = Parameters(position).links >= 0
    listed, has_edges = is_free[:-2] | (init.transition != 0), bool(is_free[-2:].any())
    for sentences, attributes in by_length(part, _BLOCK_TOKENS):
        rows = np.append(attributes, np.arange(len(init.weights), len(init.array)))
        positions = position[rows].ravel()
        cells = np.flatnonzero(positions >= 0)
        places = np.array(init.array[rows], order="C"), cells, positions[cells].astype(np.intp)
        expect = Expecter(sentences.offsets, listed)
        yield _Block(sentences, sentences.design.transposed(len(rows)), *places, expect, has_edges)


@kernel
def _put(source: Floats, sources: Ints, target: Floats, targets: Ints) -> None:
    for i in range(len(sources)):
        target[np.uint64(targets[i])] = source[np.uint64(sources[i])]


@kernel
def _add(source: Floats, factor: float, target: Floats, targets: Ints) -> None:
    for i in range(len(source)):
        target[np.uint64(targets[i])] += factor * source[i]


def free_parameters(
    supported: Parameters,
    *,
    all_states: bool = False,
    all_transitions: bool | None = None,
    edges: bool = False,
) -> Parameters:
    """Return which parameters are learned: as in CRFsuite, those that the text gives support for.

    Args:
        supported: true for those.
        all_states: every attribute has a weight for every tag.
        all_transitions: every pair of tags has one. By default it does, unless there are many tags.
        edges: start and end scores are learned, which a CRFsuite file cannot hold.
    """
    free = Parameters(supported.array.astype(bool))
    free.weights[:] += all_states
    free.transition[:] += (
        len(free.start) <= MANY_TAGS if all_transitions is None else all_transitions
    )
    free.start[:] = free.end[:] = edges
    return free
