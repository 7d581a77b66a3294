"""Baselines and `score`, against their definitions, seqeval and a perfectly calibrated tagger."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from seqeval import metrics as seqeval

import seqrisk
from seqrisk import InputError, Result, chain
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.metrics import Counts
from seqrisk.estimation.confidences import Confidences, Coverage, Output
from seqrisk.estimation.losses import fit_inverse_temperature, tempered
from seqrisk.estimation.sampling import SentenceSums, sentence_rows
from seqrisk.taggers.protocol import PlainTagging
from tests import toy

NEW = toy.corpus(3000, seed=1, noise=0.3)


@pytest.fixture(scope="module")
def model():
    return seqrisk.train(toy.corpus(100), l2=1)


@pytest.fixture(scope="module")
def namer():
    return seqrisk.train(toy.corpus(100, entities=True), l2=1)


def labelled_by(model, inverse_temperature=1.0):
    """Draw the labels from the tagger's own distribution, so that it is calibrated."""
    scores = tempered(model.run(NEW), inverse_temperature).chain
    return NEW.with_tags(model.tags, chain.sample(scores, np.random.default_rng(0)))


def values(result):
    return {name: metric.value for name, metric in result.metrics.items()}


def test_score_agrees_with_seqeval(namer):
    gold = toy.corpus(300, seed=2, noise=0.3, entities=True)
    result, pair = seqrisk.score(namer, gold), (gold.tags(), namer.predict(gold))
    for name in ("accuracy", "precision", "recall", "f1"):
        assert values(result)[name] == pytest.approx(getattr(seqeval, f"{name}_score")(*pair))
    assert result.per_type[0].f1 == pytest.approx(seqeval.f1_score(*pair))
    errors = gold.n_tokens - np.trace(result.confusion.counts)
    assert errors == sum(word.errors for word in result.costly_words)
    assert errors == pytest.approx(gold.n_tokens * (1 - seqeval.accuracy_score(*pair)))


def test_a_tag_that_the_tagger_lacks_is_an_error_but_not_an_infinite_loss(model):
    gold = [(["the", "dogs"], ["DET", "NOUN"]), (["the", "dogs"], ["DET", "RARE"])]
    with pytest.warns(seqrisk.SeqriskWarning, match="RARE"):
        result = seqrisk.score(model, gold)
    assert values(result)["accuracy"] == 0.75
    assert values(result)["log_loss"] == pytest.approx(
        values(seqrisk.score(model, gold[:1]))["log_loss"]
    )
    assert [warning.code for warning in result.warnings] == ["log-loss-partial"]


def test_confidence_is_right_for_a_calibrated_tagger(model):
    estimated = values(seqrisk.estimate(model, NEW, method="confidence"))
    assert estimated == pytest.approx(values(seqrisk.score(model, labelled_by(model))), abs=0.015)
    entropy = chain.entropy(model.scores(NEW)).sum() / NEW.n_tokens
    assert estimated["log_loss"] == pytest.approx(entropy)


def test_an_entity_needs_all_its_tokens_and_no_more():
    probabilities = np.array([[0.1, 0.9, 0], [0.2, 0, 0.8], [0.75, 0, 0.25], [0.4, 0.6, 0]])
    tagging = PlainTagging(probabilities.argmax(axis=1), probabilities)
    output = Output(("O", "B-X", "I-X"), tagging.best, np.array([0, 4]), Conventions())
    found = Confidences.own(tagging, output)
    assert_allclose(found.entities, [0.8 - 0.25, 0.6], atol=1e-6)
    assert found.starts.sum() == pytest.approx(0.9 + 0.6)


def test_temperature_scaling_undoes_overconfidence(model):
    dev = labelled_by(model, inverse_temperature=0.5)
    found = fit_inverse_temperature(model.run(dev), dev.tags_in(model.tags), dev.offsets)
    assert found == pytest.approx(0.5, abs=0.02)
    result = seqrisk.estimate(model, NEW, dev=dev, method="confidence")
    assert values(result) == pytest.approx(result.dev, abs=0.015)


@pytest.mark.parametrize("method", ["atc", "dev"])
def test_on_dev_itself_the_estimate_is_the_dev_score(namer, method):
    dev = toy.corpus(1000, seed=3, noise=0.4, entities=True)
    result = seqrisk.estimate(namer, dev, dev=dev, method=method)
    assert values(result)["accuracy"] == pytest.approx(result.dev["accuracy"], abs=0.003)
    assert values(result)["f1"] == pytest.approx(result.dev["f1"], abs=0.02)
    with pytest.raises(InputError, match="needs `dev`"):
        seqrisk.estimate(namer, dev, method=method)


def test_labels_in_the_new_text_are_never_read(model):
    dev, wrong = toy.corpus(200, seed=4), NEW.with_tags(["X"], np.zeros(NEW.n_tokens))
    with_labels, without = (seqrisk.estimate(model, t, dev=dev) for t in (wrong, list(NEW)))
    assert with_labels.to_dict() == without.to_dict()


def test_entities_are_counted_in_iob1_too():
    tags, path = ["O", "I-X", "B-X", "I-Y"], [1, 1, 2, 3, 0, 1, 1]
    starts = Coverage.of(tags, np.eye(4)[path], np.array([0, 6, 7])).starts
    assert_allclose(starts.sum(axis=1), [1, 0, 1, 1, 0, 1, 1])


def test_intervals_cover_when_errors_cluster_in_sentences():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(400):
        lengths = rng.integers(1, 30, 150)
        correct = rng.binomial(lengths, rng.beta(4, 1, 150))
        interval = SentenceSums.of(
            sentence_rows(Counts(lengths, correct), lengths), lengths
        ).metrics(["accuracy"], 0.9)
        covered += interval["accuracy"].low <= 0.8 <= interval["accuracy"].high
    assert 0.86 <= covered / 400 <= 0.94


def test_a_result_survives_json(model):
    result = seqrisk.score(model, NEW)
    stored = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert Result.from_dict(stored).to_dict() == stored
    assert f"{result.metrics['accuracy'].value:.3f}" in str(result)


@pytest.mark.parametrize("method", ["dev", "confidence", "atc"])
def test_a_text_with_every_tag_ignored_is_refused(method):
    text = toy.corpus(50)
    with pytest.raises(InputError, match="no token is left"):
        seqrisk.estimate(
            seqrisk.HMM.fit(text), text, dev=text, method=method, ignore_tags=text.tagset
        )
