"""From `sample` to `estimate --labels`."""

import json
from dataclasses import astuple, dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import seqrisk
from seqrisk import Corpus, InputError, labelling
from seqrisk._base.parallel import Executor
from seqrisk.api.inputs import open_inputs, open_models
from seqrisk.cli.main import cli
from seqrisk.corpus.text import Text
from seqrisk.taggers.protocol import Tagger
from tests import toy

FIXTURES = Path(__file__).parents[1] / "fixtures" / "labels"
OLD = {"train": 1, "dev": 3}  # Seeds.


def codes(result):
    return [warning.code for warning in result.warnings]


def random_sentences(job, n, seed=0):
    return job.gold.select(np.random.default_rng(seed).permutation(len(job.gold))[:n])


@pytest.mark.filterwarnings("ignore:.*whole text")
@pytest.mark.parametrize(
    ("task", "options"),
    [("pos", {}), ("pos", {"ignore_tags": ["PUNCT"]}), ("ner", {}), ("ner", {"match": "overlap"})],
)
def test_labelling_everything_equals_score(request, task, options):
    job = request.getfixturevalue(task)
    job = replace(job, gold=job.gold.select(slice(100)))
    measured = seqrisk.score(job.model, job.gold, **options).metrics
    for result in job.result(job.rows(budget=999), **options), job.estimate(job.gold, **options):
        assert set(result.metrics) == set(measured) - {"log_loss"}
        for name, metric in result.metrics.items():
            assert astuple(metric) == pytest.approx([measured[name].value] * 3)


def test_requests_stopped_early_are_unbiased_and_cover(pos):
    truth = seqrisk.score(pos.model, pos.gold).metrics["accuracy"].value
    results = [pos.result(pos.rows(unit="token", seed=seed)[:100]) for seed in range(40)]
    value, low, high = np.array([astuple(r.metrics["accuracy"]) for r in results]).T
    assert abs(value.mean() - truth) < 3 * value.std() / 40**0.5
    assert np.mean((low < truth) & (truth < high)) > 0.8


@pytest.mark.filterwarnings("ignore:.*own confidence")
@pytest.mark.parametrize("unit", ["sentence", "token"])
def test_the_request_depends_on_the_seed_but_not_on_batches_or_labels(pos, unit):
    sample = partial(seqrisk.sample, pos.model, budget=150, unit=unit)
    pieces = Text([partial(pos.gold.without_tags().batches, 100)], Executor(2))
    assert sample(pieces) == sample(pos.gold) != sample(pos.gold, seed=1)


@pytest.mark.parametrize("task", ["pos", "ner"])
def test_the_judge_may_change_between_drawing_and_estimating(request, task):
    job = request.getfixturevalue(task)
    old = {name: toy.corpus(150, seed, entities=task == "ner") for name, seed in OLD.items()}
    rows = job.rows(budget=600, **old)
    truth = seqrisk.score(job.model, job.gold)
    for options in ({"method": "judge", "seed": 5, **old}, {}):
        result = job.result(rows, level=0.99, **options)
        metric = result.metrics[truth.headline]
        assert metric.low < truth.metrics[truth.headline].value < metric.high < metric.low + 0.4
        assert result.trust != "unreliable"
        assert seqrisk.Result.from_dict(json.loads(json.dumps(result.to_dict()))).method == "labels"


def test_the_text_may_be_reordered_but_not_changed(pos):
    path = pos.write(pos.rows())
    reordered = replace(pos, gold=random_sentences(pos, len(pos.gold))).estimate(path)
    before = pos.estimate(path).metrics["accuracy"]
    assert astuple(reordered.metrics["accuracy"]) == pytest.approx(astuple(before))
    with pytest.raises(InputError, match="line 2: this row was drawn from another text"):
        replace(pos, gold=Corpus.join([pos.gold, toy.corpus(5)])).estimate(path)
    with pytest.raises(InputError, match="line 2: this row comes from another corpus"):
        replace(pos, gold=Corpus.from_sentences([["Other", "words"]])).estimate(path)


def test_the_advised_number_of_labels_reaches_the_width(pos):
    widths = []
    for seed in range(7):  # The advice is as noisy as the first interval's width.
        first = pos.write(pos.rows(unit="token", seed=seed), "first.csv")
        result = pos.estimate(first, width=0.07)
        more = result.diagnostics["labels"]["more_tokens"]
        assert f"about {more:,} more" in result.warnings[-1].message
        second = pos.write(pos.rows(unit="token", budget=more, seed=seed + 10), "second.csv")
        metric = pos.estimate([first, second]).metrics["accuracy"]
        widths.append(metric.high - metric.low)
    assert np.median(widths) == pytest.approx(0.07, rel=0.1)
    assert pos.estimate(first, width=0.5).diagnostics["labels"]["more_tokens"] == 0


def test_dependent_requests_are_not_combined(pos):
    first = pos.write(pos.rows(), "first.csv")
    second = pos.write(pos.rows(dev=toy.corpus(150, 3), train=toy.corpus(150, 1)), "second.csv")
    with pytest.raises(InputError, match="not independent"):
        pos.estimate([first, second])


def test_another_convention_contradicts_the_label_free_estimate(pos):
    calm = replace(pos, gold=toy.corpus(700, seed=4))
    rows = calm.rows(budget=400)
    assert codes(calm.result(rows)) == []
    changed = [{**row, "tag": row["tag"].replace("PROPN", "NOUN")} for row in rows]
    assert codes(calm.result(changed)) == ["labels-contradict"]


