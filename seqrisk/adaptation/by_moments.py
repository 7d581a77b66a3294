"""Retrain a tagger on unlabelled text, with feature counts estimated by the method of moments.

A CRF's log loss is sum log Z(theta) - theta . phi_bar, and only phi_bar needs labels. It does not
depend on theta, so it is estimated once, and what is left is the usual convex problem. Where the
tensor method takes the three-view member's posterior, the counts are expectations under that.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import cast

import numpy as np

from seqrisk import tensor
from seqrisk._base.arrays import pair_rows
from seqrisk._base.errors import InputError, option, warn
from seqrisk._base.types import Floats, Ints
from seqrisk.adaptation.soft_labels import SoftLabels
from seqrisk.adaptation.trainers.retraining import (
    Model,
    between,
    has_edges,
    retrained,
    with_attributes_of,
)
from seqrisk.chain import log_partition
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.text import Text
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.result import Result
from seqrisk.taggers.linear.crf import CRF
from seqrisk.taggers.linear.design import Design
from seqrisk.taggers.linear.parameters import Parameters
from seqrisk.taggers.linear.training import Problem, Sentences, free_parameters
from seqrisk.tensor.analysis import context_map

_MOST_TOKENS = 200_000  # A longer text is sampled.
_L2_GRID = 4000 / 4.0 ** np.arange(8)  # Tried in turn, until the held-out risk rises.
_HELD_OUT = 5  # One sentence in so many.
_ITERATIONS = 60
_POSTERIOR_L2_TO_INIT = 1.0  # As for any teacher, when only the old weights keep the old domain.


def adapt_by_moments(evidence: Evidence) -> Model:
    """Return the model moved towards the tensor method's tags, as far as those can be trusted.

    Labelled text is not used.

    Raises:
        InputError: with the reasons, if the tensor method's verdict is `unreliable`.
    """
    init = cast(Model, evidence.tagger)
    text = evidence.text.sample(_MOST_TOKENS, evidence.seed)
    evidence, tagging = replace(evidence, text=Text.of(text)), init.run(text)
    # Estimated counts can be negative, and an HMM's cannot.
    estimator = tensor.fit(evidence) if init.kind == "crf" else tensor.fit_posterior(evidence)
    trial = tensor.Trial.of(estimator, text, tagging)
    learn: Callable[[], Model]
    if trial.result.diagnostics["route"] == "posterior":
        member = cast(tensor.PosteriorEstimator, estimator).member
        target = SoftLabels(text, member.run(text).probabilities)
        learn = partial(retrained, init, [target], _POSTERIOR_L2_TO_INIT, evidence.text.threads)
    else:
        crf, moments = cast(CRF, init), cast(tensor.TensorEstimator, estimator)
        learn = partial(_minimised, _Labeller.of(moments, evidence.text, crf), crf, text)
    _check_verdict(trial.result)
    if not (step := trusted_step(trial)):
        warn("the gain that the text promises is within the method's own error, so none is taken.")
        return init
    return between(init, learn(), step)


def trusted_step(trial: tensor.Trial) -> float:
    """Shrink as James and Stein do: 1 - (error of the gain / gain)^2, and at least 0.

    The gain is from the model's accuracy to what the teacher expects of itself. Each of the two has
    the trial's error, bias included, and the errors may add up.
    """
    doubt = trial.result.diagnostics["signs"].get("doubt", 0.0)
    gain = 1 - doubt - trial.result.metrics["accuracy"].value
    return float(1 - (2 * trial.error / gain) ** 2) if gain > 2 * trial.error else 0.0


def _minimised(labeller: "_Labeller", init: CRF, text: Corpus) -> CRF:
    """Return the CRF that minimises sum log Z - theta . phi_bar + l2_to_init |theta - init|^2.

    Without the L2 term there would be no minimum, because no labelling need produce noisy counts.
    It is the one with the least estimated risk on held-out sentences.
    """
    init, _ = with_attributes_of(init, [text], [True])
    l2_to_init = _choose_l2(labeller, init, text)
    return replace(
        init, stored=labeller.objective(init, text).minimise(init.parameters, l2_to_init)
    )


@dataclass(frozen=True, slots=True, eq=False)
class _Objective:
    """The estimated log loss of some sentences, as a function of the parameters."""

    design: Design
    offsets: Ints
    phi_bar: Parameters

    def __call__(self, theta: Parameters) -> float:
        log_z = log_partition(theta.chain(self.design, self.offsets)).sum()
        return float(log_z - np.vdot(np.nan_to_num(theta.array, neginf=0), self.phi_bar.array))

    def minimise(self, init: Parameters, l2_to_init: float) -> Parameters:
        parts = [Sentences(self.design, self.offsets)]
        free = free_parameters(self.phi_bar, all_transitions=False, edges=has_edges(init))
        return Problem(parts, self.phi_bar, init, free, l2=l2_to_init).solve(_ITERATIONS)


@dataclass(frozen=True, slots=True, eq=False)
class _Labeller:
    """Gives unbiased stand-ins for the tags of any sentences from the new domain."""

    estimator: tensor.TensorEstimator
    from_local: Floats  # (S, S) gives the stand-ins for the states,
    to_tags: Floats  # (S, K) and this adds up each tag's.

    @classmethod
    def of(cls, estimator: tensor.TensorEstimator, text: Text, init: CRF) -> "_Labeller":
        total = text.total(lambda batch: estimator.sums(batch, init.run(batch)))
        solution = estimator.analyse(total).solution
        return cls(estimator, solution.from_local, np.eye(len(init.tags))[solution.labels])

    def objective(self, init: CRF, text: Corpus) -> _Objective:
        """Features are counted under their context's stand-in, transitions under the tokens'."""
        design, offsets, rows = init.design(text), text.offsets, pair_rows(text.offsets)
        views = self.estimator.views(text, init.parameters.chain(design, offsets))
        by_token = views.local @ self.from_local.T
        by_context = views.context @ context_map(views.context.T @ by_token).T
        by_token, by_context = by_token @ self.to_tags, by_context @ self.to_tags
        phi_bar = Parameters.of(
            design.totals(by_context),
            by_token[rows - 1].T @ by_token[rows],
            by_token[offsets[:-1]].sum(axis=0),
            by_token[offsets[1:] - 1].sum(axis=0),
        )
        return _Objective(design, offsets, phi_bar)


def _check_verdict(result: Result) -> None:
    if result.trust == "unreliable":
        reasons = " ".join(w.message for w in result.warnings if w.trust == "unreliable")
        raise InputError(
            f"the moments of this text are unreliable, so adapting to them would do harm; "
            f"try {option('method', 'judge')}. {reasons}"
        )
    for caveat in result.warnings:
        warn(caveat.message)


def _choose_l2(labeller: _Labeller, init: CRF, text: Corpus) -> float:
    """Noise in phi_bar is independent between sentences, so held-out ones expose overfitting."""
    text = text if len(text) > 1 else _in_pieces(text)
    held = np.arange(len(text)) % _HELD_OUT == 0
    fitted, held_out = (labeller.objective(init, text.select(part)) for part in (~held, held))
    best, least = _L2_GRID[0], np.inf
    for l2_to_init in _L2_GRID:
        risk = held_out(fitted.minimise(init.parameters, l2_to_init))
        if risk >= least:
            break
        best, least = l2_to_init, risk
    return float(best)


def _in_pieces(sequence: Corpus) -> Corpus:
    """Cut a text of one sequence into equal parts, so that one of them can be held out."""
    offsets = np.arange(_HELD_OUT + 1) * sequence.n_tokens // _HELD_OUT
    items = None
    if sequence.items is not None:
        whole = list(sequence.items[0])
        items = [whole[start:stop] for start, stop in pairwise(offsets)]
    return replace(sequence, offsets=offsets, items=items, fields={}, conllu=None)
