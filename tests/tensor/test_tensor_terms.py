"""The identities that the tensor method rests on, each against enumeration."""

from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import check_grad

from seqrisk.chain import Chain, viterbi
from seqrisk.tensor.recalibration import Likelihood
from seqrisk.tensor.views import Views, best_path_context, position_losses


def random_chain(lengths, n_tags, seed, forbid=False):
    rng = np.random.default_rng(seed)
    transition, (start, end) = rng.normal(size=(n_tags, n_tags)), rng.normal(size=(2, n_tags))
    if forbid:
        transition[0, 1] = start[1] = -np.inf
    unary = 3 * rng.normal(size=(sum(lengths), n_tags))
    return Chain(unary, transition, np.cumsum([0, *lengths]), start, end)


def enumerate_paths(chain):
    paths = np.array(list(product(range(len(chain.transition)), repeat=len(chain.unary))))
    scores = [
        chain.unary[range(len(y)), y].sum()
        + sum(chain.transition[edge] for edge in pairwise(y))
        + chain.start[y[0]]
        + chain.end[y[-1]]
        for y in paths
    ]
    return paths, np.exp(scores - np.logaddexp.reduce(scores))


def pair_terms(chain, tags):
    """Return l_t from its normaliser and views, and 0 at each sentence's first token."""
    losses = position_losses(chain)
    t = np.flatnonzero(~losses.first)
    before, own = tags[t - 1], tags[t]
    local = losses.local[t - 1, before] + chain.transition[before, own] + losses.local[t, own]
    terms = losses.pair_normaliser.copy()
    terms[t] -= losses.past[t - 1, before] + local + losses.future[t, own]
    return terms


def single_terms(chain, tags):
    """Return l'_t likewise."""
    losses = position_losses(chain)
    scores = losses.past + losses.local + losses.future
    return losses.single_normaliser - scores[np.arange(len(tags)), tags]


@given(st.integers(1, 5), st.integers(2, 3), st.integers(0, 999), st.booleans())
def test_the_terms_are_marginal_losses_and_add_up_to_the_log_loss(length, n_tags, seed, forbid):
    chain = random_chain([length], n_tags, seed, forbid)
    paths, p = enumerate_paths(chain)
    chosen = np.random.default_rng(seed).choice(np.flatnonzero(p))
    tags, agree = paths[chosen], paths == paths[chosen]
    pair, single = pair_terms(chain, tags), single_terms(chain, tags)
    assert single == pytest.approx(-np.log(p @ agree), abs=1e-9)
    pairs = -np.log(p @ (agree[:, 1:] & agree[:, :-1]))
    assert pair[1:] == pytest.approx(pairs, abs=1e-9)
    total = pair.sum() - single @ position_losses(chain).single_weight
    assert total == pytest.approx(-np.log(p[chosen]), abs=1e-9)


def test_a_batch_gives_each_sentence_its_own_terms():
    chain = random_chain([3, 1, 2, 4], 3, 0)
    tags, batch = viterbi(chain), position_losses(chain)
    for a, b in pairwise(chain.offsets):
        alone = Chain(chain.unary[a:b], chain.transition, None, chain.start, chain.end)
        assert pair_terms(chain, tags)[a:b] == pytest.approx(pair_terms(alone, tags[a:b]))
    assert batch.single_weight.tolist() == [0, 1, 0, -1, 0, 0, 0, 1, 1, 0]


def test_each_view_reads_only_its_part_of_the_sentence():
    chain = random_chain([5], 3, 0)
    before = Views.of(chain)
    chain.unary[2] += [1, -1, 0]
    after = Views.of(chain)
    changed = {
        name: np.flatnonzero(np.abs(getattr(before, name) - getattr(after, name)).max(1) > 1e-12)
        for name in ("past", "local", "future", "context")
    }
    assert [list(rows) for rows in changed.values()] == [[3, 4], [2], [1], [0, 1, 3, 4]]


@given(st.integers(1, 5), st.integers(0, 999), st.booleans())
def test_the_best_path_is_the_best_tag_of_each_token_in_its_context(length, seed, forbid):
    chain = random_chain([length], 3, seed, forbid)
    paths, p = enumerate_paths(chain)
    tags = (chain.unary + best_path_context(chain)).argmax(axis=1)
    assert tags.tolist() == paths[p.argmax()].tolist()


def test_the_recalibration_has_the_right_gradient():
    rng = np.random.default_rng(0)
    loss = Likelihood(rng.normal(size=(12, 4)), np.array([0, 1, 5, 12]), rng.normal(size=(7, 3)))
    assert check_grad(lambda x: loss(x)[0], lambda x: loss(x)[1], rng.normal(size=21)) < 1e-5
