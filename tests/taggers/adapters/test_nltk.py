import numpy as np
import pytest

import seqrisk
from seqrisk import InputError, SeqriskWarning
from tests import toy
from tests.foreign import assert_keeps_the_protocol, names

nltk = pytest.importorskip("nltk")

TEXT = seqrisk.Corpus.from_sentences([*toy.corpus(40, seed=1), ["the", "Unseen", "walks", "."]])


def pairs(sentences=200):
    return [list(zip(*sentence, strict=True)) for sentence in toy.tagged(sentences)]


def own_tags(model):
    return [[tag for _, tag in model.tag(words)] for words in TEXT]


def test_a_smoothed_hmm_becomes_ours():
    model = nltk.HiddenMarkovModelTagger.train(pairs())
    tagger = seqrisk.load(model)
    assert isinstance(tagger, seqrisk.HMM)
    assert names(tagger, TEXT) == own_tags(model)
    for words, marginals in zip(TEXT, tagger.marginals(TEXT), strict=True):
        untagged = [(word, None) for word in words]
        joint = model._forward_probability(untagged) + model._backward_probability(untagged)
        np.testing.assert_allclose(marginals, 2 ** (joint - model.log_probability(untagged)))
    assert_keeps_the_protocol(tagger, TEXT)
    assert seqrisk.load(model).fingerprint == tagger.fingerprint  # Though it has seen new words.


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NLTK's own overflows.
def test_an_unsmoothed_hmm_is_judged_by_its_own_tags():
    model = nltk.HiddenMarkovModelTrainer().train_supervised(pairs())
    with pytest.warns(SeqriskWarning, match="unsmoothed"):
        tagger = seqrisk.load(model)
    assert names(tagger, TEXT) == own_tags(model)
    assert tagger.run(TEXT).probabilities is None


def with_previous_word(words, position):
    return [words[position], f"after {words[position - 1]}"]


@pytest.mark.parametrize("features", [None, with_previous_word])
def test_a_crf_tagger_becomes_ours(tmp_path, monkeypatch, features):
    monkeypatch.setattr(nltk.data, "path", [str(tmp_path)])  # NLTK writes only to its data folders.
    model = nltk.tag.CRFTagger(features)
    with pytest.raises(InputError, match="has no model"):
        seqrisk.load(model)
    model.train(pairs(), str(tmp_path / "model.crfsuite"))
    tagger = seqrisk.load(model)
    assert names(tagger, TEXT) == own_tags(model)
    last = [model._tagger.marginal(tag, 1) for tag in tagger.tags]
    np.testing.assert_allclose(tagger.marginals(TEXT)[-1][1], last)
    assert_keeps_the_protocol(tagger, TEXT)


def test_any_other_tagger_gives_its_tags():
    def trained(sentences):
        return nltk.BigramTagger(pairs(sentences), backoff=nltk.DefaultTagger("NOUN"))

    model = trained(200)
    assert seqrisk.tag(model, TEXT).tags() == own_tags(model)
    assert_keeps_the_protocol(seqrisk.load(model, tags=list(toy.WORDS)), TEXT)
    fingerprints = [seqrisk.load(m).fingerprint for m in (model, trained(200), trained(20))]
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]
