"""A fitted judge as JSON values and named arrays. The keys written here are the format."""

from collections.abc import Mapping
from typing import Any, get_args

from seqrisk._base.archive import Archive
from seqrisk._base.display import plain
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.metrics import Counts
from seqrisk.estimation.result import Caveat
from seqrisk.judge.estimator import JudgeEstimator
from seqrisk.judge.formula import Calibration, Expectation, Setting
from seqrisk.judge.panel import Panel
from seqrisk.judge.shift import Profile
from seqrisk.judge.statistics import MODELS

_COUNTS = ("tokens", "correct", "predicted", "right", "gold", "found")
_PROFILE = (
    "sentences",
    "tokens",
    "unknown",
    "words",
    "familiar",
    "capitalised",
    "glued",
    "foreign",
)
_LOSSES = ("judge_loss", "pool_loss")


def to_archive(estimator: JudgeEstimator) -> Archive:
    """Return all but what it has read of the new text; `for_text` reads the next one."""
    panel, known = estimator.judge.to_archive(), estimator.calibration
    header = {
        "kind": "judge",
        "tags": estimator.tags,
        "unlabelled_tags": estimator.unlabelled_tags,
        "panel": panel.header,
        "setting": known.setting,
        "pool_weights": known.weights,
        "profile": known.profile and _picked(known.profile, _PROFILE),
        "score": known.score,
        "variances": known.variances,
        "counted": known.counted and _picked(known.counted, _COUNTS),
        "expected": known.expected and _expectation_to_dict(known.expected),
        "caveats": [_picked(caveat, ("code", "message", "trust")) for caveat in estimator.caveats],
    }
    arrays = {**panel.arrays, "clear": known.clear}
    if known.profile is not None:
        arrays["profile.classes"] = known.profile.classes
    return Archive(plain(header), arrays)


def from_archive(archive: Archive, conventions: Conventions) -> JudgeEstimator:
    header, arrays = archive.header, archive.arrays
    tags, profile, counted = tuple(header["tags"]), header["profile"], header["counted"]
    of_judge, of_tagger = header["pool_weights"]
    judge = Panel.from_archive(Archive(header["panel"], arrays))
    settings = get_args(Setting)
    calibration = Calibration(
        settings[settings.index(header["setting"])],
        (float(of_judge), float(of_tagger)),
        profile and Profile(arrays["profile.classes"], *(int(profile[key]) for key in _PROFILE)),
        arrays["clear"].reshape(2, len(judge.tags)),
        judge.encoder is not None,
        {name: float(value) for name, value in header["score"].items()},
        {name: float(value) for name, value in header["variances"].items()},
        counted and _counts(counted),
        header["expected"] and _expectation(header["expected"]),
    )
    caveats = [Caveat(c["code"], c["message"], c["trust"]) for c in header["caveats"]]
    unlabelled = tuple(header["unlabelled_tags"])
    return JudgeEstimator(judge, tags, unlabelled, conventions, calibration, caveats)


def _picked(value: object, keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: getattr(value, key) for key in keys}


def _counts(stored: Mapping[str, Any]) -> Counts:
    return Counts(*(float(stored[key]) for key in _COUNTS))


def _expectation_to_dict(expected: Expectation) -> dict[str, Any]:
    models = {name: _picked(getattr(expected, name), _COUNTS) for name in MODELS}
    return models | _picked(expected, (*_LOSSES, "tokens"))


def _expectation(stored: Mapping[str, Any]) -> Expectation:
    judge, pool, tagger = (_counts(stored[name]) for name in MODELS)
    of_judge, of_pool = (float("nan" if stored[key] is None else stored[key]) for key in _LOSSES)
    return Expectation(judge, pool, tagger, of_judge, of_pool, int(stored["tokens"]))
