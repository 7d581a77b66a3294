"""The fitted numbers. `python -m benchmarks.corrections` writes them to corrections.json."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from typing import Literal

import numpy as np
from scipy.special import expit

from seqrisk.estimation.intervals import normal_quantile

VERSION = 1
LEVELS = (0.5, 0.7, 0.8, 0.9, 0.95, 0.98)  # Those for which a `Correction` has quantiles.
_EDGE = 1e-4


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
