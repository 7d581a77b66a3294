"""What the labels are expected to say, token by token. A poor forecast only costs precision."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from seqrisk._base.arrays import sequence_of
from seqrisk._base.types import Floats, Floats32, Ints, Keys
from seqrisk.corpus.alignment import not_in_text, placed
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.document import SentenceSpans
from seqrisk.corpus.schemes import roles
from seqrisk.estimation.confidences import Confidences, Coverage, Output
from seqrisk.estimation.method import Estimator
from seqrisk.labelling import review
from seqrisk.labelling.labels import is_labelled
from seqrisk.taggers.protocol import PlainTagging, Tagger, Tagging, distribution, is_bare

# A token's part in a predicted span that runs across sentences: in the first of them, or later.
WHOLE, FIRST_PIECE, LATER_PIECE = range(3)


@dataclass(frozen=True, slots=True, eq=False)
class Forecast:
    """A tagger's output for one batch, and what is believed about the true tags."""

    tagging: Tagging
    confidences: Confidences
    pooled: Floats | None  # (T, K) the method's posterior, if it has one

    @property
    def output(self) -> Output:
        return self.confidences.output

    def expected(self) -> Floats:
        """Return (T, 6) expected contributions to `Counts`. An entity counts at its first token."""
        sure, counted, first = self.confidences, self.output.counted, self.output.entities.start
        predicted, right = np.zeros((2, len(counted)))
        predicted[first], right[first] = 1, sure.entities
        gold, found = sure.starts.sum(axis=1), sure.found().sum(axis=1)
        columns = counted, counted * sure.tokens, predicted, right, gold, found
        return np.column_stack(columns).astype(np.float64)

    def by_class(self) -> tuple[Sequence[str], Floats]:
        """Return the C entity types, or else the tags, and (T, C, 4) what is expected of each.

        The last axis has the predicted, the right, the true and the found ones.
        """
        sure, output, claimed = self.confidences, self.output, self.output.entities
        if claimed.types:
            names, actual = claimed.types, sure.starts
            cells, right = (claimed.start, claimed.type), sure.entities
        else:
            names, rows = output.tags, np.flatnonzero(output.counted)
            actual = (
                distribution(self.tagging, names, names) if self.pooled is None else self.pooled
            )
            cells, right = (rows, output.best[rows]), sure.tokens[rows]
        counts = np.zeros((*actual.shape, 4))
        counts[*cells, 0], counts[*cells, 1], counts[..., 2] = 1, right, actual
        counts[..., 3] = sure.found() if claimed.types else counts[..., 1]
        return names, counts

    def coverage(self) -> Coverage:
        """Return where the posterior expects entities, or else where the tagger does."""
        if self.pooled is None:
            return self.own_coverage()
        return Coverage.of(self.output.tags, self.pooled, self.output.offsets)

    def own_coverage(self) -> Coverage:
        """Return where the tagger itself expects entities, from probabilities or scored spans."""
        tags, given = self.output.tags, self.tagging.probabilities
        if given is not None or self.tagging.spans is None:
            own = tags if given is None else tags[: given.shape[1]]
            return Coverage.of(tags, distribution(self.tagging, own, tags), self.output.offsets)
        types = roles(tags).types
        inside, starts = np.zeros((2, len(self.output.best), len(types)))
        for (start, end, type), probability in self.tagging.spans.items():
            if type in types:
                inside[start:end, types.index(type)] += probability
                starts[start, types.index(type)] += probability
        return Coverage(types, inside, starts)


@dataclass(frozen=True, slots=True, eq=False)
class Forecaster:
    """Asks the method's posterior, else the tagger's confidence, else believes the tagger."""

    tagger: Tagger
    method: Estimator[Any] | None
    conventions: Conventions

    def __call__(self, batch: Corpus) -> Forecast:
        tags, tagging = self.tagger.tags, self.tagger.run(batch)
        if posterior := self.method and self.method.posterior(batch, tagging):
            return Forecast(tagging, posterior.confidences, posterior.pooled)
        sure = (
            PlainTagging(tagging.best, np.eye(len(tags))[tagging.best])
            if is_bare(tagging)
            else tagging
        )
        output = Output(tags, tagging.best, batch.offsets, self.conventions)
        return Forecast(tagging, Confidences.own(sure, output), None)

    def survey(self, wanted: Keys, batch: Corpus) -> "Survey":
        """Return the batch's totals, and the forecasts for the sentences with the wanted keys."""
        forecast = self(batch)
        best, expected, (names, by_class) = (
            forecast.output.best,
            forecast.expected(),
            forecast.by_class(),
        )
        documents, ranks = review.ranks(batch, forecast.output, forecast.coverage)
        sentences, lengths = np.flatnonzero(np.isin(batch.keys, wanted)), batch.lengths
        keys, found = batch.keys[sentences], {}
        said = np.column_stack([best, _pieces(batch, forecast.tagging.document_spans)])
        for key in np.unique(keys):
            copies = sentences[keys == key]
            rows = batch.offsets[copies, None] + np.arange(lengths[copies[0]])
            sums = expected[rows].sum(axis=0), by_class[rows].sum(axis=0, dtype=np.float32)
            outputs = Counter(tuple(map(tuple, copy)) for copy in said[rows].tolist())
            found[int(key)] = _Copies(Counter(ranks[copies].tolist()), outputs, *sums)
        invented = not_in_text(forecast.tagging.document_spans, self.conventions.ignore)
        return Survey(expected.sum(axis=0), names, by_class.sum(axis=0), invented, documents, found)


