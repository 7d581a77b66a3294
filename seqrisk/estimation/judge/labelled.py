"""Sort out the labelled text: what the judge may learn from, and what may calibrate it."""

from dataclasses import dataclass

import numpy as np

from seqrisk.corpus.corpus import UNLABELLED, Corpus
from seqrisk.panel.cross_fitting import FOLDS

MOST_TRAIN_TOKENS = 500_000
MOST_DEV_TOKENS = 60_000
_NOTABLE_OVERLAP, _NEARLY_ALL = 0.1, 0.9


@dataclass(frozen=True, slots=True, eq=False)
class Labelled:
    train: Corpus | None  # Every token has a tag.
    dev: Corpus | None
    overlap: float  # The share of dev that was left out for being in train.

    @classmethod
    def of(cls, train: Corpus | None, dev: Corpus | None) -> "Labelled":
        overlap = 0.0
        if train is not None and dev is not None:
            seen = np.isin(dev.keys, train.keys)
            telling = dev.lengths * dev.telling
            if (share := float(np.average(seen, weights=telling))) > _NOTABLE_OVERLAP:
                overlap, dev = share, dev.select(~seen) if share < _NEARLY_ALL else None
        train = None if train is None else _complete(train)
        if train is None and dev is not None:
            dev = _complete(dev)
        if dev is not None and len(dev) < FOLDS:
            dev = None
        return cls(_thinned(train, MOST_TRAIN_TOKENS), _thinned(dev, MOST_DEV_TOKENS), overlap)

    @property
    def tags(self) -> set[str]:
        return {tag for text in (self.train, self.dev) if text is not None for tag in text.tagset}


def _complete(text: Corpus) -> Corpus | None:
    """Return the sentences in which every token has a tag, if there are any."""
    complete = np.logical_and.reduceat(text.tags_in(text.tagset) != UNLABELLED, text.offsets[:-1])
    if complete.all():
        return text
    return text.select(complete) if complete.any() else None


def _thinned(text: Corpus | None, tokens: int) -> Corpus | None:
    if text is None or text.n_tokens <= tokens:
        return text
    return text.select(slice(None, None, -(-text.n_tokens // tokens)))
