"""Chain inference against the enumeration of every path."""

from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy.special import log_softmax, logsumexp, softmax

from seqrisk import chain as inference
from seqrisk._base.errors import InputError
from seqrisk.chain import Chain
from seqrisk.chain.inference import Expecter

SCORES = st.one_of(st.floats(-5, 5), st.floats(-5, 5), st.floats(-1000, 1000), st.just(-np.inf))


@st.composite
def chains(draw):
    n_tags = draw(st.integers(1, 3))
    offsets = np.cumsum([0, *draw(st.lists(st.integers(1, 4), min_size=1, max_size=3))])
    elements = draw(st.sampled_from([st.floats(-5, 5), SCORES]))
    unary, transition, start, end = (
        draw(arrays(float, shape, elements=elements, fill=st.nothing()))
        for shape in [(int(offsets[-1]), n_tags), (n_tags, n_tags), n_tags, n_tags]
    )
    return Chain(unary, transition, offsets, start, end)


def enumerate_paths(chain):
    """Yield each sequence's rows, all its paths and their scores."""
    for first, stop in pairwise(chain.offsets):
        paths = np.array(list(product(range(len(chain.start)), repeat=stop - first)))
        scores = [
            chain.start[path[0]]
            + chain.unary[range(first, stop), path].sum()
            + sum(chain.transition[pair] for pair in pairwise(path))
            + chain.end[path[-1]]
            for path in paths
        ]
        yield slice(first, stop), paths, np.array(scores)


POSSIBLE = chains().filter(lambda c: all(s.max() > -np.inf for _, _, s in enumerate_paths(c)))


def log_mass(scores, chosen):
    return np.logaddexp.reduce(log_softmax(scores)[chosen])


@given(chains())
def test_log_partition(chain):
    expected = [np.logaddexp.reduce(scores) for _, _, scores in enumerate_paths(chain)]
    assert_allclose(inference.log_partition(chain), expected, atol=1e-9)


@given(POSSIBLE)
def test_marginals_and_messages(chain):
    expected = [
        [log_mass(scores, column == k) for k in range(len(chain.start))]
        for _, paths, scores in enumerate_paths(chain)
        for column in paths.T
    ]
    assert_allclose(inference.log_marginals(chain), expected, atol=1e-9)
    assert_allclose(inference.marginals(chain), np.exp(expected), atol=1e-10)
    forward, backward = inference.messages(chain)
    assert_allclose(log_softmax(forward + chain.unary + backward, axis=1), expected, atol=1e-9)
    assert_allclose(logsumexp([forward, backward], axis=2), 0, atol=1e-9)


@given(POSSIBLE)
def test_pair_marginals(chain):
    tags = range(len(chain.start))
    expected = [
        [[log_mass(scores, (left == i) & (right == j)) for j in tags] for i in tags]
        for _, paths, scores in enumerate_paths(chain)
        for left, right in pairwise(paths.T)
    ]
    expected = np.reshape(expected, (-1, len(tags), len(tags)))
    assert_allclose(inference.pair_log_marginals(chain), expected, atol=1e-9)
    assert_allclose(inference.expectations(chain).pair_counts, np.exp(expected).sum(0), atol=1e-10)


@given(POSSIBLE)
def test_viterbi_and_likelihood(chain):
    best = inference.viterbi(chain)
    likelihood = inference.log_likelihood(chain, best)
    for s, (rows, paths, scores) in enumerate(enumerate_paths(chain)):
        assert scores[(paths == best[rows]).all(axis=1)][0] == pytest.approx(scores.max(), abs=1e-9)
        assert likelihood[s] == pytest.approx(log_softmax(scores).max(), abs=1e-9)


@given(POSSIBLE)
def test_entropy(chain):
    logs = [log_softmax(scores[scores > -np.inf]) for _, _, scores in enumerate_paths(chain)]
    assert_allclose(inference.entropy(chain), [-np.exp(log) @ log for log in logs], atol=1e-9)


@given(POSSIBLE, st.integers(0, 100))
def test_span_probabilities(chain, seed):
    tags = np.random.default_rng(seed).integers(len(chain.start), size=len(chain.unary))
    for rows, paths, scores in enumerate_paths(chain):
        starts, stops = np.triu_indices(paths.shape[1] + 1, 1)
        expected = [
            softmax(scores)[(paths[:, a:b] == tags[rows][a:b]).all(axis=1)].sum()
            for a, b in zip(starts, stops, strict=True)
        ]
        found = inference.span_probabilities(chain, tags, starts + rows.start, stops + rows.start)
        assert_allclose(found, expected, atol=1e-10)


