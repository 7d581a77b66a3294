"""Labels over several rounds, held out from learning, and shared by several taggers."""

import functools
import json
import operator
import os
from dataclasses import astuple, dataclass, field, replace

import numpy as np
import pytest
from click.testing import CliRunner

import seqrisk
from seqrisk import Corpus, InputError
from seqrisk.adaptation.certifying import Supervision
from seqrisk.api.inputs import open_inputs, open_models
from seqrisk.cli.main import cli
from seqrisk.labelling import design
from seqrisk.taggers.protocol import PlainTagging, Tagger
from tests import toy
from tests.adaptation import languages

pytestmark = pytest.mark.filterwarnings("ignore:entities are not scored")
LONG = pytest.mark.skipif("SEQRISK_LONG" not in os.environ, reason="ten minutes: set SEQRISK_LONG")
# A share of 90% intervals that cover, and the least that chance allows in so many draws.
DRAWS = [(30, 0.75), pytest.param(1000, 0.87, marks=[pytest.mark.slow, LONG])]


@dataclass
class Memoriser(Tagger):
    """It gives each word its last learned label, and is sure. Learned labels flatter it."""

    inner: object
    memory: dict
    lineage: dict = field()
    fingerprint = "memoriser"
    tags = property(lambda self: self.inner.tags)

    @classmethod
    def taught(cls, job, labels, share=None, seed=0):
        evidence = open_inputs(open_models(job.model, {}), job.gold, {"seed": seed})
        given = Supervision.of(labels, share, evidence, {})
        corpus = given.learned.corpus
        memory = dict(
            zip(
                functools.reduce(operator.iadd, corpus, []),
                corpus.tags_in(job.model.tags),
                strict=True,
            )
        )
        model = cls(job.model, memory, {"labels": given.record})
        return model, set(map(tuple, corpus)), given.gain(model, evidence)

    def run(self, batch):
        pairs = zip(
            functools.reduce(operator.iadd, batch, []), self.inner.run(batch).best, strict=True
        )
        return PlainTagging(np.array([self.memory.get(word, tag) for word, tag in pairs]))


def true_score(model, gold):
    result = seqrisk.score(model, gold)
    return result.metrics[result.headline].value


def asked(request):
    return {(tuple(item.words), at) for item in request.items for at in item.positions}


@pytest.mark.parametrize("unit", ["sentence", "token"])
def test_a_later_round_asks_for_nothing_twice(pos, unit):
    files, seen = [], set()
    for name in "abc":
        settings = {"unit": unit, "budget": 300, "labels": [*files] or None}
        new = asked(pos.sample(**settings))
        assert not new & seen
        seen |= new
        files.append(pos.answers(f"{name}.csv", **settings))
    assert pos.estimate(files).metrics == pos.estimate(files[::-1]).metrics


def test_a_later_round_is_refused_without_the_earlier(pos):
    rows = pos.rows()
    second = pos.answers("second.csv", labels=pos.write(rows))
    for labels in second, [pos.write(rows[:50], "some.csv"), second]:
        with pytest.raises(InputError, match=r"second.csv leaves out \d+ tokens"):
            pos.estimate(labels)


@pytest.mark.filterwarnings("ignore:.*whole text")
def test_rounds_that_exhaust_the_text_give_its_score(ner):
    job = replace(ner, gold=ner.gold.select(slice(100)))
    first = job.answers("first.csv", budget=100)
    both = [first, job.answers("second.csv", budget=999, labels=first)]
    truth = true_score(job.model, job.gold)
    assert astuple(job.estimate(both).metrics["f1"]) == pytest.approx([truth] * 3)
    with pytest.raises(InputError, match="labelled already"):
        job.sample(labels=both)


