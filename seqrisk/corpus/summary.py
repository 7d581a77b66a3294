"""The size and content hash of a text, as statistics that add."""

from dataclasses import dataclass

import numpy as np

from seqrisk._base.types import Keys
from seqrisk.corpus.corpus import NO_TAG, Corpus, hash_strings, mix


@dataclass(frozen=True, slots=True)
class Summary:
    """The hash covers words, features and any tags, and not format, order or batching.

    It tells texts apart, but is not cryptographic.
    """

    sentences: int = 0
    tokens: int = 0
    checksum: int = 0  # The sum of the sentences' hashes, modulo 2^64.

    @classmethod
    def of(cls, batch: Corpus) -> "Summary":
        return cls(len(batch), batch.n_tokens, int(_sentence_hashes(batch).sum()))

    def __add__(self, other: "Summary") -> "Summary":
        checksum = (self.checksum + other.checksum) % 2**64
        return Summary(self.sentences + other.sentences, self.tokens + other.tokens, checksum)

    @property
    def digest(self) -> str:
        return f"{self.checksum:016x}"


def _sentence_hashes(batch: Corpus) -> Keys:
    hashes = mix(batch.keys)
    if batch.dense is not None:
        bits = np.ascontiguousarray(batch.dense, dtype=np.float64).view(np.uint64)
        columns = np.arange(bits.shape[1], dtype=np.uint64)
        hashes = mix(hashes + batch.hash_sentences(mix(bits + columns).sum(axis=1)))
    if batch.tag_ids is not None:
        tags = hash_strings([*batch.tagset, NO_TAG])[batch.tag_ids]
        hashes = mix(hashes + batch.hash_sentences(tags))
    return hashes
