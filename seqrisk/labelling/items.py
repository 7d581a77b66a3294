"""One item of a request, as the writers of request files need it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from seqrisk.corpus.schemes import entities, is_entity_tagset
from seqrisk.labelling.codes import Code

_CONTEXT = 25


@dataclass(frozen=True, slots=True)
class Item:
    """A sentence to be labelled in full, or one token of it."""

    code: Code
    words: Sequence[str]
    suggested: Sequence[str] | None  # The tagger's tags for all the words.
    document: str = ""  # Its id, or a file's name.
    before: Sequence[str] = ()  # The sentences next to it in that document.
    after: Sequence[str] = ()
    bounds: Sequence[
        Sequence[int]
    ] = ()  # Each word's start and end in the document, if it is a text.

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

    def suggested_spans(self, tags: Sequence[str]) -> list[tuple[int, int, str]]:
        """Return each suggestion's first word, one past its last, and its entity type or tag."""
        if self.suggested and is_entity_tagset(tags):
            tag_ids = np.array([tags.index(tag) for tag in self.suggested])
            return entities(tags, tag_ids, np.array([0, len(tag_ids)])).tolist()
        return [(at, at + 1, tag) for at, tag in enumerate(self.suggested or ())]

    def code_at(self, position: int) -> str:
        return str(replace(self.code, position=position))
