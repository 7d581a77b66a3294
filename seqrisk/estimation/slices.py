"""Divide a text by file, document, chunk or any field, and count each slice's tokens."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from seqrisk._base.arrays import Groups
from seqrisk._base.errors import InputError, option
from seqrisk._base.interning import intern
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.text import Text

MAX_SLICES = 5_000_000  # Each takes about a kilobyte.
_CHUNK, _NO_VALUE = "chunk", "(none)"


@dataclass(frozen=True, slots=True, eq=False)
class Slicing:
    """A text, the field that divides it, and the tokens that each value has."""

    text: Text
    field: str
    sizes: Mapping[str, int]  # In order of first appearance.
    are_runs: bool = False  # Whether each slice enters a history as a run of its own.

    @classmethod
    def by_field(cls, text: Text, field: str) -> "Slicing":
        sizes: Counter[str] = Counter()
        known: dict[str, None] = {}
        for found, fields in text.map(partial(_survey, field), "Finding slices"):
            sizes.update(found)
            known |= dict.fromkeys(fields)
            if len(sizes) > MAX_SLICES:
                raise InputError(
                    f"{option('by', field)} gives more than the limit of {MAX_SLICES:,} slices; "
                    f"choose another field, or use {option('chunk')}."
                )
        if field not in known:
            listed = f"its fields are {', '.join(list(known)[:20])}" if known else "it has none"
            raise InputError(f"the text has no field {field!r} to slice by; {listed}.")
        return cls(text, field, sizes)

    @classmethod
    def by_chunk(cls, text: Text, tokens: int) -> "Slicing":
        if tokens < 1:
            raise InputError(f"a chunk needs at least one token, not {tokens}.")
        if (least := -(-text.summary().tokens // MAX_SLICES)) > tokens:
            raise InputError(
                f"{option('chunk')} {tokens} gives more than the limit of {MAX_SLICES:,} slices; "
                f"for this text, give at least {least}."
            )
        return cls.by_field(replace(text, shards=[partial(_chunked, text, tokens)]), _CHUNK)

    def groups(self, batch: Corpus) -> tuple[list[str], Groups]:
        """Return the slices that have sentences in this batch, and which those are."""
        names, ids = intern(_values(batch, self.field))
        return names, Groups.of(batch.offsets, ids)


def _survey(field: str, batch: Corpus) -> tuple[dict[str, int], list[str]]:
    names, ids = intern(_values(batch, field))
    tokens = np.bincount(ids, batch.lengths).astype(int).tolist()
    return dict(zip(names, tokens, strict=True)), list(batch.fields)


def _chunked(text: Text, tokens: int) -> Iterator[Corpus]:
    """Number the chunks from 1. A sentence belongs to the chunk in which it starts."""
    before = 0
    for batch in text.batches():
        numbers = (before + batch.offsets[:-1]) // tokens + 1
        yield replace(batch, fields={**batch.fields, _CHUNK: list(map(str, numbers.tolist()))})
        before += batch.n_tokens


def _values(batch: Corpus, field: str) -> Sequence[str]:
    return [str(value) or _NO_VALUE for value in batch.fields.get(field, [""] * len(batch))]
