"""The judge from end to end, on domains where the truth is known."""

import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.special import expit, logit

import seqrisk
from seqrisk import judge
from seqrisk._base.errors import InputError
from seqrisk.api.saved import Saved, save
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import UNLABELLED, Corpus
from seqrisk.corpus.metrics import compare
from seqrisk.corpus.schemes import recode
from seqrisk.corpus.text import Text
from seqrisk.estimation.method import Evidence, Fitted
from seqrisk.io.sources import as_labelled
from seqrisk.judge import formula
from seqrisk.methods import auto
from seqrisk.taggers.linear.crf import CRF
from seqrisk.taggers.protocol import PlainTagging, Tagger
from seqrisk.taggers.window import WindowTagger
from tests.judge import domains
from tests.judge.domains import Lookup

BOTH = pytest.mark.parametrize("entities", [False, True], ids=["pos", "ner"])


@cache
def setting(entities=False):
    """Return the evidence for a tagger that reads no context, and the labelled new text."""
    train, dev = (domains.text(200, seed, entities=entities) for seed in (0, 1))
    new = domains.text(400, 2, new=0.5, entities=entities)
    tagger = Lookup(train, "O" if entities else "NOUN")
    return Evidence(tagger, Text.of(new.without_tags()), train, dev), new


@cache
def fitted(entities=False):
    return judge.fit(setting(entities)[0])


def result_of(estimator, evidence, text):
    text = text.without_tags()
    return estimator.conclude(estimator.measure(text, evidence.tagger.run(text))[0], 0.9)


def truth_of(evidence, text):
    return compare(text, evidence.tagger.tags, evidence.tagger.run(text).best, evidence.conventions)


def error_of(result, evidence, text):
    truth = getattr(truth_of(evidence, text).total(), result.headline)
    return result.metrics[result.headline].value - truth


def uncorrected_error(result, evidence, text):
    """The toy's judge shares no mistake with its tagger, so there the truth needs no correction."""
    truth = getattr(truth_of(evidence, text).total(), result.headline)
    return result.diagnostics["uncorrected"] - truth


def codes(result):
    return {caveat.code for caveat in result.warnings}


@BOTH
def test_it_sees_the_fall_that_dev_hides(entities):
    evidence, new = setting(entities)
    result = result_of(fitted(entities), evidence, new)
    dev, name = evidence.dev_score[result.headline], result.headline
    fall = dev - getattr(truth_of(evidence, new).total(), name)
    assert fall > 0.1
    assert abs(uncorrected_error(result, evidence, new)) < fall / 10

    signals, terms = result.diagnostics["signals"], formula.fitted(entities, True).values[name]
    added = sum(c * np.prod([signals[s] for s in term.split("*")]) for term, c in terms.items())
    linked = logit(result.diagnostics["uncorrected"]) + added
    assert result.metrics[name].value == pytest.approx(expit(linked))


@BOTH
def test_it_raises_no_alarm_at_home_and_is_surer_there(entities):
    evidence, new = setting(entities)
    home = domains.text(400, 3, entities=entities)
    near, far = (result_of(fitted(entities), evidence, text) for text in (home, new))
    assert abs(error_of(near, evidence, home)) < 0.03
    assert near.trust == "ok"
    near, far = (result.metrics[result.headline] for result in (near, far))
    assert near.high - near.low < far.high - far.low


@BOTH
def test_tables_and_probabilities_add_up_to_the_headline(entities):
    evidence, new = setting(entities)
    result = result_of(fitted(entities), evidence, new)
    posterior = fitted(entities).posterior(new.without_tags(), evidence.tagger.run(new))
    accuracy, confusion = result.metrics["accuracy"].value, np.array(result.confusion.counts)
    assert confusion.sum() == pytest.approx(new.n_tokens)
    assert confusion.trace() == pytest.approx(accuracy * new.n_tokens)
    assert sum(row.correct for row in result.per_tag) == pytest.approx(confusion.trace())
    assert posterior.confidences.tokens.mean() == pytest.approx(accuracy)
    assert posterior.probabilities.sum(axis=1) == pytest.approx(1)
    if entities:
        right, predicted, actual = np.sum(
            [(r.correct, r.predicted, r.actual) for r in result.per_type], 0
        )
        assert 2 * right / (predicted + actual) == pytest.approx(result.metrics["f1"].value)
        assert posterior.confidences.entities.sum() == pytest.approx(right)


