"""Taggers that are unlike the judge get a figure within its interval, or none at all."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import seqrisk
from seqrisk import CRF, Corpus, Gate, SeqriskWarning
from seqrisk.judge import formula
from seqrisk.taggers.protocol import PlainTagging, Tagger
from tests.judge import domains
from tests.judge.test_estimates import codes


def blurred(sentences, seed, new):
    """Return entity text in which capitals mislead, so that the judge is far from perfect."""
    text, rng = domains.text(sentences, seed, new, entities=True), np.random.default_rng(seed)
    words = [[w.swapcase() if rng.random() < 0.1 else w for w in row] for row in text]
    shuffled = [rng.permutation(len(row)) for row in words]
    pairs = [
        [np.array(each)[order].tolist() for each in (row, [t.replace("I-", "B-") for t in tags])]
        for row, tags, order in zip(words, text.tags(), shuffled, strict=True)
    ]
    return Corpus.from_sentences(*zip(*pairs, strict=True))


@cache
def texts():
    dev = Corpus.join([blurred(10, seed, 0.2) for seed in range(10, 60)])  # Rare words stay rare.
    return blurred(400, 0, 0.2), dev, blurred(600, 2, 0.7)


class Extractor(Tagger):
    """Knows the labels of these texts, but drops a share of the entities of each."""

    fingerprint, tags = "extractor", ("O", "B-PER", "B-LOC")

    def __init__(self, *dropped, is_costly=False):
        rng, self.answers, self.costly, self.asked = np.random.default_rng(0), {}, is_costly, set()
        for text, share in zip(texts(), dropped, strict=True):
            best = text.tags_in(self.tags) * (rng.random(text.n_tokens) >= share)
            self.answers |= dict(zip(text.keys.tolist(), text.split(best), strict=True))

    @property
    def is_costly(self):
        return self.costly

    def run(self, batch):
        self.asked.update(batch.keys.tolist())
        return PlainTagging(np.concatenate([self.answers[key] for key in batch.keys.tolist()]))


def estimated(tagger, new=None, **given):
    """Return the result, and whether the truth is inside its interval."""
    new = texts()[2] if new is None else new
    result = seqrisk.estimate(tagger, new, method="judge", **given)
    truth, metric = seqrisk.score(tagger, new).metrics["f1"].value, result.metrics["f1"]
    return result, metric.low <= truth <= metric.high


@pytest.mark.parametrize("dropped", [0.2, 0.45], ids=["steady", "falling"])
def test_a_tagger_that_is_far_better_than_the_judge_is_estimated_and_not_accused(dropped):
    train, dev, _ = texts()
    result, is_covered = estimated(Extractor(0.2, 0.2, dropped), train=train, dev=dev)
    assert is_covered
    assert result.diagnostics["signals"]["independence"] > 0.9
    assert "dev-seen" not in codes(result)


def test_one_labelled_file_gives_the_same_under_either_flag():
    train, dev, _ = texts()
    for tagger, file, is_learned in (Extractor(0.2, 0.2, 0.2), dev, 0), (CRF.fit(train), train, 1):
        (one, is_covered), (other, _) = (estimated(tagger, **{f: file}) for f in ("train", "dev"))
        assert one.metrics == other.metrics
        assert one.diagnostics["signals"]["learned"] == is_learned
        assert is_covered
        assert is_learned or one.dev == other.dev


def test_a_costly_function_is_never_called_on_train():
    tagger, train = Extractor(0.2, 0.2, 0.2, is_costly=True), texts()[0]
    estimated(tagger, train=train, tag_map={"LOC": "PLACE"})
    assert not tagger.asked & set(train.keys.tolist()) - set(texts()[2].keys.tolist())


def test_stored_tags_without_labelled_text_get_no_figure_but_a_next_step():
    result, _ = estimated(
        Extractor(0.2, 0.2, 0.2, is_costly=True), gate=Gate(fail_under={"f1": 0.0})
    )
    [message] = [warning.message for warning in result.warnings if warning.code == "cannot-know"]
    assert (result.trust, result.shown(), result.passed) == ("unreliable", {}, False)
    assert "Give a dev text" in message
    assert result.likely_errors
    assert "f1" in result.to_dict()["metrics"]


def test_compare_names_no_best_among_taggers_that_it_cannot_estimate():
    taggers = [Extractor(share, share, share, is_costly=True) for share in (0.1, 0.4)]
    unknown = seqrisk.compare(taggers, texts()[2], method="judge")
    known = seqrisk.compare(taggers, texts()[2], method="judge", dev=texts()[1])
    assert (unknown.best, unknown.to_dict()["best"], known.best) == (None, None, "model 1")
    assert "0." not in str(unknown)


@pytest.mark.parametrize("l2", [0.01, 1.0])
def test_a_judge_that_learned_dev_gets_no_weight(l2):
    train, dev, _ = texts()
    tagger, leaked = CRF.fit(train), CRF.fit(Corpus.join([train, dev]), l1=0, l2=l2)
    with pytest.warns(SeqriskWarning, match="learned the dev text"):
        result, _ = estimated(tagger, train=train, dev=dev, judges={"leaked": leaked})
    alone, _ = estimated(tagger, train=train, dev=dev)
    assert result.diagnostics["members"]["leaked"] == 0
    assert result.metrics["f1"].value == pytest.approx(alone.metrics["f1"].value, abs=0.02)


def test_a_judge_that_is_merely_far_better_keeps_its_weight():
    train, dev, _ = texts()
    judges = {"strong": Extractor(0.08, 0.08, 0.08)}
    result, is_covered = estimated(CRF.fit(train), train=train, dev=dev, judges=judges)
    assert result.diagnostics["members"]["strong"] > 0.5
    assert is_covered


def test_after_a_hard_dev_the_estimate_rises_on_easier_text():
    train, easy = texts()[0], blurred(500, 3, 0.05)
    tagger, hard = domains.Lookup(train, "O"), blurred(500, 4, 0.85)
    result, is_covered = estimated(tagger, easy, train=train, dev=hard)
    true = sum(row.actual for row in seqrisk.score(tagger, easy).per_type)
    assert is_covered
    assert result.metrics["f1"].low > result.dev["f1"]
    assert sum(row.actual for row in result.per_type) == pytest.approx(true, rel=0.25)


def test_a_gate_on_one_type_fails_where_that_type_is_missed():
    train, dev, new = texts()
    gate = Gate(fail_under={"PER:recall": 0.9})
    result, _ = estimated(domains.Lookup(train, "O"), train=train, dev=dev, gate=gate)
    [row] = [row for row in result.per_type if row.name == "PER"]
    [true] = [r for r in seqrisk.score(domains.Lookup(train, "O"), new).per_type if r.name == "PER"]
    assert row.intervals["recall"].low <= true.recall <= row.intervals["recall"].high
    assert not result.passed


@cache
def all_called_people(match):
    """Return the estimate and the true recall of a tagger that calls all places people."""
    train, dev, new = texts()
    tagger = Extractor(0.1, 0.1, 0.1)
    tagger.answers = {key: np.minimum(best, 1) for key, best in tagger.answers.items()}
    result = seqrisk.estimate(tagger, new, train=train, dev=dev, match=match)
    return result, seqrisk.score(tagger, new, match=match).metrics["recall"].value


def test_cover_forgives_a_wrong_type():
    results = [all_called_people(match)[0] for match in ("exact", "cover")]
    exact, cover = (row.recall for r in results for row in r.per_type if row.name == "LOC")
    assert exact == 0
    assert cover > 0.6


TOO_HIGH = pytest.mark.xfail(strict=True, reason="the judge can only guess the types of new names")


@pytest.mark.parametrize("match", [pytest.param("exact", marks=TOO_HIGH), "cover"])
def test_recall_is_within_its_interval_for_a_tagger_that_merges_types(match):
    result, truth = all_called_people(match)
    assert result.metrics["recall"].low <= truth <= result.metrics["recall"].high


def test_compare_puts_copies_that_learned_new_labels_above_their_original():
    (train, dev, _), text = texts(), blurred(900, 2, 0.7)
    new, labelled = text.select(slice(600)), text.select(slice(600, None))
    models = {"original": CRF.fit(train)}
    for count in 40, 300:
        given = {"train": train, "dev": dev, "labels": labelled.select(slice(count))}
        models[f"{count}"] = seqrisk.adapt(models["original"], labelled.without_tags(), **given)
    truth = {name: seqrisk.score(model, new).metrics["f1"].value for name, model in models.items()}
    lacking, having = (
        seqrisk.compare(models, new, train=text, dev=dev, method="judge").results
        for text in (train, Corpus.join([train, labelled]))
    )
    assert list(lacking)[-1] == "original"
    assert list(having) == sorted(truth, key=truth.get, reverse=True)
    assert [name for name in models if "labels-learned" in codes(lacking[name])] == ["40", "300"]
    for name, result in having.items():
        assert result.metrics["f1"].low <= truth[name] <= result.metrics["f1"].high
        assert "labels-learned" not in codes(result)


def test_a_saved_estimator_keeps_its_numbers_when_the_formula_is_refitted(tmp_path, monkeypatch):
    train, dev, _ = texts()
    tagger, path = CRF.fit(train), tmp_path / "estimator"
    before, _ = estimated(tagger, train=train, dev=dev, save_estimator=path)
    monkeypatch.setattr(formula, "fitted", lambda *_, **__: formula.PLAIN)
    assert estimated(tagger, train=train, dev=dev)[0].metrics != before.metrics
    assert seqrisk.estimate(tagger, texts()[2], estimator=path).metrics == before.metrics


def test_no_slice_of_a_sound_tagger_is_called_broken_but_a_broken_one_is():
    train, dev, new = texts()
    tagger = Extractor(0.2, 0.2, 0.2)
    new = replace(new, fields={"part": [str(min(s // 4, 100)) for s in range(len(new))]})

    def broken():
        result = seqrisk.estimate(tagger, new, train=train, dev=dev, by="part")
        return [row.name for row in result.slices if "tagger-broken" in row.warnings]

    assert broken() == []
    for key in [*new.keys[:4].tolist(), *new.keys[400:].tolist()]:  # Part 0 is too short.
        tagger.answers[key] = np.ones_like(tagger.answers[key])
    assert broken() == ["100"]


def test_symbols_are_not_listed_as_costly_words_or_missed_entities():
    train, dev, new = texts()
    marked = Corpus.from_sentences([["*" if w[0].isupper() else w for w in row] for row in new])
    named = Corpus.from_sentences([["*"]] * 30, [["B-LOC"]] * 30)
    tagger = domains.Lookup(train, "O")
    result = seqrisk.estimate(tagger, marked, train=Corpus.join([train, named]), dev=dev)
    assert result.costly_words
    assert "*" not in [cost.word for cost in result.costly_words]
    assert ["*"] not in [list(d.words[d.start : d.end]) for d in result.likely_missed]


def test_a_tagger_that_finds_next_to_nothing_on_dev_gets_no_figure():
    train, dev, _ = texts()
    result, _ = estimated(Extractor(0.2, 0.995, 0.2), train=train, dev=dev)
    assert {w.code: w.trust for w in result.warnings}["no-dev"] == "unreliable"


@pytest.mark.parametrize(("on_dev", "is_broken"), [(0.2, True), (0.8, False)])
def test_finding_few_entities_is_no_breakage_if_the_tagger_does_so_on_dev(on_dev, is_broken):
    train, dev, _ = texts()
    result, _ = estimated(Extractor(on_dev, on_dev, 0.88), train=train, dev=dev)
    assert ("tagger-broken" in codes(result)) == is_broken


def test_every_span_is_counted_where_some_run_across_sentences_or_share_a_word(tmp_path):
    text = "We met Ann\nLee today.\nThen came BobEve at last.\nSo did Max."
    names = ["Ann\nLee", "Bob", "Eve", "Max"]
    spans = [{"start": text.index(n), "end": text.index(n) + len(n), "label": "PER"} for n in names]
    path = tmp_path / "stored.jsonl"
    path.write_text((json.dumps({"text": text, "spans": spans}) + "\n") * 30)
    result = seqrisk.estimate(f"predictions:{path}", path, method="judge")
    assert [(row.name, row.predicted) for row in result.per_type] == [("PER", 120)]
