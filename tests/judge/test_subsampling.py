"""An encoder that reads a sample gives what it would on the whole text, within the added noise."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import seqrisk
from seqrisk import Corpus
from seqrisk.judge import subsampling
from seqrisk.taggers.encoder import model
from tests.judge.test_any_tagger import Extractor, blurred, texts

TAGS = Extractor.tags


class Knowing:
    """An encoder whose vectors give the true tag away, as the spelling does not."""

    name, runtime, fingerprint = "knowing", "torch", "knowing"

    def __init__(self):
        self.tokens, self.known = 0, {}
        for text in (*texts(), long_text()):
            self.known |= zip(text.keys.tolist(), text.split(text.tags_in(TAGS)), strict=True)

    def encode(self, text):
        self.tokens += text.n_tokens
        return np.eye(3, dtype=np.float16)[np.concatenate([self.known[k] for k in text.keys])]


@cache
def long_text():
    return blurred(4000, 5, 0.7)


@pytest.fixture
def estimate(monkeypatch, tmp_path):
    """Return a result, and the tokens that the encoder read, if it may draw so many."""
    encoder, (train, dev, _), saved = Knowing(), texts(), tmp_path / "estimator"
    monkeypatch.setenv("SEQRISK_CACHE", str(tmp_path))
    monkeypatch.setattr(model, "full_name", str)
    monkeypatch.setattr(model, "lowercase_all_caps", lambda text: text)
    for name in "open_encoder", "reopen_encoder":
        monkeypatch.setattr(model, name, lambda *_: encoder)
    tagger = seqrisk.CRF.fit(train.select(slice(60)))
    given = {"train": train, "dev": dev, "encoder": "knowing", "method": "judge"}
    seqrisk.estimate(tagger, dev, save_estimator=saved, **given)

    def estimate(text, drawn, **options):
        monkeypatch.setattr(subsampling, "DRAWN_TOKENS", drawn)
        encoder.tokens = 0
        return seqrisk.estimate(tagger, text, estimator=saved, **options), encoder.tokens

    return estimate


def test_a_sample_gives_the_whole_texts_figures_for_a_part_of_the_work(estimate):
    whole, all_read = estimate(long_text(), 10**6)
    sampled, read = estimate(long_text(), 4000)
    ours, theirs = sampled.metrics["f1"], whole.metrics["f1"]
    assert all_read == long_text().n_tokens
    assert 4000 < read < 6000
    assert ours.value == pytest.approx(theirs.value, abs=0.03)
    assert ours.high - ours.low > theirs.high - theirs.low
    for row, exact in zip(sampled.per_type, whole.per_type, strict=True):
        assert row.predicted == exact.predicted
        assert row.actual == pytest.approx(exact.actual, rel=0.1)
    assert [r.predicted for r in sampled.per_tag] == pytest.approx(
        [r.predicted for r in whole.per_tag]
    )


def test_the_correction_has_no_bias(estimate):
    def uncorrected(text, drawn):
        return estimate(text, drawn)[0].diagnostics["uncorrected"]

    text = long_text()
    found = [uncorrected(text.select(np.arange(n, len(text))), 2500) for n in range(12)]
    assert len(set(found)) == 12
    assert np.mean(found) == pytest.approx(uncorrected(text, 10**6), abs=np.std(found))


def test_listed_errors_are_those_that_the_encoder_has_seen(estimate):
    text, (result, _) = long_text(), estimate(long_text(), 4000)
    truth = {tuple(words): tags for words, tags in zip(text, text.tags(), strict=True)}
    listed = [*result.likely_errors[:20], *result.likely_missed[:20]]
    assert len(listed) == 40
    assert all(truth[tuple(d.words)][d.start].removeprefix("B-") == d.suggested for d in listed)
    counts = dict(zip(text.vocabulary, np.bincount(text.word_ids).tolist(), strict=True))
    assert all(cost.errors <= cost.count == counts[cost.word] for cost in result.costly_words)


def test_a_small_slice_is_read_whole(estimate):
    parts = ["small"] * 100 + ["large"] * (len(long_text()) - 100)
    text = replace(long_text(), fields={"part": parts})
    sampled, whole = (estimate(text, drawn, by="part")[0] for drawn in (4000, 10**6))
    assert sampled.slices == whole.slices


def test_more_is_read_where_entities_are_rare(estimate):
    dense, train = long_text(), texts()[0]
    plain = [s for s, tags in enumerate(train.tags()) if set(tags) == {"O"}]
    sparse = Corpus.join([dense.select(slice(300)), *[train.select(np.array(plain))] * 20])
    shares = [estimate(text, 4000)[0].diagnostics["sampled"] for text in (dense, sparse)]
    assert shares[0] < 0.2 < 0.7 < shares[1]
