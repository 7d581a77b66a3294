"""The fast tagger: its gradients, its word pieces, its independence of the batch, and its file."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

import seqrisk
from seqrisk import Corpus, InputError
from seqrisk._base.archive import Archive, write_archive
from seqrisk.taggers.fast import FastTagger, training
from seqrisk.taggers.fast.network import STEPS, Network
from seqrisk.taggers.fast.subwords import Subwords
from seqrisk.taggers.fast.training import Recipe
from tests.adaptation.languages import sample
from tests.foreign import assert_keeps_the_protocol

FIXTURES = Path(__file__).parents[1] / "fixtures" / "models"
QUICK = Recipe(epochs=1, least_tokens=30_000)
PIECES = [" a", " ab", " abc", " A", " Ab", "a", "b", "bc", "cab", " c", " d", " я"]


def subwords(pieces=PIECES, words=("abc",), vectors=None):
    vectors = np.random.default_rng(0).normal(size=(len(pieces), 8)) if vectors is None else vectors

    def input_embeddings(keep):
        kept = [keep(piece) for piece in pieces]
        return np.array(pieces)[kept].tolist(), vectors[kept].astype(np.float32)

    return Subwords.of(SimpleNamespace(input_embeddings=input_embeddings), words)


@cache
def model():
    return FastTagger.train(sample(0, 400, entities=True), subwords(), recipe=QUICK)


def naive_loss(network, batch, shift=0.0):
    """The network's formulas, token by token in float64. `shift` is added to the words' sums."""
    embedded = (network.embeddings[batch.features] * (batch.features >= 0)[..., None]).sum(axis=1)
    words = batch.static @ network.projection.astype(float) + embedded + shift
    words /= np.sqrt((words**2).mean(axis=1, keepdims=True) + 1e-5)
    offsets, loss = batch.text.offsets, 0.0
    for s in range(len(offsets) - 1):
        x, tags = (a[offsets[s] : offsets[s + 1]] for a in (words[batch.text.rows], batch.tags))
        for step, weights, bias in zip(STEPS, network.convolutions, network.biases, strict=True):
            (own, left, right), padded = np.hsplit(weights, 3), np.pad(x, ((step, step), (0, 0)))
            sums = x @ own + padded[: len(x)] @ left + padded[2 * step :] @ right
            x = x + np.maximum(sums + batch.text.style[s] @ bias.astype(float), 0)
        unary = x @ network.output + network.output_bias
        alpha = unary[0]
        for row in unary[1:]:
            alpha = row + logsumexp(alpha[:, None] + network.transition, axis=0)
        path = unary[range(len(tags)), tags].sum() + network.transition[tags[:-1], tags[1:]].sum()
        loss += logsumexp(alpha) - path
    return loss


def test_the_gradients_match_finite_differences_of_a_naive_network():
    rng, text, pieces = np.random.default_rng(0), sample(0, 6), subwords()
    batch = training.Augmenter(text, pieces, QUICK, rng).batch(np.arange(6))
    network = Network.random(pieces.width, len(text.tagset), rng)
    for layer in network.embeddings, network.biases, network.transition:
        layer[:] = 0.3 * rng.standard_normal(layer.shape, dtype=np.float32)
    slopes, by_sums = training.gradients(network, batch, lambda n: np.ones((n, 1), np.float32))
    for name, slope in slopes.items():
        step, layer = 1e-7 * rng.normal(size=slope.shape), getattr(network, name)
        up, down = (naive_loss(replace(network, **{name: layer + d}), batch) for d in (step, -step))
        assert (up - down) / 2 == pytest.approx((slope * step).sum(), rel=2e-3), name
    step = 1e-7 * rng.normal(size=by_sums.shape)
    change = naive_loss(network, batch, step) - naive_loss(network, batch, -step)
    assert change / 2 == pytest.approx((by_sums * step).sum(), rel=2e-3)


def longest_matches(word):
    rest, found = f" {word}", []
    while rest and len(found) < 8:
        piece = max((p for p in PIECES[:-1] if rest.startswith(p)), key=len, default="")
        found += [piece] * bool(piece)
        rest = rest[len(piece) or 1 :]
    return found


@given(st.text("abcAdxя", max_size=12))
def test_a_word_is_cut_by_longest_match_into_pieces_of_the_text_s_scripts(word):
    table = subwords()
    alone = {p: table.pieces([p[1:] if p[0] == " " else f"x{p}"])[0, 0, 0] for p in PIECES[:-1]}
    assert len(set(alone.values())) == len(alone) == len(table.keys)
    for found, form in zip(table.pieces([word])[0], (word, word.capitalize()), strict=True):
        assert found[found >= 0].tolist() == [alone[piece] for piece in longest_matches(form)]


def test_the_embeddings_tag_words_that_it_has_never_seen():
    rng = np.random.default_rng(0)
    words = ["".join(letters) for letters in rng.choice(list("bcdfghklmn"), (300, 7))]
    tags = np.array(["A", "B"])[is_b := rng.integers(2, size=300)]
    table = subwords([f" {w}" for w in words], words, rng.normal(size=(300, 8)) + 3 * is_b[:, None])
    text = Corpus.from_sentences([[w] for w in words[:200]], tags[:200, None].tolist())
    right = [
        np.mean(np.ravel(tagger.predict([[w] for w in words[200:]])) == tags[200:])
        for tagger in (FastTagger.train(text, given, recipe=QUICK) for given in (table, None))
    ]
    assert right[0] > 0.95 > 0.7 > right[1]


def test_it_learns_and_a_sentence_has_the_same_marginals_alone_as_in_a_batch():
    test = sample(0, 300, seed=1, entities=True)
    assert seqrisk.score(model(), test).metrics["f1"].value > 0.95
    sentences = [*sample(1, 150), ["SEE", "THE", "NEWS"], ["ab"] * 700, ["\U0001f600", "a\0b"]]
    alone = np.vstack([model().marginals([words])[0] for words in sentences])
    np.testing.assert_allclose(np.vstack(model().marginals(sentences)), alone, atol=1e-5)
    assert_keeps_the_protocol(model(), test.without_tags())


def test_among_many_tags_it_has_no_transitions():
    words = [[f"w{(n + k) % 100}" for k in range(3)] for n in range(100)]
    text = Corpus.from_sentences(words, [[word.upper() for word in s] for s in words])
    tagger = FastTagger.train(text, recipe=replace(QUICK, least_tokens=60_000))
    assert not tagger.network.transition.size
    assert seqrisk.score(tagger, text).metrics["accuracy"].value > 0.9


def test_a_saved_model_is_the_same(tmp_path):
    model().save(tmp_path / "model")
    opened, text = seqrisk.load(tmp_path / "model"), [*sample(1, 20), ["Abc", "cab"]]
    assert opened.fingerprint == model().fingerprint
    np.testing.assert_array_equal(*(np.vstack(m.marginals(text)) for m in (opened, model())))


def test_a_stored_model_tags_as_it_did():
    expected = json.loads((FIXTURES / "fast.json").read_text())
    [found] = seqrisk.load(FIXTURES / "fast.seqrisk").marginals([expected["words"]])
    np.testing.assert_allclose(found, expected["marginals"], atol=1e-4)


@pytest.mark.parametrize(
    "name", ["embeddings", "projection", "pieces", "vectors", "learned", "nan"]
)
def test_a_damaged_file_is_refused(name, tmp_path):
    stored = model().to_archive()
    changed = {"output": np.nan * stored.arrays["output"]}
    changed = changed if name == "nan" else {name: stored.arrays[name][:-1]}
    write_archive(tmp_path / "model", Archive(stored.header, {**stored.arrays, **changed}))
    with pytest.raises(InputError, match="damaged"):
        seqrisk.load(tmp_path / "model")
