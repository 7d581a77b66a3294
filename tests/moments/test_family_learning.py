import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import approx_fprime, minimize
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression

from seqrisk._base.errors import InputError, SeqriskWarning
from seqrisk.datasets.planted import planted_views
from seqrisk.moments import (
    LinearModel,
    ViewNetworks,
    estimate_targets,
    learn_by_gradients,
    learn_linear,
)
from seqrisk.moments._softmax import Restrained, SoftmaxRisk


def log_loss(scores, labels):
    return -log_softmax(scores, axis=1)[np.arange(len(labels)), labels].mean()


def fitted(views, labels):
    return LinearModel.from_classifier(LogisticRegression().fit(np.hstack(views), labels))


@pytest.fixture(scope="module")
def shift():
    rng = np.random.default_rng(0)
    old = planted_views(3, rng, n_views=4, width=6, distance=1.5)
    new = old.shifted(0.8, rng)
    views, labels = new.sample(8000, rng)
    return SimpleNamespace(
        seed=fitted(*old.sample(100, rng)),
        views=views,
        labels=labels,
        columns=old.columns,
        targets=estimate_targets(old.scores(views)),
        test=new.sample(5000, rng),
    )


def risk_of(model, shift):
    views, labels = shift.test
    return log_loss(model.scores(np.hstack(views)), labels)


def test_targets_average_to_the_one_hot_label(shift):
    assert len(shift.targets.weights) == 4
    for weights in shift.targets.weights:
        means = [weights[shift.labels == j].mean(axis=0) for j in range(3)]
        np.testing.assert_allclose(means, np.eye(3), atol=0.06)
        np.testing.assert_allclose(weights.sum(axis=1), 1)


