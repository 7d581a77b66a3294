"""Saved estimators. Only the judge's part has ever changed."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, cast

import numpy as np

from seqrisk._base.archive import Archive
from seqrisk._base.types import Floats

_WINDOW_ARRAYS = {  # Where version 1 named each of the window tagger's arrays.
    "lexicon.keys": ("lexicon", "tally", "keys"),
    "lexicon.counts": ("lexicon", "tally", "rows"),
    "classes.words": ("landmarks", "words"),
    "classes.shapes": ("landmarks", "shapes"),
    "directions": ("directions",),
    "contexts.keys": ("usage", "contexts", "keys"),
    "contexts.totals": ("usage", "totals", "rows"),
    "contexts.data": ("usage", "contexts", "rows", "csr", 0),
    "contexts.indices": ("usage", "contexts", "rows", "csr", 1),
    "contexts.indptr": ("usage", "contexts", "rows", "csr", 2),
}
_PROFILE = ("sentences", "tokens", "unknown", "words", "familiar", "capitalised", "glued")
_SAVE_AGAIN = {
    "code": "old-estimator",
    "message": "This estimator was saved by seqrisk 0.1, without what the judge expected on dev, "
    "so dev no longer calibrates it. Save it again.",
    "trust": "caution",
}


def version_1_to_2(archive: Archive) -> Archive:
    """Make a panel of the judge's one member. It is left uncalibrated, as if there were no dev."""
    if archive.header["kind"] != "judge":
        return archive
    saved = archive.header["state"]["judge"]
    old, calibration = saved["old"], saved["calibration"]
    tags = [*saved["tags"], *saved["extra_tags"]]
    had_dev, is_peer = old["tier"] not in ("train", "none"), calibration["authority"] > 0.5
    member = _window_tagger(saved["judge"], tags, archive, calibration["judge_sharpness"])
    arrays = {f"member0.{name}": array for name, array in member.arrays.items()}
    arrays |= {
        "probe": archive.arrays["probe"],
        "clear": _clear_cases(tags, old["metrics"] if had_dev and not is_peer else {}),
    }
    if (profile := old["profile"]) is not None:
        arrays["profile.classes"] = archive.arrays[profile["classes"]]
        profile = {key: profile[key] for key in _PROFILE} | {"foreign": 0}
    state = {
        "tags": saved["tags"],
        "unlabelled_tags": saved["unlabelled_tags"],
        "panel": {
            "tags": tags,
            "members": [{"kind": "window", "weight": 1, "state": member.header}],
        },
        "setting": "no labels" if old["tier"] == "none" else "no dev",
        "pool_weights": [0.5, 0.5],
        "profile": profile,
        "score": {},
        "variances": {},
        "counted": None,
        "expected": None,
        "caveats": [*saved["caveats"], *[_SAVE_AGAIN] * had_dev],
    }
    return Archive({**archive.header, "state": state}, arrays)


def _clear_cases(tags: Sequence[str], score: Mapping[str, float]) -> Floats:
    """Those of dev were not counted, but they are no harder than all its cases."""
    right = [
        score.get("accuracy" if t == "O" else "recall", score.get("accuracy", 1)) for t in tags
    ]
    return np.array([np.ones(len(tags)), 1 - np.array(right)])


def _window_tagger(
    saved: Mapping[str, Any], tags: Sequence[str], archive: Archive, inverse_temperature: float
) -> Archive:
    """Put the networks' tags in the lexicon's order, and fold the temperature into their weights.

    An encoder's vectors were centred inputs, so dropping their rows sets each to its mean.
    """
    arrays = {
        name: archive.arrays[reduce(lambda node, key: node[key], path, cast(Any, saved))]
        for name, path in _WINDOW_ARRAYS.items()
    }
    learned = list(tags) if saved["blind"] else sorted(tags)
    order = [tags.index(tag) for tag in learned]
    encoded = len(archive.arrays[saved["encoding"]["mean"]]) if saved["encoding"] else 0
    for n, network in enumerate(saved["networks"]):
        layers = {part: archive.arrays[name] for part, name in network.items()}
        layers["hidden"] = layers["hidden"][: len(layers["hidden"]) - encoded]
        layers["transition"] = layers["transition"][order]
        for part in ("output", "bias", "transition"):
            layers[part] = inverse_temperature * layers[part][..., order]
        arrays |= {f"network{n}.{part}": layer for part, layer in layers.items()}
    header = {"tags": learned, "networks": len(saved["networks"]), "word_dropout": saved["blind"]}
    return Archive(header, arrays)
