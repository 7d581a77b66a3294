"""Cross-fitting: each part of a labelled text is tagged by a tagger that learned the rest."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from seqrisk._base.types import Floats32
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.parallel import shared_out
from seqrisk.panel.pooling import distribution
from seqrisk.taggers.protocol import Tagger

FOLDS = 4
_RUN = 10  # Consecutive sentences that go to the same fold, since neighbours share their words.

T = TypeVar("T", bound=Tagger)


def cross_fit(train: Callable[[Corpus], T], text: Corpus, threads: int = 1) -> tuple[T, Floats32]:
    """Return one fold's tagger, and (T, K) the held-out probabilities of `text.tagset`.

    What is calibrated on these holds for that tagger, and would not for one that learned more.
    """
    folds = np.arange(len(text)) // min(_RUN, len(text) // FOLDS) % FOLDS
    probabilities = np.empty((text.n_tokens, len(text.tagset)), np.float32)

    def without(fold: int) -> T:
        tagger = train(text.select(folds != fold))
        tagging = tagger.run(text.select(folds == fold).without_tags())
        rows = np.repeat(folds == fold, text.lengths)
        probabilities[rows] = distribution(tagging, tagger.tags, text.tagset)
        return tagger

    with threadpool_limits(1):  # Or a fold that lifts its own limit would lift the others'.
        first, *_ = shared_out(without, range(FOLDS), threads)
    return first, probabilities
