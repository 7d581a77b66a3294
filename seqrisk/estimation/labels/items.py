"""One item of a request, as the writers of request files need it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from seqrisk.estimation.labels.codes import Code

_CONTEXT = 25


@dataclass(frozen=True, slots=True)
class Item:
    """A sentence to be labelled in full, or one token of it."""

    code: Code
    words: Sequence[str]
    suggested: Sequence[str] | None  # The tagger's tags for all the words.

    @property
    def positions(self) -> Sequence[int]:
        return [self.code.position] if self.code.single else range(len(self.words))

    @property
    def context(self) -> str:
        """The sentence or, for a single token, the words around it with [[the token]] marked."""
        if not self.code.single:
            return " ".join(self.words)
        at = self.code.position
        before, after = self.words[max(0, at - _CONTEXT) : at], self.words[at + 1 :][:_CONTEXT]
        return " ".join([*before, f"[[{self.words[at]}]]", *after])

    def code_at(self, position: int) -> str:
        return str(replace(self.code, position=position))
