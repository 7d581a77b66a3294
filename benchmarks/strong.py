"""How well each method estimates taggers that are stronger than the judge.

python -m benchmarks.strong CORPORA --spacy en_core_web_sm
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.recordings import replay
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.sources import read
from seqrisk.taggers.adapters.spacy import open_spacy
from seqrisk.taggers.adapters.transformers import open_transformers
from seqrisk.taggers.mapped import mapped
from seqrisk.taggers.protocol import Tagger

# Each tagger's task, and the most tokens that it reads from one file.
TAGGERS = {"spacy-xpos": ("pos", 25_000), "spacy-ner": ("ner", 25_000), "bert-ner": ("ner", 10_000)}
TYPES = {"PER": "PER", "PERSON": "PER", "LOC": "LOC", "GPE": "LOC", "FAC": "LOC", "ORG": "ORG"}


@dataclass(frozen=True)
class Shifts:
    """One source's labelled text, its targets, and a tagger that has seen none of them."""

    name: str
    tagger: Tagger
    train: Corpus
    dev: Corpus
    targets: dict[str, Corpus]


def load_shifts(kind: str, corpora: Path, folder: Path, spacy: str = "") -> Iterator[Shifts]:
    """Yield the English sources of `shifts.json` for one of `TAGGERS`."""
    task, limit = TAGGERS[kind]
    column = "xpos" if task == "pos" else None

    @cache
    def load() -> Tagger:
        if kind == "bert-ner":
            return open_transformers("dslim/bert-base-NER")
        return open_spacy(spacy, "tagger" if task == "pos" else "ner")

    @cache
    def text(*names: str) -> Corpus:
        return read([corpora / name for name in names], column=column)

    for source in json.loads((corpora / "shifts.json").read_text()):
        if source["task"] != task or not source["name"].startswith("en-"):
            continue
        dev = _sample(text(*source["dev"]), limit)
        names = [name for name in source["targets"] if task == "ner" or _is_penn(text(name))]
        targets = {
            name.split("/", 1)[1].split(".")[0]: _sample(text(name), limit) for name in names
        }
        tagger = replay(load, [dev, *targets.values()], folder / kind)
        if task == "ner":
            types = {tag[2:] for tag in tagger.tags if tag != "O"}
            tagger = mapped(tagger, Conventions({type: TYPES.get(type, "O") for type in types}))
        yield Shifts(source["name"], tagger, text(*source["train"]), dev, targets)


def _sample(corpus: Corpus, tokens: int) -> Corpus:
    order = np.random.default_rng(0).permutation(len(corpus))
    return corpus.select(np.sort(order[np.cumsum(corpus.lengths[order]) <= tokens]))


def _is_penn(corpus: Corpus) -> bool:
    """Some treebanks leave XPOS empty, or fill it with another tag set."""
    return "NN" in corpus.tagset and np.mean(corpus.tags_in(["NN"]) == 0) > 0.05
