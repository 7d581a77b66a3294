"""sklearn-crfsuite is the oracle for its stand-in."""

import inspect
import pickle
from decimal import Decimal
from pathlib import Path

import numpy as np
import pycrfsuite
import pytest
import sklearn_crfsuite
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn_crfsuite import metrics

import seqrisk
from seqrisk import InputError
from seqrisk.sklearn import CRF
from seqrisk.taggers.linear.features import BUILT_IN
from tests import toy

TRAIN, TEST = toy.corpus(80), toy.corpus(30, seed=1, noise=0.3)
X, Y = [toy.features(words) for words in TRAIN], TRAIN.tags()
X_TEST, Y_TEST = [toy.features(words) for words in TEST], TEST.tags()
EXACT = {"epsilon": 1e-7, "delta": 1e-12}


def featurised(sentences):
    return [toy.features(words) for words in sentences]


def assert_same_weights(ours, theirs, tolerance):
    for name in ("state_features_", "transition_features_"):
        mine, expected = getattr(ours, name), getattr(theirs, name)
        gaps = [abs(mine.get(key, 0) - expected.get(key, 0)) for key in mine | expected]
        assert max(gaps) < tolerance


@pytest.fixture(scope="module")
def fitted():
    return CRF(c1=0.1, c2=0.1, max_iterations=30).fit(X, Y)


def test_it_has_the_peers_parameters_and_members():
    theirs = list(inspect.signature(sklearn_crfsuite.CRF).parameters.values())
    ours = list(inspect.signature(CRF).parameters.values())
    assert [(p.name, p.default) for p in ours[:-1]] == [(p.name, p.default) for p in theirs]
    peer, crf = sklearn_crfsuite.CRF(), CRF()
    for name in (name for name in dir(peer) if name[0] != "_"):
        if callable(member := getattr(peer, name)):
            expected = list(inspect.signature(member).parameters)
            assert list(inspect.signature(getattr(crf, name)).parameters) == expected
        elif name != "modelfile":
            assert getattr(crf, name) == member
    assert crf.modelfile.name is None


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"c1": 0.2, "c2": 0.1, "all_possible_transitions": True},
        {"all_possible_states": True, "num_memories": 3},
        {"min_freq": 3, "all_possible_transitions": True, "linesearch": "Backtracking"},
        {"min_freq": -1000, "c2": 0.5},
    ],
    ids=str,
)
def test_it_has_the_same_features_and_reaches_the_same_minimum(settings):
    ours, theirs = (kind(**settings, **EXACT).fit(X, Y) for kind in (CRF, sklearn_crfsuite.CRF))
    log, expected = ours.training_log_, theirs.training_log_
    assert log.featgen_num_features == expected.featgen_num_features
    assert log.last_iteration.keys() == expected.last_iteration.keys()
    assert log.last_iteration["loss"] == pytest.approx(expected.last_iteration["loss"], rel=1e-6)
    assert_same_weights(ours, theirs, 2e-3)
    assert ours.classes_ == theirs.classes_
    assert ours.predict(X_TEST).tolist() == theirs.predict(X_TEST).tolist()
    assert ours.score(X_TEST, Y_TEST) == theirs.score(X_TEST, Y_TEST)


def test_crfsuite_reads_its_file_and_agrees(fitted):
    peer = sklearn_crfsuite.CRF(model_filename=fitted.modelfile.name)
    assert_same_weights(fitted, peer, 1e-6)
    assert fitted.state_features_.keys() == peer.state_features_.keys()
    for name in ("classes_", "attributes_", "num_attributes_", "size_"):
        assert getattr(fitted, name) == getattr(peer, name)
    assert fitted.tagger_.tag(X[0]) == fitted.predict_single(X[0]) == peer.predict_single(X[0])
    for ours, items in zip(fitted.predict_marginals(X_TEST), X_TEST, strict=True):
        assert ours == [pytest.approx(token) for token in peer.predict_marginals_single(items)]


