"""Choose between the method's two routes: the tagger's own moments, or the member's posterior."""

from dataclasses import dataclass, replace
from math import hypot
from typing import Any

from seqrisk._base.errors import InputError, option
from seqrisk.corpus.corpus import Corpus, has_words
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.result import Caveat, Result
from seqrisk.taggers.protocol import Tagging
from seqrisk.tensor.estimator import TensorEstimator
from seqrisk.tensor.posterior import PosteriorEstimator
from seqrisk.tensor.route import Route
from seqrisk.tensor.screening import NotApplicable, Sample, not_applicable, screened

_CHECKED_TOKENS = 200_000


@dataclass(frozen=True, slots=True, eq=False)
class Trial:
    """An estimator, and what it gave on a sample of the text."""

    estimator: Route[Any]
    result: Result

    @classmethod
    def of(cls, estimator: Route[Any], text: Corpus, tagging: Tagging) -> "Trial":
        total = estimator.sums(text, tagging)
        return cls(estimator, estimator.conclude(total, 0.9))

    @property
    def error(self) -> float:
        """The standard error of the accuracy, bias included."""
        found = self.result.diagnostics
        return hypot(found["standard_errors"]["accuracy"], found["harm"]["accuracy"])

    @property
    def is_exact(self) -> bool:
        """Whether the moments are `ok`, with no sign of dependence."""
        return self.result.trust == "ok" and not any(self.result.diagnostics["signs"].values())


def fit(evidence: Evidence) -> Route[Any]:
    """Fit the views to a sample of the text. No labels are used."""
    return _fit(Sample(evidence))


def fit_posterior(evidence: Evidence) -> PosteriorEstimator:
    """Take that route, whatever the tagger."""
    sample = Sample(evidence)
    if not has_words(sample.text):
        raise NotApplicable("the three-view member reads words, and this text has none.")
    return PosteriorEstimator.fit(sample)


def attempt(evidence: Evidence) -> Trial | Caveat:
    """Return the method tried on a sample, or the first reason why it would be unreliable.

    The quick screen goes first, so most taggers and texts cost no decomposition.
    """
    sample = screened(evidence)
    if isinstance(sample, Caveat):
        return sample
    try:
        estimator = _fit(sample)
        if isinstance(estimator, PosteriorEstimator):
            trial = Trial.of(estimator, sample.text, sample.tagging)
        else:  # Its verdict improves with more text.
            text = evidence.text.sample(_CHECKED_TOKENS, evidence.seed)
            trial = Trial.of(estimator, text, evidence.tagger.run(text))
    except InputError as error:
        return not_applicable(error)
    return next((c for c in trial.result.warnings if c.trust == "unreliable"), trial)


def _fit(sample: Sample) -> Route[Any]:
    is_fixed = isinstance(sample.evidence.states, int)
    if not sample.is_local_chain and has_words(sample.text) and not is_fixed:
        return PosteriorEstimator.fit(sample)
    if sample.tagging.chain is None:
        raise NotApplicable(
            f"with {option('states')} or numeric features, the tensor method needs the unary and "
            "transition scores of a linear chain, which this tagger does not give."
        )
    moments = TensorEstimator.fit(sample, sample.tagging.chain)
    if not any(moments.signs.values()) or not has_words(sample.text):
        return moments
    if is_fixed or (sample.is_like_parts_of_speech and sample.evidence.states is None):
        return moments
    return min(both_routes(sample, moments), key=_doubt).estimator


def both_routes(sample: Sample, moments: TensorEstimator) -> tuple[Trial, Trial]:
    """Try the moments and the posterior. Without dependence they agree, as in Hausman's test.

    So their difference shows how far the dependence moves the answer, and counts as harm. Where
    they agree they share their mistakes, so it counts as no less than the posterior's own error.
    """
    posterior = Trial.of(PosteriorEstimator.fit(sample), sample.text, sample.tagging)
    analysis = moments.analyse(moments.sums(sample.text, sample.tagging))
    if analysis.fit.prior.size == len(moments.tags):  # The member has no further states.
        gap = moments.result(analysis, 0.9).metrics["accuracy"].value
        gap = max(abs(gap - posterior.result.metrics["accuracy"].value), posterior.error)
        moments = replace(moments, signs={**moments.signs, "gap": gap})
    return Trial(moments, moments.result(analysis, 0.9)), posterior


def _doubt(trial: Trial) -> tuple[bool, float]:
    return trial.result.trust == "unreliable", trial.error
