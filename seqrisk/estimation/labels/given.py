"""Labels that are ready for use, and the mark that they leave on a model that learns from them."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.types import Floats, Keys
from seqrisk.corpus.corpus import Corpus


@dataclass(frozen=True, slots=True, eq=False)
class Part:
    """The n answered items of one random draw: a request, or a plain sample of sentences."""

    name: str  # For messages.
    corpus: Corpus  # One sentence per item, UNLABELLED outside the item.
    probability: Floats  # (n,) of being drawn and answered
    request: int | None = None
    skipped: Sequence[int] = ()  # Items that were passed over, counted from 1.
    unreached: int = 0  # Items after the last answer.
    consecutive: bool = False  # Whether the sentences follow each other in the text.

    @property
    def labelled(self) -> Floats:
        """(n,) the labelled tokens of each item."""
        is_labelled = self.corpus.tags_in(self.corpus.tagset) >= 0
        return np.add.reduceat(is_labelled.astype(np.float64), self.corpus.offsets[:-1])


@dataclass(frozen=True, eq=False)
class Labels:
    """Independent draws from one text, in the tagger's tags and scheme."""

    parts: Sequence[Part]

    @cached_property
    def corpus(self) -> Corpus:
        return Corpus.join([part.corpus for part in self.parts])

    @property
    def tokens(self) -> int:
        return int(sum(part.labelled.sum() for part in self.parts))

    @property
    def probability(self) -> Floats:
        return np.concatenate([part.probability for part in self.parts])

    @property
    def weight(self) -> Floats:
        """Each part is unbiased alone, so any fixed mixture is; they count by their tokens."""
        shares = [part.labelled.sum() / self.tokens / part.probability for part in self.parts]
        return np.concatenate(shares)

    def record(self, lineage: Mapping[str, Any]) -> dict[str, Any]:
        """Return `lineage["labels"]` for a model that learns these on top of that lineage."""
        requests, sentences = learned(lineage)
        requests |= {part.request for part in self.parts if part.request is not None}
        keys = np.union1d(sentences, self.corpus.keys).astype("<u8")
        return {"requests": sorted(requests), "sentences": base64.b64encode(keys.data).decode()}


def learned(lineage: Mapping[str, Any]) -> tuple[set[int], Keys]:
    """Return the requests, and the keys of the sentences, whose labels a model has learned."""
    record = lineage.get("labels") or {"requests": (), "sentences": ""}
    try:
        return set(record["requests"]), np.frombuffer(base64.b64decode(record["sentences"]), "<u8")
    except (KeyError, TypeError, ValueError) as error:
        raise InputError("the model's record of its labels is damaged; adapt it again.") from error
