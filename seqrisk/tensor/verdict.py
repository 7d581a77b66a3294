"""Whether to believe an analysis, and how far the signs of dependence can move its estimate.

    harm = sqrt(sum_i (weight_i sign_i)^2)

is the standard deviation of the accuracy's bias. The log loss has weights of its own, in units of
the mean spread of the tagger's scores. `python -m benchmarks.harm` fits them all, as harm.json.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from math import hypot
from typing import Any, Literal

import numpy as np

from seqrisk.estimation.result import Caveat
from seqrisk.tensor.analysis import Analysis

LIMITS = (0.015, 0.04)  # Standard errors of the accuracy: for caution, and for unreliable.
_SIGNIFICANT_ERRORS = 3.0
_SPREAD_NATS = 0.1  # A standard error of the log loss that deserves a remark.


@dataclass(frozen=True, slots=True)
class Harm:
    route: Literal["moments", "posterior"]
    signs: Mapping[str, float]
    score_spread: float  # In nats: what one token's wrong tag can add to the log loss.

    def __call__(self, metric: str) -> float:
        weights = fitted()["moments with gap" if "gap" in self.signs else self.route][metric]
        share = hypot(*(weight * self.signs[name] for name, weight in weights.items()))
        return share if metric == "accuracy" else share * self.score_spread

    def caveats(self) -> list[Caveat]:
        if (harm := self("accuracy")) <= LIMITS[0]:
            return []
        remedy = {
            "moments": "More hidden states may explain it; otherwise use another method.",
            "posterior": "Label a small sample to narrow it.",
        }
        message = (
            "The text departs from a hidden Markov model of its tags, which can move the accuracy "
            f"by about {100 * min(harm, 1):.1f} points. The interval allows for that, and more "
            f"text will not remove it. {remedy[self.route]}"
        )
        return [Caveat("dependent-views", message, "unreliable" if harm > LIMITS[1] else "caution")]

    def diagnostics(self, errors: Mapping[str, float]) -> dict[str, Any]:
        """Describe it beside the metrics' standard errors of sampling."""
        return {
            "route": self.route,
            "signs": dict(self.signs),
            "score_spread": self.score_spread,
            "standard_errors": dict(errors),
            "harm": {name: self(name) for name in errors},
        }


@cache
def fitted() -> Mapping[str, Any]:
    return dict(json.loads(files(__package__).joinpath("harm.json").read_bytes()))


def verdict(
    analysis: Analysis, tags: Sequence[str], errors: Mapping[str, float], harm: Harm
) -> list[Caveat]:
    """Return every reason for doubt, given the metrics' bootstrap standard errors."""
    caveats = [*(harm.caveats() or _residual(analysis)), *_identification(analysis, tags)]
    if any(caveat.trust == "unreliable" for caveat in caveats):
        return caveats  # The rest would be symptoms, and their advice wrong.
    return [*caveats, *_matching(analysis), *_precision(analysis, errors), *_forbidden(analysis)]


def _grade(
    value: float, caution: float, unreliable: float
) -> Literal["caution", "unreliable"] | None:
    """Grade a value against two limits, the second lying further in the bad direction."""
    sign = np.sign(unreliable - caution)
    if sign * value <= sign * caution:
        return None
    return "caution" if sign * value <= sign * unreliable else "unreliable"


def _residual(analysis: Analysis) -> Iterator[Caveat]:
    if trust := _grade(analysis.fit.residual, 0.35, 0.6):
        message = (
            f"The decomposition leaves {analysis.fit.residual:.0%} of the third moment "
            "unexplained, which is too much to check the method's assumption. Give more text."
        )
        yield Caveat("large-residual", message, trust)


def _identification(analysis: Analysis, tags: Sequence[str]) -> Iterator[Caveat]:
    fit = analysis.fit
    if trust := _grade(fit.separation, 0.1, 0.04):
        message = (
            f"One of the three views hardly tells some tags apart (lambda {fit.lambda_min:.2g}, "
            f"separation {fit.separation:.2g}), which magnifies every error. Use another method."
        )
        yield Caveat("weak-views", message, trust)
    if trust := _grade(fit.pi_min * fit.count, 100, 20):
        rarest = tags[analysis.solution.labels[np.argmin(fit.prior)]]
        message = (
            f"The tag {rarest} seems to occur only about "
            f"{fit.pi_min * fit.count:.0f} times inside sentences, too few to identify it. "
            "Give more text, or a model without that tag."
        )
        yield Caveat("rare-tag", message, trust)


def _matching(analysis: Analysis) -> Iterator[Caveat]:
    if trust := _grade(analysis.renamed, 0.05, 0.3):
        message = (
            f"In {analysis.renamed:.0%} of resamples the classes found in the text match the tags "
            "differently, so some may be swapped. Give more text, or label a small sample."
        )
        yield Caveat("ambiguous-matching", message, trust)


def _precision(analysis: Analysis, errors: Mapping[str, float]) -> Iterator[Caveat]:
    trust = _grade(errors["accuracy"], *LIMITS)
    if trust or errors["log_loss"] > _SPREAD_NATS:
        message = (
            f"Resampling the sentences moves the accuracy by {100 * errors['accuracy']:.1f} points "
            f"and the log loss by {errors['log_loss']:.2f} nats. Four times the text halves that."
        )
        yield Caveat("wide-spread", message, trust or "caution")
    if trust := _grade(analysis.groups, 20, 5):
        message = f"The intervals rest on only {analysis.groups} groups of sentences. Give more."
        yield Caveat("few-sentences", message, trust)
    elif trust := _grade(analysis.sums.swaps.sum() / analysis.tokens, 4, 1):
        message = (
            "The text came nearly one sentence to a batch, and accuracy is estimated by comparing "
            "sentences within a batch. Join the small files or batches into larger ones."
        )
        yield Caveat("few-sentences", message, trust)


def _forbidden(analysis: Analysis) -> Iterator[Caveat]:
    count = analysis.solution.forbidden
    if count > _SIGNIFICANT_ERRORS * np.std([r.solution.forbidden for r in analysis.replicates]):
        message = (
            f"About {count:,.0f} true tags or transitions are ones that the model forbids, so its "
            "real log loss is infinite; the figure counts them as the least likely allowed ones. "
            "Smooth the model."
        )
        yield Caveat("forbidden-tags", message)
