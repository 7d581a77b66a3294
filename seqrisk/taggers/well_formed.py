"""A chain that knows nothing but which tags may follow which in their scheme."""

from collections.abc import Sequence

import numpy as np

from seqrisk._base.types import Floats, Ints
from seqrisk.chain import Chain
from seqrisk.corpus.schemes import roles, scheme_of

_INVALID = -100.0  # Finite, since a tag set may leave no valid path.


def well_formed(tags: Sequence[str], unary: Floats, offsets: Ints) -> Chain:
    """Return the chain with these (T, K) scores, in which ill-formed entities cannot occur."""
    scheme, role = scheme_of(tags), roles(tags)  # Its last entry acts as O, and so as the edge.
    entity, same = role.type >= 0, role.type[:, None] == role.type
    joined = same & ~role.closes[:, None] & ~role.opens
    invalid = role.opens & ~same if scheme == "iob1" else entity & ~role.opens & ~joined
    if scheme in ("bioes", "bilou"):
        invalid |= (entity & ~role.closes)[:, None] & ~joined
    scores = _INVALID * invalid.astype(np.float64)
    return Chain(unary, scores[:-1, :-1], offsets, scores[-1, :-1], scores[:-1, -1])