def test_it_points_at_real_errors_and_corrects_them():
    evidence, new = setting()
    tagging, result = evidence.tagger.run(new), result_of(fitted(), evidence, new)
    gold = dict(zip(map(tuple, new), new.tags(), strict=True))
    doubts = result.likely_errors[:30]
    assert np.mean([gold[tuple(d.words)][d.start] == d.suggested for d in doubts]) > 0.9
    assert not {cost.word for cost in result.costly_words[:10]} & set(evidence.train.vocabulary)
    true_tags = new.tags_in(evidence.tagger.tags)
    corrected = fitted().posterior(new.without_tags(), tagging).best
    assert (corrected != true_tags).sum() < (tagging.best != true_tags).sum() / 3


def test_it_lists_the_entities_that_a_tagger_of_hard_tags_missed():
    evidence, new = setting(entities=True)
    evidence = replace(evidence, tagger=Lookup(evidence.train, "O", hard=True))
    result = result_of(judge.fit(evidence), evidence, new)
    assert abs(uncorrected_error(result, evidence, new)) < 0.06
    assert "log_loss" not in result.metrics
    gold = dict(zip(map(tuple, new), new.tags(), strict=True))
    missed = result.likely_missed[:20]
    assert [gold[tuple(d.words)][d.start][2:] for d in missed] == [d.suggested for d in missed]
    assert len(missed) == 20


def test_batches_add_up_to_the_whole():
    evidence, new = setting(entities=True)
    estimator, text = fitted(entities=True), new.without_tags()
    parts = [estimator.measure(batch, evidence.tagger.run(batch))[0] for batch in text.batches(700)]
    apart, whole = (
        estimator.conclude(sum(parts[1:], parts[0]), 0.9),
        result_of(estimator, evidence, new),
    )
    signals = [result.diagnostics["signals"] for result in (apart, whole)]
    for found in signals:
        del found["consistent"]  # Its pairs lie within a batch.
    assert signals[0] == pytest.approx(signals[1], rel=1e-4)
    assert apart.metrics["f1"].value == pytest.approx(whole.metrics["f1"].value, abs=0.03)
    assert apart.costly_words[0].count == whole.costly_words[0].count


@BOTH
def test_a_stored_estimator_reads_new_words_from_the_batch(entities, tmp_path):
    evidence, new = setting(entities)
    save(tmp_path / "judge", Fitted(fitted(entities), "", {}), evidence)
    opened = Saved.open(tmp_path / "judge").estimator
    expected = result_of(fitted(entities), evidence, new)
    assert result_of(opened, evidence, new) == expected
    assert result_of(pickle.loads(pickle.dumps(opened)), evidence, new) == expected


def test_taggers_share_one_training_whatever_the_order_of_their_tags(monkeypatch):
    evidence, new = setting()
    backwards = evidence.train.tagset[::-1]
    reordered = evidence.train.with_tags(backwards, evidence.train.tags_in(backwards))
    evidences = [replace(evidence, tagger=Lookup(t, "NOUN")) for t in (evidence.train, reordered)]
    trainings, train = [], WindowTagger.train
    monkeypatch.setattr(
        WindowTagger, "train", lambda *a, **k: trainings.append(1) or train(*a, **k)
    )
    estimators = judge.fit_each([*evidences, evidence])
    one, other = (result_of(e, v, new) for e, v in zip(estimators, evidences, strict=False))
    assert len(trainings) == 1
    assert one.metrics["accuracy"].value == pytest.approx(other.metrics["accuracy"].value, abs=1e-3)
    assert result_of(estimators[2], evidence, new) == result_of(fitted(), evidence, new)


