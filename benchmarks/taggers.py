"""Taggers of many kinds for each source, from word lists to transformers."""

import functools
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

import seqrisk
from benchmarks import pretrained, shifts
from benchmarks.recordings import replay
from benchmarks.shifts import Source
from seqrisk import Corpus
from seqrisk.corpus.schemes import entities
from seqrisk.taggers.adapters.transformers import open_transformers
from seqrisk.taggers.encoder import devices
from seqrisk.taggers.encoder.model import EncoderTagger
from seqrisk.taggers.mapped import mapped
from seqrisk.taggers.protocol import PlainTagging, Tagger, Tagging

OTHER_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# The shares that are spoiled, of tokens or of entities: lightly, heavily, and by word.
RATES = {"pos": (0.04, 0.12, 0.08), "ner": (0.13, 0.4, 0.3)}
TUNING_TOKENS = 4_000  # At most, from the first new text that has half as many to spare.
# Each kind's group. The fit is checked with one group left out at a time.
GROUPS = {
    "CRFsuite": ["crfsuite-l1", "crfsuite-l2"],
    "small CRF, HMM": ["small-crf", "word-crf", "hmm"],
    "word list, rule": ["word-list", "rule"],
    "CRF from elsewhere": ["foreign-crf"],
    "spaCy": ["spacy"],
    "BERT": ["bert"],
    "head on another encoder": ["head"],
    "student": ["student"],
    "learned new labels, by adapt": ["tuned-student"],
    "learned new labels, unrecorded": ["tuned-crf", "tuned-head"],
    "spoiled, steady": ["spoiled-light", "spoiled-heavy", "spoiled-by-name"],
    "spoiled, changing": ["spoiled-falling", "spoiled-rising"],
}
GROUP_OF = {kind: group for group, kinds in GROUPS.items() for kind in kinds}


@dataclass(frozen=True)
class Entry:
    kind: str
    tagger: Tagger
    targets: tuple[str, ...]  # Those of the source on which it is measured.
    original: Callable[[], Tagger] | None = None  # Opens what was recorded.

    @property
    def can_run(self) -> bool:
        """Otherwise it stands for a costly function, or for stored output."""
        return not self.tagger.is_costly


@dataclass(frozen=True, eq=False)
class Wrapped(Tagger):
    inner: Tagger
    tags = property(lambda self: self.inner.tags)
    fingerprint = property(lambda self: self.inner.fingerprint)
    lineage = property(lambda self: self.inner.lineage)
    is_costly = property(lambda self: self.inner.is_costly)

    def run(self, batch: Corpus) -> Tagging:
        return self.inner.run(batch)


class Bare(Wrapped):
    """A tagger without its probabilities."""

    def run(self, batch: Corpus) -> PlainTagging:
        return PlainTagging(self.inner.run(batch).best)


class Costly(Wrapped):
    """A model behind a function, which is never run on train."""

    is_costly = True


