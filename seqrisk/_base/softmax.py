"""Turn scores into probabilities without a second array of their size."""

import numpy as np

from seqrisk._base.types import AnyFloats


def softmax(scores: AnyFloats) -> AnyFloats:
    """Normalise the rows of (T, K) scores in place, and return them."""
    scores -= scores.max(axis=1, keepdims=True)
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=1, keepdims=True)
    return scores
