"""`adapt`: choose a method, learn from it, check for harm, and report what changed."""

from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from seqrisk._base.errors import InputError
from seqrisk._base.types import FilePath
from seqrisk.adaptation import harm, methods
from seqrisk.adaptation.certifying import Supervision
from seqrisk.adaptation.lineage import lineage_of
from seqrisk.adaptation.report import Changes, Report
from seqrisk.adaptation.trainers.choice import trainer_for, untrainable
from seqrisk.api.inputs import Options, open_inputs, open_models, warn_of_features
from seqrisk.estimation.method import Evidence
from seqrisk.io.sources import Source
from seqrisk.taggers.mapped import mapped
from seqrisk.taggers.protocol import Tagger


def adapt(
    model: Any,
    text: Source,
    *,
    method: str = "auto",
    into: str = "same",
    labels: Source | None = None,
    hold_out: float | None = None,
    max_dev_loss: float = harm.MAX_DEV_LOSS,
    layers: int | None = None,
    output: FilePath | None = None,
    **options: Unpack[Options],
) -> Any:
    """Return a tagger trained for `text`, without reading any labels found there.

    Its `.report` says what changed, and `.save(path)` writes it. If harm is expected, it has the
    original's weights, and `.report.adapted` is false. `model` itself is never changed.

    Args:
        model: anything that `seqrisk.load` accepts.
        method: "auto", "judge", "moments", "co-training", "self-training" or "baum-welch".
        into: "same" retrains a CRF, an HMM, a spaCy component or a transformer. For any model,
            "judge" makes the panel a model of its own, and "crf" distils it into a CRF.
        labels: labels for some of the text: a filled-in `sample`, or labelled sentences.
        hold_out: the share of `labels` to keep back, for `.report.gain` and for `estimate`.
        max_dev_loss: how far accuracy on `dev` may fall, on the 0 to 1 scale.
        layers: how many of a transformer's top layers learn; by default 2, and all on a GPU.
        output: also save the model there. A place that cannot take it is refused at once.
        **options: `features`, `train`, `dev`, `encoder` and the others of `Options`.
    """
    if into == "same" and isinstance(model, str) and model.startswith("predictions:"):
        raise untrainable()  # Without reading them, which is slow.
    models = open_models(model, options, remember=True)
    trainer = trainer_for(models.tagger, into, layers)
    if output is not None:
        trainer.check_output(Path(output))
    methods.check(method, trainer)
    if not 0 <= max_dev_loss <= 1:
        raise InputError(f"max_dev_loss is a share from 0 to 1, such as 0.003, not {max_dev_loss}.")
    if hold_out is not None and (labels is None or not 0 < hold_out < 1):
        raise InputError("what is held out is a share of the labels, such as 0.5; give both.")
    evidence = open_inputs(models, text, options)
    warn_of_features(evidence)
    given = None if labels is None else Supervision.of(labels, hold_out, evidence, options)
    reason, verdict, is_auto = "", None, method == "auto"
    if is_auto:
        method, reason = methods.choose(trainer, evidence)
        if method == "judge" and given is None and trainer.original is not None:
            verdict = harm.foreseen(trainer.original, evidence)
    learning = methods.Learning(iter(()))
    if verdict is None:
        gold = given.learned.corpus if given else None
        learning = methods.learn(method, trainer, evidence, gold, is_auto)
        checks = learning.kept_back, evidence, max_dev_loss
        verdict = harm.examine(trainer, learning.candidates, *checks)
    report = _report(trainer.original, verdict, evidence, method, reason)
    if learning.kept_back:
        report = replace(report, teacher_lead=learning.kept_back.lead)
    if given and verdict.model is not None:
        new = mapped(verdict.model, evidence.conventions) if trainer.original else verdict.model
        gain = given.gain(new, evidence)
        report = replace(report, labels=given.learned.tokens, gain=gain)
    student, lineage = trainer.original, evidence.tagger.lineage
    if report.adapted:
        student = verdict.model
        lineage = lineage_of(evidence, method, learning.text, given.record if given else None)
    adapted = trainer.finished(student, lineage, report)
    if output is not None:
        adapted.save(output)
    return adapted


def _report(
    original: Tagger | None, verdict: harm.Verdict, evidence: Evidence, method: str, why: str
) -> Report:
    changes, old = Changes(Counter(), Counter()), original or evidence.tagger
    if verdict.model is not None:
        changes = evidence.text.total(partial(Changes.of, old, verdict.model), "Comparing")
    reasons = [why, verdict.reason]
    if is_idle := verdict.passed and original is not None and not changes.tokens:
        reasons.append("No tag of the text would change.")
    elif verdict.passed and original is not None and evidence.dev is None:
        reasons.append("Without a dev text, nothing checks the old domain.")
    return Report(
        method,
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
