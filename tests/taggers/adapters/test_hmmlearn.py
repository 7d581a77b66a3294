import numpy as np
import pytest

import seqrisk
from seqrisk import Corpus, InputError
from tests.foreign import assert_keeps_the_protocol

hmm = pytest.importorskip("hmmlearn.hmm")

TAGS, WORDS, LENGTHS = ["A", "B", "C"], list("vwxyz"), [1, 30, 7, 22]


def with_chain(model):
    rng = np.random.default_rng(0)
    model.startprob_ = np.array([0.7, 0.3, 0.0])
    model.transmat_ = rng.dirichlet(np.ones(3), 3)
    return model


def categorical():
    model = with_chain(hmm.CategoricalHMM(3))
    model.emissionprob_ = np.random.default_rng(1).dirichlet(np.ones(5), 3)
    return model


def gaussian():
    model = with_chain(hmm.GaussianHMM(3))
    model.means_, model.covars_ = np.array([[0, 0], [1, 2], [2, -1.0]]), np.ones((3, 2))
    return model


def cut(rows):
    return np.split(rows, np.cumsum(LENGTHS)[:-1])


def assert_agrees(model, observed, tagger, text):
    tagging = tagger.run(text)
    assert tagging.best.tolist() == model.predict(observed, LENGTHS).tolist()
    np.testing.assert_allclose(tagging.probabilities, model.predict_proba(observed, LENGTHS))
    assert_keeps_the_protocol(tagger, text)


@pytest.mark.parametrize("vocabulary", [WORDS, {"z": 4, "y": 3, "x": 2, "w": 1, "v": 0}])
def test_a_categorical_model_becomes_our_hmm(vocabulary):
    model = categorical()
    observed, _ = model.sample(sum(LENGTHS), random_state=0)
    text = Corpus.from_sentences([[WORDS[i] for i in row[:, 0]] for row in cut(observed)])
    tagger = seqrisk.load(model, tags=TAGS, vocabulary=vocabulary)
    assert isinstance(tagger, seqrisk.HMM)
    assert_agrees(model, observed, tagger, text)
    assert len(tagger.predict([["v", "never seen"]])[0]) == 2


def test_a_gaussian_model_reads_dense_features():
    model = gaussian()
    observed, _ = model.sample(sum(LENGTHS), random_state=0)
    tagger = seqrisk.load(model)
    assert tagger.tags == ("0", "1", "2")
    assert_agrees(model, observed, tagger, Corpus.from_arrays(cut(observed)))
    assert seqrisk.load(gaussian()).fingerprint == tagger.fingerprint
    changed = gaussian()
    changed.means_ += 1
    assert seqrisk.load(changed).fingerprint != tagger.fingerprint


def test_refusals():
    with pytest.raises(InputError, match="not been fitted"):
        seqrisk.load(hmm.CategoricalHMM(3))
    with pytest.raises(InputError, match="3 states, but 2 tags"):
        seqrisk.load(categorical(), tags=["A", "B"])
    with pytest.raises(InputError, match="5 symbols"):
        seqrisk.load(categorical(), vocabulary=["v"])
    with pytest.raises(InputError, match="row of numbers"):
        seqrisk.tag(gaussian(), [["words"]])
    with pytest.raises(InputError, match="2 features per token, not 3"):
        seqrisk.tag(gaussian(), Corpus.from_arrays([np.ones((4, 3))]))
