"""`seqrisk.adapt`, from the outside."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import sklearn_crfsuite

import seqrisk
from seqrisk import CRF, HMM, Corpus, InputError
from seqrisk.adaptation import targets
from seqrisk.adaptation.trainers import retraining
from seqrisk.corpus import text as streaming
from seqrisk.datasets.synthetic import hmm_domains
from seqrisk.estimation.students import is_kept_back
from tests.adaptation.languages import features, sample

TRAIN, DEV = sample(0, 800), sample(0, 300, seed=1)
NEW, TEST = sample(1, 500).without_tags(), sample(1, 300, seed=1)
FRESH = TEST.select(~np.isin(TEST.keys, NEW.keys))


@cache
def crf():
    return CRF.fit(TRAIN, iterations=30)


@cache
def judged():
    return seqrisk.adapt(crf(), NEW, train=TRAIN, dev=DEV)


def errors(model, gold=TEST):
    pairs = zip(model.predict(gold.without_tags()), gold.tags(), strict=True)
    return sum(a != b for ours, theirs in pairs for a, b in zip(ours, theirs, strict=True))


def test_the_judge_s_student_learns_new_words_and_keeps_the_old_domain():
    better = judged()
    assert (better.report.method, better.report.adapted) == ("judge", True)
    assert errors(better) < errors(crf()) / 2
    assert errors(better, DEV) <= errors(crf(), DEV) + 1
    assert better.lineage["teacher"] == "judge"
    assert better.lineage["parent"] == crf().fingerprint


@pytest.mark.parametrize("options", [{"method": "atc", "dev": DEV}, {"method": "confidence"}])
def test_without_the_judge_a_student_is_not_trusted(options):
    result = seqrisk.estimate(judged(), TEST.select(TEST.lengths < 5), **options)
    assert result.trust == "unreliable"
    assert [warning.code for warning in result.warnings].count("own-teacher") == 1


def test_without_dev_the_judge_still_allows_for_a_student():
    result = seqrisk.estimate(judged(), FRESH, method="judge", train=TRAIN)
    metric, truth = result.metrics["accuracy"], 1 - errors(judged(), FRESH) / FRESH.n_tokens
    assert "student" in [warning.code for warning in result.warnings]
    assert result.shown()
    assert metric.low <= truth <= metric.high


def test_a_student_is_judged_on_fresh_text_or_on_what_was_kept_back_from_it():
    options = {"method": "judge", "train": TRAIN, "dev": DEV}
    result = seqrisk.estimate(judged(), FRESH, **options)
    codes = {warning.code for warning in result.warnings}
    assert (result.tokens, codes & {"student", "own-teacher"}) == (FRESH.n_tokens, {"student"})
    assert result.diagnostics["signals"]["student"]

    with pytest.warns(UserWarning, match="kept back"):
        result = seqrisk.estimate(judged(), NEW, **options)
    assert 0 < result.tokens < NEW.n_tokens / 4
    assert "own-teacher" not in {warning.code for warning in result.warnings}
    sliced = seqrisk.estimate(judged(), NEW, chunk=1000, **options)
    assert (sliced.tokens, sliced.trust) == (NEW.n_tokens, "unreliable")


def test_the_words_of_sentences_that_are_kept_back_are_not_learned(monkeypatch):
    monkeypatch.setattr(retraining, "LEAST_SENTENCES", 1)
    text = Corpus.from_sentences([*NEW, *(["the", f"rare{i}", "will", "."] for i in range(80))])
    better = seqrisk.adapt(crf(), text, train=TRAIN, dev=DEV)
    learned = [f"w=rare{i}" in better.attributes for i in range(80)]
    assert learned == (~is_kept_back(text))[-80:].tolist() != [True] * 80
    assert f"{100 * better.report.expected_gain:+.1f} points" in str(better.report)


def test_the_report_counts_what_changed():
    report, words = judged().report, [word for sentence in NEW for word in sentence]
    before, after = (np.concatenate(model.predict(NEW)) for model in (crf(), judged()))
    assert (report.tokens, report.changed) == (NEW.n_tokens, (before != after).sum())
    assert sum(change.tokens for change in report.tags) == report.changed
    top = report.words[0]
    hits = (np.array(words) == top.word) & (before == top.before) & (after == top.after)
    assert top.tokens == hits.sum() == max(change.tokens for change in report.words)
    assert report.dev_after["accuracy"] == pytest.approx(1 - errors(judged(), DEV) / DEV.n_tokens)
    assert report.new_attributes == len(judged().attributes) - len(crf().attributes) > 0
    assert top.word in str(report)


def test_with_no_labelled_text_at_all_it_does_no_harm_and_says_to_expect_less():
    better = seqrisk.adapt(crf(), NEW)
    assert errors(better) <= errors(crf())
    assert errors(better, DEV) <= errors(crf(), DEV)
    assert "expect less" in better.report.reason


@pytest.mark.parametrize("given", [{"train": TRAIN}, {"dev": DEV}], ids=["train", "dev"])
def test_either_train_or_dev_is_enough(given):
    assert errors(seqrisk.adapt(crf(), NEW, **given)) < errors(crf())


@pytest.mark.parametrize("given", [{"train": TRAIN}, {}], ids=["train", "none"])
def test_co_training_learns_what_self_training_only_repeats(given):
    co, own = (
        errors(seqrisk.adapt(crf(), NEW, method=method, **given))
        for method in ("co-training", "self-training")
    )
    assert co < 0.75 * min(own, errors(crf()))


@pytest.mark.parametrize("method", ["judge", "co-training"])
def test_an_hmm_learns_new_words_and_stays_a_distribution(method, tmp_path):
    hmm = HMM.fit(TRAIN)
    better = seqrisk.adapt(hmm, NEW, method=method, train=TRAIN)
    assert errors(better) < errors(hmm)
    np.testing.assert_allclose(better.probabilities.weights.sum(axis=0), 1)
    better.save(tmp_path / "hmm")
    assert seqrisk.load(tmp_path / "hmm").predict(NEW) == better.predict(NEW)


def test_baum_welch_helps_on_text_from_an_hmm_with_or_without_labels():
    rng = np.random.default_rng(0)
    old, new = hmm_domains(3, rng, n_words=60)
    hmm, text, test = HMM.fit(old.sample(4000, rng)), new.sample(8000, rng), new.sample(4000, rng)
    for labels in (None, text.select(slice(0, None, 20))):
        better = seqrisk.adapt(hmm, text, method="baum-welch", labels=labels)
        assert errors(better, test) < 0.95 * errors(hmm, test)


def test_the_crfsuite_file_is_a_drop_in(tmp_path):
    train, test = sample(0, 400, entities=True), sample(1, 300, seed=1, entities=True)
    theirs = sklearn_crfsuite.CRF(c1=0.05, c2=0.1, max_iterations=30)
    theirs.fit([features(words) for words in train], train.tags())
    items = [features(words) for words in test]
    before = theirs.predict(items).tolist()

    better = seqrisk.adapt(theirs, list(NEW), features=features, train=train)
    better.save(tmp_path / "better.crfsuite")

    reopened = sklearn_crfsuite.CRF(model_filename=str(tmp_path / "better.crfsuite"))
    assert [list(tags) for tags in reopened.predict(items)] == better.predict(list(test))
    assert better.predict(items) == better.predict(list(test))
    assert errors(better, test) < errors(seqrisk.load(theirs, features), test) / 2
    assert theirs.predict(items).tolist() == before
    assert seqrisk.load(tmp_path / "better.crfsuite").lineage == better.lineage


@pytest.mark.parametrize("tag_map", [{"NOUN": "N"}, {"PER": "NAME", "LOC": "NAME"}])
def test_a_tag_map_does_not_reach_the_model(tag_map):
    better = seqrisk.adapt(crf(), NEW, method="co-training", train=TRAIN, dev=DEV, tag_map=tag_map)
    assert better.tags == crf().tags
    assert errors(better) < errors(crf())
    assert errors(better, DEV) <= errors(crf(), DEV) + 1


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "method"), [("crf", "moments"), ("hmm", "baum-welch")])
def test_auto_notices_text_that_follows_an_hmm(kind, method):
    rng = np.random.default_rng(0)
    old, new = hmm_domains(3, rng, n_words=60)
    model = seqrisk.train(
        old.sample(8000, rng), kind=kind, **{"features": "local"} if kind == "crf" else {}
    )
    better, test = seqrisk.adapt(model, new.sample(30_000, rng)), new.sample(5000, rng)
    assert better.report.method == method
    assert errors(better, test) < 0.9 * errors(model, test)


def against_convention(sentences):
    """Label some sentences of the new text, calling "see" a verb as the old text never does."""
    gold = sample(1, 500)
    chosen = [pair for pair in zip(gold, gold.tags(), strict=True) if pair[0][0] == "see"]
    return [(words, ["VERB", *tags[1:]]) for words, tags in chosen[:sentences]]


def test_a_few_labels_change_a_word_everywhere():
    better = seqrisk.adapt(crf(), NEW, method="self-training", labels=against_convention(8))
    assert better.report.labels == 24
    assert {tags[0] for tags in better.predict([s for s in TEST if s[0] == "see"])} == {"VERB"}


def test_single_token_labels_in_one_sentence_are_learned_together():
    sentences = [["a", "b", "c"], ["d"], ["a", "b", "c"]]
    labels = Corpus.from_sentences(sentences, [["X", None, None], ["Y"], [None, None, "Y"]])
    assert targets._each_sentence_once(labels).tags() == [["X", "_", "Y"], ["Y"]]


def test_labels_that_were_learned_cannot_grade_the_model_or_its_descendants():
    labels = sample(1, 500).select(slice(0, None, 12))
    better = seqrisk.adapt(crf(), NEW, method="self-training", labels=labels)
    again = seqrisk.adapt(better, sample(1, 300, seed=5), method="co-training")
    assert errors(better) < errors(crf())
    for model in (better, again):
        with pytest.raises(InputError, match="adapted with the labels"):
            seqrisk.estimate(model, NEW, method="confidence", labels=labels)


def test_auto_keeps_an_entity_tagger_without_its_training_text():
    model = CRF.fit(sample(0, 200, entities=True), iterations=10)
    kept = seqrisk.adapt(model, NEW)
    assert (kept.report.adapted, kept.fingerprint) == (False, model.fingerprint)
    assert "the method judge" in kept.report.reason


def test_the_original_is_kept_when_nothing_would_change():
    same = seqrisk.adapt(crf(), [["we", "will", "."]], method="self-training")
    assert (same.report.adapted, same.fingerprint, same.lineage) == (False, crf().fingerprint, {})
    assert "No tag" in str(same.report)


def test_labels_in_the_text_are_never_read():
    wrong = NEW.with_tags(["X"], np.zeros(NEW.n_tokens, np.int32))
    a, b = (seqrisk.adapt(crf(), text, method="co-training") for text in (NEW, wrong))
    assert a.fingerprint == b.fingerprint


def test_a_long_text_is_sampled_but_reported_in_full(monkeypatch):
    monkeypatch.setattr(targets, "_MOST_BYTES", 8 * 300 * len(crf().tags))
    monkeypatch.setattr(streaming, "BATCH_TOKENS", 200)
    one, two = (seqrisk.adapt(crf(), NEW, method="co-training", threads=n) for n in (1, 2))
    assert one.report.tokens == NEW.n_tokens
    assert one.report.new_attributes < judged().report.new_attributes
    assert (one.fingerprint, one.report) == (two.fingerprint, two.report)


@pytest.mark.slow
def test_a_cluster_gives_the_same_model_and_report():
    distributed = pytest.importorskip("distributed")
    with distributed.Client(
        n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0", set_as_default=False
    ) as client:
        spread = seqrisk.adapt(crf(), NEW, train=TRAIN, dev=DEV, scheduler=client)
    assert (spread.fingerprint, spread.report) == (judged().fingerprint, judged().report)


def test_ready_made_items_need_no_feature_function():
    def with_items(corpus):
        return replace(corpus, items=[features(words) for words in corpus])

    model = CRF.fit(with_items(TRAIN), iterations=30)
    better = seqrisk.adapt(model, with_items(NEW), method="co-training", train=with_items(TRAIN))
    assert errors(better, with_items(TEST)) < errors(model, with_items(TEST))


def test_auto_does_not_ask_the_judge_about_numeric_features():
    rng = np.random.default_rng(0)
    tags = rng.integers(2, size=(100, 5))
    rows = list(3.0 * tags[..., None] + rng.normal(size=(100, 5, 1)))
    model = CRF.fit(Corpus.from_arrays(rows, tags.astype(str).tolist()))
    better = seqrisk.adapt(model, Corpus.from_arrays([row + 0.5 for row in rows]))
    assert better.report.method == "self-training"
    assert "needs words" in better.report.reason


@pytest.mark.parametrize("model", ["predictions:absent", str.split])
def test_taggers_without_weights_are_refused_before_any_text_is_read(model):
    def text():
        raise AssertionError("the text was read")
        yield

    with pytest.raises(InputError, match="`tag` with `correct=True`"):
        seqrisk.adapt(model, text())


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("crf", {"method": "magic"}, "unknown method"),
        ("crf", {"method": "baum-welch"}, "for HMMs"),
        ("hmm", {"method": "moments"}, "unreliable"),
        ("crf", {"method": "moments"}, "unreliable"),
        ("crf", {"max_dev_loss": float("nan")}, "from 0 to 1"),
    ],
)
def test_impossible_requests_are_refused(kind, options, message):
    with pytest.raises(InputError, match=message):
        seqrisk.adapt(crf() if kind == "crf" else HMM.fit(TRAIN), NEW, **options)
