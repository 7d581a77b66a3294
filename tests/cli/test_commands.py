"""The first commands that a user meets, and what they say about bad input."""

import json
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

import seqrisk
from seqrisk.cli.main import cli
from tests import toy


def run(line):
    return CliRunner().invoke(cli, shlex.split(line), catch_exceptions=False)


def printed(line):
    result = run(f"{line} --json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def accuracy(record):
    return record["metrics"]["accuracy"]["value"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["a", "b", "dev", "new"]):
        toy.write(tmp_path / f"{name}.conll", toy.corpus(150, seed))
    seqrisk.train(Path("a.conll"), iterations=20).save("model")


def test_the_demo_s_estimate_is_nearer_the_truth_than_the_baselines():
    demo = printed("demo")
    error = {
        key: abs(accuracy(demo[key]) - accuracy(demo["truth"])) for key in demo if key != "schema"
    }
    assert (demo["estimate"]["method"], demo["estimate"]["trust"]) == ("tensor", "ok")
    assert error["estimate"] < 0.02 < 0.1 < min(error["dev"], error["confidence"])


@pytest.mark.parametrize(
    ("training", "using"),
    [
        ("-o m --kind hmm", "m"),
        ("-o m --features local --l1 0.1", "m"),
        ("-o m.crfsuite --features tests.toy:features", "m.crfsuite --features tests.toy:features"),
    ],
)
def test_train_tag_score_and_estimate(training, using):
    assert printed(f"train a.conll b.conll {training}")["tags"] == sorted(toy.WORDS)
    model, _, flags = using.partition(" ")
    assert run(f"tag {model} new.conll -o tagged.jsonl {flags}").exit_code == 0
    gold, tagged = seqrisk.read(Path("new.conll")), seqrisk.read(Path("tagged.jsonl"))
    agreement = gold.tags_in(gold.tagset) == tagged.tags_in(gold.tagset)
    score = printed(f"score {model} new.conll {flags}")
    assert accuracy(score) == pytest.approx(agreement.mean())
    estimate = printed(f"estimate {model} new.conll --dev dev.conll --method atc {flags}")
    assert accuracy(estimate) == pytest.approx(accuracy(score), abs=0.05)
    keys = {"schema", "method", "tokens", "level", "interval", "metrics", "trust", "warnings"}
    assert keys | {"diagnostics", "provenance"} <= set(estimate) & set(score)
    assert estimate["provenance"]["model"] == score["provenance"]["model"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("estimate model empty.conll", "empty.conll"),
        ("estimate model missing.conll", "missing.conll"),
        ("estimate missing new.conll", "missing: cannot read the model"),
        ("estimate new.conll new.conll", "is not a seqrisk or CRFsuite model"),
        ("estimate cut new.conll", "cut is damaged"),
        ("estimate model new.conll --method atc", "needs --dev"),
        ("estimate model new.conll --train a.conll b.conll", "quoted glob"),
        ("estimate model --train=a.conll b.conll --dev dev.conll new.conll", "quoted glob"),
        ("score model bad.jsonl", "bad.jsonl, line 2"),
        ("tag model new.conll -o new.conll", "also an input"),
        ("estimate model new.conll --labels '[ab].conll' --html b.conll", "also an input"),
        ("train a.conll -o nowhere/model", "does not exist"),
        ("train a.conll -o m --kind hmm --l2 1", "applies to a CRF"),
        ("train a.conll -o m --l2 nan", "finite"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(line, message):
    Path("empty.conll").touch()
    Path("cut").write_bytes(Path("model").read_bytes()[:-30])
    Path("bad.jsonl").write_text(
        '{"tokens": ["a"], "tags": ["DET"]}\n{"tokens": ["a"], "tags": []}'
    )
    result = run(line)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in " ".join(result.stderr.split())
    assert "Traceback" not in result.stderr


def test_one_target_may_follow_an_option():
    assert printed("estimate model --method dev --dev '[ab].conll' new.conll")["method"] == "dev"


def test_running_out_of_memory_is_no_bug(monkeypatch):
    monkeypatch.setattr("seqrisk.api.score._scored", lambda *_: bytearray(1 << 62))
    result = run("score model new.conll")
    assert (result.exit_code, result.stderr[:20]) == (2, "error: out of memory")


def test_a_bug_exits_with_3(monkeypatch):
    monkeypatch.setattr("seqrisk.api.score._scored", lambda *args, **options: 1 / 0)
    result = run("score model new.conll")
    assert result.exit_code == 3
    assert "ZeroDivisionError" in result.stderr


def test_an_interrupt_inside_a_kernel_is_no_bug(monkeypatch):
    def interrupted(*args, **options):
        raise SystemError("returned a result with an exception set") from KeyboardInterrupt()

    monkeypatch.setattr("seqrisk.api.score._scored", interrupted)
    result = run("score model new.conll")
    assert (result.exit_code, result.stderr) == (130, "interrupted\n")


def test_users_text_cannot_steer_the_terminal():
    Path("odd.conll").write_text("\x1b[2J[bold]x\tPUNCT\ndogs\tNOUN\n")
    output = run("score model odd.conll").stdout
    assert "\\x1b[2J[bold]x" in output
    assert "\x1b" not in output


@pytest.mark.parametrize(
    "line",
    [
        "score model {}",
        "score {} new.conll",
        "score predictions:{} new.conll",
        "score model new.conll --history {}",
        "estimate model new.conll --estimator {}",
        "convert new.conll -o {}",
    ],
)
def test_a_url_is_refused_wherever_a_file_is_meant(line):
    result = run(line.format("s3://bucket/a.jsonl"))
    assert result.exit_code == 2
    assert "s3://bucket/a.jsonl: only local files" in result.stderr
