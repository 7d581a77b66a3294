"""Quick measurements of a sample that show whether it behaves like a hidden Markov model."""

import numpy as np
from scipy.special import chdtrc

from seqrisk._base.ragged import pair_rows
from seqrisk._base.types import Floats, Ints
from seqrisk.chain import Chain
from seqrisk.corpus.corpus import Corpus
from seqrisk.estimation.tensor.positions import log_softmax
from seqrisk.estimation.tensor.views import Views
from seqrisk.moments.statistics import with_constant
from seqrisk.moments.whitening import Whitener

_SIGNIFICANCE = 1e-4


def context_correlation(chain: Chain) -> float:
    """Return the K-th canonical correlation between the tagger's local and context views.

    It is at most the product of what each view says about the tags, along its worst direction.
    """
    views = Views.of(chain)
    local, context = _whitened(views.local), _whitened(views.context)
    return float(np.linalg.svd(local.T @ context / len(local), compute_uv=False)[-2])


def _whitened(view: Floats) -> Floats:
    extended = with_constant(view)
    return extended @ Whitener.of(extended.T @ extended).forward.T


def scores_vary_within_words(sample: Corpus, chain: Chain) -> bool:
    """Whether one word gets different scores in different places, sentence edges aside."""
    if not _is_text(sample):
        return False
    edges = np.append(chain.offsets[:-1], chain.offsets[1:] - 1)
    words = np.delete(sample.word_ids, edges)
    local = np.exp(log_softmax(np.delete(chain.unary, edges, axis=0)))
    _, example, inverse = np.unique(words, return_index=True, return_inverse=True)
    return not np.allclose(local, local[example[inverse]], atol=1e-3)


def unexplained_association(sample: Corpus, chain: Chain) -> float:
    """Return how strongly neighbours are associated beyond what any K hidden tags could cause.

    In an HMM the table of neighbouring pairs has rank K, however the inputs are binned. This is
    the norm of its further canonical correlations, net of chance, or 0 if chance explains them.
    Unlike the third moment's residual, it can also refute a model with two tags.
    """
    n_tags, rows = len(chain.transition), pair_rows(chain.offsets)
    bins = _bins(sample, chain, 3 * n_tags + 12)
    table = np.zeros((bins.max() + 1,) * 2)
    np.add.at(table, (bins[rows - 1], bins[rows]), 1)
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    if min(table.shape) <= n_tags:
        return 0.0
    scale = np.sqrt(np.outer(table.sum(axis=1), table.sum(axis=0)))
    beyond = np.linalg.svd(table / scale, compute_uv=False)[n_tags:]
    statistic, freedom = len(rows) * beyond @ beyond, np.prod(np.subtract(table.shape, n_tags))
    if chdtrc(freedom, statistic) > _SIGNIFICANCE:
        return 0.0
    return float(np.sqrt((statistic - freedom) / len(rows)))


def _is_text(sample: Corpus) -> bool:
    return sample.dense is None and len(sample.vocabulary) > 1


def _bins(sample: Corpus, chain: Chain, n_bins: int) -> Ints:
    """Return (T,) bins of about equal size, in which equal inputs stay together.

    Words are ordered by frequency, and dense inputs by their likeliest tag and its probability.
    """
    if _is_text(sample):
        key = np.bincount(sample.word_ids)[sample.word_ids] + sample.word_ids / sample.n_tokens
    else:
        local = log_softmax(chain.unary)
        key = local.argmax(axis=1) + np.exp(local.max(axis=1))
    return np.searchsorted(np.sort(key), key) * n_bins // len(key)