def test_linear_learning_nears_the_oracle(shift):
    inputs = np.hstack(shift.views)
    fit = learn_linear(shift.seed, inputs, shift.columns)
    seed, oracle = risk_of(shift.seed, shift), risk_of(fitted(shift.views, shift.labels), shift)
    again = learn_linear(fit.model, inputs, shift.columns)
    assert seed - risk_of(fit.model, shift) > 0.7 * (seed - oracle) > 0.1
    assert seed - risk_of(again.model, shift) > 0.9 * (seed - oracle)
    np.testing.assert_allclose(again.phi_bar, inputs.T @ np.eye(3)[shift.labels] / 8000, atol=0.03)
    from_sparse = learn_linear(shift.seed, sparse.csr_matrix(inputs), shift.columns)
    np.testing.assert_allclose(from_sparse.model.weights, fit.model.weights, atol=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_noisy_moments_leave_a_good_seed_alone(seed):
    """With classes this far apart, a little noise makes the estimated risk unbounded."""
    rng = np.random.default_rng(seed)
    domain = planted_views(3, rng, distance=4)
    good, few = fitted(*domain.sample(1000, rng)), np.hstack(domain.sample(500, rng)[0])
    bounded = learn_linear(good, few, domain.columns, pull=0, radius=10).model
    assert np.linalg.norm(bounded.weights) <= 10 + 1e-9
    shrunk = learn_linear(good, few, domain.columns).model
    assert np.linalg.norm(shrunk.weights - good.weights) < 0.2 * np.linalg.norm(good.weights)


def test_unrelated_views_draw_a_warning():
    with pytest.warns(SeqriskWarning, match="hardly identify"):
        estimate_targets(np.random.default_rng(0).normal(size=(3, 1000, 3)))


@pytest.mark.filterwarnings("ignore:.*hardly identify")
def test_memory_is_linear_in_the_number_of_features(shift):
    width = 10_000
    inputs = sparse.hstack([np.hstack(shift.views)[:1000], sparse.eye(1000, width)])
    seed = LinearModel(np.vstack([shift.seed.weights, np.zeros((width, 3))]), shift.seed.bias)
    tracemalloc.start()
    learn_linear(seed, inputs, [*shift.columns[:3], slice(18, None)], pull=1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100 * seed.weights.nbytes


@pytest.fixture
def small_risk():
    rng = np.random.default_rng(0)
    inputs, labels = rng.normal(size=(40, 4)), rng.integers(3, size=40)
    inputs[:, :3] += np.eye(3)[labels]
    centre = inputs.mean(axis=0)
    design = np.column_stack([np.ones(40), inputs - centre])
    risk = SoftmaxRisk(inputs, centre, design.T @ np.eye(3)[labels] / 40)
    return risk, lambda vector: log_loss(design @ vector.reshape(5, 3), labels)


@pytest.mark.parametrize("radius", [2, np.inf])
def test_linear_objective_passes_finite_differences(small_risk, radius):
    risk, labelled = small_risk
    point = np.random.default_rng(1).normal(size=15)
    problem = Restrained(risk, np.ones((5, 3)), 0.3, radius)
    assert risk(point.reshape(5, 3))[0] == pytest.approx(labelled(point))
    numeric = approx_fprime(point, lambda vector: problem(vector)[0])
    np.testing.assert_allclose(problem(point)[1], numeric, atol=1e-5)


@pytest.mark.parametrize("radius", [0.5, 50])
def test_norm_constrained_solve_matches_slsqp(small_risk, radius):
    risk, labelled = small_risk
    inside = {"type": "ineq", "fun": lambda vector: radius**2 - vector[3:] @ vector[3:]}
    expected = minimize(labelled, np.zeros(15), method="SLSQP", constraints=inside, tol=1e-10)
    theta = Restrained(risk, np.zeros((5, 3)), 0, radius).minimise(np.zeros((5, 3)), 100)
    np.testing.assert_allclose(theta.ravel(), expected.x, atol=0.02)


NETWORKS = ViewNetworks((6, 6, 6, 6), hidden=5, classes=3)


def test_network_objective_passes_finite_differences(shift):
    point = NETWORKS.initial(np.random.default_rng(0))
    views, labels = [view[:20] for view in shift.views], shift.labels[:20]
    value, _ = NETWORKS.objective(point, views, [np.eye(3)[labels]] * 4)
    assert value == pytest.approx(log_loss(sum(NETWORKS.scores(point, views)), labels))
    targets = [weights[:20] for weights in shift.targets.weights]
    numeric = approx_fprime(point, lambda vector: NETWORKS.objective(vector, views, targets)[0])
    np.testing.assert_allclose(NETWORKS.objective(point, views, targets)[1], numeric, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_estimated_gradient_agrees_with_the_labelled_one(shift, seed):
    point = NETWORKS.initial(np.random.default_rng(seed))
    _, labelled = NETWORKS.objective(point, shift.views, [np.eye(3)[shift.labels]] * 4)
    _, estimated = NETWORKS.objective(point, shift.views, shift.targets.weights)
    assert np.linalg.norm(estimated - labelled) < 0.05 * np.linalg.norm(labelled)


def test_network_learns_as_well_as_with_labels(shift):
    start, (views, labels) = NETWORKS.initial(np.random.default_rng(0)), shift.test
    labelled = replace(shift.targets, weights=[np.eye(3)[shift.labels]] * 4)
    estimated, oracle = (
        learn_by_gradients(NETWORKS.objective, start, shift.views, targets, steps=400)
        for targets in (shift.targets, labelled)
    )
    risks = [log_loss(sum(NETWORKS.scores(p, views)), labels) for p in (estimated, oracle)]
    assert risks[0] < risks[1] + 0.03 < risk_of(shift.seed, shift) / 2


def test_descent_stops_at_the_radius(shift):
    def downhill(parameters, *_):
        return -parameters[0], np.array([-1.0, 0.0])

    found = learn_by_gradients(downhill, [5, 5], shift.views, shift.targets, radius=2, steps=50)
    np.testing.assert_allclose(found, [7, 5])


def test_bad_input_is_explained(shift):
    inputs, start = np.hstack(shift.views), np.zeros(3)
    with pytest.raises(InputError, match="positive pull"):
        learn_linear(shift.seed, inputs, shift.columns, pull=0)
    with pytest.raises(InputError, match="23 columns"):
        learn_linear(shift.seed, inputs[:, 1:], shift.columns)
    with pytest.raises(InputError, match="NaN"):
        learn_linear(shift.seed, inputs * np.nan, shift.columns)
    with pytest.raises(InputError, match="differ in views or rows"):
        learn_by_gradients(NETWORKS.objective, start, shift.views[:3], shift.targets)
    with pytest.raises(InputError, match="parameters"):
        learn_by_gradients(NETWORKS.objective, start, shift.views, shift.targets)
    with pytest.raises(InputError, match="lower the rate"):
        learn_by_gradients(lambda *_: (0, start + np.inf), start, shift.views, shift.targets)


def test_a_sparsified_classifier_gives_the_same_seed():
    classifier = LogisticRegression().fit(np.eye(3), [0, 1, 2])
    dense = LinearModel.from_classifier(classifier)
    assert np.array_equal(LinearModel.from_classifier(classifier.sparsify()).weights, dense.weights)