@pytest.mark.parametrize("without", ["train", "dev"])
def test_it_sees_most_of_the_fall_with_only_one_labelled_text(without):
    full, new = setting()
    evidence = replace(full, **{without: None})
    result = result_of(judge.fit(evidence), evidence, new)
    fall = full.dev_score["accuracy"] - truth_of(full, new).total().accuracy
    assert abs(error_of(result, evidence, new)) < fall / 2
    assert f"no-{without}" in codes(result)


def test_without_labelled_text_it_still_sees_erratic_tags():
    evidence, new = setting()
    tagger, rng = Lookup(evidence.train, "NOUN", hard=True), np.random.default_rng(0)
    tagger.known |= {
        word: rng.integers(len(tagger.tags)) for word in new.vocabulary if word not in tagger.known
    }
    evidence = replace(evidence, tagger=tagger, train=None, dev=None)
    result = result_of(judge.fit(evidence), evidence, new)
    metric, truth = result.metrics["accuracy"], truth_of(evidence, new).total().accuracy
    assert metric.low <= truth <= metric.high
    assert abs(metric.value - truth) < (1 - truth) * 2 / 3
    assert "no-labels" in codes(result)


def test_a_dev_text_that_is_part_of_train_is_not_believed():
    evidence, new = setting()
    evidence = replace(evidence, dev=evidence.train.select(slice(100)))
    result = result_of(judge.fit(evidence), evidence, new)
    assert {"dev-in-train", "no-dev"} <= codes(result)


class Oracle(Tagger):
    """A pretrained tagger of scored spans that is always right, but knows nothing of `train`."""

    fingerprint, lineage = "oracle", {}

    def __init__(self, *texts):
        text = recode(Corpus.join(texts), "bioes")
        self.tags, self.answers = (
            text.tagset,
            dict(zip(map(tuple, text), text.split(text.tag_ids), strict=True)),
        )

    def run(self, batch):
        if any(tuple(words) not in self.answers for words in batch):
            raise InputError("no prediction for this sentence")
        best = np.concatenate([self.answers[tuple(words)] for words in batch])
        found = compare(batch.with_tags(self.tags, best), self.tags, best).predicted
        return PlainTagging(best, spans=dict.fromkeys(found.tolist(), 0.99))


def test_a_stronger_tagger_is_given_the_benefit_of_the_doubt():
    evidence, new = setting(entities=True)
    train, dev = recode(evidence.train.select(slice(30)), "bioes"), recode(evidence.dev, "bioes")
    evidence = replace(evidence, tagger=Oracle(dev, new), train=train, dev=dev)
    result = result_of(judge.fit(evidence), evidence, new)
    assert result.metrics["f1"].value > 0.9


def test_a_tagger_that_stays_sure_of_itself_cannot_outvote_the_judge():
    evidence, new = setting()
    tagger = Lookup(evidence.train, "NOUN")
    tagger.known |= {word: tagger.guess for word in new.vocabulary if word not in tagger.known}
    evidence = replace(evidence, tagger=tagger, train=None)
    result = result_of(judge.fit(evidence), evidence, new)
    assert (
        abs(error_of(result, evidence, new)) < 0.06 < 1 - truth_of(evidence, new).total().accuracy
    )


@BOTH
def test_on_dev_itself_the_estimate_is_the_dev_score(entities):
    evidence = setting(entities)[0]
    result = result_of(
        fitted(entities).for_text(replace(evidence, text=Text.of(evidence.dev))),
        evidence,
        evidence.dev,
    )
    assert abs(error_of(result, evidence, evidence.dev)) < 0.01


