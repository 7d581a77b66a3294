"""Measure reading, writing and the tokenizer, on a folder of CoNLL-U treebanks.

python -m benchmarks.reading .cache/corpora/pos/en_ewt
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.sources import open_text, read
from seqrisk.corpus.writing import write

SUFFIXES = (".conll", ".conllu", ".jsonl", ".csv", ".txt")


def nanoseconds(work, tokens):
    """Return the least CPU time per token of three runs."""
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times) / tokens * 1e9


def drain(source):
    return open_text(source).total(len)


def formats(treebank, cache):
    batches = [
        replace(b, fields={}) for b in open_text(treebank, labelled=True, verbatim=True).batches()
    ]
    tokens = sum(batch.n_tokens for batch in batches)
    print(f"{tokens:,} tokens\n\n| Format | Reading, ns per token | Writing |\n|-|-|-|")
    for suffix in SUFFIXES:
        path = cache / f"text{suffix}"
        output = [b.without_tags() for b in batches] if suffix == ".txt" else batches
        format = "text" if suffix == ".txt" else None
        writing = nanoseconds(lambda: write(output, path, format), tokens)  # noqa: B023
        reading = nanoseconds(lambda: drain(path), tokens)  # noqa: B023
        print(f"| `{suffix}` | {reading:,.0f} | {writing:,.0f} |")
    sentences = [words for batch in batches for words in batch]
    print(f"| Word lists | {nanoseconds(lambda: drain(sentences), tokens):,.0f} | |")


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
