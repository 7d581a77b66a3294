"""One sentence a call gives what a batch gives."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqrisk import CRF, Corpus, InputError
from seqrisk.sklearn import CRF as Estimator
from seqrisk.taggers.linear.design import Attributes
from seqrisk.taggers.linear.sentence import sentence_scores
from tests import toy

TRAIN = toy.corpus(60)
WORDS = st.lists(st.sampled_from(list(TRAIN.vocabulary)) | st.text(min_size=1), min_size=1)
PLAIN = ["the", "é" * 20, "long" * 80, True, False, 2, -3, 200, 300, -0.5, np.float32(0.5), {}]
PLAIN += [{"a": 1.0, "b": {"c": "d"}}, ["x"], {"x"}]
LARGE = [70_000, list("abcdefghijklmnopq"), dict.fromkeys("abcdefghijklmnopq", 1)]
VALUES = st.sampled_from([*PLAIN, "a\0b", "the\0", b"the", -40])


def items(words):
    return [{"bias": 1.0, "w": word, "n": len(word) / 4, "up": word.istitle()} for word in words]


def lists(words):
    return [["bias", f"w={word}"] for word in words]


@pytest.fixture(scope="module", params=["window", "local", items, lists])
def model(request):
    return CRF.fit(TRAIN, request.param, iterations=10)


@pytest.fixture(scope="module")
def estimator():
    X = list(map(items, TRAIN))
    for sentence, value in zip(
        X, PLAIN + LARGE, strict=False
    ):  # So that each of their names has weights.
        sentence[0]["odd"] = 1 if isinstance(value, int) else value
    return Estimator(max_iterations=10).fit(X, TRAIN.tags())


@given(WORDS)
def test_words(model, words):
    np.testing.assert_allclose(model.marginals([words])[0], model.marginals([words, words])[0])
    assert model.predict([words]) == model.predict([words, words])[:1]


@given(WORDS, st.dictionaries(st.sampled_from(["w", "odd", "new"]), VALUES))
def test_dicts_agree_with_crfsuite(estimator, words, changes):
    sentence, peer = (
        items([word.encode(errors="replace").decode() for word in words]),
        estimator.tagger_,
    )
    sentence[0] |= changes
    assert estimator.predict_single(sentence) == peer.tag(sentence)
    for t, row in enumerate(estimator.predict_marginals_single(sentence)):
        assert row == pytest.approx({tag: peer.marginal(tag, t) for tag in row})


@pytest.mark.parametrize("value", PLAIN + LARGE)
def test_usual_values_need_no_batch(estimator, value):
    model, sentence = estimator.model_, items(TRAIN.words(0))
    sentence[0] = {"odd": value} | sentence[0]
    found = sentence_scores(sentence, model.features, Attributes(model.attributes), model.weights)
    batch = Corpus.from_sentences([TRAIN.words(0)], items=[sentence])
    np.testing.assert_allclose(found, model.scores(batch).unary, atol=1e-9)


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
