"""Teach a sklearn-crfsuite tagger the words of a new domain, and get a CRFsuite file back."""

import random
import tempfile
from pathlib import Path

import sklearn_crfsuite

import seqrisk

KITCHEN = {"NOUN": "soup bread onion lemon rice bowl", "VERB": "stir bake chop peel rinse taste"}
HARBOUR = {"NOUN": "rope hull mast cargo sail deck", "VERB": "haul moor stow furl hoist steer"}
# In the last two, only the word itself can tell its tag.
PATTERNS = ["we VERB the NOUN .", "the NOUN will VERB .", "NOUN !", "VERB !"]


def sentences(domain, count):
    for _ in range(count):
        slots = random.choice(PATTERNS).split()
        words = [random.choice(domain[s].split()) if s in domain else s for s in slots]
        yield words, [slot if slot in domain else "X" for slot in slots]


def sent2features(words):
    padded = ["<s>", *words, "</s>"]
    return [
        {"bias": 1.0, "word": word, "-1:word": padded[i], "+1:word": padded[i + 2]}
        for i, word in enumerate(words)
    ]


def columns(labelled):
    return [sent2features(words) for words, _ in labelled], [tags for _, tags in labelled]


random.seed(0)
train, dev, test = (list(sentences(domain, 300)) for domain in (KITCHEN, KITCHEN, HARBOUR))
unlabelled = [words for words, _ in sentences(HARBOUR, 500)]
crf = sklearn_crfsuite.CRF(c2=1.0).fit(*columns(train))

better = seqrisk.adapt(crf, unlabelled, features=sent2features, train=train, dev=dev)
print(better.report)

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "adapted.crfsuite")
    better.save(path)
    reopened = sklearn_crfsuite.CRF(model_filename=str(path))  # From here on, no seqrisk.
    before, after = (model.score(*columns(test)) for model in (crf, reopened))
print(f"accuracy on new sentences from the harbour: {before:.3f} -> {after:.3f}")
