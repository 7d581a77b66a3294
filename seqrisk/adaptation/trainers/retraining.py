"""Move a CRF's or an HMM's parameters towards soft labels.

Both hold their words in clear, and people ship them. So neither takes in a word or an attribute
that fewer than three distinct sentences of the new text have: it may be a password.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array, vstack

from seqrisk._base.types import Floats, Ints, Keys, Matrix
from seqrisk.adaptation.soft_labels import SoftLabels
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.text import Text
from seqrisk.taggers.linear.chain_model import check_size
from seqrisk.taggers.linear.crf import CRF
from seqrisk.taggers.linear.design import Attributes, Design, ones_at
from seqrisk.taggers.linear.hmm import HMM
from seqrisk.taggers.linear.parameters import Parameters, expected_counts
from seqrisk.taggers.linear.training import Problem, Sentences, free_parameters

Model: TypeAlias = CRF | HMM

LEAST_SENTENCES = 3
_ITERATIONS = 15  # More gain nothing: the start is close, and the targets are noisy.
_LEAST_COUNT = 0.1  # An attribute gains a weight for a tag that it has at least so often.
_INERTIA = 1.0  # The old HMM counts as much as the new texts do.


def retrained(
    model: Model, targets: Sequence[SoftLabels], l2_to_init: float, threads: int = 1
) -> Model:
    """Return the model after learning these texts, with weights for the words that they bring."""
    if isinstance(model, HMM):
        return _recounted(model, targets)
    init, problem = crf_problem(model, targets, l2_to_init)
    return replace(init, stored=problem.solve(_ITERATIONS, threads=threads))


def crf_problem(
    model: CRF, targets: Sequence[SoftLabels], l2_to_init: float
) -> tuple[CRF, Problem]:
    """Return the model with zeros for new attributes, and the objective that starts from it:

    sum_texts weight (sum log Z(theta) - theta . phi_bar) + l2_to_init |theta - init|^2.
    """
    texts, is_new = [target.text for target in targets], [target.is_new for target in targets]
    model, designs = with_attributes_of(model, texts, is_new)
    init = model.parameters
    phi_bar, parts = np.zeros_like(init.array), []
    for target, design in zip(targets, designs, strict=True):
        counts = expected_counts(design, target.text.offsets, target.tags)
        phi_bar += target.weight * _widened(counts, len(init.weights))
        parts.append(Sentences(design, target.text.offsets, target.weight))
    supported = Parameters((np.abs(phi_bar) >= _LEAST_COUNT) | (init.array != 0))
    free = free_parameters(supported, edges=has_edges(init))
    return model, Problem(parts, Parameters(phi_bar), init, free, l2=l2_to_init)


def with_attributes_of(
    model: CRF, texts: Sequence[Corpus], is_new: Sequence[bool]
) -> tuple[CRF, list[Design]]:
    """Return the model with zero weights for the texts' further attributes, and each text's design.

    The attributes that only the new texts bring are left out if they are rare there.
    """
    index = Attributes(model.attributes, growing=True)
    designs = [model.features.design(text, index) for text in texts]
    is_kept = np.arange(len(index)) < len(model.attributes)
    if not is_kept.all():
        designs = [Design(_with_columns(d.table, len(index)), d.picks) for d in designs]
        found = [_by_sentence(text, d.pattern()) for text, d in zip(texts, designs, strict=True)]
        for by_sentence in compress(found, np.logical_not(is_new)):
            is_kept[by_sentence.indices] = True
        keys = np.concatenate([text.keys for text in compress(texts, is_new)])
        is_kept |= (
            _distinct_sentences(vstack(list(compress(found, is_new))), keys) >= LEAST_SENTENCES
        )
        designs = [Design(d.table[:, is_kept], d.picks) for d in designs]
    attributes = list(compress(index.names(), is_kept))
    check_size(len(attributes), len(model.tags))
    parameters = Parameters(_widened(model.parameters, len(attributes)))
    return replace(model, attributes=attributes, stored=parameters), designs


def without_rare_words(student: HMM, original: HMM, text: Corpus) -> HMM:
    """Make the student's further words unknown again, unless they are common in the text."""
    words = ones_at(text.word_ids, text.offsets, len(text.vocabulary))
    common = set(
        compress(text.vocabulary, _distinct_sentences(words, text.keys) >= LEAST_SENTENCES)
    )
    is_kept, array = np.ones(len(student.probabilities.array), bool), student.probabilities.array
    added = slice(len(original.vocabulary), len(student.vocabulary))
    is_kept[added] = [word in common for word in student.vocabulary[added]]
    kept = Parameters(array[is_kept])
    if student.spelling is not None:  # Otherwise an unknown word favours no tag.
        kept.weights[-1] += array[~is_kept].sum(axis=0)
    vocabulary = list(compress(student.vocabulary, is_kept))
    return replace(student, vocabulary=vocabulary, probabilities=kept)


def has_edges(parameters: Parameters) -> bool:
    """Tell whether there are start or end scores, which a CRFsuite file cannot hold."""
    return bool(parameters.start.any() or parameters.end.any())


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
    student = model
    for target in targets:
        student = student.with_words_of(Text.of(target.text))
    counts = [target.weight * student.count(target.text, target.tags) for target in targets]
    student = student.updated(Parameters(np.sum(counts, axis=0)), _INERTIA)
    return without_rare_words(student, model, Corpus.join([target.text for target in targets]))


def _parameters(model: Model) -> Parameters:
    return model.probabilities if isinstance(model, HMM) else model.parameters


def _widened(parameters: Parameters, rows: int, kept_last: int = 0) -> Floats:
    """Add zero rows to the weights, before the last `kept_last`, until there are `rows`."""
    at, missing = len(parameters.weights) - kept_last, rows - len(parameters.weights)
    zeros = np.zeros((missing, parameters.array.shape[1]))
    return np.vstack([parameters.array[:at], zeros, parameters.array[at:]])


def _with_columns(table: Matrix, width: int) -> Matrix:
    """A design is only as wide as the attributes that were known by the end of its text."""
    table = csr_array(table)
    table.resize(table.shape[0], width)
    return table


def _by_sentence(text: Corpus, pattern: Design) -> Matrix:
    """Return sparse (S, A) which attributes each sentence has."""
    sentences = ones_at(np.arange(text.n_tokens), text.offsets, text.n_tokens)
    return (sentences if pattern.picks is None else sentences @ pattern.picks) @ pattern.table


def _distinct_sentences(by_sentence: Matrix, keys: Keys) -> Ints:
    """Count for each column the sentences that have it, and a sentence's copies only once."""
    rows = csr_array(by_sentence)[np.unique(keys, return_index=True)[1]]
    rows.sum_duplicates()
    return np.bincount(rows.indices, minlength=rows.shape[1])
