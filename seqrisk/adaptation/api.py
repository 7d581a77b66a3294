"""`adapt`: choose a method, learn from it, check for harm, and report what changed."""

from collections import Counter
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from seqrisk._base.errors import InputError
from seqrisk._base.naming import option
from seqrisk.adaptation import harm
from seqrisk.adaptation.report import Changes, Report
from seqrisk.adaptation.retraining import Model, new_attributes
from seqrisk.corpus.sources import Source
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.options import Inputs, Options
from seqrisk.estimation.provenance import provenance
from seqrisk.taggers.linear.crf import CRF
from seqrisk.taggers.linear.hmm import HMM

if TYPE_CHECKING:
    from seqrisk.adaptation.certifying import Supervision

METHODS = ("auto", "judge", "moments", "co-training", "self-training", "baum-welch")
_FOREIGN = ("spacy:", "hf:", "predictions:")  # Known without loading them, which is slow.


@dataclass(frozen=True, eq=False, repr=False)
class AdaptedCRF(CRF):
    """A CRF, with the report of how it was adapted. Saving leaves the report out."""

    report: Report = field(kw_only=True)


@dataclass(frozen=True, eq=False, repr=False)
class AdaptedHMM(HMM):
    """An HMM, with the report of how it was adapted. Saving leaves the report out."""

    report: Report = field(kw_only=True)


def adapt(
    model: Any,
    text: Source,
    *,
    method: str = "auto",
    labels: Source | None = None,
    hold_out: float | None = None,
    max_dev_loss: float = harm.MAX_DEV_LOSS,
    **options: Unpack[Options],
) -> AdaptedCRF | AdaptedHMM:
    """Return a tagger retrained for `text`, without reading any labels found there.

    Its `.report` says what changed. If harm is expected, it has the original's weights, and
    `.report.adapted` is false. `model` itself is never changed.

    Args:
        model: a CRF or an HMM, in any form that `seqrisk.load` accepts.
        method: "auto", "judge", "moments", "co-training", "self-training" or "baum-welch".
        labels: labels for some of the text: a filled-in `sample`, or labelled sentences.
        hold_out: the share of `labels` to keep back, for `.report.gain` and for `estimate`.
        max_dev_loss: how far accuracy on `dev` may fall, on the 0 to 1 scale.
        **options: `features`, `train`, `dev`, `encoder` and the others of `Options`.
    """
    return adapt_inputs(Inputs(model, options), text, method, labels, max_dev_loss, hold_out)


def adapt_inputs(
    inputs: Inputs,
    text: Source,
    method: str,
    labels: Source | None,
    max_dev_loss: float,
    hold_out: float | None = None,
) -> AdaptedCRF | AdaptedHMM:
    """`adapt`, for a caller that has opened the model already."""
    original = retrainable(inputs)
    _check_request(original, method, max_dev_loss)
    if hold_out is not None and (labels is None or not 0 < hold_out < 1):
        raise InputError("what is held out is a share of the labels, such as 0.5; give both.")
    from seqrisk.adaptation import methods
    from seqrisk.adaptation.certifying import Supervision

    evidence = inputs.evidence(text)
    given = None if labels is None else Supervision.of(labels, hold_out, evidence, inputs.options)
    reason, verdict, is_auto = "", None, method == "auto"
    if is_auto:
        method, reason = methods.choose(original, evidence)
        if method == "judge" and given is None:
            verdict = harm.foreseen(original, evidence)
    if verdict is None:
        gold = given.learned.corpus if given else None
        student = methods.learn(method, original, evidence, gold, chosen=is_auto)
        verdict = harm.examine(original, student, evidence, max_dev_loss)
    new = replace(verdict.model, lineage=_lineage(original, evidence, method, given))
    report = _report(original, verdict, evidence, method, reason)
    if given:
        report = replace(report, labels=given.learned.tokens, gain=given.gain(new, evidence))
    return _with_report(new if report.adapted else original, report)


def retrainable(inputs: Inputs) -> Model:
    """Return the model, or refuse it before any text is read."""
    is_foreign = isinstance(inputs.model, str) and inputs.model.startswith(_FOREIGN)
    if is_foreign or not isinstance(model := inputs.original, CRF | HMM):
        raise InputError(
            "only a CRF or an HMM can be retrained here. For any other tagger, `tag` with "
            f"{option('correct', True)} writes better tags, to use or train on."
        )
    return model


def check_savable(model: Model, path: Path) -> None:
    """Refuse, before any long work, a format that cannot hold the model."""
    if path.suffix != ".crfsuite":
        return
    if isinstance(model, HMM) or model.parameters.start.any() or model.parameters.end.any():
        what = "an HMM" if isinstance(model, HMM) else "this CRF's start and end scores"
        raise InputError(f"a .crfsuite file cannot hold {what}; choose another extension.")


def _check_request(model: Model, method: str, max_dev_loss: float) -> None:
    if method not in METHODS:
        raise InputError(f"unknown method {method!r}; choose from {', '.join(METHODS)}.")
    if method == "baum-welch" and isinstance(model, CRF):
        raise InputError("Baum-Welch is for HMMs, and this is a CRF; use another method.")
    if not 0 <= max_dev_loss <= 1:
        raise InputError(f"max_dev_loss is a share from 0 to 1, such as 0.003, not {max_dev_loss}.")


def _report(
    original: Model, verdict: harm.Verdict, evidence: Evidence, method: str, why: str
) -> Report:
    changes = Changes(Counter(), Counter())
    if verdict.model is not original:
        changes = evidence.text.total(partial(Changes.of, original, verdict.model), "Comparing")
    idle = "No tag of the text would change." if verdict.passed and not changes.tokens else ""
    return Report(
        method,
        adapted=verdict.passed and changes.tokens > 0,
        reason=" ".join(filter(None, [why, verdict.reason, idle])),
        tokens=evidence.text.summary().tokens,
        changed=changes.tokens,
        new_attributes=new_attributes(original, verdict.model),
        dev_before=evidence.dev_score,
        dev_after=verdict.dev,
        tags=changes.tags(),
        words=changes.words(),
        provenance=provenance(original, evidence.text, evidence.seed),
    )


def _lineage(
    original: Model, evidence: Evidence, method: str, given: "Supervision | None"
) -> dict[str, Any]:
    """Record the teacher, and all labels learned so far: neither can fairly grade the student."""
    inherited = original.lineage
    teachers = [*inherited.get("teachers", ()), method]
    lineage = {
        "teacher": "judge" if "judge" in teachers else method,
        "teachers": teachers,
        "encoder": (evidence.encoder if method == "judge" else None) or inherited.get("encoder"),
        "parent": original.fingerprint,
    }
    labels = given.record if given else inherited.get("labels")
    return {**lineage, "labels": labels} if labels else lineage


def _with_report(model: Model, report: Report) -> AdaptedCRF | AdaptedHMM:
    plain, adapted = (CRF, AdaptedCRF) if isinstance(model, CRF) else (HMM, AdaptedHMM)
    return adapted(**{f.name: getattr(model, f.name) for f in fields(plain)}, report=report)
