import pickle
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import pytest

import seqrisk
from seqrisk import CRF, HMM, Corpus, InputError, tensor
from seqrisk.chain import Chain
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.text import Text
from seqrisk.datasets.synthetic import hmm_domains
from seqrisk.estimation.method import Evidence
from seqrisk.taggers.protocol import ChainTagging, PlainTagging, Tagger

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@cache
def shift(n_tags=3, tokens=20_000, lengths=(1, 40), seed=0):
    """Return labelled text from an old domain, and from a new one."""
    rng = np.random.default_rng(seed)
    old, new = hmm_domains(n_tags, rng)
    return old.sample(5_000, rng), new.sample(tokens, rng, lengths)


def evidence(tagger, text, **options):
    return Evidence(tagger, Text.of(text.without_tags()), **options)


def estimate(tagger, text):
    return seqrisk.estimate(tagger, text.without_tags(), method="tensor")


def codes(result):
    return {caveat.code: caveat.trust for caveat in result.warnings}


def assert_near_the_truth(tagger, text, points=2.0, nats=0.08):
    result, truth = estimate(tagger, text), seqrisk.score(tagger, text)
    for name, limit in (("accuracy", points / 100), ("log_loss", nats)):
        assert result.metrics[name].value == pytest.approx(truth.metrics[name].value, abs=limit)
    return result, truth


@dataclass
class Edited(Tagger):
    """A tagger whose scores pass through a function, and which does not say if they are local."""

    base: object
    edit: object = lambda chain: chain
    fingerprint = "edited"

    @property
    def tags(self):
        return self.base.tags

    @property
    def lineage(self):
        return {}

    def run(self, batch):
        return ChainTagging(self.edit(self.base.scores(batch)))


@pytest.mark.parametrize("train", [HMM.fit, partial(CRF.fit, features="local")])
def test_it_finds_the_metrics_tag_counts_and_confusions(train):
    old, new = shift(4, 40_000)
    tagger = train(old)
    result, truth = assert_near_the_truth(tagger, new, 1.5, 0.05)
    assert result.trust == "ok"
    assert tensor.screen(evidence(tagger, new)) is None
    assert (
        seqrisk.score(tagger, old).metrics["accuracy"].value > truth.metrics["accuracy"].high + 0.1
    )
    true = np.zeros((4, 4))
    np.add.at(true, (new.tags_in(tagger.tags), tagger.run(new).best), 1)
    assert np.array(result.confusion.counts) == pytest.approx(true, abs=400)
    assert [row.actual for row in result.per_tag] == pytest.approx(true.sum(axis=1), abs=800)
    assert [row.predicted for row in result.per_tag] == pytest.approx(true.sum(axis=0))


@pytest.mark.parametrize(
    "lengths", [(1, 4), pytest.param((30_000, 30_000), marks=pytest.mark.slow)]
)
def test_very_short_and_very_long_sentences(lengths):
    old, new = shift(3, 30_000, lengths, seed=1)
    result, _ = assert_near_the_truth(HMM.fit(old), new)
    assert 0.002 < result.metrics["accuracy"].high - result.metrics["accuracy"].low < 0.06


def test_a_tag_that_short_sentences_hardly_reach_is_unreliable():
    old, new = shift(3, 30_000, (1, 4))  # Nearly every sentence starts with the same tag.
    assert codes(estimate(HMM.fit(old), new))["weak-views"] == "unreliable"


def test_dense_features_under_a_change_of_scale_and_offset():
    rng = np.random.default_rng(0)

    def embedded(text, scale, offset):
        points = 2 * np.eye(3)[text.tag_ids] + rng.normal(size=(text.n_tokens, 3))
        return Corpus.from_arrays(text.split(scale * points + offset), text.tags())

    old, new = shift()
    result, truth = assert_near_the_truth(CRF.fit(embedded(old, 1, 0)), embedded(new, 2, [3, 0, 0]))
    assert result.trust == "ok"
    assert truth.metrics["accuracy"].value < 0.9


