"""Model files: round trips, the stored fixtures, and damage."""

import json
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import seqrisk
from seqrisk import InputError
from seqrisk._base import archive
from seqrisk._base.archive import Archive, write_archive
from seqrisk.taggers.linear.chain_model import MODEL_VERSION
from tests import toy

FIXTURES = Path(__file__).parents[1] / "fixtures" / "models"
TRAIN, TEST = toy.corpus(60), [*toy.corpus(10, seed=1), ["Unseen", "words"]]


@pytest.mark.parametrize("settings", [{}, {"features": "local"}, {"kind": "hmm"}])
def test_a_saved_model_gives_the_same_marginals(settings, tmp_path):
    model = seqrisk.train(TRAIN, **settings)
    model.save(tmp_path / "model")
    opened = seqrisk.load(tmp_path / "model")
    assert_array_equal(np.vstack(opened.marginals(TEST)), np.vstack(model.marginals(TEST)))
    assert opened.fingerprint == model.fingerprint


@pytest.mark.parametrize("name", ["crf-v1.seqrisk", "hmm-v1.seqrisk", "lineage-v1.crfsuite"])
def test_stored_models_still_open(name):
    expected = json.loads((FIXTURES / "expected.json").read_text())
    model = seqrisk.load(FIXTURES / name, "window" if name.endswith(".crfsuite") else None)
    assert_allclose(model.marginals([expected["words"]])[0], expected[name], atol=1e-8)
    assert model.lineage == expected["lineage"]


def test_opening_a_model_imports_nothing_that_it_names(tmp_path):
    stored = seqrisk.train(TRAIN, features=toy.features, iterations=3).to_archive()
    write_archive(tmp_path / "m", Archive({**stored.header, "features": "this:s"}, stored.arrays))
    with pytest.raises(InputError, match="features='this:s'"):
        seqrisk.load(tmp_path / "m").predict(TEST)
    assert "this" not in sys.modules
    assert len(seqrisk.load(tmp_path / "m", toy.features).predict(TEST)) == len(TEST)


@pytest.mark.parametrize(
    ("header", "scale", "message"),
    [
        ({"version": MODEL_VERSION + 1}, 1, "upgrade seqrisk"),
        ({"format": "seqrisk estimator"}, 1, "expected a seqrisk model"),
        ({"kind": "forest"}, 1, "damaged"),
        ({"tags": ["A"]}, 1, "shape"),
        ({}, np.nan, "is nan"),
    ],
)
def test_an_unusable_model_is_refused_by_name(header, scale, message, tmp_path):
    stored = seqrisk.load(FIXTURES / "crf-v1.seqrisk").to_archive()
    arrays = {name: scale * array for name, array in stored.arrays.items()}
    write_archive(tmp_path / "odd", Archive({**stored.header, **header}, arrays))
    with pytest.raises(InputError, match=f"odd.*{message}"):
        seqrisk.load(tmp_path / "odd")


def test_the_decompressed_size_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "big", "w", zipfile.ZIP_DEFLATED) as bundle:
        bundle.writestr("header.json", " " * 2000)
    with pytest.raises(InputError, match="more than the limit"):
        seqrisk.load(tmp_path / "big")


@given(st.data(), st.sampled_from(["crf-v1.seqrisk", "hmm-v1.seqrisk"]), st.booleans())
def test_a_damaged_file_is_refused_or_unharmed(tmp_path_factory, data, name, truncate):
    content, path = (FIXTURES / name).read_bytes(), tmp_path_factory.getbasetemp() / "damaged"
    at = data.draw(st.integers(0, len(content) - 1) | st.integers(len(content) - 200, len(content)))
    patch = data.draw(st.binary(min_size=1, max_size=4))
    path.write_bytes(content[:at] + (b"" if truncate else patch + content[at + len(patch) :]))
    with suppress(InputError):
        assert seqrisk.load(path).fingerprint == seqrisk.load(FIXTURES / name).fingerprint


def many_tags():
    """A CRF of 100 tags in which each attribute has a weight for one or two."""
    words = [[f"w{(7 * i + j) % 100}" for j in range(5)] for i in range(100)]
    text = seqrisk.Corpus.from_sentences(words, [[w.upper() for w in row] for row in words])
    return seqrisk.CRF.fit(text, iterations=20), words


@pytest.mark.parametrize("name", ["sparse", "dense", "model.crfsuite"])
def test_sparse_weights_are_the_same_model(name, tmp_path):
    model, words = many_tags()
    if name == "dense":  # As version 1 stored it.
        header = {**model.to_archive().header, "version": 1}
        write_archive(tmp_path / name, Archive(header, {"parameters": model.parameters.array}))
    else:
        model.save(tmp_path / name)
    opened = seqrisk.load(tmp_path / name, "window" if "." in name else None)
    assert not isinstance(opened.stored.weights, np.ndarray)
    assert_array_equal(opened.parameters.array, model.parameters.array)
    assert opened.fingerprint == model.fingerprint
    assert opened.predict(words) == model.predict(words)
    assert_allclose(np.vstack(opened.marginals(words)), np.vstack(model.marginals(words)))


def test_a_stored_crf_of_format_2_tags_as_it_did():
    model = seqrisk.load(FIXTURES / "sparse-crf-v2.seqrisk")
    assert model.to_archive().header["version"] == MODEL_VERSION
    assert model.predict([["w7", "w8", "w9", "w10"]]) == [["W7", "W8", "W9", "W10"]]


def test_a_sparse_weight_outside_the_tags_is_refused(tmp_path):
    stored = seqrisk.load(FIXTURES / "sparse-crf-v2.seqrisk").to_archive()
    arrays = {**stored.arrays, "weights.indices": stored.arrays["weights.indices"] + 1}
    write_archive(tmp_path / "model", Archive(stored.header, arrays))
    with pytest.raises(InputError, match="damaged"):
        seqrisk.load(tmp_path / "model")
