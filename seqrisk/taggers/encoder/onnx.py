"""A frozen pretrained encoder, run by ONNX Runtime, that gives each token a vector."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.extras import require
from seqrisk._base.progress import task
from seqrisk._base.types import Floats32, Ints
from seqrisk.corpus.corpus import Corpus
from seqrisk.taggers.encoder.vector_cache import VectorCache

WINDOW_PIECES = 126  # Word pieces in one pass, besides the opening and closing marks.
WINDOW_MARGIN = 16  # Pieces at a cut that serve only as context.
WORD_PIECES = 8  # A longer word, such as a URL, is read up to here.
BATCH_PIECES = 1024


@dataclass(frozen=True, slots=True, eq=False)
class Encoder:
    """A token's vector is the mean of the last hidden states of its word pieces."""

    session: Any
    tokenizer: Any
    marks: tuple[int, int]  # The pieces that open and close an input.
    fingerprint: str

    def encode(self, corpus: Corpus) -> Floats32:
        """Return (T, D) vectors, computing only those of sentences that are not cached."""
        store = VectorCache(self.fingerprint)
        keys = corpus.keys.view(np.int64).tolist()
        vectors = store.get(keys)
        missing = {key: s for s, key in enumerate(keys) if key not in vectors}
        if missing:
            fresh = corpus.select(np.array(list(missing.values())))
            computed = dict(zip(missing, self._run(fresh), strict=True))
            store.put(computed)
            vectors |= computed
        flat = np.concatenate([vectors[key] for key in keys], dtype=np.float32)
        return flat.reshape(corpus.n_tokens, -1)

    def _run(self, corpus: Corpus) -> list[Any]:
        """Return each sentence's vectors, flat and in the half precision of the cache."""
        pieces = [self._pieces(word) for word in corpus.vocabulary]
        sentences = [[pieces[i] for i in ids] for ids in corpus.split(corpus.word_ids.tolist())]
        states = self._states([np.concatenate(sentence) for sentence in sentences])
        vectors = []
        for sentence, rows in zip(sentences, states, strict=True):
            sizes = np.array([len(word) for word in sentence])
            means = np.add.reduceat(rows, np.cumsum(sizes) - sizes) / sizes[:, None]
            vectors.append(means.astype(np.float16).ravel())
        return vectors

    def _pieces(self, word: str) -> list[int]:
        readable = word[:100].encode("utf-8", "replace").decode()
        ids = self.tokenizer.encode(readable, add_special_tokens=False).ids
        # An invisible word has no pieces, but it still needs a vector.
        return ids[:WORD_PIECES] or self._pieces("_")

    def _states(self, sentences: list[Ints]) -> list[Floats32]:
        """Return each sentence's (pieces, D) states. Windows of one length run together."""
        by_length: dict[int, list[tuple[int, Window]]] = {}
        for s, ids in enumerate(sentences):
            for window in windows(len(ids)):
                by_length.setdefault(window.stop - window.start, []).append((s, window))
        parts: list[dict[int, Floats32]] = [{} for _ in sentences]
        with task("Encoding", sum(map(len, by_length.values()))) as advance:
            for length, group in by_length.items():
                size = BATCH_PIECES // length
                for batch in (group[i : i + size] for i in range(0, len(group), size)):
                    states = self._forward([sentences[s][w.start : w.stop] for s, w in batch])
                    for (s, window), rows in zip(batch, states, strict=True):
                        parts[s][window.start + window.kept.start] = rows[window.kept]
                    advance(len(batch))
        return [np.concatenate([part[start] for start in sorted(part)]) for part in parts]

    def _forward(self, rows: list[Ints]) -> Floats32:
        ids = np.array([[self.marks[0], *row, self.marks[1]] for row in rows], dtype=np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        wanted = {entry.name: inputs[entry.name] for entry in self.session.get_inputs()}
        return self.session.run(None, wanted)[0][:, 1:-1]


@dataclass(frozen=True, slots=True)
class Window:
    """Pieces `start:stop` are read together, and the states `kept` of them are used."""

    start: int
    stop: int
    kept: slice


def windows(length: int) -> Iterator[Window]:
    """Yield overlapping windows whose kept parts cover `length` pieces exactly once."""
    done = 0
    while done < length:
        start = max(done - WINDOW_MARGIN, 0)
        stop = min(start + WINDOW_PIECES, length)
        end = stop if stop == length else stop - WINDOW_MARGIN
        yield Window(start, stop, slice(done - start, end - start))
        done = end


@cache
def open_encoder(name: str) -> Encoder:
    """Open a folder, or a Hugging Face repository, with `tokenizer.json` and an ONNX model."""
    runtime, tokenizers = require("onnxruntime", "encoder"), require("tokenizers", "encoder")
    model = _locate(name, "onnx/model.onnx", "model.onnx")
    vocabulary = _locate(name, "tokenizer.json")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1  # Batches are what runs in parallel.
    try:
        tokenizer = tokenizers.Tokenizer.from_file(str(vocabulary))
        session = runtime.InferenceSession(str(model), options, ["CPUExecutionProvider"])
    except Exception as error:  # Both libraries raise direct subclasses of Exception.
        raise InputError(f"the encoder {name} cannot be opened: {error}") from error
    tokenizer.no_padding()
    tokenizer.no_truncation()
    if hasattr(tokenizer.pre_tokenizer, "add_prefix_space"):
        tokenizer.pre_tokenizer.add_prefix_space = True
    marks = tokenizer.encode("").ids
    inputs = {entry.name for entry in session.get_inputs()}
    known = inputs <= {"input_ids", "attention_mask", "token_type_ids"}
    if len(marks) != 2 or not known or len(session.get_outputs()[0].shape) != 3:
        raise InputError(
            f"{name} is not a BERT-like encoder with one vector per word piece; "
            "try Xenova/all-MiniLM-L6-v2."
        )
    return Encoder(session, tokenizer, (marks[0], marks[1]), _fingerprint(model, vocabulary))


def _locate(name: str, *candidates: str) -> Path:
    if Path(name).is_dir():
        for candidate in candidates:
            if (Path(name) / candidate).is_file():
                return Path(name) / candidate
        raise InputError(f"the encoder folder {name} has no {' or '.join(candidates)}.")
    hub = require("huggingface_hub", "encoder")
    causes = []
    for candidate in candidates:
        try:
            return Path(hub.hf_hub_download(name, candidate))
        except Exception as error:  # Its errors share no base: HTTP, disk and malformed names.
            causes.append(str(error).partition("\n")[0])
    raise InputError(
        f"the encoder {name} is not a folder, and its {candidates[0]} cannot be downloaded "
        f"({causes[0]}); name one with ONNX weights, such as Xenova/all-MiniLM-L6-v2."
    )


def _fingerprint(*files: Path) -> str:
    """Hash all that the vectors depend on."""
    digest = hashlib.sha256(json.dumps([WINDOW_PIECES, WINDOW_MARGIN, WORD_PIECES]).encode())
    for path in files:
        with path.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()[:32]
