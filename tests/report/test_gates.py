import math
import re
from dataclasses import replace
from pathlib import Path

import pytest

import seqrisk
from seqrisk import Gate, InputError
from seqrisk.estimation.result import Caveat, ClassRow, Metric, Slice
from tests import toy
from tests.report.samples import bare


@pytest.mark.parametrize(
    ("rules", "value", "trust", "passed"),
    [
        ({"fail_under": {"accuracy": 0.9}}, 0.9, "caution", True),
        ({"fail_under": {"accuracy": 0.9}}, 0.8999, "ok", False),
        ({"fail_under": {"accuracy": 0.9}}, 0.99, "unreliable", False),
        ({"fail_drop": {"accuracy": 0.03}}, 0.9, "ok", True),
        ({"fail_drop": {"accuracy": 0.03}}, 0.8999, "ok", False),
        ({"fail_drop": {"accuracy": 0.03}}, 0.99, "ok", True),
        ({"fail_drop": {"accuracy": 0.03}}, 0.99, "unreliable", False),
        ({"require_trust": "ok"}, 0.1, "ok", True),
        ({"require_trust": "ok"}, 0.99, "caution", False),
        ({"require_trust": "caution"}, 0.99, "caution", True),
        ({"require_trust": "caution"}, 0.99, "unreliable", False),
        ({}, 0.1, "unreliable", True),
    ],
)
def test_outcome(rules, value, trust, passed):
    assert Gate(**rules).apply(bare(value, trust, dev={"accuracy": 0.93})).passed is passed


def test_a_figure_that_is_not_a_number_fails():
    assert not Gate(fail_under={"accuracy": 0.5}).apply(bare(math.nan)).passed


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--fail-under accuracy=90", "such as accuracy=0.9"),
        ("--fail-under accuracy=nan", "out of range"),
        ("--fail-under accuracy=90%", "METRIC=VALUE"),
        ("--fail-under 0.9", "METRIC=VALUE"),
        ("--fail-under acc=0.9", "choose from accuracy"),
        ("--fail-under log_loss=0.5", "choose from accuracy"),
        ("--fail-under accuracy=0.9 --fail-under accuracy=0.1", "twice"),
        ("--fail-under f1=0.5", "only accuracy"),
        ("--fail-drop accuracy=1", "such as accuracy=0.01"),
        ("--fail-drop accuracy=-0.05", "out of range"),
        ("--fail-drop accuracy=0.05", "needs --dev"),
        ("--require-trust unreliable", "caution"),
        ("--width 0.02", "needs --labels"),
        ("--labels calm.conll dev.conll", "is dev.conll meant for --labels"),
        ("--by file --chunk 100", "do not go together"),
        ("--html nowhere/page.html", "does not exist"),
        ("--html model", "also an input"),
        ("--html out --history out", "two outputs"),
        ("--history calm.conll", "not a seqrisk history"),
    ],
)
def test_bad_flags_are_refused_before_any_work(run, monkeypatch, flags, message):
    monkeypatch.setattr(seqrisk.CRF, "run", lambda *_: pytest.fail("the tagger ran"))
    ran = run(f"estimate model noisy.conll {flags}")
    assert ran.code == 2
    assert message in ran.err


def test_a_failed_gate_exits_1_and_still_writes_everything(run):
    ran = run(
        "estimate model noisy.conll --dev dev.conll --method atc --fail-drop accuracy=0.05 --json "
        "--html page.html --history runs.jsonl --save-estimator saved"
    )
    assert ran.code == 1
    assert ran.json["passed"] is False
    assert "gate failed: accuracy is" in ran.err
    assert "The gate failed" in Path("page.html").read_text("utf-8")
    assert [r.result.passed for r in seqrisk.read_history("runs.jsonl")] == [False]
    assert run("estimate model calm.conll --estimator saved --fail-drop accuracy=0.05").code == 0


def test_require_trust_alone_means_ok(run):
    line = "estimate model calm.conll --method confidence --require-trust"
    assert (run(line).code, run(f"{line} caution").code) == (1, 0)


def test_score_is_gated_too(run):
    assert run("score model calm.conll --fail-under accuracy=0.8").code == 0
    assert "Gate: failed" in run("score model noisy.conll --fail-under accuracy=0.8").out
    assert run("score model calm.conll --fail-under f1=0.8").code == 2


@pytest.mark.parametrize("content", ["", "\n \n", "# only = a comment\n"])
def test_an_empty_batch_is_bad_input_and_leaves_no_trace(run, content):
    Path("empty.conllu").write_text(content)
    ran = run(
        "estimate model empty.conllu --dev dev.conll --method dev --fail-under accuracy=0.1 "
        "--history runs.jsonl --html page.html --save-estimator saved"
    )
    assert ran.code == 2
    assert not any(Path(name).exists() for name in ("runs.jsonl", "page.html", "saved"))


