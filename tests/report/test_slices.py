import json
import weakref
from dataclasses import astuple, replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import seqrisk
from seqrisk import InputError
from seqrisk.corpus.text import Text
from seqrisk.estimation import running, slices
from seqrisk.estimation.method import Estimator, Evidence, Fitted
from seqrisk.methods import fit
from tests import toy
from tests.report.samples import bare


def in_small_batches(corpus):
    return Text([partial(corpus.batches, 150)])


@pytest.mark.parametrize("threads", [1, 3])
def test_interleaved_values_equal_their_own_estimates(model, dev, threads):
    corpus = toy.corpus(200, seed=5, noise=0.3)
    desks = np.random.default_rng(0).choice(["sport", "arts", ""], len(corpus))
    desks[17] = "once"
    text = in_small_batches(replace(corpus, fields={"desk": desks.tolist()}))
    estimate = partial(seqrisk.estimate, model, dev=dev, method="atc")

    result = estimate(text, by="desk", threads=threads)

    assert [s.name for s in result.slices] == [d or "(none)" for d in dict.fromkeys(desks)]
    for found, desk in zip(result.slices, dict.fromkeys(desks), strict=True):
        alone = estimate(corpus.select(desks == desk))
        assert found.tokens == alone.tokens
        assert found.metrics["accuracy"].value == pytest.approx(alone.metrics["accuracy"].value)
        assert found.metrics["accuracy"].low == pytest.approx(alone.metrics["accuracy"].low)
    whole = estimate(corpus)
    assert result.metrics["accuracy"].value == pytest.approx(whole.metrics["accuracy"].value)
    assert result.provenance == whole.provenance


@pytest.mark.parametrize("entities", [False, True])
def test_the_judge_measures_slices_together_as_it_would_each_alone(entities):
    old, dev, new = (toy.corpus(n, seed, noise=0.1) for seed, n in enumerate([300, 150, 90]))
    if entities:
        names = ["B-NAME" if tag in ("NOUN", "PROPN") else "O" for tag in old.tagset]
        table = dict(zip(old.tagset, names, strict=True))
        old, dev = (
            seqrisk.Corpus.from_sentences(c, [[table[t] for t in row] for row in c.tags()])
            for c in (old, dev)
        )
    new = new.select(np.append(np.arange(90), [3] * 40)).without_tags()
    new = replace(new, fields={"desk": [str(n % 7) for n in range(len(new))]})
    tagger, slicing = seqrisk.CRF.fit(old), slices.Slicing.by_field(in_small_batches(new), "desk")
    fitted = fit(evidence := Evidence(tagger, slicing.text, old, dev), "judge")
    together, alone = (
        running.run_sliced(fitted, evidence, replace(slicing, are_runs=runs), 0.9)[0]
        for runs in (False, True)
    )
    assert together.metrics == running.run(fitted, evidence, 0.9).metrics
    for one, other in zip(together.slices, alone.slices, strict=True):
        assert (one.name, one.tokens, one.warnings) == (other.name, other.tokens, other.warnings)
        assert one.expected_errors == pytest.approx(other.expected_errors, rel=1e-4)
        for name, metric in other.metrics.items():
            assert astuple(one.metrics[name]) == pytest.approx(astuple(metric), rel=1e-4)


def test_chunks_run_across_batches_and_keep_sentences_whole(model):
    corpus, expected, position = toy.corpus(200, seed=5), {}, 0
    for sentence in corpus:
        name = str(position // 100 + 1)
        expected[name] = expected.get(name, 0) + len(sentence)
        position += len(sentence)
    result = seqrisk.estimate(model, in_small_batches(corpus), method="confidence", chunk=100)
    assert [(s.name, s.tokens) for s in result.slices] == list(expected.items())


def test_finished_slices_release_their_statistics(model):
    alive, most = weakref.WeakSet(), []

    class Counted(Estimator):
        def __init__(self):
            alive.add(self)
            most.append(len(alive))

        def __add__(self, other):
            return Counted()

        def measure(self, batch, tagging, groups):
            return Counted(), (Counted() for _ in range(groups.count))

        def to_archive(self):
            raise NotImplementedError

        def conclude(self, total, level):
            return bare()

    slicing = slices.Slicing.by_chunk(in_small_batches(toy.corpus(500).without_tags()), 10)
    result, _ = running.run_sliced(
        Fitted(Counted(), "", {}), Evidence(model, slicing.text), slicing, 0.9
    )
    assert len(result.slices) > 150
    assert max(most) < 15


def test_too_many_slices_are_refused(model, dev, monkeypatch):
    monkeypatch.setattr(slices, "MAX_SLICES", 20)
    with pytest.raises(InputError, match=f"give at least {-(-dev.n_tokens // 20)}"):
        seqrisk.estimate(model, dev, chunk=5)
    with pytest.raises(InputError, match="limit of 20 slices"):
        seqrisk.estimate(model, replace(dev, fields={"id": list(map(str, range(300)))}), by="id")


def test_by_file_with_one_judge_tells_the_files_apart(run):
    line = "estimate model calm.conll noisy.conll --train train.conll --dev dev.conll"
    calm, noisy = run(f"{line} --method judge --by file --json").json["slices"]
    assert (calm["name"], noisy["name"]) == ("calm.conll", "noisy.conll")
    assert noisy["metrics"]["accuracy"]["value"] < calm["metrics"]["accuracy"]["value"] - 0.05


def test_by_a_field_of_jsonl(run):
    rows = [{"tokens": ["the", "dogs"], "day": day} for day in ("mon", "tue", "mon")]
    Path("new.jsonl").write_text("\n".join(map(json.dumps, rows)))
    line = "estimate model new.jsonl --method confidence --by"
    printed = [row.split()[:2] for row in run(f"{line} day").out.splitlines()]
    assert printed[-3:] == [["day", "tokens"], ["mon", "4"], ["tue", "2"]]
    refused = run(f"{line} date")
    assert refused.code == 2
    assert "its fields are file, document, day" in refused.err


def test_a_slice_that_cannot_be_estimated_does_not_stop_the_rest(model, train, dev):
    text = seqrisk.Corpus.from_sentences([["the", "dogs", "opened", "Lima"], ["."]])
    given = {"train": train, "dev": dev, "method": "judge", "ignore_tags": ["PUNCT"]}
    result = seqrisk.estimate(model, text, chunk=4, **given)
    assert "accuracy" in result.slices[0].metrics
    assert (result.slices[1].metrics, result.slices[1].warnings) == ({}, ["no-estimate"])
    assert "no-estimate" in seqrisk.to_html(result)


@pytest.mark.slow
def test_slices_are_the_same_on_a_cluster(model):
    distributed = pytest.importorskip("distributed")
    text = in_small_batches(toy.corpus(200, seed=5))
    estimate = partial(seqrisk.estimate, model, text, method="confidence", chunk=100)
    with distributed.Client(processes=False, n_workers=1, dashboard_address=None) as client:
        assert estimate(scheduler=client).slices == estimate().slices


@pytest.mark.parametrize("method", ["atc", "confidence"])
def test_no_slice_of_a_self_taught_model_is_trusted(model, dev, method):
    student = replace(model, lineage={"teacher": "self-training"})
    result = seqrisk.estimate(student, dev, dev=dev, method=method, chunk=500)
    assert {(s.trust, s.warnings[-1]) for s in result.slices} == {("unreliable", "own-teacher")}
