"""Estimate any tagger by its expected accuracy and log loss under the three-view member."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import hypot

import numpy as np

from seqrisk._base.arrays import Additive, sums_by
from seqrisk._base.errors import InputError
from seqrisk._base.types import Bools, Floats
from seqrisk.chain import Expectations, expectations, log_partition
from seqrisk.corpus.corpus import Corpus
from seqrisk.estimation.result import Caveat, Confusion, Result
from seqrisk.estimation.sampling import positive_interval
from seqrisk.estimation.tables import Doubts, WordCosts, tag_rows
from seqrisk.moments.decomposition import decompose
from seqrisk.moments.statistics import accumulate
from seqrisk.taggers.protocol import Tagging
from seqrisk.tensor import screening
from seqrisk.tensor.dependence import least_correlation
from seqrisk.tensor.member import ThreeViewTagger
from seqrisk.tensor.route import Route
from seqrisk.tensor.screening import kappa
from seqrisk.tensor.verdict import Harm
from seqrisk.tensor.views import Views, bounded, log_softmax

_LEAST = 1e-12  # Stored probabilities are rounded, so a 0 among them only means "small".
_LEAST_PERSISTENCE = 0.5  # Tags come in runs if most tokens have one that persists so much.
_CHANCE_MISFIT = 3.0  # Neighbouring tokens share their views, so noise alone leaves more than 1.

_OWN_TEACHER = Caveat(
    "own-teacher",
    "This model was adapted by the tensor method and shares its mistakes, so the estimate is too "
    "high, often by two points. Draw a few labels with `seqrisk sample` to measure it.",
)


@dataclass(frozen=True, slots=True, eq=False)
class Expected(Additive):
    """Sums over a batch's tokens, under the member's posterior."""

    confusion: Floats  # (K, K) [true, predicted]
    doubt: float  # The errors that the member expects of itself.
    losses: Floats  # (3,) the log loss, the spread of the scores, and the tokens that have any
    errors: Doubts
    words: WordCosts


@dataclass(frozen=True, slots=True, eq=False)
class PosteriorEstimator(Route[Expected]):
    member: ThreeViewTagger
    counted: Bools  # (K,) whether tokens with this true tag count towards accuracy
    signs: Mapping[str, float]  # Of harm: those that the sample showed.
    learned_from: int  # Tokens.
    caveats: tuple[Caveat, ...]

    @classmethod
    def fit(cls, sample: screening.Sample) -> "PosteriorEstimator":
        """Train the member, and decompose its views to see how well the text bears it out."""
        text, tagger = sample.text, sample.evidence.tagger
        member = ThreeViewTagger.fit(text, tagger.tags, sample.tagging.best)
        views = Views.of(member.scores(text))
        caveats = sample.caveats()
        if sample.may_be_language and not _has_runs(member):
            caveats.insert(0, screening.NO_RUNS)
        caveats += screening.weak_context(least_correlation(views.local, views.context))
        if tagger.lineage.get("teacher") == "moments" and sample.may_be_language:
            caveats.append(_OWN_TEACHER)
        hopeless = any(c.trust == "unreliable" for c in caveats)  # So spare the user's time.
        signs = {
            "residual": 0.0 if hopeless else _excess_residual(views, text),
            "words": float(sample.may_be_language),
        }
        counted = ~sample.evidence.conventions.ignored(tagger.tags)
        return cls(member, counted, signs, text.n_tokens, tuple(caveats))

    def sums(self, batch: Corpus, tagging: Tagging) -> Expected:
        truth, best, tags = expectations(self.member.scores(batch)), tagging.best, self.member.tags
        wrong = truth.marginals * self.counted * (np.arange(len(tags)) != best[:, None])
        rows = np.flatnonzero(wrong.sum(axis=1) > 0.5)
        instead, chance = wrong[rows].argmax(axis=1), wrong[rows].sum(axis=1)
        return Expected(
            sums_by(best, truth.marginals, len(tags)).T,
            float((1 - truth.marginals.max(axis=1)).sum()),
            _losses(tagging, truth),
            Doubts.of(batch, rows, rows + 1, chance, tags, best[rows], instead),
            WordCosts.of(batch, best, wrong, np.ones(len(best), bool), tags),
        )

    def conclude(self, total: Expected, level: float) -> Result:
        tags, tokens = self.member.tags, round(total.confusion.sum())
        confusion = total.confusion * self.counted[:, None]
        if not self.counted.any():
            raise InputError("no token is left to estimate: every tag is ignored.")
        accuracy, (loss, spread, scored) = float(confusion.trace() / confusion.sum()), total.losses
        harm = Harm("posterior", self._signs(total), float(spread / max(scored, 1)))
        errors = {"accuracy": float(np.sqrt(max(accuracy * (1 - accuracy), 0) / tokens))}
        values = {"accuracy": accuracy}
        if scored:
            values["log_loss"] = max(float(loss / scored), 0)
            errors["log_loss"] = errors["accuracy"] * harm.score_spread
        metrics = {
            name: positive_interval(value, hypot(errors[name], harm(name)), level)
            for name, value in values.items()
        }
        metrics["accuracy"] = replace(metrics["accuracy"], high=min(metrics["accuracy"].high, 1.0))
        hopeless = any(caveat.trust == "unreliable" for caveat in self.caveats)
        return Result(
            "tensor",
            tokens,
            level,
            "empirical",
            metrics,
            self.caveats if hopeless else (*self.caveats, *harm.caveats()),
            per_tag=tag_rows(tags, confusion, self.counted),
            confusion=Confusion(tags, total.confusion.tolist()),
            likely_errors=total.errors.listed,
            costly_words=total.words.listed(1.0),
            diagnostics=harm.diagnostics(errors),
        )

    def _signs(self, total: Expected) -> dict[str, float]:
        """The less the member agrees with the tagger, the less surely its classes are tags."""
        tokens = total.confusion.sum()
        doubt, differing = float(total.doubt / tokens), float(1 - total.confusion.trace() / tokens)
        return {
            **self.signs,
            "doubt": doubt,
            "disagreement": differing / max(kappa(total.confusion), differing / 10, _LEAST),
            "smallness": self.learned_from**-0.5,
        }


def _has_runs(member: ThreeViewTagger) -> bool:
    prior, stay = np.exp(member.log_prior), np.exp(member.transition.diagonal())
    return bool(prior @ (stay - prior >= _LEAST_PERSISTENCE * (1 - prior)) > 0.5)


def _excess_residual(views: Views, text: Corpus) -> float:
    """Return the share of the third moment, beyond chance, that no K classes explain."""
    inner = np.delete(np.arange(text.n_tokens), np.append(text.offsets[:-1], text.offsets[1:] - 1))
    if len(inner) < views.local.shape[1]:
        return 0.0
    three = [view[inner] for view in (views.past, views.local, views.future)]
    fit = decompose(accumulate(three, three[1]), views.local.shape[1])
    return fit.residual * float(np.sqrt(1 - _CHANCE_MISFIT / max(fit.misfit, _CHANCE_MISFIT)))


def _losses(tagging: Tagging, truth: Expectations) -> Floats:
    """For a chain, the expected log loss is log Z less the expected score of the true path."""
    posterior = truth.marginals
    if (chain := tagging.chain) is not None:
        score = np.vdot(posterior, bounded(chain.unary))
        score += np.vdot(truth.pair_counts, bounded(chain.transition))
        score += (posterior[chain.offsets[:-1]] @ bounded(chain.start)).sum()
        score += (posterior[chain.offsets[1:] - 1] @ bounded(chain.end)).sum()
        loss, local = log_partition(chain).sum() - score, bounded(log_softmax(chain.unary))
    elif tagging.probabilities is not None:
        local = np.log(np.maximum(tagging.probabilities, _LEAST))
        loss = -np.vdot(posterior, local)
    else:
        return np.zeros(3)
    return np.array([loss, -local.min(axis=1).sum(), len(local)])
