"""The HMM against hmmlearn."""

import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM
from numpy.testing import assert_allclose

from seqrisk import HMM, InputError, chain, read
from tests import toy


@pytest.fixture
def twins():
    """The same random model as ours and as hmmlearn's, and the same text for both."""
    rng = np.random.default_rng(0)
    peer = CategoricalHMM(3, n_features=7, init_params="", n_iter=4, tol=-np.inf)
    peer.startprob_ = rng.dirichlet(np.ones(3))
    peer.transmat_ = rng.dirichlet(np.ones(3), 3)
    peer.emissionprob_ = rng.dirichlet(np.ones(7), 3)
    ours = HMM.from_probabilities(
        "XYZ", "abcdefg", peer.startprob_, peer.transmat_, peer.emissionprob_
    )
    symbols = [rng.integers(7, size=n) for n in rng.integers(1, 12, 40)]
    arguments = np.concatenate(symbols)[:, None], [len(row) for row in symbols]
    return ours, [["abcdefg"[i] for i in row] for row in symbols], peer, arguments


def test_posteriors_paths_and_likelihood(twins):
    ours, text, peer, arguments = twins
    assert_allclose(np.vstack(ours.marginals(text)), peer.predict_proba(*arguments), atol=1e-12)
    scores = ours.scores(read(text))
    assert (chain.viterbi(scores) == peer.predict(*arguments)).all()
    assert chain.log_partition(scores).sum() == pytest.approx(peer.score(*arguments))


def test_baum_welch_without_inertia_is_plain_em(twins):
    ours, text, peer, arguments = twins
    learned = ours.baum_welch(text, 4, inertia=0).probabilities
    peer.fit(*arguments)
    assert_allclose(learned.start, peer.startprob_, atol=1e-9)
    assert_allclose(learned.transition, peer.transmat_, atol=1e-9)
    assert_allclose(learned.weights[:-1].T, peer.emissionprob_, atol=1e-9)


def test_a_fitted_model_is_smoothed_and_normalised():
    table = HMM.fit(toy.corpus(50)).probabilities
    assert table.array.min() > 0
    assert_allclose(table.weights.sum(axis=0), 1)
    assert_allclose(table.transition.sum(axis=1) + table.end, 1)


def test_unknown_words_are_tagged_by_suffix_and_shape():
    known = {"nation": "N", "lotion": "N", "walked": "V", "jumped": "V", "1999": "D", "Oslo": "P"}
    model = HMM.fit([([word], [tag]) for word, tag in known.items()])
    assert model.predict([["fraction"], ["zorbed"], ["42"], ["Hue"]]) == [
        ["N"],
        ["V"],
        ["D"],
        ["P"],
    ]


def test_baum_welch_learns_a_new_word_from_its_contexts():
    model = HMM.fit(toy.corpus(300))
    adapted = model.baum_welch([["the", "dogs", "qqq", "Oslo", "."]] * 50)
    verb = model.tags.index("VERB")
    before, after = (m.marginals([["qqq"]])[0][0, verb] for m in (model, adapted))
    assert before < 0.9 < after


def test_mismatched_tables_are_refused():
    with pytest.raises(InputError, match="do not match"):
        HMM.from_probabilities("XY", "abc", [0.5, 0.5], np.eye(2), np.eye(2))


def test_negative_inertia_is_refused():
    with pytest.raises(InputError, match="inertia"):
        HMM.fit([(["Owls"], ["NOUN"])]).baum_welch([["Owls"]], inertia=-1)
