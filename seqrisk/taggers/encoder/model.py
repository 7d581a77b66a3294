"""The encoder tagger: a small head on a frozen encoder's vectors."""

from dataclasses import dataclass, fields, replace
from typing import ClassVar, get_args

import numpy as np
from scipy.special import softmax

from seqrisk._base.archive import Archive
from seqrisk._base.arrays import runs_of
from seqrisk._base.progress import task
from seqrisk._base.types import Floats32
from seqrisk._base.version import __version__
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import scheme_of
from seqrisk.taggers.encoder.frozen import Encoder, Runtime, full_name, open_encoder, reopen_encoder
from seqrisk.taggers.encoder.head import BATCH, Head
from seqrisk.taggers.encoder.vector_cache import Halves, VectorCache
from seqrisk.taggers.protocol import (
    ChainTagging,
    Member,
    PlainTagging,
    Tagger,
    Tagging,
    well_formed,
)
from seqrisk.taggers.window.spelling import lowercase_all_caps

TRAINING_TOKENS = 100_000  # The most that it learns from, since each has to be encoded.
_LEAST_STEPS = 100
_RUN_AT_ONCE = 20_000  # Tokens, whose vectors are in memory together.
_ARRAYS = [field.name for field in fields(Head)]


@dataclass(frozen=True, slots=True, eq=False)
class EncoderTagger(Member):
    """It holds the head, and what it takes to find the same encoder again."""

    tags: tuple[str, ...]
    head: Head
    name: str  # The encoder's, as `open_encoder` takes it.
    runtime: Runtime
    encoder_fingerprint: str
    own: Encoder | None = None  # The judged tagger's layers, which no name leads to.
    kind: ClassVar[str] = "encoder"

    @classmethod
    def train(
        cls, text: Corpus, encoder: str | Encoder, seed: int = 0, epochs: int = 6
    ) -> "EncoderTagger":
        """Learn `text.tagset` from a text in which every token has a tag."""
        name = full_name(encoder) if isinstance(encoder, str) else encoder.name
        frozen = open_encoder(name) if isinstance(encoder, str) else encoder
        tags, rng = text.tagset, np.random.default_rng(seed)
        text = text.thinned(TRAINING_TOKENS)
        labels, own = text.tags_in(tags), frozen if frozen.runtime == "own" else None
        steps = max(_LEAST_STEPS, epochs * text.n_tokens // BATCH)

        def trained() -> Floats32:
            vectors = _vectors(frozen, text)
            with task("Training the encoder's head", steps) as advance:
                head = Head.train(vectors, labels, text.offsets, len(tags), steps, rng, advance)
            return np.concatenate(head.arrays, axis=None, dtype=np.float32)

        recipe = {
            "version": __version__,
            "arrays": _ARRAYS,
            "tags": tags,
            "steps": steps,
            "seed": int(seed),
        }
        digest = Archive(recipe, {"sentences": text.keys, "labels": labels}).digest()
        head = Head.from_flat(VectorCache(frozen.fingerprint).kept(digest, trained), len(tags))
        return cls(tags, head, name, frozen.runtime, frozen.fingerprint, own)

    @classmethod
    def from_archive(cls, archive: Archive) -> "EncoderTagger":
        header, tags, runtimes = archive.header, archive.header["tags"], get_args(Runtime)
        flat = np.concatenate([archive.arrays[name] for name in _ARRAYS], None, dtype=np.float32)
        head = Head.from_flat(flat, len(tags))
        runtime = runtimes[runtimes.index(header["runtime"])]
        return cls(tuple(tags), head, str(header["encoder"]), runtime, str(header["fingerprint"]))

    def to_archive(self) -> Archive:
        header = {
            "tags": self.tags,
            "encoder": self.name,
            "runtime": self.runtime,
            "fingerprint": self.encoder_fingerprint,
        }
        return Archive(header, dict(zip(_ARRAYS, self.head.arrays, strict=True)))

    @property
    def fingerprint(self) -> str:
        header = {"tags": self.tags, "encoder": self.encoder_fingerprint}
        return Archive(header, {"output": self.head.output}).digest()

    def beside(self, tagger: Tagger) -> "EncoderTagger":
        return replace(self, own=tagger.own_encoder()) if self.runtime == "own" else self

    def run(self, batch: Corpus) -> Tagging:
        frozen = self.own or reopen_encoder(self.name, self.runtime, self.encoder_fingerprint)
        parts = (batch.select(run) for run in runs_of(batch.offsets, _RUN_AT_ONCE))
        scores = np.concatenate(
            [self.head.scores(_vectors(frozen, p), p.offsets) for p in parts], dtype=float
        )
        if scheme_of(self.tags):
            return ChainTagging(well_formed(self.tags, scores, batch.offsets))
        return PlainTagging(scores.argmax(axis=1).astype(np.int32), softmax(scores, axis=1))


def _vectors(encoder: Encoder, text: Corpus) -> Halves:
    """A tagger's own layers read just what it does, so that one forward pass serves both."""
    return encoder.encode(text if encoder.runtime == "own" else lowercase_all_caps(text))
