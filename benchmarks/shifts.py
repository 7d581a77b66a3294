"""Domain shifts from a shifts file, and the taggers that the benchmarks train on them.

The file is a JSON list of sources: {"name", "task", "train", "dev", "targets"}, the last three
being lists of labelled files relative to it. An optional "column" names the tags, such as "xpos";
with "upos+feats" the files are treebanks as published, at any depth below a folder.
If "dev" is empty, a fifth of "train" takes its place. "other_conventions" lists the targets whose
labels follow other guidelines than the source's.
"""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

import seqrisk
from seqrisk.corpus.corpus import Corpus
from seqrisk.io.sources import as_labelled
from seqrisk.taggers.linear.crf import CRF
from seqrisk.taggers.linear.hmm import HMM
from seqrisk.taggers.linear.templates import shape
from seqrisk.taggers.loading import as_tagger
from seqrisk.taggers.protocol import Tagger

CRFSUITE = {"crfsuite-l1": {"c1": 0.1, "c2": 0.1}, "crfsuite-l2": {"c1": 0.0, "c2": 1.0}}
KINDS = (*CRFSUITE, "crf", "hmm")
# What is kept of train, and of dev and each new text, where an encoder has to read them.
CUTS = {"pos": (25_000, 5_000), "ner": (40_000, 10_000)}
_PARTS = ("train", "dev", "targets", "other_conventions")


@dataclass(frozen=True)
class Source:
    """An old domain and its new ones. Files are read when first needed."""

    name: str
    task: str  # "pos" or "ner"
    root: Path
    files: dict[str, list[str]]
    column: str | None = None
    is_cut: bool = False  # To `CUTS`.

    @property
    def family(self) -> str:
        """What is left out together: a language, or for English a corpus."""
        corpus = (file := Path(self.files["train"][0])).parent.name or file.name
        return corpus if corpus.startswith("en_") else corpus.partition("_")[0] or self.name

    @property
    def other_conventions(self) -> set[str]:
        return {short_name(file) for file in self.files["other_conventions"]}

    @cached_property
    def train(self) -> Corpus:
        return self._cut(self._labelled[0], 0)

    @cached_property
    def dev(self) -> Corpus:
        return self._cut(self._labelled[1], 1)

    @cached_property
    def _labelled(self) -> tuple[Corpus, Corpus]:
        train = self._read(self.files["train"])
        if self.files["dev"]:
            return train, self._read(self.files["dev"])
        held_out = np.arange(len(train)) // 40 % 5 == 4  # In runs, to keep documents together.
        return train.select(~held_out), train.select(held_out)

    @cached_property
    def targets(self) -> dict[str, Corpus]:
        """The labelled new texts, under names such as en_gum/fiction."""
        files = self.files["targets"]
        return {short_name(file): self._cut(self._read([file]), 1) for file in files}

    def _cut(self, text: Corpus, part: int) -> Corpus:
        return cut(text, CUTS[self.task][part]) if self.is_cut else text

    def unseen(self, target: str) -> Corpus:
        """Return the labelled sentences of a new text that its cut leaves out."""
        whole = self._read([next(f for f in self.files["targets"] if short_name(f) == target)])
        return whole.select(~np.isin(whole.keys, self.targets[target].keys))

    def _read(self, files: list[str]) -> Corpus:
        if self.column != "upos+feats":
            return as_labelled([self.root / file for file in files], column=self.column)
        paths = [next(self.root.rglob(file)) for file in files]
        upos, feats = (seqrisk.read(paths, column=column) for column in ("upos", "feats"))
        tags = [
            list(map("|".join, zip(*pair, strict=True)))
            for pair in zip(upos.tags(), feats.tags(), strict=True)
        ]
        return Corpus.from_sentences(upos, tags)


def cut(text: Corpus, tokens: int) -> Corpus:
    """Keep at most so many tokens, in random runs of sentences, which keep documents together."""
    rank = np.random.default_rng(0).permutation(len(text) // 20 + 1)[np.arange(len(text)) // 20]
    order = np.argsort(rank, kind="stable")
    return text.select(np.sort(order[np.cumsum(text.lengths[order]) <= tokens]))


def load_sources(path: Path, root: Path | None = None) -> list[Source]:
    return [
        Source(
            entry["name"],
            entry["task"],
            root or Path(path).parent,
            {part: entry.get(part, []) for part in _PARTS},
            entry.get("column"),
        )
        for entry in json.loads(Path(path).read_text(encoding="utf-8"))
    ]


def load_suites(corpora: Path, treebanks: Path | None = None) -> dict[str, list[Source]]:
    """Return the sources of each suite, given the folder that `seqrisk corpora fetch` filled."""
    files = {
        "main": corpora / "shifts.json",
        "small": Path(__file__).with_name("small_shifts.json"),
        "wide": corpora / "wide_shifts.json",
        "reversed": Path(__file__).with_name("reversed_shifts.json"),
    }
    suites = {suite: load_sources(file, corpora) for suite, file in files.items()}
    if treebanks is not None:
        suites["morphology"] = load_sources(
            Path(__file__).with_name("morphology_shifts.json"), treebanks
        )
    return suites


def tagger(source: Source, kind: str, cache: Path) -> Tagger:
    """Return the source's tagger of one of `KINDS`, training it unless it is cached."""
    suffix = "crfsuite" if kind in CRFSUITE else "seqrisk"
    path = Path(cache) / f"{source.name}-{_digest(source.train)}.{kind}.{suffix}"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        if kind in CRFSUITE:
            _train_crfsuite(source.train, CRFSUITE[kind], path)
        else:
            {"crf": CRF, "hmm": HMM}[kind].fit(source.train).save(path)
    return as_tagger(path, "window" if kind in CRFSUITE else None)


def window_items(words: list[str]) -> list[list[str]]:
    """The built-in "window" features, as CRFsuite takes them."""
    items = []
    for i, word in enumerate(words):
        low = word.lower()
        item = ["b", f"w={low}", f"s3={low[-3:]}", f"s2={low[-2:]}", f"s1={low[-1:]}"]
        item += [f"p2={low[:2]}", f"sh={shape(word)}"]
        for step in (-1, 1):
            if 0 <= i + step < len(words):
                item += [f"{step}w={words[i + step].lower()}", f"{step}sh={shape(words[i + step])}"]
            else:
                item.append(f"{step}edge")
        items.append(item)
    return items


def _train_crfsuite(train: Corpus, penalties: dict[str, float], path: Path) -> None:
    import pycrfsuite

    trainer = pycrfsuite.Trainer(verbose=False)
    for words, tags in zip(train, train.tags(), strict=True):
        trainer.append(window_items(words), tags)
    trainer.set_params({**penalties, "max_iterations": 60, "feature.possible_transitions": True})
    draft = path.with_suffix(".part")
    trainer.train(str(draft))
    draft.replace(path)


def _digest(train: Corpus) -> str:
    tags = train.tags_in(sorted(train.tagset)).astype(np.int32)
    return hashlib.sha256(train.keys.tobytes() + tags.tobytes()).hexdigest()[:8]


def short_name(file: str) -> str:
    return "/".join(Path(file).parts[-2:]).partition(".con")[0]
