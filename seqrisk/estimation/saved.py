"""Keep a fitted estimator in a file, to run on later text without the labelled data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, runtime_checkable

import numpy as np

from seqrisk._base.archive import Archive, reading_archive, write_archive
from seqrisk._base.errors import InputError
from seqrisk._base.naming import option
from seqrisk._base.plain import plain
from seqrisk._base.types import FilePath, Floats
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.estimation import judge
from seqrisk.estimation.baselines import Confidence, DevScore
from seqrisk.estimation.fitted import Fitted, fit
from seqrisk.estimation.method import Estimator, Evidence
from seqrisk.estimation.options import Inputs
from seqrisk.estimation.sampling import SentenceSums
from seqrisk.estimation.tensor import PosteriorEstimator, TensorEstimator
from seqrisk.estimation.tensor.states import States
from seqrisk.taggers.adapters.function import FunctionTagger
from seqrisk.taggers.protocol import Tagger

FORMAT, VERSION = "seqrisk-estimator", 2
# A model's fingerprint cannot cover a feature function, so its scores for these are kept too.
_PROBE = [
    ["In", "2019", ",", "the", "well-known", "U.S.", "teams", "were", "visiting", "London", "."],
    ["NATO", "said", "it", "quickly", "opened", "3.5", "of", "McKay", "'s", "cafés", "!"],
    ["I"],
]


@runtime_checkable
class _OpenEnded(Protocol):
    """A tagger that knows only the tags that it gave on this text."""

    def over_tags(self, tags: Sequence[str]) -> Tagger: ...


def save(path: FilePath, fitted: Fitted, inputs: Inputs) -> None:
    kind, state = _pack(fitted.estimator)
    tagger, conventions = inputs.original, inputs.conventions
    header = {
        "format": FORMAT,
        "version": VERSION,
        "kind": kind,
        "tagger": tagger.fingerprint,
        "tags": tagger.tags,
        "tag_map": conventions.tag_map,
        "ignore_tags": sorted(conventions.ignore),
        "match": conventions.match,
        "seed": fitted.seed,
        "states": inputs.options.get("states"),
        "reason": fitted.reason,
        "dev": fitted.dev,
        "state": state.header,
    }
    write_archive(path, Archive(plain(header), {**state.arrays, "probe": _probe(tagger)}))


@dataclass(frozen=True, slots=True, eq=False)
class Saved:
    """An opened estimator file."""

    path: FilePath
    estimator: Estimator[Any] | None  # None for the tensor method, which keeps nothing.
    fingerprint: str
    probe: Floats
    tags: tuple[str, ...]  # The tagger's own, before any tag map.
    conventions: Conventions
    seed: int
    reason: str
    dev: Mapping[str, float]
    states: States | None

    @classmethod
    def open(cls, path: FilePath) -> "Saved":
        with reading_archive(path, FORMAT, VERSION) as archive:
            header = archive.header
            tags, ignored = tuple(header["tags"]), frozenset(header["ignore_tags"])
            conventions = Conventions(header["tag_map"], ignored, header["match"])
            arrays = dict(archive.arrays)
            probe, state = arrays.pop("probe"), Archive(header["state"], arrays)
            estimator = _unpack(header["kind"], state, conventions.map_tagset(tags)[0], conventions)
            dev = {name: float(value) for name, value in header["dev"].items()}
            seed, reason = int(header["seed"]), str(header["reason"])
            states = header.get("states")
            states = states if states in (None, "auto") else int(states)
            return cls(
                path,
                estimator,
                header["tagger"],
                probe,
                tags,
                conventions,
                seed,
                reason,
                dev,
                states,
            )

    def inputs(self, given: Inputs) -> Inputs:
        """Return the caller's tagger under the saved conventions, having checked that it fits."""
        for name in ("train", "dev", "encoder", "states"):
            if given.options.get(name) is not None:
                raise InputError(f"{self.path} is already fitted; leave out {option(name)}.")
        own, seed = self.conventions, given.options.get("seed", 0)
        if given.conventions not in (Conventions(), own) or seed not in (0, self.seed):
            raise InputError(
                f"{self.path} was saved with another tag map, ignored tags, matching or seed. "
                "Leave them out, and the saved ones apply."
            )
        options = given.options | {"tag_map": own.tag_map, "ignore_tags": own.ignore}
        options |= {"match": own.match, "seed": self.seed, "tags": None}
        options["features"] = options.get("features") if options.get("judges") else None
        return Inputs(self._matching(given.original), options)

    def _matching(self, tagger: Tagger) -> Tagger:
        if isinstance(tagger, _OpenEnded):
            tagger = tagger.over_tags(self.tags)
        if (tagger.fingerprint, tuple(tagger.tags)) != (self.fingerprint, self.tags):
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
        estimator = self.estimator or fit(replace(evidence, states=self.states), "tensor").estimator
        if isinstance(estimator, judge.JudgeEstimator):
            estimator = replace(estimator, judge=estimator.judge.joined_by(evidence.judges))
            estimator = estimator.for_text(evidence.text, self.seed)
        return Fitted(estimator, self.reason, self.dev, self.seed)


def _probe(tagger: Tagger) -> Floats:
    if isinstance(tagger, FunctionTagger):  # It has no chain, and its calls may cost money.
        return np.zeros(0)
    try:
        chain = tagger.run(Corpus.from_sentences(_PROBE)).chain
    except InputError:  # It reads something else than words.
        chain = None
    return np.zeros(0) if chain is None else chain.unary


def _same_scores(now: Floats, saved: Floats) -> bool:
    return not (now.size and saved.size) or np.allclose(now, saved, atol=1e-3)


def _pack(estimator: Estimator[Any]) -> tuple[str, Archive]:
    if isinstance(estimator, DevScore):
        sums = estimator.sums
        header = {"names": estimator.names, "sentences": sums.sentences, "tokens": sums.tokens}
        return "dev", Archive(header, {"total": sums.total, "square": sums.square})
    if isinstance(estimator, Confidence):
        header = {
            "sharpness": estimator.inverse_temperature,
            "thresholds": estimator.thresholds,
            "entity_scale": estimator.entity_scale,
            "dev_variance": estimator.dev_variance,
        }
        return "confidence", Archive(header, {})
    if isinstance(estimator, judge.JudgeEstimator):
        return "judge", judge.to_archive(estimator)
    if isinstance(estimator, TensorEstimator | PosteriorEstimator):
        return "tensor", Archive({}, {})
    raise TypeError(f"a {type(estimator).__name__} cannot be saved")


def _unpack(
    kind: str, state: Archive, tags: tuple[str, ...], conventions: Conventions
) -> Estimator[Any] | None:
    header = state.header
    if kind == "dev":
        total, square = state.arrays["total"].reshape(8), state.arrays["square"].reshape(8, 8)
        sums = SentenceSums(int(header["sentences"]), int(header["tokens"]), total, square)
        return DevScore(tuple(header["names"]), sums)
    if kind == "confidence":
        thresholds = header["thresholds"] and tuple(header["thresholds"])
        scale, variance = float(header["entity_scale"]), header["dev_variance"]
        return Confidence(
            tags, conventions, float(header["sharpness"]), thresholds, scale, variance
        )
    if kind == "judge":
        return judge.from_archive(state, conventions)
    if kind != "tensor":
        raise InputError(f"it holds the unknown method {kind!r}; upgrade seqrisk.")
    return None
