"""Small ways to state and to look at a corpus."""

import numpy as np

from seqrisk.corpus.corpus import Corpus


def shown(corpus):
    """Return "Ada/B-PER ran/O | Yes/O", or only the words if there are no tags."""
    if corpus.tag_ids is None:
        return " | ".join(" ".join(words) for words in corpus)
    rows = zip(corpus, corpus.tags(), strict=True)
    return " | ".join(" ".join(map("/".join, zip(*row, strict=True))) for row in rows)


def tagged(*sentences):
    """Return a corpus with these space-separated tags."""
    tags = [sentence.split() for sentence in sentences]
    return Corpus.from_sentences([["w"] * len(row) for row in tags], tags)


def conllu(*rows):
    """Expand "ID FORM UPOS XPOS MISC" rows, of which the last fields may be left out."""

    def expand(row):
        if not row or row.startswith("#"):
            return row
        id, form, upos, xpos, misc = [*row.split(" "), "_", "_", "_"][:5]
        return "\t".join([id, form, "_", upos, xpos, "_", "_", "_", "_", misc])

    return "".join(f"{expand(row)}\n" for row in rows)


def random_corpus(sentences, seed=0):
    rng = np.random.default_rng(seed)
    rows = [rng.integers(300, size=n).tolist() for n in rng.integers(1, 12, size=sentences)]
    return Corpus.from_sentences(
        [[f"wé{i}" for i in row] for row in rows], [["ABC"[i % 3] for i in row] for row in rows]
    )
