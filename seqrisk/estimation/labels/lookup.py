"""Find labelled sentences in the text, by their words."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.types import Ints, Keys
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.text import Text
from seqrisk.estimation.labels.codes import fingerprint


@dataclass(frozen=True, slots=True, eq=False)
class Found:
    """The F wanted sentences that a text has, each once, and what is known of the whole text."""

    corpus: Corpus
    copies: Ints  # (F,) how often each occurs
    first: Ints  # (F,) where it first does, counted in sentences
    index: dict[int, int]  # From a sentence's key to its place in the three above.
    sentences: int
    fingerprint: int


def look_up(text: Text, wanted: Keys) -> Found:
    parts, index, copies, first = [], dict[int, int](), list[int](), []
    sentences = whole = 0
    for matches, rows, size, part in text.map(partial(_matches, wanted), "Finding the labels"):
        new = []
        for i, key in enumerate(matches.keys.tolist() if len(rows) else ()):
            if key not in index:
                index[key] = len(index)
                copies.append(0)
                first.append(sentences + rows[i])
                new.append(i)
            copies[index[key]] += 1
        if new or not parts:
            parts.append(matches.select(np.array(new, dtype=np.int64)))
        sentences, whole = sentences + size, (whole + part) % 2**32
    return Found(Corpus.join(parts), np.array(copies), np.array(first), index, sentences, whole)


def check_words(batch: Corpus) -> None:
    if batch.dense is not None and len(batch.vocabulary) == 1:
        raise InputError("labels are matched to sentences by their words, and this text has none.")


def _matches(wanted: Keys, batch: Corpus) -> tuple[Corpus, Ints, int, int]:
    check_words(batch)
    rows = np.flatnonzero(np.isin(batch.keys, wanted))
    return batch.select(rows), rows, len(batch), fingerprint(batch)
