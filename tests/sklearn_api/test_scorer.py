"""The label-free scorer against the labels that it does not read."""

import pickle

import numpy as np
import pytest
import sklearn_crfsuite
from sklearn.model_selection import GridSearchCV

import seqrisk
from seqrisk import InputError
from seqrisk.sklearn import CRF, label_free_scorer
from tests import toy

TRAIN = toy.corpus(200)
X, Y = [toy.features(words) for words in TRAIN], TRAIN.tags()
NEW = toy.corpus(200, seed=1)


@pytest.fixture(scope="module")
def scorer():
    return label_free_scorer(list(NEW), train=TRAIN, features=toy.features)


def test_a_search_scores_candidates_about_as_the_labels_would(scorer):
    grid = {"c1": [1e4, 0.1, 60]}
    search = GridSearchCV(CRF(max_iterations=20), grid, scoring=scorer, cv=[(range(200), [0])])
    scores = search.fit(X, Y).cv_results_["mean_test_score"]
    models = [CRF(c1=c1, max_iterations=20).fit(X, Y) for c1 in grid["c1"]]
    true = [model.score(map(toy.features, NEW), NEW.tags()) for model in models]
    assert scores == pytest.approx(true, abs=0.06)
    assert np.argsort(scores).tolist() == np.argsort(true).tolist()
    assert search.best_params_ == {"c1": 0.1}


def test_labels_in_the_text_change_nothing_and_it_pickles(scorer):
    model = sklearn_crfsuite.CRF(max_iterations=10).fit(X, Y)
    wrong = [(words, ["DET"] * len(words)) for words in NEW]
    other = label_free_scorer(wrong, train=TRAIN, features=toy.features)
    assert pickle.loads(pickle.dumps(other))(model, X, Y) == scorer(model)


def test_entities_get_f1_and_models_of_words_need_no_features():
    train, new = toy.corpus(200, entities=True), toy.corpus(200, seed=1, entities=True)
    scorer = label_free_scorer(new, train=train)
    good, silent = (CRF(c1=c1, max_iterations=20).fit(list(train), train.tags()) for c1 in (0, 300))
    assert scorer(good) == pytest.approx(seqrisk.score(good, new).metrics["f1"].value, abs=0.1)
    assert scorer(silent) == 0


def test_mistakes_are_named(scorer):
    with pytest.raises(InputError, match="give them as `train`"):
        label_free_scorer(NEW)
    with pytest.raises(InputError, match="unknown metric 'f1' for these tags; choose accuracy"):
        label_free_scorer(NEW, train=TRAIN, metric="f1")
    with pytest.raises(InputError, match="share no tag"):
        scorer(CRF().fit([["a", "b"]], [["X", "Y"]]))
