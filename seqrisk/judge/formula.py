"""From what the judge expects to the estimate and its intervals. docs/judge.md has the formulas."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib.resources import files
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import expit

from seqrisk._base.types import Ints
from seqrisk.corpus.metrics import Counts
from seqrisk.estimation.result import Metric
from seqrisk.estimation.sampling import normal_quantile
from seqrisk.judge.repeats import Repeats
from seqrisk.judge.shift import Profile
from seqrisk.judge.statistics import MODELS, Statistics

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

VERSION = 1
LEVELS = (0.5, 0.7, 0.8, 0.9, 0.95, 0.98)  # Those for which a `Correction` has quantiles.
_EDGE = 1e-4


@dataclass(frozen=True, slots=True, eq=False)
class Expectation:
    """The tagger's score, as sums over a text, were the true tags drawn from a model."""

    judge: Counts  # Under the judge alone.
    pool: Counts  # Under the pool of judge and tagger.
    tagger: Counts  # Under its own probabilities; for bare tags, under the pool.
    judge_loss: float  # -log of the tagger's probabilities; NaN if it has none.
    pool_loss: float
    tokens: int  # Ignored ones too.

    @classmethod
    def of(cls, total: Statistics) -> "Expectation":
        judge, pool, tagger = map(total.counts, MODELS)
        return cls(judge, pool, tagger, total.losses[0], total.losses[1], total.profile.tokens)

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


@dataclass(frozen=True, slots=True)
class Formula:
    """link(estimate) = link(score on dev) + sum_i coefficient_i signal_i."""

    link: Literal["log", "logit"]
    coefficients: Mapping[str, float]

    def linked(self, value: float) -> float:
        if self.link == "log":
            return math.log(max(value, _EDGE))
        share = min(max(value, _EDGE), 1 - _EDGE)
        return math.log(share / (1 - share))

    def __call__(self, start: float, signals: Mapping[str, float]) -> float:
        total = start + sum(weight * signals[name] for name, weight in self.coefficients.items())
        return float(np.exp(total) if self.link == "log" else expit(total))


@dataclass(frozen=True, slots=True)
class Correction:
    """For one task in one setting, by metric. Precision and recall follow from F1."""

    formulas: Mapping[str, Formula]
    quantiles: Mapping[str, Sequence[float]]  # Of the method's own error over its scale.

    def quantile(self, metric: str, level: float) -> float:
        return _interpolated(tuple(self.quantiles[metric]), level)


@lru_cache(maxsize=64)
def _interpolated(quantiles: tuple[float, ...], level: float) -> float:
    """Interpolate on the normal scale, and beyond the known levels go on in proportion."""
    known, wanted = [normal_quantile(p) for p in LEVELS], normal_quantile(level)
    return float(wanted * np.interp(wanted, known, np.divide(quantiles, known)))


def key(setting: str, has_encoder: bool) -> str:
    return f"{setting}, encoder" if has_encoder else setting


@cache
def correction(entities: bool, setting: str, has_encoder: bool = False) -> Correction:
    stored = json.loads(files(__package__).joinpath("corrections.json").read_bytes())
    found = stored["entities" if entities else "tags"][key(setting, has_encoder)]
    formulas = {name: Formula(**cells) for name, cells in found["formulas"].items()}
    return Correction(formulas, found["quantiles"])


# The judge's expectation, scaled to be exact on dev. It serves where nothing that was fitted holds.
PLAIN = dict.fromkeys(("accuracy", "f1", "log_loss"), Formula("log", {"judge": 1.0}))
_ODDS, _POOL = Formula("logit", {"judge": 1.0}), Formula("log", {"pool": 1.0})
_BENEFIT_OF_DOUBT = 0.03  # The most that a tagger's own confidence adds to the pool's expectation.
_PRIOR_ERRORS = 10  # Added to dev's real and expected errors, or a flawless dev would hide all.


def signals(
    metric: str, formula: Formula, new: Statistics, calibration: Calibration
) -> tuple[float, dict[str, float]]:
    """Return the linked score on dev, and how far each linked expectation has moved from there.

    Without dev, all start from 0.
    """
    start, moved = (
        0.0,
        {name: formula.linked(v) for name, v in Expectation.of(new).values(metric).items()},
    )
    if calibration.counted and calibration.expected and metric in calibration.score:
        trials = np.inf if metric == "log_loss" else calibration.counted.trials(metric)
        shrunk = 1 / (1 + _PRIOR_ERRORS / trials)
        start = formula.linked(shrunk * calibration.score[metric])
        for name, value in calibration.expected.values(metric).items():
            moved[name] -= formula.linked(shrunk * value)
        # The share of wrong clear cases, drawn towards dev's where there are few.
        (cases, wrong), (now, wrong_now) = calibration.clear.sum(1), new.clear.by_tag.sum(1)
        usual = (wrong + _PRIOR_ERRORS) / (cases + 2 * _PRIOR_ERRORS)
        share = (wrong_now + _PRIOR_ERRORS) / (now + _PRIOR_ERRORS / usual)
        moved["clear"] = formula.linked(1 - share) - formula.linked(1 - usual)
    distance = calibration.distance(new.profile)
    return start, {"clear": 0.0, **moved, "distance_squared": distance**2, "constant": 1.0}


