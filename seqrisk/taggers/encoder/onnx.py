"""An encoder that ONNX Runtime runs, without torch. Such a graph gives only its last layer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from seqrisk._base.errors import InputError, require
from seqrisk._base.types import Floats32
from seqrisk.taggers.adapters.foreign import calling
from seqrisk.taggers.encoder.pieces import Frame, Input, Pieces, inputs, piece_texts


@dataclass(frozen=True, slots=True, eq=False)
class LastLayer:
    session: Any
    tokenizer: Any
    frame: Frame
    at_once: int = 768

    @classmethod
    def open(cls, name: str, graph: Path, vocabulary: Path, longest: int) -> "LastLayer":
        runtime, tokenizers = require("onnxruntime", "encoder"), require("tokenizers", "encoder")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1  # Batches are what runs in parallel.
        with calling(f"the encoder {name} cannot be opened"):
            tokenizer = tokenizers.Tokenizer.from_file(str(vocabulary))
            session = runtime.InferenceSession(str(graph), options, ["CPUExecutionProvider"])
        tokenizer.no_padding()
        tokenizer.no_truncation()
        if hasattr(tokenizer.pre_tokenizer, "add_prefix_space"):
            tokenizer.pre_tokenizer.add_prefix_space = True
        marks = tokenizer.encode("").ids
        names = {entry.name for entry in session.get_inputs()}
        known = names <= {"input_ids", "attention_mask", "token_type_ids"}
        if len(marks) != 2 or not known or len(session.get_outputs()[0].shape) != 3:
            raise InputError(
                f"{name} is not a BERT-like encoder with one vector per word piece; "
                "try Xenova/all-MiniLM-L6-v2."
            )
        # A graph without a mask would read the padding, so it gets one window at a time.
        at_once = 768 if "attention_mask" in names else 1
        return cls(session, tokenizer, Frame(marks[:1], marks[1:], 0, longest - 2), at_once)

    def pieces(self, words: Sequence[str]) -> list[list[int]]:
        def of(word: str) -> list[int]:
            return self.tokenizer.encode(word, add_special_tokens=False).ids

        return [of(word) or of("_") for word in words]  # An invisible word needs a vector too.

    def states(self, given: Input) -> Floats32:
        types = np.zeros_like(given.ids)
        known = {"input_ids": given.ids, "attention_mask": given.mask, "token_type_ids": types}
        wanted = {
            entry.name: known[entry.name].astype(np.int32 if "int32" in entry.type else np.int64)
            for entry in self.session.get_inputs()
        }
        return self.session.run(None, wanted)[0].astype(np.float32)

    def input_embeddings(self, keep: Callable[[str], bool]) -> tuple[list[str], Floats32]:
        """A graph does not show its embeddings, so it reads each piece as a sentence instead."""
        size, [[first, *_]] = self.tokenizer.get_vocab_size(), self.pieces(["a"])
        found = piece_texts(self.tokenizer.decode_batch, size, first, keep)
        each = np.arange(len(found) + 1)
        alone = inputs(Pieces(np.array(list(found.values())), each, each), self.frame, self.at_once)
        return list(found), np.vstack([given.word_means(self.states(given)) for given in alone])