def test_the_stopping_rules():
    def losses(**settings):
        return [entry["loss"] for entry in CRF(**settings).fit(X, Y).training_log_.iterations]

    assert len(losses(max_iterations=7)) == 7
    path = np.array(losses(period=3, delta=0.01))
    assert (path[:-3] / path[3:] - 1 < 0.01).tolist() == [False] * (len(path) - 4) + [True]
    steps = CRF(epsilon=0.5).fit(X, Y).training_log_.iterations
    met = [step["error_norm"] <= 0.5 * max(1, step["feature_norm"]) for step in steps]
    assert met == [False] * (len(steps) - 1) + [True]


def test_dev_is_scored_in_the_log(capsys):
    ours = CRF(verbose=True, **EXACT).fit(X, Y, X_TEST, Y_TEST).training_log_
    assert capsys.readouterr().out.count("accuracy=") == len(ours.iterations)
    theirs = sklearn_crfsuite.CRF(**EXACT).fit(X, Y, X_TEST, Y_TEST).training_log_.last_iteration
    assert ours.last_iteration.keys() == theirs.keys()
    for name in ("avg_precision", "avg_recall", "avg_f1", "item_accuracy", "instance_accuracy"):
        assert ours.last_iteration[name] == pytest.approx(theirs[name], abs=1e-5)
    for tag, expected in theirs["scores"].items():
        assert ours.last_iteration["scores"][tag] == pytest.approx(expected, abs=1e-4)


def test_other_algorithms_and_trainers_are_crfsuites():
    own = {"trainer_cls": pycrfsuite.Trainer, "max_iterations": 5}
    assert_same_weights(CRF(**own).fit(X, Y), sklearn_crfsuite.CRF(**own).fit(X, Y), 1e-6)
    perceptron = CRF("ap", max_iterations=5).fit(list(TRAIN), Y)
    assert len(perceptron.training_log_.iterations) <= 5
    assert perceptron.score(list(TRAIN), Y) > 0.9


@pytest.mark.parametrize("algorithm", ["lbfgs", "ap"])
def test_empty_sequences_odd_labels_and_any_container(algorithm):
    items = [[], [{"a": 1}, {"b": 1}], pycrfsuite.ItemSequence([["b"], ["a"]]), ({"c": 1},)]
    labels = [[], ["_", "é"], np.array(["é", "_"]), ("two words",)]
    crf = CRF(algorithm, max_iterations=20).fit(iter(items), iter(labels))
    assert crf.predict(items).tolist() == [list(row) for row in labels]
    assert crf.predict(items[1:3]).shape == (2,)
    assert crf.predict([]).tolist() == crf.predict_single([]) == []
    assert crf.predict_marginals([[], [{}]])[1] == [
        pytest.approx(dict.fromkeys(crf.classes_, 1 / 3))
    ]


def test_a_penalty_may_leave_no_weight():
    crf = CRF(c1=1e6).fit(X, Y)
    assert (crf.state_features_, len(crf.predict_single(X[0]))) == ({}, len(X[0]))


def test_words_and_feature_functions_stand_for_their_items():
    for features, function in (None, BUILT_IN["window"].items), (toy.features, toy.features):
        ours = CRF(features=features, **EXACT).fit(list(TRAIN), Y)
        theirs = sklearn_crfsuite.CRF(**EXACT).fit(map(function, TRAIN), Y)
        expected = theirs.predict(map(function, TEST)).tolist()
        again = pickle.loads(pickle.dumps(ours))
        assert again.predict(list(TEST)).tolist() == seqrisk.load(again).predict(TEST) == expected


def test_pickle_clone_and_refit(fitted):
    assert fitted.tagger_.labels() == fitted.classes_
    copy = pickle.loads(pickle.dumps(fitted))
    assert (copy.state_features_, copy.size_) == (fitted.state_features_, fitted.size_)
    assert (clone(copy).get_params(), clone(copy).classes_) == (fitted.get_params(), None)
    temporary = Path(copy.modelfile.name)
    copy.fit([[{"a": 1}, {"b": 1}]], [["A", "B"]])
    assert copy.tagger_.labels() == ["A", "B"]
    assert {name for name, _ in copy.state_features_} <= {"a", "b"}
    assert not temporary.exists()