def test_ignored_tags_do_not_count():
    old, new = shift()
    tagger = HMM.fit(old)
    estimator = tensor.fit(evidence(tagger, new, conventions=Conventions(ignore=frozenset({"T0"}))))
    result = estimator.conclude(estimator.sums(new, tagger.run(new)), 0.9)
    true = new.tags_in(tagger.tags)
    right = (tagger.run(new).best == true)[true != 0]
    assert result.metrics["accuracy"].value == pytest.approx(right.mean(), abs=0.02)
    assert [row.name for row in result.per_tag] == ["T1", "T2"]


def test_statistics_add_up_over_batches_and_do_not_grow():
    old, new = shift()
    tagger = HMM.fit(old)
    estimator = pickle.loads(pickle.dumps(tensor.fit(evidence(tagger, new))))
    whole = estimator.sums(new, tagger.run(new))
    first, *rest = (estimator.sums(batch, tagger.run(batch)) for batch in new.batches(1000))
    total = sum(rest, first)
    assert len(pickle.dumps(total)) == len(pickle.dumps(whole))
    one, other = (estimator.conclude(sums, 0.9).metrics for sums in (whole, total))
    assert other["log_loss"].value == pytest.approx(one["log_loss"].value, abs=1e-6)
    assert other["accuracy"].value == pytest.approx(
        one["accuracy"].value, abs=0.01
    )  # Partners differ.


def test_batches_of_one_sentence_cannot_give_an_accuracy():
    old, new = shift(tokens=3_000)
    tagger = HMM.fit(old)
    estimator = tensor.fit(evidence(tagger, new))
    first, *rest = (estimator.sums(batch, tagger.run(batch)) for batch in new.batches(1))
    assert codes(estimator.conclude(sum(rest, first), 0.9))["few-sentences"] == "unreliable"


@pytest.mark.parametrize("score", [-np.inf, -1e4])
@pytest.mark.parametrize("occurs", [False, True])
def test_forbidden_transitions(score, occurs):
    rng = np.random.default_rng(1)
    old, new = hmm_domains(3, rng)
    if not occurs:
        transition = new.transition * (1 - np.eye(3))
        new = replace(new, transition=transition / transition.sum(axis=1, keepdims=True))

    def forbid(chain):
        transition = np.where(np.eye(3), score, chain.transition)
        return Chain(chain.unary, transition, chain.offsets, chain.start, chain.end)

    tagger, text = Edited(HMM.fit(old.sample(5_000, rng)), forbid), new.sample(20_000, rng)
    result = estimate(tagger, text) if occurs else assert_near_the_truth(tagger, text)[0]
    assert ("forbidden-tags" in codes(result)) == occurs
    assert np.isfinite(result.metrics["log_loss"].high)


def test_an_unsmoothed_model_that_forbids_true_tags_is_reported():
    def forbid(chain):
        unary = np.where(chain.unary < chain.unary.max(axis=1)[:, None] - 4, -np.inf, chain.unary)
        return Chain(unary, chain.transition, chain.offsets, chain.start, chain.end)

    old, new = shift()
    tagger = Edited(HMM.fit(old), forbid)
    result, right = estimate(tagger, new), tagger.run(new).best == new.tag_ids
    assert "forbidden-tags" in codes(result)
    assert result.metrics["accuracy"].value == pytest.approx(right.mean(), abs=0.02)


def test_leaking_features_are_caught_whether_or_not_the_tagger_declares_them():
    old, new = shift(tokens=3_000)
    crf = CRF.fit(old, "window", iterations=10)
    for tagger in (crf, Edited(crf)):
        assert estimate(tagger, new).diagnostics["route"] == "posterior"
        held_to_moments = seqrisk.estimate(tagger, new, method="tensor", states=3)
        assert codes(held_to_moments)["leaking-features"] == "unreliable"


