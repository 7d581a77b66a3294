"""A ranking of taggers. How far apart two are is known far better than how good either is.

What the judge gets wrong about a token counts alike for all taggers that give it the same tag.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from seqrisk._base.display import html_table, plain
from seqrisk._base.interning import intern
from seqrisk._base.types import Floats
from seqrisk.corpus.corpus import Corpus
from seqrisk.estimation.method import Estimator
from seqrisk.estimation.result import SCHEMA, Metric, Result
from seqrisk.estimation.sampling import normal_quantile
from seqrisk.taggers.protocol import Tagger, confidence

SAMPLED_TOKENS = 20_000
_DRAWS = 20_000


@dataclass(frozen=True, slots=True, repr=False)
class Ranking:
    """Each tagger's result by its name, the best first."""

    metric: str  # "f1" for entities, otherwise "accuracy".
    results: Mapping[str, Result]
    behind: Mapping[str, Metric] = field(default_factory=dict)  # The best; paired intervals.
    more_tokens: int | None = None  # Of labels, to separate the first two, unless they are tied.
    probability_best: Mapping[str, float] = field(default_factory=dict)

    @property
    def best(self) -> str | None:
        """The first, unless a tagger that is not broken has an `unreliable` result."""
        first, *others = self.results.values()
        is_known = first.shown() and all(r.shown() or _is_broken(r) for r in others)
        return next(iter(self.results)) if is_known else None

    @property
    def is_labelled(self) -> bool:
        return next(iter(self.results.values())).method == "labels"

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        ranking = [{"model": name, **result.to_dict()} for name, result in self.results.items()]
        found = {"schema": SCHEMA, "metric": self.metric, "best": self.best, "ranking": ranking}
        found |= {"behind": plain(self.behind), "probability_best": dict(self.probability_best)}
        return found | {"more_tokens": self.more_tokens} if self.is_labelled else found

    def __str__(self) -> str:
        return "\n".join(
            f"{name}: {self.metric} {figure}{gap and ', behind by '}{gap}, trust: {trust}"
            for name, figure, trust, gap in self._rows()
        )

    def __repr__(self) -> str:
        return f"<Ranking of {len(self.results)} taggers by {self.metric}, best {self.best}>"

    def _repr_html_(self) -> str:
        header = ["", self.metric, "trust", "behind by"]
        return html_table(f"best: {self.best or 'not known'}", header, self._rows())

    def _rows(self) -> Iterator[list[str]]:
        for name, result in self.results.items():
            figure = result.shown().get(self.metric)
            gap = self.behind.get(name) if figure and self.best else None
            yield [name, _bounded(figure) or "not known", result.trust, _bounded(gap)]


def _is_broken(result: Result) -> bool:
    return any(warning.code == "tagger-broken" for warning in result.warnings)


def correlations(
    taggers: Sequence[Tagger], estimators: Sequence[Estimator[Any]], text: Corpus
) -> Floats:
    """Return (N, N) the share of their expected mistakes that two taggers have in common."""
    said, doubts = [], []
    for tagger, estimator in zip(taggers, estimators, strict=True):
        tagging = tagger.run(text)
        said.append(np.array(tagger.tags, dtype=object)[tagging.best])
        if posterior := estimator.posterior(text, tagging):
            doubts.append(1 - posterior.confidences.tokens)
        else:
            doubts.append(1 - own if (own := confidence(tagging)) is not None else said[-1] != "O")
    tags = intern(np.concatenate(said))[1].reshape(len(taggers), -1)
    roots = np.sqrt(np.maximum(doubts, 1e-12))
    roots /= np.linalg.norm(roots, axis=1, keepdims=True)
    return np.array([((tags == own) * roots) @ root for own, root in zip(tags, roots, strict=True)])


def gap_variances(metrics: Sequence[Metric], level: float, correlated: Floats) -> Floats:
    """Return (N, N) the variance of the error in each difference of two estimates."""
    deviations = np.array([deviation(metric, level) for metric in metrics])
    squares = deviations[:, None] ** 2 + deviations**2
    return np.maximum(squares - 2 * correlated * np.outer(deviations, deviations), 0)


def deviation(metric: Metric, level: float) -> float:
    """Return the standard error that an interval stands for. One side may be cut off at 0 or 1."""
    return max(metric.high - metric.value, metric.value - metric.low) / normal_quantile(level)


def chances_of_being_best(values: Sequence[float], variances: Floats) -> Floats:
    """Take the (N, N) variances of the differences, as normal. Those that tie share the chance."""
    covariance = (variances[0][:, None] + variances[0] - variances) / 2  # Of leads over the first.
    scales, axes = np.linalg.eigh(covariance)
    noise = np.random.default_rng(0).normal(size=(_DRAWS, len(values)))
    draws = np.asarray(values) + noise @ (axes * np.sqrt(np.maximum(scales, 0))).T
    is_best = draws >= draws.max(axis=1, keepdims=True) - 1e-7
    return (is_best / is_best.sum(axis=1, keepdims=True)).mean(axis=0)


def _bounded(metric: Metric | None) -> str:
    return f"{metric.value:.3f} ({metric.low:.3f} to {metric.high:.3f})" if metric else ""