@given(chains())
def test_a_sequence_with_no_allowed_path_is_refused(chain):
    assume(any(scores.max() == -np.inf for _, _, scores in enumerate_paths(chain)))
    for question in (inference.marginals, inference.viterbi, inference.entropy):
        with pytest.raises(InputError, match="forbidden"):
            question(chain)


def test_samples_follow_the_posterior():
    rng = np.random.default_rng(0)
    unary, transition, edges = rng.normal(size=(3, 3, 3))
    transition[0, 1] = -np.inf
    [(_, _, scores)] = enumerate_paths(Chain(unary, transition, None, *edges[:2]))
    copies = Chain(np.tile(unary, (40_000, 1)), transition, np.arange(40_001) * 3, *edges[:2])
    drawn = inference.sample(copies, rng).reshape(-1, 3) @ [9, 3, 1]
    shares = np.bincount(drawn, minlength=27) / len(drawn)
    assert_allclose(shares, softmax(scores), atol=0.008)
    assert not shares[scores == -np.inf].any()


@pytest.mark.parametrize("size", [1, 1000])
def test_100_000_independent_tokens(size):
    unary = np.random.default_rng(0).uniform(-size, size, (100_000, 4))
    chain = Chain(unary, np.zeros((4, 4)))
    assert inference.log_partition(chain)[0] == pytest.approx(logsumexp(unary, axis=1).sum(), 1e-12)
    assert_allclose(inference.marginals(chain), softmax(unary, axis=1), atol=1e-12)
    assert_allclose(inference.log_marginals(chain), log_softmax(unary, axis=1), atol=1e-9)
    assert (inference.viterbi(chain) == unary.argmax(axis=1)).all()


def test_a_path_that_underflows_at_both_ends_can_still_win():
    unary = np.zeros((500, 2))
    unary[:, 1] = 10
    unary[[0, -1], 1] = -1000
    stay = Chain(unary, [[0, -np.inf], [-np.inf, 0]])
    assert inference.log_partition(stay)[0] == pytest.approx(unary[:, 1].sum())
    assert_allclose(inference.marginals(stay)[:, 1], 1)


AROUND_WHOLE_BLOCKS = pytest.mark.parametrize("n_tags", [17, 24, 25, 50])


@AROUND_WHOLE_BLOCKS
def test_many_tags_agree_with_the_log_space_kernels(n_tags):
    rng = np.random.default_rng(0)
    offsets = np.cumsum([0, *rng.integers(1, 6, 200)])
    unary, transition = rng.normal(0, 4, (offsets[-1], n_tags)), rng.normal(size=(n_tags, n_tags))
    transition[:, 3] = np.where(np.arange(n_tags) == 2, 0, -np.inf)
    unary[::97, 2] = -900  # These sequences, and only these, leave the fast path.
    chain = Chain(unary, transition, offsets)
    found = inference.expectations(chain)
    assert_allclose(found.marginals, np.exp(inference.log_marginals(chain)), atol=1e-12)
    assert_allclose(found.pair_counts, np.exp(inference.pair_log_marginals(chain)).sum(0))


@AROUND_WHOLE_BLOCKS
def test_viterbi_on_many_tags_agrees_with_the_full_recurrence(n_tags):
    rng = np.random.default_rng(0)
    unary, transition, (start, end) = (  # Whole numbers, so that there are ties.
        np.where(rng.random(shape) < 0.1, -np.inf, rng.integers(-spread, spread, shape))
        for shape, spread in [((300, n_tags), 12), ((n_tags, n_tags), 4), ((2, n_tags), 4)]
    )
    offsets, expected = [0, 1, 3, 100, 300], []
    for first, stop in pairwise(offsets):
        delta = [start + unary[first]]
        for scores in unary[first + 1 : stop]:
            delta.append((delta[-1][:, None] + transition).max(axis=0) + scores)
        path = [(delta.pop() + end).argmax()]
        while delta:
            path.append((delta.pop() + transition[:, path[-1]]).argmax())
        expected += path[::-1]
    assert inference.viterbi(Chain(unary, transition, offsets, start, end)).tolist() == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[0, np.nan]], np.zeros((2, 2))), r"unary\[0, 1\] is nan"),
        (([[0.0]], [[np.inf]]), r"transition\[0, 0\] is inf"),
        ((np.zeros((2, 3)), np.zeros((2, 2))), "transition has shape"),
        ((np.zeros((0, 2)), np.zeros((2, 2))), "not be empty"),
        ((np.zeros((2, 1)), [[0]], [0, 3]), "run from 0"),
        ((np.zeros((2, 1)), [[0]], [0, 0, 2]), "cannot be empty"),
    ],
)
def test_bad_scores_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        Chain(*arguments)


