"""Estimate the accuracies of four taggers from nothing but their output."""

import numpy as np

from seqrisk.moments import dawid_skene

rng = np.random.default_rng(0)
tags = ["ADJ", "NOUN", "VERB"]
hidden = rng.choice(tags, 20_000, p=[0.2, 0.5, 0.3])
votes = [  # Each knows some share of the answers, and guesses the rest independently.
    np.where(rng.random(len(hidden)) < known, hidden, rng.choice(tags, len(hidden)))
    for known in (0.9, 0.7, 0.6, 0.4)
]

estimate = dawid_skene(votes)
print(estimate)
print("measured:", np.mean(votes == hidden, axis=1).round(3))
print(f"P(vote | true tag) of the last, over {estimate.classes}:")
print(estimate.confusions[-1].round(2))
