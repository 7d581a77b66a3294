"""How far the signs of dependence can move an estimate.

    harm = sqrt(sum_i (weight_i sign_i)^2)

is the standard deviation of the accuracy's bias. The log loss has weights of its own, in units of
the mean spread of the tagger's scores. `python -m benchmarks.harm` fits them all, as harm.json.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from math import hypot
from typing import Any, Literal

from seqrisk.estimation.result import Caveat

LIMITS = (0.015, 0.04)  # Standard errors of the accuracy: for caution, and for unreliable.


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
