"""Gates against the recent runs, dated runs, and what changed."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from functools import partial
from pathlib import Path

import pytest

import seqrisk
from seqrisk import Corpus, Gate, InputError, read_history
from seqrisk.estimation.result import Check
from seqrisk.monitoring.history import Run
from tests import toy
from tests.report.samples import bare

GATE = Gate(fail_change={"accuracy": 0.05})
FAILED = {"checks": [Check("fail-under accuracy=0.9", False, "")]}
START = datetime(2026, 3, 1, tzinfo=UTC)


def nights(*results):
    return [
        Run(START + timedelta(days=day), "", bare(r) if isinstance(r, float) else r)
        for day, r in enumerate(results)
    ]


@pytest.mark.parametrize(
    ("history", "least"),
    [
        (nights(0.8), 0.75),
        (nights(0.7, 0.99, 0.8), 0.75),
        (nights(*[0.99] * 20, *[0.8] * 4), 0.75),
        (nights(*[0.99] * 20, *[0.8] * 4)[::-1], 0.75),
        (nights(0.9, *[bare(0.5, **FAILED)] * 9), 0.85),
        (nights(0.9, *[bare(0.5, "unreliable")] * 9), 0.85),
        (nights(0.9, *[replace(bare(0.5), method="score")] * 9), 0.85),
    ],
)
def test_the_bar_is_set_by_the_median_of_recent_passing_runs(history, least):
    passes = [GATE.apply(bare(x), history, START + timedelta(99)).passed for x in (1.0, least)]
    assert passes == [True, True]
    assert not GATE.apply(bare(least - 0.001), history, START + timedelta(99)).passed


@pytest.mark.parametrize("history", [[], nights(bare(0.9, **FAILED)), nights(0.1, 0.9)[1:]])
def test_a_run_with_nothing_before_it_passes_and_says_so(history):
    (check,) = GATE.apply(bare(0.2), history, START).checks
    assert check.passed
    assert "nothing to compare with" in check.message
    assert not GATE.apply(bare(0.2, "unreliable"), history, START).passed


def test_a_change_of_casing_fails_whatever_the_figure_but_a_habit_does_not():
    lower_cased = bare(0.9, "caution")
    assert not GATE.apply(lower_cased, nights(0.9, 0.9), START + timedelta(9)).passed
    assert GATE.apply(lower_cased, nights(lower_cased, 0.9), START + timedelta(9)).passed
    assert GATE.apply(lower_cased, []).passed


def test_a_gate_on_change_needs_a_history(model, dev):
    with pytest.raises(InputError, match="needs a history"):
        GATE.apply(bare())
    with pytest.raises(InputError, match="needs a history"):
        seqrisk.estimate(model, dev, gate=GATE)


def test_a_shifted_stream_passes_until_it_changes(run):
    line = "estimate model {} --dev dev.conll --method atc --fail-change accuracy=0.1 --history h"
    for seed in range(3):
        toy.write(Path("night.conll"), toy.corpus(300, seed=10 + seed, noise=0.2))
        ran = run(line.format("night.conll"))
        assert (ran.code, "nothing to compare" in ran.out) == (0, seed == 0)
    assert [run(line.format("noisy.conll")).code for _ in range(5)] == [1] * 5
    assert [r.result.passed for r in read_history("h")] == [True] * 3 + [False] * 5


@pytest.mark.parametrize(
    ("time", "stored"),
    [
        ("2026-03-01", "2026-03-01T00:00:00+00:00"),
        (date(2026, 3, 1), "2026-03-01T00:00:00+00:00"),
        ("2026-03-01T02:30Z", "2026-03-01T02:30:00+00:00"),
        ("2026-03-01 00:30+01:00", "2026-02-28T23:30:00+00:00"),
    ],
)
def test_a_run_can_be_dated(model, dev, tmp_path, time, stored):
    seqrisk.estimate(model, dev, method="confidence", history=tmp_path / "h", time=time)
    assert json.loads((tmp_path / "h").read_text())["time"] == stored


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--fail-change accuracy=0.05", "need --history"),
        ("--time 2026-03-01", "need --history"),
        ("--history h --time 01/03/2026", "ISO 8601"),
        ("--history h --time day", "ISO 8601"),
        ("--history h --by file --time file", "the field 'file' cannot date the runs"),
        ("--history h --fail-change accuracy=5", "such as accuracy=0.05"),
        ("--history h --fail-change f1=0.05", "only accuracy"),
    ],
)
def test_bad_flags_are_refused_before_any_work(run, monkeypatch, flags, message):
    monkeypatch.setattr(seqrisk.CRF, "run", lambda *_: pytest.fail("the tagger ran"))
    ran = run(f"estimate model noisy.conll {flags}")
    assert (ran.code, Path("h").exists()) == (2, False)
    assert message in ran.err


def write_days(noises):
    days = {f"2026-03-0{n}": toy.corpus(200, 20 + n, noise) for n, noise in enumerate(noises, 1)}
    rows = [{"tokens": words, "day": day} for day, text in days.items() for words in text]
    Path("days.jsonl").write_text("\n".join(map(json.dumps, rows[::-1])))
    return days


def test_slices_enter_the_history_under_their_own_dates_once(run, model, dev):
    line = "estimate model days.jsonl --dev dev.conll --method atc --by day --json --history"
    write_days([0.05, 0.05])
    assert run(f"{line} h --time day").code == run(f"{line} whole").code == 0
    assert len(read_history("whole")) == 1

    days = write_days([0.05, 0.05, 0.9, 0.05])
    for _ in range(2):
        ran = run(f"{line} h --fail-change accuracy=0.1")
        assert (ran.code, ran.json["passed"]) == (1, False)
        assert [check["message"][:10] for check in ran.json["checks"]] == ["2026-03-03"]
    runs = read_history("h")
    assert [str(r.time.date()) for r in runs] == list(days)
    assert [r.result.passed for r in runs] == [True, True, False, True]
    alone = seqrisk.estimate(model, days["2026-03-03"], dev=dev, method="atc")
    assert runs[2].result.composition == alone.composition
    assert runs[2].result.metrics["accuracy"].value == alone.metrics["accuracy"].value


@pytest.mark.parametrize("entities", [False, True])
def test_the_composition_counts_tags_or_entities_and_capitals(entities):
    text = toy.corpus(300, entities=entities)
    model = seqrisk.HMM.fit(text)
    found = seqrisk.estimate(model, text, method="confidence", chunk=100).composition
    tags = [tag for row in seqrisk.tag(model, text).tags() for tag in row]
    expected = {"LOC": tags.count("B-LOC")} if entities else {t: tags.count(t) for t in tags}
    assert found.tags == expected
    assert found.capitalised == sum(word.istitle() for words in text for word in words)


def test_a_failure_says_what_changed_and_the_history_keeps_no_words(run):
    run("estimate model calm.conll --train train.conll --dev dev.conll --save-estimator saved")
    line = "estimate model {} --estimator saved --history h --fail-change accuracy=0.02"
    assert "What changed" not in run(line.format("calm.conll")).out
    calm = seqrisk.read(Path("calm.conll"))
    spoilt = [["zzyzx" if word.istitle() else word for word in words] for words in calm]
    toy.write(Path("spoilt.conll"), Corpus.from_sentences(spoilt, calm.tags()))

    ran = run(line.format("spoilt.conll") + " --html page.html")

    assert ran.code == 1
    for shown in ran.out, Path("page.html").read_text("utf-8"):
        changed = shown[shown.index("What changed") :]
        assert "0.0% of the tokens start with a capital" in changed
        assert "PROPN is " in changed
        assert "Newly costly words: zzyzx" in changed
    stored = Path("h").read_text()
    assert [word for word in ["zzyzx", *calm.vocabulary] if f'"{word}"' in stored] == []
    assert "zzyzx" not in stored


def test_a_failure_names_a_new_tagger_and_nothing_that_stayed(model, dev, tmp_path):
    estimate = partial(seqrisk.estimate, text=dev, dev=dev, method="atc", history=tmp_path / "h")
    estimate(model)
    strict = Gate(fail_under={"accuracy": 1})
    assert not estimate(model, gate=strict).changes
    result = estimate(seqrisk.HMM.fit(dev), gate=strict)
    assert [change.code for change in result.changes] == ["tagger"]
    assert (
        seqrisk.Result.from_dict(json.loads(json.dumps(result.to_dict()))).changes == result.changes
    )


def days_of(sizes):
    days = {f"2026-03-0{n}": list(toy.corpus(120, n))[:size] for n, size in enumerate(sizes, 1)}
    return [{"tokens": words, "day": day} for day, text in days.items() for words in text]


def test_a_growing_day_is_logged_once_and_not_gated_against_itself(model, dev, tmp_path):
    gate, path = seqrisk.Gate(fail_change={"accuracy": 0.5}), tmp_path / "history"
    options = {"dev": dev, "method": "atc", "by": "day", "time": "day", "history": path}
    for size in 30, 60, 120, 90:
        result = seqrisk.estimate(model, days_of([size]), gate=gate, **options)
        assert "median" not in result.checks[0].message
    assert len(path.read_text().splitlines()) == 1
    assert read_history(path)[0].result.tokens == toy.corpus(120, 1).n_tokens


def test_runs_at_once_log_each_day_once(model, dev, tmp_path):
    options = {"dev": dev, "method": "atc", "by": "day", "time": "day", "history": tmp_path / "h"}
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: seqrisk.estimate(model, days_of([40] * 3), **options), range(3)))
    assert [run.time.day for run in read_history(tmp_path / "h")] == [1, 2, 3]
