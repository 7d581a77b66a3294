"""The label-free methods by name. Each is imported when it is used, as some load much of SciPy."""

from collections.abc import Sequence
from pkgutil import resolve_name

from seqrisk._base.errors import InputError, option
from seqrisk.estimation.method import Evidence, Fitted

# Functions from evidence to an estimator. The judge is fitted for several taggers at once.
_FIT = {
    "tensor": "seqrisk.tensor:fit",
    "atc": "seqrisk.estimation.baselines:fit_atc",
    "confidence": "seqrisk.estimation.baselines:fit_confidence",
    "dev": "seqrisk.estimation.baselines:fit_dev",
}
NAMES = ("auto", "judge", *_FIT)
# By the kind that a file names, the class with `from_archive`. The tensor method stores nothing.
STORED = {
    "judge": "seqrisk.judge:JudgeEstimator",
    "confidence": "seqrisk.estimation.baselines:Confidence",
    "dev": "seqrisk.estimation.baselines:DevScore",
    "tensor": None,
}


def fit(evidence: Evidence, method: str = "auto") -> Fitted:
    return fit_each([evidence], method)[0]


def fit_each(evidences: Sequence[Evidence], method: str = "auto") -> list[Fitted]:
    """Fit for several taggers. Those that share their labelled text share one judge's training."""
    check_method(method)
    if method not in ("auto", "tensor") and any(e.states is not None for e in evidences):
        raise InputError(f"{option('states')} belongs to the tensor method, not to {method}.")
    if method == "auto":
        choices = resolve_name("seqrisk.methods.auto:choose_each")(evidences)
    elif method == "judge":
        choices = [(each, "") for each in resolve_name("seqrisk.judge:fit_each")(evidences)]
    else:
        choices = [(resolve_name(_FIT[method])(evidence), "") for evidence in evidences]
    return [
        Fitted(estimator, reason, evidence.dev_score or estimator.dev_score)
        for (estimator, reason), evidence in zip(choices, evidences, strict=True)
    ]


def check_method(method: str) -> None:
    if method not in NAMES:
        raise InputError(f"unknown method {method!r}; choose from {', '.join(NAMES)}.")
