"""The judge's parts, each against an independent calculation."""

from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

from seqrisk import chain
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import Entities, encode, entities
from seqrisk.estimation.judge import features, training
from seqrisk.estimation.judge.calibration import Scale
from seqrisk.estimation.judge.lessons import Batch, Lessons, tag_counts
from seqrisk.estimation.judge.lexicon import Lexicon
from seqrisk.estimation.judge.network import Network, mean_chain
from seqrisk.estimation.judge.spans import Coverage, best_valid_tags, pooled_by_word
from seqrisk.estimation.judge.spelling import Clue, Spelling
from seqrisk.estimation.judge.usage import Landmarks, Usage
from tests.estimation.judge import domains

WORDS = st.text("abAB1-İ\ud800", max_size=7)


@given(WORDS, WORDS)
def test_two_words_share_a_key_when_they_share_the_clue(one, other):
    keys = Spelling.of([one, other]).keys
    readings = {
        Clue.FORM: lambda word: word,
        Clue.WORD: str.lower,
        Clue.STEM: lambda word: word.lower()[:5],
        Clue.PREFIX_2: lambda word: word.lower()[:2],
        Clue.SUFFIX_3: lambda word: word.lower()[-3:],
        Clue.LENGTH: lambda word: min(12, len(word.lower())),
    }
    for clue, read in readings.items():
        assert (keys[0, clue] == keys[1, clue]) == (read(one) == read(other))
    assert len(set(keys[0].tolist())) == len(Clue)


def test_shapes_collapse_runs_in_any_script():
    shapes = Spelling.of(["Paris", "Москва", "paris", "東京", "B-52", "NATO", "I"]).keys[
        :, Clue.SHAPE
    ]
    assert shapes[0] == shapes[1]
    assert shapes[2] == shapes[3]
    assert len(set(shapes.tolist())) == 5


def test_usage_adds_across_texts():
    old, new = domains.text(40, 0), domains.text(30, 1, new=0.5)
    keys = Spelling.of(old.vocabulary).keys
    known = Landmarks.of(keys, np.bincount(old.word_ids)), Lexicon.of(keys, tag_counts(old))

    def usage(text):
        return Usage.of(text, Spelling.of(text.vocabulary).keys, *known)

    both = Corpus.join([old, new])
    words, whole = Spelling.of(both.vocabulary).keys[:, Clue.WORD], usage(both)
    apart = [usage(old), usage(new)]
    assert (sum(part.contexts[words] for part in apart) != whole.contexts[words]).nnz == 0
    assert sum(part.totals[words] for part in apart) == pytest.approx(whole.totals[words], abs=1e-3)
    counts = Counter(word for sentence in both for word in sentence)
    assert whole.totals[words][:, -1].tolist() == [counts[word] for word in both.vocabulary]


def dense(rows):
    shape = len(rows.starts) - 1, rows.width
    return csr_array((rows.values, rows.columns, rows.starts), shape).toarray()


def lessons_of(text, stride=1):
    def no_usage(cased, spelling):
        return np.zeros((len(spelling.keys), 1), dtype=np.float32)

    vectors = np.zeros((text.n_tokens, 0), dtype=np.float32)
    return Lessons.of(
        text, stride, vectors, np.zeros(0, np.uint64), no_usage, np.random.default_rng(0)
    )


@pytest.mark.parametrize("stride", [1, 2])
def test_a_lesson_never_shows_a_word_its_own_label(stride):
    text = Corpus.from_sentences([["the", f"w{i}"] for i in range(20)], [["DET", "NOUN"]] * 20)
    lessons = lessons_of(text, stride)
    known_tags = dense(lessons.words.values)[lessons.windows[0, :, 0], :2]
    assert (known_tags[0::2, 0] > 0.9).all()
    assert not known_tags[1::2].any()


@pytest.mark.parametrize("n_tags", [3, 48, 50])
def test_the_network_computes_its_formula(n_tags):
    rng, text = np.random.default_rng(0), domains.text(30, 0)
    lessons = lessons_of(text)
    words, windows = lessons.words, lessons.windows[0]
    own = rng.normal(size=(text.n_tokens, 70)) * (rng.random((text.n_tokens, 70)) < 0.5)
    network = Network.random(words.widths.sum() + 70, n_tags, rng)
    network.embeddings[:] = rng.normal(0, 0.1, network.embeddings.shape)
    network.bias[:] = rng.normal(size=n_tags)

    inputs = [dense(words.values)[windows[:, i], :width] for i, width in enumerate(words.widths)]
    sums = np.hstack([*inputs, own * (abs(own) >= 1 / 20)]) @ network.hidden
    for step, count in enumerate([9, 3, 3]):
        clues = words.clues[windows[:, step], :count]
        rows = network.embeddings[(clues + 7919 * step) % len(network.embeddings)]
        sums += (rows * (clues >= 0)[:, :, None]).sum(axis=1)
    expected = np.maximum(sums, 0) @ network.output + network.bias
    extra = features.token_table(own[:, :6], own[:, 6:])
    found = mean_chain([network, network], words, windows, extra, text.offsets, sharpness=0.5)
    assert found.unary == pytest.approx(0.5 * expected, abs=1e-4)


