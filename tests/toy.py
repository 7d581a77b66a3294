"""A tiny generated language with parts of speech and names, for tests that need some text."""

import numpy as np

from seqrisk.corpus.corpus import Corpus

WORDS = {
    "DET": ["the", "a", "that"],
    "ADJ": ["quiet", "famous", "light", "curious", "green"],
    "NOUN": ["station", "motion", "light", "walks", "dogs", "watch", "café"],
    "VERB": ["walks", "painted", "watch", "opened", "light", "visited"],
    "PROPN": ["Oslo", "Quito", "Lima", "Green"],
    "PUNCT": [".", "!"],
}
PATTERNS = [
    "DET NOUN VERB PROPN PUNCT",
    "DET ADJ NOUN VERB DET NOUN PUNCT",
    "PROPN PROPN VERB NOUN",
    "VERB ADJ NOUN PUNCT",
    "ADJ NOUN VERB",
    "NOUN",
    "VERB",
]


def tagged(sentences, seed=0, noise=0.05):
    """Return (words, tags) sentences. A share `noise` of the words ignore their tag."""
    rng, everything = np.random.default_rng(seed), [w for ws in WORDS.values() for w in ws]
    patterns = [PATTERNS[i].split() for i in rng.integers(len(PATTERNS), size=sentences)]
    return [
        ([str(rng.choice(everything if rng.random() < noise else WORDS[t])) for t in tags], tags)
        for tags in patterns
    ]


def corpus(sentences, seed=0, noise=0.05, entities=False):
    words, tags = zip(*tagged(sentences, seed, noise), strict=True)
    return Corpus.from_sentences(words, [as_entities(row) for row in tags] if entities else tags)


def as_entities(tags):
    return [
        "O" if tag != "PROPN" else "I-LOC" if tags[t - 1 : t] == ["PROPN"] else "B-LOC"
        for t, tag in enumerate(tags)
    ]


def write(path, corpus):
    rows = zip(corpus, corpus.tags(), strict=True)
    lines = ("".join(f"{w}\t{t}\n" for w, t in zip(*row, strict=True)) for row in rows)
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


def features(words):
    """A user's feature function, with every kind of value that CRFsuite takes."""
    return [
        {
            "bias": 1.0,
            "word": word.lower(),
            "title": word.istitle(),
            "length": len(word) - 4,
            "half": np.float32(0.5),
            "raw": word.encode(),
            "parts": [word[:2], word[-2:], word[:2]],
            "letters": set(word[:1]),
            "previous": {"word": words[t - 1], "at": t} if t else {},
            "cut\0here": word,
        }
        for t, word in enumerate(words)
    ]
