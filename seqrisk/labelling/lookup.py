"""Find labelled sentences in the text by their words, and take them as a plain random sample."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from seqrisk._base.errors import InputError, option, warn
from seqrisk._base.types import Bools, Ints, Keys
from seqrisk.corpus.corpus import UNLABELLED, Corpus, has_words
from seqrisk.corpus.text import Text
from seqrisk.estimation.method import Evidence
from seqrisk.labelling.items import fingerprint
from seqrisk.labelling.labels import Part


@dataclass(frozen=True, slots=True, eq=False)
class Found:
    """The F wanted sentences that a text has, each once, and what is known of the whole text."""

    corpus: Corpus
    copies: Ints  # (F,) how often each occurs
    first: Ints  # (F,) where it first does, counted in sentences
    index: dict[int, int]  # From a sentence's key to its place in the three above.
    sentences: int
    fingerprint: int


class _Matches(NamedTuple):
    """A batch's wanted sentences, each once."""

    corpus: Corpus
    first: Ints
    copies: Ints
    sentences: int
    fingerprint: int


def look_up(text: Text, wanted: Keys) -> Found:
    """Find the sentences with these keys, in one pass over the text."""
    parts: list[Corpus] = []
    first: dict[int, int] = {}
    copies: Counter[int] = Counter()
    sentences = whole = 0
    for matches in text.map(partial(_matches, wanted), "Finding the labels"):
        keys = matches.corpus.keys.tolist() if len(matches.corpus) else []
        new = [i for i, key in enumerate(keys) if key not in first]
        if new or not parts:
            parts.append(matches.corpus.select(np.array(new, dtype=np.int64)))
        first.update((keys[i], sentences + int(matches.first[i])) for i in new)
        copies.update(dict(zip(keys, matches.copies.tolist(), strict=True)))
        sentences, whole = sentences + matches.sentences, (whole + matches.fingerprint) % 2**32
    index = {key: i for i, key in enumerate(first)}
    counts, places = np.array([copies[key] for key in first]), np.array([*first.values()])
    return Found(Corpus.join(parts), counts, places, index, sentences, whole)


def in_random_copies(labelled: Corpus, text: Text, rng: np.random.Generator) -> Corpus:
    """Move each sentence to a random one of its copies, which a tagger of documents tells apart."""
    if labelled.documents is None:
        return labelled
    chosen, seen = [labelled] * len(labelled), np.zeros(len(labelled))
    for batch in filter(len, text.map(partial(_copies, labelled.keys), "Finding the labels")):
        for s in np.flatnonzero(np.isin(labelled.keys, batch.keys)):
            rows = np.flatnonzero(batch.keys == labelled.keys[s])
            seen[s] += len(rows)
            if rng.random() * seen[s] < len(rows):  # Reservoir sampling.
                chosen[s] = batch.select(rng.choice(rows, 1))
    return Corpus.join(chosen).with_tags(labelled.tagset, labelled.tags_in(labelled.tagset))


def _copies(wanted: Keys, batch: Corpus) -> Corpus:
    return batch.select(np.flatnonzero(np.isin(batch.keys, wanted)))


def check_words(batch: Corpus) -> None:
    if not has_words(batch):
        raise InputError("labels are matched to sentences by their words, and this text has none.")


def _matches(wanted: Keys, batch: Corpus) -> _Matches:
    check_words(batch)
    rows = np.flatnonzero(np.isin(batch.keys, wanted))
    _, first, copies = np.unique(batch.keys[rows], return_index=True, return_counts=True)
    return _Matches(batch.select(rows[first]), rows[first], copies, len(batch), fingerprint(batch))


def plain_part(name: str, labelled: Corpus, found: Found, evidence: Evidence) -> Part:
    """Take labelled sentences as a draw in which every sentence had the same chance."""
    if labelled.tag_ids is None:
        raise InputError(
            f"{name} has no tags; add them, or say where they are with {option('column')}."
        )
    _check_origin(name, labelled, found)
    tagged = np.add.reduceat(labelled.tag_ids != UNLABELLED, labelled.offsets[:-1], dtype=np.int64)
    complete = tagged == labelled.lengths
    if not complete.any():
        raise InputError(
            f"{name}: no sentence has a tag on every token. To label single tokens, draw them "
            f"with sample's {option('unit', 'token')}."
        )
    skipped = np.flatnonzero(~complete[: np.flatnonzero(complete)[-1]]) + 1
    labelled = labelled.select(complete)
    labelled = labelled.select(_within_copies(name, labelled, found))
    labelled = evidence.conventions.map_corpus(labelled, evidence.tagger.tags)
    evidence.conventions.check(evidence.tagger.tags, labelled, name)

    rows = np.array([found.index[key] for key in labelled.keys.tolist()])
    share = len(rows) / found.sentences
    neighbours = np.count_nonzero(np.diff(np.unique(found.first[rows])) == 1)
    return Part(
        name,
        found.corpus.select(rows).with_tags(labelled.tagset, labelled.tags_in(labelled.tagset)),
        np.full(len(rows), share),
        found.copies[rows],
        fingerprint(labelled),
        is_plain=True,
        skipped=skipped.tolist(),
        consecutive=bool(neighbours > 5 + len(rows) * (share + 0.25)),
    )


def _check_origin(name: str, labelled: Corpus, found: Found) -> None:
    missing = [s for s, key in enumerate(labelled.keys.tolist()) if key not in found.index]
    if missing:
        raise InputError(
            f"{name}: {len(missing):,} of {len(labelled):,} sentences are not in the text, first "
            f"sentence {missing[0] + 1}: {' '.join(labelled.words(missing[0]))[:60]!r}. Labels "
            "must be a random sample of the text, with the same tokens. If these were taken out "
            "of it, name their file as part of the text too."
        )


def _within_copies(name: str, labelled: Corpus, found: Found) -> Bools:
    """Count no sentence more often than the text has it: a repeated label adds no evidence."""
    seen, kept = Counter[int](), []
    for key in labelled.keys.tolist():
        seen[key] += 1
        kept.append(seen[key] <= found.copies[found.index[key]])
    if not all(kept):
        warn(f"{name} repeats {kept.count(False):,} sentences; only their first labels count.")
    return np.array(kept)
