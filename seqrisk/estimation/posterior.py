"""A method's belief about one batch: what is likely to be right, and which tags to give instead."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from seqrisk import chain
from seqrisk._base.arrays import sums_by, token_rows
from seqrisk._base.kernel import kernel
from seqrisk._base.types import Floats, Floats32, Ints
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.metrics import Counts
from seqrisk.corpus.schemes import roles, scheme_of
from seqrisk.estimation.confidences import Confidences
from seqrisk.taggers.protocol import well_formed

# A batch with fewer says little about its domain, and moves only part of the way to its estimate.
_ENOUGH_TOKENS, _ENOUGH_ENTITIES = 1000, 50
OUTSIDE_FACTOR = 0.5  # For tags that are used as they are.
_TINY = 1e-9


@dataclass(frozen=True, eq=False)
class Posterior:
    text: Corpus
    pooled: Floats  # (T, the judge's tags)
    confidences: Confidences  # Of the tagger's output.
    n_tags: int  # The tagger's, which come first among the judge's.

    def agreeing_with(self, estimate: Counts) -> "Posterior":
        """Change all odds by one factor, so that the confidences add up to the estimate."""
        old = self.confidences
        tokens = _odds_towards(old.tokens[old.output.counted], estimate.correct, _ENOUGH_TOKENS)
        entities = _odds_towards(old.entities, estimate.right, _ENOUGH_ENTITIES)
        new = Confidences(
            old.output,
            with_odds_times(old.tokens, 1.0, tokens),
            with_odds_times(old.entities, 1.0, entities),
            np.minimum(old.starts * estimate.gold / max(old.starts.sum(), 1e-9), 1),
        )
        return replace(self, confidences=new)

    @cached_property
    def probabilities(self) -> Floats:
        """(T, K) the distribution over the tagger's own tags.

        An estimate above the pool's speaks for the tagger's tags. One below speaks for no others,
        since it stands for mistakes that the pool shares.
        """
        chosen = np.arange(len(self.pooled)), self.confidences.output.best
        right = np.maximum(self.confidences.tokens, self.pooled[chosen])
        known = np.empty(self.pooled.shape)
        _share_out(1 - right, self.pooled, chosen[1], known)
        known[chosen] = right
        known = known[:, : self.n_tags] + 1e-12
        return known / known.sum(axis=1, keepdims=True)

    @cached_property
    def best(self) -> Ints:
        """(T,) the likeliest tags, well formed in the tagger's scheme."""
        output, probabilities = self.confidences.output, self.probabilities
        tags = output.tags[: self.n_tags]
        if output.entities.types:
            probabilities = pooled_by_word(tags, probabilities, self.text.word_ids, OUTSIDE_FACTOR)
        return best_valid_tags(tags, probabilities, output.offsets)

    @cached_property
    def confidence(self) -> Floats:
        """(T,) P(the predicted tag is right), but on an entity's tokens that of the entity."""
        right, claimed = self.confidences, self.confidences.output.entities
        bounds = np.column_stack([claimed.start, claimed.end]).ravel()
        confidence, rows = right.tokens.copy(), token_rows(bounds, np.arange(0, len(bounds), 2))
        confidence[rows] = np.repeat(right.entities, claimed.end - claimed.start)
        return confidence

    @cached_property
    def wrong(self) -> Floats:
        """(T, the judge's tags) P(the true tag is this one, and not the predicted one)."""
        shares, right = np.empty(self.pooled.shape), self.confidences
        _share_out(1 - right.tokens, self.pooled, right.output.best, shares)
        return shares


@kernel
def _share_out(errors: Floats, posterior: Floats, best: Ints, shares: Floats) -> None:
    """Divide each token's probability of error among its other tags, as the posterior does."""
    for t in range(len(best)):
        total = 0.0
        for k in range(shares.shape[1]):
            total += posterior[t, k] + 1e-12 if k != best[t] else 0.0
        factor = errors[t] / max(total, 1e-300)
        for k in range(shares.shape[1]):
            shares[t, k] = (posterior[t, k] + 1e-12) * factor
        shares[t, best[t]] = 0.0


def _odds_towards(probabilities: Floats, total: float, enough: int) -> float:
    weight = min(1, len(probabilities) / enough)
    return odds_factor(probabilities, 1.0, weight * total + (1 - weight) * probabilities.sum())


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


def with_odds_times(part: Floats, whole: Floats | Ints | float, factor: float) -> Floats:
    """Return the part whose odds, part : (whole - part), are `factor` times as high."""
    return whole * factor * part / np.maximum(whole + (factor - 1) * part, 1e-300)


def odds_factor(parts: Floats, wholes: Floats | Ints | float, total: float) -> float:
    """Return the factor on every part's odds at which the parts add up to `total`."""
    low, high = -20.0, 20.0
    for _ in range(40):
        middle = (low + high) / 2
        if with_odds_times(parts, wholes, np.exp(middle)).sum() < total:
            low = middle
        else:
            high = middle
    return float(np.exp((low + high) / 2))
