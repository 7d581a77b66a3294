import pickle
import sys
from pathlib import Path

import joblib
import pytest
import sklearn_crfsuite

import seqrisk
from seqrisk import InputError
from tests import toy

TEXT = toy.corpus(50)


def fitted(**settings):
    model = sklearn_crfsuite.CRF(max_iterations=10, **settings)
    return model.fit([toy.features(words) for words in TEXT], TEXT.tags())


@pytest.mark.parametrize("name", ["model", "model.joblib.gz"])
def test_a_pickle_opens_only_when_allowed(tmp_path, name):
    model, path = fitted(), tmp_path / name
    joblib.dump(model, path) if "joblib" in name else path.write_bytes(pickle.dumps(model))
    with pytest.raises(InputError, match="allow_pickle=True"):
        seqrisk.load(path, toy.features)
    tagger = seqrisk.load(path, toy.features, allow_pickle=True)
    assert tagger.predict(TEXT) == [model.predict_single(toy.features(words)) for words in TEXT]


def test_a_function_around_an_estimator_has_its_fingerprint_from_the_weights():
    def fingerprint(model):
        return seqrisk.load(lambda words: model.predict_single(toy.features(words))).fingerprint

    assert fingerprint(fitted()) == fingerprint(fitted()) != fingerprint(fitted(c2=5))


class Marking:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("protocol", [0, 5])
def test_a_refused_pickle_does_not_run(tmp_path, protocol):
    (path := tmp_path / "model").write_bytes(pickle.dumps(Marking(tmp_path / "ran"), protocol))
    with pytest.raises(InputError):
        seqrisk.load(path)
    assert not (tmp_path / "ran").exists()


def test_broken_pickles(tmp_path):
    path, gone = tmp_path / "model.pkl", tmp_path / "gone.crfsuite"
    path.write_bytes(pickle.dumps(fitted(model_filename=str(gone))))
    gone.unlink()
    with pytest.raises(InputError, match="holds only the path"):
        seqrisk.load(path, allow_pickle=True)
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(InputError, match="cannot unpickle"):
        seqrisk.load(path, allow_pickle=True)


def test_python_names_a_function_or_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("named_models.py").write_text(
        "import seqrisk\n"
        "shout = lambda words: [word.upper() for word in words]\n"
        "hmm = seqrisk.HMM.fit([(['a'], ['X'])])\n"
    )
    assert seqrisk.tag("python:named_models:shout", [["a"]]).tags() == [["A"]]
    assert seqrisk.tag("python:named_models:hmm", [["a"]]).tags() == [["X"]]


@pytest.mark.parametrize(
    ("model", "module", "extra"), [("spacy:x", "spacy", "spacy"), ("hf:x", "torch", "transformers")]
)
def test_a_missing_library_names_the_install_command(monkeypatch, model, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"pip install .*\[{extra}\]"):
        seqrisk.load(model)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("hf:", {}, "incomplete"),
        ("python:module", {}, "python:MODULE:NAME"),
        ("en_core_web_sm", {}, "needs a prefix"),
        (".", {}, "is a folder; write spacy:"),
        (str.split, {"component": "ner"}, "only a spaCy pipeline"),
        (TEXT, {"tags": ["A", "A"]}, "distinct"),
        (seqrisk.HMM.fit(TEXT), {"tags": ["A"]}, "names its own tags"),
        (3, {}, "cannot use a int"),
    ],
)
def test_refusals(model, options, message):
    with pytest.raises(InputError, match=message):
        seqrisk.load(model, **options)
