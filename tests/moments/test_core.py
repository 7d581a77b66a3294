from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import check_grad
from scipy.sparse import csr_array
from scipy.special import logsumexp

from seqrisk import InputError
from seqrisk.moments import Moments, accumulate, conditional_means, decompose, three_view_risk
from seqrisk.moments.decomposition import match, stand_in
from seqrisk.moments.least_squares import Misfit
from seqrisk.moments.whitening import Mixture


def planted(n, k, seed, n_views=3):
    """Return labels, and each view's scores: right on average, and noisy."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(k, n, p=rng.dirichlet(np.full(k, 10)))
    means = 2 * np.eye(k) + 0.3 * rng.normal(size=(n_views, k, k))
    return labels, list(means[:, labels] + 1.3 * rng.normal(size=(n_views, n, k)))


def log_loss(scores, labels):
    total = np.sum(scores, axis=0)
    return np.mean(logsumexp(total, axis=1) - total[np.arange(len(labels)), labels])


def test_moments_are_the_sums_they_claim_to_be_and_add_up():
    rng = np.random.default_rng(0)
    a, b, c = (rng.normal(size=(50, d)) for d in (2, 3, 4))
    total = accumulate([a[:20], b[:20], c[:20]]) + accumulate([a[20:], b[20:], c[20:]])
    assert total.count == 50
    assert total.cross[0, 1:, 0] == pytest.approx(b.sum(axis=0))
    assert total.cross[1:, 0, 1:] == pytest.approx(a.T @ c)
    assert total.cross[1:, 1:, 1:] == pytest.approx(np.einsum("na,nb,nc->abc", a, b, c))


@pytest.mark.parametrize("refine", [False, True])
@pytest.mark.parametrize(("rank", "widths"), [(1, (1, 1, 1)), (2, (1, 1, 1)), (4, (3, 7, 5))])
def test_exact_moments_give_the_planted_parameters(rank, widths, refine):
    rng = np.random.default_rng(rank)
    prior = np.sort(rng.dirichlet(np.full(rank, 3)))
    means = [np.vstack([np.ones(rank), rng.normal(size=(d, rank))]) for d in widths]
    within = [m * prior @ m.T + np.diag([0] + [1] * (len(m) - 1)) for m in means]
    cross = np.einsum("k,ak,bk,ck->abc", prior, *means)
    fit = decompose(Moments(1e6 * cross, tuple(1e6 * w for w in within)), rank, refine=refine)
    fit = fit.reordered(np.argsort(fit.prior))
    assert fit.prior == pytest.approx(prior, abs=1e-6)
    for found, true in zip(fit.means, means, strict=True):
        assert found == pytest.approx(true[1:], abs=1e-5)
    least = min(np.linalg.svd(m, compute_uv=False)[-1] for m in means)
    assert fit.lambda_min == pytest.approx(least, abs=1e-5)
    assert fit.misfit < 1e-3


def test_units_offsets_and_redundant_coordinates_change_nothing():
    _, views = planted(3000, 3, 0)
    changed = [1e4 * views[0] + 7e4, views[1] / 1e4, np.hstack([views[2], views[2][:, :1]])]
    one, other = (decompose(accumulate(v), 3) for v in (views, changed))
    assert np.sort(one.prior) == pytest.approx(np.sort(other.prior), abs=1e-4)
    assert one.separation == pytest.approx(other.separation, abs=1e-4)


def test_the_refinement_has_the_right_gradient():
    rng = np.random.default_rng(0)
    start = Mixture.from_scaled([rng.random((d, 3)) + 0.5 for d in (3, 4, 5)])
    misfit = Misfit(rng.normal(size=(3, 4, 5)), start)
    assert check_grad(lambda x: misfit(x)[0], lambda x: misfit(x)[1], misfit.start) < 1e-4


@given(st.integers(2, 5).flatmap(lambda k: arrays(float, (k, k), elements=st.floats(-9, 9))))
def test_matching_agrees_with_enumeration(weights):
    labels = range(len(weights))
    totals = sorted(weights[labels, order].sum() for order in permutations(labels))
    found = match(weights)
    assert weights[labels, found.columns].sum() == pytest.approx(totals[-1], abs=1e-9)
    assert found.gap == pytest.approx(totals[-1] - totals[-2], abs=1e-9)


@pytest.mark.slow
def test_the_error_of_the_risk_falls_as_the_square_root_of_the_sample():
    def error(n):
        samples = [planted(n, 3, seed) for seed in range(8)]
        return np.mean([abs(three_view_risk(f).risk - log_loss(f, y)) for y, f in samples])

    small, large = error(1000), error(16_000)
    assert large < 0.015
    assert 2 < small / large < 10


def test_refinement_fits_better_than_the_power_method():
    moments = accumulate(planted(3000, 6, 0)[1])
    assert decompose(moments, 6).residual < 0.8 * decompose(moments, 6, refine=False).residual


def test_five_views_are_merged_and_classes_come_in_label_order():
    labels, scores = planted(20_000, 4, 1, n_views=5)
    result = three_view_risk(scores)
    assert result.risk == pytest.approx(log_loss(scores, labels), abs=0.02)
    assert result.fit.prior == pytest.approx(np.bincount(labels) / len(labels), abs=0.01)


def test_a_model_with_swapped_labels_gets_the_optimistic_risk():
    labels, scores = planted(10_000, 3, 2)
    swapped = [view[:, [1, 2, 0]] for view in scores]
    result = three_view_risk(swapped)
    assert log_loss(swapped, labels) > 3
    assert result.risk == pytest.approx(log_loss(scores, labels), abs=0.04)
    assert "optimistic" in str(result)


def test_dependent_views_leave_a_misfit():
    _, (a, b, c) = planted(20_000, 4, 3)
    assert decompose(accumulate([a, b, c]), 4).misfit < 2
    assert decompose(accumulate([a, b + 0.3 * a, c]), 4).misfit > 10


def test_two_views_stand_in_for_the_label_of_the_third():
    labels, scores = planted(30_000, 3, 4)
    fit = three_view_risk(scores, features=scores).fit
    weights, values = stand_in(fit, scores, without=0), (scores[0] > 1).astype(float)
    found = conditional_means(fit, scores, 0, csr_array(values))
    for j in range(3):
        assert weights[labels == j].mean(axis=0) == pytest.approx(np.eye(3)[j], abs=0.05)
        assert found[:, j] == pytest.approx(values[labels == j].mean(axis=0), abs=0.03)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: three_view_risk([np.ones((9, 2))] * 2), "at least three views"),
        (lambda: three_view_risk([np.full((9, 2), np.nan)] * 3), "NaN"),
        (lambda: three_view_risk([np.ones((9, 2))] * 2 + [np.ones((8, 2))]), "same examples"),
        (lambda: three_view_risk([np.ones((9, 2))] * 2 + [np.ones((9, 3))]), "same classes"),
        (lambda: three_view_risk([np.ones((2, 5000))] * 3), "too many classes"),
        (lambda: three_view_risk([np.ones((0, 2))] * 3), "0 examples"),
        (lambda: three_view_risk([np.eye(2)] * 3, [1, 2, 3]), "normaliser"),
        (lambda: decompose(accumulate([np.ones((9, 2))] * 3), 4), "cannot tell 4 classes"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.filterwarnings("error")
def test_a_view_that_says_nothing_shows_in_lambda():
    _, (a, b, _) = planted(1000, 3, 5)
    result = three_view_risk([a, b, np.zeros_like(a)])
    assert np.isfinite(result.risk)
    assert result.fit.lambda_min == pytest.approx(0, abs=1e-9)


def test_conditional_means_refuses_what_would_give_a_wrong_answer():
    _, scores = planted(1000, 3, 4)
    fit = decompose(accumulate(scores), 3)
    for views, view, values, message in [
        (scores, -1, scores[2], "0, 1 or 2"),
        (scores, 3, scores[2], "0, 1 or 2"),
        (scores, 0, scores[0][:, 0], "give a matrix"),
        (scores, 0, scores[0][:9], "one row for each"),
        ([view[:, :2] for view in scores], 0, scores[0], "came from"),
    ]:
        with pytest.raises(InputError, match=message):
            conditional_means(fit, views, view, values)
