"""What our CRF and HMM have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from seqrisk._base.archive import MAX_BYTES, Archive, write_archive
from seqrisk._base.errors import InputError, warn
from seqrisk._base.types import FilePath, Floats
from seqrisk.chain import Chain
from seqrisk.corpus.corpus import UNLABELLED, Corpus
from seqrisk.corpus.sources import Source, as_labelled, open_text
from seqrisk.taggers.protocol import ChainTagging

MODEL_FORMAT = "seqrisk model"
MODEL_VERSION = 1
MAX_TAGS = 2_000


class ChainModel(ABC):
    """A tagger that turns a batch into the scores of a linear chain."""

    tags: tuple[str, ...]

    @abstractmethod
    def scores(self, batch: Corpus) -> Chain: ...

    @abstractmethod
    def to_archive(self) -> Archive: ...

    def run(self, batch: Corpus) -> ChainTagging:
        return ChainTagging(self.scores(batch))

    def predict(self, text: Source) -> list[list[str]]:
        """Return each sentence's most probable tags."""
        names, predicted = np.array(self.tags, dtype=object), []
        for batch in self._batches(text):
            predicted += batch.split(names[self.run(batch).best].tolist())
        return predicted

    def marginals(self, text: Source) -> list[Floats]:
        """Return a (length, K) array of tag probabilities per sentence, in the order of `tags`."""
        batches = self._batches(text)
        return [rows for batch in batches for rows in batch.split(self.run(batch).probabilities)]

    def save(self, path: FilePath) -> None:
        """Write the model to one pickle-free file, which `seqrisk.load` opens."""
        write_archive(path, self.to_archive())

    @cached_property
    def fingerprint(self) -> str:
        return self.to_archive().digest()

    def _batches(self, text: Source) -> Iterator[Corpus]:
        return open_text(text).batches()


def check_tags(tags: Sequence[str]) -> None:
    if not tags or len(set(tags)) != len(tags) or not all(isinstance(t, str) for t in tags):
        raise InputError("a model's tags must be distinct strings, and there must be some.")
    check_size(0, len(tags))


def check_size(n_rows: int, n_tags: int) -> None:
    """Refuse a model that could not be held or opened again, before allocating it."""
    if n_tags > MAX_TAGS:
        raise InputError(
            f"there are {n_tags:,} tags, and the limit is {MAX_TAGS:,}; "
            "check that the tags come from the right column."
        )
    if 8 * n_rows * n_tags > MAX_BYTES:
        raise InputError(
            f"{n_rows:,} attributes times {n_tags} tags take more than the limit of "
            f"{MAX_BYTES >> 30} GiB; use fewer features or tags."
        )


def training_corpus(labelled: Source) -> Corpus:
    """Load text to train on: its fully labelled sentences, with the tags that occur, sorted."""
    corpus = as_labelled(labelled)
    gaps = np.logical_or.reduceat(corpus.tags_in(()) == UNLABELLED, corpus.offsets[:-1])
    if gaps.all():
        raise InputError("no training sentence has a tag on every token.")
    if gaps.any():
        warn(f"{gaps.sum():,} training sentences have tokens without a tag and were left out.")
        corpus = corpus.select(~gaps)
    tags = sorted(corpus.tagset[i] for i in np.unique(corpus.tags_in(corpus.tagset)))
    check_tags(tags)
    return corpus.with_tags(tags, corpus.tags_in(tags))