@dataclass(frozen=True, slots=True, eq=False)
class Estimate:
    counts: Counts
    log_loss: float  # NaN for a tagger without probabilities.

    @classmethod
    def of(
        cls, totals: Statistics, calibration: Calibration, formulas: Mapping[str, Formula]
    ) -> "Estimate":
        def value(metric: str) -> float:
            return _limited(metric, formulas[metric], totals, calibration)

        new = Expectation.of(totals)
        tokens, loss = new.judge.tokens, value("log_loss")
        counts = Counts(tokens, value("accuracy") * tokens)
        if new.judge.predicted or new.judge.gold:
            model = "pool" if "pool" in formulas["f1"].coefficients else "judge"
            counts += _entities(value("f1"), model, new, calibration)
        return cls(counts, loss)

    def value(self, metric: str) -> float:
        return float(self.log_loss if metric == "log_loss" else getattr(self.counts, metric))

    def variance(self, metric: str, calibration: Calibration, repeats: Repeats) -> float:
        """Return the variance that comes from sampling the new text and dev."""
        value = self.value(metric)
        if metric == "log_loss":  # A token's loss has about this variance if errors are rare.
            sampled = 2 * value / self.counts.tokens * repeats.design_effect(entities=False)
        else:  # With one success and one failure added, so that 0 and 1 are not certain.
            trials = self.counts.trials(metric) / repeats.design_effect(metric != "accuracy")
            share = (trials * value + 1) / (trials + 2)
            sampled = share * (1 - share) / (trials + 1)
        on_dev = calibration.variances.get(metric, 0.0)
        if on_dev and metric != "log_loss":  # Dev's score is a factor of the estimate.
            on_dev *= min(1, value / max(calibration.score[metric], 1e-9)) ** 2
        return float(sampled + on_dev)

    def scale(self, metric: str, new: Profile, calibration: Calibration) -> float:
        """Return what the method's own error is proportional to. On dev itself there is none."""
        if calibration.setting == "pretrained":  # It knows words that the labelled text lacks.
            return float(calibration.distance(new) ** 0.5)
        if calibration.score:
            return float(new.unknown / new.tokens * calibration.distance(new) ** 0.5)
        value = self.value(metric)
        return value if metric == "log_loss" else float((value * (1 - value)) ** 0.5)

    def interval(
        self,
        metric: str,
        new: Profile,
        repeats: Repeats,
        calibration: Calibration,
        correction: Correction,
        level: float,
    ) -> Metric:
        """Sampling errors are normal, and the method's own follow their left-out quantiles."""
        sampling = normal_quantile(level) * self.variance(metric, calibration, repeats) ** 0.5
        own = correction.quantile(metric, level) * self.scale(metric, new, calibration)
        margin = float(np.hypot(sampling, own))
        value, most = self.value(metric), np.inf if metric == "log_loss" else 1.0
        return Metric(value, max(0.0, value - margin), min(most, value + margin))


def _limited(metric: str, formula: Formula, totals: Statistics, calibration: Calibration) -> float:
    def by(formula: Formula) -> float:
        return formula(*signals(metric, formula, totals, calibration))

    if "tagger" in formula.coefficients and metric in calibration.score:
        return min(by(formula), by(_POOL) + _BENEFIT_OF_DOUBT)
    if formula.link == "log" and metric != "log_loss":  # A power could take a rise past 1.
        return min(by(formula), max(calibration.score.get(metric, 1.0), by(_ODDS)))
    return by(formula)


def _entities(f1: float, model: str, new: Expectation, calibration: Calibration) -> Counts:
    """Return the counts that have this F1, the number of true entities being scaled on dev."""
    predicted, gold, found_per_right = new.judge.predicted, getattr(new, model).gold, 1.0
    if (dev := calibration.counted) and calibration.expected:
        gold *= (dev.gold + 1) / (getattr(calibration.expected, model).gold + 1)
        found_per_right = (dev.found + 1) / (dev.right + 1)  # 1 if matches must be exact.
    right = f1 * (predicted + gold / found_per_right) / 2
    right = min(right, predicted, gold / found_per_right)
    return Counts(0, 0, predicted, right, gold, min(gold, right * found_per_right))
