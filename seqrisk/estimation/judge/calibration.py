"""What held-out labels say about the tagger: how it scored, and how the judge expected it to."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from seqrisk._base.additive import Additive
from seqrisk._base.types import Ints
from seqrisk.corpus.metrics import Counts
from seqrisk.estimation.shift import Profile

# Which correction applies; docs/judge.md says when. "Bare" tags come without probabilities.
Setting: TypeAlias = Literal[
    "peer",
    "stronger",
    "pretrained",
    "bare",
    "no dev",
    "no labels",
    "bare, no labels",
    "second opinion",
    "student",
]

MODELS = ("judge", "pool", "tagger")


@dataclass(frozen=True, slots=True, eq=False)
class Expectation(Additive):
    """The tagger's score, as sums over a text, were the true tags drawn from a model."""

    judge: Counts  # Under the judge alone.
    pool: Counts  # Under the pool of judge and tagger.
    tagger: Counts  # Under its own probabilities; for bare tags, under the pool.
    judge_loss: float  # -log of the tagger's probabilities; NaN if it has none.
    pool_loss: float
    tokens: int  # Ignored ones too.

    def values(self, metric: str) -> dict[str, float]:
        if metric == "log_loss":
            return {"judge": self.judge_loss / self.tokens, "pool": self.pool_loss / self.tokens}
        return {model: getattr(getattr(self, model), metric) for model in MODELS}


@dataclass(frozen=True, slots=True, eq=False)
class Calibration:
    """All but the first five are known only with dev."""

    setting: Setting
    weights: tuple[float, ...]  # Of judge and tagger in their pool.
    profile: Profile | None  # Of dev, or else of train.
    clear: Ints  # `ClearCases.by_tag` on dev.
    has_encoder: bool = False
    score: Mapping[str, float] = field(default_factory=dict)
    variances: Mapping[str, float] = field(default_factory=dict)  # Of the score.
    counted: Counts | None = None  # Against the labels.
    expected: Expectation | None = None

    def without_dev(self, setting: Setting) -> "Calibration":
        return Calibration(setting, self.weights, self.profile, self.clear, self.has_encoder)

    def distance(self, new: Profile) -> float:
        return 0.0 if self.profile is None else new.distance(self.profile)
