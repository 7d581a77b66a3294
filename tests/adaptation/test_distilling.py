"""The fast student, who teaches it, and what its report admits."""

import json
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import seqrisk
from seqrisk import Corpus
from seqrisk.adaptation import forecast, targets
from seqrisk.adaptation.report import Gain, Report
from seqrisk.cli.main import cli
from seqrisk.estimation.students import is_kept_back
from seqrisk.taggers.encoder import frozen
from tests import toy
from tests.adaptation.languages import sample
from tests.adaptation.test_new_models import DEV, NEW, TRAIN, crf, f1
from tests.taggers.encoder.fakes import tiny_encoder

pytestmark = pytest.mark.filterwarnings("ignore::seqrisk.SeqriskWarning")
STORED = sample(1, 500, entities=True)  # What a perfect tagger gives for NEW.


@pytest.mark.parametrize("given", [{}, {"train": TRAIN}], ids=["nothing", "train"])
def test_stored_output_that_no_judge_is_shown_to_beat_is_taught_as_it_is(given):
    model = seqrisk.adapt(STORED, NEW, into="fast", **given)
    kept = STORED.select(is_kept_back(STORED))
    assert model.report.method == "self-training"
    assert model.report.agreement == pytest.approx(seqrisk.score(model, kept).metrics["f1"].value)
    assert model.report.headline.startswith("Distilled from the tagger: F1")
    assert f1(model) > 0.95


def test_a_tagger_that_beats_the_judge_teaches_although_there_is_dev():
    model = seqrisk.adapt(Corpus.join([STORED, DEV]), NEW, into="crf", train=TRAIN, dev=DEV)
    assert model.report.method == "self-training"
    assert "not clearly better" in model.report.reason


def test_a_student_that_cannot_learn_its_teacher_says_so_first():
    rng = np.random.default_rng(0)
    words = rng.choice(list("bcdfghklmn"), (100, 5, 8)).view("U8")[..., 0].tolist()
    noise = Corpus.from_sentences(words, rng.choice(["O", "B-X", "B-Y"], (100, 5)).tolist())
    report = seqrisk.adapt(noise, words, into="crf").report
    assert str(report).startswith("The new model is clearly worse than the tagger on this text.")
    assert report.agreement < 0.5
    assert report.expected_gain < -0.15
    assert report.better_into == "fast"


def test_a_fall_on_dev_heads_the_report_and_labels_outrank_the_forecast():
    before, after = {"f1": 0.86}, {"f1": 0.09, "log_loss": 1.0}
    report = Report("judge", True, "", 1000, 16, dev_before=before, dev_after=after, metric="f1")
    first = str(report).splitlines()[0]
    assert first.startswith("The new model is clearly worse than the tagger on dev.")
    assert "9.0% on dev, where the tagger has 86.0%" in first
    doubted = replace(report, dev_after=before, expected_gain=-0.3)
    assert doubted.is_worse
    assert not replace(doubted, gain=Gain(0.1, 0.05, 0.15, "f1", 0.9, 500)).is_worse
    assert not replace(doubted, adapted=False).is_worse


def test_a_text_that_is_taught_in_parts_is_taught_whole(monkeypatch):
    whole = seqrisk.adapt(STORED, NEW, into="crf")
    monkeypatch.setattr(targets, "_TOKENS_AT_ONCE", 300)
    parts = seqrisk.adapt(STORED, NEW, into="crf")
    assert (parts.report.agreement, parts.lineage) == (whole.report.agreement, whole.lineage)
    np.testing.assert_allclose(*(np.vstack(m.marginals(NEW)) for m in (parts, whole)), atol=0.01)


def test_the_command_for_a_better_kind_of_student_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(forecast, "_FAR_BEHIND", {"f1": -1})
    crf().save("old.model")
    toy.write(Path("new text.conll"), STORED)
    toy.write(Path("train.conll"), TRAIN)
    line = "adapt old.model 'new text.conll' --train train.conll -o new.model"
    printed = CliRunner().invoke(cli, line, catch_exceptions=False).stdout
    _, *words = shlex.split(printed[printed.index("seqrisk adapt") :])
    record = json.loads(CliRunner().invoke(cli, [*words, "--json"]).stdout)
    assert (record["into"], record["output"]) == ("fast", "fast.seqrisk")
    assert f1("fast.seqrisk") > f1("old.model")


@pytest.mark.slow
def test_an_interrupted_teacher_resumes_and_its_student_needs_no_torch(tmp_path, monkeypatch):
    monkeypatch.setenv("SEQRISK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(frozen, "_STORED_AT_ONCE", 200)
    encoder, run, read = tiny_encoder(tmp_path / "encoder", TRAIN), frozen.FrozenEncoder._run, []
    options, new = {"train": TRAIN, "dev": DEV, "encoder": encoder, "into": "fast"}, NEW.keys

    def interrupted_once(self, text, advance):
        if None not in read and len(set(read) & set(new) - {*TRAIN.keys, *DEV.keys}) > 50:
            read.append(None)
            raise KeyboardInterrupt
        read.extend(text.keys)
        return run(self, text, advance)

    monkeypatch.setattr(frozen.FrozenEncoder, "_run", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        seqrisk.adapt(crf(), NEW, **options)
    model = seqrisk.adapt(crf(), NEW, output=tmp_path / "fast", **options)
    assert len(read) == len(set(read))
    assert f1(model) > f1(crf())

    again = seqrisk.adapt(model, NEW)
    assert len(again.subwords.keys) == len(model.subwords.keys) > 100
    script = (
        "import sys, seqrisk; sys.modules.update(torch=None, transformers=None, tokenizers=None);"
        "print(seqrisk.load(sys.argv[1]).predict([sys.argv[2:]]))"
    )
    words = next(words for words in NEW if words[0] == "mr")
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "fast", *words])
    assert printed.decode().strip() == str(model.predict([words]))
