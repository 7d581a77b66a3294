"""An adaptation from end to end: teach, make targets, train, select a checkpoint, and report."""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

from seqrisk.adaptation import selection, teachers
from seqrisk.adaptation.certifying import Supervision
from seqrisk.adaptation.forecast import with_forecast
from seqrisk.adaptation.report import Changes, Report
from seqrisk.adaptation.selection import Checkpoint, Verdict
from seqrisk.adaptation.targets import Targets, make_targets
from seqrisk.adaptation.teachers import Method
from seqrisk.adaptation.trainers import Adapted, Trainer
from seqrisk.corpus.corpus import Corpus
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.sampling import metric_names
from seqrisk.estimation.students import is_student, sketch
from seqrisk.taggers.protocol import Tagger


def adapt(
    evidence: Evidence,
    trainer: Trainer,
    method: str = "auto",
    labels: Supervision | None = None,
    max_dev_loss: float | None = None,
) -> Adapted:
    """Return the student, or the original if the student is not expected to be better."""
    chosen = teachers.choose(method, trainer, evidence, has_labels=labels is not None)
    if max_dev_loss is None:
        max_dev_loss = selection.MAX_DEV_LOSS_WITH_LABELS if labels else selection.MAX_DEV_LOSS
    learn = partial(_learn, evidence, trainer, chosen, max_dev_loss)
    chosen, targets, verdict = learn(labels.learned.corpus if labels else None)
    report = _report(evidence, trainer, chosen, verdict)
    student = verdict.model and trainer.in_mapped_tags(verdict.model, evidence)
    if labels and student:
        report = replace(report, labels=labels.learned.tokens)
    if targets.kept_back:
        report = with_forecast(report, targets.kept_back, student, evidence)
    if labels and student:

        def fold_student(gold: Corpus) -> Tagger:
            model = learn(gold)[2].model
            return trainer.in_mapped_tags(model, evidence) if model else evidence.tagger

        report = replace(report, gain=labels.gain(student, evidence, fold_student))
    if not report.adapted:
        return trainer.finish(trainer.original, evidence.tagger.lineage, report)
    return trainer.finish(verdict.model, _lineage(evidence, chosen.name, targets, labels), report)


def _learn(
    evidence: Evidence, trainer: Trainer, method: Method, max_dev_loss: float, gold: Corpus | None
) -> tuple[Method, Targets, Verdict]:
    if gold is None and (reason := selection.precheck(method, trainer, evidence)):
        return method, Targets(), Verdict(None, False, reason)

    # Teach: tag the new text. Any labels correct those tags, and some old text joins them.
    teacher = teachers.fit(method, trainer, evidence, gold)
    student = teacher.student if gold is None else None  # Moments and Baum-Welch may give one.
    targets = Targets() if student else make_targets(teacher, trainer, evidence, gold)
    grader = targets.kept_back if teacher.can_grade and gold is None else None  # Labels know more.
    if grader and trainer.original and grader.lead <= 0:
        reason = "The judge is not expected to be better than the tagger on this text."
        return method, targets, Verdict(None, False, reason)
    is_free = method.is_auto and trainer.original is None  # To take another teacher.
    if grader and is_free and not selection.is_outdone(grader.lead, evidence):
        return _learn(evidence, trainer, teachers.BETTER_TAGGER, max_dev_loss, gold)

    # Train, for as long as the student comes closer to the teacher on the sentences kept back.
    checkpoint = partial(Checkpoint.of, trainer, evidence, grader)
    if student:
        checkpoints = [checkpoint(student)]
    else:
        train_epoch, checkpoints = trainer.start(targets.texts, evidence), []
        while len(checkpoints) < trainer.epochs and not selection.has_stalled(checkpoints):
            checkpoints.append(checkpoint(train_epoch(), trainer.extent(len(checkpoints) + 1)))

    # Select the best checkpoint that does not harm the old domain.
    smaller = [checkpoint(*step) for step in trainer.smaller_steps(checkpoints[-1].model)]
    ranked, start = (
        selection.rank_checkpoints(checkpoints, smaller),
        grader.start if grader else None,
    )
    return method, targets, selection.select(ranked, trainer, evidence, max_dev_loss, start)


def _report(evidence: Evidence, trainer: Trainer, method: Method, verdict: Verdict) -> Report:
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
        into=trainer.into,
        metric=metric_names(evidence.tagger.tags)[0],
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
