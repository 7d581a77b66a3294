import os
import pickle
import subprocess
import sys
import tomllib
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import seqrisk
from seqrisk import InputError
from seqrisk.taggers.adapters.spacy import SpacyTagger
from tests import toy
from tests.foreign import english_pipeline, toy_pipeline
from tests.labelling.names import text_with_names

pytestmark = pytest.mark.slow

TEXT = "Oslo painted dogs.\n\nthe quiet station visited  Quito!"


def sample(seed, entities=False):
    return toy.corpus(400, seed, noise=0.2, entities=entities)


@pytest.fixture(scope="module", autouse=True)
def factory():
    pytest.importorskip("spacy")
    import_module("seqrisk.integrations.spacy")  # An installed seqrisk has its entry point do so.


@pytest.fixture(scope="module")
def nlp(factory):
    nlp = toy_pipeline()
    nlp.add_pipe("seqrisk", "tags", config={"attribute": "tag_confidence"})
    nlp.add_pipe("seqrisk", config={"component": "ner"})
    nlp.get_pipe("tags").fit(iter(toy.tagged(400, 3, noise=0.2)), train=sample(2))
    nlp.get_pipe("seqrisk").fit(sample(3, True), train=sample(2, True))
    return nlp


def confidences(doc):
    tokens = [[token._.tag_confidence, token._.confidence] for token in doc]
    return [tokens, [entity._.confidence for entity in doc.ents]]


def test_confidences_are_calibrated(nlp):
    from spacy.tokens import Doc

    gold = sample(4).select(slice(250))
    docs = list(nlp.pipe(Doc(nlp.vocab, words) for words in gold))
    right = np.array([t.pos_ for doc in docs for t in doc]) == np.concatenate(gold.tags())
    claimed = np.array([t._.tag_confidence for doc in docs for t in doc])
    assert claimed.mean() == pytest.approx(right.mean(), abs=0.04)
    assert claimed[right].mean() > claimed[~right].mean() + 0.2


def test_words_and_entities_get_confidences_and_white_space_none(nlp):
    doc = nlp(TEXT)
    assert doc.ents
    assert confidences(next(nlp.pipe([TEXT, "Oslo walks"]))) == confidences(doc)
    assert all(0 < entity._.confidence == entity[0]._.confidence < 1 for entity in doc.ents)
    assert [token._.tag_confidence is None for token in doc] == [token.is_space for token in doc]
    assert [len(doc) for doc in nlp.pipe(["", " "])] == [0, 1]


def test_it_survives_bytes_and_pickles(nlp):
    expected = confidences(nlp(TEXT))
    rebuilt = type(nlp).from_config(nlp.config).from_bytes(nlp.to_bytes())
    assert confidences(rebuilt(TEXT)) == expected
    assert confidences(pickle.loads(pickle.dumps(nlp))(TEXT)) == expected


def test_a_saved_pipeline_opens_through_the_entry_point(nlp, tmp_path):
    root = Path(__file__).parents[2]
    declared = tomllib.loads((root / "pyproject.toml").read_text())["project"]["entry-points"]
    (installed := tmp_path / "seqrisk-0.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: seqrisk\nVersion: 0\n")
    (installed / "entry_points.txt").write_text(
        f"[spacy_factories]\nseqrisk = {declared['spacy_factories']['seqrisk']}\n"
    )
    nlp.to_disk(tmp_path / "pipeline")
    script = f"""
import spacy, sys
nlp = spacy.load("pipeline")
assert "numba" not in sys.modules
print(nlp({TEXT!r}).ents[0]._.confidence)
"""
    paths = {"PYTHONPATH": os.pathsep.join([str(root), str(tmp_path)])}
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | paths
    )
    assert float(printed) == pytest.approx(nlp(TEXT).ents[0]._.confidence)


def test_types_that_the_labels_lack_get_none():
    nlp = import_module("spacy").load(english_pipeline())
    types = dict.fromkeys(nlp.get_pipe("ner").labels, "O") | {"GPE": "LOC", "LOC": "LOC"}
    component = nlp.add_pipe("seqrisk", config={"component": "ner"})
    component.fit(toy.corpus(100, entities=True), tag_map=types)
    found = {e.label_: e._.confidence for e in nlp("We flew to Norway on Monday.").ents}
    assert 0 < found["GPE"] < 1
    assert found["DATE"] is None


def test_the_rated_component_runs_once_unless_the_estimator_weighs_its_scores(
    nlp, tmp_path, monkeypatch
):
    other, path = toy_pipeline(), tmp_path / "estimator"
    given = {"dev": sample(3, True), "component": "ner", "method": "judge", "save_estimator": path}
    seqrisk.estimate(other, sample(1, True), **given)
    other.add_pipe("seqrisk", config={"component": "ner"}).from_bytes(path.read_bytes())
    assert 0 < other(TEXT).ents[0]._.confidence < 1
    monkeypatch.setattr(SpacyTagger, "_output", lambda *_: pytest.fail("it ran again"))
    assert nlp(TEXT).ents[0]._.confidence


def test_a_policy_gives_the_entities_of_tag_and_notices_drift(tmp_path):
    nlp, text = import_module("spacy").load(english_pipeline()), text_with_names(200, 0)
    types = {"PERSON": "PER", "GPE": "LOC", "*": "O"}
    seqrisk.calibrate(nlp, text, labels=text, recall=0.9, tag_map=types, output=tmp_path / "policy")
    texts = [" ".join(words) for words in text_with_names(30, 1)]
    rows = [{"text": text} for text in texts]
    expected = seqrisk.tag(nlp, rows, policy=tmp_path / "policy", documents=True)
    before = sum(e.label_ in types for doc in nlp.pipe(texts) for e in doc.ents)

    nlp.add_pipe("seqrisk", config={"policy": str(tmp_path / "policy")})
    nlp.to_disk(tmp_path / "pipeline")
    (tmp_path / "policy").unlink()
    nlp = import_module("spacy").load(tmp_path / "pipeline")
    found = [[(e.start_char, e.end_char, e.label_) for e in doc.ents] for doc in nlp.pipe(texts)]
    assert found == [[(s["start"], s["end"], s["label"]) for s in r["spans"]] for r in expected]
    assert sum(map(len, found)) > before
    with pytest.warns(seqrisk.SeqriskWarning, match="has drifted"):
        list(nlp.pipe([" ".join(texts).lower()] * 20))


def test_refusals(nlp, tmp_path):
    other = toy_pipeline()
    component = other.add_pipe("seqrisk")
    with pytest.raises(InputError, match="not fitted; call"):
        other(TEXT)
    component.from_bytes(nlp.get_pipe("seqrisk").to_bytes())
    with pytest.raises(InputError, match="not fitted for this pipeline's morphologizer"):
        other(TEXT)
    path = tmp_path / "atc.estimator"
    seqrisk.estimate(other, sample(1), dev=sample(3), method="atc", save_estimator=path)
    component.from_bytes(path.read_bytes())
    with pytest.raises(InputError, match="the method judge"):
        other(TEXT)
