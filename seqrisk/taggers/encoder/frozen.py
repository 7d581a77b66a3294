"""Find a pretrained encoder, and get a vector for each token from it or from the cache."""

import hashlib
import json
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, Protocol, TypeAlias

import numpy as np

from seqrisk._base.arrays import runs_of
from seqrisk._base.errors import InputError, require
from seqrisk._base.parallel import Executor
from seqrisk._base.progress import Advance, task
from seqrisk._base.types import Floats32
from seqrisk.corpus.corpus import Corpus
from seqrisk.taggers.adapters.foreign import calling
from seqrisk.taggers.encoder import devices
from seqrisk.taggers.encoder.middle_layers import DEPTHS, MiddleLayers
from seqrisk.taggers.encoder.onnx import LastLayer
from seqrisk.taggers.encoder.pieces import WORD_PIECES, Frame, Input, Pieces, inputs
from seqrisk.taggers.encoder.repository import Repository
from seqrisk.taggers.encoder.vector_cache import Halves, VectorCache

Runtime: TypeAlias = Literal["torch", "onnx", "own"]  # "own" is a tagger's own layers.

RECOMMENDED = "FacebookAI/xlm-roberta-base@e73636d4f797dec63c3081bb6ed5c7b0bb3f2089"
_LONGEST_INPUT = 128  # Pieces.
_STORED_AT_ONCE = 8000  # Tokens. An interrupted run loses no more.
_WEIGHTS = (
    "model.safetensors",
    "pytorch_model.bin",
    "model.safetensors.index.json",
    "pytorch_model.bin.index.json",
)
_GRAPHS = ("onnx/model.onnx", "model.onnx")
_VOCABULARIES = (
    "tokenizer.json",
    "vocab.txt",
    "vocab.json",
    "sentencepiece.bpe.model",
    "spm.model",
    "spiece.model",
    "tokenizer.model",
)
_LOADING = threading.Lock()
_cluster: ContextVar[Executor | None] = ContextVar("cluster", default=None)


class Backend(Protocol):
    @property
    def frame(self) -> Frame: ...

    @property
    def at_once(self) -> int:
        """The size of an input, in pieces."""

    def pieces(self, words: Sequence[str]) -> list[list[int]]: ...

    def states(self, given: Input) -> Floats32:
        """Return (B, L, D) a vector for each piece."""

    def input_embeddings(self, keep: Callable[[str], bool]) -> tuple[list[str], Floats32]: ...


@dataclass(frozen=True, slots=True, eq=False)
class Encoder(ABC):
    """Gives each token a vector in its context: the mean of its pieces'."""

    name: str
    runtime: Runtime
    fingerprint: str  # It changes when the vectors do.

    @abstractmethod
    def encode(self, text: Corpus) -> Halves:
        """Return (T, D) vectors."""

    @abstractmethod
    def input_embeddings(self, keep: Callable[[str], bool]) -> tuple[list[str], Floats32]:
        """Return the word pieces that `keep` accepts, and (N, D) their vectors out of context.

        A piece that starts a word has a space before it.
        """


