"""Estimators of format version 1, which lack what the judge expected on dev.

In its place they hold thresholds that were exact on dev for a mixture of judge and tagger, so these
still give the estimate. Checks, tables and intervals are those of any estimator.
"""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np

from seqrisk._base.archive import Archive
from seqrisk._base.types import Floats
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.metrics import Counts
from seqrisk.estimation.judge.calibration import Calibration, Setting
from seqrisk.estimation.judge.estimate import Estimate
from seqrisk.estimation.judge.estimator import JudgeEstimator
from seqrisk.estimation.judge.examination import Examination
from seqrisk.estimation.judge.statistics import Totals
from seqrisk.estimation.losses import tempered
from seqrisk.estimation.result import Caveat
from seqrisk.estimation.shift import Profile
from seqrisk.panel.confidences import Confidences
from seqrisk.panel.panel import Panel
from seqrisk.taggers.protocol import Tagging, is_bare
from seqrisk.taggers.window import WindowTagger, storage

_FAR = 0.08  # The distance at which the entity threshold no longer holds.
_PROFILE = ("sentences", "tokens", "unknown", "words", "familiar", "capitalised", "glued")
_SETTINGS: dict[str, Setting] = {"train": "no dev", "none": "no labels"}


@dataclass(frozen=True, eq=False)
class Estimator(JudgeEstimator):
    archive: Archive
    stored: Mapping[str, float]

    def examine(self, batch: Corpus, tagging: Tagging, judged: Floats) -> Examination:
        """The thresholded counts take the place of the pool's."""
        found, stored = super().examine(batch, tagging, judged), self.stored
        judge = own = found.judge
        if not is_bare(tagging):
            own = Confidences.own(tempered(tagging, stored["tagger_sharpness"]), judge.output)
        shares = np.array([stored["share"], 1 - stored["share"]])
        tokens = shares @ [judge.tokens, own.tokens] >= stored["token_threshold"]
        right = shares @ [judge.entities, own.entities] >= stored["entity_threshold"]
        starts = [judge.starts, (judge if tagging.probabilities is None else own).starts]
        gold = stored["entity_count"] * np.tensordot(shares, starts, 1)
        return replace(found, pool=Confidences(judge.output, 1.0 * tokens, 1.0 * right, gold))

    def estimate(self, totals: Totals, broken: Caveat | None) -> Estimate:
        if broken:
            return super().estimate(totals, broken)
        new, known, plain = totals.expected, self.calibration, 0.0
        if new.judge.gold:
            remoteness = min(1, known.distance(totals.profile) / _FAR) if known.score else 1
            plain = self.stored["authority"] * remoteness
        both = np.array([astuple(new.judge), astuple(new.pool)], dtype=float)
        counts = Counts(*((plain, 1 - plain) @ both).tolist())
        found = counts.right * self.stored["found"]
        counts = replace(counts, gold=max(counts.gold, found), found=found)
        return Estimate(counts, self.stored["loss_scale"] * new.pool_loss / new.tokens)


def from_archive(archive: Archive, conventions: Conventions) -> Estimator:
    saved = archive.header["judge"]
    old, own = saved["old"], tuple(saved["tags"])
    stored = {k: float(v) for k, v in saved["calibration"].items() if not isinstance(v, dict)}
    stored["loss_scale"] = float(old["loss_scale"])
    tags = own + tuple(saved["extra_tags"])
    member = _window_tagger(saved["judge"], tags, archive, stored["judge_sharpness"])
    profile, has_dev = old["profile"], old["tier"] not in _SETTINGS
    if profile is not None:
        counts = [int(profile[key]) for key in _PROFILE]
        profile = Profile(archive.arrays[profile["classes"]], *[*counts, 0])
    score = {name: float(value) for name, value in old["metrics"].items() if has_dev}
    is_peer = stored["authority"] > 0.5
    calibration = Calibration(
        _SETTINGS.get(old["tier"], "peer" if is_peer else "stronger"),
        (stored["share"], 1 - stored["share"]),
        profile,
        _clear(tags, {} if is_peer else score),
        score=score,
        variances={name: float(value) for name, value in old["variances"].items()},
    )
    caveats = [Caveat(c["code"], c["message"], c["trust"]) for c in saved["caveats"]]
    judge, unlabelled = Panel(tags, [member], [1.0]), tuple(saved["unlabelled_tags"])
    return Estimator(judge, own, unlabelled, conventions, calibration, caveats, archive, stored)


def _clear(tags: tuple[str, ...], score: Mapping[str, float]) -> Any:
    """The clear cases of dev were not counted, but they are no harder than all its cases."""
    right = [
        score.get("accuracy" if t == "O" else "recall", score.get("accuracy", 1)) for t in tags
    ]
    return np.array([np.ones(len(tags)), 1 - np.array(right)])


def _window_tagger(
    saved: Mapping[str, Any], tags: tuple[str, ...], archive: Archive, inverse_temperature: float
) -> WindowTagger:
    """The networks' tags go back to the order of the lexicon's, in which they were learned."""
    contexts, encoding = saved["usage"]["contexts"], saved["encoding"]
    names = {
        "lexicon.keys": saved["lexicon"]["tally"]["keys"],
        "lexicon.counts": saved["lexicon"]["tally"]["rows"],
        "classes.words": saved["landmarks"]["words"],
        "classes.shapes": saved["landmarks"]["shapes"],
        "directions": saved["directions"],
        "contexts.keys": contexts["keys"],
        "contexts.totals": saved["usage"]["totals"]["rows"],
        **({"encoder.mean": encoding["mean"]} if encoding else {}),
    }
    for part, name in zip(("data", "indices", "indptr"), contexts["rows"]["csr"], strict=True):
        names[f"contexts.{part}"] = name
    arrays = {key: archive.arrays[name] for key, name in names.items()}
    learned = tags if saved["blind"] else tuple(sorted(tags))
    order = [tags.index(tag) for tag in learned]
    for n, network in enumerate(saved["networks"]):
        layers = {part: archive.arrays[name] for part, name in network.items()}
        layers["transition"] = layers["transition"][order]
        for part in ("output", "bias", "transition"):
            layers[part] = inverse_temperature * layers[part][..., order]
        arrays |= {f"network{n}.{part}": layer for part, layer in layers.items()}
    header = {"tags": learned, "networks": len(saved["networks"]), "encoder": encoding}
    tagger = storage.from_archive(Archive(header | {"word_dropout": saved["blind"]}, arrays))
    return replace(tagger, fold=str.lower)
