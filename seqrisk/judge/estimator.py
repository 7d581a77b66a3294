"""A trained judge, calibrated for one tagger."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import isfinite

import numpy as np

from seqrisk._base.archive import Archive
from seqrisk._base.arrays import Groups
from seqrisk._base.errors import InputError
from seqrisk._base.types import Floats
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.metrics import Counts
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.estimation.confidences import Confidences, Output
from seqrisk.estimation.method import Estimator, Evidence
from seqrisk.estimation.posterior import Posterior
from seqrisk.estimation.result import Caveat, Metric, Result
from seqrisk.estimation.sampling import metric_names
from seqrisk.estimation.tables import ErrorTables
from seqrisk.judge.breakage import Limits, clear_tags
from seqrisk.judge.caveats import TagSets, estimate_caveats
from seqrisk.judge.formula import PLAIN, Calibration, Correction, Estimate, correction
from seqrisk.judge.panel import Panel
from seqrisk.judge.pooling import Opinion, logs, pool
from seqrisk.judge.shift import entity_share, shift_caveats, usual_tags, word_kinds
from seqrisk.judge.statistics import Dissent, Judgement, Statistics, cross_entropies
from seqrisk.taggers.protocol import Tagging, is_bare

READ_TOKENS = 100_000  # Of the new text, before any batch is judged.


@dataclass(frozen=True, eq=False)
class JudgeEstimator(Estimator[Statistics]):
    """It holds neither the tagger nor any text, and serves any number of batches."""

    judge: Panel  # Its tags are the tagger's, then any that only the labelled text has.
    tags: tuple[str, ...]  # The tagger's.
    unlabelled_tags: tuple[str, ...]  # The tagger's that the labelled text lacks.
    conventions: Conventions
    calibration: Calibration
    caveats: Sequence[Caveat]  # Those that hold for any text.

    @classmethod
    def from_archive(
        cls, archive: Archive, tags: Sequence[str], conventions: Conventions
    ) -> "JudgeEstimator":
        from seqrisk.judge import storage

        return storage.from_archive(archive, conventions)

    def to_archive(self) -> Archive:
        from seqrisk.judge import storage

        return storage.to_archive(self)

    def for_text(self, evidence: Evidence) -> "JudgeEstimator":
        sample = evidence.text.sample(READ_TOKENS, evidence.seed)
        return replace(self, judge=self.judge.joined_by(evidence.judges).with_target_counts(sample))

    def posterior(self, batch: Corpus, tagging: Tagging) -> Posterior:
        """Return each tag's and entity's probability. They add up to the batch's estimate."""
        found = self.examine(batch, tagging, self.judge.predict_proba(batch))
        [totals] = found.sums()
        return found.posterior.agreeing_with(self.estimate(totals, self.breakage(totals)).counts)

    def measure(
        self, batch: Corpus, tagging: Tagging, groups: Groups | None = None
    ) -> tuple[Statistics, Iterable[Statistics]]:
        by_member = self.judge.members_proba(batch)
        found = self.examine(batch, tagging, self.judge.pooled(by_member))
        votes = [member.argmax(axis=1) for member in by_member]
        dissent = Dissent.of(batch, self.judge.tags, tagging.best, votes)
        whole = replace(found.sums()[0], tables=ErrorTables.of(found.posterior), dissent=dissent)
        return whole, found.sums(groups) if groups else ()

    def examine(self, batch: Corpus, tagging: Tagging, judged: Floats) -> Judgement:
        """Set the tagger's output against (T, K) the judge's probabilities."""
        output = Output(self.judge.tags, tagging.best, batch.offsets, self.conventions)
        weights = self.calibration.weights
        own = [Opinion.of(tagging, output).logs()] if weights[1] else []
        pooled = pool([logs(judged), *own], weights[: 1 + len(own)])
        confidences, spelling = (
            Confidences.under(pooled, output),
            self.judge.lexical.spelling(batch),
        )
        usual, shares = usual_tags(self.judge.lexical, spelling, output.tags)
        return Judgement(
            Posterior(batch, pooled, confidences, len(self.tags)),
            [
                Confidences.under(judged, output),
                confidences,
                confidences if is_bare(tagging) else Confidences.own(tagging, output),
            ],
            cross_entropies([judged, pooled], tagging.probabilities),
            clear_tags(judged, usual[batch.word_ids], shares[batch.word_ids]),
            word_kinds(self.judge.lexical, spelling),
        )

    def estimate(self, totals: Statistics, broken: Caveat | None) -> Estimate:
        """A broken tagger is like none that the corrections were fitted on, and has no say."""
        formulas = PLAIN if broken else self._correction(self.calibration).formulas
        return Estimate.of(totals, self.calibration, formulas)

    def breakage(self, totals: Statistics) -> Caveat | None:
        return self._limits.breakage(totals.clear, totals.counts("judge"))

    def conclude(self, total: Statistics, level: float) -> Result:
        return self.conclude_slice(total, level)[0]

    def conclude_slice(self, total: Statistics, level: float) -> tuple[Result, Counts]:
        result, counts = self._figures(total, level)
        if total.tables is None or total.dissent is None:
            return result, counts
        return replace(
            total.tables.added_to(result, self.judge.tags, counts),
            diagnostics=self._diagnostics(total, total.dissent),
            disagreements=total.dissent.listed(self.judge.names),
        ), counts

    def _figures(self, total: Statistics, level: float) -> tuple[Result, Counts]:
        totals = total
        if not totals.counts("judge").tokens:
            raise InputError("no token is left to judge: every predicted tag is ignored.")
        broken = self.breakage(totals)
        estimate = self.estimate(totals, broken)
        known = self.calibration.without_dev("no dev") if broken else self.calibration
        names = [name for name in metric_names(self.tags) if isfinite(estimate.value(name))]
        metrics = {name: self._interval(name, estimate, total, known, level) for name in names}
        if not broken and any(caveat.code == "own-teacher" for caveat in self.caveats):
            # A judge sees as little of its student's errors as if it had learned from the student.
            blind = known.without_dev("bare, no labels")
            for name in metrics.keys() - {"log_loss"}:
                low = self._interval(name, estimate, total, blind, level).low
                metrics[name] = replace(metrics[name], low=min(metrics[name].low, low))
        found = self._caveats(total, metrics, broken)
        result = Result("judge", totals.profile.tokens, level, "empirical", metrics, found)
        return result, estimate.counts

    @cached_property
    def _limits(self) -> Limits:
        tags, ignored = self.judge.tags, self.conventions.ignored(self.judge.tags)
        excused = {*tags[len(self.tags) :], *np.array(tags)[ignored].tolist()}
        return Limits.of(self.calibration.clear, tags, excused)

    @cached_property
    def _tag_sets(self) -> TagSets:
        unshared = self.judge.tags[len(self.tags) :] + self.unlabelled_tags
        return TagSets.of(self.judge.tags, unshared, entity_share(self.judge.lexical))

    def _correction(self, calibration: Calibration) -> Correction:
        return correction(is_entity_tagset(self.tags), calibration.setting, calibration.has_encoder)

    def _interval(
        self, name: str, estimate: Estimate, total: Statistics, known: Calibration, level: float
    ) -> Metric:
        new = total.profile
        return estimate.interval(name, new, total.repeats, known, self._correction(known), level)

    def _caveats(
        self, total: Statistics, metrics: Mapping[str, Metric], broken: Caveat | None
    ) -> list[Caveat]:
        if broken:
            found = [broken]
        else:
            found = list(estimate_caveats(metrics, self.calibration.score))
            found += self._tag_sets.few_entities(total.tags[0], total.counts("judge").predicted)
        return [
            *found,
            *shift_caveats(total.profile, self.calibration.profile),
            *total.repeats.caveats(),
            *self._tag_sets.differences(total.tags.sum(axis=0)),
            *self.caveats,
        ]

    def _diagnostics(self, totals: Statistics, dissent: Dissent) -> dict[str, object]:
        new = totals.profile
        headline, names = metric_names(self.tags)[0], self.judge.names
        found: dict[str, object] = {
            "setting": self.calibration.setting,
            "weights": dict(zip(("judge", "tagger"), self.calibration.weights, strict=True)),
            "uncorrected": Estimate.of(totals, self.calibration, PLAIN).value(headline),
            "encoder": self.judge.encoder,
            "members": dict(zip(names, self.judge.weights, strict=True)),
            "differing": dict(zip(names, (dissent.differing / new.tokens).tolist(), strict=True)),
        }
        if self.calibration.profile is not None:
            found["distance"] = self.calibration.distance(new)
            found["unfamiliar_words"] = new.share(new.words - new.familiar)
        return found
