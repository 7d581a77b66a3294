"""A CRF's scores for one sentence. A service asks for one at a time, and making a batch and a
`Design` of it would take most of the call."""

from functools import lru_cache, partial
from itertools import accumulate, chain, starmap
from struct import Struct
from typing import Any

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.types import Floats, Matrix
from seqrisk.corpus.checks import MAX_SENTENCE_TOKENS
from seqrisk.taggers.linear import items, templates
from seqrisk.taggers.linear.design import Attributes, row_sums
from seqrisk.taggers.linear.features import Features

_REMEMBERED = 1 << 16  # Words, or keys of feature dicts.
_SHAPES = 256  # Most tokens' dicts have the same keys.
_ENTRY = Struct("qd")  # An attribute's row and its value.
_UNKNOWN = _ENTRY.pack(0, 0.0)


class SentenceScorer:
    """Remembers where the weights of recent words and entries are, but no weights."""

    def __init__(self, features: Features, attributes: Attributes) -> None:
        self._features, self._attributes = features, attributes
        self._edges = templates.edge_rows(attributes)
        remembered = lru_cache(_REMEMBERED)
        self._word = remembered(partial(templates.packed_rows, attributes))
        by_key = remembered(partial(_Entries, attributes))
        self._entries = lru_cache(_SHAPES)(lambda *keys: tuple(map(by_key, keys)))

    def __reduce__(self) -> tuple[Any, ...]:
        return SentenceScorer, (self._features, self._attributes)  # The words stay behind.

    def __call__(self, tokens: Any, weights: Matrix) -> Floats | None:
        """Return (T, K) unary scores for a list of words or of flat feature dicts.

        None leaves anything else to the batch, which can also name a fault.
        """
        if type(tokens) is not list or len(tokens) > MAX_SENTENCE_TOKENS:
            return None
        features, kinds = self._features, set(map(type, tokens))
        if isinstance(features, items.ItemFeatures) and kinds == {dict}:
            return self._of_dicts(tokens, weights)
        is_plain = kinds == {str} and all(tokens) and isinstance(weights, np.ndarray)
        if not (is_plain and isinstance(features, templates.WordFeatures)):
            return None
        rows = np.frombuffer(b"".join(map(self._word, tokens)), np.int32)
        unary = np.zeros((len(tokens), weights.shape[1]))
        templates.add_scores(rows, self._edges, features.local, weights, unary)
        return unary

    def _of_dicts(self, dicts: list[dict[Any, Any]], weights: Matrix) -> Floats | None:
        by_key = chain.from_iterable(starmap(self._entries, dicts))
        try:
            packed = b"".join(
                map(dict.__getitem__, by_key, chain.from_iterable(map(dict.values, dicts)))
            )
        except (TypeError, InputError):  # Some value is nested, or is at fault.
            return None
        rows, values = np.frombuffer(packed, np.int64)[::2], np.frombuffer(packed)[1::2]
        if np.count_nonzero(rows) <= items.LEAST_KNOWN * len(rows):
            return None
        starts = np.array([0, *accumulate(map(len, dicts))])
        unary = row_sums(values, rows, starts, weights)
        return unary if unary.max() < np.inf else None


class _Entries(dict[Any, bytes]):
    """The packed entries for one key's values. It keeps only those that the model has."""

    __slots__ = ("_key", "_row")

    def __init__(self, attributes: Attributes, key: Any) -> None:
        self._key, self._row = key, attributes.row

    def __missing__(self, value: Any) -> bytes:
        name, amount = items.attribute(self._key, value)
        if (row := self._row(name, -1)) < 0:
            return _UNKNOWN
        packed = _ENTRY.pack(row, amount)
        if amount in (0, 1):
            self[value] = packed
        return packed
