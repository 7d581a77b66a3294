"""How another library's model was adapted, as an entry in that library's own metadata."""

from collections.abc import Mapping
from typing import Any

from seqrisk._base.errors import InputError

KEY, VERSION = "seqrisk_lineage", 1


def entry(lineage: Mapping[str, Any]) -> dict[str, Any]:
    return {"version": VERSION, **lineage}


def from_entry(stored: Any) -> dict[str, Any]:
    """Take what `entry` returned, or None for a model that was never adapted."""
    if stored is None:
        return {}
    if not isinstance(stored, Mapping) or stored.get("version") != VERSION:
        raise InputError(f"the model's {KEY} is damaged or from a later release; upgrade seqrisk.")
    return {key: value for key, value in stored.items() if key != "version"}
