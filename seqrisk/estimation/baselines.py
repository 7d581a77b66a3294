"""The usual label-free estimates: the score on dev, the tagger's confidence, and ATC."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import msgspec
import numpy as np
from msgspec import Struct

from seqrisk._base.archive import Archive
from seqrisk._base.arrays import Groups, sequence_of
from seqrisk._base.display import plain
from seqrisk._base.errors import InputError, option
from seqrisk._base.types import Floats, Ints
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.metrics import Counts, compare
from seqrisk.estimation.confidences import Confidences, Output
from seqrisk.estimation.losses import expected_log_loss, fit_inverse_temperature, tempered
from seqrisk.estimation.method import Estimator, Evidence
from seqrisk.estimation.result import Caveat, Result
from seqrisk.estimation.sampling import SentenceSums, metric_names, sentence_rows
from seqrisk.taggers.protocol import Tagging

_ASSUMES = {
    "dev": "the new text is no harder than dev",
    "confidence": "the tagger's probabilities are calibrated on the new text",
    "atc": "the tagger's confidence means the same on the new text as on dev",
}


class _StoredDevScore(Struct):
    names: tuple[str, ...]
    sentences: int
    tokens: int


class _StoredConfidence(Struct):
    sharpness: float  # The inverse temperature.
    thresholds: tuple[float, float] | None
    entity_scale: float
    dev_variance: Mapping[str, float]


@dataclass(frozen=True, slots=True)
class DevScore(Estimator[int]):
    """Whatever the new text, report the score on dev."""

    names: tuple[str, ...]
    sums: SentenceSums

    @classmethod
    def from_archive(cls, archive: Archive, tags: Sequence[str], conventions: Conventions) -> Self:
        stored, arrays = archive.header_as(_StoredDevScore), archive.arrays
        total, square = arrays["total"].reshape(8), arrays["square"].reshape(8, 8)
        return cls(stored.names, SentenceSums(stored.sentences, stored.tokens, total, square))

    def to_archive(self) -> Archive:
        stored = _StoredDevScore(self.names, self.sums.sentences, self.sums.tokens)
        arrays = {"total": self.sums.total, "square": self.sums.square}
        return Archive({"kind": "dev", **plain(stored)}, arrays)

    def measure(
        self, batch: Corpus, tagging: Tagging, groups: Groups | None = None
    ) -> tuple[int, Iterable[int]]:
        return batch.n_tokens, groups.sums() if groups else ()

    def conclude(self, total: int, level: float) -> Result:
        metrics = self.sums.metrics(self.names, level)
        return Result("dev", total, level, "sampling", metrics, [_caveat("dev")])


@dataclass(frozen=True, slots=True)
class Confidence(Estimator[SentenceSums]):
    """Count a tag or entity as right by its probability or, as ATC, if that passes a threshold."""

    tags: tuple[str, ...]
    conventions: Conventions
    inverse_temperature: float = 1.0
    thresholds: tuple[float, float] | None = None  # For tokens and for entities.
    entity_scale: float = 1.0  # True entities per expected one.
    dev_variance: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def from_archive(cls, archive: Archive, tags: Sequence[str], conventions: Conventions) -> Self:
        return cls(
            tuple(tags), conventions, *msgspec.structs.astuple(archive.header_as(_StoredConfidence))
        )

    def to_archive(self) -> Archive:
        stored = _StoredConfidence(
            self.inverse_temperature, self.thresholds, self.entity_scale, self.dev_variance
        )
        return Archive({"kind": "confidence", **plain(stored)}, {})

    def confidences(self, tagging: Tagging, offsets: Ints) -> Confidences:
        calibrated = tempered(tagging, self.inverse_temperature)
        return Confidences.own(
            calibrated, Output(self.tags, tagging.best, offsets, self.conventions)
        )

    def measure(
        self, batch: Corpus, tagging: Tagging, groups: Groups | None = None
    ) -> tuple[SentenceSums, Iterable[SentenceSums]]:
        claimed = self.confidences(tagging, batch.offsets)
        tokens, entities = claimed.tokens, claimed.entities
        if self.thresholds is not None:
            tokens = (tokens >= self.thresholds[0]).astype(np.float64)
            entities = (entities >= self.thresholds[1]).astype(np.float64)
        sentence, counted = sequence_of(batch.offsets), ~self.conventions.ignored(self.tags)
        holder = claimed.output.entities.sentences(batch.offsets)
        right = np.bincount(holder, entities, len(batch))
        counts = Counts(
            tokens=np.bincount(sentence, counted[tagging.best]),
            correct=np.bincount(sentence, counted[tagging.best] * tokens),
            predicted=np.bincount(holder, minlength=len(batch)),
            right=right,
            gold=np.bincount(sentence, self.entity_scale * claimed.starts.sum(axis=1)),
            found=right,
        )
        loss = expected_log_loss(tagging, self.inverse_temperature, batch.offsets)
        rows = sentence_rows(counts, batch.lengths, loss)
        parts = (
            SentenceSums.of(rows[s], batch.lengths[s]) for s in (groups.members() if groups else ())
        )
        return SentenceSums.of(rows, batch.lengths), parts

    def conclude(self, total: SentenceSums, level: float) -> Result:
        if not total.counts.tokens:
            raise InputError("no token is left to estimate: every predicted tag is ignored.")
        method = "confidence" if self.thresholds is None else "atc"
        metrics = total.metrics(metric_names(self.tags), level, self.dev_variance)
        diagnostics = {"temperature": 1 / self.inverse_temperature, "thresholds": self.thresholds}
        caveats = [_caveat(method)]
        return Result(
            method, total.tokens, level, "sampling", metrics, caveats, diagnostics=diagnostics
        )


def fit_dev(evidence: Evidence) -> DevScore:
    if evidence.dev_sums is None:
        raise _needs_dev("dev")
    if not evidence.dev_sums.counts.tokens:
        raise InputError("no token is left to score: every tag of the dev text is ignored.")
    return DevScore(metric_names(evidence.tagger.tags), evidence.dev_sums)


def fit_confidence(evidence: Evidence) -> Confidence:
    """Mean confidence, and entropy for the log loss; both temperature-scaled if there is dev."""
    tags, dev = evidence.tagger.tags, evidence.dev
    tagging, sums = evidence.dev_tagging, evidence.dev_sums
    if dev is None or tagging is None or sums is None:
        return Confidence(tags, evidence.conventions)
    inverse_temperature = fit_inverse_temperature(tagging, dev.tags_in(tags), dev.offsets)
    variance = {name: sums.variance(name) for name in sums.values(metric_names(tags))}
    return Confidence(tags, evidence.conventions, inverse_temperature, dev_variance=variance)


def fit_atc(evidence: Evidence) -> Confidence:
    """Average thresholded confidence (Garg et al. 2022): exact on dev by construction."""
    dev, tagging = evidence.dev, evidence.dev_tagging
    if dev is None or tagging is None:
        raise _needs_dev("atc")
    plain = fit_confidence(evidence)
    claimed = plain.confidences(tagging, dev.offsets)
    compared = compare(dev, plain.tags, tagging.best, evidence.conventions)
    truth = compared.total()
    thresholds = (
        threshold(claimed.tokens[compared.counted], truth.accuracy),
        threshold(claimed.entities, truth.precision),
    )
    scale = (truth.gold + 1) / (float(claimed.starts.sum()) + 1)
    return replace(plain, thresholds=thresholds, entity_scale=scale)


def threshold(scores: Floats, share: float) -> float:
    """Return the value that this share of the scores reach."""
    return float(np.quantile(scores, 1 - share)) if len(scores) else 0.5


def _caveat(method: str) -> Caveat:
    return Caveat(
        "baseline",
        f"This baseline assumes that {_ASSUMES[method]}. After a shift that is usually "
        "optimistic, and the interval covers sampling noise only.",
    )


def _needs_dev(method: str) -> InputError:
    return InputError(
        f"the method {method} needs {option('dev')}: labelled text that the tagger was not "
        "trained on."
    )
