"""What a batch contributes: sums over tokens, kept apart for a fixed number of sentence groups."""

from dataclasses import dataclass, fields

import numpy as np

from seqrisk._base.types import Floats, Ints
from seqrisk.chain import Chain
from seqrisk.moments.statistics import Moments, accumulate
from seqrisk.tensor.views import Views, best_path_context, bounded, forbidden, position_losses

GROUPS = 40
_PIECE = 100  # Longer sentences are resampled in pieces of this many tokens.
_PIECES_PER_GROUP = 4  # In a small batch, so that tokens have partners from other sentences.
_PARTNERS = 32


@dataclass(frozen=True, slots=True, eq=False)
class Sums:
    """Sums over tokens t, where h is the local view's features and r the context's.

    A batch's sums have a leading axis of GROUPS, which `weighted` adds up; shapes below omit it.
    h and r have one coordinate for each of the S hidden states.
    """

    cross: Floats  # These three are the `Moments` of the tokens with neighbours on both sides.
    within: Floats
    guess: Floats
    pieces: Floats  # () sentences, or pieces of long ones
    predicted: Floats  # (K,) the tagger's tags
    local: Floats  # (3, S) h over all tokens, over first tokens and over last ones
    neighbours: Floats  # (S, S) h_t-1 h_t'
    context: Floats  # (S, S) r h'
    unary: Floats  # (K, S) local scores times r'
    banned: Floats  # (K, S) whether each local score is forbidden, times r'
    lowest: Floats  # () the lowest local score
    normalisers: Floats  # (2,) A, over the l_t and over the l'_t as they are subtracted
    messages: Floats  # (2, K, S) the past and future scores times h', likewise
    swaps: Floats  # (K, S, S) onehot(tag given to a's input in b's context) (x) r_a (x) h_b

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(*(a + b for a, b in zip(self._arrays(), other._arrays(), strict=True)))

    def weighted(self, weights: Floats) -> "Sums":
        """Add up the groups, each taken as often as its weight says."""
        return Sums(*(np.tensordot(weights, array, 1) for array in self._arrays()))

    @property
    def moments(self) -> Moments:
        return Moments(self.cross, tuple(self.within), tuple(self.guess))

    def _arrays(self) -> list[Floats]:
        return [getattr(self, field.name) for field in fields(self)]


def measure(chain: Chain, best: Ints, views: Views, first_group: int) -> Sums:
    """Deal the batch's sentences out to the groups in turn, and sum over each group."""
    batch = _Batch(chain, best, views)
    used = int(np.clip((batch.piece[-1] + 1) // _PIECES_PER_GROUP, 1, GROUPS))
    parts = [batch.sums(np.flatnonzero(batch.piece % used == g))._arrays() for g in range(used)]
    parts += [[np.zeros_like(array) for array in parts[0]]] * (GROUPS - used)
    columns = (np.array(arrays, dtype=np.float64) for arrays in zip(*parts, strict=True))
    return Sums(*(np.roll(column, first_group, axis=0) for column in columns))


class _Batch:
    """Everything about a batch's tokens that `Sums` adds up."""

    def __init__(self, chain: Chain, best: Ints, views: Views) -> None:
        self._best, self._views, self._losses = best, views, position_losses(chain)
        self._context = best_path_context(chain)
        position = np.arange(len(best)) - np.repeat(chain.offsets[:-1], np.diff(chain.offsets))
        self.piece = np.cumsum(position % _PIECE == 0) - 1

    def sums(self, rows: Ints) -> Sums:
        views, losses = self._views, self._losses
        local, context = views.local[rows], views.context[rows]
        first, last = losses.first[rows], losses.last[rows]
        weight = losses.single_weight[rows]
        past, unary, future = (bounded(s[rows]) for s in (losses.past, losses.local, losses.future))
        pair_scores = past * ~last[:, None] + future * ~first[:, None]
        moments = self._moments(rows[weight == 1])
        return Sums(
            cross=moments.cross,
            within=np.array(moments.within),
            guess=np.array(moments.guess),
            pieces=np.array(len(np.unique(self.piece[rows]))),
            predicted=np.bincount(self._best[rows], minlength=unary.shape[1]).astype(np.float64),
            local=np.array([np.ones(len(rows)), first, last]) @ local,
            neighbours=views.local[rows[~first] - 1].T @ local[~first],
            context=context.T @ local,
            unary=unary.T @ context,
            banned=forbidden(losses.local[rows]).T @ context,
            lowest=unary.min(axis=1).sum(),
            normalisers=np.array(
                [losses.pair_normaliser[rows].sum(), losses.single_normaliser[rows] @ weight]
            ),
            messages=np.array([pair_scores.T, (past + future).T * weight]) @ local,
            swaps=self._swaps(rows),
        )

    def _moments(self, rows: Ints) -> Moments:
        views = self._views
        three = [views.past[rows], views.local[rows], views.future[rows]]
        product = three[0] * three[1] * three[2] + 1e-300
        return accumulate(three, product / product.sum(axis=1, keepdims=True))

    def _swaps(self, rows: Ints) -> Floats:
        """Put each token's input into the context of tokens from other sentences, and tag it."""
        n_tags = self._context.shape[1]
        shifts = np.linspace(0.05, 0.5, _PARTNERS) * len(rows)
        a = np.tile(rows, _PARTNERS)
        b = np.concatenate([np.roll(rows, int(shift)) for shift in shifts])
        apart = self.piece[a] != self.piece[b]
        a, b = a[apart], b[apart]
        tags = (self._losses.local[a] + self._context[b]).argmax(axis=1)
        chosen = (np.flatnonzero(tags == tag) for tag in range(n_tags))
        return np.array([self._views.context[a[c]].T @ self._views.local[b[c]] for c in chosen])