@dataclass(frozen=True, slots=True, eq=False)
class FrozenEncoder(Encoder):
    """A pretrained network, which is not even loaded for a text whose vectors are cached."""

    load: Callable[[], Backend]

    def encode(self, text: Corpus) -> Halves:
        """Return (T, D) vectors, computing only those of sentences that are not cached."""
        store, keys = VectorCache(self.fingerprint), text.keys.view(np.int64).tolist()
        vectors = store.get(keys)
        if missing := {key: s for s, key in enumerate(keys) if key not in vectors}:
            fresh, order = text.select(np.array(list(missing.values()))), list(missing)
            with task("Encoding", fresh.n_tokens) as advance:
                runs = list(runs_of(fresh.offsets, _STORED_AT_ONCE))
                parts = [fresh.select(run) for run in runs]
                for run, part, found in zip(runs, parts, self._each(parts, advance), strict=True):
                    computed = dict(zip(order[run], map(np.ravel, part.split(found)), strict=True))
                    store.put(computed)
                    vectors |= computed
        return np.concatenate([vectors[key] for key in keys]).reshape(text.n_tokens, -1)

    def input_embeddings(self, keep: Callable[[str], bool]) -> tuple[list[str], Floats32]:
        with _LOADING:
            return self.load().input_embeddings(keep)

    def _each(self, parts: Sequence[Corpus], advance: Advance) -> Iterator[Halves]:
        if (cluster := _cluster.get()) is None:
            yield from (self._run(part, advance) for part in parts)
            return
        there = partial(_on_worker, self.name, self.runtime, self.fingerprint)
        for vectors in cluster.map(there, parts):
            advance(len(vectors))
            yield vectors

    def _run(self, text: Corpus, advance: Advance) -> Halves:
        with _LOADING:
            network = self.load()
        readable = [word[:100].encode("utf-8", "replace").decode() for word in text.vocabulary]
        most = min(WORD_PIECES, network.frame.room // 4)
        pieces = Pieces.of_text(text, [ids[:most] for ids in network.pieces(readable)])
        words, vectors = [], []
        for given in inputs(pieces, network.frame, network.at_once):
            words.append(given.words)
            vectors.append(given.word_means(network.states(given)).astype(np.float16))
            if not np.isfinite(vectors[-1]).all():
                raise InputError("the encoder gives NaN or huge numbers; name another, or auto.")
            advance(len(given.words))
        return np.concatenate(vectors)[np.argsort(np.concatenate(words))]


@contextmanager
def encoding_on(executor: Executor) -> Iterator[None]:
    """Within the block, have this thread's text encoded by the executor, if that is a cluster."""
    before = _cluster.set(executor if executor.is_remote else None)
    try:
        yield
    finally:
        _cluster.reset(before)


def _on_worker(name: str, runtime: Runtime, fingerprint: str, text: Corpus) -> Halves:
    return reopen_encoder(name, runtime, fingerprint).encode(text)


def full_name(name: str) -> str:
    """Return what finds the same encoder later: a folder's whole path, or `NAME@COMMIT`."""
    return Repository.named(RECOMMENDED if name == "auto" else name).name


@cache
def open_encoder(name: str, runtime: Runtime | None = None) -> Encoder:
    """Open a folder or a Hugging Face repository: with torch if both have it, else with ONNX."""
    source = Repository.named(name)
    if runtime is None:  # Without torch and without a graph, it is torch that is asked for.
        has_torch = bool(find_spec("torch") and find_spec("transformers"))
        has_weights = source.find(*_WEIGHTS) if has_torch else not source.find(*_GRAPHS)
        runtime = "torch" if has_weights else "onnx"
        return open_encoder(name, runtime)  # So that either call finds the one loaded network.
    return _with_torch(source) if runtime == "torch" else _with_onnx(source)


def reopen_encoder(name: str, runtime: Runtime, fingerprint: str) -> Encoder:
    """Open the encoder that something was trained with."""
    for version in _versions(name):
        if (encoder := open_encoder(version, runtime)).fingerprint == fingerprint:
            return encoder
    raise InputError(f"the encoder {name} has changed since this was fitted; fit it again.")


def _versions(name: str) -> Iterator[str]:
    """Yield what a stored name may mean. Without a commit, that is any which is at hand."""
    if RECOMMENDED.startswith(f"{name}@"):
        yield RECOMMENDED
    yield name
    if "@" not in name:
        yield from (f"{name}@{commit}" for commit in Repository.named(name).downloaded_commits())


def _with_torch(source: Repository) -> Encoder:
    if not find_spec("torch"):  # Importing it takes seconds, which cached vectors do not need.
        require("torch", "transformers")
    files = [source.need(*each) for each in (_WEIGHTS, ["config.json"], _VOCABULARIES)]
    if files[0].suffix == ".json":
        with calling(f"{files[0]} is damaged"):
            shards = sorted(set(json.loads(files[0].read_bytes())["weight_map"].values()))
        files += map(source.need, shards)
    load = lru_cache(1)(partial(MiddleLayers.open, source, _LONGEST_INPUT))
    fingerprint = _digest([_LONGEST_INPUT, DEPTHS], files)
    return FrozenEncoder(source.name, "torch", fingerprint, lambda: load(devices.chosen()))


def _with_onnx(source: Repository) -> Encoder:
    graph = source.find(*_GRAPHS) or source.need(*_WEIGHTS[:2], *_GRAPHS)
    vocabulary = source.need("tokenizer.json")
    fingerprint = _digest([126, 16, 8], [graph, vocabulary])
    within = next((file for file in _GRAPHS if graph.as_posix().endswith(file)), graph.name)
    if data := source.find(f"{within}_data", f"{within}.data"):
        fingerprint += _digest([], [data])
    load = partial(LastLayer.open, source.location, graph, vocabulary, _LONGEST_INPUT)
    return FrozenEncoder(source.name, "onnx", fingerprint, cache(load))


def _digest(settings: object, files: Sequence[Path]) -> str:
    """Hash all that the vectors depend on."""
    digest = hashlib.sha256(json.dumps(settings).encode())
    for path in files:
        with path.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()[:32]
