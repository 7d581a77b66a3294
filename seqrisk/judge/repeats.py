"""Sentences that occur many times. An estimate errs alike on every copy, so copies count once."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from seqrisk._base.arrays import Groups
from seqrisk._base.types import Floats
from seqrisk.corpus.corpus import Corpus
from seqrisk.estimation.result import Caveat

_KEPT = 200  # Sentences; those with the most tokens in copies.
_BOILERPLATE_COPIES, _BOILERPLATE_SHARE = 10, 0.1
_QUOTED_WORDS = 12


class _Sentence(NamedTuple):
    copies: int
    tokens: int  # In one copy.
    entities: float  # In one copy, predicted and expected together.
    opening: str


@dataclass(frozen=True, slots=True, eq=False)
class Repeats:
    sentences: Mapping[int, _Sentence]  # By key. One that no batch has twice is missed.
    tokens: int  # In the whole text.
    entities: float

    @classmethod
    def of(cls, batch: Corpus, entities: Floats, groups: Groups) -> list["Repeats"]:
        """Take (S,) how many entities each sentence adds to F1's denominator."""
        keys = batch.keys + groups.of_sentence.astype(np.uint64)
        _, first, copies = np.unique(keys, return_index=True, return_counts=True)
        in_copies = (copies - 1) * batch.lengths[first]
        found: list[dict[int, _Sentence]] = [{} for _ in range(groups.count)]
        for i in np.argsort(-in_copies, kind="stable")[: np.count_nonzero(in_copies)]:
            if len(own := found[groups.of_sentence[s := first[i]]]) < _KEPT:
                words = batch.words(s)
                opening = " ".join(words[:_QUOTED_WORDS]) + " ..." * (len(words) > _QUOTED_WORDS)
                own[int(batch.keys[s])] = _Sentence(
                    int(copies[i]), len(words), entities[s], opening
                )
        totals = np.bincount(groups.of_sentence, entities).tolist()
        return list(map(cls, found, groups.sums(), totals))

    def __add__(self, other: "Repeats") -> "Repeats":
        both = dict(self.sentences)
        for key, new in other.sentences.items():
            both[key] = new._replace(copies=new.copies + both[key].copies) if key in both else new
        kept = sorted(both.items(), key=lambda item: -item[1].copies * item[1].tokens)[:_KEPT]
        return Repeats(dict(kept), self.tokens + other.tokens, self.entities + other.entities)

    def design_effect(self, entities: bool) -> float:
        """Return Kish's factor on a variance: how many copies the average token or entity has."""
        pairs = sum(
            s.copies * (s.copies - 1) * (s.entities if entities else s.tokens)
            for s in self.sentences.values()
        )
        return 1 + pairs / max(self.entities if entities else self.tokens, 1)

    def caveats(self) -> Iterator[Caveat]:
        often = [s for s in self.sentences.values() if s.copies >= _BOILERPLATE_COPIES]
        tokens = sum(s.copies * s.tokens for s in often) / self.tokens
        entities = sum(s.copies * s.entities for s in often) / max(self.entities, 1)
        if max(tokens, entities) >= _BOILERPLATE_SHARE:
            share = (
                f"{tokens:.0%} of the tokens"
                if tokens >= entities
                else f"{entities:.0%} of the entities"
            )
            top = max(
                often, key=lambda s: s.copies * (s.tokens if tokens >= entities else s.entities)
            )
            yield Caveat(
                "repeated-text",
                f'{share} are in repeated sentences, such as "{top.opening}" ({top.copies:,} '
                "times). Copies are not independent evidence, so the interval is wider. Remove "
                "them, or check that sentence by hand.",
            )
