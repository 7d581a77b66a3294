"""Notice a text that is unlike the one that a policy was calibrated on, from its words alone."""

from dataclasses import dataclass

import numpy as np

from seqrisk._base.types import Ints
from seqrisk.corpus.corpus import Corpus, hash_strings

BUCKETS = 256  # So few that the counts tell of frequent words only, and give no word away.
_FAR = 0.05
_CAPITALS = 1.75  # The factor by which their share must change.
_STANDARD_ERRORS = 4
_LEAST_TOKENS = 300


@dataclass(frozen=True, slots=True, eq=False)
class Census:
    """Counts of tokens, which add across batches."""

    buckets: Ints  # (BUCKETS,) by the hash of the word in lower case
    capitalised: int

    @classmethod
    def of(cls, text: Corpus) -> "Census":
        hashes = hash_strings(map(str.lower, text.vocabulary)) % np.uint64(BUCKETS)
        capitals = np.array([word[0].isupper() for word in text.vocabulary])
        buckets = np.bincount(hashes.astype(np.int64)[text.word_ids], minlength=BUCKETS)
        return cls(buckets, int(capitals[text.word_ids].sum()))

    def __add__(self, other: "Census") -> "Census":
        return Census(self.buckets + other.buckets, self.capitalised + other.capitalised)

    @property
    def tokens(self) -> int:
        return int(self.buckets.sum())

    def distance(self, other: "Census") -> float:
        """Return sum (p - q)^2 / 2 (p + q) over the buckets, less what sampling would add."""
        p, q = self.buckets / self.tokens, other.buckets / other.tokens
        noise = BUCKETS * (1 / self.tokens + 1 / other.tokens) / 4
        return float(((p - q) ** 2 / (2 * (p + q) + 1e-12)).sum()) - 2 * noise

    def drift_from(self, old: "Census") -> str | None:
        """Return a warning, if it differs from the old text by more than texts of a kind do."""
        if self.tokens < _LEAST_TOKENS:
            return None
        now, then = self.capitalised / self.tokens, old.capitalised / old.tokens
        # The square root of a Poisson count has variance 1/4.
        is_clear = 2 * abs(now**0.5 - then**0.5) * self.tokens**0.5 > _STANDARD_ERRORS
        if is_clear and max(now, then) > _CAPITALS * min(now, then):
            sign = f"{now:.0%} of its words start with a capital, against {then:.0%}"
        elif self.distance(old) > _FAR:
            sign = "it uses the common words at other rates"
        else:
            return None
        return (
            f"this text has drifted from the one that the policy was calibrated on: {sign}. The "
            "promise may not hold here; label a sample of this text, and calibrate again."
        )