def entries(source: Source, others: list[Source], cache: Path, spacy: str) -> Iterator[Entry]:
    """Yield the source's taggers."""
    every, train = tuple(source.targets), source.train
    for kind in shifts.CRFSUITE if len(train.tagset) < 100 else ():
        yield Entry(kind, shifts.tagger(source, kind, cache), every)
    if len(train.tagset) >= 100:  # CRFsuite would take hours.
        yield Entry("crfsuite-l2", shifts.tagger(source, "crf", cache), every)
    texts = [train, source.dev, *source.targets.values()]
    recorded = partial(_recorded, cache / source.name)
    sixth = train.select(np.arange(len(train)) // 20 % 6 == 0)
    yield Entry("small-crf", seqrisk.CRF.fit(sixth), every)
    yield Entry("word-crf", seqrisk.CRF.fit(train, _words_alone), every)
    yield Entry("hmm", shifts.tagger(source, "hmm", cache), every)
    yield Entry("word-list", Lookup.of(train, str), every)
    yield Entry("rule", Lookup.of(train, _ending if source.task == "pos" else _case), every)
    yield Entry("head", recorded("head", partial(_head, train), texts), every)
    for name in _published(source):
        folder, kind = cache / "published" / name, name.partition("-")[0]
        load = partial(_bert, folder) if kind == "bert" else partial(_spacy, name, spacy)
        tagger = replay(load, texts, folder)
        tagger = mapped(tagger, pretrained.conventions_for(tagger))
        yield Entry(kind, tagger, every, original=load)
    if foreign := _foreign(source, others, cache):
        yield foreign
    yield from _spoiled(source)
    rests = ((name, source.unseen(name)) for name in every)
    for name, rest in [(n, r) for n, r in rests if r.n_tokens >= TUNING_TOKENS / 2][:1]:
        own, key = [train, source.dev, source.targets[name]], name.replace("/", "-")
        labels = shifts.cut(rest, TUNING_TOKENS)
        both = Corpus.join([train, labels, labels])
        yield Entry("tuned-crf", seqrisk.CRF.fit(both), (name,))
        yield Entry("tuned-head", recorded(f"head-{key}", partial(_head, both), own), (name,))
        if len(train.tagset) < 100:
            for kind, given in ("student", None), ("tuned-student", labels):
                path = cache / source.name / f"{kind}-{key}"
                yield Entry(kind, _student(source, rest, given, path), (name,))


@dataclass(frozen=True, eq=False)
class Lookup(Tagger):
    """Gives each word the tags that words with its key had, and else those of rare words."""

    tags: tuple[str, ...]
    key: Callable[[str], object]
    counts: dict
    fingerprint, is_costly = "lookup", True

    @classmethod
    def of(cls, train: Corpus, key: Callable[[str], object]) -> "Lookup":
        counts = defaultdict(lambda: np.zeros(len(train.tagset)))
        is_rare = np.bincount(train.word_ids) == 1
        for word, tag in zip(train.word_ids.tolist(), train.tag_ids.tolist(), strict=True):
            counts[key(train.vocabulary[word])][tag] += 1
            counts[None][tag] += is_rare[word]
        if "O" in train.tagset:  # A list finds no new names, and the rule takes every capital.
            is_outside = np.array(train.tagset) == "O"
            counts[None] += is_outside * counts[None].sum()
            if key is _case:
                counts["capital"] *= ~is_outside
        return cls(train.tagset, key, dict(counts))

    def run(self, batch: Corpus) -> PlainTagging:
        rows = np.array([self.counts.get(self.key(w), self.counts[None]) for w in batch.vocabulary])
        shares = (rows / rows.sum(axis=1, keepdims=True))[batch.word_ids]
        if self.key is _case:  # A sentence's first word is left alone, and a run is one entity.
            shares[batch.offsets[:-1]] = np.array(self.tags) == "O"
        best = shares.argmax(axis=1)
        if "O" in self.tags:
            types = [tag[2:] for tag in np.array(self.tags)[best].tolist()]
            index, starts = {tag: k for k, tag in enumerate(self.tags)}, set(batch.offsets.tolist())
            for t, type in enumerate(types):
                if type:
                    prefix = "I" if t not in starts and types[t - 1] == type else "B"
                    best[t] = index.get(f"{prefix}-{type}", best[t])
        return PlainTagging(best, shares)


def _words_alone(words: list[str]) -> list[list[str]]:
    return [["bias", f"word={word}"] for word in words]


def _ending(word: str) -> tuple[bool, str]:
    return word[0].isupper(), word[-3:].lower()


def _case(word: str) -> str:
    return "capital" if word[0].isupper() else "small"


def _head(train: Corpus) -> Tagger:
    return EncoderTagger.train(train, OTHER_ENCODER, seed=1)


def _recorded(folder: Path, name: str, make: Callable[[], Tagger], texts: list[Corpus]) -> Tagger:
    return replay(functools.cache(make), texts, folder / name)


def _published(source: Source) -> list[str]:
    """These read English, and know people, places and organisations, or Penn or Universal tags."""
    if not source.family.startswith("en_"):
        return []
    if source.task == "pos":
        return ["spacy-xpos" if source.column else "spacy-upos"]
    return ["spacy-ner", "bert-ner"] * ("B-PER" in source.train.tagset)


def _spacy(name: str, pipeline: str) -> Tagger:
    return pretrained.open_published(name, pipeline)


@functools.cache
def _bert(folder: Path) -> Tagger:
    """It runs in bfloat16 where that is faster, and keeps the vectors of its layers."""
    tagger = open_transformers("dslim/bert-base-NER")
    devices.place(tagger.model, devices.chosen(), may_round=True)
    tagger = tagger.cached(folder)
    tagger.own_encoder()
    return tagger


def _foreign(source: Source, others: list[Source], cache: Path) -> Entry | None:
    """Return a CRF from another old domain with the same tags, for which dev is new text too."""
    for other in (replace(other, is_cut=True) for other in others):
        is_alike = (other.task, other.column, other.family[:2]) == (
            source.task,
            source.column,
            source.family[:2],
        )
        if not is_alike or other.name == source.name or len(other.train.tagset) >= 100:
            continue
        unread = [
            name
            for name, text in [
                ("dev", source.dev),
                ("train", source.train),
                *source.targets.items(),
            ]
            if np.isin(text.keys, other.train.keys).mean() < 0.05
        ]
        shared = set(other.train.tagset) & set(source.train.tagset)
        if {"dev", "train"} < set(unread) and len(shared) > 0.8 * len(source.train.tagset):
            return Entry(
                "foreign-crf", shifts.tagger(other, "crfsuite-l1", cache), tuple(unread[2:])
            )
    return None


def _student(source: Source, text: Corpus, labels: Corpus | None, path: Path) -> Tagger:
    if not path.exists():
        crf = seqrisk.CRF.fit(source.train)
        given = {"train": source.train, "dev": source.dev, "labels": labels, "max_dev_loss": 1.0}
        seqrisk.adapt(crf, shifts.cut(text, 30_000), method="judge", output=path, **given)
    return seqrisk.load(path)


def _spoiled(source: Source) -> Iterator[Entry]:
    """The true labels with errors stand in for a strong extractor that is always sure of itself."""
    light, heavy, by_name = RATES[source.task]
    plans = {
        "light": (light, light),
        "heavy": (heavy, heavy),
        "by-name": (by_name, by_name),
        "falling": (light, heavy),
        "rising": (heavy, light),
    }
    texts = [source.train, source.dev, *source.targets.values()]
    tags = tuple(sorted({*source.train.tagset, *source.dev.tagset}))
    if any(np.mean(text.tags_in(tags) == len(tags)) > 0.005 for text in texts):
        tags = tuple(sorted({tag for text in texts for tag in text.tagset}))
    for name, (old, new) in plans.items():
        rng, sentences = np.random.default_rng(zlib.crc32(f"{source.name} {name}".encode())), {}
        for n, text in enumerate(texts):
            best = _spoil(text, tags, old if n < 2 else new, name == "by-name", rng)
            sentences |= dict(zip(text.keys.tolist(), text.split(best), strict=True))
        yield Entry(f"spoiled-{name}", Sure(tags, sentences), tuple(source.targets))


@dataclass(frozen=True, eq=False)
class Sure(Tagger):
    """Looks up each sentence's tags, and gives each of them the probability 0.95."""

    tags: tuple[str, ...]
    sentences: dict
    fingerprint, is_costly = "spoiled", True

    def run(self, batch: Corpus) -> PlainTagging:
        best = np.concatenate([self.sentences[key] for key in batch.keys.tolist()])
        shares = np.full((len(best), len(self.tags)), 0.05 / (len(self.tags) - 1))
        shares[np.arange(len(best)), best] = 0.95
        return PlainTagging(best, shares)


def _spoil(
    text: Corpus, tags: tuple[str, ...], rate: float, by_name: bool, rng: np.random.Generator
) -> np.ndarray:
    """Give tokens another tag. Entities are dropped, retyped, cut short or moved elsewhere."""
    best = text.tags_in(tags)
    best[best == len(tags)] = tags.index("O") if "O" in tags else 0  # A rare tag that it lacks.
    lots = np.array([zlib.crc32(word.encode()) / 2**32 for word in text.vocabulary])[text.word_ids]
    lots = lots if by_name else rng.random(text.n_tokens)
    if "O" not in tags:
        others = rng.permutation(best)
        others = np.where(others == best, (best + 1) % len(tags), others)
        return np.where(lots < rate, others, best)
    index, outside = {tag: k for k, tag in enumerate(tags)}, tags.index("O")
    found = entities(tags, best, text.offsets)
    free = np.flatnonzero(best == outside)
    shapes = np.array([word[0].isupper() for word in text.vocabulary])[text.word_ids[free]]
    false = iter(rng.choice(free, len(found), p=(0.05 + shapes) / (0.05 + shapes).sum()))
    for start, end, type in found.tolist():
        if lots[start] >= rate:
            continue
        fate, other = int(4 * lots[start] / rate), found.types[found.types.index(type) - 1]
        if fate == 0 and other != type:
            best[start:end] = index.get(f"I-{other}", outside)
            best[start] = index.get(f"B-{other}", outside)
        elif fate == 1 and end - start > 1:
            best[end - 1] = outside
        else:
            best[start:end] = outside
            if fate >= 2:
                best[next(false)] = index.get(f"B-{type}", outside)
    return best
