"""Several draws as one sample, also for a model that has learned some of their labels.

The draws are put in a row. Each is read as a sample of what those before it left unlabelled, and
what a model has learned comes before them all. `design.weights` turns that into weights.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from seqrisk._base.errors import InputError, option
from seqrisk._base.types import Bools, Floats, Ints
from seqrisk.corpus.corpus import UNLABELLED, Corpus, mix
from seqrisk.corpus.text import Text
from seqrisk.estimation.learned import Learned
from seqrisk.labelling import design
from seqrisk.labelling.checks import is_concentrated_in
from seqrisk.labelling.labels import Labels, Part, is_labelled, token_keys


@dataclass(frozen=True, slots=True, eq=False)
class Rounds:
    """n items. No token is labelled in two rounds."""

    labels: Labels  # As they were given.
    corpus: Corpus
    round: Ints  # (n,) from 1, or 0 for an item that a model has learned
    probability: Floats  # (n,) of being drawn in its round, given the earlier ones
    copies: Floats  # (n,) how many of the text's items it is the label of

    @classmethod
    def of(cls, labels: Labels, models: Sequence[Learned], text: Text) -> "Rounds":
        """Refuse labels that leave no sample to grade these models by."""
        learned, fresh = [], []
        for number, part in enumerate(by_round(labels), 1):
            is_fresh = _unlearned(part, models, text)
            if not is_fresh.all():
                learned.append((0, part.select(~is_fresh)))
            if is_fresh.any():
                fresh.append((number, _held_back(part, is_fresh)))
        parts: list[Part] = []
        numbers: list[int] = []
        for number, part in learned + fresh:
            if new := _new_in(part, Labels(parts)):
                parts.append(new)
                numbers += [number] * len(new.corpus)
        rounds = np.array(numbers)
        if not rounds.any():
            raise InputError(
                f"the model was adapted with the labels in {labels.parts[0].name}, so they would "
                f"flatter it. Sample again with these as {option('labels')} and give all the "
                f"files, or keep some back next time with adapt's {option('hold_out')}."
            )
        probability = np.concatenate([part.probability for part in parts])
        if np.count_nonzero(rounds) < 2 and probability[rounds > 0].min() < 1:
            raise InputError("one labelled item gives no interval; label about 30 or more.")
        copies = np.concatenate([part.copies / _repeats(part) for part in parts])
        return cls(labels, Labels(parts).corpus, rounds, probability, copies)

    @property
    def tokens(self) -> Ints:
        """(n,) the labelled tokens of each item."""
        return np.add.reduceat(is_labelled(self.corpus), self.corpus.offsets[:-1], dtype=np.int64)

    @property
    def sampled_tokens(self) -> int:
        """The labelled tokens that no model has learned."""
        return int(self.tokens[self.round > 0].sum())


def by_round(labels: Labels) -> list[Part]:
    """Put each request after those that it continues, and refuse it if they are missing."""
    parts = sorted(labels.parts, key=lambda part: (part.known, part.request))
    for i, part in enumerate(parts):
        given = len(Labels(parts[:i]).token_keys)
        if part.known and (given < part.known or all(p.request != part.follows for p in parts)):
            raise InputError(
                f"{part.name} leaves out {part.known:,} tokens that were labelled before it was "
                "drawn, so it is no sample on its own. Give all those earlier labels too."
            )
    return parts


def hold_out(
    labels: Labels, share: float, model: Learned, text: Text, seed: int
) -> tuple[Labels, list[Part]]:
    """Return the labels to learn, and about `share` of those that are new to the model.

    The latest are held out. Were it the earlier ones, a later draw would tell the model of them.
    """
    parts = by_round(labels)
    unlearned = [_unlearned(part, [model], text) for part in parts]
    wanted = share * sum(p.labelled[u].sum() for p, u in zip(parts, unlearned, strict=True))
    learned, held = [], []
    for part, is_new in zip(parts[::-1], unlearned[::-1], strict=True):
        _, lots = np.unique(mix(part.item_keys + np.uint64(seed % 2**64)), return_inverse=True)
        sizes = np.bincount(lots, part.labelled * is_new)  # Copies of an item share a lot.
        is_held = is_new & (np.cumsum(sizes) - sizes / 2 < wanted)[lots]
        wanted -= sizes.sum()
        if is_held.any():
            held.append(part.select(is_held))
        if not is_held.all():
            learned.append(part.select(~is_held))
    if (count := sum(len(part.corpus) for part in held)) < 2 or not learned:
        raise InputError(
            f"holding out {share:g} of the labels that the model has not learned keeps back "
            f"{count:,} of {len(labels.corpus):,} items. Both learning and the interval need some; "
            "change the share, or label more."
        )
    return Labels(learned[::-1]), held


def _unlearned(part: Part, models: Sequence[Learned], text: Text) -> Bools:
    """Return (n,) the items that are new to all the models. A draw may meet others by chance."""
    is_new = np.ones(len(part.corpus), bool)
    for model in models:
        if part.request in model.requests or is_concentrated_in(model.sentences, part, text):
            is_new &= np.isin(part.item_keys, model.held_out)
    return is_new


def _held_back(part: Part, is_held: Bools) -> Part:
    probability = design.held_back(part.probability, float(is_held.mean()), part.copies)
    return replace(part, probability=probability).select(is_held)


def _new_in(part: Part, earlier: Labels) -> Part | None:
    """Drop the labels of tokens that an earlier round has."""
    corpus = part.corpus
    is_known = np.isin(token_keys(corpus), earlier.token_keys)
    tags = np.where(is_known, UNLABELLED, corpus.tags_in(corpus.tagset))
    part = replace(part, corpus=corpus.with_tags(corpus.tagset, tags))
    return part.select(part.labelled > 0) if part.labelled.any() else None


def _repeats(part: Part) -> Ints:
    _, inverse, counts = np.unique(part.item_keys, return_inverse=True, return_counts=True)
    return counts[inverse]