def test_a_span_cannot_cross_sequences():
    with pytest.raises(InputError, match="within one sequence"):
        inference.span_probabilities(Chain(np.zeros((2, 1)), [[0]], [0, 1, 2]), [0, 0], [0], [2])


@pytest.mark.parametrize("spread", [2, 400])  # The larger underflows, and takes the other path.
@pytest.mark.parametrize("n_tags", [1, 3])
def test_many_sequences_at_once_match_enumeration(n_tags, spread):
    rng = np.random.default_rng(0)
    offsets = np.cumsum([0, *np.sort(rng.integers(1, 5, 60))])
    shapes = (offsets[-1], n_tags), (n_tags, n_tags), n_tags, n_tags
    unary, transition, start, end = (rng.normal(0, spread, shape) for shape in shapes)
    unary[::7, 1:2] = -np.inf
    chain, links = (
        Chain(unary, transition, offsets, start, end),
        np.vstack([transition, start, end]),
    )
    marginals, pairs, log_z = np.zeros_like(unary), np.zeros_like(transition), []
    for rows, paths, scores in enumerate_paths(chain):
        log_z.append(logsumexp(scores))
        for path, probability in zip(paths, softmax(scores), strict=True):
            marginals[rows][range(len(path)), path] += probability
            np.add.at(pairs, (path[:-1], path[1:]), probability)
    found = Expecter(offsets, np.ones(transition.shape, bool))(unary, links)
    assert_allclose(found.log_partition, log_z)
    assert_allclose(found.marginals, marginals, atol=1e-9)
    assert_allclose(found.pair_counts, pairs, atol=1e-9)


@pytest.mark.parametrize("spread", [2, 400])
@pytest.mark.parametrize("share", [0, 0.03, 1])  # Of the transitions, those that are not 0.
def test_many_tags_match_the_plain_recursions(share, spread):
    rng, n_tags = np.random.default_rng(0), 170
    offsets = np.cumsum([0, *rng.integers(1, 7, 50)])
    unary, (start, end) = rng.normal(0, spread, (offsets[-1], n_tags)), rng.normal(size=(2, n_tags))
    listed = rng.random((n_tags, n_tags)) < share
    transition = rng.normal(0, spread, listed.shape) * listed
    unary[::7, 1::2] = -np.inf
    chain = Chain(unary, transition, offsets, start, end)
    marginals, pairs, log_z, best = np.zeros_like(unary), np.zeros_like(transition), [], []
    for first, stop in pairwise(offsets):
        alpha, delta, beta = [start + unary[first]], start + unary[first], end
        for scores in unary[first + 1 : stop]:
            alpha.append(logsumexp(alpha[-1][:, None] + transition, axis=0) + scores)
            delta = (delta[:, None] + transition).max(axis=0) + scores
        log_z.append(logsumexp(alpha[-1] + end))
        best.append((delta + end).max())
        for t in reversed(range(first, stop)):
            marginals[t] = np.exp(alpha.pop() + beta - log_z[-1])
            ahead = transition + unary[t] + beta
            pairs += np.exp(alpha[-1][:, None] + ahead - log_z[-1]) if alpha else 0
            beta = logsumexp(ahead, axis=1)
    assert_allclose(inference.log_partition(chain), log_z)
    assert_allclose(inference.marginals(chain), marginals, atol=1e-9)
    assert_allclose(inference.expectations(chain).pair_counts, pairs, atol=1e-9)
    found = Expecter(offsets, listed)(unary, np.vstack([transition, start, end]))
    assert_allclose(found.pair_counts[listed], pairs[listed], atol=1e-9)
    assert_allclose(inference.path_scores(chain, inference.viterbi(chain)), best)
