"""Checks that the labels are the random sample that they are taken for."""

from collections.abc import Iterator

import numpy as np
from scipy.special import betainc

from seqrisk._base.types import Keys
from seqrisk.corpus.metrics import Counts
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.corpus.text import Text
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.result import Caveat, Trust
from seqrisk.labelling.forecast import Survey
from seqrisk.labelling.inference import Sample
from seqrisk.labelling.labels import Labels, Part
from seqrisk.labelling.lookup import look_up

FEW_ITEMS, _FEW_ENTITIES = 15, 20
BLANKS = (
    "A blank cell is no answer: write O, or mark its sentence if the sheet has a column 'done'."
)
_MANY_SKIPPED = 0.2
_CHANCE = 1e-5  # What is rarer than this is not put down to chance.
_STANDARD_ERRORS = 4.5


def caveats(labels: Labels, sample: Sample, survey: Survey, evidence: Evidence) -> Iterator[Caveat]:
    """Yield the reasons to doubt that the labels are the sample that they are taken for."""
    known = [corpus.keys for corpus in (evidence.train, evidence.dev) if corpus is not None]
    for part in labels.parts:
        if part.skipped:
            yield _skipped(part, is_entity_tagset(evidence.tagger.tags))
        if part.is_plain:
            yield from _not_random(part, survey)
        if known and is_concentrated_in(np.concatenate(known), part, evidence.text):
            yield Caveat(
                "labels-in-training",
                f"The sentences of {part.name} are also in train or dev, so the judge and "
                "perhaps the tagger have seen their answers. Leave them out of those.",
                "unreliable",
            )
    drawn = sample.probability[sample.weight > 0]
    seen, hoped = Counts(*sample.observed.sum(axis=0)), Counts(*sample.expected.sum(axis=0))
    few = f"{len(drawn)} items" * (len(drawn) < FEW_ITEMS)
    if is_entity_tagset(evidence.tagger.tags) and seen.gold < _FEW_ENTITIES:
        few = few or f"{seen.gold:.0f} entities"
    if few and drawn.min() < 1:
        yield Caveat("labels-few", f"Only {few} are labelled, so the interval is rough.")
    if seen.correct == seen.tokens and (wrong := hoped.tokens - hoped.correct) >= 10:
        yield Caveat(
            "labels-copied",
            f"Every label equals the tagger's tag, where about {wrong:,.0f} errors were expected. "
            "If the suggestions were copied unchecked, this result means nothing.",
            "unreliable",
        )


def _skipped(part: Part, entities: bool) -> Caveat:
    skipped, reached = len(part.skipped), len(part.skipped) + len(part.corpus)
    listed = ", ".join(map(str, part.skipped[:10])) + ", ..." * (skipped > 10)
    trust: Trust = "unreliable" if skipped > _MANY_SKIPPED * reached else "caution"
    return Caveat(
        "labels-skipped",
        f"{skipped:,} of the first {reached:,} items of {part.name} were skipped or left "
        f"unfinished (item {listed}). If they were the hard ones, the estimate is too high. "
        "Stopping early is fine, but leave no gaps." + f" {BLANKS}" * entities,
        trust,
    )


def _not_random(part: Part, survey: Survey) -> Iterator[Caveat]:
    """Compare a plain sample with the whole text in what is known of both."""
    expected = np.add.reduceat(survey.of(part.corpus)[1], part.corpus.offsets[:-1])
    mine, whole = Counts(*expected.T), Counts(*survey.total)
    differences = {
        "length": mine.tokens - whole.tokens * part.probability / len(expected),
        "difficulty": mine.correct - whole.accuracy * mine.tokens,
        "entities": mine.predicted - whole.predicted / max(whole.tokens, 1) * mine.tokens,
    }
    unlike = [
        name
        for name, values in differences.items()
        if abs(values.sum()) > _STANDARD_ERRORS * np.linalg.norm(values) + 1e-3
    ]
    remedy = "The interval holds only for a random sample; `seqrisk sample` draws one."
    if unlike:
        cause = f"The sentences of {part.name} differ from the text in {' and '.join(unlike)}."
        yield Caveat("labels-not-random", f"{cause} {remedy}", "unreliable")
    elif part.consecutive:
        cause = f"The sentences of {part.name} follow each other in the text."
        yield Caveat("labels-not-random", f"{cause} {remedy}")


def is_concentrated_in(sentences: Keys, part: Part, text: Text) -> bool:
    """Tell whether all of a sample, or more than chance explains, lies in these sentences."""
    inside = np.isin(part.corpus.keys, sentences)
    if inside.all() or not inside.any():
        return bool(inside.all())
    found = look_up(text, sentences)
    chance = found.copies @ found.corpus.lengths / text.summary().tokens
    weight = part.labelled / part.probability
    size = weight.sum() ** 2 / (weight @ weight)  # Of an unweighted sample that is as precise.
    hits = size * weight[inside].sum() / weight.sum()
    return bool(betainc(hits, size - hits + 1, chance) < _CHANCE)  # The binomial tail.
