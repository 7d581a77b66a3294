"""Hold a student back, or turn it down, where it is expected to do harm."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from seqrisk.adaptation.retraining import Model, between
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.estimation.method import Evidence
from seqrisk.taggers.mapped import mapped

MAX_DEV_LOSS = 0.003
_F1_ALLOWANCE = 10  # Entities are rare, so their F1 moves about this much more than accuracy.
_STEPS = (1.0, 0.75, 0.5, 0.25)


@dataclass(frozen=True, slots=True, eq=False)
class Verdict:
    """The model to use or, if not `passed`, the one that was turned down."""

    model: Model
    passed: bool
    dev: Mapping[str, float]
    reason: str = ""


def foreseen(original: Model, evidence: Evidence) -> Verdict | None:
    """Turn the judge down in advance where its students lose on average."""
    if evidence.train is None and is_entity_tagset(original.tags):
        reason = (
            "An entity tagger adapted by such a judge loses F1 on average. Give the training "
            "text or labels, or insist by naming the method judge."
        )
        return Verdict(original, False, {}, reason)
    return None


def examine(original: Model, student: Model, evidence: Evidence, max_dev_loss: float) -> Verdict:
    """Go as far from the original towards the student as costs at most `max_dev_loss` on dev."""
    if evidence.dev is None:
        return Verdict(student, True, {}, "Without a dev text, nothing checks the old domain.")
    failures: list[Verdict] = []
    for step in _STEPS:
        model = between(original, student, step)
        score = replace(evidence, tagger=mapped(model, evidence.conventions)).dev_score
        if not (loss := _loss(evidence.dev_score, score, max_dev_loss)):
            if not failures:
                return Verdict(model, True, score)
            return Verdict(model, True, score, f"{failures[0].reason} {_held_back(step)}")
        failures.append(Verdict(model, False, score, f"The new model lost {loss} on dev."))
    advice = "Smaller steps did harm too; allow more loss on dev if the old domain does not matter."
    return replace(failures[0], reason=f"{failures[0].reason} {advice}")


def _loss(before: Mapping[str, float], after: Mapping[str, float], allowed: float) -> str:
    """Describe the loss if it is more than allowed."""
    for name, words, factor in (("accuracy", "accuracy", 1), ("f1", "entity F1", _F1_ALLOWANCE)):
        if name in before and (fall := before[name] - after[name]) > factor * allowed:
            return f"{100 * fall:.2f} points of {words}"
    return ""


def _held_back(step: float) -> str:
    return f"So only {step:.0%} of the change was applied; a higher max dev loss allows more."
