"""When the judge's estimate deserves less trust, and why. docs/trust.md lists the limits."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from seqrisk._base.types import Bools, Floats
from seqrisk.chain.inference import MANY_TAGS
from seqrisk.corpus.schemes import entity_tags, is_entity_tagset, roles
from seqrisk.estimation.result import Caveat, Metric
from seqrisk.judge.members import Labelled

OF_THE_ESTIMATE = ("large-shift",)  # The codes that depend on the corrections.
_FEW_LABELS = 1000  # Tokens.
_FEW_ENTITIES, _RARE_ENTITIES = 30, 0.15  # The second against the labelled text's rate.
_LARGE_FALL = {"accuracy": 0.12, "f1": 0.3}
_LOW = {"accuracy": 0.82, "f1": 0.4}  # Without dev.
_MISMATCH, _GRAVE_MISMATCH = 0.02, 0.2  # Shares of the tags other than O.
_NEAR_PERFECT, _TELLING_ERRORS = 0.02, 20

_NO_TRAIN = Caveat(
    "no-train",
    "The judge had only the dev text to learn from. Training text, such as the tagger's own, "
    "makes the estimate more accurate.",
    "ok",
)
_NO_DEV = Caveat(
    "no-dev",
    "Nothing calibrates the estimate for this tagger. Give a dev text: labelled text that it was "
    "not trained on.",
)
_NO_LABELS = Caveat(
    "no-labels",
    "Without labelled text, only the tagger's doubts and inconsistencies can be seen, and the "
    "estimate can be far too high. Give labelled old text as training and dev text.",
)
_SECOND_OPINION = Caveat(
    "no-labels",
    "Without labelled text, mistakes that the tagger shares with its judges go unseen, and theirs "
    "count against it. Give labelled old text as training and dev text.",
)
NOTHING_RIGHT = Caveat(
    "no-dev",
    "The tagger gets next to nothing right on the dev text, which therefore cannot calibrate the "
    "estimate. Check that both use the same tags, or give more dev text.",
)
WEAK_JUDGE = Caveat(
    "weak-judge",
    "On the dev text the judge is clearly weaker than the tagger, and so finds few of its errors. "
    "Add --encoder auto for a stronger one.",
    "ok",
)
_LARGE_TAG_SET = Caveat(
    "many-tags",
    "The corrections were fitted on small tag sets. With so many tags, the new text has some that "
    "the labelled text lacks, and the estimate can be several points too high; label a sample.",
)
TAGS_ONLY = Caveat(
    "tags-only",
    "With neither training text nor the tagger's probabilities, its mistakes are hard to tell "
    "from the judge's. Give either.",
)


def evidence_caveats(labelled: Labelled, has_judges: bool) -> Iterator[Caveat]:
    """Yield the caveats that hold whatever the new text."""
    if labelled.dev is None and labelled.train is None:
        yield _SECOND_OPINION if has_judges else _NO_LABELS
    elif labelled.dev is None:
        yield _NO_DEV
    elif labelled.train is None:
        yield _NO_TRAIN
    if len(labelled.tags) > MANY_TAGS:
        yield _LARGE_TAG_SET
    if labelled.overlap:
        yield Caveat(
            "dev-in-train",
            f"{labelled.overlap:.0%} of the dev text also occurs in the training text. The judge "
            "left it out, but it flatters the dev score.",
            "ok",
        )
    for code, name, text in ("train", "training", labelled.train), ("dev", "dev", labelled.dev):
        if text is not None and text.n_tokens < _FEW_LABELS:
            message = f"The {name} text has only {text.n_tokens:,} tokens; give several thousand."
            yield Caveat(f"small-{code}", message)


class Seen(NamedTuple):
    caveat: Caveat
    surely: bool


def dev_seen(
    errors: float, rival: float, trials: float, has_train: bool, is_chain: bool
) -> Seen | None:
    """Tell whether the tagger does too well on dev not to have been trained on it.

    Args:
        errors: its share of errors there; `rival` is the judge's, and `trials` their denominator.
        is_chain: whether it is a CRF or HMM, which the judge outdoes on the same training text.
    """
    suspect = errors < rival / (2 if has_train and is_chain else 4)
    surely = errors < min(rival / 4, _NEAR_PERFECT) or (has_train and errors < rival / 8)
    if rival * trials < _TELLING_ERRORS or not suspect:
        return None
    verdict = (
        "It seems to have been trained on that text, which was therefore set aside."
        if surely
        else "If it was trained on that text, the estimate is too high."
    )
    message = (
        f"The tagger scores {1 - errors:.1%} on the dev text, where the judge scores "
        f"{1 - rival:.1%}. {verdict} Check that the training and dev texts are not swapped."
    )
    return Seen(Caveat("dev-seen", message), surely)


def estimate_caveats(metrics: Mapping[str, Metric], dev: Mapping[str, float]) -> Iterator[Caveat]:
    """Yield those of `OF_THE_ESTIMATE` that hold."""
    name = "f1" if "f1" in metrics else "accuracy"
    value = metrics[name].value
    if name not in dev:
        finding = "is low" if value < _LOW[name] else ""
    else:
        fall = dev[name] - value
        finding = f"is {100 * fall:.0f} points below dev" if fall > _LARGE_FALL[name] else ""
    if finding:
        yield Caveat(
            "large-shift",
            f"The estimate {finding}. The fall is real, but the judge is far from home too and "
            "may misjudge its size; label a sample to confirm it.",
        )


@dataclass(frozen=True, slots=True, eq=False)
class TagSets:
    """The tagger's tags and the labelled text's, taken together."""

    tags: Sequence[str]
    entity: Bools  # (K,) which are inside an entity
    counted: Bools  # (K,) all but the O of entity tags
    unshared: Bools  # (K,) those that only one side has
    usual_share: float  # Of the labelled tokens, those in entities.

    @classmethod
    def of(cls, tags: Sequence[str], unshared: Collection[str], usual_share: float) -> "TagSets":
        counted = np.array([tag != "O" for tag in tags]) | (not is_entity_tagset(tags))
        entity, lacking = roles(entity_tags(tags)).type[:-1] >= 0, np.isin(tags, list(unshared))
        return cls(tags, entity, counted, lacking & counted, usual_share)

    def few_entities(self, predicted: Floats, entities: int) -> Iterator[Caveat]:
        """Warn if F1 rests on little, given (K,) how often each tag was predicted."""
        if not is_entity_tagset(self.tags):
            return
        share = predicted @ self.entity / predicted.sum()
        if share < _RARE_ENTITIES * self.usual_share:
            yield Caveat(
                "few-entities",
                f"The tagger put {share:.1%} of the tokens into entities, against "
                f"{self.usual_share:.1%} in the labelled text. Where there are hardly any, most "
                "that are found are false, and F1 can be far lower than this; label a sample.",
            )
        elif entities < _FEW_ENTITIES:
            message = f"The tagger found only {entities:.0f} entities; measure more text."
            yield Caveat("few-entities", message)

    def differences(self, uses: Floats) -> Iterator[Caveat]:
        """Warn if much rests on unshared tags, given (K,) how often each is predicted or true."""
        share = 2 * float(uses @ self.unshared) / max(float(uses @ self.counted), 1)
        if share > _MISMATCH:
            order = np.argsort(-uses, kind="stable")
            worst = " ".join(self.tags[k] for k in order[self.unshared[order]][:8])
            yield Caveat(
                "tags-differ",
                f"The tagger and the labelled text do not share the tags {worst}, so these "
                "count as errors. Map or ignore them if that is a difference of convention.",
                "unreliable" if share > _GRAVE_MISMATCH else "caution",
            )
