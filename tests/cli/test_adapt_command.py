"""`seqrisk adapt`."""

import csv
import json
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

import seqrisk
from seqrisk.cli.main import cli
from tests import toy
from tests.adaptation.languages import sample

QUICK = "--method co-training"


def run(line):
    return CliRunner().invoke(cli, shlex.split(line), catch_exceptions=False)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("old").mkdir()
    toy.write(Path("old/train.conll"), sample(0, 800))
    toy.write(Path("dev.conll"), sample(0, 100, seed=1))
    toy.write(Path("new.conll"), sample(1, 300))
    seqrisk.train(sample(0, 800), iterations=20).save("old.crfsuite")


def adapt(rest):
    return run(f"adapt old.crfsuite new.conll --features window {rest}")


def accuracy(model):
    return seqrisk.score(model, Path("new.conll"), features="window").metrics["accuracy"].value


def test_it_writes_a_better_model_and_reports_the_same_as_text_and_json():
    line = f"-o new.crfsuite --train old --dev dev.conll {QUICK}"
    text, record = adapt(line).stdout, json.loads(adapt(f"{line} --json").stdout)
    assert accuracy("new.crfsuite") > accuracy("old.crfsuite")
    assert (record["schema"], record["adapted"], record["output"]) == (1, True, "new.crfsuite")
    assert f"{record['changed']} of {record['tokens']:,} tags changed" in text
    assert record["words"][0]["word"] in text
    assert f"{record['dev_after']['accuracy']:.1%}" in text


def test_a_kept_original_is_written_unchanged_with_the_reason():
    swapped = {"NOUN": "VERB", "VERB": "NOUN", "X": "PUNCT", "PUNCT": "X"}
    dev = sample(0, 100, seed=1)
    toy.write(
        Path("odd.conll"), dev.with_tags([swapped.get(t, t) for t in dev.tagset], dev.tag_ids)
    )
    line = "old.crfsuite dev.conll --features window -o out.crfsuite --dev dev.conll"
    result = run(f"adapt {line} --labels odd.conll --method self-training --max-dev-loss 0")
    assert result.exit_code == 0
    assert "Kept the original" in result.stdout
    assert "points of accuracy on dev" in " ".join(result.stdout.split())
    assert Path("out.crfsuite").read_bytes() == Path("old.crfsuite").read_bytes()


def test_single_tokens_from_sample_are_learned_and_then_refused_by_estimate():
    common = "new.conll --features window"
    assert run(f"sample old.crfsuite {common} --budget 40 --unit token -o ask.csv").exit_code == 0
    with Path("ask.csv").open(encoding="utf-8-sig", newline="") as stream:
        rows = list(csv.DictReader(stream))
    with Path("ask.csv").open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, rows[0])
        writer.writeheader()
        writer.writerows({**row, "tag": "VERB"} for row in rows)
    record = json.loads(adapt(f"-o new.crfsuite --labels ask.csv {QUICK} --json").stdout)
    assert record["labels"] == len(rows)
    assert {change["after"] for change in record["tags"][:1]} == {"VERB"}
    refused = run(f"estimate new.crfsuite {common} --labels ask.csv")
    assert (refused.exit_code, "adapted with the labels" in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    "output", ["old.crfsuite", "link", "new.conll", "old/train.conll", "dev.conll"]
)
def test_no_input_is_overwritten(output):
    Path("link").symlink_to("old.crfsuite")
    before = Path(output).read_bytes()
    result = adapt(f"-o {output} --train old --labels dev.conll")
    assert (result.exit_code, "also an input" in result.stderr) == (2, True)
    assert Path(output).read_bytes() == before


@pytest.mark.parametrize(
    ("model", "message"), [("predictions:absent", "--into judge"), ("hmm", "cannot hold an HMM")]
)
def test_what_cannot_work_is_refused_before_the_text_is_opened(model, message):
    seqrisk.train(sample(0, 50), kind="hmm").save("hmm")
    result = run(f"adapt {model} missing.txt -o out.crfsuite")
    assert (result.exit_code, message in result.stderr) == (2, True)
    assert not Path("out.crfsuite").exists()
