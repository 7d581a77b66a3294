"""The trainer against finite differences, CRFsuite's optimum and planted weights."""

import importlib.util

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime

from seqrisk import CRF, Corpus, InputError, chain
from seqrisk.taggers.linear import training
from seqrisk.taggers.linear.chain_model import training_corpus
from seqrisk.taggers.linear.design import Attributes
from seqrisk.taggers.linear.features import BUILT_IN
from seqrisk.taggers.linear.supervised import labelled_problem, sparse_problem
from tests import toy

TRAIN = toy.corpus(150)


def objective(model, corpus, l1, l2):
    weights = model.parameters.array
    fit = chain.log_likelihood(model.scores(corpus), corpus.tags_in(model.tags)).sum()
    return -fit + l1 * np.abs(weights).sum() + l2 * np.square(weights).sum()


def test_the_gradient_matches_finite_differences(monkeypatch):
    monkeypatch.setattr(training, "_BLOCK_TOKENS", 10)
    corpus = training_corpus(toy.corpus(6))
    design = BUILT_IN["window"].design(corpus, Attributes(growing=True))
    problem = labelled_problem(design, corpus, 0, 0.3, edges=True)
    x = np.random.default_rng(0).normal(0, 0.5, len(problem.initial))
    expected = approx_fprime(x, lambda point: problem.smooth(point)[0], 1e-6)
    assert_allclose(problem.smooth(x)[1], expected, atol=1e-4)


@pytest.mark.parametrize(("features", "edges"), [("window", False), ("local", True)])
def test_many_tags_have_the_same_objective_without_dense_arrays(monkeypatch, features, edges):
    monkeypatch.setattr(training, "_BLOCK_TOKENS", 400)
    rng = np.random.default_rng(0)
    tags = [[f"{tag}{rng.integers(20)}" for tag in row] for row in TRAIN.tags()]
    corpus = training_corpus(Corpus.from_sentences(TRAIN, tags))
    design = BUILT_IN[features].design(corpus, Attributes(growing=True))
    dense = labelled_problem(design, corpus, 0.1, 0.3, edges=edges)
    sparse = sparse_problem(design, corpus, 0.1, 0.3, edges)
    x = rng.normal(0, 0.5, len(dense.initial))
    assert len(corpus.tagset) > 96
    for found, expected in zip(sparse.smooth(x), dense.smooth(x), strict=True):
        assert_allclose(found, expected, atol=1e-8)
    assert_allclose(np.vstack(list(sparse.solve(5).blocks())), dense.solve(5).array, atol=1e-8)


@pytest.mark.parametrize(("l1", "l2"), [(0, 1), (0.3, 0.1)])
def test_both_trainers_reach_one_optimum(l1, l2):
    ours, peer = (
        CRF.fit(TRAIN, l1=l1, l2=l2, iterations=500, trainer=name)
        for name in ("seqrisk", "crfsuite")
    )
    assert objective(ours, TRAIN, l1, l2) == pytest.approx(objective(peer, TRAIN, l1, l2), rel=1e-3)
    assert np.mean(ours.weights == 0) == pytest.approx(np.mean(peer.weights == 0), abs=0.02)


def test_threads_do_not_change_the_model(monkeypatch):
    monkeypatch.setattr(training, "_BLOCK_TOKENS", 100)
    one, two = (CRF.fit(TRAIN, iterations=10, threads=n) for n in (1, 2))
    assert one.fingerprint == two.fingerprint


@pytest.mark.parametrize("trainer", ["seqrisk", "crfsuite"])
def test_dense_training_recovers_planted_weights(trainer):
    rng = np.random.default_rng(0)
    weights, transition = rng.normal(size=(2, 3, 3))
    rows = rng.normal(-0.5, 1, (1500, 6, 3))  # Negative totals, which CRFsuite drops by default.
    truth = chain.Chain(rows.reshape(-1, 3) @ weights, transition, np.arange(1501) * 6)
    tags = chain.sample(truth, rng).astype(str).reshape(-1, 6).tolist()
    corpus = Corpus.from_arrays(list(rows), tags)
    model = CRF.fit(corpus, l2=0.01, trainer=trainer)
    centred = model.weights[:3] - model.weights[:3].mean(axis=1, keepdims=True)
    assert_allclose(centred, weights - weights.mean(axis=1, keepdims=True), atol=0.1)
    assert np.abs(model.run(corpus).probabilities - chain.marginals(truth)).mean() < 0.02


@given(st.lists(st.text(min_size=1), min_size=1), st.sampled_from(["window", "local"]))
@example(["İS", "ΟΔΟΣ", "a\0b", "\n\n", "aA1-aA1-", "x²٣"], "window")
def test_hashed_features_by_word_type_equal_named_ones_by_token(words, name):
    items = BUILT_IN[name].items(words)
    names = sorted({name for item in items for name in item})[::2]
    design = BUILT_IN[name].design(Corpus.from_sentences([words]), Attributes(names))
    assert design.matrix().toarray().tolist() == [[name in i for name in names] for i in items]


def test_window_features_are_the_reference_ones(shared):
    spec = importlib.util.spec_from_file_location("reference", shared / "reference/features.py")
    spec.loader.exec_module(reference := importlib.util.module_from_spec(spec))
    words = ["İstanbul's", "COVID-19", "٣٤", "a", "x²", "!!!", "A.b.C.d.e"]
    assert BUILT_IN["window"].items(words) == reference.window(words)


def test_too_many_tags_are_refused():
    with pytest.raises(InputError, match="2,001 tags"):
        CRF.fit([(["word"], [f"tag{i}"]) for i in range(2001)])