def test_a_plain_sample_works_as_objects_or_files(ner):
    sample = random_sentences(ner, 150)
    result = ner.estimate(sample)
    truth = seqrisk.score(ner.model, ner.gold).metrics["f1"].value
    assert result.metrics["f1"].low < truth < result.metrics["f1"].high
    assert result.trust != "unreliable"
    assert ner.estimate(toy.write(ner.folder / "sample.conll", sample)) == result
    assert ner.estimate(list(zip(sample, sample.tags(), strict=True))) == result


def test_plain_samples_that_are_not_random_are_noticed(pos):
    longest = pos.gold.select(np.argsort(-pos.gold.lengths)[:60])
    assert "labels-not-random" in codes(pos.estimate(longest))
    assert "labels-not-random" in codes(pos.estimate(pos.gold.select(slice(60))))
    sample = random_sentences(pos, 60)
    assert "labels-not-random" not in codes(pos.estimate(sample))
    assert "labels-in-training" in codes(pos.estimate(sample, dev=sample, method="atc"))
    assert "labels-few" in codes(pos.estimate(random_sentences(pos, 5)))
    with pytest.raises(InputError, match="1 of 61 sentences are not in the text"):
        pos.estimate(Corpus.join([sample, Corpus.from_sentences([["Else"]], [["NOUN"]])]))


@dataclass
class Pupil(Tagger):
    """A tagger that says that it was adapted."""

    inner: object
    lineage: dict = field()
    fingerprint = "student"

    @property
    def tags(self):
        return self.inner.tags

    def run(self, batch):
        return self.inner.run(batch)


@pytest.mark.parametrize("unit", ["sentence", "token"])
def test_labels_that_the_model_learned_are_refused_and_fresh_ones_are_not(pos, unit):
    rows, plain = pos.rows(unit=unit), random_sentences(pos, 80)
    evidence = open_inputs(open_models(pos.model, {}), pos.gold, {})
    parent = {"labels": labelling.read_labels(pos.write(rows[:20]), evidence).record({})}
    lineage = json.loads(
        json.dumps({"labels": labelling.read_labels(plain, evidence).record(parent)})
    )
    job = replace(pos, model=Pupil(pos.model, lineage))
    for used in (pos.write(rows), plain.select(slice(30)), random_sentences(pos, 120)):
        with pytest.raises(InputError, match="was adapted with the labels"):
            job.estimate(used)
    assert job.result(job.rows(unit=unit)).method == "labels"
    assert job.estimate(random_sentences(pos, 80, seed=1)).method == "labels"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 0}, "whole number"),
        ({"budget": 3}, "could never include"),
        ({"unit": "word"}, "'sentence' or 'token'"),
        ({"unit": "token"}, "cannot tell whether an entity"),
        ({"name": "request.conllu"}, "cannot carry the sampling probabilities"),
    ],
)
def test_bad_requests_are_refused(ner, options, message):
    with pytest.raises(InputError, match=message):
        ner.sample(**options)


def test_the_command_line(pos):
    model, text = pos.folder / "model.seqrisk", toy.write(pos.folder / "new.conll", pos.gold)
    pos.model.save(model)
    run = partial(CliRunner().invoke, cli)
    sample = ["sample", str(model), str(text), "--budget", "200", "-o"]
    written = json.loads(run([*sample, str(pos.folder / "cli.tsv"), "--json"]).stdout)
    rows = pos.rows()
    assert written["tokens"] == len(rows)
    assert "tasks.setup.xml" in run([*sample, str(pos.folder / "tasks.json")]).stdout
    assert run([*sample, str(pos.write(rows))]).exit_code == 2

    flags = ["--method", "confidence", "--json"]
    printed = run(["estimate", str(model), str(text), "--labels", str(pos.write(rows)), *flags])
    expected = pos.result(rows).to_dict()["metrics"]["accuracy"]
    assert json.loads(printed.stdout)["metrics"]["accuracy"] == pytest.approx(expected)


@pytest.mark.parametrize("name", ["request-1.csv", "label-studio-1.json"])
def test_stored_requests_still_open(ner, name):
    gold = seqrisk.read(FIXTURES / "text.conll")
    (part,) = labelling.read_labels(
        FIXTURES / name, open_inputs(open_models(ner.model, {}), gold, {})
    ).parts
    truth = dict(zip(map(tuple, gold), gold.tags(), strict=True))
    assert part.corpus.tags() == [truth[tuple(words)] for words in part.corpus]
    with (FIXTURES / "request-1.csv").open(encoding="utf-8") as stream:
        shown = [float(line.split(",")[-2]) for line in stream if line.split(",")[1] == "1"]
    assert part.probability == pytest.approx(shown, rel=1e-5)


def test_a_stored_second_round_grades_a_stored_model_that_learned_half_of_the_first():
    gold, model = seqrisk.read(FIXTURES / "text.conll"), FIXTURES / "held-out-1.seqrisk"
    both = [FIXTURES / "request-1.csv", FIXTURES / "request-2.csv"]
    result = seqrisk.estimate(model, gold, labels=both, method="confidence")
    truth = seqrisk.score(model, gold).metrics["accuracy"].value
    assert astuple(result.metrics["accuracy"]) == pytest.approx([truth] * 3)  # All is labelled.
    assert "labels-learned" in codes(result)
    assert result.diagnostics["labels"]["tokens"] == 28  # Of 40; it has learned 12.
    with pytest.raises(InputError, match="leaves out 23 tokens"):
        seqrisk.estimate(model, gold, labels=both[1], method="confidence")