def test_ignored_tags_do_not_count():
    evidence, new = setting()
    evidence = replace(evidence, conventions=Conventions(ignore=frozenset({"PUNCT", "DET"})))
    result = result_of(judge.fit(evidence), evidence, new)
    assert np.sum(result.confusion.counts) == pytest.approx(truth_of(evidence, new).total().tokens)
    assert abs(uncorrected_error(result, evidence, new)) < 0.05


def test_overlapping_matches_and_ignored_types():
    evidence, new = setting(entities=True)
    evidence = replace(
        evidence, conventions=Conventions(ignore=frozenset({"LOC"}), match="overlap")
    )
    result = result_of(judge.fit(evidence), evidence, new)
    assert [row.name for row in result.per_type] == ["PER"]
    assert abs(uncorrected_error(result, evidence, new)) < 0.08


def test_a_tag_that_the_tagger_lacks_counts_as_an_error():
    evidence, new = setting()
    merged = Conventions({"ADJ": "NOUN"}).map_corpus(evidence.train)
    evidence = replace(evidence, tagger=Lookup(merged, "NOUN"))
    result = result_of(judge.fit(evidence), evidence, new)
    lacking = next(row for row in result.per_tag if row.name == "ADJ")
    assert (lacking.predicted, lacking.correct) == (0, 0)
    assert lacking.actual == pytest.approx((new.tags_in(["ADJ"]) == 0).sum(), rel=0.3)
    assert "tags-differ" in codes(result)


def test_a_student_of_the_judge_is_not_trusted():
    evidence, new = setting()
    student = replace(evidence, tagger=Lookup(evidence.train, "NOUN", lineage={"teacher": "judge"}))
    result = result_of(judge.fit(student), student, new)
    assert (result.trust, "own-teacher" in codes(result)) == ("unreliable", True)
    assert result.shown() == {}


@pytest.mark.parametrize(
    ("change", "code", "trust"),
    [
        (lambda s: s[:5], "small-sample", "unreliable"),
        (
            lambda s: [[w[::-1] + "z" for w in words] for words in s],
            "language-differs",
            "unreliable",
        ),
        (lambda s: [[w.lower() for w in words] for words in s], "casing-differs", "caution"),
        (lambda s: [[w.upper() for w in words] for words in s], "casing-differs", "caution"),
        (lambda s: [[*w[:-2], w[-2] + "."] for w in s], "tokenization-differs", "caution"),
        (lambda s: [[w for words in s for w in words]], "segmentation-differs", "caution"),
    ],
)
def test_trust_drops_with_the_reason(change, code, trust):
    text = Corpus.from_sentences(change(list(domains.text(300, 3))))
    result = result_of(fitted(), setting()[0], text)
    assert {caveat.code: caveat.trust for caveat in result.warnings}[code] == trust


@BOTH
@pytest.mark.parametrize("words", [["."], ["Bob"], ["\u200b", "x" * 5000, "😀"]])
def test_one_odd_sentence_gives_sound_numbers(entities, words):
    evidence, text = setting(entities)[0], Corpus.from_sentences([words])
    result = result_of(fitted(entities), evidence, text)
    for name, metric in result.metrics.items():
        assert (
            0 <= metric.low <= metric.value <= metric.high <= (np.inf if name == "log_loss" else 1)
        )
    confidence = fitted(entities).posterior(text, evidence.tagger.run(text)).confidence
    assert ((confidence >= 0) & (confidence <= 1)).all()


@pytest.mark.parametrize("given", [("train", "dev"), ("dev",), ("train",)])
def test_a_few_partly_labelled_sentences_are_enough_to_run(given):
    evidence, new = setting(entities=True)
    few = evidence.dev.select(slice(6))
    few = few.with_tags(few.tagset, np.append(UNLABELLED, few.tag_ids[1:]))
    texts = {"train": evidence.train.select(slice(1)), "dev": few}
    evidence = replace(evidence, **{name: texts[name] if name in given else None for name in texts})
    result = result_of(judge.fit(evidence), evidence, new)
    assert f"small-{given[0]}" in codes(result)
    assert 0 <= result.metrics["f1"].value <= 1


