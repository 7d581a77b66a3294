"""A changed labelling convention is invisible without labels. Three hundred of them reveal it."""

import csv
import tempfile
from pathlib import Path

import numpy as np

import seqrisk
from seqrisk.datasets.synthetic import hmm_domains

rng = np.random.default_rng(0)
old, new = hmm_domains(5, rng)
train, dev, text = old.sample(5_000, rng), old.sample(2_000, rng), new.sample(10_000, rng)
tagger = seqrisk.HMM.fit(train)

# The new text's guidelines call T4 what the old ones called T3.
answers = [[tag.replace("T3", "T4") for tag in tags] for tags in text.tags()]
gold = seqrisk.Corpus.from_sentences(text, answers)
by_words = dict(zip(map(tuple, text), answers, strict=True))

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "to_label.csv")
    request = seqrisk.sample(tagger, text, budget=300, unit="token", train=train, dev=dev)
    request.save(path)

    # A person would now fill in the column `tag`. Here the generator's own tags do.
    with path.open(encoding="utf-8-sig", newline="") as stream:
        rows = list(csv.DictReader(stream))
    for row, item in zip(rows, request.items, strict=True):
        row["tag"] = by_words[tuple(item.words)][int(row["position"]) - 1]
    with path.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)

    print(seqrisk.estimate(tagger, text, labels=path, width=0.05, train=train, dev=dev))

print(f"true accuracy {seqrisk.score(tagger, gold).metrics['accuracy'].value:.3f}")
