"""More hidden states than tags: the mediating variable on chains.

The tagger's K scores cannot tell more than K states apart, so the local view is extended by those
directions of the token's own input that say most about its neighbours.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
from scipy import sparse

from seqrisk._base.arrays import pair_rows
from seqrisk._base.types import Floats, Ints
from seqrisk.corpus.corpus import Corpus
from seqrisk.moments.mediator import choose_rank
from seqrisk.moments.statistics import with_constant
from seqrisk.moments.whitening import Whitener

States: TypeAlias = int | Literal["auto"]

MAX_STATES = 50
_MOST_PER_TAG = 4  # States that `auto` considers.
_MOST_WORDS = 500
_LEAST_COUNT = 20  # A rarer word would be placed by the very contexts that it is compared with.
_MARGIN = 1.25  # Over the level of noise. A spurious state does more harm than a weak one missed.
_FURTHER = 3  # States that are tried beyond those, while the third moment is not fitted.
_CHANCE_MISFIT = 2.0
_LEAST_SEPARATION = 0.1  # A state that the views tell apart less well is fitted to noise.
_SPARE = 2  # Coordinates beyond the number of states, so that a misfit can show.


@dataclass(frozen=True, slots=True, eq=False)
class Extension:
    """A linear map of a token's scores, dense features and word, if that is a frequent one."""

    columns: Mapping[str, int]
    weights: Floats  # (inputs, width)

    def __call__(self, batch: Corpus, scores: Floats) -> Floats:
        dense, words = self.inputs(batch, scores)
        by_dense, by_word = np.split(self.weights, [dense.shape[1]])
        return np.asarray(dense @ by_dense + words @ by_word)

    def inputs(self, batch: Corpus, scores: Floats) -> tuple[Floats, sparse.csr_array]:
        column = np.array([self.columns.get(word, -1) for word in batch.vocabulary])[batch.word_ids]
        rows = np.flatnonzero(column >= 0)
        words = sparse.csr_array(
            (np.ones(len(rows)), (rows, column[rows])), shape=(len(column), len(self.columns))
        )
        return scores if batch.dense is None else np.hstack([scores, batch.dense]), words


def find_states(
    sample: Corpus, scores: Floats, n_tags: int, states: States, rng: np.random.Generator
) -> tuple[Extension, Floats] | None:
    """Return the extension and (T, S) a first guess at each token's state; None if S is K.

    Args:
        scores: (T, D) features of the tagger's unary scores, the first being 1.
    """
    extension, significant = _extension(sample, scores)
    limit = min(_MOST_PER_TAG * n_tags, MAX_STATES) if states == "auto" else states
    first = min(significant, limit) if states == "auto" else states
    if first <= n_tags:
        return None
    weights, later = np.pad(extension.weights, ((0, 0), (0, limit))), pair_rows(sample.offsets)
    t = np.intersect1d(later, later - 1)
    for most in range(first, min(first + _FURTHER, limit) + 1):
        extension = replace(extension, weights=weights[:, : most + _SPARE])
        features = extension(sample, scores)
        ranks = {n_tags, *range(max(most - 2, n_tags), most + 1)} if states == "auto" else {most}
        views = [features[t - 1], features[t], features[t + 1]]
        choice = choose_rank(views, sorted(ranks), rng=rng)
        identified = [r for r, fit in choice.fits.items() if fit.separation > _LEAST_SEPARATION]
        rank = min(identified or ranks, key=choice.criteria.__getitem__)
        if rank < most or choice.fits[most].misfit < _CHANCE_MISFIT:
            break
    if rank == n_tags:
        return None
    fit = choice.fits[rank]
    local = with_constant(features) @ fit.whiteners[1].forward.T
    guess = np.maximum(local @ np.linalg.pinv(fit.mixture.factors[1]).T, 0) + 1e-9
    return extension, guess / guess.sum(axis=1, keepdims=True)


def _extension(sample: Corpus, scores: Floats) -> tuple[Extension, int]:
    """Return all directions, the most telling first, and how many stand out from chance."""
    counts = np.bincount(sample.word_ids)
    frequent = np.argsort(-counts, kind="stable")[:_MOST_WORDS]
    words = [sample.vocabulary[w] for w in frequent[counts[frequent] >= _LEAST_COUNT].tolist()]
    extension = Extension({word: i for i, word in enumerate(words)}, np.empty((0, 0)))
    blocks, later = extension.inputs(sample, scores), pair_rows(sample.offsets)

    def products(first: Ints, second: Ints) -> Floats:
        dense, hot = blocks
        return np.block(
            [
                [dense[first].T @ dense[second], dense[first].T @ hot[second]],
                [hot[first].T @ dense[second], (hot[first].T @ hot[second]).toarray()],
            ]
        )

    every = np.arange(sample.n_tokens)
    whitener = Whitener.of(products(every, every))
    whiten = whitener.forward[1:]
    cross = whiten @ products(later - 1, later) @ whiten.T / len(later)
    directions = np.linalg.eigh(cross @ cross.T + cross.T @ cross)[1][:, ::-1]
    chance = 2 * np.sqrt(whitener.rank / len(later))  # The largest singular value of pure noise.
    significant = 1 + int((np.linalg.svd(cross, compute_uv=False) > _MARGIN * chance).sum())
    return replace(extension, weights=whiten.T @ directions), significant
