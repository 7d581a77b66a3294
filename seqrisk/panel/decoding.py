"""From per-token probabilities to tags."""

from collections.abc import Sequence

import numpy as np

from seqrisk import chain
from seqrisk._base.ragged import sums_by
from seqrisk._base.types import Floats, Ints
from seqrisk.corpus.schemes import roles, scheme_of

_TINY = 1e-9
_INVALID = -100.0  # Finite, since a tag set may leave no valid path.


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


def best_valid_tags(tags: Sequence[str], probabilities: Floats, offsets: Ints) -> Ints:
    """Return (T,) the likeliest tags that form a well-formed sequence in their scheme."""
    scheme = scheme_of(tags)
    if scheme is None:
        return probabilities.argmax(axis=1).astype(np.int32)
    role = roles(tags)  # Its last entry acts as O, and so as the sentence's edge.
    entity, same = role.type >= 0, role.type[:, None] == role.type
    joined = same & ~role.closes[:, None] & ~role.opens
    invalid = role.opens & ~same if scheme == "iob1" else entity & ~role.opens & ~joined
    if scheme in ("bioes", "bilou"):
        invalid |= (entity & ~role.closes)[:, None] & ~joined
    scores, unary = _INVALID * invalid, np.log(probabilities + _TINY)
    return chain.viterbi(
        chain.Chain(unary, scores[:-1, :-1], offsets, scores[-1, :-1], scores[:-1, -1])
    )
