"""When the judge's estimate deserves less trust, and why. docs/trust.md lists the limits."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from seqrisk._base.types import Bools, Floats
from seqrisk.corpus.schemes import entity_tags, is_entity_tagset, roles
from seqrisk.estimation.result import Caveat
from seqrisk.judge.formula import Estimate, unlink
from seqrisk.judge.leakage import Showing
from seqrisk.judge.members import Labelled
from seqrisk.judge.shift import FEW_TOKENS
from seqrisk.judge.signals import Facts

_USUAL_LEVEL = 0.9
_SAYS_NOTHING = {"accuracy": 0.3, "f1": 0.7}  # The width of an interval at that level.
_TELLING_TRIALS = 100
_FEW_LABELS = 1000  # Tokens.
_FEW_ENTITIES, _RARE_ENTITIES = 30, 0.15  # The second against the labelled text's rate.
_LARGE_FALL = {"accuracy": 0.12, "f1": 0.3}
_LOW = {"accuracy": 0.82, "f1": 0.4}  # Without dev.
_MISMATCH, _GRAVE_MISMATCH = 0.02, 0.2  # Shares of the tags other than O.

_NO_TRAIN = Caveat(
    "no-train",
    "One labelled text served both to train the judge and as dev. A second, such as the tagger's "
    "own training text, makes the estimate more accurate.",
    "ok",
)
_NO_DEV = Caveat(
    "no-dev",
    "Nothing calibrates the estimate for this tagger. Give a dev text: labelled text that it was "
    "not trained on.",
)
_TWIN = Caveat(
    "no-dev",
    "The tagger has learned the labelled text, so the estimate was calibrated on a twin, from "
    "which a part was kept. A dev text that is new to the tagger would be safer.",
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
_LABELS_LEARNED = Caveat(
    "labels-learned",
    "This model was adapted with labels that the judge lacks, so the estimate only guesses at "
    "their gain. Add those labelled sentences to the training text.",
)
WEAK_JUDGE = Caveat(
    "weak-judge",
    "On the dev text the judge is clearly weaker than the tagger, and so finds few of its errors. "
    "Add --encoder auto for a stronger one.",
    "ok",
)


def evidence_caveats(labelled: Labelled, facts: Facts) -> Iterator[Caveat]:
    """Yield the caveats that hold whatever the new text."""
    if labelled.dev is None and labelled.train is None:
        yield _SECOND_OPINION if facts.judges else _NO_LABELS
    elif labelled.dev is None:
        yield _TWIN if facts.twin else _NO_DEV
    elif labelled.train is None:
        yield _NO_TRAIN
    if facts.tuned:
        yield _LABELS_LEARNED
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


def nothing_right(trials: float) -> Caveat:
    """On a tiny dev text that means little. On any other, the formula without dev would flatter."""
    return Caveat(
        "no-dev",
        "The tagger gets next to nothing right on the dev text, which therefore cannot calibrate "
        "the estimate. Check that both use the same tags, or give more dev text.",
        "unreliable" if trials >= _TELLING_TRIALS else "caution",
    )


def dev_seen(tagger: Showing, judge: Showing) -> Caveat:
    return Caveat(
        "dev-seen",
        f"The tagger scores {1 - tagger.errors:.1%} on the dev text, where the judge scores "
        f"{1 - judge.errors:.1%}, and does there as on its own training text. That text therefore "
        "counts as training text. Check that the training and dev texts are not swapped.",
    )


def estimate_caveats(estimate: Estimate, headline: str) -> Iterator[Caveat]:
    """Yield the caveats that follow from the estimate and its interval."""
    metric, signals = estimate.interval(headline, _USUAL_LEVEL), estimate.signals
    has_dev = signals.has_dev
    if not (has_dev or any(signals.shared[name] for name in ("probabilities", "runs", "judges"))):
        cause = "Bare tags do not show whether the tagger or the judge is wrong where they differ"
    elif metric.high - metric.low > _SAYS_NOTHING[headline]:
        cause = f"Its interval would be {100 * (metric.high - metric.low):.0f} points wide"
    else:
        cause = ""
    if cause:
        message = f"This evidence cannot tell how good the tagger is. {cause}. {_cure(estimate)}"
        yield Caveat("cannot-know", message, "unreliable")
        return
    finding = "is low" if metric.value < _LOW[headline] else ""
    if has_dev:
        fall = unlink(headline, signals.moves.get(headline, {}).get("start", 0)) - metric.value
        old = "the old text's" if signals.shared["twin"] else "dev"
        finding = f"is {100 * fall:.0f} points below {old}" if fall > _LARGE_FALL[headline] else ""
    if finding:
        yield Caveat(
            "large-shift",
            f"The estimate {finding}. On such text the judge is far from home too, and may "
            "misjudge the tagger; label a sample to be sure.",
        )


def _cure(estimate: Estimate) -> str:
    """Name the smallest step that is likely to give an answer."""
    counts, signals = estimate.counts, estimate.signals
    if counts.tokens < FEW_TOKENS or ("f1" in signals.moves and counts.predicted < _FEW_ENTITIES):
        return "Measure more text together, or label a sample."
    if not signals.has_dev:
        return "Give a dev text: a few thousand labelled tokens that it was not trained on."
    return "Label a sample." if signals.shared["encoder"] else "Add an encoder, or label a sample."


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
