"""A trained judge, calibrated for one tagger."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.types import Floats
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import entity_tags, is_entity_tagset, roles
from seqrisk.corpus.text import Text
from seqrisk.estimation.breakdown import class_row, tag_rows
from seqrisk.estimation.judge import caveats
from seqrisk.estimation.judge.breakage import ClearCases, breakage
from seqrisk.estimation.judge.calibration import Calibration, Expectation
from seqrisk.estimation.judge.corrections import Correction, correction
from seqrisk.estimation.judge.dissent import Dissent
from seqrisk.estimation.judge.estimate import PLAIN, Estimate
from seqrisk.estimation.judge.familiarity import entity_share, profile, usual_tags
from seqrisk.estimation.judge.posterior import Posterior
from seqrisk.estimation.judge.statistics import Statistics, Tables, Totals
from seqrisk.estimation.repeats import Repeats
from seqrisk.estimation.result import Caveat, Confusion, Metric, Result
from seqrisk.estimation.sampling import metric_names
from seqrisk.estimation.shift import shift_caveats
from seqrisk.panel.confidences import Confidences, Output
from seqrisk.panel.opinion import Opinion
from seqrisk.panel.panel import Panel
from seqrisk.panel.pooling import logs, pool
from seqrisk.taggers.protocol import Tagging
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
        posterior, totals = self.examine(batch, tagging, self.judge.run(batch).probabilities)
        return posterior.agreeing_with(self.estimate(totals).counts)

    def measure(self, batch: Corpus, tagging: Tagging) -> Statistics:
        judged = self.judge.run(batch)
        posterior, totals = self.examine(batch, tagging, judged.probabilities)
        right = posterior.confidences
        starts = right.starts.sum(axis=1)
        starts[right.output.entities.start] += 1
        repeats = Repeats.of(batch, np.add.reduceat(starts, batch.offsets[:-1]))
        dissent = Dissent.of(batch, judged.tags, tagging.best, judged.votes)
        return Statistics(totals, Tables.of(posterior), repeats, dissent)

    def examine(self, batch: Corpus, tagging: Tagging, judged: Floats) -> tuple[Posterior, Totals]:
        """Set the tagger's output against (T, K) the judge's probabilities."""
        output = Output(self.judge.tags, tagging.best, batch.offsets, self.conventions)
        pooled = pool([logs(judged), Opinion.of(tagging, output).logs()], self.calibration.weights)
        confidences, spelling = Confidences.under(pooled, output), self.lexical.spelling(batch)
        usual = usual_tags(self.lexical, spelling, output.tags)
        totals = Totals(
            Expectation.of(judged, pooled, confidences, tagging),
            ClearCases.of(judged, usual, batch.word_ids, output),
            profile(self.lexical, batch, spelling),
        )
        return Posterior(batch, pooled, confidences, len(self.tags)), totals

    def estimate(self, totals: Totals) -> Estimate:
        """A broken tagger is like none that the corrections were fitted on, and has no say."""
        fitted = self._correction(self.calibration)
        formulas = PLAIN if self.breakage(totals) else fitted.formulas
        return Estimate.of(totals, self.calibration, formulas)

    def breakage(self, totals: Totals) -> Caveat | None:
        tags, ignored = self.judge.tags, self.conventions.ignored(self.judge.tags)
        excused = {*tags[len(self.tags) :], *np.array(tags)[ignored].tolist()}
        return breakage(totals.clear, self.calibration.clear, tags, excused, totals.expected.judge)

    def conclude(self, total: Statistics, level: float) -> Result:
        totals, tables, tags = total.totals, total.tables, self.judge.tags
        if not totals.expected.judge.tokens:
            raise InputError("no token is left to judge: every predicted tag is ignored.")
        estimate = self.estimate(totals)
        names = [name for name in metric_names(self.tags) if np.isfinite(estimate.value(name))]
        metrics = {name: self._interval(name, estimate, total, level) for name in names}
        confusion = tables.confusion_for(estimate.counts)
        types = zip(roles(entity_tags(tags)).types, tables.types_for(estimate.counts), strict=True)
        return Result(
            "judge",
            totals.profile.tokens,
            level,
            "empirical",
            metrics,
            self._caveats(total, metrics, confusion),
            per_tag=tag_rows(tags, confusion),
            per_type=[class_row(name, row) for name, row in types if row.predicted or row.gold],
            confusion=Confusion(tags, confusion.tolist()),
            likely_errors=tables.errors.listed,
            likely_missed=tables.missed.listed,
            costly_words=tables.words.listed(tables.error_odds(estimate.counts)),
            diagnostics=self._diagnostics(totals, total.dissent),
            disagreements=total.dissent.listed(self.judge.names),
        )

    def _correction(self, calibration: Calibration) -> Correction:
        return correction(is_entity_tagset(self.tags), calibration.setting, calibration.has_encoder)

    def _interval(self, name: str, estimate: Estimate, total: Statistics, level: float) -> Metric:
        def in_setting(calibration: Calibration) -> Metric:
            fitted = self._correction(calibration)
            return estimate.interval(
                name, total.totals.profile, total.repeats, calibration, fitted, level
            )

        if self.breakage(total.totals):
            return in_setting(self.calibration.without_dev("no dev"))
        metric = in_setting(self.calibration)
        if name != "log_loss" and any(caveat.code == "own-teacher" for caveat in self.caveats):
            # A judge sees as little of its student's errors as if it had learned from the student.
            blind = in_setting(self.calibration.without_dev("bare, no labels"))
            return replace(metric, low=min(metric.low, blind.low))
        return metric

    def _caveats(
        self, total: Statistics, metrics: Mapping[str, Metric], confusion: Floats
    ) -> list[Caveat]:
        totals, tags, calibration = total.totals, self.judge.tags, self.calibration
        if broken := self.breakage(totals):
            found = [broken]
        else:
            found = list(caveats.estimate_caveats(metrics, calibration.score))
            predicted = totals.expected.judge.predicted
            found += caveats.entity_caveats(tags, predicted, confusion, entity_share(self.lexical))
        return [
            *found,
            *shift_caveats(totals.profile, calibration.profile),
            *total.repeats.caveats(),
            *caveats.tag_caveats(tags, tags[len(self.tags) :] + self.unlabelled_tags, confusion),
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
