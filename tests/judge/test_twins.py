"""A tagger that has learned all the labelled text is calibrated through a twin."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import seqrisk
from seqrisk import CRF, HMM, Corpus
from seqrisk.judge.members import split
from tests.judge.test_any_tagger import blurred, estimated, texts
from tests.judge.test_estimates import codes


@cache
def old_text():
    return Corpus.join([blurred(10, seed, 0.2) for seed in range(100, 220)])


def has_twin(result):
    return bool(result.diagnostics["signals"]["twin"])


@pytest.mark.parametrize("kind", [CRF, HMM])
@pytest.mark.parametrize("tag_map", [None, {"LOC": "PLACE"}], ids=["plain", "mapped"])
def test_the_training_text_alone_gives_an_estimate_near_the_truth(kind, tag_map):
    tagger, new = kind.fit(old_text()), texts()[2]
    result = seqrisk.estimate(tagger, new, method="judge", train=old_text(), tag_map=tag_map)
    truth, metric = seqrisk.score(tagger, new).metrics["f1"].value, result.metrics["f1"]
    assert has_twin(result)
    assert metric.low <= truth <= metric.high
    assert metric.value == pytest.approx(truth, abs=0.08)  # The fall is over 0.2.


def test_a_weak_model_s_training_text_is_told_by_its_words():
    tagger = CRF.fit(old_text(), l2=300)  # It does no better there than on any other text.
    learned, unseen = (estimated(tagger, train=text)[0] for text in (old_text(), texts()[1]))
    assert (has_twin(learned), learned.dev) == (True, {})
    assert not unseen.diagnostics["signals"]["learned"]


def test_the_twin_s_score_is_not_shown_as_the_tagger_s(tmp_path):
    tagger, path = CRF.fit(old_text()), tmp_path / "estimator"
    first, _ = estimated(tagger, train=old_text(), save_estimator=path)
    again = seqrisk.estimate(tagger, texts()[2], estimator=path)
    assert first.dev == again.dev == {}
    assert again.metrics == first.metrics
    assert "no-dev" in codes(again)


def test_a_tagger_that_learned_dev_too_has_a_twin():
    train, dev = old_text(), texts()[1]
    result, is_covered = estimated(CRF.fit(Corpus.join([train, dev])), train=train, dev=dev)
    assert "dev-seen" in codes(result)
    assert has_twin(result)
    assert is_covered


@pytest.mark.parametrize("kind", [CRF, HMM])
def test_a_tagger_that_learned_other_text_too_has_none(kind):
    tagger = kind.fit(Corpus.join([old_text(), blurred(100, 7, 0.7)]))
    result, _ = estimated(tagger, train=old_text())
    assert result.diagnostics["signals"]["learned"]
    assert not has_twin(result)


def test_a_tagger_whose_features_train_lacks_has_none():
    def featured(text):
        return replace(text, items=[[[word] for word in row] for row in text])

    train, (_, dev, new) = old_text(), texts()
    tagger = CRF.fit(featured(Corpus.join([train, dev])))
    result, _ = estimated(tagger, featured(new), train=train, dev=featured(dev))
    assert "dev-seen" in codes(result)
    assert not has_twin(result)


def test_a_twin_has_the_given_tags_in_their_order_even_if_one_is_unused():
    tags = ("O", "B-ORG", "B-PER", "B-LOC")
    labelled = old_text().with_tags(tags, old_text().tags_in(tags))
    for tagger in CRF.fit(labelled), HMM.fit(labelled):
        twin = tagger.twin(labelled, labelled)
        assert twin.tags == tags
        assert np.mean(twin.run(labelled).best == labelled.tag_ids) > 0.95


def test_a_split_keeps_every_sentence_once_and_spares_a_short_text():
    train, dev = split(old_text())
    assert sorted([*train.keys, *dev.keys]) == sorted(old_text().keys)
    assert len(dev) == len(old_text()) // 5
    assert split(old_text().select(slice(50))) is None


def test_labels_that_a_model_learned_count_as_train_though_they_are_in_dev():
    (train, dev, _), labels = texts(), blurred(300, 7, 0.7)
    labels = labels.select(labels.telling)
    model = seqrisk.adapt(
        CRF.fit(train), labels.without_tags(), train=train, dev=dev, labels=labels
    )
    misplaced, _ = estimated(model, train=train, dev=Corpus.join([dev, labels]))
    placed, _ = estimated(model, train=Corpus.join([train, labels]), dev=dev)
    assert misplaced.metrics == placed.metrics
    assert "labels-learned" not in codes(misplaced)
