import numpy as np
import pytest

from seqrisk import InputError
from seqrisk._base.arrays import pair_rows
from seqrisk.datasets.mnist import Digits
from seqrisk.datasets.synthetic import digit_strings, hmm_domains


def frequencies(given, outcome, shape):
    counts = np.zeros(shape)
    np.add.at(counts, (given, outcome), 1)
    return counts / counts.sum(axis=1, keepdims=True)


def test_a_sample_follows_its_domain():
    rng = np.random.default_rng(0)
    old, new = hmm_domains(3, rng)
    corpus = new.sample(60_000, rng)
    tags, rows = corpus.tag_ids, pair_rows(corpus.offsets)
    words = np.array([int(word[1:]) for word in corpus.vocabulary])[corpus.word_ids]
    assert 60_000 <= corpus.n_tokens < 60_040
    assert set(corpus.lengths) == set(range(1, 41))
    assert frequencies(0, tags[corpus.offsets[:-1]], (1, 3))[0] == pytest.approx(
        new.start, abs=0.03
    )
    assert frequencies(tags[rows - 1], tags[rows], (3, 3)) == pytest.approx(
        new.transition, abs=0.02
    )
    assert frequencies(tags, words, (3, 200)) == pytest.approx(new.emission, abs=0.01)
    assert np.abs(new.emission - old.emission).sum(axis=1).min() > 0.3


def test_digit_strings_count_upwards_and_show_their_digit():
    labels = np.arange(10)
    digits = Digits(np.repeat(labels, 784).reshape(10, 784).astype(np.uint8), labels)
    corpus = digit_strings(digits, 300, np.random.default_rng(0))
    tags, rows = corpus.tag_ids, pair_rows(corpus.offsets)
    assert np.mean(tags[rows] == (tags[rows - 1] + 1) % 10) == pytest.approx(0.64, abs=0.02)
    assert 255 * corpus.dense[:, 0] == pytest.approx(tags)


def test_impossible_settings_are_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(InputError, match="two or more tags"):
        hmm_domains(1, rng)
    with pytest.raises(InputError, match="lengths"):
        hmm_domains(2, rng)[0].sample(10, rng, lengths=(0, 3))
