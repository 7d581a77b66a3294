"""Move a CRF's or an HMM's parameters towards soft labels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from seqrisk._base.types import Floats
from seqrisk.adaptation.soft_labels import SoftLabels
from seqrisk.chain.inference import MANY_TAGS
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.text import Text
from seqrisk.taggers.linear.chain_model import check_size
from seqrisk.taggers.linear.crf import CRF
from seqrisk.taggers.linear.design import Attributes, Design
from seqrisk.taggers.linear.hmm import HMM
from seqrisk.taggers.linear.parameters import Parameters, expected_counts
from seqrisk.taggers.linear.training import Problem, Sentences

Model: TypeAlias = CRF | HMM

_ITERATIONS = 15  # More gain nothing: the start is close, and the targets are noisy.
_LEAST_COUNT = 0.1  # An attribute gains a weight for a tag that it has at least so often.
_INERTIA = 1.0  # The old HMM counts as much as the new texts do.


def retrained(model: Model, targets: Sequence[SoftLabels], pull: float, threads: int = 1) -> Model:
    """Return the model after learning these texts, with weights for the words that they bring."""
    if isinstance(model, HMM):
        return _recounted(model, targets)
    seed, problem = crf_problem(model, targets, pull)
    return replace(seed, stored=problem.solve(_ITERATIONS, threads=threads))


def crf_problem(model: CRF, targets: Sequence[SoftLabels], pull: float) -> tuple[CRF, Problem]:
    """Return the model with zeros for new attributes, and the objective that starts from it:

    sum_texts weight (sum log Z(theta) - theta . phi_bar) + pull |theta - seed|^2.
    """
    model, designs = with_attributes_of(model, [target.text for target in targets])
    seed = model.parameters
    phi_bar, parts = np.zeros_like(seed.array), []
    for target, design in zip(targets, designs, strict=True):
        counts = expected_counts(design, target.text.offsets, target.tags)
        phi_bar += target.weight * _widened(counts, len(seed.weights))
        parts.append(Sentences(design, target.text.offsets, target.weight))
    free = Parameters((np.abs(phi_bar) >= _LEAST_COUNT) | (seed.array != 0))
    free.transition[:] += len(model.tags) <= MANY_TAGS
    return model, Problem(parts, Parameters(phi_bar), seed, with_edges_of(seed, free), l2=pull)


def with_attributes_of(model: CRF, texts: Sequence[Corpus]) -> tuple[CRF, list[Design]]:
    """Return the model with zero weights for the texts' new attributes, and each text's design.

    A design is only as wide as the attributes that were known by the end of its text.
    """
    index = Attributes(model.attributes, growing=True)
    designs = [model.features.design(text, index) for text in texts]
    check_size(len(index), len(model.tags))
    parameters = Parameters(_widened(model.parameters, len(index)))
    return replace(model, attributes=index.names(), stored=parameters), designs


def with_edges_of(seed: Parameters, free: Parameters) -> Parameters:
    """Free the start and end scores only if the seed has any: a CRFsuite file cannot hold them."""
    edges = np.full(len(free.start), seed.start.any() or seed.end.any())
    return Parameters.of(free.weights, free.transition, edges, edges)


def between(original: Model, student: Model, step: float) -> Model:
    """Return (1 - step) original + step student, for a step above 0 and at most 1."""
    if step == 1:
        return student
    old, new = _parameters(original), _parameters(student)
    kept_last = int(isinstance(student, HMM))  # An HMM's last row is for unknown words.
    array = (1 - step) * _widened(old, len(new.weights), kept_last) + step * new.array
    if isinstance(student, HMM):
        return replace(student, probabilities=Parameters(array))
    return replace(student, stored=Parameters(array))


def new_attributes(original: Model, student: Model) -> int:
    """Count the attributes, or an HMM's words, that only the student has weights for."""
    added = _parameters(student).weights[len(_parameters(original).weights) :]
    return int(added.any(axis=1).sum())


def _recounted(model: HMM, targets: Sequence[SoftLabels]) -> HMM:
    for target in targets:
        model = model.with_words_of(Text.of(target.text))
    counts = [target.weight * model.count(target.text, target.tags) for target in targets]
    return model.updated(Parameters(np.sum(counts, axis=0)), _INERTIA)


def _parameters(model: Model) -> Parameters:
    return model.probabilities if isinstance(model, HMM) else model.parameters


def _widened(parameters: Parameters, rows: int, kept_last: int = 0) -> Floats:
    """Add zero rows to the weights, before the last `kept_last`, until there are `rows`."""
    at, missing = len(parameters.weights) - kept_last, rows - len(parameters.weights)
    zeros = np.zeros((missing, parameters.array.shape[1]))
    return np.vstack([parameters.array[:at], zeros, parameters.array[at:]])
