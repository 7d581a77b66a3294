"""Let a few labels correct the teacher, also on the tokens that nobody labelled."""

import numpy as np
from scipy.sparse import csr_array

from seqrisk._base.interning import intern
from seqrisk._base.types import Floats, Ints
from seqrisk.adaptation.soft_labels import is_known, normalised, one_hot
from seqrisk.corpus.corpus import Corpus

_TAG_PRIOR = 5.0
_WORD_PRIOR = 0.2


def corrected(posterior: Floats, text: Corpus, labels: Ints) -> Floats:
    """Scale the (T, K) posterior by how far the (T,) labels exceed what it expected of them.

    The factor for tag k is (labelled k + prior) / (expected k + prior), first over all labelled
    tokens, and then over those of the same word. Tokens may have been chosen for their doubt:
    that depends on the words alone, so it does not bias the ratio.
    """
    words = intern(word.lower() for word in text.vocabulary)[1][text.word_ids]
    rows = np.flatnonzero(is_known(labels, posterior.shape[1]))
    given = one_hot(labels[rows], posterior.shape[1])
    for groups, prior in ((np.zeros_like(words), _TAG_PRIOR), (words, _WORD_PRIOR)):
        cells = groups[rows], np.arange(len(rows))
        members = csr_array((np.ones(len(rows)), cells), (groups.max() + 1, len(rows)))
        ratio = (members @ given + prior) / (members @ posterior[rows] + prior)
        posterior = normalised(posterior * ratio[groups])
    return posterior
