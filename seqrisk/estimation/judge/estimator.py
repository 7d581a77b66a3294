"""A trained judge, calibrated for one tagger."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from seqrisk._base.archive import Archive
from seqrisk._base.errors import InputError
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.metrics import Counts
from seqrisk.corpus.schemes import roles
from seqrisk.corpus.text import Text
from seqrisk.estimation.breakdown import class_row, odds_factor, tag_rows
from seqrisk.estimation.judge import storage
from seqrisk.estimation.judge.calibration import Calibration
from seqrisk.estimation.judge.conclusion import Anchor, Conclusion
from seqrisk.estimation.judge.findings import Expected, Findings
from seqrisk.estimation.judge.model import Judge
from seqrisk.estimation.judge.opinions import Output, entity_tags, mean_marginals
from seqrisk.estimation.judge.review import Review
from seqrisk.estimation.judge.spelling import Spelling
from seqrisk.estimation.losses import sharpened
from seqrisk.estimation.result import Caveat, Confusion, Result
from seqrisk.estimation.sampling import metric_names
from seqrisk.estimation.shift import Profile, shift_caveats
from seqrisk.taggers.protocol import Tagging

READ_TOKENS = 100_000  # Of the new text, before any batch is judged.
_ENOUGH_TOKENS = 200  # For a batch to show how far it is from the old text.


@dataclass(frozen=True, slots=True, eq=False)
class JudgeEstimator:
    judge: Judge
    tags: tuple[str, ...]  # The tagger's.
    extra_tags: tuple[str, ...]  # In the labelled text, but never predicted.
    conventions: Conventions
    calibration: Calibration
    anchor: Anchor
    old_text: Profile | None
    caveats: Sequence[Caveat]  # Those that hold for any text.

    def for_text(self, text: Text, seed: int = 0) -> "JudgeEstimator":
        """Return the estimator that has read this text in place of any earlier one."""
        return replace(self, judge=self.judge.having_read(text.sample(READ_TOKENS, seed)))

    def review(self, batch: Corpus, tagging: Tagging) -> Review:
        """Return probabilities that add up to the estimate for this batch."""
        review = self._review(batch, tagging, Spelling.of(batch.vocabulary))
        expected = Expected.of(review, None)
        raw, final = expected.counts, self._conclusion(expected, batch.n_tokens).counts
        counted = ~self.conventions.ignored(self.tags)[tagging.best]
        odds = (
            odds_factor(1 - review.token_right[counted], 1.0, final.tokens - final.correct),
            odds_factor(1 - review.entity_right, 1.0, final.predicted - final.right),
        )
        weight = min(1, raw.tokens / _ENOUGH_TOKENS) ** 2
        return review.doubting(odds[0] ** weight, odds[1] ** weight)

    def measure(self, batch: Corpus, tagging: Tagging) -> Findings:
        spelling = Spelling.of(batch.vocabulary)
        review = self._review(batch, tagging, spelling)
        profile = Profile.of(batch, self.judge.lexicon.counts(spelling.keys).any(axis=1))
        return Findings.of(batch, review, Expected.of(review, tagging.probabilities), profile)

    def conclude(self, total: Findings, level: float) -> Result:
        tags, tokens = self.tags + self.extra_tags, total.profile.tokens
        final, raw = self._conclusion(total.expected, tokens), total.expected.counts
        if not raw.tokens:
            raise InputError("no token is left to judge: every predicted tag is ignored.")
        names = [n for n in metric_names(self.tags) if n != "log_loss" or np.isfinite(final.loss)]
        errors = np.array([raw.tokens - raw.correct])
        odds = odds_factor(errors, raw.tokens, final.counts.tokens - final.counts.correct)
        by_type = zip(
            final.types.predicted,
            final.types.right,
            final.types.gold,
            final.types.found,
            strict=True,
        )
        return Result(
            "judge",
            tokens,
            level,
            "empirical",
            {name: final.metric(name, self.anchor, level) for name in names},
            [*shift_caveats(total.profile, self.old_text), *self.caveats],
            per_tag=tag_rows(tags, final.confusion),
            per_type=[
                class_row(type, Counts(0, 0, *counts))
                for type, counts in zip(roles(entity_tags(tags)).types, by_type, strict=True)
                if any(counts)
            ],
            confusion=Confusion(tags, final.confusion.tolist()),
            likely_errors=total.errors.listed,
            likely_missed=total.missed.listed,
            costly_words=total.words.listed(odds),
        )

    def to_archive(self) -> Archive:
        return storage.to_archive(self)

    def _review(self, batch: Corpus, tagging: Tagging, spelling: Spelling) -> Review:
        how = self.calibration
        output = Output.of(
            self.tags + self.extra_tags, tagging.best, batch.offsets, self.conventions
        )
        judge = output.opinion(
            mean_marginals(self.judge.chains(batch, spelling), how.judge_sharpness)
        )
        tagger = output.own_opinion(sharpened(tagging, how.tagger_sharpness))
        return Review.of(output, len(self.tags), judge, tagger, how)

    def _conclusion(self, expected: Expected, tokens: int) -> Conclusion:
        scaled = replace(expected, loss=expected.loss * self.calibration.loss)
        return Conclusion.of(scaled, tokens, self.anchor, self.calibration.found)


def from_archive(archive: Archive) -> JudgeEstimator:
    """Rebuild what `JudgeEstimator.to_archive` stored."""
    return storage.from_archive(JudgeEstimator, archive)
