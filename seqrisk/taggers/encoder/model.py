"""The encoder tagger: a small head on a frozen encoder's vectors."""

from dataclasses import dataclass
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
from seqrisk.taggers.encoder.frozen import Runtime, full_name, open_encoder, reopen_encoder
from seqrisk.taggers.encoder.head import BATCH, Head
from seqrisk.taggers.encoder.vector_cache import VectorCache
from seqrisk.taggers.protocol import ChainTagging, Member, PlainTagging, Tagging, well_formed
from seqrisk.taggers.window.spelling import lowercase_all_caps

TRAINING_TOKENS = 100_000  # The most that it learns from, since each has to be encoded.
_LEAST_STEPS = 100
_RUN_AT_ONCE = 20_000  # Tokens, whose vectors are in memory together.
_ARRAYS = ("hidden", "hidden_bias", "output", "output_bias")


@dataclass(frozen=True, slots=True, eq=False)
class EncoderTagger(Member):
    """It holds the head, and what it takes to find the same encoder again."""

    tags: tuple[str, ...]
    head: Head
    name: str  # The encoder's, as `open_encoder` takes it.
    runtime: Runtime
    encoder_fingerprint: str
    kind: ClassVar[str] = "encoder"

    @classmethod
    def train(cls, text: Corpus, encoder: str, seed: int = 0, epochs: int = 6) -> "EncoderTagger":
        """Learn `text.tagset` from a text in which every token has a tag."""
        tags, name, rng = text.tagset, full_name(encoder), np.random.default_rng(seed)
        text = text.select(slice(None, None, -(-text.n_tokens // TRAINING_TOKENS)))
        frozen, labels = open_encoder(name), text.tags_in(tags)
        steps = max(_LEAST_STEPS, epochs * text.n_tokens // BATCH)

        def trained() -> Floats32:
            vectors = frozen.encode(lowercase_all_caps(text))
            with task("Training the encoder's head", steps) as advance:
                head = Head.train(vectors, labels, len(tags), steps, rng, advance)
            return np.concatenate(head.arrays, axis=None, dtype=np.float32)

        recipe = {"version": __version__, "tags": tags, "steps": steps, "seed": int(seed)}
        digest = Archive(recipe, {"sentences": text.keys, "labels": labels}).digest()
        head = Head.from_flat(VectorCache(frozen.fingerprint).kept(digest, trained), len(tags))
        return cls(tags, head, name, frozen.runtime, frozen.fingerprint)

    @classmethod
    def from_archive(cls, archive: Archive) -> "EncoderTagger":
        header, tags, runtimes = archive.header, archive.header["tags"], get_args(Runtime)
        hidden, bias, output, last = (archive.arrays[name].astype(np.float32) for name in _ARRAYS)
        units = len(bias)
        head = Head(hidden.reshape(-1, units), bias, output.reshape(units, len(tags)), last)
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

    def run(self, batch: Corpus) -> Tagging:
        frozen = reopen_encoder(self.name, self.runtime, self.encoder_fingerprint)
        batch = lowercase_all_caps(batch)
        parts = (batch.select(run) for run in runs_of(batch.offsets, _RUN_AT_ONCE))
        scores = np.concatenate([self.head.scores(frozen.encode(p)) for p in parts], dtype=float)
        if scheme_of(self.tags):
            return ChainTagging(well_formed(self.tags, scores, batch.offsets))
        return PlainTagging(scores.argmax(axis=1).astype(np.int32), softmax(scores, axis=1))
