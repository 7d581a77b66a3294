"""Choose how far a student is trained, and turn it down where it is expected to do harm."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from seqrisk._base.types import Ints
from seqrisk.adaptation.soft_labels import SoftLabels
from seqrisk.adaptation.trainers.protocol import Candidate, Trainable
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.sampling import metric_names
from seqrisk.panel.confidences import Confidences, Output
from seqrisk.taggers.linear.chain_model import ChainModel
from seqrisk.taggers.mapped import mapped
from seqrisk.taggers.protocol import Tagger

MAX_DEV_LOSS = 0.003
_F1_ALLOWANCE = 10  # Entities are rare, so their F1 moves about this much more than accuracy.
_INSIST = "or insist by naming the method judge."


@dataclass(frozen=True, slots=True, eq=False)
class Verdict:
    """The model to use or, if not `passed`, the one that was turned down, if one was trained."""

    model: Tagger | None
    passed: bool
    reason: str = ""
    dev: Mapping[str, float] = field(default_factory=dict)
    gain: float | None = None  # As the teacher expects it.


@dataclass(frozen=True, eq=False)
class KeptBack:
    """Sentences of the new text that the student never learns, and the teacher's view of them."""

    posterior: SoftLabels
    original: Ints  # (T,) the tagger's tags,
    decided: Ints  # and those that the teacher would have taught.
    evidence: Evidence

    @cached_property
    def lead(self) -> float:
        """How far the teacher is expected to be ahead of the original."""
        return self._expected(self.decided) - self._expected(self.original)

    def gain(self, student: Tagger) -> float:
        """Return how much more this tagger agrees with the teacher than the original does."""
        return self._expected(student.run(self.posterior.text).best) - self._expected(self.original)

    def _expected(self, best: Ints) -> float:
        tags, text = self.evidence.tagger.tags, self.posterior.text
        output = Output(tags, best, text.offsets, self.evidence.conventions)
        counts = Confidences.under(self.posterior.tags, output).expected()
        return float(getattr(counts, metric_names(tags)[0]))


def foreseen(original: Tagger, evidence: Evidence) -> Verdict | None:
    """Turn the judge down in advance where it is not known to be better than the tagger."""
    if evidence.dev is None and not isinstance(original, ChainModel):
        cause = "Only a dev text can show that the judge is better than a pretrained tagger."
        return Verdict(None, False, f"{cause} Give one or labels, {_INSIST}")
    is_aided = evidence.dev is not None and (evidence.encoder or evidence.judges)
    if evidence.train is None and not is_aided and is_entity_tagset(original.tags):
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
        return Verdict(model, True, "", score, kept_back.gain(model) if kept_back else None)
    if kept_back and kept_back.lead <= 0:
        reason = "The judge is not expected to be better than the tagger on this text."
        return Verdict(None, False, reason)
    verdict = _best(candidates, kept_back, evidence, max_dev_loss)
    if verdict.passed and verdict.gain is not None and verdict.gain <= 0:
        reason = "On sentences kept back from it, the new model came no closer to the judge."
        return replace(verdict, passed=False, reason=reason)
    return verdict


def _best(
    candidates: Iterator[Candidate], kept_back: KeptBack | None, evidence: Evidence, allowed: float
) -> Verdict:
    """Return the first in order of merit that does well enough on dev."""
    failure: Verdict | None = None
    for (model, extent), gain in _by_merit(candidates, kept_back, evidence):
        score = replace(evidence, tagger=mapped(model, evidence.conventions)).dev_score
        if loss := _loss(evidence.dev_score, score, allowed):
            failure = failure or Verdict(model, False, f"The new model lost {loss} on dev.", score)
        elif failure and extent:
            advice = f"So only {extent} was applied; a higher max dev loss allows more."
            return Verdict(model, True, f"{failure.reason} {advice}", score, gain)
        else:
            return Verdict(model, True, "", score, gain)
    assert failure is not None
    advice = "Smaller steps did harm too; allow more loss on dev if the old domain does not matter."
    return replace(failure, reason=f"{failure.reason} {advice}")


def _by_merit(
    candidates: Iterator[Candidate], kept_back: KeptBack | None, evidence: Evidence
) -> Iterator[tuple[Candidate, float | None]]:
    """Go on while the gain rises, or without one up to the full training. The rest come last."""
    scored = (
        (c, kept_back.gain(mapped(c.tagger, evidence.conventions)) if kept_back else None)
        for c in candidates
    )
    seen: list[tuple[Candidate, Any]] = []
    for candidate, gain in scored:
        seen.append((candidate, gain))
        if not candidate.extent if gain is None else len(seen) > 1 and gain <= seen[-2][1]:
            break
    yield from reversed(seen) if kept_back is None else sorted(seen, key=lambda pair: -pair[1])
    yield from scored


def _loss(before: Mapping[str, float], after: Mapping[str, float], allowed: float) -> str:
    """Describe the loss if it is more than allowed."""
    for name, words, factor in (("accuracy", "accuracy", 1), ("f1", "entity F1", _F1_ALLOWANCE)):
        if name in before and (fall := before[name] - after[name]) > factor * allowed:
            return f"{100 * fall:.2f} points of {words}"
    return ""
