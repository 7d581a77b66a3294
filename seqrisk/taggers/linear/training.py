"""Fit a CRF by minimising  sum log Z(theta) - theta . phi_bar + l1 |theta|_1 + l2 |theta - seed|^2.

With phi_bar counted from labels this is CRFsuite's objective. Adaptation estimates it instead.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from seqrisk._base import progress
from seqrisk._base.arrays import offsets_from, pair_rows, token_rows
from seqrisk._base.errors import InputError
from seqrisk._base.kernel import kernel
from seqrisk._base.parallel import shared_out
from seqrisk._base.types import Floats, Ints
from seqrisk.chain.inference import MANY_TAGS, Expecter
from seqrisk.corpus.corpus import Corpus
from seqrisk.taggers.linear import crfsuite_file
from seqrisk.taggers.linear.design import Design
from seqrisk.taggers.linear.lbfgs import Point, descend
from seqrisk.taggers.linear.parameters import Parameters, expected_counts

_BLOCK_TOKENS = 12_000
_PATIENCE = 5  # Stop once this many steps together have gained less than the tolerance.


@dataclass(frozen=True, slots=True, eq=False)
class Sentences:
    """Sentences whose log Z enters the objective, each `weight` times."""

    design: Design
    offsets: Ints
    weight: float = 1.0


class Problem:
    """The objective, as a function of the vector of free parameters.

    Args:
        parts: the text; a design made before more attributes were added may be narrower.
        phi_bar: feature totals over all the parts, weighted as they are.
        seed: where to start, and what the L2 term pulls towards.
        free: true for each parameter that may move. Those at -inf never do.
    """

    def __init__(
        self,
        parts: Sequence[Sentences],
        phi_bar: Parameters,
        seed: Parameters,
        free: Parameters,
        *,
        l1: float = 0.0,
        l2: float = 1.0,
    ) -> None:
        self._seed, self._l1, self._l2 = seed, l1, l2
        self._free = free.array.astype(bool) & np.isfinite(seed.array)
        self._phi_bar, self.initial = phi_bar.array[self._free], seed.array[self._free]
        position = np.full(self._free.shape, -1, np.int32)
        position[self._free] = np.arange(len(self.initial))
        self._blocks = [block for part in parts for block in _blocks(part, seed, position)]

    def smooth(self, x: Floats, threads: int = 1) -> tuple[float, Floats]:
        """Return the objective without its L1 term, and the gradient."""
        pull = x - self.initial
        value = self._l2 * float(pull @ pull) - float(x @ self._phi_bar)
        gradient = 2 * self._l2 * pull - self._phi_bar
        terms = shared_out(lambda block: block.log_partition(x), self._blocks, threads)
        for block, (log_z, expected) in zip(self._blocks, terms, strict=True):
            weight = float(block.sentences.weight)
            value += weight * log_z
            _add(expected, weight, gradient, block.positions)
        return value, gradient

    def solve(self, iterations: int = 100, tolerance: float = 1e-4, threads: int = 1) -> Parameters:
        """Minimise, until `iterations` steps are done or the relative gain is under `tolerance`."""
        recent: deque[float] = deque([np.inf], maxlen=_PATIENCE + 1)
        with (
            threadpool_limits(1),  # Results then do not depend on the number of cores.
            progress.task("Training", iterations + 1) as advance,
        ):
            for point in islice(self.path(threads), iterations + 1):
                advance(1)
                recent.append(point.value)
                if recent[0] - point.value < tolerance * abs(point.value):
                    break
        return self.parameters(point.x)

    def path(self, threads: int = 1, memory: int = 8, max_trials: int = 30) -> Iterator[Point]:
        """Yield the seed and then each step of L-BFGS, for a caller that knows when to stop."""
        smooth = partial(self.smooth, threads=threads)
        return descend(smooth, self.initial, self._l1, self._curvature(), memory, max_trials)

    def parameters(self, x: Floats) -> Parameters:
        array = self._seed.array.copy()
        array[self._free] = x
        return Parameters(array)

    def _curvature(self) -> Floats:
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
    seed: Floats  # The rows of the seed's array that are used here. The free cells are scratch.
    cells: Ints  # Flat indices of the free ones,
    positions: Ints  # and where those are in the free vector.
    expect: Expecter
    has_edges: bool  # Whether any start or end score is free.

    def log_partition(self, x: Floats) -> tuple[float, Floats]:
        """Return the sum of log Z, and its gradient in the free cells."""
        design, offsets = self.sentences.design, self.sentences.offsets
        _put(x, self.positions, self.seed.ravel(), self.cells)
        theta = Parameters(self.seed)
        found = self.expect(design.scores(theta.weights), theta.links)
        counts = Parameters(self.transposed.scores(found.marginals))
        counts.transition[:] = found.pair_counts
        if self.has_edges:
            counts.start[:] = found.marginals.take(offsets[:-1], axis=0).sum(axis=0)
            counts.end[:] = found.marginals.take(offsets[1:] - 1, axis=0).sum(axis=0)
        return found.log_partition.sum(), counts.array.take(self.cells)

    def squares(self) -> Floats:
        offsets, n_tags = self.sentences.offsets, self.seed.shape[1]
        uniform = np.full((offsets[-1], n_tags), 1 / n_tags)
        counts = expected_counts(self.sentences.design.squared(), offsets, uniform)
        return self.sentences.weight * counts.array.ravel()[self.cells]


def _blocks(part: Sentences, seed: Parameters, position: Ints) -> Iterator[_Block]:
    lengths, is_free = np.diff(part.offsets), Parameters(position).links >= 0
    listed, has_edges = is_free[:-2] | (seed.transition != 0), bool(is_free[-2:].any())
    order = np.argsort(lengths, kind="stable")
    n_blocks = -(-part.offsets[-1] // _BLOCK_TOKENS)
    n_blocks += n_blocks % 2 * (n_blocks > 1)  # So that two threads finish together.
    share = (np.cumsum(lengths[order]) - 1) * n_blocks // part.offsets[-1]
    for chosen in np.split(order, np.flatnonzero(np.diff(share)) + 1):
        design, attributes = part.design.compact(token_rows(part.offsets, chosen))
        rows = np.append(attributes, np.arange(len(seed.weights), len(seed.array)))
        positions = position[rows].ravel()
        cells = np.flatnonzero(positions >= 0)
        sentences = Sentences(design, offsets_from(lengths[chosen]), part.weight)
        places = np.array(seed.array[rows], order="C"), cells, positions[cells].astype(np.intp)
        expect = Expecter(sentences.offsets, listed)
        yield _Block(sentences, design.transposed(len(rows)), *places, expect, has_edges)


@kernel
def _put(source: Floats, sources: Ints, target: Floats, targets: Ints) -> None:
    for i in range(len(sources)):
        target[np.uint64(targets[i])] = source[np.uint64(sources[i])]


@kernel
def _add(source: Floats, factor: float, target: Floats, targets: Ints) -> None:
    for i in range(len(source)):
        target[np.uint64(targets[i])] += factor * source[i]


@dataclass(frozen=True, slots=True)
class Settings:
    l1: float
    l2: float
    iterations: int
    threads: int

    def __post_init__(self) -> None:
        if not (0 <= self.l1 < np.inf and 0 <= self.l2 < np.inf):
            raise InputError("l1 and l2 must be finite and not negative.")
        if min(self.iterations, self.threads) < 1:
            raise InputError("iterations and threads must be at least 1.")


def observed_counts(design: Design, corpus: Corpus) -> Parameters:
    """Return phi_bar, the total of each feature under the corpus's labels."""
    tags, n_tags = corpus.tags_in(corpus.tagset), len(corpus.tagset)
    one_hot = csr_array((np.ones(len(tags)), tags, np.arange(len(tags) + 1)), (len(tags), n_tags))
    rows, first, last = pair_rows(corpus.offsets), corpus.offsets[:-1], corpus.offsets[1:] - 1
    return Parameters.of(
        csr_array(design.totals(one_hot)).toarray(),
        (one_hot[rows - 1].T @ one_hot[rows]).toarray(),
        np.bincount(tags[first], minlength=n_tags),
        np.bincount(tags[last], minlength=n_tags),
    )


