"""Encoders that are small enough for a test."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
import pytest

from seqrisk.taggers.encoder.frozen import FrozenEncoder
from seqrisk.taggers.encoder.onnx import LastLayer
from seqrisk.taggers.encoder.pieces import Frame


class Letters:
    """As tokenizer, a piece per visible letter; as model, each piece's id and the next one's."""

    def __init__(self, type="tensor(int64)"):
        self.type, self.given = type, []

    def encode(self, word, add_special_tokens):
        return SimpleNamespace(ids=[ord(letter) for letter in word if letter.isprintable()])

    def get_inputs(self):
        return [SimpleNamespace(name="input_ids", type=self.type)]

    def run(self, outputs, inputs):
        self.given.append(ids := inputs["input_ids"])
        return [np.stack([ids, np.roll(ids, -1, axis=1)], axis=2).astype(np.float32)]


def letters(both=None):
    both = both or Letters()
    return FrozenEncoder(
        "letters", "onnx", "letters", lambda: LastLayer(both, both, Frame([1], [2], 0, 126), 1)
    )


def trained_tokenizer(family, text, size):
    """Return a tokenizer of the family Bert or Roberta, in any version of transformers."""
    library = pytest.importorskip("transformers")
    marks = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    files = {
        "tokenizer_config.json": json.dumps({"tokenizer_class": f"{family}Tokenizer"}),
        "vocab.txt": "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n",
        "vocab.json": json.dumps({mark: number for number, mark in enumerate(marks)}),
        "merges.txt": "#version: 0.2\n",
    }
    with TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_text(content)
        blank = library.AutoTokenizer.from_pretrained(folder)
        return blank.train_new_from_iterator([" ".join(words) for words in text], size)


def tiny_encoder(folder, text, family="Bert", seed=0):
    """Save a random encoder of four layers whose tokenizer splits the text's words."""
    pytest.importorskip("torch").manual_seed(seed)
    library = pytest.importorskip("transformers")
    subwords = trained_tokenizer(family, text, 400)
    config = getattr(library, f"{family}Config")(
        vocab_size=len(subwords),
        pad_token_id=subwords.pad_token_id,
        hidden_size=128,
        num_hidden_layers=4,
        num_attention_heads=2,
        intermediate_size=16,
        max_position_embeddings=64,
        initializer_range=0.05,
    )
    library.AutoModel.from_config(config).save_pretrained(folder)
    subwords.save_pretrained(folder)
    return str(folder)
