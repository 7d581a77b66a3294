"""From per-token probabilities to tags."""

from collections.abc import Sequence

import numpy as np

from seqrisk import chain
from seqrisk._base.ragged import sums_by
from seqrisk._base.types import Floats, Floats32, Ints
from seqrisk.corpus.schemes import roles, scheme_of
from seqrisk.taggers.well_formed import well_formed

OUTSIDE_FACTOR = 0.5  # For tags that are used as they are.
_TINY = 1e-9


def pooled_by_word(
    tags: Sequence[str], probabilities: Floats, words: Ints, outside: float
) -> Floats:
    """Draw each token's entity type halfway to its word's mean, and multiply O by `outside`.

    A name tends to keep its type throughout a text, and F1 is best served by doubting O.
    """
    type = roles(tags).type[:-1] + 1  # 0 is outside.
    by_token = probabilities @ np.eye(type.max() + 1)[type] + _TINY
    by_word = sums_by(words, by_token, words.max() + 1)[words]
    pooled = by_token + by_word / by_word.sum(axis=1, keepdims=True)
    pooled[:, 0] *= outside
    weighted = probabilities * (pooled / by_token)[:, type]
    return weighted / weighted.sum(axis=1, keepdims=True)


def best_valid_tags(tags: Sequence[str], probabilities: Floats | Floats32, offsets: Ints) -> Ints:
    """Return (T,) the likeliest tags that form a well-formed sequence in their scheme."""
    if scheme_of(tags) is None:
        return probabilities.argmax(axis=1).astype(np.int32)
    return chain.viterbi(well_formed(tags, np.log(probabilities + _TINY), offsets))