def test_two_rounds_count_every_item_once_on_average():
    rng, total = np.random.default_rng(0), np.zeros(12)
    ones, priority = np.ones(12, int), np.linspace(1, 3, 12)
    for _ in range(5000):
        first, threshold = design.smallest_within(rng.random(12) / priority, ones, 4)
        changed = np.roll(priority, first[0])  # The model has learned from the first round.
        keys = np.where(np.isin(np.arange(12), first), np.inf, rng.random(12) / changed)
        second, later = design.smallest_within(keys, ones, 4)
        chance = np.minimum(1, [*priority[first] * threshold, *changed[second] * later])
        weights = design.weights(np.repeat([1, 2], 4), chance, ones[:8], ones[:8], 12)
        total[[*first, *second]] += sum(weights)
    np.testing.assert_allclose(total / 5000, 1, atol=0.06)


@pytest.mark.parametrize("task", ["pos", "ner"])
@pytest.mark.parametrize(("draws", "least"), DRAWS)
def test_intervals_cover_after_learning_from_half_and_drawing_again(request, task, draws, least):
    job, covered = request.getfixturevalue(task), []
    for seed in range(draws):
        first = job.answers("first.csv", budget=400, seed=seed)
        model, learned, gain = Memoriser.taught(job, first, 0.5, seed)
        student = replace(job, model=model)
        both = [first, student.answers("second.csv", labels=first, seed=seed)]

        rest = job.gold.select(np.array([tuple(words) not in learned for words in job.gold]))
        truths = true_score(model, rest) - true_score(job.model, rest)
        truths = [truths, true_score(job.model, job.gold), true_score(model, job.gold)]
        found = [
            gain,
            *(
                j.estimate(both, method="dev", dev=DEV[task]).metrics[gain.metric]
                for j in (job, student)
            ),
        ]
        covered.append([m.low <= t <= m.high for m, t in zip(found, truths, strict=True)])
    assert np.mean(covered, axis=0).min() >= least


DEV = {task: toy.corpus(30, 3, entities=task == "ner") for task in ("pos", "ner")}


@pytest.fixture
def shifted(pos):
    model = seqrisk.train(languages.sample(0, 20), iterations=15)  # With much to gain.
    return replace(pos, model=model, gold=languages.sample(1, 500))


@pytest.mark.parametrize("name", ["new.model", "new.crfsuite"])
def test_adapt_certifies_its_gain_and_estimate_takes_what_was_held_out(shifted, monkeypatch, name):
    monkeypatch.chdir(shifted.folder)
    shifted.model.save("old.model")
    toy.write(shifted.folder / "new.conll", shifted.gold)
    tokens = len(shifted.answers("labels.csv", budget=600).read_text().splitlines()) - 1
    line = f"adapt old.model new.conll --method self-training --labels labels.csv -o {name}"

    report = json.loads(CliRunner().invoke(cli, f"{line} --hold-out 0.4 --json").stdout)

    gain, features = report["gain"], "window" if name.endswith("crfsuite") else None
    new = replace(shifted, model=seqrisk.load(name, features))
    _, learned, _ = Memoriser.taught(shifted, shifted.folder / "labels.csv", 0.4)
    rest = new.gold.select(np.array([tuple(words) not in learned for words in new.gold]))
    true_gain = true_score(new.model, rest) - true_score(shifted.model, rest)
    assert 0 < gain["low"] < gain["value"] < gain["high"]
    assert gain["value"] == pytest.approx(true_gain, abs=gain["high"] - gain["low"])
    assert gain["tokens"] + report["labels"] == tokens
    assert gain["tokens"] == pytest.approx(0.4 * tokens, abs=10)
    result = new.estimate(shifted.folder / "labels.csv")
    assert result.diagnostics["labels"]["tokens"] == gain["tokens"]
    assert "labels-learned" in [warning.code for warning in result.warnings]
    printed = CliRunner().invoke(cli, f"{line} --hold-out 0.4").stdout
    assert "It is the better model" in " ".join(printed.split())
    assert "gain" not in json.loads(CliRunner().invoke(cli, f"{line} --json").stdout)


