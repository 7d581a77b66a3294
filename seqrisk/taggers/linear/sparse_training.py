"""The objective of `training.py` for many tags, without any array of attributes by tags."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from seqrisk._base.arrays import offsets_from, sequence_of, token_rows
from seqrisk._base.kernel import kernel
from seqrisk._base.types import Bools, Floats, Ints, Matrix
from seqrisk.chain.inference import Expecter
from seqrisk.corpus.text import tokens_for
from seqrisk.taggers.linear.design import Design
from seqrisk.taggers.linear.parameters import SparseParameters
from seqrisk.taggers.linear.training import Problem, Sentences, by_length


class SparseProblem(Problem):
    """Starts from 0. The free weights are those that `phi_bar` stores, and (K + 2, K) `links`."""

    def __init__(
        self, part: Sentences, phi_bar: SparseParameters, links: Bools, *, l1: float, l2: float
    ) -> None:
        self._l1, self._l2, self._pattern, self._links = l1, l2, phi_bar.weights, links
        self._phi_bar = np.append(phi_bar.weights.data, phi_bar.links[links])
        self.initial = np.zeros_like(self._phi_bar)
        cells, starts = np.flatnonzero(links), phi_bar.weights.indptr
        self._blocks = []
        for sentences, attributes in by_length(part, tokens_for(links.shape[1])):
            own = token_rows(starts, attributes)
            positions = np.append(own, starts[-1] + np.arange(len(cells)))
            pattern = phi_bar.weights.indices[own], offsets_from(np.diff(starts)[attributes])
            expect = Expecter(sentences.offsets, links[:-2])
            self._blocks.append(
                _Block(sentences, pattern, cells, positions, expect, links.shape[1])
            )

    def parameters(self, x: Floats) -> Any:
        weights, links = self._pattern.copy(), np.zeros(self._links.shape)
        weights.data, links[self._links] = np.split(x.copy(), [weights.nnz])
        weights.eliminate_zeros()
        return SparseParameters(weights, links)


@dataclass(frozen=True, slots=True, eq=False)
class _Block:
    sentences: Sentences
    pattern: tuple[Ints, Ints]  # The tags and row starts of its attributes' weights.
    cells: Ints  # Flat indices of the free links.
    positions: Ints  # Of those weights and links in the free vector.
    expect: Expecter
    n_tags: int

    def log_partition(self, x: Floats) -> tuple[float, Floats]:
        design, offsets = self.sentences.design, self.sentences.offsets
        values, links = x[self.positions], np.zeros((self.n_tags + 2, self.n_tags))
        n_weights, shape = len(self.pattern[0]), (design.table.shape[1], self.n_tags)
        links.put(self.cells, values[n_weights:])
        weights = csr_array((values[:n_weights], *self.pattern), shape)
        found = self.expect(design.scores(weights), links)
        edges = [found.marginals[rows].sum(axis=0) for rows in (offsets[:-1], offsets[1:] - 1)]
        n_pairs = self.cells.searchsorted(found.pair_counts.size)
        return found.log_partition.sum(), np.concatenate(
            [
                _sampled_totals(design, found.marginals, self.pattern),
                found.pair_counts.take(self.cells[:n_pairs]),
                np.take(edges, self.cells[n_pairs:] - found.pair_counts.size),
            ]
        )

    def squares(self) -> Floats:
        """Return each squared feature's total, were all tags equally likely."""
        n_tokens, n_sentences = self.sentences.offsets[-1], len(self.sentences.offsets) - 1
        totals = self.sentences.design.squared().totals(np.ones(n_tokens))
        is_pair = self.cells < self.n_tags**2
        links = np.where(is_pair, (n_tokens - n_sentences) / self.n_tags, n_sentences)
        return np.append(totals[sequence_of(self.pattern[1])], links) / self.n_tags


def _sampled_totals(design: Design, marginals: Floats, pattern: tuple[Ints, Ints]) -> Floats:
    """Return only these cells of `design.totals(marginals)`."""
    table: Matrix = design.table
    if design.picks is not None:
        marginals = Design(design.picks.T.tocsr()).scores(marginals)
    totals = np.zeros(len(pattern[0]))
    _add_sampled(table.data, table.indices, table.indptr, marginals, *pattern, totals)
    return totals


@kernel
def _add_sampled(
    values: Floats,
    attributes: Ints,
    firsts: Ints,
    rows: Floats,
    tags: Ints,
    starts: Ints,
    totals: Floats,
) -> None:
    for i in range(len(rows)):
        for at in range(firsts[i], firsts[i + 1]):
            value, attribute = values[at], attributes[at]
            for n in range(np.uint64(starts[attribute]), np.uint64(starts[attribute + 1])):
                totals[n] += value * rows[i, np.uint64(tags[n])]
