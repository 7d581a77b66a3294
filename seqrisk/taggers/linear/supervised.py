"""Fit a CRF to labelled text: with our trainer, or with CRFsuite's to the same objective."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from seqrisk._base.arrays import pair_rows
from seqrisk._base.errors import InputError
from seqrisk.chain.inference import MANY_TAGS
from seqrisk.corpus.corpus import Corpus
from seqrisk.taggers.linear import crfsuite_file
from seqrisk.taggers.linear.design import Design
from seqrisk.taggers.linear.parameters import Parameters, SparseParameters
from seqrisk.taggers.linear.sparse_training import SparseProblem
from seqrisk.taggers.linear.training import Problem, Sentences, free_parameters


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
    counts = _sparse_counts(design, corpus)
    return Parameters(np.vstack([counts.weights.toarray(), counts.links]))


def _sparse_counts(design: Design, corpus: Corpus) -> SparseParameters:
    tags, n_tags = corpus.tags_in(corpus.tagset), len(corpus.tagset)
    one_hot = csr_array((np.ones(len(tags)), tags, np.arange(len(tags) + 1)), (len(tags), n_tags))
    rows, first, last = pair_rows(corpus.offsets), corpus.offsets[:-1], corpus.offsets[1:] - 1
    edges = [np.bincount(tags[tokens], minlength=n_tags) for tokens in (first, last)]
    links = np.vstack([(one_hot[rows - 1].T @ one_hot[rows]).toarray(), *edges])
    return SparseParameters(csr_array(design.totals(one_hot)), links)


def labelled_problem(
    design: Design,
    corpus: Corpus,
    l1: float,
    l2: float,
    min_freq: float | None = None,
    **which: Any,
) -> Problem:
    """Return the objective, in which an attribute has weights for the tags that it was seen with.

    Args:
        min_freq: CRFsuite's rule, by which a feature has a weight if it occurs, even with the value
            0, and its values add up to this. Otherwise it has one unless they add up to 0.
        **which: for `free_parameters`.
    """
    phi_bar = observed_counts(design, corpus)
    if min_freq is None:
        free = free_parameters(phi_bar, **which)
    else:
        free = free_parameters(observed_counts(design.pattern(), corpus), **which)
        free.array[phi_bar.array < min_freq] = False
    zero = Parameters(np.zeros_like(phi_bar.array))
    return Problem([Sentences(design, corpus.offsets)], phi_bar, zero, free, l1=l1, l2=l2)


def sparse_problem(design: Design, corpus: Corpus, l1: float, l2: float, edges: bool) -> Problem:
    """Return what `labelled_problem` does by default for many tags, in far less memory."""
    phi_bar = _sparse_counts(design, corpus)
    phi_bar.weights.eliminate_zeros()
    phi_bar.weights.sort_indices()
    links = free_parameters(Parameters(phi_bar.links), edges=edges).array
    return SparseProblem(Sentences(design, corpus.offsets), phi_bar, links, l1=l1, l2=l2)


def _with_seqrisk(
    design: Design, corpus: Corpus, settings: Settings, edges: bool
) -> Parameters | SparseParameters:
    is_dense, given = (
        isinstance(design.table, np.ndarray),
        (design, corpus, settings.l1, settings.l2),
    )
    if is_dense or len(corpus.tagset) <= MANY_TAGS:
        problem = labelled_problem(*given, all_states=is_dense, edges=edges)
    else:
        problem = sparse_problem(*given, edges)
    return problem.solve(settings.iterations, settings.threads)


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
