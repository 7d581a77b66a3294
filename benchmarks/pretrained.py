"""Published taggers, which were trained on other text than the judge, and their recorded output."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.recordings import replay
from benchmarks.shifts import CUTS, cut, load_sources, short_name
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import entity_tags, roles
from seqrisk.io.sources import read
from seqrisk.taggers.adapters.documents import DocumentModel
from seqrisk.taggers.adapters.spacy import open_spacy
from seqrisk.taggers.adapters.transformers import open_transformers
from seqrisk.taggers.mapped import mapped
from seqrisk.taggers.protocol import Tagger

# Each tagger's task, and the most tokens that it reads from one file.
TAGGERS = {"spacy-xpos": ("pos", 25_000), "spacy-ner": ("ner", 25_000), "bert-ner": ("ner", 10_000)}
TYPES = {"PER": "PER", "PERSON": "PER", "LOC": "LOC", "GPE": "LOC", "FAC": "LOC", "ORG": "ORG"}


@dataclass(frozen=True)
class Pretrained:
    """A source whose texts are cut to what a slow tagger can read, and that tagger."""

    name: str
    family: str
    task: str
    tagger: Tagger
    train: Corpus
    dev: Corpus
    targets: dict[str, Corpus]
    other_conventions = frozenset()


def load_pretrained(
    kind: str, corpora: Path, folder: Path, spacy: str, is_cut: bool = False
) -> Iterator[Pretrained]:
    """Yield the English sources of `shifts.json` for one of `TAGGERS`."""
    task, limit = TAGGERS[kind]
    sample = partial(cut, tokens=CUTS[task][1]) if is_cut else partial(_sample, tokens=limit)
    for source in load_sources(corpora / "shifts.json"):
        if source.task != task or not source.name.startswith("en-"):
            continue
        source = replace(source, column="xpos" if task == "pos" else None, is_cut=is_cut)
        files = source.files["targets"]  # Some have no such column, which `read` allows.
        whole = [(short_name(f), read(corpora / f, column=source.column)) for f in files]
        dev = sample(source.dev)
        targets = {name: sample(t) for name, t in whole if task == "ner" or _is_penn(t)}
        tagger = replay(
            partial(open_published, kind, spacy), [dev, *targets.values()], folder / kind
        )
        tagger = mapped(tagger, conventions_for(tagger))
        yield Pretrained(source.name, source.family, task, tagger, source.train, dev, targets)


@cache
def open_published(kind: str, spacy: str) -> DocumentModel:
    if kind == "bert-ner":
        return open_transformers("dslim/bert-base-NER")
    return open_spacy(
        spacy, {"spacy-xpos": "tagger", "spacy-upos": "pos", "spacy-ner": "ner"}[kind]
    )


def conventions_for(tagger: Tagger) -> Conventions:
    types = roles(entity_tags(tagger.tags)).types
    return Conventions({type: TYPES.get(type, "O") for type in types})


def _sample(corpus: Corpus, tokens: int) -> Corpus:
    order = np.random.default_rng(0).permutation(len(corpus))
    return corpus.select(np.sort(order[np.cumsum(corpus.lengths[order]) <= tokens]))


def _is_penn(corpus: Corpus) -> bool:
    """Some treebanks leave XPOS empty, or fill it with another tag set."""
    return "NN" in corpus.tagset and np.mean(corpus.tags_in(["NN"]) == 0) > 0.05
