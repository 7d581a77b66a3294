"""What the layers above know about a tagger."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import numpy as np

from seqrisk import chain
from seqrisk._base.types import Floats, Ints
from seqrisk.chain import Chain
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.document import SentenceSpans

Span = tuple[int, int, str]  # First token, one past the last (both in the batch), entity type.


class Tagging(Protocol):
    """A tagger's output for one batch. What a tagger cannot give is None."""

    @property
    def best(self) -> Ints:
        """(T,) the predicted tags, as indices into `Tagger.tags`."""

    @property
    def probabilities(self) -> Floats | None:
        """(T, K) each token's distribution over tags."""

    @property
    def chain(self) -> Chain | None:
        """The scores of a linear-chain model."""

    @property
    def spans(self) -> Mapping[Span, float] | None:
        """Candidate entities with the tagger's probability for each."""

    @property
    def document_spans(self) -> SentenceSpans | None:
        """The predicted entities in characters, from a tagger that read whole documents."""


@runtime_checkable
class Tagger(Protocol):
    """Anything that tags a batch. `run` may be called from several threads at once."""

    @property
    def tags(self) -> tuple[str, ...]: ...

    @property
    def fingerprint(self) -> str:
        """A hash that changes when the model does."""

    @property
    def lineage(self) -> Mapping[str, Any]:
        """JSON values that record how an adapted model was made; empty for any other."""

    def run(self, batch: Corpus) -> Tagging: ...


@dataclass(frozen=True, slots=True, eq=False)
class PlainTagging:
    """The output of a tagger that is not a linear chain."""

    best: Ints
    probabilities: Floats | None = None
    spans: Mapping[Span, float] | None = None
    document_spans: SentenceSpans | None = None
    chain: None = None


@dataclass(frozen=True, eq=False)
class ChainTagging:
    """The output of a CRF or HMM. Tags and marginals are computed when first asked for."""

    chain: Chain
    spans: None = None
    document_spans: None = None

    @cached_property
    def best(self) -> Ints:
        return chain.viterbi(self.chain)

    @cached_property
    def probabilities(self) -> Floats:
        return chain.marginals(self.chain)


def confidence(tagging: Tagging) -> Floats | None:
    """Return (T,) the tagger's own probability for each predicted tag, if it gives any."""
    if tagging.probabilities is None:
        return None
    return tagging.probabilities[np.arange(len(tagging.best)), tagging.best]


def is_bare(tagging: Tagging) -> bool:
    """Tell whether the tags come without any probabilities."""
    return tagging.probabilities is None and tagging.spans is None
