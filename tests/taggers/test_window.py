"""The window tagger's parts, each against an independent calculation."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.special import softmax

from seqrisk.chain import _scaled
from seqrisk.corpus.corpus import Corpus
from seqrisk.estimation.losses import log_loss
from seqrisk.taggers.protocol import Tagger
from seqrisk.taggers.window import WindowTagger, _kernels, _warm_up, inputs, training
from seqrisk.taggers.window._products import block, without_faint
from seqrisk.taggers.window.augmentation import AugmentedText, Batch, tag_counts
from seqrisk.taggers.window.contexts import ContextClasses, ContextCounts
from seqrisk.taggers.window.lexicon import BACK_OFF, Lexicon
from seqrisk.taggers.window.network import Network, mean_tagging
from seqrisk.taggers.window.recipes import recipe_for
from seqrisk.taggers.window.spelling import Feature, Spelling, caseless
from tests.judge import domains

WORDS = st.text("abAB1-İ\ud800", max_size=7)


@given(WORDS, WORDS)
def test_two_words_share_a_key_when_they_share_the_feature(one, other):
    keys = Spelling.of([one, other]).keys
    readings = {
        Feature.FORM: lambda word: word,
        Feature.WORD: caseless,
        Feature.STEM: lambda word: caseless(word)[:5],
        Feature.PREFIX_2: lambda word: caseless(word)[:2],
        Feature.SUFFIX_3: lambda word: caseless(word)[-3:],
        Feature.LENGTH: lambda word: min(12, len(caseless(word))),
    }
    for feature, read in readings.items():
        assert (keys[0, feature] == keys[1, feature]) == (read(one) == read(other))
    assert len(set(keys[0].tolist())) == len(Feature)


def test_shapes_collapse_runs_in_any_script():
    shapes = Spelling.of(["Paris", "Москва", "paris", "東京", "B-52", "NATO", "I"]).keys[
        :, Feature.SHAPE
    ]
    assert shapes[0] == shapes[1]
    assert shapes[2] == shapes[3]
    assert len(set(shapes.tolist())) == 5


def test_context_counts_add_across_texts():
    old, new = domains.text(40, 0), domains.text(30, 1, new=0.5)
    keys = Spelling.of(old.vocabulary).keys
    known = ContextClasses.of(keys, np.bincount(old.word_ids)), Lexicon.of(keys, tag_counts(old))

    def counted(text):
        spelling = Spelling.of(text.vocabulary)
        return ContextCounts.of(text, spelling.keys, *known, spelling.words)

    both = Corpus.join([old, new])
    words, whole = Spelling.of(both.vocabulary).keys[:, Feature.WORD], counted(both)
    apart = [counted(old), counted(new)]
    assert (sum(part.contexts[words] for part in apart) != whole.contexts[words]).nnz == 0
    assert sum(part.totals[words] for part in apart) == pytest.approx(whole.totals[words], abs=1e-3)
    counts = Counter(word for sentence in both for word in sentence)
    assert whole.totals[words][:, -1].tolist() == [counts[word] for word in both.vocabulary]


def dense(rows):
    shape = len(rows.starts) - 1, rows.width
    return csr_array((rows.values, rows.columns, rows.starts), shape).toarray()


def test_a_block_of_sparse_rows_is_numpys():
    rng = np.random.default_rng(0)
    left, right = (rng.integers(-1, 2, (4, width)).astype(np.float32) for width in (3, 60))
    rows = [rng.integers(-1, 4, (2, count)) for count in (7, 0, 5)]
    found = block([[(without_faint(left), i), (without_faint(right), j)] for i, j in rows])
    left, right = (np.pad(part, ((0, 1), (0, 0))) for part in (left, right))
    assert np.array_equal(dense(found), np.block([[left[i], right[j]] for i, j in rows]))


def test_a_guess_backs_off_from_long_endings_to_the_shape():
    old, new = domains.text(60, 0), domains.text(30, 1, new=0.5)
    lexicon = Lexicon.of(Spelling.of(old.vocabulary).keys, tag_counts(old))
    keys = Spelling.of([*new.vocabulary, "Q-7"]).keys
    expected = np.full((len(keys), len(old.tagset)), 1 / len(old.tagset))
    for feature in BACK_OFF:
        counts = lexicon.counts(keys, feature).toarray()
        expected = (counts + 3 * expected) / (counts.sum(axis=1, keepdims=True) + 3)
    roots, rows = lexicon.guessed(keys)
    assert dense(roots)[rows] ** 2 == pytest.approx(expected * (expected >= 1 / 400), abs=1e-5)


def augmented(text, stride=1):
    def no_contexts(cased, spelling):
        return np.zeros((len(spelling.keys), 1), dtype=np.float32)

    return AugmentedText.of(
        text, stride, np.zeros(0, np.uint64), no_contexts, np.random.default_rng(0)
    )


@pytest.mark.parametrize("stride", [1, 2])
def test_training_never_shows_a_word_its_own_label(stride):
    text = Corpus.from_sentences([["the", f"w{i}"] for i in range(20)], [["DET", "NOUN"]] * 20)
    data = augmented(text, stride)
    known_tags = dense(data.words.values)[data.windows[0, :, 0], :2]
    assert (known_tags[0::2, 0] > 0.9).all()
    assert not known_tags[1::2].any()


@pytest.mark.parametrize("n_tags", [3, 48, 50])
def test_the_network_computes_its_formula(n_tags):
    rng, text = np.random.default_rng(0), domains.text(30, 0)
    data = augmented(text)
    words, windows = data.words, data.windows[0]
    own = rng.normal(size=(text.n_tokens, 70)) * (rng.random((text.n_tokens, 70)) < 0.5)
    network = Network.random(words.widths.sum() + 70, n_tags, rng)
    network.embeddings[:] = rng.normal(0, 0.1, network.embeddings.shape)
    network.bias[:] = rng.normal(size=n_tags)

    read = [dense(words.values)[windows[:, i], :width] for i, width in enumerate(words.widths)]
    sums = np.hstack([*read, own * (abs(own) >= 1 / 20)]) @ network.hidden
    for step, count in enumerate([9, 3, 3]):
        hashed = words.features[windows[:, step], :count]
        rows = network.embeddings[(hashed + 7919 * step) % len(network.embeddings)]
        sums += (rows * (hashed >= 0)[:, :, None]).sum(axis=1)
    expected = np.maximum(sums, 0) @ network.output + network.bias
    extra = without_faint(own.astype(np.float32))
    found = mean_tagging([network, network], words, windows, extra, text.offsets)
    assert found.probabilities == pytest.approx(softmax(expected, axis=1), rel=1e-3)


@pytest.mark.parametrize("unused_tags", [0, 100])
def test_training_differentiates_what_inference_computes(unused_tags):
    rng, text = np.random.default_rng(0), domains.text(10, 0)
    text = text.with_tags([*text.tagset, *map(str, range(unused_tags))], text.tag_ids)
    data, tags = augmented(text), text.tag_ids
    network = Network.random(data.n_inputs, len(text.tagset), rng)
    network.embeddings[:] = rng.normal(0, 0.1, network.embeddings.shape)
    network.hidden[-1] = [3, -3] * 48  # Keeps every unit away from its kink.
    extra = without_faint(data.style[0])
    batch = Batch(data.windows[0], extra, tags, text.offsets)
    kept = np.ones((text.n_tokens, 96), np.float32)
    n_tags = len(text.tagset)
    slopes = {name: np.zeros_like(getattr(network, name)) for name in recipe_for(n_tags).rates}
    every = training.Rivals(np.arange(n_tags), np.zeros(n_tags, np.float32))
    training.gradients(network, data.words, batch, kept, every, slopes)

    def loss(name, change):
        changed = replace(network, **{name: getattr(network, name) + change})
        found = mean_tagging([changed], data.words, batch.windows, batch.extra, batch.offsets)
        return log_loss(found, tags, batch.offsets).sum()

    for name, slope in slopes.items():
        step = (1e-3 * rng.standard_normal(slope.shape)).astype(np.float32)
        rise = (loss(name, step) - loss(name, -step)) / 2
        assert rise == pytest.approx((slope * step).sum(), rel=0.01)


def test_a_sampled_softmax_learns_rare_tags_and_their_probabilities():
    """Each of 300 words has two tags of its own, with the odds 3 to 1."""
    rng = np.random.default_rng(0)
    words = rng.permutation(np.repeat(np.arange(300), 40))
    tags = 2 * words + (rng.random(len(words)) < 0.25)
    text = Corpus.from_sentences(*(a.astype(str).reshape(-1, 10).tolist() for a in (words, tags)))
    tagger, words = WindowTagger.train(text, epochs=8), rng.permutation(words)[:2000]
    given = tagger.run(Corpus.from_sentences(words.astype(str).reshape(-1, 10).tolist()))
    for second, share in (0, 0.75), (1, 0.25):
        columns = [tagger.tags.index(str(tag)) for tag in 2 * words + second]
        assert given.probabilities[range(2000), columns].mean() == pytest.approx(share, abs=0.05)


def test_warming_up_compiles_what_training_and_tagging_need():
    kernels = _kernels.first_layer, _kernels.backward, _kernels.look_up, _scaled._run
    WindowTagger.train(text := domains.text(20, 0), networks=1).run(text)
    before = [len(getattr(kernel, "signatures", ())) for kernel in kernels]
    _warm_up.warm_up()
    assert [len(getattr(kernel, "signatures", ())) for kernel in kernels] == before


def test_windows_stop_at_the_sentence():
    text = Corpus.from_sentences([["a", "b", "c"], ["d"]])
    names = np.array(["|", "?", *text.vocabulary])
    assert ["".join(row) for row in names[inputs.windows(text)]] == [
        "a|b|c",
        "bac||",
        "cb|a|",
        "d||||",
    ]


@pytest.mark.parametrize("word", ["Straße", "\u0131rmak", "istanbul", "Москва"])
def test_a_word_and_its_capitals_are_one_word(word):
    turkish = word.replace("i", "İ").upper()
    assert caseless(word) == caseless(word.upper()) == caseless(turkish)


def test_it_is_a_tagger_that_reads_capitals_and_survives_storage():
    tagger, new = WindowTagger.train(domains.text(200, 0)), domains.text(100, 1, new=0.5)
    assert isinstance(tagger, Tagger)
    gold, best = new.tags_in(tagger.tags), tagger.run(new).best
    assert (best == gold).mean() > 0.95
    shouted = Corpus.from_sentences([[word.upper() for word in words] for words in new])
    assert (tagger.run(shouted).best == gold).mean() > 0.9
    opened = WindowTagger.from_archive(tagger.to_archive())
    assert (opened.fingerprint, opened.run(new).best.tolist()) == (
        tagger.fingerprint,
        best.tolist(),
    )