def test_model_filename_is_written_and_opened(tmp_path):
    path = str(tmp_path / "model.crfsuite")
    expected = CRF(model_filename=path, max_iterations=9).fit(X, Y).predict(X_TEST).tolist()
    for kind in (CRF, sklearn_crfsuite.CRF):
        assert kind(model_filename=path).predict(X_TEST).tolist() == expected


def test_a_search_over_a_pipeline_equals_the_peers_and_is_a_model():
    scoring = make_scorer(metrics.flat_f1_score, average="weighted", labels=["NOUN", "VERB"])
    ours, theirs = (
        GridSearchCV(
            make_pipeline(FunctionTransformer(featurised), kind()),
            {"crf__c2": [100, 0.3]},
            scoring=scoring,
            cv=2,
        ).fit(list(TRAIN), Y)
        for kind in (CRF, sklearn_crfsuite.CRF)
    )
    scores = ours.cv_results_["mean_test_score"]
    assert scores == pytest.approx(theirs.cv_results_["mean_test_score"])
    for search in (ours, theirs):
        assert seqrisk.load(search).predict(TEST) == search.predict(list(TEST)).tolist()


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda crf: CRF().fit(X, Y[1:]), "80 sentences but 79 lists of labels"),
        (lambda crf: CRF().fit([[{}]], [["A", "B"]]), "sentence 1: it has 1 words but 2 labels"),
        (lambda crf: CRF().fit([[{}]], [[1]]), "each label must be a string, not 1"),
        (lambda crf: CRF().fit([[]], [[]]), "no tokens"),
        (lambda crf: CRF().fit(X[0], Y[0]), "expected a list of feature dicts or words, not dict"),
        (lambda crf: CRF().fit([[], ["a", 3]], [[], ["A", "B"]]), "sentence 2: each word"),
        (lambda crf: CRF().fit(X, Y, X_dev=X), "both X_dev and y_dev"),
        (lambda crf: CRF(c1=-1).fit(X, Y), "c1 must be"),
        (lambda crf: CRF(c2=np.nan).fit(X, Y), "c2 must be"),
        (lambda crf: CRF(gamma=1).fit(X, Y), "gamma is not a parameter of the algorithm 'lbfgs'"),
        (lambda crf: CRF(linesearch="exact").fit(X, Y), "unknown linesearch"),
        (lambda crf: crf.predict(list(TEST)), "fitted on feature dicts, but X has words"),
        (lambda crf: CRF().fit([["a"]], [["A"]]).predict(X), "fitted on words"),
        (lambda crf: seqrisk.load(CRF()), "not been fitted"),
        (lambda crf: seqrisk.estimate(crf, X_TEST), r"from_sentences\(words, tags, items=X\)"),
    ],
)
def test_mistakes_are_named(fitted, act, message):
    with pytest.raises(InputError, match=message):
        act(fitted)


def test_predicting_before_fitting_is_scikit_learns_error():
    with pytest.raises(NotFittedError):
        CRF().predict(X)


NAMES = [[["a", "c"], ["b", "d"]], [["b", "c"], ["a", "a"]]]
LABELS = [["A", "B"], ["B", "A"]]


@pytest.mark.parametrize(
    "given",
    [
        lambda: (map(iter, NAMES), map(iter, LABELS), {}),
        lambda: (np.array(NAMES), np.array(LABELS), {}),
        lambda: ([list(map(frozenset, items)) for items in NAMES], LABELS, {}),
        lambda: (
            [[{a: Decimal(2), "e": np.array(ord(a) - 96.0)} for a, _ in s] for s in NAMES],
            LABELS,
            {},
        ),
        lambda: (NAMES, [[label.encode() for label in row] for row in LABELS], {}),
        lambda: (NAMES, LABELS, {"c2": "1e-1", "all_possible_states": "1", "period": "20"}),
    ],
)
def test_what_sklearn_crfsuite_takes_gives_the_same_weights(given):
    ours, theirs = (kind(**given()[2]).fit(*given()[:2]) for kind in (CRF, sklearn_crfsuite.CRF))
    assert ours.state_features_ == pytest.approx(theirs.state_features_, abs=2e-3)
