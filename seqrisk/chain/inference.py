"""Questions to ask of a `Chain`. Each takes O(T K^2) time at most."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from seqrisk._base.arrays import offsets_from, pair_rows, token_rows
from seqrisk._base.errors import InputError
from seqrisk._base.types import Bools, Floats, Ints
from seqrisk.chain import _batched, _logspace, _packed, _scaled, _viterbi
from seqrisk.chain.scores import Chain, unchecked

MANY_TAGS = 96  # With more, it pays to leave out the transitions that have the score 0.
_PACKED_TAGS = 160  # With more, the transitions do not stay in the cache from token to token.
_PAIR_CELLS = 1 << 22  # The most pair marginals held at once while only their sum is wanted.
_UNWANTED = np.empty((0, 0))


class Messages(NamedTuple):
    """Log messages into each token, each row normalised. Neither includes `unary[t]`."""

    forward: Floats  # (T, K) from the start scores and the tokens before t
    backward: Floats  # (T, K) from the end scores and the tokens after t


@dataclass(frozen=True, slots=True, eq=False)
class Expectations:
    """log Z and its gradient."""

    log_partition: Floats  # (S,)
    marginals: Floats  # (T, K) p(y_t = k)
    pair_counts: Floats  # (K, K) sum_t p(y_t-1 = i, y_t = j), over the whole batch


def log_partition(chain: Chain) -> Floats:
    """Return (S,) log Z = log sum_y exp(score(y)), which is -inf if every path is forbidden."""
    log_z = _forward_backward(chain, _UNWANTED, _UNWANTED)
    if len(hard := np.flatnonzero(np.isnan(log_z))):
        log_z[hard] = _logspace.messages(_select(chain, hard))[1]
    return log_z


def marginals(chain: Chain) -> Floats:
    """Return (T, K) p(y_t = k)."""
    return _expectations(chain, _UNWANTED).marginals


def expectations(chain: Chain) -> Expectations:
    """Return log Z, the marginals and the expected count of each transition, in one pass."""
    return _expectations(chain, np.zeros_like(chain.transition))


class Expecter:
    """`expectations` for training: of the same sequences under ever new scores. Not public.

    Transitions that are not (K, K) `listed` must have the score 0, and may get no pair counts.
    """

    def __init__(self, offsets: Ints, listed: Bools) -> None:
        self._offsets, self._lanes = offsets, _batched.Lanes(offsets, listed)

    def __call__(self, unary: Floats, links: Floats) -> Expectations:
        """Take (K + 2, K) `links`: the transitions, then start and end."""
        arrays = unary, links[:-2], self._offsets, links[-2], links[-1]
        if self._lanes.pay:
            posterior, pair_counts = np.empty_like(unary), np.zeros_like(links[:-2])
            log_z = self._lanes.forward_backward(unchecked(*arrays), posterior, pair_counts)
            if log_z is not None and np.isfinite(log_z.sum()):
                return Expectations(log_z, posterior, pair_counts)
        return expectations(Chain(*arrays))


def messages(chain: Chain) -> Messages:
    """Return the messages for which p(y_t) = softmax(forward + unary + backward)[t]."""
    forward, log_z = _logspace.messages(chain)
    _check_possible(log_z)
    return Messages(forward, _logspace.messages(chain, reverse=True)[0])


def log_marginals(chain: Chain) -> Floats:
    """Return (T, K) log p(y_t = k), exact even where the probability underflows."""
    return _beliefs(chain)[0]


def pair_log_marginals(chain: Chain) -> Floats:
    """Return (T - S, K, K) log p(y_t-1 = i, y_t = j), for each token t that has a predecessor."""
    return _pairs(chain, messages(chain), pair_rows(chain.offsets))


def viterbi(chain: Chain) -> Ints:
    """Return (T,) the tags of each sequence's most probable path."""
    firsts = np.arange(len(chain.unary) + 1, dtype=np.int32)
    links = np.vstack([chain.transition, chain.start, chain.end])
    return viterbi_of_sums(chain.unary, firsts[:-1], firsts, links, chain.offsets)


def viterbi_of_sums(rows: Floats, picks: Ints, firsts: Ints, links: Floats, offsets: Ints) -> Ints:
    """`viterbi` for unary[t] = sum(rows[picks[firsts[t] : firsts[t + 1]]]), never held whole.

    `links` are the transitions, then start and end. Not public: it trusts its arguments.
    """
    tags, scores = _viterbi.viterbi(rows, picks, firsts, links, offsets)
    _check_possible(scores)
    return tags


def sample(chain: Chain, rng: np.random.Generator) -> Ints:
    """Return (T,) one path per sequence, drawn from p(y)."""
    ahead = chain.unary + messages(chain).backward
    uniform, path = rng.random(len(ahead)), np.empty(len(ahead), np.int32)
    links = chain.transition, chain.offsets, chain.start
    _logspace.sample(ahead, *links, uniform, np.empty_like(chain.start), path)
    return path


def entropy(chain: Chain) -> Floats:
    """Return (S,) -sum_y p(y) log p(y), in nats."""
    row, result = np.empty_like(chain.start), np.empty(len(chain.offsets) - 1)
    _logspace.entropy(*_beliefs(chain), chain.transition, chain.offsets, row, result)
    return result


