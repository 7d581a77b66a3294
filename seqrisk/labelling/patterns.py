"""Find rules that the labels follow and the forecast did not expect: other conventions."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import bdtrc

from seqrisk._base.arrays import sequence_of
from seqrisk._base.interning import intern
from seqrisk._base.types import Bools, Floats, Ints
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import is_entity_tagset, split_tag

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
