"""Train the panel's members on whatever labelled text there is, and add the user's own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from seqrisk._base.errors import warn
from seqrisk._base.parallel import shared_out
from seqrisk._base.types import Floats32, Ints
from seqrisk.corpus.corpus import UNLABELLED, Corpus
from seqrisk.corpus.text import tokens_for
from seqrisk.estimation.confidences import Output
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.posterior import best_valid_tags
from seqrisk.judge.leakage import Showing, is_model
from seqrisk.judge.panel import External, Panel
from seqrisk.judge.pooling import Opinion, equal_weights, fit_weights, logs, pool
from seqrisk.judge.shift import Profile, profile
from seqrisk.taggers.encoder.frozen import Encoder, encoding_on
from seqrisk.taggers.encoder.model import EncoderTagger
from seqrisk.taggers.protocol import Member, Tagger, Tagging, distribution, reorder_columns
from seqrisk.taggers.window import WindowTagger

MOST_TRAIN_TOKENS = 500_000
MOST_DEV_TOKENS = 60_000
_NOTABLE_OVERLAP, _NEARLY_ALL = 0.1, 0.9
_FOLD_EPOCHS = 8
_SELF_TAUGHT_EPOCHS = 4  # With more, the judge learns the tagger's mistakes by heart.
_SELF_TAUGHT_HEAD_EPOCHS = 1
_COMPARED = 200  # Sentences, on which two real taggers all but surely differ,
_TELLING_TAGS = 100  # if so many tags there are not the commonest one.
FOLDS = 4
_RUN = 10  # Consecutive sentences that go to the same fold, since neighbours share their words.
_LONG_RUN, _ONE_IN = 40, 5  # The like, for the sentences that are split off as dev.
_LEAST_SPLIT, _AMPLE_DEV_TOKENS = 5000, 20_000

T = TypeVar("T", bound=Tagger)


@dataclass(frozen=True, slots=True, eq=False)
class Labelled:
    train: Corpus | None  # Every token has a tag.
    dev: Corpus | None
    overlap: float  # The share of dev that was left out for being in train.

    @classmethod
    def of(cls, train: Corpus | None, dev: Corpus | None) -> "Labelled":
        overlap = 0.0
        if train is not None and dev is not None:
            seen = np.isin(dev.keys, train.keys)
            telling = dev.lengths * dev.telling
            if (share := float(np.average(seen, weights=telling))) > _NOTABLE_OVERLAP:
                overlap, dev = share, dev.select(~seen) if share < _NEARLY_ALL else None
        train = None if train is None else _complete(train)
        if train is None and dev is not None:
            dev = _complete(dev)
        if dev is not None and len(dev) < FOLDS:
            dev = None
        train = None if train is None else train.thinned(MOST_TRAIN_TOKENS)
        return cls(train, None if dev is None else dev.thinned(MOST_DEV_TOKENS), overlap)

    @property
    def tags(self) -> set[str]:
        return {tag for text in (self.train, self.dev) if text is not None for tag in text.tagset}


def _complete(text: Corpus) -> Corpus | None:
    """Return the sentences in which every token has a tag, if there are any."""
    complete = np.logical_and.reduceat(text.tags_in(text.tagset) != UNLABELLED, text.offsets[:-1])
    if complete.all():
        return text
    return text.select(complete) if complete.any() else None


def split(text: Corpus) -> tuple[Corpus, Corpus] | None:
    """Return a train and a dev text from one, if that is long enough to spare a dev text."""
    if text.n_tokens < _LEAST_SPLIT or len(text) < _ONE_IN * FOLDS:
        return None
    one_in = max(_ONE_IN, text.n_tokens // _AMPLE_DEV_TOKENS)
    is_dev = np.arange(len(text)) // min(_LONG_RUN, len(text) // one_in) % one_in == one_in - 1
    return text.select(~is_dev), text.select(is_dev)


@dataclass(frozen=True, slots=True, eq=False)
class Trained:
    """What all taggers with the same tags and labelled text share."""

    members: Sequence[Member]
    profile: Profile | None = None  # Of dev, or else of train.
    on_dev: Sequence[Floats32] = ()  # (T, K) each member's, from before it saw those labels


def train_members(evidence: Evidence, labelled: Labelled) -> Trained | None:
    """Learn from train, or else from folds of dev."""
    tags, train, dev = sorted({*evidence.tagger.tags, *labelled.tags}), labelled.train, labelled.dev
    if train is not None:
        return on_train(evidence, train, dev, tags)
    return None if dev is None else _on_folds(evidence, dev.with_tags(tags, dev.tags_in(tags)))


def on_train(evidence: Evidence, train: Corpus, dev: Corpus | None, tags: Sequence[str]) -> Trained:
    train, seed = train.with_tags(tags, train.tags_in(tags)), evidence.seed
    with encoding_on(evidence.text.executor):
        # First the head, since an encoder may fail to open.
        heads = [EncoderTagger.train(train, each, seed) for each in _encoders(evidence)]
        lexical = WindowTagger.train(train, seed, evidence.text.threads)
        members: list[Member] = [lexical, *heads]
        old, on_dev = dev or train, [_predict_proba(m, dev, tags) for m in members] if dev else []
    return Trained(members, profile(lexical, old, dev is None), on_dev)


def _on_folds(evidence: Evidence, dev: Corpus) -> Trained:
    seed = evidence.seed
    heads = [partial(EncoderTagger.train, encoder=each, seed=seed) for each in _encoders(evidence)]
    with encoding_on(evidence.text.executor):
        folded = [cross_fit(head, dev) for head in heads]
    window = partial(WindowTagger.train, seed=seed, networks=1, epochs=_FOLD_EPOCHS)
    lexical, held_out = cross_fit(window, dev, evidence.text.threads)
    members, on_dev = zip((lexical, held_out), *folded, strict=True)
    return Trained(members, profile(lexical, dev, True), on_dev)


def consensus(evidence: Evidence, batch: Corpus, tagging: Tagging) -> Ints:
    """Return (T,) the tagger's tags, or those of its pool with the user's judges."""
    tags = evidence.tagger.tags
    if not (externals := _externals(evidence, tags)):
        return tagging.best
    own = Opinion.of(tagging, Output(tags, tagging.best, batch.offsets, evidence.conventions))
    given = [own.logs(), *(logs(distribution(m.run(batch), tags, tags)) for m in externals)]
    return best_valid_tags(tags, pool(given, equal_weights(len(given))), batch.offsets)


def self_taught(evidence: Evidence, output: Corpus) -> Trained:
    """Learn the `consensus` on some new text, too briefly to copy it.

    The lexical member then judges each word by its spelling and use alone.
    """
    seed, epochs = evidence.seed, _SELF_TAUGHT_HEAD_EPOCHS
    with encoding_on(evidence.text.executor):
        heads = [EncoderTagger.train(output, each, seed, epochs) for each in _encoders(evidence)]
    lexical = WindowTagger.train(output, seed, networks=1, epochs=_SELF_TAUGHT_EPOCHS)
    return Trained([replace(lexical, word_dropout=True), *heads])


def build_panel(
    evidence: Evidence, trained: Trained, dev: Corpus | None
) -> tuple[Panel, Floats32 | None]:
    """Return the panel, with the tagger's tags first, and (T, K) its probabilities on dev."""
    own, learned = evidence.tagger.tags, trained.members[0].tags
    tags = own + tuple(tag for tag in learned if tag not in own)
    externals = _externals(evidence, tags)
    members = [*trained.members, *externals]
    if dev is None:
        return Panel(tags, members, equal_weights(len(members))), None
    given = [reorder_columns(probabilities, learned, tags) for probabilities in trained.on_dev]
    heard = [True] * len(given)
    for member in externals:
        given.append(_predict_proba(member, dev, tags))
        heard.append(not _has_seen(member, given[-1], given[0], dev, evidence))
        if not heard[-1]:
            warn(f"the judge {member.name} seems to have learned the dev text, so it gets no say.")
    if len(members) == 1:
        return Panel(tags, members, (1.0,)), given[0]
    first = slice(tokens_for(len(tags)))
    stacked = [logs(p[first].astype(float)) for p in compress(given, heard)]
    weights = np.zeros(len(members))
    weights[heard] = fit_weights(stacked, dev.tags_in(tags)[first])
    return Panel(tags, members, weights.tolist()), pool(list(map(logs, given)), weights.tolist())


