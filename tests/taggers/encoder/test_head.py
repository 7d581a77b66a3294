import numpy as np
import pytest
from scipy.special import log_softmax, softmax

from seqrisk.corpus.schemes import entities
from seqrisk.taggers.encoder.head import Head
from seqrisk.taggers.encoder.model import EncoderTagger
from tests.foreign import assert_keeps_the_protocol
from tests.judge import domains
from tests.taggers.encoder.fakes import tiny_encoder


def test_the_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    head = Head(*(rng.normal(size=shape) for shape in [(5, 7), 7, (21, 7), 7, (7, 3), 3]))
    vectors, tags, kept = rng.normal(size=(9, 5)), rng.integers(3, size=9), rng.random((9, 7))
    starts = [0, 4, 5]

    def loss(arrays):
        hidden, bias, context, context_bias, output, last = arrays
        units, rows = np.maximum(vectors @ hidden + bias, 0) * kept, []
        for sentence in np.split(units, starts[1:]):
            padded = np.pad(sentence, ((1, 1), (0, 0)))
            rows += [padded[t : t + 3].ravel() for t in range(len(sentence))]
        scores = (units + np.maximum(rows @ context + context_bias, 0)) @ output + last
        return -log_softmax(scores, axis=1)[np.arange(9), tags].sum()

    steps = [1e-6 * rng.normal(size=array.shape) for array in head.arrays]
    rise = loss(map(np.add, head.arrays, steps)) - loss(map(np.subtract, head.arrays, steps))
    slopes = head.gradient(vectors, tags, ~np.isin(range(9), starts), kept).arrays
    assert rise / 2 == pytest.approx(sum(map(np.vdot, slopes, steps)), rel=1e-5)


def test_it_finds_planted_probabilities_whatever_the_scale_of_the_vectors():
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(20_000, 2))
    planted = softmax(causes @ [[1.5, 0, -1.5], [0, 1.5, 0]], axis=1)
    tags = (rng.random((len(causes), 1)) > planted.cumsum(axis=1)).sum(axis=1)
    vectors = (causes @ rng.normal(size=(2, 40)) * np.geomspace(0.1, 100, 40) + 5).astype(
        np.float16
    )
    offsets = np.arange(0, len(tags) + 1, 10)
    found = softmax(Head.train(vectors, tags, offsets, 3, 400, rng).scores(vectors, offsets), 1)
    assert np.abs(found - planted).mean() < 0.02


def test_the_tagger_learns_well_formed_entities_and_keeps_the_protocol(tmp_path, monkeypatch):
    monkeypatch.setenv("SEQRISK_CACHE", str(tmp_path))
    train, new = (domains.text(200, seed, entities=True) for seed in (0, 1))
    tagger = EncoderTagger.train(train, tiny_encoder(tmp_path / "model", train))
    best = tagger.run(new).best
    gold = new.tags_in(tagger.tags)
    assert np.mean(best != gold) < np.mean(gold != tagger.tags.index("O")) / 2
    starts = entities(tagger.tags, best, new.offsets).start
    assert {tagger.tags[tag][0] for tag in best[starts]} == {"B"}
    assert_keeps_the_protocol(tagger, new.without_tags())
    copy = EncoderTagger.from_archive(tagger.to_archive())
    assert (copy.run(new).probabilities == tagger.run(new).probabilities).all()
