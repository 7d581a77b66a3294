"""The tensor method behind the common signature: fit, measure each batch, conclude."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from seqrisk._base.errors import InputError
from seqrisk._base.types import Bools, Floats
from seqrisk.chain import Chain
from seqrisk.corpus.corpus import Corpus
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.result import Caveat, ClassRow, Confusion, Metric, Result
from seqrisk.estimation.tensor import screening
from seqrisk.estimation.tensor.analysis import Analysis, analyse
from seqrisk.estimation.tensor.positions import bounded
from seqrisk.estimation.tensor.recalibration import Recalibration, recalibrate
from seqrisk.estimation.tensor.solution import Solution
from seqrisk.estimation.tensor.statistics import GROUPS, Sums, measure
from seqrisk.estimation.tensor.verdict import verdict
from seqrisk.estimation.tensor.views import Views
from seqrisk.taggers.protocol import Tagging

_CHECKED_TOKENS = 200_000
_ITERATIONS = 25
_RESAMPLES = (20, 100)  # The fewest and the most.
_BOOTSTRAP_WORK = 2e7  # A resample costs K^4, so above 21 tags there are fewer of them.


def fit(evidence: Evidence) -> "TensorEstimator":
    """Check the tagger and sharpen its views on a sample of the text. No labels are used."""
    sample, chain = screening.draw_sample(evidence)
    caveats = screening.tagger_caveats(evidence.tagger) + screening.sample_caveats(sample, chain)
    return _fit(evidence, chain, caveats)


def fit_if_ok(evidence: Evidence) -> "TensorEstimator | Caveat":
    """Return the estimator if its verdict on a sample is `ok`, and otherwise the first objection.

    The quick screen goes first, so most taggers and texts cost no decomposition.
    """
    found = screening.screened(evidence)
    if isinstance(found, Caveat):
        return found
    sample = evidence.text.sample(_CHECKED_TOKENS, evidence.seed)
    try:
        estimator = _fit(evidence, found, [])
        result = estimator.conclude(estimator.measure(sample, evidence.tagger.run(sample)), 0.9)
    except InputError as error:
        return Caveat("not-applicable", f"Not applicable: {error}", "unreliable")
    return next((caveat for caveat in result.warnings if caveat.trust != "ok"), estimator)


def _fit(evidence: Evidence, chain: Chain, caveats: list[Caveat]) -> "TensorEstimator":
    tagger = evidence.tagger
    hopeless = any(caveat.trust == "unreliable" for caveat in caveats)  # So spare the user's time.
    resamples = int(np.clip(_BOOTSTRAP_WORK / len(tagger.tags) ** 4, *_RESAMPLES))
    return TensorEstimator(
        tags=tuple(tagger.tags),
        counted=~evidence.conventions.ignored(tagger.tags),
        model=Chain(
            np.zeros((1, len(tagger.tags))), chain.transition, None, chain.start, chain.end
        ),
        recalibration=recalibrate(chain, 1 if hopeless else _ITERATIONS),
        resamples=_RESAMPLES[0] if hopeless else resamples,
        caveats=tuple(dict.fromkeys(caveats)),
        seed=evidence.seed,
    )


@dataclass(frozen=True, slots=True, eq=False)
class TensorEstimator:
    """The fitted method: sharpened views, and what is needed of the tagger to conclude."""

    tags: tuple[str, ...]
    counted: Bools  # (K,) whether tokens with this true tag count towards accuracy
    model: Chain  # The tagger's transition, start and end scores.
    recalibration: Recalibration
    resamples: int
    caveats: tuple[Caveat, ...]  # Those known before the text is measured.
    seed: int

    def views(self, chain: Chain) -> Views:
        return Views.of(self.recalibration(chain))

    def measure(self, batch: Corpus, tagging: Tagging) -> Sums:
        if tagging.chain is None:
            raise screening.NotApplicable("this estimator was fitted to a linear-chain tagger.")
        # Small batches fill few groups, so each starts at a group of its own.
        first_group = int(batch.keys.sum() % GROUPS + tagging.best.sum()) % GROUPS
        return measure(tagging.chain, tagging.best, self.views(tagging.chain), first_group)

    def analyse(self, total: Sums) -> Analysis:
        return analyse(total, self.model, self.resamples, np.random.default_rng(self.seed))

    def conclude(self, total: Sums, level: float) -> Result:
        return self.result(self.analyse(total), level)

    def result(self, analysis: Analysis, level: float) -> Result:
        """Intervals are the estimate plus or minus Student's t times the bootstrap's spread."""
        values, freedom = self._metrics(analysis.solution), max(analysis.groups - 1, 1)
        replicates = [self._metrics(replicate.solution) for replicate in analysis.replicates]
        widening = float(np.sqrt(1 + 1 / freedom))
        errors = {name: widening * float(np.std([r[name] for r in replicates])) for name in values}
        t = float(stdtrit(freedom, (1 + level) / 2))
        ceilings = {"accuracy": 1.0, "log_loss": self._worst_log_loss(analysis)}
        confusion = _tidied(analysis.solution.confusion, analysis.sums.predicted)
        return Result(
            method="tensor",
            tokens=analysis.tokens,
            level=level,
            interval="bootstrap",
            metrics={n: _metric(values[n], t * errors[n], ceilings[n]) for n in values},
            warnings=(*self.caveats, *verdict(analysis, self.tags, errors)),
            per_tag=self._per_tag(confusion),
            confusion=Confusion(self.tags, confusion.tolist()),
            diagnostics=_diagnostics(analysis, errors),
        )

    def _metrics(self, solution: Solution) -> dict[str, float]:
        confusion = solution.confusion
        correct, counted = confusion.diagonal() @ self.counted, confusion[self.counted].sum()
        return {
            "accuracy": float(correct / max(counted, 1)),
            "log_loss": solution.log_loss / max(float(solution.counts.sum()), 1),
        }

    def _worst_log_loss(self, analysis: Analysis) -> float:
        """Return a bound, per token, that holds whichever allowed tags are true."""
        links = (self.model.transition, self.model.start, self.model.end)
        return float(
            sum(np.ptp(bounded(s)) for s in links) - analysis.sums.lowest / analysis.tokens
        )

    def _per_tag(self, confusion: Floats) -> list[ClassRow]:
        counts = confusion * self.counted[:, None]
        columns = zip(self.tags, counts.sum(0), counts.sum(1), counts.diagonal(), strict=True)
        rows = [_row(tag, *map(float, totals)) for tag, *totals in columns]
        return [row for row, counted in zip(rows, self.counted, strict=True) if counted]


def _metric(value: float, reach: float, ceiling: float) -> Metric:
    value = float(np.clip(value, 0, ceiling))
    return Metric(value, max(value - reach, 0.0), min(value + reach, ceiling))


def _row(tag: str, predicted: float, actual: float, correct: float) -> ClassRow:
    wholes = (predicted, actual, (predicted + actual) / 2)
    return ClassRow(tag, predicted, actual, correct, *(correct / n if n else 0.0 for n in wholes))


def _tidied(confusion: Floats, predicted: Floats) -> Floats:
    """Remove negative counts, keeping each tag's correct and predicted totals where possible."""
    correct = np.clip(confusion.diagonal(), 0, predicted)
    wrong = (np.maximum(confusion, 0) + 1e-9) * (1 - np.eye(len(correct)))
    return np.diag(correct) + wrong / wrong.sum(axis=0) * (predicted - correct)


def _diagnostics(analysis: Analysis, errors: Mapping[str, float]) -> dict[str, Any]:
    fit, solution, tokens = analysis.fit, analysis.solution, analysis.tokens
    return {
        "lambda": fit.lambda_min,
        "separation": fit.separation,
        "pi_min": fit.pi_min,
        "interior_tokens": round(fit.count),
        "residual": fit.residual,
        "excess_residual": analysis.excess_residual,
        "dependence_ratio": analysis.dependence_ratio,
        "dependence_p_value": analysis.dependence_p_value,
        "converged": fit.converged,
        "matching_gap": solution.matching.gap / tokens,
        "renamed_resamples": analysis.renamed,
        "pair_loss": solution.pair_loss / tokens,
        "single_loss": solution.single_loss / tokens,
        "standard_errors": dict(errors),
    }
