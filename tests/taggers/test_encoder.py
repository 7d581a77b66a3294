from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqrisk._base.errors import InputError
from seqrisk.corpus.corpus import Corpus
from seqrisk.estimation import judge
from seqrisk.taggers.encoder import encoding, onnx
from tests.estimation.judge.test_estimates import result_of, setting, uncorrected_error


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SEQRISK_CACHE", str(tmp_path / "cache"))


class Letters:
    """As tokenizer, a piece per visible letter; as model, each piece's id and the next one's."""

    def __init__(self):
        self.runs = 0

    def encode(self, word, add_special_tokens):
        return SimpleNamespace(ids=[ord(letter) for letter in word if letter.isprintable()])

    def get_inputs(self):
        return [SimpleNamespace(name="input_ids")]

    def run(self, outputs, inputs):
        self.runs += 1
        ids = inputs["input_ids"]
        return [np.stack([ids, np.roll(ids, -1, axis=1)], axis=2).astype(np.float32)]


def letters():
    both = Letters()
    return onnx.Encoder(both, both, (1, 2), "letters")


@given(st.integers(1, 1000))
def test_windows_cover_each_piece_once(length):
    kept = [range(w.start, w.stop)[w.kept] for w in onnx.windows(length)]
    assert [piece for part in kept for piece in part] == list(range(length))
    assert all(w.stop - w.start <= onnx.WINDOW_PIECES for w in onnx.windows(length))


def test_every_word_of_a_long_sentence_gets_its_own_vector_in_context():
    words = [chr(ord("a") + i % 26) for i in range(500)]
    vectors = letters().encode(Corpus.from_sentences([["ac", "\u200b"], words]))
    assert vectors[:, 0].tolist() == [ord("b"), ord("_"), *map(ord, words)]
    assert vectors[2:-1, 1].tolist() == list(map(ord, words[1:]))


def test_a_sentence_is_encoded_once():
    first, second = letters(), letters()
    vectors = first.encode(Corpus.from_sentences([["a", "b"], ["c"]]))
    again = second.encode(Corpus.from_sentences([["c"], ["a", "b"], ["c"]]))
    assert (again == vectors[[2, 0, 1, 2]]).all()
    assert second.session.runs == 0


def test_a_cache_that_cannot_be_written_does_no_harm(tmp_path):
    (tmp_path / "cache").write_text("a file, where the folder should be")
    assert letters().encode(Corpus.from_sentences([["a"]])).tolist() == [[ord("a"), 2]]


def test_a_judge_refuses_an_encoder_that_has_changed(monkeypatch):
    evidence, new = setting()
    monkeypatch.setattr(encoding, "open_encoder", lambda name: letters())
    estimator = judge.fit(replace(evidence, encoder="letters"))
    assert abs(uncorrected_error(result_of(estimator, evidence, new), evidence, new)) < 0.04
    monkeypatch.setattr(
        encoding, "open_encoder", lambda name: replace(letters(), fingerprint="new")
    )
    with pytest.raises(InputError, match="has changed"):
        result_of(estimator, evidence, new)


def test_a_folder_without_a_model_is_refused(tmp_path):
    pytest.importorskip("onnxruntime")
    with pytest.raises(InputError, match=r"has no onnx/model\.onnx or model\.onnx"):
        onnx.open_encoder(str(tmp_path))
    for name in "model.onnx", "tokenizer.json":
        (tmp_path / name).write_text("neither")
    with pytest.raises(InputError, match="cannot be opened"):
        onnx.open_encoder(str(tmp_path))


@pytest.mark.slow
def test_a_real_encoder_puts_like_words_together():
    pytest.importorskip("onnxruntime")
    text = Corpus.from_sentences([["I", "flew", "to", end] for end in ("Paris", "London", "sleep")])
    paris, london, sleep = onnx.open_encoder("Xenova/all-MiniLM-L6-v2").encode(text)[3::4]
    assert np.linalg.norm(paris - london) < np.linalg.norm(paris - sleep)
