"""Generated sentences with names, most of which occur only once."""

import re

import numpy as np

from seqrisk import Corpus

FILLERS = re.findall(r"\w+", "the report was sent and we read it today but nobody knew why it came")
OLD_CUES = {"PER": ["Mr", "Dr"], "LOC": ["in", "near"]}
TITLES = ["Report", "Monday", "Please", "Draft", "Notes"]


def text_with_names(sentences, seed, new=True):
    """In the new domain, half of the names lack the word that announces them in the old one."""
    rng, words, tags = np.random.default_rng(seed), [], []
    for _ in range(sentences):
        pieces = [[(word, "O")] for word in rng.choice(FILLERS, rng.integers(5, 12)).tolist()]
        for type in rng.choice(["PER", "PER", "LOC"], rng.poisson(0.8)).tolist():
            cue = [] if new and rng.random() < 0.5 else [(str(rng.choice(OLD_CUES[type])), "O")]
            name = [(_name(rng), f"{prefix}-{type}") for prefix in "BI"[: rng.integers(1, 3)]]
            pieces.append(cue + name)
        if rng.random() < 0.6:
            pieces.append([(str(rng.choice(TITLES)) if new else _name(rng), "O")])
        row = [pair for i in rng.permutation(len(pieces)) for pair in pieces[i]]
        words.append([word for word, _ in row])
        tags.append([tag for _, tag in row])
    return Corpus.from_sentences(words, tags)


def _name(rng):
    return "".join(rng.choice(["ka", "lo", "mi", "ra", "tu", "ven", "dor", "shi"], 4)).title()
