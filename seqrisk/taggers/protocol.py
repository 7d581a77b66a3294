"""What the layers above know about a tagger."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np

from seqrisk import chain
from seqrisk._base.archive import Archive
from seqrisk._base.types import AnyFloats, FilePath, Floats, Ints
from seqrisk.chain import Chain
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.document import SentenceSpans
from seqrisk.corpus.schemes import roles, scheme_of
from seqrisk.corpus.text import Text
from seqrisk.corpus.tokenizer import Tokenizer

if TYPE_CHECKING:
    from seqrisk.taggers.encoder.frozen import Encoder

Span = tuple[int, int, str]  # First token, one past the last (both in the batch), entity type.
_INVALID = -100.0  # Finite, since a tag set may leave no valid path.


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


class Tagger(ABC):
    """Anything that tags a batch. `run` may be called from several threads at once.

    The other members say what a tagger needs and can do, so that no caller asks for its class.
    """

    kind: ClassVar[str] = ""  # Its sort of model, by which files and `adapt`'s trainers know it.

    if TYPE_CHECKING:  # A subclass has each as a field or as a property.

        @property
        def tags(self) -> tuple[str, ...]: ...

        @property
        def fingerprint(self) -> str:
            """A hash that changes when the model does."""

        @property
        def lineage(self) -> Mapping[str, Any]:
            """JSON values that record how an adapted model was made; empty for any other."""

        @property
        def component(self) -> str:
            """Its name in the pipeline that it is part of, if any."""
    else:
        lineage, component = MappingProxyType({}), ""

    @abstractmethod
    def run(self, batch: Corpus) -> Tagging: ...

    @property
    def tokenizer(self) -> Tokenizer | None:
        """What cuts raw text for it, if not the built-in rules."""
        return None

    @property
    def needs_other_columns(self) -> bool:
        """Whether it reads what stands between word and tag in a column file."""
        return False

    @property
    def lacks_features(self) -> bool:
        """Whether it waits for the user's feature function."""
        return False

    @property
    def local(self) -> bool | None:
        """Whether a token's scores depend on that token alone; None if that is not known."""
        return None

    @property
    def runs_foreign_code(self) -> bool:
        """Whether tagging calls the user's code or another library, which a fork may break."""
        return True

    @property
    def is_costly(self) -> bool:
        """Whether a call may cost money, so that it is run on no more text than it must be."""
        return False

    @property
    def is_stored(self) -> bool:
        """Whether it only looks up output that was made elsewhere."""
        return False

    @property
    def advice(self) -> str:
        """What to add to the error when the labels have other tags than it has."""
        return ""

    def has_fingerprint(self, saved: str) -> bool:
        """Tell whether a stored fingerprint is its own, perhaps as an earlier release made it."""
        return saved == self.fingerprint

    def with_calls(self, calls: int) -> "Tagger":
        """If it is a function, call it on so many inputs at once."""
        return self

    def own_encoder(self) -> "Encoder | None":
        """If it is a transformer, return its middle layers. They share its forward passes."""
        return None

    def knows(self, text: Corpus) -> bool:
        """Tell whether it has weights for all this text's words, as only its training text's."""
        return False

    def twin(self, text: Corpus, part: Corpus) -> "Tagger | None":
        """If it learned no more than this text, and trains quickly, train its like on a part.

        The twin's tags are `part.tagset`.
        """
        return None

    def cached(self, folder: FilePath | None) -> "Tagger":
        """If it is slow, keep its output: in the folder, or else for as long as it lives."""
        return self

    def surveyed(self, texts: Iterable[Text]) -> "Tagger":
        """If it does not name its tags, find them by running it on these texts."""
        return self

    def over_tags(self, tags: Sequence[str]) -> "Tagger":
        """If it knows only the tags that it has given, let it have these instead."""
        return self

    def components(self) -> Mapping[str, "Tagger"]:
        """If it is part of a pipeline, return by name all the taggers that this offers."""
        return {}

    def for_entities(self) -> "Tagger":
        """If it is part of a pipeline that finds entities, return the tagger that gives them."""
        return self

    def feature_mismatch(self, text: Corpus, train: Corpus | None = None) -> str | None:
        """Describe any signs that it is given other features than it was trained on."""
        return None


class Member(Tagger):
    """A tagger that can sit on the judge's panel, and be stored with it."""

    if TYPE_CHECKING:

        @property
        def name(self) -> str:
            """What users call it."""

    @classmethod
    @abstractmethod
    def from_archive(cls, archive: Archive) -> "Member": ...

    @abstractmethod
    def to_archive(self) -> Archive: ...

    def beside(self, tagger: Tagger) -> "Member":
        """If it reads the layers of the tagger that it judges, find them again after storage."""
        return self

    def with_target_counts(self, text: Corpus) -> "Member":
        """If it learns from unlabelled text, let it read this one in place of any earlier one."""
        return self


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


def span_scores(scored: Iterable[tuple[Span, float]]) -> dict[Span, float]:
    """Return each span's probability. Candidates that come to the same span add theirs."""
    totals: dict[Span, float] = {}
    for span, probability in scored:
        totals[span] = min(1.0, totals.get(span, 0.0) + float(probability))
    return totals


def is_bare(tagging: Tagging) -> bool:
    """Tell whether the tags come without any probabilities."""
    return tagging.probabilities is None and tagging.spans is None


def well_formed(tags: Sequence[str], unary: Floats, offsets: Ints) -> Chain:
    """Return the chain with these (T, K) scores, in which ill-formed entities cannot occur."""
    scheme, role = scheme_of(tags), roles(tags)  # Its last entry acts as O, and so as the edge.
    entity, same = role.type >= 0, role.type[:, None] == role.type
    joined = same & ~role.closes[:, None] & ~role.opens
    invalid = role.opens & ~same if scheme == "iob1" else entity & ~role.opens & ~joined
    if scheme in ("bioes", "bilou"):
        invalid |= (entity & ~role.closes)[:, None] & ~joined
    scores = _INVALID * invalid.astype(np.float64)
    return Chain(unary, scores[:-1, :-1], offsets, scores[-1, :-1], scores[:-1, -1])


def distribution(tagging: Tagging, own: Sequence[str], tags: Sequence[str]) -> Floats:
    """Return (T, len(tags)) a tagger's probabilities; one-hot rows if it gives none."""
    given = tagging.probabilities
    if given is None:
        given = np.eye(len(own))[tagging.best]
    return reorder_columns(given, own, tags)


def reorder_columns(columns: AnyFloats, own: Sequence[str], tags: Sequence[str]) -> AnyFloats:
    """Return (N, len(tags)) the columns of `own` rearranged, with zeros for other tags."""
    if tuple(own) == tuple(tags):
        return columns
    column = {tag: k for k, tag in enumerate(own)}
    if not own:
        return np.zeros((len(columns), len(tags)), columns.dtype)
    arranged = columns.take([column.get(tag, 0) for tag in tags], axis=1)
    arranged *= [tag in column for tag in tags]
    return arranged
