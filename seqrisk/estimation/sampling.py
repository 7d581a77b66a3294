"""Metrics as ratios of totals, with the uncertainty that comes from sampling sentences."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from statistics import NormalDist

import numpy as np

from seqrisk._base.types import Floats, Ints
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.metrics import Counts, compare_spans
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.estimation.losses import log_loss
from seqrisk.estimation.result import Metric
from seqrisk.taggers.protocol import Tagging


@dataclass(frozen=True, slots=True, eq=False)
class SentenceSums:
    """Sums over sentences of a vector, and of its outer square. They add across batches.

    The vector is the six fields of `Counts`, then the log loss and the tokens that it covers.
    """

    sentences: int
    tokens: int
    total: Floats  # (8,)
    square: Floats  # (8, 8)

    @classmethod
    def of(cls, rows: Floats, lengths: Ints) -> "SentenceSums":
        """Take (S, 8) `sentence_rows`."""
        return cls(len(rows), int(lengths.sum()), rows.sum(axis=0), rows.T @ rows)

    def __add__(self, other: "SentenceSums") -> "SentenceSums":
        return SentenceSums(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def counts(self) -> Counts:
        return Counts(*self.total[:6])

    @property
    def loss_tokens(self) -> int:
        return int(self.total[7])

    def values(self, names: Sequence[str]) -> dict[str, float]:
        """Return the named metrics, without `log_loss` if no sentence had one."""
        return {n: _metric(n, self.total) for n in names if n != "log_loss" or self.loss_tokens}

    def variance(self, name: str) -> float:
        """Return the variance of a metric across samples of this size, by the delta method."""
        steps = np.diag(1e-6 * np.abs(self.total) + 1e-12)
        rises = [_metric(name, self.total + step) - _metric(name, self.total) for step in steps]
        slope = np.where(self.total != 0, rises / steps.diagonal(), 0)
        scatter = self.square - np.outer(self.total, self.total) / self.sentences
        variance = max(0.0, float(slope @ scatter @ slope))
        return variance * self.sentences / max(1, self.sentences - 1)

    def metrics(
        self, names: Sequence[str], level: float, extra: Mapping[str, float] | None = None
    ) -> dict[str, Metric]:
        """Return the metrics with intervals, adding the `extra` variance of each."""
        result = {}
        for name, value in self.values(names).items():
            variance = self.variance(name) + (extra or {}).get(name, 0.0)
            if name == "log_loss":
                result[name] = positive_interval(value, variance**0.5, level)
            else:
                most = self.counts.trials(name)
                size = min(most, value * (1 - value) / variance) if variance > 1e-14 else most
                result[name] = wilson_interval(value, size if size > 0 else most, level)
        return result


def sentence_rows(counts: Counts, lengths: Ints, loss: Floats | None = None) -> Floats:
    """Return (S, 8) each sentence's vector. A sentence whose loss is not finite adds none."""
    loss = np.full(len(lengths), np.nan) if loss is None else loss
    covered = np.isfinite(loss)
    columns = np.broadcast_arrays(*astuple(counts), np.where(covered, loss, 0), covered * lengths)
    return np.column_stack(columns).astype(np.float64)


def measured(
    gold: Corpus, tags: Sequence[str], tagging: Tagging, conventions: Conventions
) -> SentenceSums:
    """Compare a tagger's output with the labels of the same sentences.

    Strings that are not in the text are left out, as they are known on the new text too.
    """
    spans = tagging.document_spans and [
        [s for s in r if s.is_in_text] for r in tagging.document_spans
    ]
    compared = compare_spans(gold, tags, tagging.best, spans, conventions)
    loss = log_loss(tagging, gold.tags_in(tags), gold.offsets)
    return SentenceSums.of(sentence_rows(compared.by_sentence(), gold.lengths, loss), gold.lengths)


def metric_names(tags: Sequence[str]) -> tuple[str, ...]:
    """Return the metrics that apply to a tagger with these tags."""
    return ("f1", "precision", "recall") * is_entity_tagset(tags) + ("accuracy", "log_loss")


def _metric(name: str, total: Floats) -> float:
    if name == "log_loss":
        return float(total[6] / total[7])
    return min(1.0, float(getattr(Counts(*total[:6]), name)))


def wilson_interval(value: float, trials: float, level: float) -> Metric:
    """Return Wilson's interval. It stays within 0 to 1, and has a width even at either end."""
    z = normal_quantile(level)
    centre = (trials * value + z**2 / 2) / (trials + z**2)
    margin = z * (trials * value * (1 - value) + z**2 / 4) ** 0.5 / (trials + z**2)
    low, high = max(0.0, float(centre - margin)), min(1.0, float(centre + margin))
    return Metric(value, min(low, value), max(high, value))


def positive_interval(value: float, deviation: float, level: float) -> Metric:
    """Return the normal interval, cut off at 0."""
    margin = normal_quantile(level) * deviation
    return Metric(value, max(0.0, value - margin), value + margin)


def normal_quantile(level: float) -> float:
    return NormalDist().inv_cdf((1 + level) / 2)
