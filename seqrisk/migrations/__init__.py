"""Bring what an earlier release stored up to date. No other package knows of old versions.

Each step takes an archive of one version and returns one of the next.
"""

from collections.abc import Callable

from seqrisk._base.archive import Archive
from seqrisk.migrations import estimators

_STEPS: dict[tuple[str, int], Callable[[Archive], Archive]] = {
    ("seqrisk model", 1): lambda archive: archive,  # Version 2 only added kinds of model.
    ("seqrisk model", 2): lambda old: Archive(old.header, estimators.with_head_context(old.arrays)),
    ("seqrisk-estimator", 1): estimators.version_1_to_2,
    ("seqrisk-estimator", 2): estimators.version_2_to_3,
}


def upgrade(archive: Archive) -> Archive:
    """Return the archive in the current version of its format."""
    format, version = archive.header["format"], archive.header["version"]
    if (format, version) not in _STEPS:
        return archive
    newer = _STEPS[format, version](archive)
    return upgrade(Archive({**newer.header, "version": version + 1}, newer.arrays))
