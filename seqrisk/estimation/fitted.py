"""Fit a method by name, and run it over a text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any

from seqrisk._base.additive import Additive
from seqrisk._base.errors import InputError
from seqrisk._base.naming import option
from seqrisk.corpus.alignment import uncut
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.text import Text
from seqrisk.estimation.composition import Census
from seqrisk.estimation.method import Estimator, Evidence
from seqrisk.estimation.provenance import provenance
from seqrisk.estimation.result import Result
from seqrisk.estimation.students import LEARNED_TEXT, has_learned, student_caveats
from seqrisk.taggers.protocol import Tagger

# The module and function that fit each method but `auto` and `judge`.
_ONE_AT_A_TIME = {
    "tensor": ("tensor", "fit"),
    "atc": ("baselines", "fit_atc"),
    "confidence": ("baselines", "fit_confidence"),
    "dev": ("baselines", "fit_dev"),
}


@dataclass(frozen=True, slots=True, eq=False)
class Measured(Additive):
    statistics: Any  # The estimator's.
    census: Census


@dataclass(frozen=True, slots=True, eq=False)
class Fitted:
    """An estimator, with what each of its results repeats."""

    estimator: Estimator[Any]
    reason: str
    dev: Mapping[str, float]
    seed: int

    def measure(self, tagger: Tagger, batch: Corpus) -> Measured:
        tagging = tagger.run(batch)
        batch = uncut(batch, tagging.document_spans)
        statistics = self.estimator.measure(batch, tagging)
        return Measured(statistics, Census.of(batch, tagger.tags, tagging.best))

    def figures(self, total: Measured, tagger: Tagger, level: float) -> Result:
        """Return the estimate with all its warnings, for the whole text or for a slice."""
        result = self.estimator.conclude(total.statistics, level)
        result = replace(result, composition=total.census.composition())
        if result.method == "judge":  # It recorded this warning when it was fitted.
            return result
        return replace(result, warnings=[*result.warnings, *student_caveats(tagger, result.method)])

    def conclude(self, total: Measured, tagger: Tagger, text: Text, level: float) -> Result:
        result = self.figures(total, tagger, level)
        if result.method == "judge" and has_learned(tagger, text):
            others = [warning for warning in result.warnings if warning.code != "student"]
            is_said = any(warning.code == LEARNED_TEXT.code for warning in others)
            result = replace(result, warnings=[*others, *[LEARNED_TEXT] * (not is_said)])
        origin = provenance(tagger, text, self.seed)
        return replace(result, reason=self.reason, dev=self.dev, provenance=origin)

    def apply(self, tagger: Tagger, text: Text, level: float) -> Result:
        total = text.total(partial(self.measure, tagger), "Estimating")
        return self.conclude(total, tagger, text, level)


def fit(evidence: Evidence, method: str = "auto") -> Fitted:
    return fit_each([evidence], method)[0]


def fit_each(evidences: Sequence[Evidence], method: str = "auto") -> list[Fitted]:
    """Fit for several taggers. Those that share their labelled text share one judge's training."""
    check_method(method)
    if method not in ("auto", "tensor") and any(e.states is not None for e in evidences):
        raise InputError(f"{option('states')} belongs to the tensor method, not to {method}.")
    if method == "auto":
        choices = _module("auto").choose_each(evidences)
    elif method == "judge":
        choices = [(estimator, "") for estimator in _module("judge").fit_each(evidences)]
    else:
        module, function = _ONE_AT_A_TIME[method]
        choices = [(getattr(_module(module), function)(evidence), "") for evidence in evidences]
    return [
        Fitted(estimator, reason, evidence.dev_score, evidence.seed)
        for (estimator, reason), evidence in zip(choices, evidences, strict=True)
    ]


def check_method(method: str) -> None:
    if method not in (known := ("auto", "judge", *_ONE_AT_A_TIME)):
        raise InputError(f"unknown method {method!r}; choose from {', '.join(known)}.")


def _module(name: str) -> Any:
    """Import a method only when it is used, since some load much of scipy."""
    return import_module(f"seqrisk.estimation.{name}")
