"""The fast tagger as a model that is trained, run, saved and loaded."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from seqrisk._base.archive import Archive
from seqrisk._base.arrays import runs_of
from seqrisk._base.display import plain
from seqrisk._base.types import Bools, Floats, Floats32
from seqrisk.chain import Chain
from seqrisk.chain.scores import unchecked
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.taggers.fast import training
from seqrisk.taggers.fast.network import BUCKETS, Layer, Network, Sentences, zeros
from seqrisk.taggers.fast.subwords import Subwords
from seqrisk.taggers.fast.training import Recipe
from seqrisk.taggers.linear.chain_model import ChainModel, ModelHeader, check_tags
from seqrisk.taggers.protocol import well_formed
from seqrisk.taggers.window._products import UNITS
from seqrisk.taggers.window.inputs import NO_FEATURE, embedded, style_by_sentence
from seqrisk.taggers.window.spelling import Spelling, lowercase_all_caps

_AT_ONCE = 512  # Words or tokens, whose layers then stay in the cache.
# A word that it has learned sets one of so many bits. That tells it from nearly all new words,
# and is far too little to recover it from.
_WORD_BITS = 1 << 22


class _Header(ModelHeader, kw_only=True):
    is_cased: bool
    lineage: dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class FastTagger(ChainModel):
    """A sentence's tags and marginals depend on that sentence alone."""

    tags: tuple[str, ...]
    network: Network
    subwords: Subwords
    is_learned: Bools  # (_WORD_BITS,)
    lineage: Mapping[str, Any] = field(default_factory=dict)
    kind = "fast"

    @classmethod
    def train(
        cls,
        text: Corpus,
        subwords: Subwords | None = None,
        seed: int = 0,
        recipe: Recipe | None = None,
    ) -> "FastTagger":
        """Learn `text.tagset` from a text in which every token has a tag."""
        text, rng = lowercase_all_caps(text), np.random.default_rng(seed)
        subwords = subwords or Subwords.none()
        with threadpool_limits(1):  # Or the sums would depend on the number of threads.
            network = training.train(text, subwords, recipe or Recipe(), rng)
        network.embeddings[:] = network.embeddings.astype(np.float16)  # As a file holds them.
        is_learned = np.zeros(_WORD_BITS, bool)
        is_learned[Spelling.of(text.vocabulary).words % np.uint64(_WORD_BITS)] = True
        return cls(text.tagset, network, subwords, is_learned)

    @classmethod
    def from_archive(cls, archive: Archive) -> "FastTagger":
        header, arrays = archive.header_as(_Header), archive.arrays
        check_tags(header.tags)
        keys, vectors = arrays["pieces"].astype(np.uint64), arrays["vectors"].astype(np.int8)
        subwords = Subwords(keys, vectors, header.is_cased)
        layers = {
            name: arrays[name].astype(np.float32).reshape(shape)
            for name, shape in Network.shapes(subwords.width, len(header.tags)).items()
        }
        if not all(np.isfinite(layer).all() for layer in layers.values()):
            raise ValueError("a weight is not a number")
        is_learned = np.unpackbits(arrays["learned"]).view(bool).reshape(_WORD_BITS)
        return cls(header.tags, Network(**layers), subwords, is_learned, header.lineage)

    def to_archive(self) -> Archive:
        is_cased, lineage = self.subwords.is_cased, dict(self.lineage)
        header = _Header(kind=self.kind, tags=self.tags, is_cased=is_cased, lineage=lineage)
        return Archive(plain(header), self._arrays())

    def __repr__(self) -> str:
        return f"<Fast model of {len(self.tags)} tags and {len(self.subwords.keys):,} word pieces>"

    @cached_property
    def fingerprint(self) -> str:
        return Archive({"tags": self.tags}, self._arrays()).digest()

    @property
    def runs_foreign_code(self) -> bool:
        return False

    def scores(self, batch: Corpus) -> Chain:
        batch = lowercase_all_caps(batch)
        spelling, offsets = Spelling.of(batch.vocabulary), batch.offsets.astype(np.int64)
        words = self._words(batch, spelling)
        products = words @ self.network.convolutions[0]
        style = style_by_sentence(batch.word_ids, offsets, spelling)
        unary = np.empty((batch.n_tokens, len(self.tags)))
        for run in runs_of(offsets, _AT_ONCE):
            bounds = offsets[run.start : run.stop + 1]
            tokens = slice(bounds[0], bounds[-1])
            text = Sentences(
                batch.word_ids[tokens].astype(np.int32), bounds - bounds[0], style[run]
            )
            unary[tokens] = self.network.scores(Layer(words, 1.0, text.rows), products, text)[0]
        transition, start, end = self._links
        return unchecked(unary, transition, offsets, start, end)

    def _words(self, batch: Corpus, spelling: Spelling) -> Floats32:
        """Return (V, H) a vector for each word of the vocabulary."""
        features, pieces = embedded(spelling.keys, BUCKETS), self.subwords.pieces(batch.vocabulary)
        features[~self.is_learned[spelling.words % np.uint64(_WORD_BITS)], 0] = NO_FEATURE
        words = zeros(len(features), UNITS)
        for start in range(0, len(features), _AT_ONCE):
            some = slice(start, start + _AT_ONCE)
            static = zeros(len(features[some]), self.subwords.width)
            self.subwords.pool(pieces[some], static)
            words[some] = self.network.words(features[some], static)[0]
        return words

    @cached_property
    def _links(self) -> tuple[Floats, Floats, Floats]:
        """The transition, start and end scores, under which entities are well formed."""
        n_tags = len(self.tags)
        allowed = Chain(np.zeros((1, n_tags)), np.zeros((n_tags, n_tags)))
        if is_entity_tagset(self.tags):
            allowed = well_formed(self.tags, allowed.unary, allowed.offsets)
        learned = self.network.transition if self.network.transition.size else 0
        return allowed.transition + learned, allowed.start, allowed.end

    def _arrays(self) -> dict[str, Any]:
        layers = {f.name: getattr(self.network, f.name) for f in fields(self.network)}
        return layers | {
            "embeddings": self.network.embeddings.astype(np.float16),
            "pieces": self.subwords.keys,
            "vectors": self.subwords.vectors,
            "learned": np.packbits(self.is_learned),
        }
