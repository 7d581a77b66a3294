"""An adaptation from end to end: teach, make targets, train, select a checkpoint, and report."""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

from seqrisk.adaptation import selection, teachers
from seqrisk.adaptation.certifying import Supervision
from seqrisk.adaptation.report import Changes, Report
from seqrisk.adaptation.selection import Checkpoint, Verdict
from seqrisk.adaptation.targets import Targets, make_targets
from seqrisk.adaptation.trainers import Adapted, Trainer
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.students import is_student, sketch
from seqrisk.taggers.mapped import mapped


def adapt(
    evidence: Evidence,
    trainer: Trainer,
    method: str = "auto",
    labels: Supervision | None = None,
    max_dev_loss: float = selection.MAX_DEV_LOSS,
) -> Adapted:
    """Return the student, or the original if the student is not expected to be better."""
    chosen = teachers.choose(method, trainer, evidence)
    finish = partial(_finish, evidence, trainer, chosen, labels)
    if labels is None and (reason := selection.precheck(chosen, trainer, evidence)):
        return finish(Targets(), Verdict(None, False, reason))

    # Teach: tag the new text. Any labels correct those tags, and some old text joins them.
    gold = labels.learned.corpus if labels else None
    teacher = teachers.fit(chosen, trainer, evidence)
    student = teacher.student if gold is None else None  # Moments and Baum-Welch may give one.
    targets = Targets() if student else make_targets(teacher, trainer, evidence, gold)
    if trainer.original and targets.kept_back and targets.kept_back.lead <= 0:
        reason = "The judge is not expected to be better than the tagger on this text."
        return finish(targets, Verdict(None, False, reason))

    # Train, for as long as the student comes closer to the teacher on the sentences kept back.
    checkpoint = partial(Checkpoint.of, trainer, evidence, targets.kept_back)
    if student:
        checkpoints = [checkpoint(student)]
    else:
        train_epoch, checkpoints = trainer.start(targets.texts, evidence), []
        while len(checkpoints) < trainer.epochs and not selection.has_stalled(checkpoints):
            checkpoints.append(checkpoint(train_epoch(), trainer.extent(len(checkpoints) + 1)))

    # Select the best checkpoint that does not harm the old domain.
    smaller = [checkpoint(*step) for step in trainer.smaller_steps(checkpoints[-1].model)]
    ranked = selection.rank_checkpoints(checkpoints, smaller)
    return finish(targets, selection.select(ranked, trainer, evidence, max_dev_loss))


def _finish(
    evidence: Evidence,
    trainer: Trainer,
    method: teachers.Method,
    labels: Supervision | None,
    targets: Targets,
    verdict: Verdict,
) -> Adapted:
    """Return the model to use, with its report and its lineage."""
    report = _report(evidence, trainer, method, verdict)
    if targets.kept_back:
        report = replace(report, teacher_lead=targets.kept_back.lead)
    if labels and verdict.model is not None:
        new = mapped(verdict.model, evidence.conventions) if trainer.original else verdict.model
        report = replace(report, labels=labels.learned.tokens, gain=labels.gain(new, evidence))
    if not report.adapted:
        return trainer.finish(trainer.original, evidence.tagger.lineage, report)
    return trainer.finish(verdict.model, _lineage(evidence, method.name, targets, labels), report)


def _report(
    evidence: Evidence, trainer: Trainer, method: teachers.Method, verdict: Verdict
) -> Report:
    changes, old = Changes(Counter(), Counter()), trainer.original or evidence.tagger
    if verdict.model is not None:
        changes = evidence.text.total(partial(Changes.of, old, verdict.model), "Comparing")
    reasons, replaces = [method.reason, verdict.reason], verdict.passed and bool(trainer.original)
    if is_idle := replaces and not changes.tokens:
        reasons.append("No tag of the text would change.")
    elif replaces and evidence.dev is None:
        reasons.append("Without a dev text, nothing checks the old domain.")
    return Report(
        method.name,
        adapted=verdict.passed and not is_idle,
        reason=" ".join(filter(None, reasons)),
        tokens=evidence.text.summary().tokens,
        changed=changes.tokens,
        dev_before=evidence.dev_score,
        dev_after=verdict.dev,
        tags=changes.tags(),
        words=changes.words(),
        provenance=replace(evidence, tagger=old).provenance(),
        expected_gain=verdict.progress.gain if verdict.progress else None,
    )


def _lineage(
    evidence: Evidence, method: str, targets: Targets, labels: Supervision | None
) -> dict[str, Any]:
    """Record the student's teachers, and the text and labels that it learned.

    None of these can grade it fairly, so `estimate` has to know of them.
    """
    inherited = evidence.tagger.lineage
    methods = [*inherited.get("teachers", ()), method]
    lineage = {
        "teacher": "judge" if "judge" in methods else method,
        "teachers": methods,
        "encoder": (evidence.encoder if method == "judge" else None) or inherited.get("encoder"),
        "parent": evidence.tagger.fingerprint,
    }
    is_traced = is_student(inherited) or inherited.get("teacher") != "judge"
    if method == "judge" and is_traced:
        learned = sketch(targets.new_text, inherited.get("learned", ()))
        lineage |= {"seed": evidence.seed, "learned": learned}
    record = labels.record if labels else inherited.get("labels")
    return {**lineage, "labels": record} if record else lineage
