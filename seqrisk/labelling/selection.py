"""Draw a request from a text of any size."""

import hashlib
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from pathlib import PurePath
from typing import Any, Literal, NamedTuple

import numpy as np

from seqrisk._base.arrays import sequence_of
from seqrisk._base.errors import InputError, option, warn
from seqrisk._base.types import Floats, Ints
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.corpus.text import Text
from seqrisk.estimation.method import Evidence
from seqrisk.labelling import design
from seqrisk.labelling.answers import label_names
from seqrisk.labelling.checks import FEW_ITEMS
from seqrisk.labelling.forecast import Forecaster
from seqrisk.labelling.items import Code, Item, fingerprint
from seqrisk.labelling.labels import Labels, token_keys
from seqrisk.labelling.lookup import check_words
from seqrisk.labelling.request import Request

_PILOT_TOKENS = 10_000
_NEIGHBOURS = 3


class Budget(NamedTuple):
    """So many tokens in whole sentences, so many single tokens, or so many sentences."""

    size: int
    of: Literal["tokens", "single tokens", "sentences"]


def draw(evidence: Evidence, forecaster: Forecaster, budget: Budget, earlier: Labels) -> Request:
    """Draw from what is not labelled yet, after a pilot that sets the floor on probabilities."""
    pilot = evidence.text.sample(_PILOT_TOKENS, evidence.seed)
    check_words(pilot)
    mean_variance = float(_with_variances(forecaster, pilot)[1].mean())
    # Requests that differ in any of these are independent, and so can be combined.
    known, single = earlier.token_keys, budget.of == "single tokens"
    size = tuple(budget) if budget.of == "sentences" else (budget.size, single)
    continues = (earlier.parts[-1].request, len(known)) if earlier.parts else ()
    settings = repr((int(evidence.seed), *size, evidence.tagger.fingerprint, *continues))
    name = int.from_bytes(hashlib.blake2b(settings.encode(), digest_size=4).digest())
    rng = np.random.default_rng(name)

    pool, text, longest = _Pool(budget.size), 0, 1
    for batch, variance in evidence.text.map(partial(_with_variances, forecaster), "Choosing"):
        starts = np.arange(batch.n_tokens) if single else batch.offsets[:-1]
        cost, summed = np.diff(starts, append=batch.n_tokens), np.add.reduceat(variance, starts)
        if budget.of == "sentences":
            priority = design.sentence_priorities(summed, mean_variance * pilot.lengths.mean())
            cost = np.ones_like(cost)
        else:
            priority = design.priorities(summed, cost, mean_variance)
        is_open = ~np.isin(token_keys(batch)[starts], known)
        keys = np.where(is_open, rng.random(len(cost)) / priority, np.inf)
        pool.offer(batch, starts, cost, priority, keys)
        text, longest = fingerprint(batch, text), int(cost[is_open].max(initial=longest))
    _check_size(len(pool.kept), budget.size, longest, pool.threshold)

    items, passages = [], _passages(evidence.text, {c.number for c in pool.kept})
    for place, index in enumerate(rng.permutation(len(pool.kept)).tolist()):
        c = pool.kept[index]
        probability = float(np.float32(design.probabilities(np.array(c.priority), pool.threshold)))
        drawn = name, text, len(pool.kept), place, c.sentence, c.position, single, probability
        items.append(Item(Code(*drawn, *continues), c.words, c.suggested, *passages[c.number]))
    return Request(items, evidence.tagger.tags, label_names(evidence))


@dataclass(frozen=True, slots=True)
class _Candidate:
    key: float
    cost: int
    priority: float
    number: int  # Of its sentence in the text.
    sentence: int
    position: int
    words: list[str]
    suggested: list[str]


class _Pool:
    """The items with the smallest keys so far that fit the budget, and the next key."""

    def __init__(self, budget: int) -> None:
        self.budget, self.threshold, self.sentences = budget, np.inf, 0
        self.kept: list[_Candidate] = []

    def offer(
        self, batch: Corpus, starts: Ints, cost: Ints, priority: Floats, keys: Floats
    ) -> None:
        new, old = np.flatnonzero(keys < self.threshold), len(self.kept)
        taken, threshold = design.smallest_within(
            np.append([c.key for c in self.kept], keys[new]),
            np.append([c.cost for c in self.kept], cost[new]),
            self.budget,
        )
        self.threshold = min(self.threshold, threshold)
        entering = new[taken[taken >= old] - old]
        sentences = sequence_of(batch.offsets)[starts[entering]]
        distinct = np.unique(sentences)
        chosen = batch.select(distinct)
        shown = dict(zip(distinct.tolist(), zip(chosen, chosen.tags(), strict=True), strict=True))
        self.kept = [self.kept[i] for i in taken[taken < old]]
        for i, s in zip(entering.tolist(), sentences.tolist(), strict=True):
            where = self.sentences + s, int(batch.keys[s]), int(starts[i] - batch.offsets[s])
            self.kept.append(_Candidate(keys[i], cost[i], priority[i], *where, *shown[s]))
        self.kept.sort(key=lambda candidate: candidate.key)
        self.sentences += len(batch)


def _passages(text: Text, numbers: set[int]) -> dict[int, tuple[str, list[str], list[str], Any]]:
    """Return each numbered sentence's document, its neighbours there, and its words' offsets."""
    wanted = np.unique(np.add.outer(list(numbers), np.arange(-_NEIGHBOURS, _NEIGHBOURS + 1)))
    found: dict[int, tuple[str, str]] = {}
    bounds, start = {}, 0
    for batch in text.batches():
        documents = batch.fields.get("document", [""] * len(batch))
        for number in wanted[(wanted >= start) & (wanted < start + len(batch))].tolist():
            s = number - start
            found[number] = str(documents[s]), " ".join(batch.words(s))
            if batch.bounds is not None and batch.documents and batch.documents[s]:
                bounds[number] = batch.bounds[batch.offsets[s] : batch.offsets[s + 1]].tolist()
        start += len(batch)

    def side(number: int, step: int) -> list[str]:
        others = (found.get(number + step * n, (None, "")) for n in range(1, _NEIGHBOURS + 1))
        return [words for _, words in takewhile(lambda row: row[0] == found[number][0], others)]

    def name(number: int) -> str:
        return found[number][0] if number in bounds else PurePath(found[number][0]).name

    return {n: (name(n), side(n, -1)[::-1], side(n, 1), bounds.get(n, ())) for n in numbers}


def _with_variances(forecaster: Forecaster, batch: Corpus) -> tuple[Corpus, Floats]:
    tags = forecaster.tagger.tags
    forecast = forecaster(batch)
    variances = design.variances(forecast.expected(), is_entity_tagset(tags))
    return batch.with_tags(tags, forecast.tagging.best), variances


def _check_size(items: int, budget: int, longest: int, threshold: float) -> None:
    if not items and threshold == np.inf:
        raise InputError("all of the text is labelled already, so there is nothing to ask for.")
    if longest > budget:
        raise InputError(
            f"the text has a sentence of {longest:,} tokens, which a budget of {budget:,} could "
            "never include. Raise the budget, split the sentence, or use "
            f"{option('unit', 'token')}."
        )
    if threshold == np.inf:
        warn("the budget covers the whole text, so all of it that lacks a label is asked for.")
    elif items < FEW_ITEMS:
        warn(
            f"the request has only {items} items, too few for a useful interval; raise the budget."
        )
