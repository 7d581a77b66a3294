"""Choose the method for the user, and say why.

The tensor method is exact where its conditions hold, so it goes first if it passes its own
diagnostics. Otherwise the judge reads the words. Without words, only the baselines are left.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

from seqrisk.corpus.corpus import has_words
from seqrisk.estimation import baselines, judge, tensor
from seqrisk.estimation.method import Estimator, Evidence
from seqrisk.estimation.result import Caveat

Choice: TypeAlias = tuple[Estimator[Any], str]


def choose_each(evidences: Sequence[Evidence]) -> list[Choice]:
    """Choose for several taggers or texts at once, training one judge for all that can share it."""
    choices: dict[int, Choice] = {}
    for_judge: dict[int, str] = {}
    for i, evidence in enumerate(evidences):
        outcome = tensor.fit_if_ok(evidence)
        if not isinstance(outcome, Caveat):
            choices[i] = outcome, "The text passes the tensor method's diagnostics."
        elif has_words(next(evidence.text.batches())):
            for_judge[i] = f"The judge suits real text. {_why_not(outcome)}"
        else:
            reason = f"The judge needs words. {_why_not(outcome)}"
            fit = baselines.fit_confidence if evidence.dev is None else baselines.fit_atc
            choices[i] = fit(evidence), reason
    judges = judge.fit_each([evidences[i] for i in for_judge])
    choices.update(zip(for_judge, zip(judges, for_judge.values(), strict=True), strict=True))
    return [choices[i] for i in range(len(evidences))]


def _why_not(objection: Caveat) -> str:
    return f"The tensor method was passed over ({objection.code}). {objection.message}"
