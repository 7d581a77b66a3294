"""Checks on labels: whether they are a random sample, and where they contradict the forecast."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import bdtrc, betainc

from seqrisk._base.arrays import sequence_of
from seqrisk._base.interning import intern
from seqrisk._base.types import Bools, Floats, Ints, Keys
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.metrics import Counts
from seqrisk.corpus.schemes import is_entity_tagset, split_tag
from seqrisk.corpus.text import Text
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.result import Caveat, Trust
from seqrisk.labelling.forecast import Survey
from seqrisk.labelling.given import Labels, Part
from seqrisk.labelling.inference import Sample
from seqrisk.labelling.lookup import look_up

FEW_ITEMS, _FEW_ENTITIES = 15, 20
BLANKS = (
    "A blank cell is no answer: write O, or mark its sentence if the sheet has a column 'done'."
)
_MANY_SKIPPED = 0.2
_CHANCE = 1e-5  # What is rarer than this is not put down to chance.
_STANDARD_ERRORS = 4.5
_FALSE_ALARMS = 0.01  # The chance of naming any pattern if the forecast is right.
_MOST = 2 / 3  # Of a kind's tokens have the label, or it is no rule.
_SENTENCES = 3  # Fewer may be one name or one slip.
_LISTED, _EXAMPLES = 3, 3
_ONE_WORD = "uses of the word"
_SHAPES = {
    "web addresses": re.compile(r"(?i:https?://|www\.).+"),
    "e-mail addresses": re.compile(r"[^@]+@[^@]+\.\w+"),
    "numbers": re.compile(r"\d[\d.,:/-]*"),
    "words with letters and digits": re.compile(r"(?=.*\d)(?=.*[^\W\d_])\w[\w-]*"),
    "symbols": re.compile(r"[^\w\s]+"),
}


def caveats(labels: Labels, sample: Sample, survey: Survey, evidence: Evidence) -> Iterator[Caveat]:
    """Yield the reasons to doubt that the labels are the sample that they are taken for."""
    known = [corpus.keys for corpus in (evidence.train, evidence.dev) if corpus is not None]
    for part in labels.parts:
        if part.skipped:
            yield _skipped(part, is_entity_tagset(evidence.tagger.tags))
        if part.is_plain:
            yield from _not_random(part, survey)
        if known and dwells_on(np.concatenate(known), part, evidence.text):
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


def dwells_on(sentences: Keys, part: Part, text: Text) -> bool:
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


def patterns(
    gold: Corpus, counted: Bools, tags: Sequence[str], best: Ints, right: Floats
) -> Iterator[str]:
    """Describe the clearest patterns in the T tokens of the labelled sentences.

    A kind of word has one if most of its tokens share a label, and the tagger misses that label
    more often than all the errors that were forecast for them explain, by a binomial test.

    Args:
        counted: (T,) which tokens are labelled and not ignored.
        best: (T,) the predicted tags, as indices into `tags`.
        right: (T,) the forecast probability that each of those is right.
    """
    words = [word for sentence in gold for word in sentence]
    names, ids = intern(_classes([*gold.tagset, *tags], is_entity_tagset(tags)))
    label, predicted = ids[gold.tags_in(gold.tagset)], ids[len(gold.tagset) + best]
    sentence, kinds = gold.keys[sequence_of(gold.offsets)], defaultdict(list)
    for t in np.flatnonzero(counted).tolist():
        before = words[t - 1] if t and sentence[t - 1] == sentence[t] else ""
        for kind in (*_kinds(words[t], before), f"words that are tagged {names[predicted[t]]}"):
            kinds[kind].append(t)

    found = []
    for kind, members in kinds.items():
        rows = np.array(members)
        usual = np.bincount(label[rows]).argmax()
        alike = rows[label[rows] == usual]
        missed = alike[predicted[alike] != usual]
        if len(alike) >= _MOST * len(rows) and len(set(sentence[missed])) >= _SENTENCES:
            chance = bdtrc(len(missed) - 1, len(rows), np.clip(1 - right[rows].mean(), 1e-3, 1))
            found.append((chance, kind, rows, alike, missed))
    named, left = np.zeros(len(words), bool), _LISTED
    for chance, kind, rows, alike, missed in sorted(found, key=lambda entry: entry[0]):
        if left and chance * len(found) < _FALSE_ALARMS and named[missed].mean() < 0.5:
            named[missed], left = True, left - 1
            examples = [*dict.fromkeys(words[t][:40] for t in missed)][:_EXAMPLES]
            shown = kind if kind.startswith(_ONE_WORD) else f"{kind} ({', '.join(examples)})"
            yield (
                f"Of {len(rows):,} {shown}, {len(alike):,} are labelled "
                f"{names[label[alike[0]]]}; the tagger gets {len(missed):,} of those wrong, where "
                f"{(1 - right[rows]).sum():.1f} errors were expected."
            )


def _classes(tags: Sequence[str], entities: bool) -> Sequence[str]:
    """Return the tags, or for entity tags their types."""
    if not entities:
        return tags
    return [tag if tag == "O" else split_tag(tag)[1] or "entity" for tag in tags]


def _kinds(word: str, before: str) -> Iterator[str]:
    yield f"{_ONE_WORD} {word.lower()[:40]!r}"
    if word[1:2].isalnum() and not word[0].isalnum():
        yield f"words that start with {word[0]!r}"
    if before:
        yield f"words after {before.lower()[:40]!r}"
    if word[1:] and word.isupper():
        yield "words in capitals"
    if word[4:] and word.isalpha():
        yield f"words that end in {word[-3:].lower()!r}"
    yield from (name for name, shape in _SHAPES.items() if shape.fullmatch(word[:200]))
