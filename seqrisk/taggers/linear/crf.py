"""A linear-chain conditional random field."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from msgspec.structs import asdict

from seqrisk._base.archive import Archive, digest
from seqrisk._base.errors import InputError
from seqrisk._base.files import replacing
from seqrisk._base.parallel import Executor
from seqrisk._base.types import FilePath, Floats, Ints
from seqrisk.chain import Chain, marginals
from seqrisk.chain.inference import MANY_TAGS, viterbi_of_sums
from seqrisk.chain.scores import as_scores, unchecked
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.text import Text
from seqrisk.io.sources import Source, as_labelled, open_text
from seqrisk.taggers.linear import crfsuite_file
from seqrisk.taggers.linear.chain_model import (
    ChainModel,
    ModelHeader,
    are_among,
    check_size,
    check_tags,
    training_corpus,
)
from seqrisk.taggers.linear.design import Attributes, Design
from seqrisk.taggers.linear.features import (
    BUILT_IN,
    FeatureChoice,
    Features,
    reads_rows,
    resolve_features,
)
from seqrisk.taggers.linear.items import ItemFeatures
from seqrisk.taggers.linear.parameters import (
    Parameters,
    SparseParameters,
    compact,
    from_arrays,
    linked,
    to_arrays,
)
from seqrisk.taggers.linear.sentence import MOST_TOKENS, sentence_scores
from seqrisk.taggers.linear.supervised import TRAINERS, Settings
from seqrisk.taggers.linear.templates import WordFeatures
from seqrisk.taggers.protocol import ChainTagging, Tagging

_OWN_ROWS = np.arange(MOST_TOKENS + 1, dtype=np.int32)  # Token t picks just row t.
_TWIN = Settings(l1=0.0, l2=0.1, iterations=40, threads=1)  # No file records a model's own.


class _CRFHeader(ModelHeader, kw_only=True):
    attributes: list[str]
    features: str  # A built-in set's name, or else what the user's function was called.
    lineage: dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class CRF(ChainModel):
    """A token's score for tag k is the sum of its attributes' values times `weights[:, k]`."""

    tags: tuple[str, ...]
    attributes: Sequence[str]
    stored: Parameters | SparseParameters
    features: Features
    lineage: Mapping[str, Any] = field(default_factory=dict)
    kind = "crf"

    def __post_init__(self) -> None:
        check_tags(self.tags)
        n_tags, weights = len(self.tags), self.stored.weights
        as_scores(self.stored.links, "transitions", (n_tags + 2, n_tags))
        if weights.shape != (len(self.attributes), n_tags):
            raise InputError(f"the weights' shape {weights.shape} is not attributes by tags.")
        values = weights if isinstance(weights, np.ndarray) else weights.data
        as_scores(values, "weights", values.shape)
        if len(self._index) != len(self.attributes):
            raise InputError("the model names an attribute twice.")

    @classmethod
    def fit(
        cls,
        labelled: Source,
        features: FeatureChoice = None,
        *,
        l1: float = 0.0,
        l2: float = 0.1,
        iterations: int = 100,
        trainer: Literal["seqrisk", "crfsuite"] = "seqrisk",
        threads: int = 1,
    ) -> "CRF":
        """Minimise -log likelihood + l1 |w|_1 + l2 |w|^2; these are CRFsuite's c1 and c2.

        Args:
            features: "window", "local", "dense", or a function from words to CRFsuite items.
                By default the corpus's own items or dense columns, and otherwise "window".
        """
        settings = Settings(l1, l2, iterations, threads)
        if trainer not in TRAINERS:
            raise InputError(f"unknown trainer {trainer!r}; choose {' or '.join(TRAINERS)}.")
        extractor = resolve_features(features)
        corpus = training_corpus(as_labelled(labelled, other_columns=reads_rows(extractor)))
        if features is None and corpus.items is None:
            extractor = BUILT_IN["window" if corpus.dense is None else "dense"]
        return cls._trained(corpus, extractor, settings, trainer)

    @classmethod
    def _trained(
        cls, corpus: Corpus, features: Features, settings: Settings, trainer: str = "seqrisk"
    ) -> "CRF":
        design = features.design(corpus, index := Attributes(growing=True))
        check_size(len(index), len(corpus.tagset))
        parameters = TRAINERS[trainer](design, corpus, settings, bool(features.local))
        return cls(corpus.tagset, index.names(), parameters, features)

    @classmethod
    def from_archive(cls, archive: Archive) -> "CRF":
        header = archive.header_as(_CRFHeader)
        features = BUILT_IN.get(header.features) or ItemFeatures(header.features, None)
        check_size(*(shape := (len(header.attributes), len(header.tags))))
        stored = from_arrays(archive.arrays, shape)
        return cls(header.tags, header.attributes, stored, features, header.lineage)

    @classmethod
    def from_crfsuite(cls, data: bytes) -> "CRF":
        tags, attributes, parameters, lineage = crfsuite_file.parse(data)
        return cls(tags, attributes, compact(parameters), resolve_features(None), lineage)

    def __repr__(self) -> str:
        return f"<CRF of {len(self.tags)} tags and {len(self.attributes):,} attributes>"

    @cached_property
    def parameters(self) -> Parameters:
        if isinstance(self.stored, Parameters):
            return self.stored
        array = np.vstack(list(self.stored.blocks()))
        array.flags.writeable = False  # It is a copy, and a change would have no effect.
        return Parameters(array)

    @property
    def weights(self) -> Floats:
        return self.parameters.weights

    @property
    def transition(self) -> Floats:
        return self.stored.links[:-2]

    @property
    def local(self) -> bool | None:
        return self.features.local

    @property
    def needs_other_columns(self) -> bool:
        return reads_rows(self.features)

    @property
    def lacks_features(self) -> bool:
        return isinstance(self.features, ItemFeatures) and self.features.function is None

    @property
    def runs_foreign_code(self) -> bool:
        return self.features not in BUILT_IN.values()

    def feature_mismatch(self, text: Corpus, train: Corpus | None = None) -> str | None:
        from seqrisk.taggers.linear.mismatch import mismatch

        return mismatch(self, text, train)

    def knows(self, text: Corpus) -> bool:
        found = self._found_in(text)
        return len(found) >= len(text.vocabulary) and are_among(found, self.attributes)

    def twin(self, text: Corpus, part: Corpus) -> "CRF | None":
        if len(part.tagset) > MANY_TAGS or not are_among(self.attributes, self._found_in(text)):
            return None
        return CRF._trained(part, self.features, _TWIN)

    def _found_in(self, text: Corpus) -> list[str]:
        self.features.design(text, found := Attributes(growing=True))
        return found.names()

    def with_features(self, features: Features) -> "CRF":
        """Return the model reading these features, unless they are plainly not its own."""
        if isinstance(features, WordFeatures):  # A user's function is checked on each batch.
            features.check_fit(self._index)
        return replace(self, features=features)

    def design(self, batch: Corpus) -> Design:
        return self.features.design(batch, self._index)

    def scores(self, batch: Corpus) -> Chain:
        return linked(
            self.design(batch).scores(self.stored.weights), self.stored.links, batch.offsets
        )

    def run(self, batch: Corpus) -> Tagging:
        design = self.design(batch)
        rows = design.rows(self.stored.weights)
        if design.picks is None:
            return ChainTagging(linked(rows, self.stored.links, batch.offsets))
        if not isinstance(self.features, WordFeatures):  # Those only add up checked weights.
            as_scores(rows, "scores", rows.shape)
        return _RowTagging(design, rows, self.stored.links, batch.offsets)

    def predict(self, text: Source, *, threads: int = 1) -> list[list[str]]:
        """Return each sentence's most probable tags."""
        if (unary := self._lone_scores(text, threads)) is None:
            return super().predict(text, threads=threads)
        offsets = np.array([0, len(unary)])
        best = viterbi_of_sums(unary, _OWN_ROWS, _OWN_ROWS, self.stored.links, offsets)
        return [self._tag_names.take(best).tolist()]

    def marginals(self, text: Source, *, threads: int = 1) -> list[Floats]:
        """Return a (length, K) array of tag probabilities per sentence, in the order of `tags`."""
        if (unary := self._lone_scores(text, threads)) is None:
            return super().marginals(text, threads=threads)
        links, offsets = self.stored.links, np.array([0, len(unary)])
        return [marginals(unchecked(unary, links[:-2], offsets, links[-2], links[-1]))]

    def save(self, path: FilePath) -> None:
        """Write the model; a path ending in `.crfsuite` gets a file that CRFsuite opens."""
        if Path(path).suffix != ".crfsuite":
            super().save(path)
            return
        data = self.to_crfsuite()
        with replacing(path) as stream:
            stream.write(data)

    def to_crfsuite(self) -> bytes:
        return crfsuite_file.serialise(self.tags, self.attributes, self.parameters, self.lineage)

    def to_archive(self) -> Archive:
        header = _CRFHeader(
            kind=self.kind,
            tags=self.tags,
            attributes=list(self.attributes),
            features=self.features.name,
            lineage=dict(self.lineage),
        )
        return Archive(asdict(header), to_arrays(self.stored))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the weights and their names, however the feature function is named."""
        names = {"tags": list(self.tags), "attributes": list(self.attributes)}
        return digest(names, self.stored.blocks())

    def _open(self, text: Source, threads: int) -> Text:
        """Like sklearn-crfsuite, also take sentences that are lists of feature dicts."""
        first = text[0] if isinstance(text, list) and text else None
        if (
            isinstance(text, list)
            and isinstance(first, list)
            and first
            and isinstance(first[0], dict)
        ):
            text = Corpus.from_sentences([["_"] * len(items) for items in text], items=text)
            if not isinstance(self.features, ItemFeatures):
                raise InputError(
                    f"this CRF makes its own {self.features.name} features; give it words."
                )
        return open_text(text, executor=Executor(threads), other_columns=reads_rows(self.features))

    def _lone_scores(self, text: Any, threads: int) -> Floats | None:
        if type(text) is not list or len(text) != 1 or threads != 1:
            return None
        return sentence_scores(text[0], self.features, self._index, self.stored.weights)

    @cached_property
    def _index(self) -> Attributes:
        return Attributes(self.attributes)


@dataclass(frozen=True, eq=False)
class _RowTagging:
    """Like `ChainTagging`, but the best tags are found without the (T, K) scores being written."""

    design: Design
    rows: Floats  # (R, K) the scores of the design's table
    links: Floats
    offsets: Ints
    spans: None = None
    document_spans: None = None

    @cached_property
    def chain(self) -> Chain:
        return linked(self.design.picked(self.rows), self.links, self.offsets)

    @cached_property
    def best(self) -> Ints:
        picks: Any = self.design.picks
        offsets = self.offsets.astype(np.int64)
        return viterbi_of_sums(self.rows, picks.indices, picks.indptr, self.links, offsets)

    @cached_property
    def probabilities(self) -> Floats:
        return marginals(self.chain)
