"""No confident wrong number: after an accident the estimate is close, or it is flagged."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import seqrisk
from benchmarks import accidents
from benchmarks.accidents import BREAKS, GRAVE, Changed
from seqrisk._base.arrays import Groups
from seqrisk.corpus.corpus import Corpus
from seqrisk.judge.formula import LEVELS, PLAIN, Formula, Side, Spread
from seqrisk.judge.repeats import Repeats
from tests.judge import domains
from tests.judge.test_estimates import fitted, result_of, setting

BOTH = pytest.mark.parametrize("entities", [False, True], ids=["pos", "ner"])


def foreign(entities):
    """Sentences of twice the length, in which no word is known."""
    text = domains.text(400, 5, entities=entities)
    words, tags = [[word[::-1] + "q" for word in row] for row in text], text.tags()
    return Corpus.from_sentences(
        *(map(list.__add__, rows[::2], rows[1::2]) for rows in (words, tags))
    )


@cache
def toy(entities, bare):
    train, dev, new = (domains.text(400, seed, 0.05, entities) for seed in range(3))
    tagger = seqrisk.CRF.fit(train)
    found = accidents.outcomes(tagger, bare, train, dev, new, foreign(entities))
    return {outcome.accident: outcome for outcome in found}


def check(outcomes):
    assert (outcomes["None"].is_close, outcomes["None"].result.trust) == (True, "ok")
    assert [name for name, o in outcomes.items() if not (o.is_close or o.codes)] == []
    for name in BREAKS:
        outcome = outcomes[name]
        if name in GRAVE or not outcome.is_close:
            assert ("tagger-broken" in outcome.codes, outcome.result.trust) == (True, "unreliable")
    assert "repeated-text" in outcomes["A quarter is one repeated sentence"].codes
    assert "mixed-language" in outcomes["A sixth is in another language"].codes


@BOTH
@pytest.mark.parametrize("bare", [False, True], ids=["probabilities", "bare"])
def test_every_accident_is_estimated_or_flagged(entities, bare):
    outcomes = dict(toy(entities, bare))
    check(outcomes)
    assert all(outcomes[name].is_close for name in GRAVE)


@pytest.mark.slow
@pytest.mark.parametrize("bare", [False, True], ids=["probabilities", "bare"])
@pytest.mark.parametrize(
    "files",
    [
        ("pos", "en_gum/news.train", "en_gum/news.dev", "en_gum/fiction", "it_isdt/mixed"),
        ("ner", "it_kind/news.train", "it_kind/news.dev", "it_kind/speeches", "en_pud/news"),
    ],
    ids=lambda files: files[0],
)
def test_accidents_on_real_text(shared, files, bare):
    task, *names = files
    texts = [seqrisk.read(next((shared / "corpora" / task).glob(f"{n}.con*"))) for n in names]
    found = accidents.outcomes(seqrisk.CRF.fit(texts[0]), bare, *texts)
    outcomes = {outcome.accident: outcome for outcome in found}
    check(outcomes)
    assert "dev-seen" in outcomes["Train and dev swapped"].codes
    assert "dev-seen" in outcomes["Dev seen in training"].codes
    assert task == "pos" or "few-entities" in outcomes["Hardly any entities"].codes


@pytest.mark.parametrize(
    ("accident", "entities", "symptom"),
    [
        ("Tags shifted by a token", False, "one token late"),
        ("Every token set to one tag", True, "calls most of those O"),
        ("Two tags swapped", True, "B-LOC for B-PER"),
    ],
)
def test_the_warning_says_how_the_tagger_is_broken(accident, entities, symptom):
    messages = {w.code: w.message for w in toy(entities, False)[accident].result.warnings}
    assert symptom in messages["tagger-broken"]
    assert "few-entities" not in messages


def test_copies_are_named():
    outcome = toy(False, False)["A quarter is one repeated sentence"]
    [message] = [w.message for w in outcome.result.warnings if w.code == "repeated-text"]
    assert any(" ".join(words) in message for words in domains.text(400, 2, 0.05))


def test_copies_of_a_text_narrow_no_interval():
    evidence, new = setting()
    once = Corpus.from_sentences(sorted(set(map(tuple, new)))[::4])
    copied, other = Corpus.join([once] * 4), Corpus.from_sentences(sorted(set(map(tuple, new))))
    exact = dict.fromkeys(PLAIN.spreads, Spread(*[Side({}, (0,) * len(LEVELS))] * 2))
    known = replace(fitted().calibration, dev=None)  # Only the new text's sampling is left.
    sampled = replace(fitted(), calibration=known, formula=Formula(PLAIN.values, exact))
    metrics = [result_of(sampled, evidence, t).metrics["accuracy"] for t in (once, copied, other)]
    of_once, of_copied, of_other = (metric.high - metric.low for metric in metrics)
    assert of_copied == pytest.approx(of_once, rel=0.1)
    assert of_other < 0.85 * of_copied


def test_the_design_effect_is_the_mean_number_of_copies_of_a_token():
    rng = np.random.default_rng(0)
    rows = [[f"w{n}"] * (1 + n % 7) for n in rng.integers(8, size=400)]
    parts = [Corpus.from_sentences(part) for part in (rows[:200], rows[200:])]
    one, other = (
        Repeats.of(part, np.ones(len(part)), Groups.of(part.offsets))[0] for part in parts
    )
    copies = [rows.count(row) for row in rows]
    by_token = np.average(copies, weights=list(map(len, rows)))
    assert (one + other).design_effect(entities=False) == pytest.approx(by_token)
    assert (one + other).design_effect(entities=True) == pytest.approx(np.mean(copies))


@pytest.mark.parametrize("accident", ["Label ids permuted", "Every token set to one tag"])
@pytest.mark.parametrize("name", ["train-and-dev", "dev-only", "no-labels"])
def test_a_released_estimator_catches_a_broken_tagger_and_fails_any_gate(request, name, accident):
    folder = request.config.rootpath / "tests/fixtures/release-0.1.0/estimators"
    tagger = Changed(seqrisk.load(folder / "tagger.seqrisk"), False, BREAKS[accident])
    options = {
        "estimator": folder / f"{name}.estimator",
        "gate": seqrisk.Gate(fail_under={"f1": 0.0}),
    }
    result = seqrisk.estimate(tagger, folder / "new.conll", **options)
    assert "tagger-broken" in [warning.code for warning in result.warnings]
    assert result.metrics["f1"].value < 0.1
    assert not result.passed
