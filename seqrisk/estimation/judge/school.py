"""The judge's training, which is shared by all taggers that have the same tags."""

from dataclasses import dataclass

import numpy as np

from seqrisk._base.types import Bools, Floats, Ints
from seqrisk.chain import Chain, marginals
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.parallel import on_threads
from seqrisk.estimation.judge.model import Judge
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
    held_out: list[tuple[Bools, Chain]]  # Some of dev's tokens, and the scores there.

    @classmethod
    def on_train(
        cls,
        tags: list[str],
        train: Corpus,
        dev: Corpus | None,
        encoder: str | None,
        seed: int,
        threads: int,
    ) -> "School":
        judge = Judge.train(_retagged(train, tags), encoder, np.random.default_rng(seed), threads)
        if dev is None:
            return cls(
                tags, judge, judge.profile(train, Spelling.of(train.vocabulary), learned=True), []
            )
        spelling = Spelling.of(dev.vocabulary)
        scores = np.ones(dev.n_tokens, dtype=bool), judge.chain(dev, spelling)
        return cls(tags, judge, judge.profile(dev, spelling), [scores])

    @classmethod
    def on_dev(
        cls, tags: list[str], dev: Corpus, encoder: str | None, seed: int, threads: int
    ) -> "School":
        """Cross-fit, and keep one fold's judge: the calibration would not hold for a better one."""
        folds = np.arange(len(dev)) // min(_RUN, len(dev) // DEV_FOLDS) % DEV_FOLDS

        def without(fold: int) -> tuple[Judge, Chain]:
            part, rest = dev.select(folds == fold), _retagged(dev.select(folds != fold), tags)
            rng = np.random.default_rng(seed)
            judge = Judge.train(rest, encoder, rng, networks=1, epochs=_FOLD_EPOCHS)
            return judge, judge.chain(part, Spelling.of(part.vocabulary))

        judges, scores = zip(*on_threads(without, range(DEV_FOLDS), threads), strict=True)
        held_out = [(np.repeat(folds == f, dev.lengths), scores[f]) for f in range(DEV_FOLDS)]
        profile = judges[0].profile(dev, Spelling.of(dev.vocabulary), learned=True)
        return cls(tags, judges[0], profile, held_out)

    def marginals(self, order: Ints, sharpness: float) -> Floats:
        """Return (T, K) on dev, column k being for `tags[order[k]]`."""
        result = np.empty((self.profile.tokens, len(order)))
        for rows, scores in self.held_out:
            result[rows] = marginals(scores.scaled(sharpness))[:, order]
        return result


def _retagged(text: Corpus, tags: list[str]) -> Corpus:
    return text.with_tags(tags, text.tags_in(tags))
