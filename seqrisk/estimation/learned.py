"""The mark that labels leave in the lineage of a model that learns from them."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.types import Keys
from seqrisk.corpus.corpus import Corpus


@dataclass(frozen=True, slots=True, eq=False)
class Learned:
    """The labels that a model has learned."""

    requests: frozenset[int]
    sentences: Keys
    held_out: Keys  # The items of those requests that it was not shown.

    @classmethod
    def of(cls, lineage: Mapping[str, Any]) -> "Learned":
        record = lineage.get("labels") or {"requests": (), "sentences": ""}
        try:
            keys = _decoded(record["sentences"]), _decoded(record.get("held_out", ""))
            return cls(frozenset(record["requests"]), *keys)
        except (KeyError, TypeError, ValueError) as error:
            message = "the model's record of its labels is damaged; adapt it again."
            raise InputError(message) from error

    def record(self) -> dict[str, Any]:
        """Return `lineage["labels"]`."""
        return {
            "requests": sorted(self.requests),
            "sentences": _encoded(self.sentences),
            "held_out": _encoded(self.held_out),
        }

    def goes_beyond(self, text: Corpus | None) -> bool:
        """Tell whether most of the sentences are not in this text."""
        known = np.isin(self.sentences, text.keys).sum() if text else 0
        return bool(known < len(self.sentences) / 2)


def _encoded(keys: Keys) -> str:
    return base64.b64encode(keys.astype("<u8").data).decode()


def _decoded(text: str) -> Keys:
    return np.frombuffer(base64.b64decode(text), "<u8")
