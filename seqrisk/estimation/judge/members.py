"""Train the panel's members on whatever labelled text there is, and add the user's own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from seqrisk._base.errors import warn
from seqrisk._base.types import Floats
from seqrisk.corpus.corpus import Corpus
from seqrisk.estimation.judge.familiarity import profile
from seqrisk.estimation.judge.labelled import Labelled
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.shift import Profile
from seqrisk.panel.cross_fitting import cross_fit
from seqrisk.panel.external import External
from seqrisk.panel.panel import Panel
from seqrisk.panel.pooling import distribution, equal_weights, fit_weights, in_order, logs, pool
from seqrisk.taggers.encoder.model import EncoderTagger
from seqrisk.taggers.protocol import Tagger
from seqrisk.taggers.window import WindowTagger

_FOLD_EPOCHS = 8
_SELF_TAUGHT_EPOCHS = 4  # With more, the judge learns the tagger's mistakes by heart.
_SELF_TAUGHT_HEAD_EPOCHS = 1
_COMPARED = 200  # Sentences, on which two real taggers all but surely differ,
_TELLING_TAGS = 100  # if so many tags there are not the commonest one.


@dataclass(frozen=True, slots=True, eq=False)
class Trained:
    """What all taggers with the same tags and labelled text share."""

    members: Sequence[Tagger]
    profile: Profile | None = None  # Of dev, or else of train.
    on_dev: Sequence[Floats] = ()  # (T, K) each member's, from before it saw those labels


def taught(evidence: Evidence, labelled: Labelled) -> Trained | None:
    """Learn from train, or else from folds of dev."""
    tags, train, dev = sorted({*evidence.tagger.tags, *labelled.tags}), labelled.train, labelled.dev
    if (text := train or dev) is None:
        return None
    text, threads = text.with_tags(tags, text.tags_in(tags)), evidence.text.threads
    window = partial(WindowTagger.train, seed=evidence.seed)
    heads = [partial(EncoderTagger.train, encoder=e, seed=evidence.seed) for e in _named(evidence)]
    if train is None:
        lexical, held_out = cross_fit(
            partial(window, networks=1, epochs=_FOLD_EPOCHS), text, threads
        )
        folded = [cross_fit(head, text) for head in heads]
        members, on_dev = zip((lexical, held_out), *folded, strict=True)
    else:
        trained = [head(text) for head in heads]  # First, since an encoder may fail to open.
        members = (lexical := window(text, threads=threads)), *trained
        on_dev = () if dev is None else tuple(_says(m, dev, tags) for m in members)
    old, learned = dev or text, train is None or dev is None
    return Trained(members, profile(lexical, old, lexical.spelling(old), learned), on_dev)


def self_taught(evidence: Evidence, output: Corpus) -> Trained:
    """Learn the tagger's own output, and then judge each word by its spelling and use alone."""
    seed, epochs = evidence.seed, _SELF_TAUGHT_HEAD_EPOCHS
    heads = [EncoderTagger.train(output, name, seed, epochs) for name in _named(evidence)]
    lexical = WindowTagger.train(output, seed, networks=1, epochs=_SELF_TAUGHT_EPOCHS)
    return Trained([replace(lexical, word_dropout=True), *heads])


def convene(
    evidence: Evidence, trained: Trained, dev: Corpus | None
) -> tuple[Panel, Floats | None]:
    """Return the panel, with the tagger's tags first, and (T, K) its probabilities on dev."""
    own, learned = evidence.tagger.tags, trained.members[0].tags
    tags = own + tuple(tag for tag in learned if tag not in own)
    externals = [External(tags, name, j.fingerprint, j) for name, j in evidence.judges.items()]
    members = [*trained.members, *externals]
    if dev is None:
        return Panel(tags, members, equal_weights(len(members))), None
    given = [in_order(probabilities, learned, tags) for probabilities in trained.on_dev]
    given = [logs(p) for p in (*given, *(_says(member, dev, tags) for member in externals))]
    weights = fit_weights(given, dev.tags_in(tags)) if len(members) > 1 else (1.0,)
    return Panel(tags, members, weights), pool(given, weights)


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


def _named(evidence: Evidence) -> list[str]:
    return [evidence.encoder] if evidence.encoder else []


def _says(member: Tagger, dev: Corpus, tags: Sequence[str]) -> Floats:
    return distribution(member.run(dev.without_tags()), member.tags, tags)
