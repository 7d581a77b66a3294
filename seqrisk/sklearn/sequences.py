"""Turn an estimator's X and y into a corpus and its features."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any

import numpy as np
from pycrfsuite import ItemSequence

from seqrisk._base.arrays import offsets_from
from seqrisk._base.errors import InputError
from seqrisk._base.interning import intern
from seqrisk._base.types import Ints
from seqrisk.corpus.checks import SentenceError, as_rows, each_copied
from seqrisk.corpus.corpus import Corpus
from seqrisk.taggers.linear.chain_model import check_size
from seqrisk.taggers.linear.features import BUILT_IN, FeatureChoice, Features, resolve_features
from seqrisk.taggers.linear.items import ItemFeatures


@dataclass(frozen=True, slots=True, eq=False)
class Sequences:
    """X, whose sequences may be empty although a corpus's may not."""

    corpus: Corpus  # Those that have tokens.
    lengths: Ints  # Of all.
    features: Features  # What makes attributes of the corpus.

    @classmethod
    def of(cls, X: Iterable[Any], choice: FeatureChoice) -> "Sequences":
        """Read lists of items, or of words, or whatever a feature function takes."""
        if choice == "dense":
            raise InputError("this CRF reads feature dicts or words; seqrisk.CRF takes arrays.")
        features, rows = resolve_features(choice), as_rows(_listed(X), "feature dicts or words")
        if isinstance(features, ItemFeatures) and features.function is not None:
            rows = [features.function(row) if len(row) else [] for row in rows]
        rows = [r.items() if isinstance(r, ItemSequence) else r for r in rows]
        rows = as_rows(_listed(rows), "items")
        lengths = np.fromiter(map(len, rows), np.int64, len(rows))
        filled = [row for row in rows if len(row)]
        if filled and choice is None and isinstance(next(iter(filled[0])), str):
            features = BUILT_IN["window"]
        if isinstance(features, ItemFeatures) or not filled:
            blanks, offsets = np.zeros(lengths.sum(), np.int32), offsets_from(lengths[lengths > 0])
            return cls(Corpus(["_"], blanks, offsets, items=filled), lengths, features)
        try:
            return cls(Corpus.from_sentences(filled), lengths, features)
        except SentenceError as error:
            raise SentenceError(int(np.flatnonzero(lengths)[error.index]), error.cause) from None

    def labelled(self, y: Iterable[Sequence[str]]) -> Corpus:
        """Return the corpus with these labels, numbered in order of appearance as in CRFsuite."""
        if not len(self.corpus):
            raise InputError("X has no tokens; give at least one sequence that is not empty.")
        tags, tag_ids = intern(chain.from_iterable(checked_labels(y, self.lengths)))
        check_size(0, len(tags))
        return replace(self.corpus, tagset=tuple(map(str, tags)), tag_ids=tag_ids)

    def split(self, values: list[Any]) -> list[list[Any]]:
        """Cut a list with one entry per token into X's sequences."""
        return [values[a:b] for a, b in pairwise(offsets_from(self.lengths).tolist())]


def checked_labels(y: Iterable[Sequence[str]], lengths: Ints) -> list[Any]:
    rows = as_rows(_listed(y), "labels", like=[range(length) for length in lengths.tolist()])
    kinds = set(map(type, chain.from_iterable(rows)))
    if kinds and all(issubclass(kind, bytes) for kind in kinds):
        return [[label.decode() for label in row] for row in rows]
    if not all(issubclass(kind, str) for kind in kinds):
        index, label = next(
            (i, label) for i, row in enumerate(rows) for label in row if not isinstance(label, str)
        )
        raise SentenceError(index, f"each label must be a string, not {label!r:.60}.")
    return rows


def _listed(rows: Any) -> Any:
    """Read those sequences that are iterators."""
    if isinstance(rows, str) or not isinstance(rows, Iterable):
        return rows  # To be refused.
    return [list(each_copied(r)) if isinstance(r, Iterator) else r for r in each_copied(rows)]
