"""What to expect of a student, from the sentences that were kept back from it.

The factors are fitted by `python -m benchmarks.adaptation`, which also leaves each source out.
"""

from dataclasses import replace

from seqrisk.adaptation.report import Report
from seqrisk.adaptation.targets import KeptBack
from seqrisk.estimation.method import Evidence
from seqrisk.taggers.protocol import Tagger

# By metric and `into`: the true gain over the one that the judge's posterior expects.
SLOPES = {
    ("f1", "same"): 0.58,
    ("f1", "fast"): 1.27,
    ("accuracy", "same"): 0.89,
    ("accuracy", "fast"): 0.95,
}
# By metric, times the student's disagreement with its teacher: what that costs a student of the
# tagger itself, and what any student gains from twice the text.
LOSS = {"f1": 0.3, "accuracy": 0.86}
DOUBLING = {"f1": 0.01, "accuracy": 0.07}
_FAR_BEHIND = {"f1": 0.1, "accuracy": 0.02}  # Its teacher.


def with_forecast(
    report: Report, kept_back: KeptBack, student: Tagger | None, evidence: Evidence
) -> Report:
    """Add the agreement with the teacher, and what follows from it. Labels outrank a forecast."""
    if student is None:
        return replace(report, teacher_lead=kept_back.lead)
    metric, now = report.metric, kept_back.progress(student)
    report = replace(report, agreement=now.agreement)
    if report.labels or report.method not in ("judge", "self-training"):
        return report
    if report.method == "judge":
        lead, gain = kept_back.lead, now.expected - kept_back.start.expected
        behind, gain = lead - gain, gain * SLOPES.get((metric, report.into), 1.0)
    else:
        lead, behind = 0.0, LOSS[metric] * (1 - now.agreement)
        gain = -behind
    return replace(
        report,
        expected_gain=gain,
        teacher_lead=lead,
        doubling_gain=DOUBLING[metric] * (1 - now.agreement),
        better_into=_better_into(report.into, evidence) if behind > _FAR_BEHIND[metric] else None,
    )


def _better_into(into: str, evidence: Evidence) -> str | None:
    """The fast model comes close to the panel, and needs an encoder to fall behind it."""
    if into in ("same", "crf"):
        return "fast"
    return "judge" if into == "fast" and evidence.encoder else None