def _pieces(batch: Corpus, spans: SentenceSpans | None) -> Ints:
    pieces, sentence = np.full(batch.n_tokens, WHOLE), sequence_of(batch.offsets)
    for _, tokens in placed(batch, spans) if spans else ():
        if tokens and (first := sentence[tokens.start]) != sentence[tokens.stop - 1]:
            pieces[tokens] = np.where(sentence[tokens] == first, FIRST_PIECE, LATER_PIECE)
    return pieces


class Outputs(NamedTuple):
    """V outputs for some sentences. A tagger that reads documents may tag copies differently."""

    sentence: Ints  # (V,)
    share: Floats  # (V,) of that sentence's copies
    best: Ints  # For each token of each output; and
    piece: Ints  # its part in a span that runs across sentences.


class _Copies(NamedTuple):
    """All the copies of one sentence of L tokens. The forecasts are summed over them."""

    ranks: Counter[int]  # How many are in documents of each of `review.ranks`.
    outputs: Counter[tuple[tuple[int, ...], ...]]  # Each token's tag and piece, by first copy.
    expected: Floats  # (L, 6)
    by_class: Floats32  # (L, C, 4)

    def joined(self, other: "_Copies") -> "_Copies":
        sums = self.expected + other.expected, self.by_class + other.by_class
        return _Copies(self.ranks + other.ranks, self.outputs + other.outputs, *sums)


@dataclass(frozen=True, slots=True, eq=False)
class Survey:
    """The forecast for a whole text, and for its labelled sentences. Surveys add.

    Both come from one pass, because a judge's opinion of a sentence may depend on its batch, and
    the correction is unbiased only for the very forecasts that were summed.
    """

    total: Floats  # (6,)
    classes: Sequence[str]  # The C entity types or tags.
    total_by_class: Floats  # (C, 4)
    invented: Counter[str]  # By type, the predicted strings that are not in the text.
    documents: Ints  # How many have each of `review.ranks`.
    sentences: dict[int, _Copies]

    def __add__(self, other: "Survey") -> "Survey":
        merged = dict(self.sentences)
        for key, new in other.sentences.items():
            merged[key] = merged[key].joined(new) if key in merged else new
        by_class = self.total_by_class + other.total_by_class
        counts = self.invented + other.invented, self.documents + other.documents
        return Survey(self.total + other.total, self.classes, by_class, *counts, merged)

    def of(self, corpus: Corpus) -> tuple[Ints, Floats]:
        """Return these sentences' tags in their first copy, and (T, 6) their mean forecasts."""
        found = self._copies(corpus)
        expected = np.concatenate([copies.expected / copies.ranks.total() for copies in found])
        return np.concatenate([next(iter(copies.outputs)) for copies in found])[:, 0], expected

    def outputs(self, corpus: Corpus) -> Outputs:
        rows = (
            (s, n / copies.outputs.total(), output)
            for s, copies in enumerate(self._copies(corpus))
            for output, n in copies.outputs.items()
        )
        sentence, share, outputs = zip(*rows, strict=True)
        return Outputs(np.array(sentence), np.array(share), *np.concatenate(outputs).T)

    def by_class(self, corpus: Corpus) -> Floats:
        """Return (S, C, 4) the forecast of each class on each sentence's labelled tokens."""
        pairs = zip(self._copies(corpus), corpus.split(is_labelled(corpus)), strict=True)
        return np.array([c.by_class[rows].sum(axis=0) / c.ranks.total() for c, rows in pairs])

    def ranks(self, corpus: Corpus) -> list[Counter[int]]:
        return [copies.ranks for copies in self._copies(corpus)]

    def _copies(self, corpus: Corpus) -> list[_Copies]:
        return [self.sentences[key] for key in corpus.keys.tolist()]
