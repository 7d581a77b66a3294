"""When the judge's estimate deserves less trust, and why."""

from collections.abc import Iterator, Sequence

from seqrisk._base.types import Floats
from seqrisk.corpus.metrics import Counts
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.estimation.judge.conclusion import OldDomain
from seqrisk.estimation.judge.labelled import Labelled
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.pupils import pupil_caveats
from seqrisk.estimation.result import Caveat
from seqrisk.taggers.protocol import Tagger

_FEW_LABELS = 1000  # Tokens.
_FEW_ENTITIES = 30
_LARGE_FALL = {"accuracy": 0.12, "f1": 0.3}
_MISMATCH, _GRAVE_MISMATCH = 0.02, 0.2  # Shares of the tags other than O.

_TIERS = {
    "dev": Caveat(
        "no-train",
        "The judge had only the dev text to learn from. More labelled text as --train, such as "
        "the tagger's training text, makes the estimate more accurate.",
        "ok",
    ),
    "train": Caveat(
        "no-dev",
        "Nothing calibrates the estimate for this tagger. Give labelled text that it was not "
        "trained on as --dev.",
    ),
    "none": Caveat(
        "no-labels",
        "Without labelled text, only the tagger's doubts and inconsistencies can be seen, and the "
        "estimate can be far too high. Give labelled old text as --train and --dev.",
    ),
}


def evidence_caveats(evidence: Evidence, labelled: Labelled) -> Iterator[Caveat]:
    """Yield the caveats that hold whatever the new text."""
    if labelled.tier in _TIERS:
        yield _TIERS[labelled.tier]
    output = evidence.dev_tagging if labelled.tier == "dev" else None
    if output is not None and output.probabilities is None and output.spans is None:
        yield Caveat(
            "tags-only",
            "With neither --train nor the tagger's probabilities, its mistakes cannot be told from "
            "the judge's, and a strong tagger looks worse than it is. Give either.",
        )
    if labelled.overlap:
        yield Caveat(
            "dev-in-train",
            f"{labelled.overlap:.0%} of the dev text also occurs in the training text. The judge "
            "left it out, but it flatters the dev score.",
            "ok",
        )
    for name, text in ("train", labelled.train), ("dev", labelled.dev):
        if text is not None and text.n_tokens < _FEW_LABELS:
            message = f"--{name} has only {text.n_tokens:,} tokens; give several thousand."
            yield Caveat(f"small-{name}", message)
    yield from pupil_caveats(evidence.tagger, "judge")


def is_pupil(tagger: Tagger) -> bool:
    """Tell whether the judge taught this tagger."""
    return bool(pupil_caveats(tagger, "judge"))


def estimate_caveats(counts: Counts, old: OldDomain, entities: bool) -> Iterator[Caveat]:
    """Yield the caveats that follow from the estimated counts."""
    name = "f1" if entities else "accuracy"
    if (fall := old.metrics[name] - getattr(counts, name)) > _LARGE_FALL[name]:
        usual = "dev" if "dev" in old.tier else "what is usual in a tagger's own domain"
        yield Caveat(
            "large-shift",
            f"The estimate is {100 * fall:.0f} points below {usual}. The fall is real, but the "
            "judge is far from home too and may misjudge its size; confirm with `seqrisk sample`.",
        )
    if entities and counts.predicted < _FEW_ENTITIES:
        message = f"The tagger found only {counts.predicted:.0f} entities; measure more text."
        yield Caveat("few-entities", message)


def tag_caveats(
    tags: Sequence[str], unshared: Sequence[str], confusion: Floats
) -> Iterator[Caveat]:
    """Warn if much rests on tags that only the tagger, or only the labelled text, has."""
    uses = dict(zip(tags, confusion.sum(axis=0) + confusion.sum(axis=1), strict=True))
    if is_entity_tagset(tags):
        uses.pop("O", None)
    share = 2 * sum(uses.get(tag, 0) for tag in unshared) / max(sum(uses.values()), 1)
    if share > _MISMATCH:
        worst = sorted(unshared, key=lambda tag: -uses.get(tag, 0))[:8]
        yield Caveat(
            "tags-differ",
            f"The tagger and the labelled text do not share the tags {' '.join(worst)}, so these "
            "count as errors. Use --tag-map or --ignore-tag if that is a difference of convention.",
            "unreliable" if share > _GRAVE_MISMATCH else "caution",
        )
