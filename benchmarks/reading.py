"""Measure reading, writing and the tokenizer, on a folder of CoNLL-U treebanks.

python -m benchmarks.reading .cache/corpora/pos/en_ewt
"""

import argparse
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from seqrisk.corpus.corpus import Corpus
from seqrisk.io.sources import open_text, read
from seqrisk.io.writing import write

SUFFIXES = (".conll", ".conllu", ".jsonl", ".csv", ".txt")


def nanoseconds(jobs, tokens):
    """Return each job's median CPU time per token. They take turns, as the machine drifts."""

    def seconds(work):
        start = time.process_time()
        work()
        return time.process_time() - start

    return np.median([list(map(seconds, jobs)) for _ in range(9)], axis=0) / tokens * 1e9


def drain(source):
    return open_text(source).total(len)


def formats(treebank, cache):
    batches = [
        replace(b, fields={}) for b in open_text(treebank, labelled=True, verbatim=True).batches()
    ]
    tokens = sum(batch.n_tokens for batch in batches)
    paths, bare = (
        [cache / f"text{suffix}" for suffix in SUFFIXES],
        [b.without_tags() for b in batches],
    )
    writers = [
        partial(write, bare, path, "text")
        if path.suffix == ".txt"
        else partial(write, batches, path)
        for path in paths
    ]
    writing = [f"{cost:,.0f}" for cost in nanoseconds(writers, tokens)]
    sentences = [words for batch in batches for words in batch]
    reading = nanoseconds([partial(drain, source) for source in (*paths, sentences)], tokens)
    print(f"{tokens:,} tokens\n\n| Format | Reading, ns per token | Ratio | Writing |\n|-|-|-|-|")
    for name, cost, written in zip((*SUFFIXES, "Word lists"), reading, (*writing, ""), strict=True):
        print(f"| {name} | {cost:,.0f} | {cost / reading[0]:.1f} | {written} |")


def tokenizer(treebank):
    """Rebuild the text as one line, tokenize it, and compare the boundaries."""
    gold = read(treebank)
    words = (word for sentence in gold for word in sentence)
    text = "".join(w + " " * space for w, space in zip(words, gold.spaces.tolist(), strict=True))
    print("\n| Tokenizer | Precision | Recall |\n|-|-|-|")
    found = boundaries(Corpus.from_texts(text))
    for name, ours, theirs in zip(("Words", "Sentence ends"), found, boundaries(gold), strict=True):
        shared = len(ours & theirs)
        print(f"| {name} | {shared / len(ours):.1%} | {shared / len(theirs):.1%} |")


def boundaries(corpus):
    ends = np.cumsum([len("".join(word.split())) for words in corpus for word in words]).tolist()
    return set(zip([0, *ends], ends, strict=False)), {ends[i - 1] for i in corpus.offsets[1:]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank", type=Path)
    parser.add_argument("--cache", type=Path, default=Path(".cache"))
    options = parser.parse_args()
    cache = options.cache / "reading"
    cache.mkdir(parents=True, exist_ok=True)
    formats(options.treebank, cache)
    tokenizer(options.treebank)


if __name__ == "__main__":
    main()
