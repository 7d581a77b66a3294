"""Each loss's estimate, against the risk measured with the labels."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.special import logsumexp

from seqrisk._base.errors import InputError
from seqrisk.datasets.planted import planted_views
from seqrisk.moments import (
    calibrated_views,
    choose_rank,
    dawid_skene,
    exponential_risk,
    extend_views,
    hinge_risk,
    mediated_risk,
    product_risk,
    three_view_risk,
)


def shifted_scores(size, seed=0, **settings):
    """A fixed classifier's scores in a fixed new domain, the labels, and the inputs."""
    rng = np.random.default_rng(0)
    old = planted_views(3, rng, **settings)
    inputs, labels = old.shifted(0.7, rng).sample(size, np.random.default_rng(seed))
    return [scores / 2 for scores in old.scores(inputs)], labels, inputs


def at(values, labels):
    return values[np.arange(len(labels)), labels]


def log_loss(scores, labels):
    return np.mean(logsumexp(sum(scores), axis=1) - at(sum(scores), labels))


def hinge_loss(scores, labels):
    others = np.where(np.eye(scores[0].shape[1])[labels], -np.inf, scores).max(axis=2)
    return sum(
        np.maximum(1 + o - at(s, labels), 0).mean() for s, o in zip(scores, others, strict=True)
    )


def exponential_loss(scores, labels):
    return np.exp(-at(sum(scores), labels)).mean()


def squared_error_terms(scores):
    """(1 - s_1[y] - s_2[y])^2 - s_3[y], multiplied out."""
    first, second, third = scores
    one = np.ones_like(first)
    return [
        [(1 - first) ** 2, one, one],
        [-2 * (1 - first), second, one],
        [one, second**2, one],
        [one, one, -third],
    ]


def error_of_loss(estimator, loss):
    def error(size, seed):
        scores, labels, _ = shifted_scores(size, seed)
        return estimator(scores).risk - loss(scores, labels)

    return error


def error_of_voters(size, seed):
    scores, labels, _ = shifted_scores(size, seed)
    votes = np.argmax(scores, axis=2)
    return np.linalg.norm(dawid_skene(votes).accuracies - (votes == labels).mean(axis=1))


def error_of_mediated(size, seed):
    scores, labels, inputs = shifted_scores(size, seed, subclasses=2, distance=3)
    return mediated_risk(scores, inputs, 6).risk - log_loss(scores, labels)


