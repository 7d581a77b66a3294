"""A CRF's scores for one sentence. A service asks for one at a time, and making a batch and a
`Design` of it would take most of the call. Attributes are found by hashes, and never named."""

from typing import Any

from seqrisk._base.kernel import kernel
from seqrisk._base.types import Floats, Ints, Matrix
from seqrisk.taggers.linear import packed_items
from seqrisk.taggers.linear.design import Attributes, row_sums
from seqrisk.taggers.linear.features import Features
from seqrisk.taggers.linear.items import LEAST_KNOWN, ItemFeatures
from seqrisk.taggers.linear.templates import WordFeatures

MOST_TOKENS = 10_000  # With more, making a batch is a small part of the work.


def sentence_scores(
    tokens: Any, features: Features, attributes: Attributes, weights: Matrix
) -> Floats | None:
    """Return (T, K) unary scores for a list of words or of feature dicts.

    None leaves anything else to the batch, which can also name a fault.
    """
    if type(tokens) is not list or len(tokens) > MOST_TOKENS:
        return None
    kinds, entries = set(map(type, tokens)), None
    are_words = kinds == {str} and all(tokens)
    if isinstance(features, WordFeatures):
        entries = features.hashed(tokens) if are_words else None
        index, least_known = attributes.by_hash, 0.0
    elif isinstance(features, ItemFeatures):
        items = features.of_words(tokens) if are_words else tokens if kinds == {dict} else None
        entries = packed_items.hashed(items) if items else None
        index, least_known = attributes.by_utf8_hash, LEAST_KNOWN
    if entries is None:
        return None
    hashes, values, starts = entries
    rows = index.find(hashes)
    if _drop_unknown(rows, values, starts) <= least_known * len(rows):
        return None
    return row_sums(values, rows, starts, weights)


@kernel
def _drop_unknown(rows: Ints, values: Floats, starts: Ints) -> int:
    """Move the entries whose row is not -1 to the front, and return their number."""
    count = first = 0
    for t in range(1, len(starts)):
        for at in range(first, starts[t]):
            rows[count], values[count] = rows[at], values[at]
            count += rows[at] >= 0
        first, starts[t] = starts[t], count
    return count