def test_held_out_labels_do_not_reach_the_model(shifted):
    rows = shifted.rows(budget=400)
    _, learned, _ = Memoriser.taught(shifted, shifted.write(rows), 0.5)
    sentences = {row["item"]: tuple(row["context"].split()) for row in rows if row["context"]}
    spoilt = [r if sentences[r["item"]] in learned else {**r, "tag": "PUNCT"} for r in rows]
    settings = {"method": "self-training", "hold_out": 0.5}
    first, second = (
        seqrisk.adapt(shifted.model, shifted.gold, labels=shifted.write(given), **settings)
        for given in (rows, spoilt)
    )
    np.testing.assert_array_equal(first.weights, second.weights)
    assert first.report.gain.value != second.report.gain.value


@pytest.mark.parametrize(
    ("share", "labelled", "message"),
    [(0.5, False, "give both"), (1.5, True, "such as 0.5"), (0.001, True, "keeps back 0 of")],
)
def test_a_share_that_cannot_be_held_out_is_refused(pos, share, labelled, message):
    labels = pos.answers("labels.csv") if labelled else None
    with pytest.raises(InputError, match=message):
        seqrisk.adapt(pos.model, pos.gold, labels=labels, hold_out=share)


def rivals(job):
    """Return the tagger, and a twin that is wrong about one word more."""
    mistake = {"dogs": job.model.tags.index("VERB")}
    return {"twin": Memoriser(job.model, mistake, {}), "first": job.model}


def compare(job, models, labels):
    return seqrisk.compare(models, job.gold, labels=labels, method="dev", dev=DEV["pos"])


def test_pairing_separates_taggers_whose_own_intervals_overlap(pos):
    models = rivals(pos)
    ranking = compare(pos, models, pos.answers("labels.csv", budget=900))
    first, twin = (result.metrics["accuracy"] for result in ranking.results.values())
    gap, truth = ranking.behind["twin"], np.diff([true_score(m, pos.gold) for m in models.values()])
    assert (ranking.best, ranking.more_tokens) == ("first", 0)
    assert first.low < twin.high
    assert 0 < gap.low < truth[0] < gap.high
    assert ranking.to_dict()["behind"]["twin"]["low"] == gap.low
    assert "its lead is clear" in seqrisk.to_html(ranking)


def test_the_advised_labels_would_narrow_the_gap_s_interval_to_the_lead(pos):
    models, ratios = rivals(pos), []
    for seed in range(12):
        first = pos.answers("first.csv", budget=100, seed=seed)
        ranking = compare(pos, models, first)
        if (ranking.more_tokens or 0) > 20 and ranking.more_tokens < 1500:
            second = pos.answers("second.csv", budget=ranking.more_tokens, labels=first)
            (lead,), (later,) = (
                r.behind.values() for r in (ranking, compare(pos, models, [first, second]))
            )
            ratios.append((later.value - later.low) / lead.value)
    assert len(ratios) > 3
    assert np.median(ratios) == pytest.approx(1, abs=0.3)


def test_equal_taggers_are_tied_and_no_labels_are_advised(pos):
    ranking = compare(pos, {"a": pos.model, "b": pos.model}, pos.answers("labels.csv"))
    assert ranking.behind["b"].low < ranking.behind["b"].value == 0
    assert ranking.more_tokens is None


def test_a_convention_of_the_labels_is_named(ner):
    calm = toy.corpus(600, seed=5, noise=0, entities=True)
    words = [[*sentence, f"@user{n}"] if n % 3 else sentence for n, sentence in enumerate(calm)]
    train = Corpus.from_sentences(
        words, [([*t, "O"])[: len(w)] for w, t in zip(words, calm.tags(), strict=False)]
    )
    tags = [([*t, "B-LOC"])[: len(w)] for w, t in zip(words, calm.tags(), strict=False)]
    job = replace(ner, model=seqrisk.CRF.fit(train), gold=Corpus.from_sentences(words, tags))

    def messages(job):
        return " ".join(warning.message for warning in job.result(job.rows(budget=400)).warnings)

    assert "words that start with '@'" in messages(job)
    assert "are labelled LOC" in messages(job)
    assert "are labelled" not in messages(replace(job, gold=train))
