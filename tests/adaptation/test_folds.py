"""`folds`: all the labels are learned, and the gain is measured by cross-fitting."""

from dataclasses import replace

import numpy as np
import pytest

import seqrisk
from seqrisk import Corpus, InputError
from seqrisk.adaptation.certifying import Supervision
from seqrisk.corpus.text import Text
from seqrisk.estimation.method import Evidence
from tests.adaptation.languages import sample

pytestmark = pytest.mark.filterwarnings("ignore::seqrisk.SeqriskWarning")


def random_sentences(gold, count, seed=0):
    return gold.select(np.random.default_rng(seed).permutation(len(gold))[:count])


def accuracy(model, gold):
    return np.mean(np.concatenate(model.predict(gold)) == np.concatenate(gold.tags()))


def test_the_model_is_the_one_that_learns_all_labels_and_its_gain_is_certified():
    old, gold = seqrisk.train(sample(0, 20), iterations=15), sample(1, 600)
    options = {"method": "self-training", "labels": random_sentences(gold, 150)}
    plain, new = (seqrisk.adapt(old, gold, folds=folds, **options) for folds in (None, 4))
    gain = new.report.gain
    assert new.fingerprint == plain.fingerprint
    assert (gain.folds, gain.tokens) == (4, new.report.labels)
    truth, width = accuracy(new, gold) - accuracy(old, gold), gain.high - gain.low
    assert 0 < gain.low < gain.value == pytest.approx(truth, abs=width)
    assert gain.score.value == pytest.approx(accuracy(new, gold), abs=width)
    assert "labels in 4 folds" in str(new.report)


def test_the_interval_covers_for_a_model_that_learns_its_labels_by_heart():
    """Each word has a random tag, and most are rare. On its own labels the model is perfect."""
    rng, covered = np.random.default_rng(0), []
    ids, tag_of = rng.zipf(1.2, (1500, 6)) % 5000, rng.choice(["A", "B", "C"], 5000)
    gold = Corpus.from_sentences(ids.astype(str).tolist(), tag_of[ids].tolist())

    def memoriser(labels):
        return seqrisk.train(labels, kind="hmm", smoothing=1e-6)

    old = memoriser(random_sentences(gold, 3))
    evidence = Evidence(old, Text.of(gold.without_tags()))
    for seed in range(1, 41):
        labels, seeded = random_sentences(gold, 60, seed), replace(evidence, seed=seed)
        new = memoriser(labels)
        given = Supervision.of(labels, None, seeded, {}, folds=10)
        gain = given.gain(new, seeded, memoriser)
        rest = gold.select(~np.isin(gold.keys, labels.keys))
        covered.append(gain.low <= accuracy(new, rest) - accuracy(old, rest) <= gain.high)
    assert accuracy(new, labels) > 0.99 > 0.8 > accuracy(new, rest)
    assert np.mean(covered) >= 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 5, "labels": None}, "needs `labels`"),
        ({"folds": 1}, "from 2 to 20"),
        ({"folds": 5, "hold_out": 0.5}, "not both"),
        ({"folds": 5, "labels": sample(1, 100).select(slice(1))}, "label about 30"),
    ],
)
def test_folds_that_cannot_be_made_are_refused(options, message):
    old, gold = seqrisk.train(sample(0, 20), iterations=5), sample(1, 100)
    with pytest.raises(InputError, match=message):
        seqrisk.adapt(old, gold, **{"labels": random_sentences(gold, 30)} | options)