def labelled_problem(design: Design, corpus: Corpus, settings: Settings, edges: bool) -> Problem:
    """As in CRFsuite, an attribute has weights only for the tags that it was seen with.

    All transitions have weights, or among many tags only those that were seen, which is CRFsuite's
    default. Start and end scores are learned only with `edges`.
    """
    phi_bar = observed_counts(design, corpus)
    free = Parameters(phi_bar.array != 0)
    free.transition[:] += len(corpus.tagset) <= MANY_TAGS
    free.start[:] = free.end[:] = edges
    if isinstance(design.table, np.ndarray):
        free.weights[:] = True
    zero = Parameters(np.zeros_like(phi_bar.array))
    parts = [Sentences(design, corpus.offsets)]
    return Problem(parts, phi_bar, zero, free, l1=settings.l1, l2=settings.l2)


def _with_seqrisk(design: Design, corpus: Corpus, settings: Settings, edges: bool) -> Parameters:
    problem = labelled_problem(design, corpus, settings, edges)
    return problem.solve(settings.iterations, threads=settings.threads)


def _with_crfsuite(design: Design, corpus: Corpus, settings: Settings, edges: bool) -> Parameters:
    """Attributes and tags travel as their numbers. CRFsuite has no start or end scores to learn."""
    import sklearn_crfsuite

    matrix = csr_array(design.matrix())
    matrix.sum_duplicates()
    names, values = matrix.indices.astype(str).tolist(), matrix.data.tolist()
    items = [dict(zip(names[a:b], values[a:b], strict=True)) for a, b in pairwise(matrix.indptr)]
    peer = sklearn_crfsuite.CRF(
        c1=settings.l1,
        c2=settings.l2,
        max_iterations=settings.iterations,
        all_possible_transitions=len(corpus.tagset) <= MANY_TAGS,
        min_freq=-1e300,  # The default drops a feature whose values add up to less than 0.
    )
    peer.fit(corpus.split(items), corpus.split(corpus.tags_in(corpus.tagset).astype(str).tolist()))
    tags, attributes, trained, _ = crfsuite_file.parse(Path(peer.modelfile.name).read_bytes())
    columns, n_tags = np.array(tags, dtype=int), len(corpus.tagset)
    result = Parameters(np.zeros((matrix.shape[1] + n_tags + 2, n_tags)))
    result.weights[np.ix_(np.array(attributes, dtype=int), columns)] = trained.weights
    result.transition[np.ix_(columns, columns)] = trained.transition
    return result


TRAINERS = {"seqrisk": _with_seqrisk, "crfsuite": _with_crfsuite}