ERRORS = {
    "logistic": error_of_loss(three_view_risk, log_loss),
    "hinge": error_of_loss(hinge_risk, hinge_loss),
    "exponential": error_of_loss(exponential_risk, exponential_loss),
    "products": error_of_loss(
        lambda s: product_risk(squared_error_terms(s), s),
        lambda s, y: np.mean(at((1 - s[0] - s[1]) ** 2 - s[2], y)),
    ),
    "voters": error_of_voters,
    "mediated": error_of_mediated,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", ERRORS)
def test_error_falls_as_one_over_root_n(name):
    small, large = (
        np.sqrt(np.mean([ERRORS[name](size, seed) ** 2 for seed in range(12)]))
        for size in (1000, 25_000)
    )
    assert 0.3 < np.log(small / large) / np.log(25) < 0.75


@pytest.mark.parametrize("name", ERRORS)
def test_estimate_is_near_the_labelled_risk(name):
    assert abs(ERRORS[name](20_000, 0)) < 0.03


@pytest.mark.parametrize(
    ("estimator", "loss"),
    [(three_view_risk, log_loss), (hinge_risk, hinge_loss), (exponential_risk, exponential_loss)],
)
def test_worse_than_chance_gives_the_optimistic_risk_and_says_so(estimator, loss):
    scores, labels, _ = shifted_scores(10_000, n_views=4)
    rotated = [np.roll(view, 1, axis=1) for view in scores]
    estimate = estimator(rotated)
    assert np.mean(sum(rotated).argmax(axis=1) == labels) < 1 / 3
    assert estimate.risk == pytest.approx(loss(scores, labels), abs=0.05)
    assert loss(rotated, labels) > estimate.risk + 1
    assert "may be optimistic" in str(estimate)


def test_calibration_recovers_classes_that_an_offset_hides():
    scores, labels, _ = shifted_scores(5000, distance=4)
    for view in calibrated_views([view + np.array([50, 0, -50]) for view in scores]):
        table = np.eye(3)[labels].T @ view
        assert sorted(table.argmax(axis=1)) == [0, 1, 2]
        assert table.max(axis=1).sum() > 0.85 * len(labels)


def test_mediator_removes_the_plain_estimators_bias():
    rng = np.random.default_rng(0)
    old = planted_views(2, rng, subclasses=2, distance=3)
    inputs, labels = old.shifted(0.7, rng).sample(20_000, rng)
    scores = old.scores(inputs)
    features = extend_views(scores, inputs, 6)
    choice = choose_rank(features, range(2, 7))
    estimate = mediated_risk(scores, features, choice.rank)
    truth = log_loss(scores, labels)
    np.testing.assert_array_equal(features[1][:, :2], scores[1])
    assert choice.rank == 4
    assert "chosen" in str(choice).splitlines()[3]
    assert list(estimate.labels) == [0, 0, 1, 1]
    assert estimate.risk == pytest.approx(truth, abs=0.02)
    assert abs(three_view_risk(scores).risk - truth) > 0.05


def test_no_subclasses_are_invented():
    *_, inputs = shifted_scores(5000)
    assert choose_rank(inputs, [2, 3, 4, 5]).rank == 3


@pytest.mark.parametrize("n_voters", [3, 7])
def test_dawid_skene_recovers_planted_confusions(n_voters):
    rng = np.random.default_rng(0)
    names, prior = np.array(["ADJ", "NOUN", "VERB"]), [0.15, 0.55, 0.3]
    skill = np.linspace(0.4, 0.8, n_voters)[:, None, None]
    given_class = skill * np.eye(3) + (1 - skill) * rng.dirichlet(np.ones(3), (n_voters, 3))
    truth = rng.choice(3, 30_000, p=prior)
    votes = rng.multinomial(1, given_class[:, truth]).argmax(axis=2)
    estimate = dawid_skene(names[votes].tolist())
    assert list(estimate.classes) == list(names)
    np.testing.assert_allclose(estimate.fit.prior, prior, atol=0.015)
    np.testing.assert_allclose(estimate.confusions, given_class.transpose(0, 2, 1), atol=0.04)
    np.testing.assert_allclose(estimate.accuracies, (votes == truth).mean(axis=1), atol=0.01)


def test_unanimous_voters_are_perfect():
    votes = np.arange(300) % 3
    np.testing.assert_allclose(dawid_skene([votes] * 3).accuracies, 1, atol=1e-4)


SCORES = list(np.random.default_rng(0).normal(size=(3, 50, 2)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dawid_skene([[0, 1, 1], [0, 1, 0]]), "three or more"),
        (lambda: dawid_skene(np.zeros((100, 3))), "one row for each"),
        (lambda: dawid_skene([[0, 1, 1], [0, 1, 0], [0]]), "every example"),
        (lambda: dawid_skene([[0, 1, np.nan]] * 3), "NaN"),
        (lambda: dawid_skene([range(500)] * 3), "too many classes"),
        (lambda: hinge_risk([s[:, :1] for s in SCORES]), "two classes"),
        (lambda: exponential_risk([1000 * s for s in SCORES]), "clip"),
        (lambda: product_risk([], SCORES), "three factors"),
        (lambda: product_risk([SCORES], [s[1:] for s in SCORES]), "three factors"),
        (lambda: mediated_risk(SCORES, SCORES, 1), "a subclass for each"),
        (lambda: mediated_risk(SCORES, SCORES, 5), "extend"),
        (lambda: extend_views(SCORES, SCORES[:2], 1), "same rows"),
        (lambda: choose_rank(SCORES, []), "no ranks"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_importing_the_package_leaves_scikit_learn_alone():
    code = "import sys, seqrisk.moments; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_calibration_takes_the_scores_that_the_risks_take():
    (a, b, c), _, _ = shifted_scores(1000)
    found = calibrated_views([(a / 2).tolist(), a / 2, b, c])
    assert np.array_equal(found, calibrated_views([a, b, c]))
    with pytest.raises(InputError, match="NaN"):
        calibrated_views([a * np.nan, b, c])
