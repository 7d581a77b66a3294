"""Choose how far a student is trained, and turn it down where it is expected to do harm."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from seqrisk._base.arrays import Groups
from seqrisk._base.types import Bools, Floats, Ints
from seqrisk.adaptation.soft_labels import SoftLabels
from seqrisk.adaptation.trainers.protocol import Candidate, Trainable
from seqrisk.corpus.metrics import Counts, compare
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.estimation.confidences import Confidences, Output
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.sampling import metric_names
from seqrisk.taggers.linear.chain_model import ChainModel
from seqrisk.taggers.mapped import mapped
from seqrisk.taggers.protocol import Tagger

MAX_DEV_LOSS = 0.003
_F1_ALLOWANCE = 10  # Entities are rare, so their F1 moves about this much more than accuracy.
_INSIST = "or insist by naming the method judge."


class Progress(NamedTuple):
    """In accuracy or F1, over the original."""

    agreement: float  # With the teacher's tags.
    gain: float  # As the teacher's posterior expects it.


@dataclass(frozen=True, slots=True, eq=False)
class Verdict:
    """The model to use or, if not `passed`, the one that was turned down, if one was trained."""

    model: Tagger | None
    passed: bool
    reason: str = ""
    dev: Mapping[str, float] = field(default_factory=dict)
    progress: Progress | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Reference:
    """What the teacher and the original make of some new text."""

    posterior: SoftLabels
    decided: Ints  # (T,) the tags that the teacher teaches
    original: Ints
    evidence: Evidence

    def select(self, sentences: Bools) -> "Reference":
        rows = np.repeat(sentences, self.posterior.text.lengths)
        chosen = self.posterior.select(sentences), self.decided[rows], self.original[rows]
        return Reference(*chosen, self.evidence)

    def progress(self, best: Ints) -> Progress:
        return Progress(*(self._scores(best) - self._scores(self.original)).tolist())

    def _scores(self, best: Ints) -> Floats:
        tags, text = self.evidence.tagger.tags, self.posterior.text
        output = Output(tags, best, text.offsets, conventions := self.evidence.conventions)
        agreed = compare(text.with_tags(tags, self.decided), tags, best, conventions).total()
        confidences = Confidences.under(self.posterior.tags, output)
        expected = Counts(*confidences.expected(Groups.of(output.offsets))[0])
        return np.array([getattr(counts, metric_names(tags)[0]) for counts in (agreed, expected)])


@dataclass(frozen=True, slots=True, eq=False)
class KeptBack:
    """Sentences of the new text that the student never learns."""

    reference: Reference
    lead: float  # The gain that is expected of the teacher's own tags, on all the text.

    @classmethod
    def of(cls, whole: Reference, sentences: Bools) -> "KeptBack":
        return cls(whole.select(sentences), whole.progress(whole.decided).gain)

    def progress(self, student: Tagger) -> Progress:
        return self.reference.progress(student.run(self.reference.posterior.text).best)


def foreseen(original: Tagger, evidence: Evidence) -> Verdict | None:
    """Turn the judge down in advance where it is not known to be better than the tagger."""
    if evidence.dev is not None and (evidence.encoder or evidence.judges):
        return None
    if not isinstance(original, ChainModel):
        cause = "To be better than a pretrained tagger, the judge needs dev text and an encoder."
        return Verdict(None, False, f"{cause} Give those or labels, {_INSIST}")
    if evidence.train is None and is_entity_tagset(original.tags):
        cause = "An entity tagger adapted by such a judge loses F1 on average."
        return Verdict(None, False, f"{cause} Give the training text or labels, {_INSIST}")
    return None


def examine(
    trainer: Trainable,
    candidates: Iterator[Candidate],
    kept_back: KeptBack | None,
    evidence: Evidence,
    max_dev_loss: float,
) -> Verdict:
    """Return the best candidate, if it is to replace the original. A new model replaces none."""
    if trainer.original is None:
        (model, _), *_ = candidates
        score = replace(evidence, tagger=model).dev_score
        return Verdict(model, True, "", score, kept_back.progress(model) if kept_back else None)
    if kept_back and kept_back.lead <= 0:
        reason = "The judge is not expected to be better than the tagger on this text."
        return Verdict(None, False, reason)
    verdict = _best(candidates, kept_back, evidence, max_dev_loss)
    if verdict.passed and verdict.progress and verdict.progress.agreement <= 0:
        reason = "On sentences kept back from it, the new model came no closer to the judge."
        return replace(verdict, passed=False, reason=reason)
    return verdict


def _best(
    candidates: Iterator[Candidate], kept_back: KeptBack | None, evidence: Evidence, allowed: float
) -> Verdict:
    """Return the first in order of merit that does well enough on dev."""
    failure: Verdict | None = None
    for (model, extent), progress in _by_merit(candidates, kept_back, evidence):
        score = replace(evidence, tagger=mapped(model, evidence.conventions)).dev_score
        if loss := _loss(evidence.dev_score, score, allowed):
            failure = failure or Verdict(model, False, f"The new model lost {loss} on dev.", score)
        elif failure and extent:
            advice = f"So only {extent} was applied; a higher max dev loss allows more."
            return Verdict(model, True, f"{failure.reason} {advice}", score, progress)
        else:
            return Verdict(model, True, "", score, progress)
    assert failure is not None
    advice = "Smaller steps did harm too; allow more loss on dev if the old domain does not matter."
    return replace(failure, reason=f"{failure.reason} {advice}")


def _by_merit(
    candidates: Iterator[Candidate], kept_back: KeptBack | None, evidence: Evidence
) -> Iterator[tuple[Candidate, Progress | None]]:
    """Go on while the agreement rises, or else up to the full training. The rest come last."""

    def progress_of(candidate: Candidate) -> Progress | None:
        student = mapped(candidate.tagger, evidence.conventions)
        return kept_back.progress(student) if kept_back else None

    seen: list[tuple[Candidate, Any]] = []
    for candidate in candidates:
        seen.append((candidate, progress := progress_of(candidate)))
        is_falling = progress and len(seen) > 1 and progress.agreement <= seen[-2][1].agreement
        if is_falling or not (progress or candidate.extent):
            break
    yield from sorted(seen, key=lambda pair: -pair[1].agreement) if kept_back else reversed(seen)
    yield from ((candidate, progress_of(candidate)) for candidate in candidates)


def _loss(before: Mapping[str, float], after: Mapping[str, float], allowed: float) -> str:
    """Describe the loss if it is more than allowed."""
    for name, words, factor in (("accuracy", "accuracy", 1), ("f1", "entity F1", _F1_ALLOWANCE)):
        if name in before and (fall := before[name] - after[name]) > factor * allowed:
            return f"{100 * fall:.2f} points of {words}"
    return ""
