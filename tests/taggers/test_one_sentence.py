"""One sentence a call gives what a batch gives."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqrisk import CRF, InputError
from seqrisk.sklearn import CRF as Estimator
from tests import toy

TRAIN = toy.corpus(60)
WORDS = st.lists(st.sampled_from(list(TRAIN.vocabulary)) | st.text(min_size=1), min_size=1)
VALUES = st.sampled_from(["the", "a\0b", b"the", True, False, 2, -0.5, {"a": 1.0}, ["x"]])


def items(words):
    return [{"bias": 1.0, "w": word, "n": len(word) / 4, "up": word.istitle()} for word in words]


@pytest.fixture(scope="module", params=["window", "local", items])
def model(request):
    return CRF.fit(TRAIN, request.param, iterations=10)


@pytest.fixture(scope="module")
def estimator():
    return Estimator(max_iterations=10).fit(list(map(items, TRAIN)), TRAIN.tags())


@given(WORDS)
def test_words(model, words):
    np.testing.assert_allclose(model.marginals([words])[0], model.marginals([words, words])[0])
    assert model.predict([words]) == model.predict([words, words])[:1]


@given(WORDS, st.dictionaries(st.sampled_from(["w", "n", "new"]), VALUES))
def test_dicts_agree_with_crfsuite(estimator, words, changes):
    sentence, peer = (
        items([word.encode(errors="replace").decode() for word in words]),
        estimator.tagger_,
    )
    sentence[0] |= changes
    assert estimator.predict_single(sentence) == peer.tag(sentence)
    for t, row in enumerate(estimator.predict_marginals_single(sentence)):
        assert row == pytest.approx({tag: peer.marginal(tag, t) for tag in row})


@pytest.mark.parametrize(
    ("sentence", "cause"),
    [([{"n": np.nan}], "finite"), ([{"w": None}], "the value None"), ([{"x=y": 1}], "wrong")],
)
def test_faults_are_named(estimator, sentence, cause):
    with pytest.raises(InputError, match=cause):
        estimator.predict_single(sentence)


def test_a_model_follows_its_weights_and_keeps_no_words_in_a_pickle():
    model = CRF.fit(TRAIN, iterations=3)
    model.predict([["hunter2"]])
    model.weights[:, -1] += 100
    assert model.predict([["hunter2"]]) == [[model.tags[-1]]]
    assert b"hunter2" not in pickle.dumps(model)
