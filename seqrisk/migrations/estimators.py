"""Saved estimators. Only the judge's part has ever changed."""

import json
from collections.abc import Mapping, Sequence
from functools import reduce
from importlib.resources import files
from typing import Any, cast

import numpy as np

from seqrisk._base.archive import Archive
from seqrisk._base.types import Floats
from seqrisk.corpus.schemes import is_entity_tagset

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
# The benchmark's median for the taggers of each setting of version 2.
INDEPENDENCE = {"peer": 0.2, "student": 0.2, "stronger": 0.5, "pretrained": 0.7, "bare": 0.7}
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
        "learned": had_dev and is_peer,  # Version 2 had no such key, but the next step reads it.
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


def version_2_to_3(archive: Archive) -> Archive:
    """Replace the name of a setting by what it says of the tagger, and add the formula.

    Most rates were not counted on dev, so that formula is one that was fitted without them.
    """
    if archive.header["kind"] != "judge":
        return archive
    old, arrays = archive.header["state"], with_head_context(archive.arrays)
    kinds, dev = {member["kind"] for member in old["panel"]["members"]}, None
    codes = {caveat["code"] for caveat in old["caveats"]}
    if expected := old["expected"]:
        losses = (expected[key] for key in ("judge_loss", "pool_loss"))
        dev = {
            "score": old["score"],
            "variances": old["variances"],
            "counted": _counts(old["counted"]),
            "expected": [_counts(expected[model]) for model in ("judge", "pool", "tagger")],
            "losses": [loss / expected["tokens"] for loss in losses if loss is not None],
            "rates": {"clear": arrays["clear"].reshape(2, -1).sum(axis=1).tolist()},
            "independence": INDEPENDENCE[old["setting"]],
        }
    facts = {
        "train": not codes & {"no-train", "no-labels"},
        "encoder": "encoder" in kinds,
        "judges": "external" in kinds,
        "learned": old.get("learned", False),
        "student": old["setting"] == "student",
    }
    formulas = json.loads(files("seqrisk").joinpath("judge", "formula.json").read_bytes())
    task = "entities" if is_entity_tagset(old["tags"]) else "tags"
    kept = ("tags", "unlabelled_tags", "panel", "pool_weights", "profile")
    state = {key: old[key] for key in kept} | {
        "facts": facts,
        "dev": dev,
        "formula": formulas[task]["format 2" if dev else "no dev"],
        "caveats": [c for c in old["caveats"] if c["code"] not in ("many-tags", "tags-only")],
    }
    return Archive({**archive.header, "state": state}, arrays)


def with_head_context(arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Give each encoder's head the context layer that it lacks, with weights that add nothing."""
    added: dict[str, Any] = {}
    for name in arrays:
        if name.endswith(".hidden_bias"):
            member, units = name.removesuffix("hidden_bias"), len(arrays[name])
            added[f"{member}context"] = np.zeros((3 * units, units), np.float32)
            added[f"{member}context_bias"] = np.zeros(units, np.float32)
    return added | dict(arrays)


def _counts(stored: Mapping[str, float]) -> list[float]:
    return [stored[key] for key in ("tokens", "correct", "predicted", "right", "gold", "found")]
