"""Choose among a student's checkpoints, and turn it down where it is expected to do harm."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from seqrisk.adaptation.targets import KeptBack, Progress
from seqrisk.adaptation.teachers import Method, is_peer
from seqrisk.adaptation.trainers import Trainer
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.estimation.method import Evidence
from seqrisk.taggers.protocol import Tagger

MAX_DEV_LOSS = 0.003
MAX_DEV_LOSS_WITH_LABELS = 0.02  # They may well follow other conventions than dev.
_F1_ALLOWANCE = 10  # Entities are rare, so their F1 moves about this much more than accuracy.
_LEAST_LEAD, _LEAST_LEXICAL_LEAD = 0.02, 0.05  # In F1.
_INSIST = "or insist by naming the method judge."


@dataclass(frozen=True, slots=True, eq=False)
class Checkpoint:
    """A student at one point of its training. Further training does not change it."""

    model: Tagger
    scored: Tagger  # The same in the evidence's tags, which have been through the tag map.
    extent: str  # How much of the full training it has had, if not all.
    progress: Progress | None  # On the sentences that were kept back.

    @classmethod
    def of(
        cls,
        trainer: Trainer,
        evidence: Evidence,
        kept_back: KeptBack | None,
        model: Tagger,
        extent: str = "",
    ) -> "Checkpoint":
        scored = trainer.in_mapped_tags(model, evidence)
        return cls(model, scored, extent, kept_back.progress(scored) if kept_back else None)

    @property
    def agreement(self) -> float:
        return self.progress.agreement if self.progress else 0.0


@dataclass(frozen=True, slots=True, eq=False)
class Verdict:
    """The model to use or, if not `passed`, the one that was turned down, if one was trained."""

    model: Tagger | None
    passed: bool
    reason: str = ""
    dev: Mapping[str, float] = field(default_factory=dict)


def precheck(method: Method, trainer: Trainer, evidence: Evidence) -> str:
    """Say why `auto` keeps the original untrained: the judge is not known to be better than it."""
    if not method.is_auto or method.name != "judge" or trainer.original is None:
        return ""
    if trainer.retrains == "spacy tagger":
        cause = "Without labels, spaCy's tagger loses on average by adapting."
        return f"{cause} Give labels, which can also show the gain, {_INSIST}"
    if evidence.dev is not None and (evidence.encoder or evidence.judges):
        return ""
    if trainer.retrains not in ("crf", "hmm"):
        cause = "To be better than a pretrained tagger, the judge needs dev text and an encoder."
        return f"{cause} Give those or labels, {_INSIST}"
    if evidence.train is None and is_entity_tagset(trainer.original.tags):
        cause = "An entity tagger adapted by such a judge loses F1 on average."
        return f"{cause} Give the training text or labels, {_INSIST}"
    return ""


def is_outdone(lead: float, evidence: Evidence) -> bool:
    """Tell whether the judge's expected lead makes it a better teacher than the tagger.

    It grades its own tags, and so expects a few points even over a tagger that is better.
    """
    if is_peer(evidence):
        return lead > 0
    margin = _LEAST_LEAD if evidence.encoder or evidence.judges else _LEAST_LEXICAL_LEAD
    return lead > (margin if is_entity_tagset(evidence.tagger.tags) else margin / 4)


def has_stalled(checkpoints: Sequence[Checkpoint]) -> bool:
    """Tell whether the last epoch brought the student no closer to its teacher."""
    if len(checkpoints) < 2 or checkpoints[-1].progress is None:
        return False
    return checkpoints[-1].agreement <= checkpoints[-2].agreement


def rank_checkpoints(
    epochs: Sequence[Checkpoint], smaller_steps: Sequence[Checkpoint]
) -> list[Checkpoint]:
    """Rank by agreement with the teacher, up to its first fall, or else by amount of training."""
    if epochs[0].progress is None:
        return [*reversed(epochs), *smaller_steps]
    every = [*epochs, *smaller_steps]
    stop = next((n for n in range(len(every)) if has_stalled(every[:n])), len(every))
    return sorted(every[:stop], key=lambda checkpoint: -checkpoint.agreement) + every[stop:]


def select(
    ranked: Sequence[Checkpoint],
    trainer: Trainer,
    evidence: Evidence,
    max_dev_loss: float,
    start: Progress | None = None,
) -> Verdict:
    """Return the first checkpoint that does well enough on dev, and better than the `start`.

    A new model needs no such check.
    """
    failure: Verdict | None = None
    for checkpoint in ranked:
        score = replace(evidence, tagger=checkpoint.scored).dev_score
        verdict = Verdict(checkpoint.model, True, "", score)
        if trainer.original is None:
            return verdict
        if loss := _dev_loss(evidence.dev_score, score, max_dev_loss):
            reason = f"The new model lost {loss} on dev."
            failure = failure or Verdict(checkpoint.model, False, reason, score)
        elif checkpoint.progress and start and (reason := _no_gain(start, checkpoint.progress)):
            return replace(verdict, passed=False, reason=reason)
        elif failure and checkpoint.extent:
            advice = f"So only {checkpoint.extent} was applied; a higher max dev loss allows more."
            return replace(verdict, reason=f"{failure.reason} {advice}")
        else:
            return verdict
    assert failure is not None
    advice = "Smaller steps did harm too; allow more loss on dev if the old domain does not matter."
    return replace(failure, reason=f"{failure.reason} {advice}")


def _no_gain(start: Progress, now: Progress) -> str:
    """A student can come closer to its teacher just by following it where that is a toss-up."""
    if now.agreement <= start.agreement:
        return "On sentences kept back from it, the new model came no closer to the judge."
    if now.expected <= start.expected:
        return "On sentences kept back from it, the judge expects no gain of the new model."
    return ""


def _dev_loss(before: Mapping[str, float], after: Mapping[str, float], allowed: float) -> str:
    """Describe the loss if it is more than allowed."""
    for name, words, factor in (("accuracy", "accuracy", 1), ("f1", "entity F1", _F1_ALLOWANCE)):
        if name in before and (fall := before[name] - after[name]) > factor * allowed:
            return f"{100 * fall:.2f} points of {words}"
    return ""
