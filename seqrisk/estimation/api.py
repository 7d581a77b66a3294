"""`estimate`: fit a method, run it over the text, and record where the result came from."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any, Unpack

from seqrisk._base.errors import InputError
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.sources import Source
from seqrisk.corpus.text import Text
from seqrisk.estimation.method import Estimator, Evidence
from seqrisk.estimation.options import Inputs, Options
from seqrisk.estimation.provenance import provenance
from seqrisk.estimation.result import Result, check_level
from seqrisk.taggers.protocol import Tagger

# Module and function of each method, imported on use.
_METHODS = {
    "judge": ("judge", "fit"),
    "tensor": ("tensor", "fit"),
    "atc": ("baselines", "fit_atc"),
    "confidence": ("baselines", "fit_confidence"),
    "dev": ("baselines", "fit_dev"),
}


def estimate(
    model: Any,
    text: Source,
    *,
    method: str = "auto",
    level: float = 0.9,
    **options: Unpack[Options],
) -> Result:
    """Estimate how good a tagger is on `text`, without reading any labels found there.

    Args:
        model: anything that `seqrisk.load` accepts.
        text: a `Corpus`, one or more `Path`s, or an iterable of word lists.
        method: "auto", "judge", "tensor", "atc", "confidence" or "dev".
        level: the intervals' coverage.
        **options: `features`, `train`, `dev` and the others of `Options`.
    """
    check_level(level)
    evidence = Inputs(model, options).evidence(text)
    return fit(evidence, method).apply(evidence.tagger, evidence.text, level)


@dataclass(frozen=True, slots=True, eq=False)
class Fitted:
    """An estimator, with what each of its results repeats."""

    estimator: Estimator[Any]
    reason: str
    dev: Mapping[str, float]
    seed: int

    def measure(self, tagger: Tagger, batch: Corpus) -> Any:
        return self.estimator.measure(batch, tagger.run(batch))

    def conclude(self, total: Any, level: float) -> Result:
        return replace(self.estimator.conclude(total, level), reason=self.reason, dev=self.dev)

    def apply(self, tagger: Tagger, text: Text, level: float) -> Result:
        result = self.conclude(text.total(partial(self.measure, tagger), "Estimating"), level)
        return replace(result, provenance=provenance(tagger, text, self.seed))


def fit(evidence: Evidence, method: str = "auto") -> Fitted:
    if method == "auto":
        estimator, reason = import_module("seqrisk.estimation.auto").choose(evidence)
    elif method in _METHODS:
        module, function = _METHODS[method]
        fitter = getattr(import_module(f"seqrisk.estimation.{module}"), function)
        estimator, reason = fitter(evidence), ""
    else:
        raise InputError(f"unknown method {method!r}; choose from auto, {', '.join(_METHODS)}.")
    return Fitted(estimator, reason, evidence.dev_score, evidence.seed)
