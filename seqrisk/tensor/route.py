"""What the method's two routes share."""

from abc import abstractmethod
from collections.abc import Iterable

import numpy as np

from seqrisk._base.archive import Archive
from seqrisk._base.arrays import Groups, offsets_from, token_rows
from seqrisk._base.types import Ints
from seqrisk.chain.scores import Chain
from seqrisk.corpus.corpus import Corpus
from seqrisk.estimation.method import Estimator, S
from seqrisk.taggers.protocol import ChainTagging, PlainTagging, Tagging


class Route(Estimator[S]):
    """Nothing of a route serves another text, so a file holds nothing."""

    def to_archive(self) -> Archive:
        return Archive({"kind": "tensor"}, {})

    def measure(
        self, batch: Corpus, tagging: Tagging, groups: Groups | None = None
    ) -> tuple[S, Iterable[S]]:
        parts = (
            self.sums(batch.select(s), _selected(tagging, batch.offsets, s))
            for s in (groups.members() if groups else ())
        )
        return self.sums(batch, tagging), parts

    @abstractmethod
    def sums(self, batch: Corpus, tagging: Tagging) -> S: ...


def _selected(tagging: Tagging, offsets: Ints, sentences: Ints) -> Tagging:
    rows = token_rows(offsets, sentences)
    if (chain := tagging.chain) is not None:
        starts = offsets_from(np.diff(offsets)[sentences])
        return ChainTagging(
            Chain(chain.unary[rows], chain.transition, starts, chain.start, chain.end)
        )
    given = tagging.probabilities
    return PlainTagging(tagging.best[rows], None if given is None else given[rows])
