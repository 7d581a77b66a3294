"""What our CRF and HMM have in common."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from msgspec import Struct

from seqrisk._base.archive import MAX_BYTES, Archive, write_archive
from seqrisk._base.collector import collector_paused
from seqrisk._base.errors import InputError
from seqrisk._base.parallel import Executor
from seqrisk._base.types import FilePath, Floats, Ints
from seqrisk.chain import Chain, marginals
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.text import Text
from seqrisk.io.sources import Source, as_labelled, open_text
from seqrisk.taggers.protocol import ChainTagging, Tagger, Tagging

MODEL_FORMAT = "seqrisk model"
MODEL_VERSION = 3
MAX_TAGS = 2_000
_NEARLY_ALL = 0.99


class ModelHeader(Struct, kw_only=True):
    """What the header of every model file starts with."""

    format: str = MODEL_FORMAT
    version: int = MODEL_VERSION
    kind: str
    tags: tuple[str, ...]


class ChainModel(Tagger):
    """A tagger that turns a batch into the scores of a linear chain."""

    tags: tuple[str, ...]

    @abstractmethod
    def scores(self, batch: Corpus) -> Chain: ...

    @abstractmethod
    def to_archive(self) -> Archive: ...

    def run(self, batch: Corpus) -> Tagging:
        return ChainTagging(self.scores(batch))

    def predict(self, text: Source, *, threads: int = 1) -> list[list[str]]:
        """Return each sentence's most probable tags."""
        return self._by_sentence(self._predict, text, threads)

    def marginals(self, text: Source, *, threads: int = 1) -> list[Floats]:
        """Return a (length, K) array of tag probabilities per sentence, in the order of `tags`."""
        return self._by_sentence(self._marginals, text, threads)

    def save(self, path: FilePath) -> None:
        """Write the model to one pickle-free file, which `seqrisk.load` opens."""
        write_archive(path, self.to_archive())

    def _open(self, text: Source, threads: int) -> Text:
        return open_text(text, executor=Executor(threads))

    def _by_sentence(
        self, column: Callable[[Corpus], tuple[Any, Ints]], text: Source, threads: int
    ) -> list[Any]:
        """Sentences are cut out at the end, so that the garbage collector visits them only once."""
        done = list(self._open(text, threads).for_tags(len(self.tags)).map(column, "Tagging"))
        with collector_paused():
            return [rows[a:b] for rows, offsets in done for a, b in pairwise(offsets.tolist())]

    def _predict(self, batch: Corpus) -> tuple[list[str], Ints]:
        return self._tag_names[self.run(batch).best].tolist(), batch.offsets

    @cached_property
    def _tag_names(self) -> Any:
        return np.array(self.tags, dtype=object)

    def _marginals(self, batch: Corpus) -> tuple[Floats, Ints]:
        return marginals(self.scores(batch)), batch.offsets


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


def are_among(names: Sequence[str], others: Sequence[str]) -> bool:
    """Compare the words or attributes of a model and of a text, which may lack a few sentences."""
    return len(set(others).intersection(names)) >= _NEARLY_ALL * len(names)


def training_corpus(labelled: Source) -> Corpus:
    """Load text to train on, with just the tags that occur, sorted."""
    corpus = as_labelled(labelled)
    tags = sorted(corpus.tagset[i] for i in np.unique(corpus.tags_in(corpus.tagset)))
    check_tags(tags)
    return corpus.with_tags(tags, corpus.tags_in(tags))
