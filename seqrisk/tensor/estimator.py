"""Estimate a chain with local scores from the moments of its own views."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from seqrisk._base.types import Bools, Floats
from seqrisk.chain import Chain
from seqrisk.corpus.corpus import Corpus
from seqrisk.estimation.result import Caveat, Confusion, Metric, Result
from seqrisk.estimation.tables import tag_rows
from seqrisk.taggers.protocol import Tagging
from seqrisk.tensor import screening
from seqrisk.tensor.analysis import Analysis, Solution, analyse
from seqrisk.tensor.dependence import leak
from seqrisk.tensor.recalibration import Recalibration, recalibrate
from seqrisk.tensor.route import Route
from seqrisk.tensor.screening import words_depend
from seqrisk.tensor.statistics import GROUPS, Sums, measure
from seqrisk.tensor.verdict import Harm, verdict
from seqrisk.tensor.views import Views, bounded

_SIGNIFICANCE = 0.005
_ITERATIONS = 25
_RESAMPLES = (20, 100)  # The fewest and the most.
_BOOTSTRAP_WORK = 2e7  # A resample costs K^4, so above 21 states there are fewer of them.


@dataclass(frozen=True, slots=True, eq=False)
class TensorEstimator(Route[Sums]):
    """The fitted method: sharpened views, and what is needed of the tagger to conclude."""

    tags: tuple[str, ...]
    counted: Bools  # (K,) whether tokens with this true tag count towards accuracy
    model: Chain  # The tagger's transition, start and end scores.
    recalibration: Recalibration
    resamples: int
    caveats: tuple[Caveat, ...]  # Those known before the text is measured.
    signs: Mapping[str, float]  # Of harm: likewise.
    seed: int

    @classmethod
    def fit(cls, sample: screening.Sample, chain: Chain) -> "TensorEstimator":
        """Sharpen the views of the sample's scores, and test them for dependence."""
        evidence, text, tags = sample.evidence, sample.text, tuple(sample.evidence.tagger.tags)
        caveats = [*sample.chain_caveats(), *sample.caveats()]
        hopeless = any(c.trust == "unreliable" for c in caveats)  # So spare the user's time.
        states, rng = evidence.states or len(tags), np.random.default_rng(evidence.seed)
        recalibration = recalibrate(text, chain, states, 1 if hopeless else _ITERATIONS, rng)
        n_states = len(recalibration.transition)
        signs = {
            "scores": leak(Views.of(recalibration(text, chain)), text.offsets),
            "words": float(words_depend(text, n_states)),
        }
        return cls(
            tags=tags,
            counted=~evidence.conventions.ignored(tags),
            model=Chain(np.zeros((1, len(tags))), chain.transition, None, chain.start, chain.end),
            recalibration=recalibration,
            resamples=int(np.clip(0 if hopeless else _BOOTSTRAP_WORK / n_states**4, *_RESAMPLES)),
            caveats=tuple(caveats),
            signs=signs,
            seed=evidence.seed,
        )

    def views(self, batch: Corpus, chain: Chain) -> Views:
        return Views.of(self.recalibration(batch, chain))

    def sums(self, batch: Corpus, tagging: Tagging) -> Sums:
        if tagging.chain is None:
            raise screening.NotApplicable("this estimator was fitted to a linear-chain tagger.")
        # Small batches fill few groups, so each starts at a group of its own.
        first_group = int(batch.keys.sum() % GROUPS + tagging.best.sum()) % GROUPS
        return measure(tagging.chain, tagging.best, self.views(batch, tagging.chain), first_group)

    def analyse(self, total: Sums) -> Analysis:
        return analyse(total, self.model, self.resamples, np.random.default_rng(self.seed))

    def conclude(self, total: Sums, level: float) -> Result:
        return self.result(self.analyse(total), level)

    def result(self, analysis: Analysis, level: float) -> Result:
        """Intervals are the estimate plus or minus Student's t times its spread and harm."""
        values, freedom = self._metrics(analysis.solution), max(analysis.groups - 1, 1)
        replicates = [self._metrics(replicate.solution) for replicate in analysis.replicates]
        widening = float(np.sqrt(1 + 1 / freedom))
        errors = {name: widening * float(np.std([r[name] for r in replicates])) for name in values}
        t = float(stdtrit(freedom, (1 + level) / 2))
        is_real = analysis.dependence_p_value < _SIGNIFICANCE
        signs = {**self.signs, "residual": analysis.excess_residual * is_real}
        harm = Harm("moments", signs, -float(analysis.sums.lowest) / analysis.tokens)
        reach = {name: t * float(np.hypot(errors[name], harm(name))) for name in values}
        ceilings = {"accuracy": 1.0, "log_loss": self._worst_log_loss(analysis)}
        confusion = _tidied(analysis.solution.confusion, analysis.sums.predicted)
        return Result(
            method="tensor",
            tokens=analysis.tokens,
            level=level,
            interval="empirical" if any(signs.values()) else "bootstrap",
            metrics={n: _metric(values[n], reach[n], ceilings[n]) for n in values},
            warnings=(*self.caveats, *verdict(analysis, self.tags, errors, harm)),
            per_tag=tag_rows(self.tags, confusion, self.counted),
            confusion=Confusion(self.tags, confusion.tolist()),
            diagnostics=_diagnostics(analysis) | harm.diagnostics(errors),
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


def _metric(value: float, reach: float, ceiling: float) -> Metric:
    value = float(np.clip(value, 0, ceiling))
    return Metric(value, max(value - reach, 0.0), min(value + reach, ceiling))


def _tidied(confusion: Floats, predicted: Floats) -> Floats:
    """Remove negative counts, keeping each tag's correct and predicted totals where possible."""
    correct = np.clip(confusion.diagonal(), 0, predicted)
    wrong = (np.maximum(confusion, 0) + 1e-9) * (1 - np.eye(len(correct)))
    return np.diag(correct) + wrong / wrong.sum(axis=0) * (predicted - correct)


def _diagnostics(analysis: Analysis) -> dict[str, Any]:
    fit, solution, tokens = analysis.fit, analysis.solution, analysis.tokens
    return {
        "states": len(fit.prior),
        "lambda": fit.lambda_min,
        "separation": fit.separation,
        "pi_min": fit.pi_min,
        "interior_tokens": round(fit.count),
        "residual": fit.residual,
        "excess_residual": analysis.excess_residual,
        "dependence_ratio": analysis.dependence_ratio,
        "dependence_p_value": analysis.dependence_p_value,
        "converged": fit.converged,
        "matching_gap": solution.gap / tokens,
        "renamed_resamples": analysis.renamed,
        "pair_loss": solution.pair_loss / tokens,
        "single_loss": solution.single_loss / tokens,
    }