def test_training_differentiates_what_inference_computes():
    rng, text = np.random.default_rng(0), domains.text(10, 0)
    lessons, tags = lessons_of(text), text.tag_ids
    network = Network.random(lessons.n_inputs, len(text.tagset), rng)
    network.embeddings[:] = rng.normal(0, 0.1, network.embeddings.shape)
    network.hidden[-1] = [3, -3] * 48  # Keeps every unit away from its kink.
    extra = features.token_table(lessons.style[0], lessons.vectors)
    batch = Batch(lessons.windows[0], extra, tags, text.offsets)
    kept = np.ones((text.n_tokens, 96), np.float32)
    slopes, _, _ = training.gradients(network, lessons.words, batch, kept)

    def loss(name, change):
        changed = replace(network, **{name: getattr(network, name) + change})
        scores = mean_chain([changed], lessons.words, batch.windows, batch.extra, batch.offsets)
        return -chain.log_likelihood(scores, tags).sum()

    for name, slope in slopes.items():
        step = (1e-3 * rng.standard_normal(slope.shape)).astype(np.float32)
        rise = (loss(name, step) - loss(name, -step)) / 2
        assert rise == pytest.approx((slope * step).sum(), rel=0.01)


def test_windows_stop_at_the_sentence():
    text = Corpus.from_sentences([["a", "b", "c"], ["d"]])
    names = np.array(["|", "?", *text.vocabulary])
    assert ["".join(row) for row in names[features.windows(text)]] == [
        "a|b|c",
        "bac||",
        "cb|a|",
        "d||||",
    ]


def test_entity_probabilities_match_enumeration():
    tags, rng = ("O", "B-X", "I-X"), np.random.default_rng(0)
    stay = np.array([[0.0, 0.0, -np.inf], [0, 0, 0], [0, 0, 0]])
    scores = chain.Chain(rng.normal(size=(4, 3)), stay, start=stay[0])
    truth = Counter()
    for path in product(range(3), repeat=4):
        for span in entities(tags, np.array(path), scores.offsets).tolist():
            truth[span] += np.exp(chain.log_likelihood(scores, path)[0])
    start, end = np.array([span[:2] for span in truth]).T
    coverage = Coverage.of(tags, chain.marginals(scores), scores.offsets)
    found = coverage.probability(Entities(start, end, 0 * start, ("X",)), exact=True)
    assert found == pytest.approx(list(truth.values()), abs=1e-6)
    assert coverage.starts.sum() == pytest.approx(sum(truth.values()))


@pytest.mark.parametrize("scheme", ["bio", "bioes", "bilou"])
def test_the_teachers_tags_are_well_formed(scheme):
    offsets, none = np.arange(0, 301, 6), np.zeros(0, dtype=int)
    tags, _ = encode(Entities(none, none, none, ("A", "B")), offsets, scheme)
    best = best_valid_tags(
        tags, np.random.default_rng(0).dirichlet([0.3] * len(tags), 300), offsets
    )
    found = entities(tags, best, offsets)
    assert len(found) > 50
    assert encode(found, offsets, scheme)[1].tolist() == best.tolist()


def test_pooling_lends_a_name_the_type_that_it_has_elsewhere():
    rows = np.array([[0.1, 0.9], [0.6, 0.4], [0.6, 0.4]])
    pooled = pooled_by_word(("O", "B-PER"), rows, np.array([0, 0, 1]), outside=1)
    assert pooled[:, 1] == pytest.approx([0.775, 0.525, 0.4])


def test_a_scale_is_logistic_regression_given_enough_labels():
    rng = np.random.default_rng(0)
    logits = rng.normal(1, 2, (20_000, 2))
    right = rng.random(20_000) < 1 / (1 + np.exp(-logits @ (0.3, 0.9) + 0.5))
    mine = Scale().refitted(1 / (1 + np.exp(-logits)), right)
    theirs = LogisticRegression(C=1e6).fit(logits, right)
    expected = [*theirs.coef_[0], theirs.intercept_[0]]
    assert [mine.judge, mine.tagger, mine.bias] == pytest.approx(expected, abs=0.01)
