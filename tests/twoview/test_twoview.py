import numpy as np
import pytest
from scipy import sparse
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from seqrisk._base.errors import InputError
from seqrisk.datasets.planted import planted_views
from seqrisk.twoview import (
    CoEM,
    CoTraining,
    SelfTraining,
    SurrogateLearning,
    ViewProduct,
    combine_views,
    correct_prior,
)

PRIOR = np.array([0.2, 0.3, 0.5])
LIKELIHOODS = np.random.default_rng(0).dirichlet(np.ones(4), (3, 3))  # [view, class, symbol]


def normalised(joint):
    return joint / joint.sum(axis=-1, keepdims=True)


def test_prior_correction_is_bayes_rule():
    skewed = np.array([70, 20, 10])
    learned = normalised(LIKELIHOODS[0].T * skewed)
    expected = normalised(LIKELIHOODS[0].T * PRIOR)
    np.testing.assert_allclose(correct_prior(learned, skewed, PRIOR), expected)


def test_combination_is_the_posterior_of_the_joint_distribution():
    symbols = np.indices((4, 4, 4)).reshape(3, -1)
    alone = [normalised(table.T * PRIOR)[s] for table, s in zip(LIKELIHOODS, symbols, strict=True)]
    joint = np.einsum("y,ya,yb,yc->abcy", PRIOR, *LIKELIHOODS).reshape(-1, 3)
    np.testing.assert_allclose(combine_views(alone, PRIOR), normalised(joint))


def test_certain_views_that_disagree_give_a_tie():
    np.testing.assert_allclose(combine_views([[[1, 0]], [[0, 1]]], [1, 1]), [[0.5, 0.5]])


def test_product_of_naive_bayes_views_is_naive_bayes():
    rng = np.random.default_rng(0)
    views, labels = planted_views(3, rng, n_views=2).sample(200, rng)
    X = np.hstack(views)
    np.testing.assert_allclose(
        ViewProduct(GaussianNB()).fit(X, labels).predict_proba(X),
        GaussianNB().fit(X, labels).predict_proba(X),
        atol=1e-6,
    )


def test_surrogate_learning_recovers_the_second_views_posterior():
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 40_000, p=PRIOR)
    first = 1.5 * np.eye(3)[labels] + rng.normal(size=(len(labels), 3))
    second = rng.multinomial(1, LIKELIHOODS[0][labels])
    labels[10_000:] = -1
    model = SurrogateLearning(views=(slice(3), slice(3, 7))).fit(np.hstack([first, second]), labels)
    expected = normalised(LIKELIHOODS[0].T * PRIOR)
    np.testing.assert_allclose(model.estimators_[1].predict_proba(np.eye(4)), expected, atol=0.04)


def twenty_labels(distance, seed):
    """Return 1,500 training rows with ten labels of each class, and a test set."""
    rng = np.random.default_rng(seed)
    domain = planted_views(2, rng, n_views=2, width=30, distance=distance, nuisance=2)
    views, labels = domain.sample(1500, rng)
    known = np.concatenate([np.flatnonzero(labels == j)[:10] for j in range(2)])
    y = np.full_like(labels, -1)
    y[known] = labels[known]
    return views, y, *domain.sample(1000, rng)


def mean_accuracy(model, distance, used=(0, 1)):
    accuracies = []
    for seed in range(4):
        views, y, test, truth = twenty_labels(distance, seed)
        model.fit(np.hstack([views[v] for v in used]), y)
        accuracies.append(model.score(np.hstack([test[v] for v in used]), truth))
    return np.mean(accuracies)


@pytest.mark.parametrize("distance", [1.3, pytest.param(2, marks=pytest.mark.slow)])
def test_two_views_beat_self_training_until_one_is_duplicated(distance):
    baseline = mean_accuracy(SelfTraining(), distance)
    duplicated = mean_accuracy(SelfTraining(), distance, used=[0, 0])
    for model in CoTraining(), CoEM():
        assert mean_accuracy(model, distance) > baseline + 0.1
        assert mean_accuracy(model, distance, used=[0, 0]) < duplicated + 0.03


def test_co_training_with_a_duplicated_view_is_self_training():
    (view, _), y, *_ = twenty_labels(2, 0)
    twice = np.hstack([view, view])
    np.testing.assert_array_equal(
        CoTraining(rounds=3).fit(twice, y).predict(twice),
        SelfTraining(rounds=3).fit(view, y).predict(view),
    )


@pytest.mark.parametrize("method", [CoTraining, CoEM])
def test_sparse_counts_and_named_classes(method):
    rng = np.random.default_rng(0)
    labels = np.arange(600) % 3
    counts = sparse.csr_array(rng.poisson(20 * np.hstack(LIKELIHOODS[:2])[labels]))
    names = np.array(["LOC", "ORG", "PER"], dtype=object)[labels]
    y = np.where(np.arange(600) < 12, names, -1)
    assert method(MultinomialNB(), rounds=2).fit(counts, y).score(counts, names) > 0.9


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (CoTraining(), [-1, -1, 0, 0], "every class"),
        (CoTraining(), ["a", "b", -1, -1], "dtype=object"),
        (CoTraining(views=([0], [9])), [0, 1, -1, -1], "4 columns"),
        (CoTraining(views=([0],)), [0, 1, -1, -1], "two non-empty"),
        (CoTraining(share=2), [0, 1, -1, -1], "share"),
        (CoEM(rounds=0), [0, 1, -1, -1], "rounds"),
        (CoEM(class_prior=[1, 0]), [0, 1, -1, -1], "positive"),
        (SelfTraining(LinearSVC()), [0, 1, -1, -1], "predict_proba"),
    ],
)
def test_bad_input_is_explained(model, y, message):
    with pytest.raises(InputError, match=message):
        model.fit(np.eye(4), y)


@pytest.mark.slow
@parametrize_with_checks(
    [
        ViewProduct(),
        CoTraining(rounds=1),
        SelfTraining(rounds=1),
        SurrogateLearning(),
        CoEM(rounds=1),
    ],
    expected_failed_checks=lambda _: {"check_classifiers_classes": "-1 means unlabelled"},
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
