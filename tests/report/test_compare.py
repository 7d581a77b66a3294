import pickle
from pathlib import Path

import pytest

import seqrisk
from seqrisk import InputError
from seqrisk.report import wording
from tests import toy
from tests.report.samples import bare


@pytest.fixture(scope="module")
def weak():
    return seqrisk.CRF.fit(toy.corpus(12, seed=7, noise=0.4), iterations=30)


@pytest.mark.parametrize("method", ["judge", "atc"])
def test_each_tagger_gets_its_own_estimate_and_the_better_comes_first(
    model, weak, train, dev, method
):
    text, given = toy.corpus(300, seed=8, noise=0.2), {"train": train, "dev": dev, "method": method}
    truth = [seqrisk.score(tagger, text).metrics["accuracy"].value for tagger in (weak, model)]
    assert truth[0] < truth[1]

    ranking = seqrisk.compare({"weak": weak, "strong": model}, iter(text), **given)

    assert list(ranking.results) == ["strong", "weak"]
    assert ranking.results["strong"].metrics == seqrisk.estimate(model, text, **given).metrics
    alone = seqrisk.estimate(weak, text, **given).metrics["accuracy"].value
    assert ranking.results["weak"].metrics["accuracy"].value == pytest.approx(alone, abs=0.02)


def test_features_go_only_to_the_models_that_lack_them(tmp_path, model, train, dev):
    seqrisk.CRF.fit(train, toy.features, iterations=10).save(tmp_path / "own.crfsuite")
    models = [tmp_path / "own.crfsuite", model, seqrisk.HMM.fit(train)]
    ranking = seqrisk.compare(models, dev, dev=dev, method="dev", features=toy.features)
    assert set(ranking.results) == {str(models[0]), "model 2", "model 3"}
    assert ranking.results["model 2"].metrics == seqrisk.score(model, dev).metrics


def test_the_command_prints_text_json_and_a_page(run, weak):
    weak.save("weak")
    line = "compare weak model --text calm.conll --dev dev.conll --method atc"
    found = run(f"{line} --json --html page.html").json
    assert [row["model"] for row in found["ranking"]] == ["model", "weak"]
    assert (found["best"], found["metric"]) == ("model", "accuracy")
    assert "Which tagger is best" in Path("page.html").read_text("utf-8")
    assert "Best: model." in run(line).out


def test_refusals(model, dev):
    finder = seqrisk.HMM.fit(toy.corpus(50, entities=True))
    with pytest.raises(InputError, match="compare one kind"):
        seqrisk.compare([model, finder], dev)
    with pytest.raises(InputError, match="at least two"):
        seqrisk.compare([model], dev)
    with pytest.raises(InputError, match="given twice"):
        seqrisk.compare(["a", "a"], dev)


def test_stored_predictions_and_functions_compete_with_models(run, model, dev):
    def lookup(words):
        return [next(tag for tag, known in toy.WORDS.items() if word in known) for word in words]

    run("tag model dev.conll -o stored.jsonl")
    models = {"lookup": lookup, "stored": "predictions:stored.jsonl", "model": model}
    ranking = seqrisk.compare(models, dev, dev=dev, method="dev")
    assert list(ranking.results) == ["stored", "model", "lookup"]


@pytest.mark.parametrize(
    ("best", "words"),
    [(bare(0.9), "is clear"), (bare(0.82), "overlap"), (bare(0.9, "unreliable"), "do not rely")],
)
def test_the_lead_is_qualified(best, words):
    assert words in wording.lead(seqrisk.Ranking("accuracy", {"a": best, "b": bare(0.8)}))


@pytest.mark.slow
def test_the_component_reaches_a_pipeline_however_it_is_named(tmp_path):
    nlp = pytest.importorskip("spacy").blank("en")
    nlp.add_pipe("entity_ruler").add_patterns([{"label": "LOC", "pattern": "Lima"}])
    (tmp_path / "nlp.pkl").write_bytes(pickle.dumps(nlp))
    models = [tmp_path / "nlp.pkl", seqrisk.load(nlp)]
    with pytest.raises(InputError, match="cannot tag with 'tagger'"):
        seqrisk.compare(models, [["Lima"]], component="tagger", allow_pickle=True)
    assert seqrisk.load(nlp).advice == "These are the tags of spaCy's ents."
