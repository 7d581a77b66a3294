"""Choose the method for the user, and say why.

Where the tensor method is exact it is taken, and where it is unreliable the judge is, or a baseline
if there are no words. In between, the methods are tried on a sample and the least expected error
decides.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import hypot
from typing import Any, TypeAlias

from seqrisk import judge, tensor
from seqrisk.corpus.corpus import has_words
from seqrisk.estimation import baselines
from seqrisk.estimation.method import Estimator, Evidence
from seqrisk.estimation.result import Caveat, Metric
from seqrisk.taggers.protocol import is_bare
from seqrisk.tensor import verdict

Choice: TypeAlias = tuple[Estimator[Any], str]

_TRIED_TOKENS = 50_000
_ONE_ERROR = 0.683  # The level of an interval that reaches one standard error each way.


def choose_each(evidences: Sequence[Evidence]) -> list[Choice]:
    """Choose for several taggers or texts at once, training one judge for all that can share it."""
    trials = {evidence: tensor.attempt(evidence) for evidence in evidences}
    doubtful = [e for e, trial in trials.items() if not _needs_no_rival(e, trial)]
    judged = [e for e in doubtful if has_words(next(e.text.batches()))]
    judges = dict(zip(judged, judge.fit_each(judged), strict=True))
    return [_choose(e, trials[e], judges.get(e)) for e in evidences]


def _needs_no_rival(evidence: Evidence, trial: tensor.Trial | Caveat) -> bool:
    """Without labelled text, no other method is expected to be as close as an `ok` verdict is."""
    if isinstance(trial, Caveat):
        return False
    return trial.is_exact or (trial.result.trust == "ok" and not _has_labels(evidence))


def _has_labels(evidence: Evidence) -> bool:
    return evidence.train is not None or evidence.dev is not None


def _choose(
    evidence: Evidence, trial: tensor.Trial | Caveat, judged: Estimator[Any] | None
) -> Choice:
    if judged is None and isinstance(trial, tensor.Trial) and evidence.dev is not None:
        trial = next((c for c in trial.result.warnings if c.trust != "ok"), trial)  # ATC is safer.
    if isinstance(trial, Caveat):
        why_not = f"The tensor method was passed over ({trial.code}). {trial.message}"
        if judged is not None:
            return judged, f"The judge suits real text. {why_not}"
        fit = baselines.fit_confidence if evidence.dev is None else baselines.fit_atc
        return fit(evidence), f"The judge needs words. {why_not}"
    if trial.is_exact:
        return trial.estimator, "The text passes the tensor method's diagnostics."
    options = _options(evidence, trial, judged)
    best, *others = sorted(options, key=lambda option: option.error)
    reason = f"Of the methods tried, {best.name} has the least expected error: {best.points} points"
    rest = " and ".join(f"{option.points} for {option.name}" for option in others)
    return best.estimator, f"{reason}, against {rest}." if rest else f"{reason}."


@dataclass(frozen=True, slots=True)
class _Option:
    name: str
    estimator: Estimator[Any]
    error: float  # The standard error of the accuracy, bias included.

    @property
    def points(self) -> str:
        return f"{100 * self.error:.1f}"


def _options(
    evidence: Evidence, trial: tensor.Trial, judged: Estimator[Any] | None
) -> list[_Option]:
    text = evidence.text.sample(_TRIED_TOKENS, evidence.seed)
    tagging, estimate = evidence.tagger.run(text), trial.result.metrics["accuracy"].value

    def tried(estimator: Estimator[Any]) -> tuple[Metric, float]:
        """Return its accuracy, and the error that its distance from the tensor method betrays."""
        found = estimator.conclude(estimator.measure(text, tagging)[0], _ONE_ERROR).metrics[
            "accuracy"
        ]
        return found, max((found.value - estimate) ** 2 - trial.error**2, 0) ** 0.5

    options = [_Option("the tensor method", trial.estimator, trial.error)]
    if judged is not None:
        found, seen = tried(judged)
        seen *= not _has_labels(evidence)  # A judge that has had labels is taken at its word.
        options.append(_Option("the judge", judged, max((found.high - found.low) / 2, seen)))
    if not is_bare(tagging) and not _has_labels(evidence):
        confidence = baselines.fit_confidence(evidence)
        found, seen = tried(confidence)
        error = hypot(verdict.fitted()["confidence"] * (1 - found.value), seen)
        widened = replace(confidence, dev_variance={"accuracy": error**2})
        options.append(_Option("the tagger's confidence", widened, error))
    return options
