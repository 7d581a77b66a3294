"""A spaCy `Doc` as a batch of sentences."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.tokenizer import LONGEST_SENTENCE


def as_batch(doc: Any) -> tuple[list[Any], Corpus] | None:
    """Return the tokens that are not white space, and the same as a corpus, if there are any."""
    if not (sentences := list(_sentences(doc))):
        return None
    tokens = [token for sentence in sentences for token in sentence]
    batch = Corpus.from_sentences([[token.text for token in sentence] for sentence in sentences])
    return tokens, replace(batch, spaces=np.array([_space_follows(token) for token in tokens]))


def _sentences(doc: Any) -> Iterator[list[Any]]:
    for sentence in doc.sents if doc.has_annotation("SENT_START") else [doc]:
        words = [token for token in sentence if not token.is_space]
        yield from (words[i : i + LONGEST_SENTENCE] for i in range(0, len(words), LONGEST_SENTENCE))


def _space_follows(token: Any) -> bool:
    return bool(token.whitespace_) or token.i + 1 == len(token.doc) or token.nbor().is_space