def test_the_library_refuses_an_unknown_level_of_trust():
    with pytest.raises(InputError, match="ok or caution"):
        Gate(require_trust="high")


def test_labels_correct_a_saved_estimator_and_are_gated(run):
    run("estimate model calm.conll --dev dev.conll --method atc --save-estimator saved")
    truth = run("score model noisy.conll --json").json["metrics"]["accuracy"]["value"]
    ran = run(
        "estimate model noisy.conll --estimator saved --labels noisy.conll --width 0.02 "
        "--fail-drop accuracy=0.05 --json --html page.html"
    )
    assert (ran.code, ran.json["method"]) == (1, "labels")
    assert ran.json["metrics"]["accuracy"]["value"] == pytest.approx(truth)
    assert "from a labelled sample" in Path("page.html").read_text("utf-8")


def test_labels_give_the_tensor_method_an_f1_to_gate_on():
    text = toy.corpus(300, entities=True)
    given = {"method": "tensor", "gate": Gate(fail_under={"f1": 0.1})}
    with pytest.raises(InputError, match="only accuracy"):
        seqrisk.estimate(seqrisk.HMM.fit(text), text, **given)
    assert seqrisk.estimate(seqrisk.HMM.fit(text), text, labels=text, **given).passed


@pytest.mark.parametrize(
    "rules",
    [
        {"fail_under": {"accuracy": 0}},
        {"fail_drop": {"accuracy": 0.9}},
        {"fail_change": {"accuracy": 0.9}},
        {"require_trust": "caution"},
    ],
)
def test_a_broken_tagger_passes_no_gate_even_if_only_a_slice_shows_it(rules):
    sound, broken = bare(dev={"accuracy": 0.9}), Caveat("tagger-broken", "", "unreliable")
    slices = [Slice("secret", 9, sound.metrics, "unreliable", [broken.code])]
    assert Gate(**rules).apply(sound, []).passed
    for result in replace(sound, warnings=[broken]), replace(sound, slices=slices):
        checked = Gate(**rules).apply(result, [])
        assert not checked.passed
        assert "secret" not in repr(checked.checks)


def test_messages_name_flags_in_a_shell_and_keywords_in_python(run, model, dev):
    assert "needs --dev" in run("estimate model calm.conll --fail-drop accuracy=0.1").err
    with pytest.raises(InputError, match=r"^`fail_drop` .* needs `dev`"):
        seqrisk.estimate(model, dev, gate=Gate(fail_drop={"accuracy": 0.1}))


RECALL = {"recall": Metric(0.9, 0.8, 0.95)}
TYPES = [
    ClassRow("PER", 10, 10, 9, 0.9, 0.9, 0.9, intervals=RECALL),
    ClassRow("LOC", 0.2, 0.2, 0.2, 1, 1, 1, intervals={"recall": Metric(1, 1, 1)}),
]


@pytest.mark.parametrize(
    ("name", "least", "passed", "message"),
    [
        ("PER:recall", 0.75, True, r"PER recall is 90.00%, which is at least 75%\.$"),
        ("PER:recall", 0.85, True, "interval reaches down to 80.00%; PER:recall.low gates"),
        ("PER:recall.low", 0.8, True, r"at least 80%\.$"),
        ("PER:recall.low", 0.85, False, "the lower end of PER recall is 80.00%"),
        ("accuracy.low", 0.85, False, "84.00%"),
        ("PER:precision", 0, False, "too little"),
        ("LOC:recall", 0, False, "too little"),
        ("per:recall", 0.5, True, "90.00%"),
        ("PRE:recall", 0, False, "only for PER LOC"),
    ],
)
def test_a_gate_on_one_type_or_a_lower_end(name, least, passed, message):
    [check] = Gate(fail_under={name: least}).apply(bare(per_type=TYPES)).checks
    assert check.passed is passed
    assert re.search(message, check.message)


def test_a_tag_in_a_gate_may_be_punctuation(run):
    rules = ",:F1=0.5,::recall.LOW=0.25,Case=Nom:f1=1"
    checks = run(f"score model calm.conll --json --fail-under {rules}").json["checks"]
    names = [check["rule"].removeprefix("fail-under ") for check in checks]
    assert names == [",:f1=0.5", "::recall.low=0.25", "Case=Nom:f1=1"]


def test_the_flat_figures_have_the_names_that_gates_take():
    result = bare(per_tag=TYPES)
    flat = result.to_flat()
    assert (flat["accuracy.high"], flat["PER:recall.low"], flat["PER:f1"]) == (0.88, 0.8, 0.9)
    assert "LOC:precision" not in flat
    assert seqrisk.Result.from_dict(result.to_dict()).to_flat() == flat
    assert result.to_pandas("per_tag")["recall_low"].tolist() == [0.8, 1]
