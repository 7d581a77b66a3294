"""What a student records of how it was made."""

from collections.abc import Mapping
from typing import Any

from seqrisk.corpus.corpus import Corpus
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.students import is_student, sketch


def lineage_of(
    evidence: Evidence, method: str, text: Corpus | None, labels: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Record its teachers, and the text and labels that it learned: none can fairly grade it."""
    inherited = evidence.tagger.lineage
    teachers = [*inherited.get("teachers", ()), method]
    lineage = {
        "teacher": "judge" if "judge" in teachers else method,
        "teachers": teachers,
        "encoder": (evidence.encoder if method == "judge" else None) or inherited.get("encoder"),
        "parent": evidence.tagger.fingerprint,
    }
    is_traced = is_student(inherited) or inherited.get("teacher") != "judge"
    if method == "judge" and text is not None and is_traced:
        lineage |= {"seed": evidence.seed, "learned": sketch(text, inherited.get("learned", ()))}
    labels = labels or inherited.get("labels")
    return {**lineage, "labels": labels} if labels else lineage
