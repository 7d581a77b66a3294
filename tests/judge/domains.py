"""A toy language whose domains share their grammar but not their content words."""

from functools import cache

import numpy as np

from seqrisk.corpus.corpus import Corpus
from seqrisk.taggers.protocol import PlainTagging, Tagger

CLOSED = {"DET": ["the", "a"], "ADP": ["in", "near"], "AUX": ["will", "can"], "PUNCT": ["."]}
NAMES = {"PER": "B-PER", "SURNAME": "I-PER", "LOC": "B-LOC"}
PATTERNS = [
    "DET NOUN AUX VERB PUNCT",
    "DET ADJ NOUN AUX VERB DET NOUN PUNCT",
    "PER AUX VERB ADP LOC PUNCT",
    "PER SURNAME AUX VERB DET ADJ NOUN ADP LOC PUNCT",
]


@cache
def word(tag, number):
    """Letters that say nothing about the tag, except that names have a capital."""
    rng = np.random.default_rng([number, *tag.encode()])
    letters = "".join(rng.choice(list("bdfgklmnprstaeiou"), 6))
    return letters.capitalize() if tag in NAMES else letters


def text(sentences, seed, new=0.03, entities=False):
    """Each content word is, with probability `new`, one that the old domain hardly has."""
    rng, words, tags = np.random.default_rng(seed), [], []
    for pattern in rng.choice(PATTERNS, sentences):
        row = pattern.split()
        numbers = np.where(rng.random(len(row)) < new, 1000 * (seed + 1), 0)
        numbers += rng.integers(25, size=len(row))
        pairs = zip(row, numbers.tolist(), strict=True)
        words.append(
            [CLOSED[t][n % len(CLOSED[t])] if t in CLOSED else word(t, n) for t, n in pairs]
        )
        tags.append([NAMES.get(tag, "O") for tag in row] if entities else row)
    return Corpus.from_sentences(words, tags)


class Lookup(Tagger):
    """Gives each word its tag in the training text, and one guess to all others."""

    fingerprint = "lookup"

    def __init__(self, train, guess, hard=False, lineage=None):
        self.tags, self.hard, self.lineage = train.tagset, hard, lineage or {}
        pairs = zip(train.word_ids, train.tag_ids, strict=True)
        self.known = {train.vocabulary[word]: tag for word, tag in pairs}
        self.guess = train.tagset.index(guess)

    def run(self, batch):
        words = [batch.vocabulary[i] for i in batch.word_ids]
        best = np.array([self.known.get(word, self.guess) for word in words])
        doubt = np.array([[0.01 if word in self.known else 0.2] for word in words])
        probabilities = (1 - doubt) * np.eye(len(self.tags))[best] + doubt / len(self.tags)
        return PlainTagging(best, None if self.hard else probabilities)
