"""A fitted judge as JSON values and named arrays. The fields of `_Stored` are the format."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from msgspec import Struct

from seqrisk._base.archive import Archive
from seqrisk._base.display import plain
from seqrisk.corpus.conventions import Conventions
from seqrisk.estimation.result import Caveat
from seqrisk.judge.estimator import JudgeEstimator
from seqrisk.judge.formula import Formula
from seqrisk.judge.panel import Panel
from seqrisk.judge.shift import Profile
from seqrisk.judge.signals import Calibration, Facts, OnDev


class _Stored(Struct):
    tags: tuple[str, ...]
    unlabelled_tags: tuple[str, ...]
    panel: Mapping[str, Any]
    facts: Facts
    pool_weights: tuple[float, ...]
    profile: Mapping[str, int] | None  # All its counts but `classes`, which is an array.
    dev: OnDev | None
    formula: Formula
    caveats: list[Caveat]


def to_archive(estimator: JudgeEstimator) -> Archive:
    """Return all but what it has read of the new text; `for_text` reads the next one."""
    panel, known = estimator.judge.to_archive(), estimator.calibration
    arrays, counts = {**panel.arrays, "clear": known.clear}, None
    if known.profile is not None:
        counts = {field.name: getattr(known.profile, field.name) for field in fields(Profile)}
        arrays["profile.classes"] = counts.pop("classes")
    stored = _Stored(
        estimator.tags,
        estimator.unlabelled_tags,
        panel.header,
        known.facts,
        known.weights,
        counts,
        known.dev,
        estimator.formula,
        list(estimator.caveats),
    )
    return Archive({"kind": "judge", **plain(stored)}, arrays)


def from_archive(archive: Archive, conventions: Conventions) -> JudgeEstimator:
    stored, arrays = archive.header_as(_Stored), archive.arrays
    judge = Panel.from_archive(Archive(stored.panel, arrays))
    profile = Profile(arrays["profile.classes"], **stored.profile) if stored.profile else None
    clear = arrays["clear"].reshape(2, len(judge.tags))
    known = Calibration(stored.facts, stored.pool_weights, profile, clear, stored.dev)
    tags = stored.tags, stored.unlabelled_tags
    return JudgeEstimator(judge, *tags, conventions, known, stored.formula, stored.caveats)
