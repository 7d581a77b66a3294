"""An encoder's vectors, standardised as they were when a tagger learned from them."""

from dataclasses import dataclass

from seqrisk._base.errors import InputError
from seqrisk._base.types import Floats32
from seqrisk.corpus.corpus import Corpus
from seqrisk.taggers.encoder.onnx import open_encoder

_SPREAD = 0.5  # The standard deviation that the vectors are scaled to, like other inputs'.


@dataclass(frozen=True, slots=True, eq=False)
class Encoding:
    name: str
    fingerprint: str
    mean: Floats32
    scale: float

    @classmethod
    def fit(cls, name: str, text: Corpus) -> "Encoding":
        encoder = open_encoder(name)
        vectors = encoder.encode(text)
        scale = _SPREAD / (float(vectors.std()) or 1)
        return cls(name, encoder.fingerprint, vectors.mean(axis=0), scale)

    def vectors(self, text: Corpus) -> Floats32:
        encoder = open_encoder(self.name)
        if encoder.fingerprint != self.fingerprint:
            raise InputError(f"the encoder {self.name} has changed; fit the estimator again.")
        return (encoder.encode(text) - self.mean) * self.scale
