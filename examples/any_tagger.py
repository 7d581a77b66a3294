"""Estimate a tagger that seqrisk knows nothing about, as a function or from its stored output."""

import json
from collections import Counter, defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import seqrisk
from seqrisk.datasets.synthetic import hmm_domains

rng = np.random.default_rng(0)
old, new = hmm_domains(5, rng, shift=0.15)
train, dev, text = old.sample(8_000, rng), old.sample(3_000, rng), new.sample(8_000, rng)

seen = defaultdict(Counter)
for words, tags in zip(train, train.tags(), strict=True):
    for word, tag in zip(words, tags, strict=True):
        seen[word][tag] += 1


def lexicon_tagger(words):
    """Give each word its tags' smoothed frequencies. Plain tags would do as well."""
    counts = [seen.get(word, Counter()) + Counter(train.tagset) for word in words]
    return [{tag: n / row.total() for tag, n in row.items()} for row in counts]


# A function is a model like any other.
print("The truth, from the labels:", seqrisk.score(lexicon_tagger, text), sep="\n")

# So is a file of its output for the new text and for dev.
with TemporaryDirectory() as folder:
    stored = Path(folder, "output.jsonl")
    records = ({"tokens": ws, "probabilities": lexicon_tagger(ws)} for ws in [*text, *dev])
    stored.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    result = seqrisk.estimate(f"predictions:{stored}", text, train=train, dev=dev)
print("\nThe estimate, without them:", result, sep="\n")
