"""From a few labels to a policy, and tagging under it."""

import json
import re
import warnings
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import seqrisk
from seqrisk import Corpus, InputError, SeqriskWarning
from seqrisk.cli.main import cli
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.metrics import compare
from tests import toy
from tests.labelling import make_fixtures
from tests.labelling.conftest import Job
from tests.labelling.names import text_with_names

pytestmark = pytest.mark.filterwarnings("error::seqrisk.SeqriskWarning")

TRAIN, DEV = text_with_names(150, 0, new=False), text_with_names(80, 1, new=False)
TEXT, LATER = text_with_names(600, 2), text_with_names(1500, 3)
SAMPLE = TEXT.select(np.random.default_rng(0).choice(600, 200, replace=False))


@pytest.fixture(scope="module")
def model():
    return seqrisk.CRF.fit(TRAIN, iterations=30)


@pytest.fixture(scope="module")
def policy(model):
    return seqrisk.calibrate(model, TEXT, labels=SAMPLE, recall=0.9, train=TRAIN, dev=DEV)


def quickly(model, **targets):
    """With too little text for a judge to learn from, the policy has none."""
    return seqrisk.calibrate(model, SAMPLE, labels=SAMPLE, **targets)


def scored(tagged, match="cover"):
    return compare(LATER, tagged.tagset, tagged.tag_ids, Conventions(match=match))


def test_the_target_is_met_on_later_text_at_the_cost_that_was_printed(model, policy):
    before, after = seqrisk.tag(model, LATER), seqrisk.tag(model, LATER, policy=policy)
    assert scored(before).total().recall < 0.8 < 0.9 <= scored(after).total().recall
    assert (after.tag_ids != 0)[before.tags_in(["O"]) != 0].all()
    [cost] = [cost for cost in policy.costs if cost.is_target]
    assert np.mean(after.tag_ids != 0) == pytest.approx(cost.words_marked, abs=0.03)
    assert cost.words_marked < 2 * np.mean(LATER.tags_in(["O"]) != 0)
    assert re.search(rf"recall +90.0% +{cost.words_marked:.1%}  the target", str(policy))


def test_a_document_s_result_depends_on_that_document_alone(model, policy):
    texts = [{"text": " ".join(words)} for words in LATER.select(slice(60))]
    given = {"policy": policy, "documents": True, "confidence": True}
    together = seqrisk.tag(model, texts, **given)
    for text, record in zip(texts[:8], together, strict=False):
        [alone] = seqrisk.tag(model, [text], **given)
        assert alone["spans"] == record["spans"]
        assert alone["expected_missed"] == pytest.approx(record["expected_missed"], abs=2e-4)


def test_without_labelled_text_the_judge_learns_from_the_new_one(model):
    policy = seqrisk.calibrate(model, TEXT, labels=SAMPLE, recall={"PER": 0.9})
    assert policy.saved.header.kind == "judge"
    assert scored(seqrisk.tag(model, LATER, policy=policy)).by_type()["PER"].recall >= 0.9


def test_each_type_has_its_own_target(model):
    policy = quickly(model, recall={"PER": 0.85}, precision={"LOC": 0.6}, match="overlap")
    tagged = seqrisk.tag(model, LATER, policy=policy)
    assert scored(tagged).by_type()["PER"].recall >= 0.85
    assert scored(tagged, "overlap").by_type()["LOC"].precision >= 0.6


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ({}, "name a target"),
        ({"recall": 95}, "out of range"),
        ({"recall": 1.0}, "No sample can certify all"),
        ({"recall": {"PERSON": 0.9}}, "choose from LOC PER"),
        ({"recall": 0.95, "precision": 0.95}, "Lower one of the targets"),
        ({"precision": {"LOC": 0.999}}, "too few labels"),
    ],
)
def test_targets_that_cannot_be_promised_are_refused(model, targets, message):
    with pytest.raises(InputError, match=message):
        quickly(model, **targets)


def test_too_few_labels_write_nothing_and_the_further_sentences_suffice(model, tmp_path):
    job, path = Job(model, TEXT, tmp_path), tmp_path / "policy"
    first = job.answers("first.csv", budget=None, sentences=30)
    with pytest.raises(InputError, match="the 30 sentences hold") as refusal:
        seqrisk.calibrate(model, TEXT, labels=first, recall=0.95, output=path, dev=DEV)
    assert not path.exists()
    more = int(re.search(r"about (\d+) more", str(refusal.value))[1])
    second = job.answers("second.csv", budget=None, sentences=more, labels=first)
    seqrisk.calibrate(model, TEXT, labels=[first, second], recall=0.95, output=path, dev=DEV)
    assert seqrisk.Policy.load(path).to_dict()["labels"]["sentences"] == 30 + more


def test_labels_that_the_tagger_has_learned_certify_nothing(model):
    with pytest.raises(InputError, match="also in train or dev"):
        seqrisk.calibrate(model, TEXT, labels=SAMPLE, recall=0.9, train=SAMPLE)


