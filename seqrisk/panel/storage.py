"""A panel as JSON values and named arrays. The keys written here are the format."""

from collections.abc import Mapping
from typing import Any

from seqrisk._base.archive import Archive
from seqrisk._base.errors import InputError
from seqrisk.panel.external import External
from seqrisk.panel.panel import Panel
from seqrisk.taggers.encoder.model import EncoderTagger
from seqrisk.taggers.protocol import Tagger
from seqrisk.taggers.window import WindowTagger
from seqrisk.taggers.window import storage as window


def to_archive(panel: Panel) -> Archive:
    members = []
    arrays: dict[str, Any] = {}
    for n, (member, weight) in enumerate(zip(panel.members, panel.weights, strict=True)):
        kind, part = _packed(member)
        members.append({"kind": kind, "weight": weight, "state": part.header})
        arrays |= {f"member{n}.{name}": array for name, array in part.arrays.items()}
    return Archive({"tags": panel.tags, "members": members}, arrays)


def from_archive(archive: Archive) -> Panel:
    """External members come back without their taggers, which `Panel.joined_by` supplies."""
    tags, stored = tuple(map(str, archive.header["tags"])), archive.header["members"]
    members = [
        _unpacked(member["kind"], Archive(member["state"], _under(f"member{n}.", archive)), tags)
        for n, member in enumerate(stored)
    ]
    return Panel(tags, members, [float(member["weight"]) for member in stored])


def _packed(member: Tagger) -> tuple[str, Archive]:
    if isinstance(member, WindowTagger):
        return "window", window.to_archive(member)
    if isinstance(member, EncoderTagger):
        return "encoder", member.to_archive()
    if isinstance(member, External):
        return "external", Archive({"name": member.name, "fingerprint": member.fingerprint}, {})
    raise TypeError(f"a {type(member).__name__} cannot be saved in a panel")


def _unpacked(kind: str, state: Archive, tags: tuple[str, ...]) -> Tagger:
    if kind == "window":
        return window.from_archive(state)
    if kind == "encoder":
        return EncoderTagger.from_archive(state)
    if kind == "external":
        return External(tags, str(state.header["name"]), str(state.header["fingerprint"]))
    raise InputError(f"its panel has a member of the unknown kind {kind!r}; upgrade seqrisk.")


def _under(prefix: str, archive: Archive) -> Mapping[str, Any]:
    arrays = archive.arrays.items()
    return {name.removeprefix(prefix): array for name, array in arrays if name.startswith(prefix)}
