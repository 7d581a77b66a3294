import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from seqrisk._base.errors import InputError
from seqrisk.datasets.planted import planted_views
from seqrisk.moments import LinearModel, three_view_risk, view_scores

VIEWS = [slice(0, 5), slice(5, 10), [10, 11, 12, 13, 14]]


def domains(n_classes=3):
    rng = np.random.default_rng(0)
    old = planted_views(n_classes, rng, width=5)
    (train, labels), (new, truth) = old.sample(300, rng), old.shifted(1, rng).sample(8000, rng)
    return np.hstack(train), labels, np.hstack(new), truth


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [LogisticRegression(), GaussianNB(), make_pipeline(StandardScaler(), LogisticRegression())],
)
def test_one_additive_classifier(model, n_classes):
    train, labels, new, truth = domains(n_classes)
    scores = view_scores(model.fit(train, labels), new, VIEWS)
    np.testing.assert_allclose(softmax(sum(scores), axis=1), model.predict_proba(new), atol=1e-9)
    measured = log_loss(truth, model.predict_proba(new))
    assert three_view_risk(scores).risk == pytest.approx(measured, abs=0.05)


def test_a_network_per_view():
    train, labels, new, truth = domains()
    networks = [
        MLPClassifier(8, solver="lbfgs", alpha=5, tol=0.01, random_state=0).fit(train[:, v], labels)
        for v in VIEWS
    ]
    product = np.prod([m.predict_proba(new[:, v]) for m, v in zip(networks, VIEWS, strict=True)], 0)
    measured = log_loss(truth, product / product.sum(axis=1, keepdims=True))
    estimate = three_view_risk(view_scores(networks, new, VIEWS))
    assert estimate.risk == pytest.approx(measured, abs=0.05)


def test_zero_probabilities_give_finite_scores():
    train, labels, new, _ = domains()
    trees = [DecisionTreeClassifier(random_state=0).fit(train[:, v], labels) for v in VIEWS]
    scores = view_scores(trees, new, VIEWS)
    assert np.isfinite(scores).all()
    np.testing.assert_array_equal(scores[0].argmax(axis=1), trees[0].predict(new[:, :5]))


@pytest.mark.filterwarnings("error")
def test_sparse_matrices_and_data_frames_give_the_same_scores():
    pandas = pytest.importorskip("pandas")
    train, labels, new, _ = domains()
    model = LogisticRegression().fit(train, labels)
    expected = view_scores(model, new, VIEWS)
    np.testing.assert_allclose(view_scores(model, sparse.coo_matrix(new), VIEWS), expected)
    train, new = (pandas.DataFrame(x).add_prefix("x") for x in (train, new))
    np.testing.assert_allclose(
        view_scores(model.fit(train, labels), new, VIEWS), expected, atol=1e-8
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_linear_model_copies_a_classifier(n_classes):
    train, labels, new, _ = domains(n_classes)
    classifier = LogisticRegression().fit(train, labels)
    scores = LinearModel.from_classifier(classifier).scores(new)
    np.testing.assert_allclose(softmax(scores, axis=1), classifier.predict_proba(new))


def test_refusals():
    train, labels, new, _ = domains()
    tree = DecisionTreeClassifier(random_state=0).fit(train, labels)
    mixed = [GaussianNB().fit(train[:, v], labels + i) for i, v in enumerate(VIEWS)]
    for model, views, message in [
        (tree, VIEWS, "do not add up"),
        (mixed, VIEWS, "different classes_"),
        (mixed[:2], VIEWS, "2 classifiers for 3 views"),
        (object(), VIEWS, "dawid_skene"),
        (tree, VIEWS[:2], "three or more"),
        (tree, [*VIEWS, [3]], "column 3 is in 2 views"),
        (tree, [*VIEWS, [15]], "among the 15 columns"),
    ]:
        with pytest.raises(InputError, match=message):
            view_scores(model, new, views)