def test_auto_takes_the_judge_for_text_and_says_why():
    evidence, new = setting()
    result = seqrisk.estimate(CRF.fit(evidence.train), new, train=evidence.train, dev=evidence.dev)
    assert result.method == "judge"
    assert "passed over (few-tokens)" in result.reason


def test_auto_takes_a_baseline_where_there_are_no_words():
    rng = np.random.default_rng(0)
    tags = rng.integers(2, size=(40, 5))
    data = Corpus.from_arrays(
        list(tags[..., None] + rng.normal(size=(40, 5, 2))), tags.astype(str).tolist()
    )
    evidence = Evidence(CRF.fit(data, "dense"), Text.of(data.without_tags()), dev=data)
    [(estimator, reason)] = auto.choose_each([evidence])
    assert result_of(estimator, evidence, data).method == "atc"
    assert "needs words" in reason
    with pytest.raises(InputError, match="reads words"):
        judge.fit(evidence)


@pytest.mark.slow
def test_on_real_text(shared):
    def read(name):
        return as_labelled(shared / "corpora" / "pos" / f"{name}.conllu.xz")

    train, dev, new = map(read, ("en_gum/news.train", "en_gum/news.dev", "en_gum/fiction"))
    evidence = Evidence(CRF.fit(train), Text.of(new.without_tags()), train, dev)
    estimator = judge.fit(evidence)
    result = result_of(estimator, evidence, new)
    assert (abs(error_of(result, evidence, new)) < 0.015, result.trust) == (True, "ok")
    assert "language-differs" in codes(result_of(estimator, evidence, read("it_isdt/mixed")))
    marked = zip(new, new.split(new.spaces), strict=True)
    texts = ["".join(w + " " * int(s) for w, s in zip(*pair, strict=True)) for pair in marked]
    split_at_spaces = Corpus.from_sentences(map(str.split, texts))
    assert "tokenization-differs" in codes(result_of(estimator, evidence, split_at_spaces))


def test_many_tags_are_estimated_in_small_batches(monkeypatch, tmp_path):
    def planted(sentences, seed, noise):
        """A word shows its tag, unless the noise gives it another's."""
        rng = np.random.default_rng(seed)
        tags = rng.integers(120, size=(sentences, 8))
        words = np.where(rng.random(tags.shape) < noise, rng.integers(120, size=tags.shape), tags)
        return seqrisk.Corpus.from_sentences(
            *(
                np.char.add(letter, ids.astype(str)).tolist()
                for letter, ids in (("w", words), ("T", tags))
            )
        )

    monkeypatch.setattr("seqrisk.corpus.text._BATCH_SCORES", 120 * 500)
    train, dev, new = (planted(n, seed, 0.1) for seed, n in enumerate([400, 200, 300]))
    model, path = seqrisk.CRF.fit(train, l2=1), tmp_path / "estimator"
    assert np.count_nonzero(model.transition) < train.n_tokens
    result = seqrisk.estimate(model, new, train=train, dev=dev, save_estimator=path)
    truth = seqrisk.score(model, new).metrics["accuracy"].value
    assert result.metrics["accuracy"].value == pytest.approx(truth, abs=0.04)
    on_dev = seqrisk.score(model, dev).metrics
    assert result.dev == pytest.approx({name: metric.value for name, metric in on_dev.items()})
    with monkeypatch.context() as patch:
        patch.setattr("seqrisk.corpus.text._BATCH_SCORES", 10**9)
        in_one_batch = seqrisk.estimate(model, new, train=train, dev=dev).metrics["accuracy"]
    assert result.metrics["accuracy"].value == pytest.approx(in_one_batch.value, abs=0.002)
    assert seqrisk.estimate(model, new, estimator=path).metrics == result.metrics
