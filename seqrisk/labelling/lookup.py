"""Find labelled sentences in the text, by their words."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.types import Ints, Keys
from seqrisk.corpus.corpus import Corpus, has_words
from seqrisk.corpus.text import Text
from seqrisk.labelling.codes import fingerprint


@dataclass(frozen=True, slots=True, eq=False)
class Found:
    """The F wanted sentences that a text has, each once, and what is known of the whole text."""

    corpus: Corpus
    copies: Ints  # (F,) how often each occurs
    first: Ints  # (F,) where it first does, counted in sentences
    index: dict[int, int]  # From a sentence's key to its place in the three above.
    sentences: int
    fingerprint: int


class _Matches(NamedTuple):
    """A batch's wanted sentences, each once."""

    corpus: Corpus
    first: Ints
    copies: Ints
    sentences: int
    fingerprint: int


def look_up(text: Text, wanted: Keys) -> Found:
    parts: list[Corpus] = []
    first: dict[int, int] = {}
    copies: Counter[int] = Counter()
    sentences = whole = 0
    for matches in text.map(partial(_matches, wanted), "Finding the labels"):
        keys = matches.corpus.keys.tolist() if len(matches.corpus) else []
        new = [i for i, key in enumerate(keys) if key not in first]
        if new or not parts:
            parts.append(matches.corpus.select(np.array(new, dtype=np.int64)))
        first.update((keys[i], sentences + int(matches.first[i])) for i in new)
        copies.update(dict(zip(keys, matches.copies.tolist(), strict=True)))
        sentences, whole = sentences + matches.sentences, (whole + matches.fingerprint) % 2**32
    index = {key: i for i, key in enumerate(first)}
    counts, places = np.array([copies[key] for key in first]), np.array([*first.values()])
    return Found(Corpus.join(parts), counts, places, index, sentences, whole)


def check_words(batch: Corpus) -> None:
    if not has_words(batch):
        raise InputError("labels are matched to sentences by their words, and this text has none.")


def _matches(wanted: Keys, batch: Corpus) -> _Matches:
    check_words(batch)
    rows = np.flatnonzero(np.isin(batch.keys, wanted))
    _, first, copies = np.unique(batch.keys[rows], return_index=True, return_counts=True)
    return _Matches(batch.select(rows[first]), rows[first], copies, len(batch), fingerprint(batch))
