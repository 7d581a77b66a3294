"""Retrain a CRF on unlabelled text, with feature counts estimated by the method of moments.

A CRF's log loss is sum log Z(theta) - theta . phi_bar, and only phi_bar needs labels. It does not
depend on theta, so it is estimated once, and what is left is the usual convex problem.
"""

from dataclasses import dataclass, replace

import numpy as np

from seqrisk._base.errors import InputError, warn
from seqrisk._base.ragged import pair_rows
from seqrisk._base.types import Floats, Ints
from seqrisk.chain import log_partition
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.text import Text
from seqrisk.estimation import tensor
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.result import Result
from seqrisk.estimation.tensor.solution import context_map
from seqrisk.taggers.attributes import Attributes
from seqrisk.taggers.chain_model import check_size
from seqrisk.taggers.crf import CRF
from seqrisk.taggers.design import Design
from seqrisk.taggers.parameters import Parameters
from seqrisk.taggers.training import Problem, Sentences

__all__ = ["adapt_by_moments"]

_PULLS = 4000 / 4.0 ** np.arange(8)  # Tried in turn, until the held-out risk rises.
_HELD_OUT = 5  # One sentence in so many.
_ITERATIONS = 60


def adapt_by_moments(
    evidence: Evidence, *, pull: float | None = None, tokens: int = 200_000
) -> CRF:
    """Return the CRF that minimises sum log Z - theta . phi_bar + pull |theta - seed|^2.

    Without the pull there would be no minimum, because no labelling need produce noisy counts.

    Args:
        evidence: a CRF with local features, and text. Labelled text is not used.
        pull: by default, the one with the least estimated risk on held-out sentences.
        tokens: a longer text is sampled.

    Raises:
        InputError: with the diagnostics, if the tensor method's verdict is `unreliable`.
    """
    seed = evidence.tagger
    if not isinstance(seed, CRF):
        raise InputError("adaptation by moments retrains a CRF's weights; use another method.")
    if pull is not None and not 0 < pull < np.inf:
        raise InputError(f"the pull to the seed must be a positive number, not {pull}.")
    text = evidence.text.sample(tokens, evidence.seed)
    labeller, result = _Labeller.of(replace(evidence, text=Text.of(text)), seed)
    _check_verdict(result)
    seed = _with_attributes_of(seed, text)
    if pull is None:
        pull = _choose_pull(labeller, seed, text)
    lineage = {"method": "moments", "pull": pull, "trust": result.trust}
    parameters = labeller.objective(seed, text).minimise(seed.parameters, pull)
    return replace(seed, parameters=parameters, lineage=lineage)


@dataclass(frozen=True, slots=True, eq=False)
class _Objective:
    """The estimated log loss of some sentences, as a function of the parameters."""

    design: Design
    offsets: Ints
    phi_bar: Parameters

    def __call__(self, theta: Parameters) -> float:
        log_z = log_partition(theta.chain(self.design, self.offsets)).sum()
        return float(log_z - np.vdot(np.nan_to_num(theta.array, neginf=0), self.phi_bar.array))

    def minimise(self, seed: Parameters, pull: float) -> Parameters:
        parts, free = [Sentences(self.design, self.offsets)], Parameters(self.phi_bar.array != 0)
        # A CRFsuite model has no start or end scores, and could not be saved with any.
        free.start[:] = free.end[:] = seed.start.any() or seed.end.any()
        return Problem(parts, self.phi_bar, seed, free, l2=pull).solve(_ITERATIONS)


@dataclass(frozen=True, slots=True, eq=False)
class _Labeller:
    """Gives unbiased stand-ins for the tags of any sentences from the new domain."""

    estimator: tensor.TensorEstimator
    from_local: Floats

    @classmethod
    def of(cls, evidence: Evidence, seed: CRF) -> tuple["_Labeller", Result]:
        estimator = tensor.fit(evidence)
        total = evidence.text.total(lambda batch: estimator.measure(batch, seed.run(batch)))
        analysis = estimator.analyse(total)
        return cls(estimator, analysis.solution.from_local), estimator.result(analysis, 0.9)

    def objective(self, seed: CRF, text: Corpus) -> _Objective:
        """Features are counted under their context's stand-in, transitions under the tokens'."""
        design, offsets, rows = seed.design(text), text.offsets, pair_rows(text.offsets)
        views = self.estimator.views(seed.parameters.chain(design, offsets))
        by_token = views.local @ self.from_local.T
        by_context = views.context @ context_map(views.context.T @ by_token).T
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
        shown = ("lambda", "separation", "pi_min", "residual")
        figures = ", ".join(f"{name} {result.diagnostics[name]:.2g}" for name in shown)
        raise InputError(
            f"the moments of this text are unreliable ({figures}), so adapting to them would do "
            f"harm; try --method judge. {reasons}"
        )
    for caveat in result.warnings:
        warn(caveat.message)


def _with_attributes_of(seed: CRF, text: Corpus) -> CRF:
    """Add zero weights for the attributes, such as new words, that only the text has."""
    index = Attributes(seed.attributes, growing=True)
    seed.features.design(text, index)
    check_size(len(index), len(seed.tags))
    known, new = len(seed.attributes), len(index) - len(seed.attributes)
    array = np.insert(seed.parameters.array, [known] * new, 0.0, axis=0)
    return replace(seed, attributes=index.names(), parameters=Parameters(array))


def _choose_pull(labeller: _Labeller, seed: CRF, text: Corpus) -> float:
    """Noise in phi_bar is independent between sentences, so held-out ones expose overfitting."""
    held = np.arange(len(text)) % _HELD_OUT == 0
    if held.all():
        raise InputError("choosing the pull takes several sequences; split this one, or set it.")
    fitted, held_out = (labeller.objective(seed, text.select(part)) for part in (~held, held))
    best, least = _PULLS[0], np.inf
    for pull in _PULLS:
        risk = held_out(fitted.minimise(seed.parameters, pull))
        if risk >= least:
            break
        best, least = pull, risk
    return float(best)
