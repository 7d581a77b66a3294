import json
from pathlib import Path

import numpy as np
import pytest

from seqrisk._base.errors import InputError
from seqrisk.corpus.corpus import Corpus
from seqrisk.taggers.encoder.frozen import full_name, open_encoder
from tests import toy
from tests.taggers.encoder.fakes import Letters, letters, tiny_encoder


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SEQRISK_CACHE", str(tmp_path / "cache"))


def test_every_word_of_a_long_sentence_gets_its_own_vector_in_context():
    words = [chr(ord("a") + i % 26) for i in range(500)]
    vectors = letters().encode(Corpus.from_sentences([["ac", "\u200b"], words]))
    assert vectors[:, 0].tolist() == [ord("b"), ord("_"), *map(ord, words)]
    assert vectors[2:-1, 1].tolist() == list(map(ord, words[1:]))


def test_a_sentence_is_encoded_once():
    vectors = letters().encode(Corpus.from_sentences([["a", "b"], ["c"]]))
    again = letters(second := Letters()).encode(Corpus.from_sentences([["c"], ["a", "b"], ["c"]]))
    assert (again == vectors[[2, 0, 1, 2]]).all()
    assert not second.given


def test_a_cache_that_cannot_be_written_does_no_harm(tmp_path):
    (tmp_path / "cache").write_text("a file, where the folder should be")
    assert letters().encode(Corpus.from_sentences([["a"]])).tolist() == [[ord("a"), 2]]


def test_a_graph_gets_the_integers_that_it_asks_for():
    letters(graph := Letters("tensor(int32)")).encode(Corpus.from_sentences([["a"]]))
    assert graph.given[0].dtype == np.int32


def test_graphs_that_differ_only_in_their_data_file_share_no_vectors(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        for file in "model.onnx", "tokenizer.json":
            (tmp_path / name / file).write_text("the same")
        (tmp_path / name / "model.onnx_data").write_text(name)
    one, other = (open_encoder(str(tmp_path / name)) for name in "ab")
    assert one.fingerprint != other.fingerprint


def test_a_folder_without_a_model_is_refused(tmp_path):
    pytest.importorskip("onnxruntime")
    with pytest.raises(InputError, match=r"has no .*model\.onnx"):
        open_encoder(str(tmp_path))
    for name in "model.onnx", "tokenizer.json":
        (tmp_path / name).write_text("neither")
    with pytest.raises(InputError, match="cannot be opened"):
        open_encoder(str(tmp_path)).encode(toy.corpus(1))


@pytest.mark.parametrize("family", ["Bert", "Roberta"])
def test_vectors_are_the_full_models_middle_layers_averaged_over_pieces(tmp_path, family):
    text = toy.corpus(8)
    folder = tiny_encoder(tmp_path / "model", text, family)
    library = pytest.importorskip("transformers")
    full = library.AutoModel.from_pretrained(folder)
    subwords = library.AutoTokenizer.from_pretrained(folder, add_prefix_space=True)
    wanted = []
    for words in text:
        encoded = subwords(words, is_split_into_words=True, return_tensors="pt")
        layers = full(**encoded, output_hidden_states=True).hidden_states
        states = np.hstack([layer[0].detach().numpy() for layer in layers[1:4]])
        owner = np.array(encoded.word_ids(0))
        wanted += [states[owner == word].mean(axis=0) for word in range(len(words))]
    encoder = open_encoder(folder)
    np.testing.assert_allclose(encoder.encode(text), wanted, atol=0.1)  # As far as bfloat16 goes.
    assert len(encoder.load().model.encoder.layer) == 3


def test_code_that_comes_with_a_model_is_never_run(tmp_path):
    folder = Path(tiny_encoder(tmp_path / "model", toy.corpus(8)))
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = json.loads((folder / "config.json").read_text())
    config |= {"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModel": "own.M"}}
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="cannot load"):
        open_encoder(str(folder)).encode(toy.corpus(1))
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "runtime"), [("Xenova/all-MiniLM-L6-v2", "onnx"), ("auto", "torch")]
)
def test_a_real_encoder_puts_like_words_together(name, runtime):
    pytest.importorskip({"onnx": "onnxruntime", "torch": "transformers"}[runtime])
    text = Corpus.from_sentences([["I", "flew", "to", end] for end in ("Paris", "London", "sleep")])
    paris, london, sleep = open_encoder(full_name(name), runtime).encode(text)[3::4].astype(float)
    assert np.linalg.norm(paris - london) < np.linalg.norm(paris - sleep)