@pytest.mark.parametrize("n_tags", [2, 4])
def test_words_that_repeat_their_neighbour_widen_the_interval(n_tags):
    old, new = shift(n_tags, 40_000)
    words, copied = new.word_ids.copy(), np.arange(1, new.n_tokens, 9)
    words[copied] = words[copied - 1]
    tagger, text = HMM.fit(old), replace(new, word_ids=words)
    result = estimate(tagger, text)
    assert result.trust != "ok"
    found, truth = result.metrics["accuracy"], seqrisk.score(tagger, text).metrics["accuracy"].value
    noise, harm = (result.diagnostics[key]["accuracy"] for key in ("standard_errors", "harm"))
    assert 3 * noise < abs(found.value - truth) < 3 * harm
    assert found.high - found.low >= min(3 * harm, 1)


def test_tags_that_say_nothing_about_their_neighbours_are_unreliable():
    rng = np.random.default_rng(0)
    old, new = hmm_domains(4, rng)
    text = replace(new, transition=np.full((4, 4), 0.25)).sample(10_000, rng)
    result = estimate(HMM.fit(old.sample(5_000, rng)), text)
    assert result.trust == "unreliable"
    assert 0 <= result.metrics["accuracy"].low <= result.metrics["accuracy"].high <= 1


def test_a_tag_that_the_new_text_lacks_is_not_ok():
    old, _ = shift(4, 40_000)
    assert estimate(HMM.fit(old), shift()[1]).trust != "ok"


@pytest.mark.parametrize("text", [shift(tokens=200)[1], Corpus.from_sentences([["w1"] * 9] * 500)])
def test_little_or_constant_text_is_unreliable(text):
    result = estimate(HMM.fit(shift()[0]), text)
    assert result.trust == "unreliable"
    assert np.isfinite([metric.high for metric in result.metrics.values()]).all()


@pytest.mark.parametrize(("tokens", "lengths"), [(1, (1, 1)), (12, (3, 9)), (3_000, (1, 2))])
def test_text_without_enough_interior_tokens_is_refused(tokens, lengths):
    old, new = shift(3, tokens, lengths)
    with pytest.raises(InputError, match="neighbour on each side"):
        estimate(HMM.fit(old), new)
    assert tensor.screen(evidence(HMM.fit(old), new)) is not None


def test_taggers_that_it_cannot_serve_are_refused_by_fit_and_screened_out():
    class TagsOnly(Edited):
        def run(self, batch):
            return PlainTagging(self.base.run(batch).best)

    old, new = shift()
    many = HMM.fit(Corpus.from_sentences([["w"] * 300], [[f"T{i}" for i in range(300)]]))
    with pytest.raises(InputError, match="has 300"):
        tensor.fit(evidence(many, new))
    assert "has 300" in tensor.screen(evidence(many, new)).message
    with pytest.raises(InputError, match="linear chain"):
        tensor.fit(evidence(TagsOnly(HMM.fit(old)), new, states=4))


def test_parts_of_speech_are_passed_over_even_with_two_tags(shared):
    folder = shared / "corpora/pos"
    old = seqrisk.read(folder / "en_ewt/reviews.train.conllu.xz")
    new = seqrisk.read(folder / "en_atis/flights.conllu.xz")
    nouns = old.with_tags(["other", "NOUN"], old.tag_ids == old.tagset.index("NOUN"))
    for labelled in (old, nouns):
        assert tensor.attempt(evidence(HMM.fit(labelled), new)).trust == "unreliable"


@pytest.mark.slow
def test_intervals_cover_the_truth():
    covered = []
    for seed in range(60):
        old, new = shift(3 + seed % 3, 10_000, seed=seed)
        tagger = HMM.fit(old)
        found, truth = estimate(tagger, new).metrics, seqrisk.score(tagger, new).metrics
        covered.append([m.low <= truth[name].value <= m.high for name, m in found.items()])
    assert np.mean(covered, axis=0).min() >= 0.85


def test_the_verdict_for_auto_draws_no_more_samples_than_it_needs(monkeypatch):
    old, new = shift()
    drawn, sample = [], Text.sample
    monkeypatch.setattr(Text, "sample", lambda *args: drawn.append(args[1]) or sample(*args))
    assert tensor.attempt(evidence(HMM.fit(old), new)).is_exact
    assert drawn == [50_000, 200_000]
