"""The geometry of the page's charts, in per cent of their width and height."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass

from seqrisk.estimation.result import Confusion, Metric

_DOTTED_POINTS = 120  # More are drawn as a line and a band alone.
_X_LABELS, _LABEL_CHARACTERS = 5, 16
_HEAT_TAGS = 25
_SHADES = 6


@dataclass(frozen=True, slots=True)
class Axis:
    """A range of shares that starts and ends on round numbers."""

    low: float
    high: float
    step: float

    @classmethod
    def around(cls, values: Sequence[float]) -> "Axis":
        low, high = max(0.0, min(values) - 0.004), min(1.0, max(values) + 0.004)
        step = next(s for s in (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.25) if high - low <= 4.5 * s)
        return cls(math.floor(low / step) * step, math.ceil(high / step) * step, step)

    def at(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 2)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        steps = range(round((self.high - self.low) / self.step) + 1)
        values = [self.low + i * self.step for i in steps]
        return [(self.at(value), f"{round(100 * value, 1):g}%") for value in values]


@dataclass(frozen=True, slots=True)
class Point:
    label: str
    metric: Metric
    state: str  # A level of trust, or "failed".
    note: str = ""


@dataclass(frozen=True, slots=True)
class Series:
    """Estimates from left to right, each with its interval."""

    points: Sequence[Point]
    dev: float | None
    joined: bool  # Whether neighbours follow each other in time.
    axis: Axis

    @classmethod
    def of(cls, points: Sequence[Point], dev: float | None, joined: bool) -> "Series":
        ends = [end for point in points for end in (point.metric.low, point.metric.high)]
        return cls(points, dev, joined, Axis.around(ends if dev is None else [*ends, dev]))

    def x(self, index: int) -> float:
        return round(100 * (index + 0.5) / len(self.points), 3)

    def y(self, value: float) -> float:
        return round(100 - self.axis.at(value), 2)

    @property
    def dotted(self) -> bool:
        return len(self.points) <= _DOTTED_POINTS

    @property
    def line(self) -> str:
        return " ".join(self._corners("value"))

    @property
    def band(self) -> str:
        return " ".join([*self._corners("high"), *reversed(self._corners("low"))])

    @property
    def labelled(self) -> list[tuple[int, str]]:
        """A few evenly spaced points: each one's index, and a label that is short enough."""
        last = len(self.points) - 1
        indices = sorted({round(i * last / (_X_LABELS - 1)) for i in range(_X_LABELS)})
        labels = shortened([point.label for point in self.points], _LABEL_CHARACTERS)
        return [(index, labels[index]) for index in indices]

    def _corners(self, end: str) -> list[str]:
        heights = (self.y(getattr(point.metric, end)) for point in self.points)
        return [f"{self.x(i)},{y}" for i, y in enumerate(heights)]


@dataclass(frozen=True, slots=True)
class HeatMap:
    """The confusion matrix, cut down to the tags that take part in the most errors."""

    tags: Sequence[str]
    cells: Sequence[Sequence[tuple[int, int]]]  # Each count, and its shade from 0 to _SHADES.
    left_out: int

    @classmethod
    def of(cls, confusion: Confusion) -> "HeatMap":
        counts, every = confusion.counts, range(len(confusion.tags))
        totals = [sum(counts[i][j] + counts[j][i] for j in every) for i in every]
        used = sorted(
            (i for i in every if totals[i] >= 1), key=lambda i: 2 * counts[i][i] - totals[i]
        )
        shown = sorted(used[:_HEAT_TAGS], key=lambda i: confusion.tags[i])
        most = max([1, *(counts[i][j] for i in shown for j in shown if i != j)])
        cells = [[_cell(counts[i][j], most) for j in shown] for i in shown]
        return cls([confusion.tags[i] for i in shown], cells, len(used) - len(shown))


def shortened(names: Sequence[str], most: int) -> list[str]:
    """Cut names to `most` characters, keeping the place where each differs from those like it."""
    order, cut = sorted(set(names)), {}
    for i, name in enumerate(order):
        neighbours = order[max(i - 1, 0) : i] + order[i + 1 : i + 2]
        shared = (os.path.commonprefix([name, other]) for other in neighbours)  # noqa: RUF071
        stop = min(len(name), max(most, max(map(len, shared), default=0) + most // 2))
        shown = name[max(0, stop - most) : stop]
        shown = "…" + shown[1:] if stop > most else shown
        cut[name] = shown[:-1] + "…" if stop < len(name) else shown
    return [cut[name] for name in names]


def _cell(count: float, most: float) -> tuple[int, int]:
    whole = max(0, round(count))
    return whole, min(_SHADES, math.ceil(_SHADES * math.sqrt(whole / most)))