@pytest.mark.parametrize("path", sorted(make_fixtures.FOLDER.glob("policy-*.seqrisk")))
def test_a_stored_policy_marks_the_words_that_it_did(path):
    then, given = (
        json.loads(path.with_suffix(".json").read_text()),
        (make_fixtures.MODEL, make_fixtures.TEXT),
    )
    assert seqrisk.Policy.load(path).to_dict() == then["policy"]
    tags = seqrisk.tag(*given, policy=path).tags()
    assert [" ".join(row) for row in tags] == then["tags"]
    assert tags != seqrisk.tag(*given).tags()


def test_a_policy_serves_only_its_own_tagger(policy):
    with pytest.raises(InputError, match="calibrated for another tagger"):
        seqrisk.tag(seqrisk.CRF.fit(DEV, iterations=5), LATER, policy=policy)


@pytest.mark.parametrize(
    ("change", "sign"), [(str.lower, "start with a capital"), (lambda w: w[:2], "other rates")]
)
def test_text_that_has_drifted_gets_a_warning(model, policy, change, sign):
    drifted = [list(map(change, words)) for words in LATER.select(slice(200))]
    with pytest.warns(SeqriskWarning, match=f"has drifted.*{sign}"):
        seqrisk.tag(model, drifted, policy=policy)


def test_from_the_command_line(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("model")
    toy.write(Path("sample.conll"), SAMPLE)
    Path("new.txt").write_text("\n".join(" ".join(words) for words in LATER.select(slice(20))))

    def run(line):
        return CliRunner().invoke(cli, line.split(), catch_exceptions=False)

    calibrating = "calibrate model sample.conll --labels sample.conll -o policy --recall"
    printed = json.loads(run(f"{calibrating} *=0.9 --json").stdout)
    assert printed["targets"] == [{"metric": "recall", "type": "*", "share": 0.9}]
    lines = run("tag model new.txt --policy policy --mask").stdout.splitlines()
    assert len(lines) == 20
    assert "[PER]" in " ".join(lines)
    for line, message in {
        f"{calibrating} PER": "not TYPE=SHARE",
        "tag model new.txt --policy model": "expected a seqrisk-policy file",
        "tag model new.txt --policy policy -o policy": "also an input",
        "tag model new.txt --policy policy --correct": "do not go together",
    }.items():
        assert (run(line).exit_code, message in run(line).stderr) == (2, True)


def test_tagging_does_not_overwrite_a_filled_in_sheet(ner):
    sheet = ner.answers("filled.csv")
    before = sheet.read_bytes()
    with pytest.raises(InputError, match="may hold answers"):
        seqrisk.tag(ner.model, ner.gold, output=sheet)
    assert sheet.read_bytes() == before
    for name in "request.csv", "tags.csv.gz", "tags.csv.gz":  # Nothing is lost with these.
        seqrisk.tag(ner.model, ner.gold, output=ner.folder / name)


def test_labels_give_figures_by_type_and_what_a_review_would_leave(model):
    options = {"labels": SAMPLE, "train": TRAIN, "dev": DEV, "match": "cover"}
    with warnings.catch_warnings(action="ignore"):
        result = seqrisk.estimate(model, TEXT, level=0.99, **options)
    truth = seqrisk.score(model, TEXT, match="cover").to_flat()
    for row in result.per_type:
        for name, metric in row.intervals.items():
            assert metric.low <= truth[f"{row.name}:{name}"] <= metric.high < metric.low + 0.5
    assert [set(row.intervals) for row in result.per_type] == [{"precision", "recall", "f1"}] * 2

    documents = seqrisk.tag(model, TEXT, confidence=True, documents=True, train=TRAIN, dev=DEV)
    order = np.argsort([-sum(d["expected_missed"].values()) for d in documents])
    tagged = seqrisk.tag(model, TEXT)
    counts = compare(TEXT, tagged.tagset, tagged.tag_ids, Conventions(match="cover")).by_sentence()
    missed = (counts.gold - counts.found)[order]
    for row in result.review:
        assert row.low <= missed[round(row.read * 600) :].sum() / missed.sum() <= row.high
    assert result.review[1].remaining < 0.7
    assert "What a review would catch" in seqrisk.to_html(result)


def test_a_type_with_hardly_a_label_passes_no_gate(model):
    rare = Corpus.from_sentences([["in", "Zork"]], [["O", "B-ORG"]])
    text, sample = Corpus.join([TEXT, rare]), Corpus.join([SAMPLE, rare])
    gate = seqrisk.Gate(fail_under={"ORG:recall": 0, "PER:recall.low": 0.1})
    with pytest.warns(SeqriskWarning, match="never predicts"):
        result = seqrisk.estimate(model, text, labels=sample, method="confidence", gate=gate)
    assert [check.passed for check in result.checks] == [False, True]
