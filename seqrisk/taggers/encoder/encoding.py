"""The vectors that the window tagger reads in estimators of format version 1."""

from dataclasses import dataclass

from seqrisk._base.types import Floats32
from seqrisk.corpus.corpus import Corpus
from seqrisk.taggers.encoder.frozen import reopen_encoder


@dataclass(frozen=True, slots=True, eq=False)
class Encoding:
    name: str
    fingerprint: str
    mean: Floats32
    scale: float

    def vectors(self, text: Corpus) -> Floats32:
        encoder = reopen_encoder(self.name, "onnx", self.fingerprint)
        return (encoder.encode(text) - self.mean) * self.scale
