"""A trained judge, calibrated for one tagger."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import isfinite

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.groups import Groups
from seqrisk._base.types import Floats
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.metrics import Counts
from seqrisk.corpus.schemes import entity_tags, is_entity_tagset, roles
from seqrisk.corpus.text import Text
from seqrisk.estimation.breakdown import class_row, tag_rows
from seqrisk.estimation.judge.breakage import Limits, clear_tags
from seqrisk.estimation.judge.calibration import Calibration
from seqrisk.estimation.judge.caveats import TagSets, estimate_caveats
from seqrisk.estimation.judge.corrections import Correction, correction
from seqrisk.estimation.judge.dissent import Dissent
from seqrisk.estimation.judge.estimate import PLAIN, Estimate
from seqrisk.estimation.judge.examination import Examination, cross_entropies
from seqrisk.estimation.judge.familiarity import entity_share, usual_tags, word_kinds
from seqrisk.estimation.judge.posterior import Posterior
from seqrisk.estimation.judge.statistics import Statistics, Summary, Tables, Totals
from seqrisk.estimation.result import Caveat, Confusion, Metric, Result
from seqrisk.estimation.sampling import metric_names
from seqrisk.estimation.shift import shift_caveats
from seqrisk.panel.confidences import Confidences, Output
from seqrisk.panel.opinion import Opinion
from seqrisk.panel.panel import Panel
from seqrisk.panel.pooling import logs, pool
from seqrisk.taggers.protocol import Tagging, is_bare
from seqrisk.taggers.window import WindowTagger

READ_TOKENS = 100_000  # Of the new text, before any batch is judged.


@dataclass(frozen=True, eq=False)
class JudgeEstimator:
    """It holds neither the tagger nor any text, and serves any number of batches."""

    judge: Panel  # Its tags are the tagger's, then any that only the labelled text has.
    tags: tuple[str, ...]  # The tagger's.
    unlabelled_tags: tuple[str, ...]  # The tagger's that the labelled text lacks.
    conventions: Conventions
    calibration: Calibration
    caveats: Sequence[Caveat]  # Those that hold for any text.

    @property
    def lexical(self) -> WindowTagger:
        """The member that knows the labelled text's words."""
        return next(member for member in self.judge.members if isinstance(member, WindowTagger))

    def for_text(self, text: Text, seed: int = 0) -> "JudgeEstimator":
        """Return the estimator that has read this text in place of any earlier one."""
        return replace(self, judge=self.judge.having_read(text.sample(READ_TOKENS, seed)))

    def posterior(self, batch: Corpus, tagging: Tagging) -> Posterior:
        """Return each tag's and entity's probability. They add up to the batch's estimate."""
        found = self.examine(batch, tagging, self.judge.run(batch).probabilities)
        totals = found.whole()
        return found.posterior.agreeing_with(self.estimate(totals, self.breakage(totals)).counts)

    def measure(self, batch: Corpus, tagging: Tagging) -> Statistics:
        return self.measure_slices(batch, tagging, None)[0]

    def measure_slices(
        self, batch: Corpus, tagging: Tagging, groups: Groups | None
    ) -> tuple[Statistics, list[Summary]]:
        judged = self.judge.run(batch)
        found = self.examine(batch, tagging, judged.probabilities)
        [summary] = found.summaries(Groups.of(batch.offsets))
        dissent = Dissent.of(batch, judged.tags, tagging.best, judged.votes)
        whole = Statistics(summary, Tables.of(found.posterior), dissent)
        return whole, [] if groups is None else found.summaries(groups)

    def examine(self, batch: Corpus, tagging: Tagging, judged: Floats) -> Examination:
        """Set the tagger's output against (T, K) the judge's probabilities."""
        output = Output(self.judge.tags, tagging.best, batch.offsets, self.conventions)
        weights = self.calibration.weights
        own = [Opinion.of(tagging, output).logs()] if weights[1] else []
        pooled = pool([logs(judged), *own], weights[: 1 + len(own)])
        confidences, spelling = Confidences.under(pooled, output), self.lexical.spelling(batch)
        usual, shares = usual_tags(self.lexical, spelling, output.tags)
        return Examination(
            Posterior(batch, pooled, confidences, len(self.tags)),
            Confidences.under(judged, output),
            confidences,
            confidences if is_bare(tagging) else Confidences.own(tagging, output),
            cross_entropies([judged, pooled], tagging.probabilities),
            clear_tags(judged, usual[batch.word_ids], shares[batch.word_ids]),
            word_kinds(self.lexical, spelling),
        )

    def estimate(self, totals: Totals, broken: Caveat | None) -> Estimate:
        """A broken tagger is like none that the corrections were fitted on, and has no say."""
        formulas = PLAIN if broken else self._correction(self.calibration).formulas
        return Estimate.of(totals, self.calibration, formulas)

    def breakage(self, totals: Totals) -> Caveat | None:
        return self._limits.breakage(totals.clear, totals.expected.judge)

    def conclude(self, total: Statistics, level: float) -> Result:
        (result, counts), tables = self.conclude_slice(total.summary, level), total.tables
        tags, confusion = self.judge.tags, tables.confusion_for(counts)
        types = zip(roles(entity_tags(tags)).types, tables.types_for(counts), strict=True)
        return replace(
            result,
            per_tag=tag_rows(tags, confusion),
            per_type=[class_row(name, row) for name, row in types if row.predicted or row.gold],
            confusion=Confusion(tags, confusion.round(6).tolist()),
            likely_errors=tables.errors.listed,
            likely_missed=tables.missed.listed,
            costly_words=tables.words.listed(tables.error_odds(counts)),
            diagnostics=self._diagnostics(total.summary.totals, total.dissent),
            disagreements=total.dissent.listed(self.judge.names),
        )

    def conclude_slice(self, total: Summary, level: float) -> tuple[Result, Counts]:
        totals = total.totals
        if not totals.expected.judge.tokens:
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
        return TagSets.of(self.judge.tags, unshared, entity_share(self.lexical))

    def _correction(self, calibration: Calibration) -> Correction:
        return correction(is_entity_tagset(self.tags), calibration.setting, calibration.has_encoder)

    def _interval(
        self, name: str, estimate: Estimate, total: Summary, known: Calibration, level: float
    ) -> Metric:
        new = total.totals.profile
        return estimate.interval(name, new, total.repeats, known, self._correction(known), level)

    def _caveats(
        self, total: Summary, metrics: Mapping[str, Metric], broken: Caveat | None
    ) -> list[Caveat]:
        if broken:
            found = [broken]
        else:
            found = list(estimate_caveats(metrics, self.calibration.score))
            found += self._tag_sets.few_entities(
                total.tags[0], total.totals.expected.judge.predicted
            )
        return [
            *found,
            *shift_caveats(total.totals.profile, self.calibration.profile),
            *total.repeats.caveats(),
            *self._tag_sets.differences(total.tags.sum(axis=0)),
            *self.caveats,
        ]

    def _diagnostics(self, totals: Totals, dissent: Dissent) -> dict[str, object]:
        new, encoding = totals.profile, self.lexical.encoding
        headline, names = metric_names(self.tags)[0], self.judge.names
        found: dict[str, object] = {
            "setting": self.calibration.setting,
            "weights": dict(zip(("judge", "tagger"), self.calibration.weights, strict=True)),
            "uncorrected": Estimate.of(totals, self.calibration, PLAIN).value(headline),
            "encoder": self.judge.encoder or (encoding and encoding.name),
            "members": dict(zip(names, self.judge.weights, strict=True)),
            "differing": dict(zip(names, (dissent.differing / new.tokens).tolist(), strict=True)),
        }
        if self.calibration.profile is not None:
            found["distance"] = self.calibration.distance(new)
            found["unfamiliar_words"] = new.share(new.words - new.familiar)
        return found
