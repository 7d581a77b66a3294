"""A trained judge, calibrated for one tagger."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from seqrisk._base.archive import Archive
from seqrisk._base.errors import InputError
from seqrisk.chain import marginals
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import entity_tags, roles
from seqrisk.corpus.text import Text
from seqrisk.estimation.breakdown import class_row, tag_rows
from seqrisk.estimation.judge import storage
from seqrisk.estimation.judge.calibration import Calibration
from seqrisk.estimation.judge.caveats import estimate_caveats, tag_caveats
from seqrisk.estimation.judge.conclusion import Conclusion, OldDomain, headline
from seqrisk.estimation.judge.findings import Expected, Findings, Votes
from seqrisk.estimation.judge.model import Judge
from seqrisk.estimation.judge.opinions import Output
from seqrisk.estimation.judge.review import Review
from seqrisk.estimation.judge.spelling import Spelling
from seqrisk.estimation.judge.uncertainty import interval
from seqrisk.estimation.losses import sharpened
from seqrisk.estimation.result import Caveat, Confusion, Result
from seqrisk.estimation.sampling import metric_names
from seqrisk.estimation.shift import Profile, shift_caveats
from seqrisk.taggers.protocol import Tagging

READ_TOKENS = 100_000  # Of the new text, before any batch is judged.


@dataclass(frozen=True, slots=True, eq=False)
class JudgeEstimator:
    """It holds neither the tagger nor any text, and serves any number of batches."""

    judge: Judge
    tags: tuple[str, ...]  # The tagger's.
    extra_tags: tuple[str, ...]  # In the labelled text, but never predicted.
    unlabelled_tags: tuple[str, ...]  # The tagger's that the labelled text lacks.
    conventions: Conventions
    calibration: Calibration
    old: OldDomain
    caveats: Sequence[Caveat]  # Those that hold for any text.

    def for_text(self, text: Text, seed: int = 0) -> "JudgeEstimator":
        """Return the estimator that has read this text in place of any earlier one."""
        return replace(self, judge=self.judge.having_read(text.sample(READ_TOKENS, seed)))

    def review(self, batch: Corpus, tagging: Tagging) -> Review:
        """Return each tag's and entity's probability. They add up to the batch's estimate."""
        review, votes, profile = self._examine(batch, tagging)
        return review.agreeing_with(headline(votes, self.calibration, self.old, profile)[0])

    def measure(self, batch: Corpus, tagging: Tagging) -> Findings:
        review, votes, profile = self._examine(batch, tagging)
        return Findings.of(
            batch, review, votes, Expected.of(review, tagging.probabilities), profile
        )

    def conclude(self, total: Findings, level: float) -> Result:
        if not total.votes.tokens:
            raise InputError("no token is left to judge: every predicted tag is ignored.")
        tags, setting = self.tags + self.extra_tags, (self.calibration, self.old, total.profile)
        final = Conclusion.of(total.votes, total.expected, *setting)
        names = [n for n in metric_names(self.tags) if n != "log_loss" or np.isfinite(final.loss)]
        types = zip(roles(entity_tags(tags)).types, final.types, strict=True)
        return Result(
            "judge",
            total.profile.tokens,
            level,
            "empirical",
            {name: interval(name, final, *setting, level) for name in names},
            [
                *shift_caveats(total.profile, self.old.profile),
                *tag_caveats(tags, self.extra_tags + self.unlabelled_tags, final.confusion),
                *estimate_caveats(final.counts, self.old, "f1" in names),
                *self.caveats,
            ],
            per_tag=tag_rows(tags, final.confusion),
            per_type=[class_row(name, row) for name, row in types if row.predicted or row.gold],
            confusion=Confusion(tags, final.confusion.tolist()),
            likely_errors=total.errors.listed,
            likely_missed=total.missed.listed,
            costly_words=total.words.listed(final.error_odds),
            diagnostics=self._diagnostics(total.profile),
        )

    def to_archive(self) -> Archive:
        """Return all but what it has read of the new text; `for_text` reads the next one."""
        return storage.to_archive(replace(self, judge=replace(self.judge, reading=None)))

    def _examine(self, batch: Corpus, tagging: Tagging) -> tuple[Review, Votes, Profile]:
        how, spelling = self.calibration, Spelling.of(batch.vocabulary)
        output = Output(self.tags + self.extra_tags, tagging.best, batch, self.conventions)
        judge = output.opinion(marginals(self.judge.chain(batch, spelling, how.judge_sharpness)))
        tagger = output.own_opinion(sharpened(tagging, how.tagger_sharpness))
        review, mixture = Review.of(output, len(self.tags), judge, tagger, how)
        return (
            review,
            Votes.of(output, judge, tagger, mixture, how),
            self.judge.profile(batch, spelling),
        )

    def _diagnostics(self, new: Profile) -> dict[str, object]:
        found: dict[str, object] = {
            "labelled_text": self.old.tier,
            "judge_authority": self.calibration.authority,
            "encoder": self.judge.encoding and self.judge.encoding.name,
        }
        if self.old.profile is not None:
            found["distance"] = new.distance(self.old.profile)
            found["unfamiliar_words"] = new.share(new.words - new.familiar)
        return found


def from_archive(archive: Archive) -> JudgeEstimator:
    """Rebuild what `JudgeEstimator.to_archive` stored."""
    return storage.from_archive(JudgeEstimator, archive)
