"""Each rate against a count that is made case by case."""

from itertools import pairwise

import numpy as np
import pytest

from seqrisk import Corpus
from seqrisk._base.arrays import Groups
from seqrisk.corpus.conventions import Conventions
from seqrisk.estimation.confidences import Confidences, Output
from seqrisk.judge.rates import RATES, Comparison

PARTS, ENTITIES = ("NOUN", "VERB", "DET"), ("O", "B-PER", "I-PER", "B-LOC", "I-LOC")


def comparison(tags, seed):
    rng = np.random.default_rng(seed)
    sentences = [[f"w{n}" for n in rng.integers(12, size=rng.integers(3, 9))] for _ in range(40)]
    batch = Corpus.from_sentences([*sentences, sentences[0]])
    judged = rng.dirichlet(np.full(len(tags), 0.15), batch.n_tokens)
    said = judged.argmax(axis=1)
    best = np.where(rng.random(len(said)) < 0.3, rng.integers(len(tags), size=len(said)), said)
    tagger, judge = (Output(tags, own, batch.offsets, Conventions()) for own in (best, said))
    clear = np.where(rng.random(len(said)) < 0.5, said, -1)
    known = rng.random(len(batch.vocabulary)) < 0.5
    return Comparison(batch, tagger, Confidences.under(judged, judge), clear, known)


def rates(found):
    return dict(zip(RATES, found.rates(Groups.of(found.batch.offsets))[0].tolist(), strict=True))


@pytest.mark.parametrize("seed", range(3))
def test_a_sure_entity_is_wrong_unless_the_tagger_has_the_very_same(seed):
    found = comparison(ENTITIES, seed)
    said = zip(found.judge.output.entities.tolist(), found.judge.entities, strict=True)
    sure = {span for span, probability in said if probability > 0.6}
    assert rates(found)["sure"] == [len(sure), len(sure - set(found.tagger.entities.tolist()))]


@pytest.mark.parametrize("tags", [PARTS, ENTITIES])
def test_recurring_words_are_paired_with_their_next_occurrence_outside_copies(tags):
    found = comparison(tags, 0)
    words = found.batch.word_ids[: found.batch.offsets[-2]]
    own, judge = (
        [tags[k].split("-")[-1] for k in output.best]
        for output in (found.tagger, found.judge.output)
    )
    counted = {"consistent": np.zeros(2), "novel": np.zeros(2)}
    for word in set(words.tolist()):
        for a, b in pairwise(np.flatnonzero(words == word)):
            if {own[a], own[b]} != {"O"}:
                case = np.array([1, own[a] != own[b]]) * ((b - a) / 1000) ** 0.5
                counted["consistent"] += case * (judge[a] == judge[b])
                counted["novel"] += case * (not found.known[word])
    for name, expected in counted.items():
        assert rates(found)[name] == pytest.approx(expected)
