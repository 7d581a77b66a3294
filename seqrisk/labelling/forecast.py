"""What the labels are expected to say, token by token. A poor forecast only costs precision."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from seqrisk._base.types import Floats, Ints, Keys
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.estimation.confidences import Confidences, Output
from seqrisk.estimation.method import Estimator
from seqrisk.taggers.protocol import PlainTagging, Tagger, Tagging, is_bare


@dataclass(frozen=True, slots=True, eq=False)
class Forecaster:
    """Asks the method's posterior, else the tagger's confidence, else believes the tagger."""

    tagger: Tagger
    method: Estimator[Any] | None
    conventions: Conventions

    def __call__(self, batch: Corpus) -> tuple[Ints, Floats]:
        """Return (T,) the predicted tags, and (T, 6) expected contributions to `Counts`.

        An entity counts at its first token.
        """
        tagging = self.tagger.run(batch)
        sure = self._confidences(batch, tagging)
        counted, first = sure.output.counted, sure.output.entities.start
        predicted, right = np.zeros((2, batch.n_tokens))
        predicted[first], right[first] = 1, sure.entities
        columns = counted, counted * sure.tokens, predicted, right, sure.starts.sum(axis=1), right
        return tagging.best, np.column_stack(columns).astype(np.float64)

    def survey(self, wanted: Keys, batch: Corpus) -> "Survey":
        """Return the batch's total, and the forecasts for the sentences with the wanted keys."""
        best, expected = self(batch)
        sentences, lengths = np.flatnonzero(np.isin(batch.keys, wanted)), batch.lengths
        keys, found = batch.keys[sentences], {}
        for key in np.unique(keys):
            copies = sentences[keys == key]
            rows = batch.offsets[copies, None] + np.arange(lengths[copies[0]])
            found[int(key)] = _Copies(len(copies), best[rows[0]], expected[rows].sum(axis=0))
        return Survey(expected.sum(axis=0), found)

    def _confidences(self, batch: Corpus, tagging: Tagging) -> Confidences:
        if posterior := self.method and self.method.posterior(batch, tagging):
            return posterior.confidences
        tags = self.tagger.tags
        if is_bare(tagging):
            tagging = PlainTagging(tagging.best, np.eye(len(tags))[tagging.best])
        return Confidences.own(tagging, Output(tags, tagging.best, batch.offsets, self.conventions))


class _Copies(NamedTuple):
    number: int
    best: Ints  # (L,) of the first copy
    expected: Floats  # (L, 6) summed over the copies


@dataclass(frozen=True, slots=True, eq=False)
class Survey:
    """The forecast for a whole text, and for its labelled sentences. Surveys add.

    Both come from one pass, because a judge's opinion of a sentence may depend on its batch, and
    the correction is unbiased only for the very forecasts that were summed.
    """

    total: Floats  # (6,)
    sentences: dict[int, _Copies]

    def __add__(self, other: "Survey") -> "Survey":
        merged = dict(self.sentences)
        for key, new in other.sentences.items():
            if old := merged.get(key):
                new = _Copies(old.number + new.number, old.best, old.expected + new.expected)
            merged[key] = new
        return Survey(self.total + other.total, merged)

    def of(self, corpus: Corpus) -> tuple[Ints, Floats]:
        """Return the tags and forecasts of these sentences, averaged over their copies."""
        found = [self.sentences[key] for key in corpus.keys.tolist()]
        expected = np.concatenate([copies.expected / copies.number for copies in found])
        return np.concatenate([copies.best for copies in found]), expected
