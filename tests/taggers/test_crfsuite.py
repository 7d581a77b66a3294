"""CRFsuite's own tagger is the oracle for the files that we read and write."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pycrfsuite
import pytest
import sklearn_crfsuite
import usaddress
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import seqrisk
from seqrisk import CRF, Corpus, InputError
from seqrisk.taggers.linear.cqdb import lookup3
from seqrisk.taggers.linear.features import BUILT_IN
from tests import toy

TRAIN, TEST = toy.corpus(200), toy.corpus(60, seed=1, noise=0.3)
ADDRESSES = [
    "12 Harbour Lane Apt. 4, Springfield, IL 62704",
    "PO Box 77 Dover DE",
    "corner of 5th Ave and W Elm St",
    "9",
]


@pytest.fixture(scope="module")
def peer():
    crf = sklearn_crfsuite.CRF(c1=0.05, c2=0.05, max_iterations=30)
    return crf.fit([toy.features(words) for words in TRAIN], TRAIN.tags())


@pytest.fixture(scope="module")
def model_bytes(peer):
    return Path(peer.modelfile.name).read_bytes()


def assert_same_output(model, path, features, sentences):
    tagger = pycrfsuite.Tagger()
    tagger.open(str(path))
    ours = zip(model.predict(sentences), model.marginals(sentences), strict=True)
    for words, (tags, marginals) in zip(sentences, ours, strict=True):
        assert tags == tagger.tag(features(words))
        expected = [[tagger.marginal(tag, t) for tag in model.tags] for t in range(len(words))]
        assert_allclose(marginals, expected, rtol=0, atol=1e-9)


def test_a_fitted_sklearn_crfsuite_model(peer):
    assert_same_output(seqrisk.load(peer, toy.features), peer.modelfile.name, toy.features, TEST)


def test_the_model_that_usaddress_ships():
    model = seqrisk.load(usaddress.MODEL_PATH, usaddress.tokens2features)
    sentences = [usaddress.tokenize(address) for address in ADDRESSES]
    assert_same_output(model, usaddress.MODEL_PATH, usaddress.tokens2features, sentences)


def test_ready_made_items_replace_the_function(peer):
    text = Corpus.from_sentences(TEST, items=[toy.features(words) for words in TEST])
    assert seqrisk.load(peer).predict(text) == seqrisk.load(peer, toy.features).predict(TEST)
    assert seqrisk.load(peer).predict(list(text.items)) == peer.predict(text.items).tolist()


def test_rewriting_a_file_changes_no_byte(peer, tmp_path):
    for original in (peer.modelfile.name, usaddress.MODEL_PATH):
        seqrisk.load(original).save(tmp_path / "copy.crfsuite")
        assert (tmp_path / "copy.crfsuite").read_bytes() == Path(original).read_bytes()


def test_crfsuite_opens_our_model_and_ignores_its_lineage(tmp_path):
    model = replace(CRF.fit(TRAIN, l1=0.1), lineage={"teacher": {"seed": 3, "note": "é\n"}})
    model.save(path := tmp_path / "ours.crfsuite")
    assert_same_output(model, path, BUILT_IN["window"].items, TEST)
    assert seqrisk.load(path).lineage == model.lineage


def test_start_scores_are_not_dropped_silently(tmp_path):
    with pytest.raises(InputError, match="start and end scores"):
        CRF.fit(TRAIN, "local").save(tmp_path / "local.crfsuite")
    assert not list(tmp_path.iterdir())


def test_the_hash_is_lookup3():
    assert lookup3(b"O\0") == 0xC87780E6
    assert lookup3(b"word.lower:hello\0") == 0x3F187A27


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (lambda words: [{"token": w, "end": w[-1]} for w in words], "wrong feature function"),
        ("window", "wrong feature function"),
        (None, "features='MODULE:FUNCTION'"),
        (lambda words: toy.features(words)[1:], "one item per word"),
        (lambda words: words[99], "failed on .*IndexError"),
        (lambda words: words, "must be a dict or a list"),
        (lambda words: [{"bias": None} for _ in words], "'bias' has the value None"),
        (lambda words: [{"bias": np.nan} for _ in words], "'bias' is nan"),
        ("no_such_module:features", "cannot import"),
    ],
)
def test_unusable_features_are_named(peer, features, message):
    with pytest.raises(InputError, match=message):
        seqrisk.load(peer, features).predict(TEST)


def test_unknown_words_are_not_mistaken_for_the_wrong_function():
    model = CRF.fit(TRAIN, lambda words: [{"word": word} for word in words])
    assert [len(tags) for tags in model.predict([["täysin", "vieraita", "sanoja"]])] == [3]


def test_an_unfitted_model_is_refused():
    with pytest.raises(InputError, match="not been fitted"):
        seqrisk.load(sklearn_crfsuite.CRF())


@given(st.data())
def test_a_truncated_file_is_refused(model_bytes, data):
    with pytest.raises(InputError, match="damaged"):
        CRF.from_crfsuite(model_bytes[: data.draw(st.integers(0, len(model_bytes) - 1))])


@settings(max_examples=300)
@given(st.data())
def test_a_corrupt_file_is_refused_or_has_sound_weights(model_bytes, data):
    tables = np.frombuffer(model_bytes, "<u4", 3, offset=28).tolist()
    places = st.sampled_from([0, *tables]).flatmap(lambda at: st.integers(at, at + 44))
    at = data.draw(places | st.integers(0, len(model_bytes) - 4))
    patch = data.draw(st.sampled_from([b"\xff" * 4, bytes(4)]) | st.binary(min_size=4, max_size=4))
    try:
        model = CRF.from_crfsuite(model_bytes[:at] + patch + model_bytes[at + 4 :])
    except InputError:
        return
    assert model.weights.shape == (len(model.attributes), len(toy.WORDS))
    assert not np.isnan(model.parameters.array).any()
