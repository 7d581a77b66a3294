"""From the signals to the estimate and its intervals. docs/judge.md explains the formula."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from typing import TypeAlias

import msgspec
import numpy as np
from msgspec import Struct

from seqrisk.corpus.metrics import Counts
from seqrisk.estimation.result import CLASS_METRICS, ClassRow, Metric
from seqrisk.estimation.sampling import normal_quantile
from seqrisk.judge.signals import Signals, Values, link

Terms: TypeAlias = Mapping[str, float]  # Coefficients, of a signal or of a product such as "a*b".

LEVELS = (0.5, 0.7, 0.8, 0.9, 0.95, 0.98)  # Those for which a `Side` has quantiles.
LEAST_CLASS = 10  # A tag or type with fewer cases gets no interval.
_FURTHEST = 20.0  # In log odds.


class Side(Struct, frozen=True):
    """How far the truth may lie to one side of a linked estimate: a scale, times a quantile."""

    log_scale: Terms
    quantiles: tuple[float, ...]

    def reach(self, doubts: Values, level: float) -> float:
        return math.exp(total(self.log_scale, doubts)) * _interpolated(self.quantiles, level)


class Spread(Struct, frozen=True):
    """The method's own error."""

    below: Side
    above: Side


class Formula(Struct, frozen=True):
    """link(estimate) = link(score on dev) + the judge's move + terms. Files keep these numbers."""

    values: Mapping[str, Terms]  # Of accuracy, f1, balance and log_loss.
    spreads: Mapping[str, Spread]  # Of each metric, and under "class" of any one tag's or type's.


@cache
def fitted(entities: bool, has_dev: bool) -> Formula:
    """Return the formula that `benchmarks.formula` wrote."""
    stored = files(__package__).joinpath("formula.json").read_bytes()
    formulas = msgspec.json.decode(stored, type=dict[str, dict[str, Formula]])
    return formulas["entities" if entities else "tags"]["dev" if has_dev else "no dev"]


# The judge's word, with intervals that say next to nothing. It serves where no fit holds.
_WIDE = Side({}, tuple(2 * normal_quantile(level) for level in LEVELS))
PLAIN = Formula(
    {name: {} for name in ("accuracy", "f1", "balance", "log_loss")},
    {name: Spread(_WIDE, _WIDE) for name in (*CLASS_METRICS, "accuracy", "log_loss", "class")},
)


@dataclass(frozen=True, slots=True, eq=False)
class Estimate:
    signals: Signals
    formula: Formula
    counts: Counts
    log_loss: float  # NaN for a tagger without probabilities.

    @classmethod
    def of(cls, signals: Signals, formula: Formula) -> "Estimate":
        values = {}
        for name, own in signals.moves.items():
            correction = total(formula.values[name], signals.inputs(name))
            values[name] = unlink(name, own["start"] + own["judge"] + correction)
        tokens = signals.expected.tokens
        counts = Counts(tokens, values["accuracy"] * tokens)
        if "f1" in values:
            counts += _entities(values["f1"], values["balance"], signals.expected)
        return cls(signals, formula, counts, values.get("log_loss", math.nan))

    def value(self, metric: str) -> float:
        return float(self.log_loss if metric == "log_loss" else getattr(self.counts, metric))

    def interval(self, metric: str, level: float) -> Metric:
        """Sampling errors are normal, and the method's own follow their left-out quantiles."""
        value, spread = self.value(metric), self.formula.spreads[metric]
        return self._bounded(metric, value, self.counts.trials(metric), spread, level)

    def class_intervals(self, row: ClassRow, headline: str, level: float) -> dict[str, Metric]:
        spread = self.formula.spreads["class"]
        return {
            metric: self._bounded(headline, getattr(row, metric), trials, spread, level)
            for metric in CLASS_METRICS
            if (trials := row.trials(metric)) >= LEAST_CLASS
        }

    def variance(self, metric: str, value: float, trials: float) -> float:
        """Return the variance in a linked value that comes from sampling the new text and dev."""
        copies = self.signals.copies[metric in CLASS_METRICS]
        if metric == "log_loss":  # A token's has about the variance 2 value, if errors are rare.
            sampled = 2 * copies / (self.counts.tokens * value + 1)
        else:
            sampled = 1 / (trials / copies * value + 1) + 1 / (trials / copies * (1 - value) + 1)
        return sampled + self.signals.dev_variances.get(metric, 0.0)

    def doubts(self, metric: str, value: float) -> Values:
        """Return the signals of a `Spread`. It uses none that grows without bound."""
        name = self.signals.serving("f1" if metric in CLASS_METRICS else metric)
        own, linked = self.signals.moves[name], link(metric, value)
        return {
            **self.signals.inputs(name),
            "moved": math.tanh(abs(linked - own["start"]) / 2),
            "extreme": math.tanh(abs(linked) / 4),
            "height": math.tanh(linked / 4),
            "correction": math.tanh(linked - own["start"] - own["judge"]),
        }

    def _bounded(
        self, metric: str, value: float, trials: float, spread: Spread, level: float
    ) -> Metric:
        sampling = normal_quantile(level) * self.variance(metric, value, trials) ** 0.5
        doubts = self.doubts(metric, value)
        below, above = (
            math.hypot(sampling, side.reach(doubts, level)) for side in (spread.below, spread.above)
        )
        low, high = (unlink(metric, link(metric, value) + step) for step in (-below, above))
        if metric != "log_loss":  # Log odds never reach 0 or 1, so half a case more does.
            low, high = (min(max(b + (b - 0.5) / max(trials, 1), 0.0), 1.0) for b in (low, high))
        return Metric(value, min(low, value), max(high, value))


def total(terms: Terms, signals: Values) -> float:
    return sum(weight * product(term, signals) for term, weight in terms.items())


def product(term: str, signals: Values) -> float:
    return math.prod(map(signals.__getitem__, term.split("*")))


def unlink(quantity: str, linked: float) -> float:
    odds = math.exp(min(max(linked, -_FURTHEST), _FURTHEST))
    return odds if quantity in ("log_loss", "balance") else odds / (1 + odds)


@lru_cache(maxsize=256)
def _interpolated(quantiles: tuple[float, ...], level: float) -> float:
    """Interpolate on the normal scale, and beyond the known levels go on in proportion."""
    known, wanted = [normal_quantile(p) for p in LEVELS], normal_quantile(level)
    return float(wanted * np.interp(wanted, known, np.divide(quantiles, known)))


def _entities(f1: float, balance: float, expected: Counts) -> Counts:
    """Return the counts that have this F1, and as nearly as they can this precision over recall."""
    if not expected.predicted:
        return Counts(gold=expected.gold)
    most = (2 - f1) / f1
    balance = min(max(balance, 1 / most), most)
    precision = f1 * (1 + balance) / 2
    right = precision * expected.predicted
    found = right * ((expected.found + 1) / (expected.right + 1))  # The same, but for cover.
    return Counts(0, 0, expected.predicted, right, found * balance / precision, found)