def _has_seen(
    member: External, opinion: Floats32, lexical: Floats32, dev: Corpus, evidence: Evidence
) -> bool:
    """Take (T, K) the probabilities on dev of a user's judge, and of the lexical member."""
    raw = opinion - opinion.min(axis=1, keepdims=True) + 1e-12  # Without the pool's floor.
    own, rival = (
        Showing.of_posterior(dev, member.tags, p, evidence.conventions)
        for p in (raw / raw.sum(axis=1, keepdims=True), lexical)
    )
    if not is_model(evidence.judges[member.name]):
        own = replace(own, surprise=np.inf)
    return own.betrays_training(rival)


def independent(evidence: Evidence, sample: Corpus) -> Evidence:
    """Leave out a judge that is the tagger itself, or its stored output."""
    if not evidence.judges:
        return evidence
    tagger, text, judges = evidence.tagger, sample.select(slice(_COMPARED)), dict(evidence.judges)
    own = np.array(tagger.tags)[tagger.run(text).best]
    is_telling = len(own) - np.unique(own, return_counts=True)[1].max() >= _TELLING_TAGS
    for name, judge in evidence.judges.items():
        is_suspect = is_telling or judge.fingerprint == tagger.fingerprint
        if is_suspect and (np.array(judge.tags)[judge.run(text).best] == own).all():
            warn(f"{name} tags just as the tagger does, and so cannot judge it; it is left out.")
            del judges[name]
    return evidence if len(judges) == len(evidence.judges) else replace(evidence, judges=judges)


