"""The judge's training, which is shared by all taggers that have the same tags."""

from dataclasses import dataclass

import numpy as np

from seqrisk._base.types import Bools, Floats, Ints
from seqrisk.chain import Chain
from seqrisk.corpus.corpus import Corpus
from seqrisk.estimation.judge.model import Judge
from seqrisk.estimation.judge.opinions import mean_marginals
from seqrisk.estimation.judge.spelling import Spelling
from seqrisk.estimation.shift import Profile

DEV_FOLDS = 4
_RUN = 10  # Consecutive sentences that go to the same fold.
_FOLD_EPOCHS = 8


@dataclass(frozen=True, slots=True, eq=False)
class School:
    """A judge, and its scores on dev from before it saw those labels."""

    tags: list[str]
    judge: Judge
    profile: Profile  # Of dev, or else of train.
    held_out: list[tuple[Bools, list[Chain]]]  # Some of dev's tokens, and each network's scores.

    @classmethod
    def on_train(
        cls, tags: list[str], train: Corpus, dev: Corpus | None, encoder: str | None, seed: int
    ) -> "School":
        judge = Judge.train(_retagged(train, tags), encoder, np.random.default_rng(seed))
        if dev is None:
            return cls(
                tags, judge, judge.profile(train, Spelling.of(train.vocabulary), learned=True), []
            )
        spelling = Spelling.of(dev.vocabulary)
        scores = np.ones(dev.n_tokens, dtype=bool), judge.chains(dev, spelling)
        return cls(tags, judge, judge.profile(dev, spelling), [scores])

    @classmethod
    def on_dev(cls, tags: list[str], dev: Corpus, encoder: str | None, seed: int) -> "School":
        """Cross-fit, and keep one fold's judge: the calibration would not hold for a better one."""
        folds = np.arange(len(dev)) // min(_RUN, len(dev) // DEV_FOLDS) % DEV_FOLDS
        held_out = []
        for fold in reversed(range(DEV_FOLDS)):
            part, rest = dev.select(folds == fold), _retagged(dev.select(folds != fold), tags)
            judge = Judge.train(rest, encoder, np.random.default_rng(seed), 1, _FOLD_EPOCHS)
            scores = judge.chains(part, Spelling.of(part.vocabulary))
            held_out.append((np.repeat(folds == fold, dev.lengths), scores))
        return cls(
            tags, judge, judge.profile(dev, Spelling.of(dev.vocabulary), learned=True), held_out
        )

    def marginals(self, order: Ints, sharpness: float) -> Floats:
        """Return (T, K) on dev, column k being for `tags[order[k]]`."""
        result = np.empty((self.profile.tokens, len(order)))
        for rows, scores in self.held_out:
            result[rows] = mean_marginals(scores, sharpness)[:, order]
        return result


def _retagged(text: Corpus, tags: list[str]) -> Corpus:
    return text.with_tags(tags, text.tags_in(tags))