def span_probabilities(
    chain: Chain, tags: ArrayLike, starts: ArrayLike, stops: ArrayLike
) -> Floats:
    """Return p(y[a:b] = tags[a:b]) for each a in `starts` and b in `stops`, rows of the batch."""
    first, stop = np.array(starts, np.int64, ndmin=1), np.array(stops, np.int64, ndmin=1)
    if first.shape != stop.shape or first.ndim != 1:
        raise InputError("starts and stops must be flat and equally long.")
    inside = ((first >= 0) & (first < stop) & (stop <= len(chain.unary))).all()
    if not inside or (stop > chain.offsets[np.searchsorted(chain.offsets, first, "right")]).any():
        raise InputError("each span must be non-empty and lie within one sequence.")
    path, row, logs = _as_path(chain, tags), np.empty_like(chain.start), np.empty(len(first))
    _logspace.spans(*_beliefs(chain), chain.transition, path, first, stop, row, logs)
    return np.exp(logs)


def path_scores(chain: Chain, tags: ArrayLike) -> Floats:
    """Return (S,) score(y) for the paths given by the (T,) `tags`."""
    path = _as_path(chain, tags)
    first, last = chain.offsets[:-1], chain.offsets[1:] - 1
    entering = chain.transition[np.roll(path, 1), path]
    entering[first] = chain.start[path[first]]
    by_token = entering + chain.unary[np.arange(len(path)), path]
    return np.add.reduceat(by_token, first) + chain.end[path[last]]


def log_likelihood(chain: Chain, tags: ArrayLike) -> Floats:
    """Return (S,) log p(y) for the paths given by the (T,) `tags`."""
    log_z = log_partition(chain)
    _check_possible(log_z)
    return path_scores(chain, tags) - log_z


def _expectations(chain: Chain, pair_counts: Floats) -> Expectations:
    posterior = np.empty_like(chain.unary)
    log_z = _forward_backward(chain, posterior, pair_counts)
    if len(hard := np.isnan(log_z).nonzero()[0]):
        part = _select(chain, hard)
        log_z[hard] = _logspace.messages(part)[1]
        _check_possible(log_z)
        posterior[token_rows(chain.offsets, hard)] = np.exp(log_marginals(part))
        if pair_counts.size:
            both, rows = messages(part), pair_rows(part.offsets)
            for some in np.array_split(rows, 1 + len(rows) * pair_counts.size // _PAIR_CELLS):
                pair_counts += np.exp(_pairs(part, both, some)).sum(axis=0)
    return Expectations(log_z, posterior, pair_counts)


def _forward_backward(chain: Chain, posterior: Floats, pair_counts: Floats) -> Floats:
    """Work on probabilities in the quickest way. A sequence that would underflow gets NaN."""
    n_tags = len(chain.start)
    may_be_sparse = n_tags > MANY_TAGS and not pair_counts.size
    if may_be_sparse and (lanes := _batched.Lanes(chain.offsets, chain.transition != 0)).pay:
        filled = posterior if posterior.size else np.empty_like(chain.unary)
        log_z = lanes.forward_backward(chain, filled, pair_counts)
        if log_z is not None:
            return log_z
    way = _packed if n_tags > _PACKED_TAGS else _scaled
    return way.forward_backward(chain, posterior, pair_counts)


def _beliefs(chain: Chain) -> tuple[Floats, Floats]:
    """Return the log-marginals, and the score of everything from each token onwards."""
    forward, backward = messages(chain)
    ahead = chain.unary + backward
    return _log_softmax(forward + ahead, (1,)), ahead


def _pairs(chain: Chain, both: Messages, rows: Ints) -> Floats:
    behind = both.forward[rows - 1] + chain.unary[rows - 1]
    ahead = chain.unary[rows] + both.backward[rows]
    return _log_softmax(behind[:, :, None] + chain.transition + ahead[:, None, :], (1, 2))


def _log_softmax(scores: Floats, axes: tuple[int, ...]) -> Floats:
    scores -= scores.max(axis=axes, keepdims=True)
    scores -= np.log(np.exp(scores).sum(axis=axes, keepdims=True))
    return scores


def _select(chain: Chain, sequences: Ints) -> Chain:
    unary = chain.unary[token_rows(chain.offsets, sequences)]
    offsets = offsets_from(np.diff(chain.offsets)[sequences])
    return Chain(unary, chain.transition, offsets, chain.start, chain.end)


def _as_path(chain: Chain, tags: ArrayLike) -> Ints:
    path = np.asarray(tags)
    n_tokens, n_tags = chain.unary.shape
    if path.shape != (n_tokens,) or path.dtype.kind not in "iu":
        raise InputError(f"tags must be {n_tokens} integers, one for each token.")
    if path.min() < 0 or path.max() >= n_tags:
        raise InputError(f"tags must lie between 0 and {n_tags - 1}.")
    return path.astype(np.int32)


def _check_possible(totals: Floats) -> None:
    if totals[impossible := totals.argmin()] == -np.inf:
        raise InputError(
            f"every path through sequence {impossible} is forbidden; "
            "smooth the model, or replace some -inf scores by finite ones."
        )
