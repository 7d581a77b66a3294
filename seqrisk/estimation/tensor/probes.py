"""Quick measurements of a sample: whether its words and a tagger's scores suit the method."""

import numpy as np
from scipy.special import chdtrc

from seqrisk._base.ragged import pair_rows, sequence_of
from seqrisk._base.types import Floats, Ints
from seqrisk.chain import Chain
from seqrisk.corpus.corpus import Corpus
from seqrisk.estimation.tensor.positions import log_softmax

_SIGNIFICANCE = 1e-4


def scores_vary_within_words(sample: Corpus, chain: Chain) -> bool:
    """Whether one word gets different scores in different places, sentence edges aside."""
    if not _is_text(sample):
        return False
    edges = np.append(chain.offsets[:-1], chain.offsets[1:] - 1)
    words = np.delete(sample.word_ids, edges)
    local = np.exp(log_softmax(np.delete(chain.unary, edges, axis=0)))
    _, example, inverse = np.unique(words, return_index=True, return_inverse=True)
    return not np.allclose(local, local[example[inverse]], atol=1e-3)


def words_depend(sample: Corpus, n_states: int) -> bool:
    """Whether neighbouring words are associated beyond what so many hidden states could cause.

    In an HMM the table of neighbouring pairs has that rank, however the words are binned. This
    is a chi-square test of its further canonical correlations. Natural language fails it.
    """
    if not _is_text(sample):
        return False
    key = np.bincount(sample.word_ids)[sample.word_ids] + sample.word_ids / sample.n_tokens
    bins = np.searchsorted(np.sort(key), key) * (3 * n_states + 12) // len(key)
    table, rows = np.zeros((bins.max() + 1,) * 2), pair_rows(sample.offsets)
    np.add.at(table, (bins[rows - 1], bins[rows]), 1)
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    if min(table.shape) <= n_states:
        return False
    scale = np.sqrt(np.outer(table.sum(axis=1), table.sum(axis=0)))
    beyond = np.linalg.svd(table / scale, compute_uv=False)[n_states:]
    freedom = np.prod(np.subtract(table.shape, n_states))
    return bool(chdtrc(freedom, len(rows) * beyond @ beyond) < _SIGNIFICANCE)


def persistence(tags: Ints, offsets: Ints, distance: int) -> float:
    """Return Cohen's kappa between the tags that lie so far apart in a sentence."""
    sentence, n_tags = sequence_of(offsets), int(tags.max()) + 1
    rows = np.flatnonzero(sentence[distance:] == sentence[:-distance])
    table = np.zeros((n_tags, n_tags))
    np.add.at(table, (tags[rows], tags[rows + distance]), 1)
    return kappa(table)


def kappa(table: Floats) -> float:
    """Return the agreement beyond chance in a square table of counts: 1 if it is perfect."""
    shares = table / max(table.sum(), 1e-9)
    chance = shares.sum(axis=0) @ shares.sum(axis=1)
    return float((shares.trace() - chance) / max(1 - chance, 1e-9))


def _is_text(sample: Corpus) -> bool:
    return sample.dense is None and len(sample.vocabulary) > 1
