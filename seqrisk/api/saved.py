"""Keep a fitted estimator in a file, to run on later text without the labelled data."""

from collections.abc import Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Literal, cast

import numpy as np
from msgspec import Struct

from seqrisk._base.archive import Archive, reading_archive, write_archive
from seqrisk._base.display import plain
from seqrisk._base.errors import InputError, option
from seqrisk._base.types import FilePath, Floats
from seqrisk.api.inputs import Options, conventions_of, given
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.estimation.method import Estimator, Evidence, Fitted
from seqrisk.methods import STORED, fit
from seqrisk.migrations import upgrade
from seqrisk.taggers.mapped import unmapped
from seqrisk.taggers.protocol import Tagger

FORMAT, VERSION = "seqrisk-estimator", 3
# A model's fingerprint cannot cover a feature function, so its scores for these are kept too.
_PROBE = [
    ["In", "2019", ",", "the", "well-known", "U.S.", "teams", "were", "visiting", "London", "."],
    ["NATO", "said", "it", "quickly", "opened", "3.5", "of", "McKay", "'s", "cafés", "!"],
    ["I"],
]


class Header(Struct, kw_only=True):
    format: str = FORMAT
    version: int = VERSION
    kind: str  # A key of `methods.STORED`.
    tagger: str  # Its fingerprint.
    tags: tuple[str, ...]  # The tagger's own, before any tag map.
    tag_map: Mapping[str, str]
    ignore_tags: list[str]
    match: str
    seed: int
    states: int | Literal["auto"] | None = None
    reason: str
    dev: Mapping[str, float]
    state: Mapping[str, Any]  # The estimator's own header.

    @property
    def conventions(self) -> Conventions:
        return Conventions(self.tag_map, frozenset(self.ignore_tags), cast(Any, self.match))


def save(path: FilePath, fitted: Fitted, evidence: Evidence) -> None:
    write_archive(path, to_archive(fitted, evidence))


def to_archive(fitted: Fitted, evidence: Evidence) -> Archive:
    archive, tagger = fitted.estimator.to_archive(), unmapped(evidence.tagger)
    state, conventions = dict(archive.header), evidence.conventions
    header = Header(
        kind=state.pop("kind"),
        tagger=tagger.fingerprint,
        tags=tagger.tags,
        tag_map=conventions.tag_map,
        ignore_tags=sorted(conventions.ignore),
        match=conventions.match,
        seed=evidence.seed,
        states=evidence.states,
        reason=fitted.reason,
        dev=fitted.dev,
        state=state,
    )
    return Archive(plain(header), {**archive.arrays, "probe": _probe(tagger)})


@dataclass(frozen=True, slots=True, eq=False)
class Saved:
    """An opened estimator file."""

    path: FilePath
    header: Header
    probe: Floats
    estimator: Estimator[Any] | None  # None for a method that is fitted anew on each text.

    @classmethod
    def open(cls, path: FilePath) -> "Saved":
        with reading_archive(path, FORMAT, VERSION) as stored:
            return cls.from_archive(stored, path)

    @classmethod
    def from_archive(cls, stored: Archive, path: FilePath) -> "Saved":
        """Open an estimator of any version, which may be part of the file at `path`."""
        archive = upgrade(stored)
        header, estimator = archive.header_as(Header), None
        if header.kind not in STORED:
            raise InputError(f"it holds the unknown method {header.kind!r}; upgrade seqrisk.")
        if kind := STORED[header.kind]:
            tags, _ = header.conventions.map_tagset(header.tags)
            state = Archive(header.state, archive.arrays)
            estimator = resolve_name(kind).from_archive(state, tags, header.conventions)
        return cls(path, header, archive.arrays["probe"], estimator)

    def options(self, options: Options) -> Options:
        """Return the caller's options with the saved conventions, refusing any that conflict."""
        for name in given(options, "train", "dev", "encoder", "states"):
            raise InputError(f"{self.path} is already fitted; leave out {option(name)}.")
        own, seed = self.header.conventions, self.header.seed
        is_other_seed = options.get("seed", 0) not in (0, seed)
        if conventions_of(options) not in (Conventions(), own) or is_other_seed:
            raise InputError(
                f"{self.path} was saved with another tag map, ignored tags, matching or seed. "
                "Leave them out, and the saved ones apply."
            )
        options = options | {"tag_map": own.tag_map, "ignore_tags": own.ignore, "match": own.match}
        return options | {"seed": seed, "states": self.header.states}

    def matching(self, tagger: Tagger) -> Tagger:
        """Return the tagger with the saved tags, having checked that it is the saved one."""
        tagger = tagger.over_tags(self.header.tags)
        if tuple(tagger.tags) != self.header.tags or not tagger.has_fingerprint(self.header.tagger):
            cause = "another tagger, or the tagger has changed since"
        elif not _same_scores(_probe(tagger), self.probe):
            cause = "this tagger with another feature function"
        else:
            return tagger
        raise InputError(
            f"{self.path} was saved for {cause}. Save a new estimator with {option('train')}, "
            f"{option('dev')} and {option('save_estimator')}."
        )

    def fitted(self, evidence: Evidence) -> Fitted:
        """Return the estimator, ready for this text."""
        if self.estimator is None:
            estimator = fit(evidence, self.header.kind).estimator
        else:
            estimator = self.estimator.for_text(evidence)
        return Fitted(estimator, self.header.reason, self.header.dev)


def _probe(tagger: Tagger) -> Floats:
    if tagger.is_costly:
        return np.zeros(0)
    try:
        chain = tagger.run(Corpus.from_sentences(_PROBE)).chain
    except InputError:  # It reads something else than words.
        chain = None
    return np.zeros(0) if chain is None else chain.unary


def _same_scores(now: Floats, saved: Floats) -> bool:
    return not (now.size and saved.size) or np.allclose(now, saved, atol=1e-3)
