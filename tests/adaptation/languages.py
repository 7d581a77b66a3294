"""A generated language whose two domains share their grammar, but not their content words.

Spelling says nothing, and some sentences leave a word's tag open. There a tagger can only guess,
until it has learned the word from the sentences that settle it.
"""

import numpy as np

from seqrisk.corpus.corpus import Corpus

PATTERNS = [
    "the NOUN will VERB .",
    "we VERB the NOUN .",
    "mr PER lives in LOC .",
    "NOUN !",
    "VERB !",
    "see PER .",
    "see LOC .",
]
OPEN_CLASSES = ["NOUN", "VERB", "PER", "LOC"]


def sample(domain, sentences, seed=0, entities=False):
    """Return labelled sentences of domain 0 (the old one) or 1."""
    letters = np.random.default_rng(domain).choice(
        list("bcdfghklmnprstvz"), (4, 40 - 25 * domain, 6)
    )
    lexicon = {tag: ["".join(w) for w in ws] for tag, ws in zip(OPEN_CLASSES, letters, strict=True)}
    rng, words, tags = np.random.default_rng([domain, seed]), [], []
    for choice in rng.choice(len(PATTERNS), sentences, p=[0.2] * 3 + [0.1] * 4):
        slots = PATTERNS[choice].split()
        words.append([_word(slot, lexicon, rng) for slot in slots])
        tags.append([_tag(slot, entities) for slot in slots])
    return Corpus.from_sentences(words, tags)


def features(words):
    """A user's feature function, in the style of sklearn-crfsuite's tutorial."""
    padded = ["<", *words, ">"]
    return [
        {"bias": 1.0, "word": word, "-1:word": before, "+1:word": after, "long": len(word) > 5}
        for before, word, after in zip(padded, words, padded[2:], strict=False)
    ]


def _word(slot, lexicon, rng):
    if slot not in lexicon:
        return slot
    word = lexicon[slot][rng.integers(len(lexicon[slot]))]
    return word.title() if slot in ("PER", "LOC") else word


def _tag(slot, entities):
    if entities:
        return f"B-{slot}" if slot in ("PER", "LOC") else "O"
    return slot if slot in OPEN_CLASSES else "X" if slot.isalpha() else "PUNCT"