def _externals(evidence: Evidence, tags: tuple[str, ...]) -> list[External]:
    return [External(tags, name, j.fingerprint, j) for name, j in evidence.judges.items()]


def _encoders(evidence: Evidence) -> list[str | Encoder]:
    return [encoder] if (encoder := evidence.encoder or evidence.layers) else []


def _predict_proba(member: Member, text: Corpus, tags: Sequence[str]) -> Floats32:
    text = text.without_tags()
    member = member.with_target_counts(text)
    taggings = map(member.run, text.batches(tokens_for(len(tags))))
    return np.vstack([distribution(t, member.tags, tags).astype(np.float32) for t in taggings])


def cross_fit(train: Callable[[Corpus], T], text: Corpus, threads: int = 1) -> tuple[T, Floats32]:
    """Return one fold's tagger, and (T, K) the held-out probabilities of `text.tagset`.

    What is calibrated on these holds for that tagger, and would not for one that learned more.
    """
    folds = np.arange(len(text)) // min(_RUN, len(text) // FOLDS) % FOLDS
    probabilities = np.empty((text.n_tokens, len(text.tagset)), np.float32)

    def without(fold: int) -> T:
        tagger = train(text.select(folds != fold))
        tagging = tagger.run(text.select(folds == fold).without_tags())
        rows = np.repeat(folds == fold, text.lengths)
        probabilities[rows] = distribution(tagging, tagger.tags, text.tagset)
        return tagger

    with threadpool_limits(1):  # Or a fold that lifts its own limit would lift the others'.
        first, *_ = shared_out(without, range(FOLDS), threads)
    return first, probabilities
