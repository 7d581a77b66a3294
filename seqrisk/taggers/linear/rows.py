"""Feature functions that read tokens as rows, such as NLTK's (word, POS, label), not as words.

Such a function only indexes or unpacks a token, so it treats "abc" just like ("a", "b", "c").
A function of words does not, and that is how they are told apart.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from seqrisk._base.errors import InputError
from seqrisk.corpus.corpus import NO_TAG, Corpus

_PROBE = "qzxjkvwy"  # Letters that no feature's name has in this order.

Attempt = Callable[[Any], Mapping[str, float] | None]  # A token's attributes; None on failure.


@dataclass(frozen=True, slots=True)
class RowShape:
    """The rows that a function takes."""

    read: int  # How many columns it needs, with the word.
    width: int | None  # How many it unpacks, perhaps with the label; None if it indexes.

    @classmethod
    def of(cls, attempt: Attempt) -> "RowShape | None":
        """Return None for a function of words."""
        for width in range(1, len(_PROBE)):
            row = tuple(_PROBE[:width])
            if (found := attempt(row)) is not None:
                break
        else:
            return None
        if found != attempt("".join(row)):
            return None
        if attempt((*row, NO_TAG)) is None:
            reads_last = width == 1 or attempt((*row[:-1], "NN")) != found
            return cls(width if reads_last else width - 1, width)
        # `token[0]` alone might be a word's initial, but nobody takes the affixes of an initial.
        names = attempt((_PROBE,)) or ()
        is_cut = any((_PROBE[:2] in name) != (_PROBE[-2:] in name) for name in names)
        return cls(width, None) if width > 1 or is_cut else None

    def sentences(self, batch: Corpus, name: str) -> Iterator[list[tuple[Any, ...]]]:
        """Yield each sentence's rows. The label's place, if they have one, holds `_`."""
        columns = [()] * batch.n_tokens if batch.other_columns is None else batch.other_columns
        if 1 + min(map(len, columns)) < self.read:
            raise InputError(
                f"the feature function {name} reads {self.read} columns of each token, such as "
                "its word and part of speech, and this text lacks some. Give a column file with "
                "`word pos label` on each line; or in Python, sentences of (word, pos, label) "
                "tuples, or Corpus.from_sentences(words, tags, items=X). New text may have any "
                "label. For other text, name a function that takes words and finds the rest itself."
            )
        for words, others in zip(batch, batch.split(columns), strict=True):
            rows = zip(words, others, strict=True)
            yield [(word, *rest, NO_TAG)[: self.width] for word, rest in rows]
