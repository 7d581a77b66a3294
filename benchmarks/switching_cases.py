"""Taggers and texts for the benchmarks on language tags: real code-switching, and splices."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import seqrisk
from benchmarks.shifts import load_sources
from seqrisk import CRF, HMM, Corpus
from seqrisk.datasets.recipes import stitched

TRAINERS = {
    "local CRF": partial(CRF.fit, features="local"),
    "HMM": HMM.fit,
    "window CRF": partial(CRF.fit, features="window"),
}
# Each language's edited text, its informal text, and its share of the splice; then the tokens.
SPLICES = {
    "it_en": (
        {
            "it": ("pos/it_partut/*.train.*", "pos/it_postwita/*.xz", 0.7),
            "en": ("pos/en_gum/news.train.*", "pos/en_tweebank/*.xz", 0.3),
        },
        20_000,
    ),
    "da_en": (
        {
            "da": ("ner/da_danplus/news.train.*", "ner/da_danplus/forum.*", 0.85),
            "en": ("pos/en_gum/news.train.*", "pos/en_ewt/reviews.train.*", 0.15),
        },
        6_000,
    ),
    "id_hr_et": (
        {
            "id": ("pos/id_gsd/*.train.*", "pos/id_csui/*.xz", 0.5),
            "hr": ("ner/hr_set/*.train.*", "ner/hr_set/web.*", 0.3),
            "et": ("ner/et_edt/*.train.*", "ner/et_ewt/*.xz", 0.2),
        },
        25_000,
    ),
}
_RUN, _INSERTED = 9, 0.05  # A splice's mean run, and its share of lone words from any language.


@dataclass(frozen=True)
class Shift:
    kind: str  # "shift", "no shift", "one language" or "splice"
    corpus: str
    train: Corpus
    text: Corpus

    def taggers(self) -> Iterator[tuple[str, CRF | HMM]]:
        return ((name, train(self.train)) for name, train in TRAINERS.items())


def shifts(corpora: Path) -> Iterator[Shift]:
    texts, sources = {}, {}
    for source in load_sources(corpora / "switching_shifts.json"):
        name = source.name.rpartition("-")[0]
        texts[name] = next(iter(source.targets.values()))
        sources.setdefault(name, source)  # The one with the least training text.
        yield Shift("shift", name, source.train, texts[name])
    for name, text in texts.items():
        early = np.arange(len(text)) < 0.6 * len(text)
        yield Shift("no shift", name, text.select(early), text.select(~early))
    for name, source in sources.items():
        yield Shift("one language", name, source.train, _thinned(texts[name]))
    for name, (languages, tokens) in SPLICES.items():
        old, new = ({k: _read(corpora, v[i]) for k, v in languages.items()} for i in (0, 1))
        text = _spliced(new, [share for *_, share in languages.values()], tokens)
        for size in (200, 5_000):
            yield Shift("splice", name, _labelled(stitched(old, size, seed=size)), text)


def _thinned(text: Corpus) -> Corpus:
    """Drop the rarer language's words from all sentences but one in a hundred."""
    common = text.tagset[np.bincount(text.tag_ids).argmax()]
    rows = [
        [(word, tag) for word, tag in zip(words, tags, strict=True) if tag == common or not i % 100]
        for i, (words, tags) in enumerate(zip(text, text.tags(), strict=True))
    ]
    return _labelled(filter(None, rows))


def _labelled(sentences: Iterable[list[tuple[str, str]]]) -> Corpus:
    columns = [list(zip(*sentence, strict=True)) for sentence in sentences]
    return Corpus.from_sentences(*zip(*columns, strict=True))


def _read(corpora: Path, pattern: str) -> list[list[str]]:
    sentences = seqrisk.read(min(corpora.glob(pattern)))
    return [kept for words in sentences if (kept := [w for w in words if w[:1].isalpha()])]


def _spliced(texts: Mapping[str, list[list[str]]], shares: Sequence[float], tokens: int) -> Corpus:
    """Read on in one language after another, now and then putting in a long word from any."""
    rng, names = np.random.default_rng(0), list(texts)
    words = {name: [word for sentence in text for word in sentence] for name, text in texts.items()}
    streams = {name: iter(words[name] * 3) for name in names}
    long = {name: [word for word in words[name] if len(word) > 4] for name in names}
    sentences, tags = [], []
    while tokens > 0:
        sentences.append([])
        tags.append([])
        for name in rng.choice(names, rng.integers(1, 3), p=shares).tolist():
            for is_inserted in rng.random(rng.geometric(1 / _RUN)) < _INSERTED:
                tag = names[rng.integers(len(names))] if is_inserted else name
                lone = long[tag][rng.integers(len(long[tag]))]
                sentences[-1].append(lone if is_inserted else next(streams[tag]))
                tags[-1].append(tag)
        tokens -= len(tags[-1])
    return Corpus.from_sentences(sentences, tags)
