"""A trained judge, calibrated for one tagger."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import isfinite
from typing import Any

import numpy as np

from seqrisk._base.archive import Archive
from seqrisk._base.arrays import Groups
from seqrisk._base.errors import InputError
from seqrisk._base.types import Floats
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.metrics import Counts
from seqrisk.estimation.confidences import Confidences, Output
from seqrisk.estimation.method import Estimator, Evidence
from seqrisk.estimation.posterior import Posterior
from seqrisk.estimation.result import Caveat, Result
from seqrisk.estimation.sampling import metric_names
from seqrisk.estimation.tables import ErrorTables
from seqrisk.judge.breakage import Limits, clear_tags
from seqrisk.judge.caveats import TagSets, estimate_caveats
from seqrisk.judge.formula import PLAIN, Estimate, Formula
from seqrisk.judge.panel import Panel
from seqrisk.judge.pooling import Opinion, logs, pool
from seqrisk.judge.shift import entity_share, shift_caveats, usual_tags, word_kinds
from seqrisk.judge.signals import Calibration, Signals
from seqrisk.judge.statistics import Dissent, Judgement, Statistics, cross_entropies
from seqrisk.judge.subsampling import Subsample, possible, share_to_draw
from seqrisk.taggers.protocol import Tagging, is_bare

READ_TOKENS = 100_000  # Of the new text, before any batch is judged.
_TELLING_SENTENCES = 20  # A shorter slice may be odd throughout, such as all in title case.


@dataclass(frozen=True, eq=False)
class JudgeEstimator(Estimator[Statistics]):
    """It holds neither the tagger nor any text, and serves any number of batches."""

    judge: Panel  # Its tags are the tagger's, then any that only the labelled text has.
    tags: tuple[str, ...]  # The tagger's.
    unlabelled_tags: tuple[str, ...]  # The tagger's that the labelled text lacks.
    conventions: Conventions
    calibration: Calibration
    formula: Formula
    caveats: Sequence[Caveat]  # Those that hold for any text.
    text_tokens: int = 0  # See `for_size`.

    @classmethod
    def from_archive(
        cls, archive: Archive, tags: Sequence[str], conventions: Conventions
    ) -> "JudgeEstimator":
        from seqrisk.judge import storage

        return storage.from_archive(archive, conventions)

    def to_archive(self) -> Archive:
        from seqrisk.judge import storage

        return storage.to_archive(self)

    @property
    def dev_score(self) -> Mapping[str, float]:
        known = self.calibration
        return known.dev.score if known.dev and not known.facts.twin else {}

    def for_text(self, evidence: Evidence) -> "JudgeEstimator":
        sample = evidence.text.sample(READ_TOKENS, evidence.seed)
        judge = self.judge.joined_by(evidence.judges).beside(evidence.tagger)
        return replace(self, judge=judge.with_target_counts(sample))

    def for_size(self, tokens: int) -> "JudgeEstimator":
        return replace(self, text_tokens=tokens)

    def posterior(self, batch: Corpus, tagging: Tagging) -> Posterior:
        """Return each tag's and entity's probability. They add up to the batch's estimate."""
        found = self.examine(batch, tagging, self.judge.predict_proba(batch))
        [total] = found.sums()
        return found.posterior.agreeing_with(self._estimate(total)[0].counts)

    def measure(
        self, batch: Corpus, tagging: Tagging, groups: Groups | None = None
    ) -> tuple[Statistics, Iterable[Statistics]]:
        measured = partial(self._measured, batch, tagging, groups)
        output = Output(self.judge.tags, tagging.best, batch.offsets, self.conventions)
        if (share := share_to_draw(self.judge, output, self.text_tokens)) < 1:
            lexical = self.judge.proba_of(self.judge.lexical, batch)
            sample = Subsample.of(batch, share, lexical, tagging.best)
            before, after = zip(*sample.opinions(self.judge, lexical), strict=True)
            whole, *parts = map(sample.extended, measured(before), measured(after, sample.tables))
        else:
            whole, *parts = measured(self.judge.members_proba(batch))
        return whole, parts

    def _measured(
        self,
        batch: Corpus,
        tagging: Tagging,
        groups: Groups | None,
        by_member: Sequence[Floats],
        tables: Callable[[Posterior], ErrorTables] = ErrorTables.of,
    ) -> list[Statistics]:
        """Return the batch's sums, and then each group's."""
        found = self.examine(batch, tagging, self.judge.pooled(by_member))
        votes = [member.argmax(axis=1) for member in by_member]
        dissent = Dissent.of(batch, self.judge.tags, tagging.best, votes)
        whole = replace(found.sums()[0], tables=tables(found.posterior), dissent=dissent)
        return [whole, *(found.sums(groups) if groups else ())]

    def pooled(self, batch: Corpus, tagging: Tagging, judged: Floats) -> Posterior:
        """Pool (T, K) the judge's probabilities with the tagger's, unscaled to any estimate."""
        output = Output(self.judge.tags, tagging.best, batch.offsets, self.conventions)
        weights = self.calibration.weights
        own = [Opinion.of(tagging, output).logs()] if weights[1] else []
        pooled = pool([logs(judged), *own], weights[: 1 + len(own)])
        return Posterior(batch, pooled, Confidences.under(pooled, output), len(self.tags))

    def examine(self, batch: Corpus, tagging: Tagging, judged: Floats) -> Judgement:
        """Set the tagger's output against (T, K) the judge's probabilities."""
        posterior, lexical = self.pooled(batch, tagging, judged), self.judge.lexical
        confidences, spelling = posterior.confidences, lexical.spelling(batch)
        output = confidences.output
        usual, shares = usual_tags(lexical, spelling, output.tags)
        return Judgement(
            posterior,
            Confidences.under(judged, replace(output, best=judged.argmax(axis=1))),
            [
                Confidences.under(judged, output),
                confidences,
                confidences if is_bare(tagging) else Confidences.own(tagging, output),
            ],
            cross_entropies([judged, posterior.pooled], tagging.probabilities),
            clear_tags(judged, usual[batch.word_ids], shares[batch.word_ids]),
            word_kinds(lexical, spelling),
        )

    def signals(self, total: Statistics) -> Signals:
        return Signals.of(total, self.calibration)

    def conclude(self, total: Statistics, level: float) -> Result:
        return self.conclude_slice(total, level, 1)[0]

    def conclude_slice(self, total: Statistics, level: float, among: int) -> tuple[Result, Counts]:
        if not total.counts("judge").tokens:
            raise InputError("no token is left to judge: every predicted tag is ignored.")
        estimate, broken = self._estimate(total := possible(total), among)
        names = [name for name in metric_names(self.tags) if isfinite(estimate.value(name))]
        metrics = {name: estimate.interval(name, level) for name in names}
        found = [broken] if broken else self._doubts(total, estimate, names[0])
        found += self._text_caveats(total)
        result = Result("judge", total.profile.tokens, level, "empirical", metrics, found)
        if total.tables is None or total.dissent is None:
            return result, estimate.counts

        result = total.tables.added_to(result, self.judge.tags, estimate.counts)
        table = "per_type" if names[0] == "f1" else "per_tag"
        rows: Any = [
            replace(row, intervals=estimate.class_intervals(row, names[0], level))
            for row in getattr(result, table)
        ]
        return replace(
            result,
            **{table: rows},
            diagnostics=self._diagnostics(total, estimate.signals, total.dissent),
            disagreements=total.dissent.listed(self.judge.names),
        ), estimate.counts

    def _estimate(self, total: Statistics, among: int = 1) -> tuple[Estimate, Caveat | None]:
        """A broken tagger is like none that the formula was fitted on, and has no say."""
        broken = None
        if among == 1 or total.profile.sentences >= _TELLING_SENTENCES:
            broken = self._limits.breakage(total.clear, total.counts("judge"), among)
        return Estimate.of(self.signals(total), PLAIN if broken else self.formula), broken

    @cached_property
    def _limits(self) -> Limits:
        tags, ignored = self.judge.tags, self.conventions.ignored(self.judge.tags)
        excused = {*tags[len(self.tags) :], *np.array(tags)[ignored].tolist()}
        scored = Counts(*dev.counted) if (dev := self.calibration.dev) else Counts()
        return Limits.of(self.calibration.clear, scored, tags, excused)

    @cached_property
    def _tag_sets(self) -> TagSets:
        unshared = self.judge.tags[len(self.tags) :] + self.unlabelled_tags
        return TagSets.of(self.judge.tags, unshared, entity_share(self.judge.lexical))

    def _doubts(self, total: Statistics, estimate: Estimate, headline: str) -> list[Caveat]:
        return [
            *estimate_caveats(estimate, headline),
            *self._tag_sets.few_entities(total.tags[0], estimate.counts.predicted),
        ]

    def _text_caveats(self, total: Statistics) -> list[Caveat]:
        return [
            *shift_caveats(total.profile, self.calibration.profile),
            *total.repeats.caveats(),
            *self._tag_sets.differences(total.tags.sum(axis=0)),
            *self.caveats,
        ]

    def _diagnostics(self, total: Statistics, signals: Signals, dissent: Dissent) -> dict[str, Any]:
        new, headline, names = total.profile, metric_names(self.tags)[0], self.judge.names
        found: dict[str, Any] = {
            "signals": signals.inputs(signals.serving(headline)),
            "weights": dict(zip(("judge", "tagger"), self.calibration.weights, strict=True)),
            "uncorrected": Estimate.of(signals, PLAIN).value(headline),
            "encoder": self.judge.encoder,
            "sampled": new.tokens / (new.tokens + total.inflation),
            "members": dict(zip(names, self.judge.weights, strict=True)),
            "differing": dict(zip(names, (dissent.differing / new.tokens).tolist(), strict=True)),
        }
        if self.calibration.profile is not None:
            found["distance"] = signals.shared["distance"]
            found["unfamiliar_words"] = new.share(new.words - new.familiar)
        return found
