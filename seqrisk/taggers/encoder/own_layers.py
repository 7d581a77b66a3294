"""Run a token classifier once for both its logits and the vectors of its middle layers."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from seqrisk._base.arrays import runs_of
from seqrisk._base.errors import InputError
from seqrisk._base.interrupts import stop_if_asked
from seqrisk.taggers.adapters.foreign import calling, evaluating
from seqrisk.taggers.encoder import devices, pretrained
from seqrisk.taggers.encoder.middle_layers import layers_of
from seqrisk.taggers.encoder.pieces import Frame, Input, Pieces, inputs
from seqrisk.taggers.encoder.vector_cache import VectorCache

Output = Literal["logits", "vectors"]

_TYPES = {"logits": np.float32, "vectors": np.float16}
_RUN_AT_ONCE = 16_000  # Words, whose vectors are in memory together.
_UNASKED_WORDS = 100_000  # If nobody has asked for vectors after so many, none are made.
_LARGEST = float(np.finfo(np.float16).max)
_FAILURE = "the transformers model failed"


@dataclass(eq=False)
class OwnLayers:
    """Each forward pass leaves both outputs in the cache, under a hash of the sentence's pieces."""

    model: Any
    frame: Frame
    cache: VectorCache
    is_encoder: bool = False  # Vectors will be asked for.
    n_words: int = 0  # That it has read.

    @cached_property
    def has_vectors(self) -> bool:
        """Whether each layer gives (B, L, D) states, as nearly all models' do."""
        pieces = Pieces.of([[self.frame.pad]] * 8, np.array([0, 8]))
        given = next(inputs(pieces, self.frame, 1))

        def record() -> list[Any]:
            with _recording(_layers(self.model)) as hidden:
                pretrained.forward(self.model, given)
            return hidden

        with calling(_FAILURE), evaluating(self.model):
            hidden = devices.with_room(self.model, record)
        shapes = [np.shape(states) for states in hidden]
        is_whole = 0 < len(hidden) == getattr(self.model.config, "num_hidden_layers", None)
        return is_whole and all(len(s) == 3 and s[0] == 1 and s[1] >= 8 for s in shapes)

    def read(self, pieces: Pieces, output: Output) -> Iterator[Any]:
        """Yield each sentence's (words, K) logits or (words, D) vectors."""
        for run in runs_of(pieces.offsets, _RUN_AT_ONCE):
            part = pieces.select(np.arange(run.start, run.stop))
            keys = _keys(part, output)
            with calling(_FAILURE):  # Which also keeps two threads from computing the same.
                found = self.cache.get(keys)
                if missing := {key: s for s, key in enumerate(keys) if key not in found}:
                    found |= self._compute(part.select(np.array(list(missing.values()))))
            for key, length in zip(keys, np.diff(part.offsets), strict=True):
                yield found[key].view(_TYPES[output]).reshape(length, -1)

    def _compute(self, pieces: Pieces) -> dict[int, Any]:
        with_vectors = self.has_vectors and (self.is_encoder or self.n_words < _UNASKED_WORDS)
        self.n_words += (n_words := len(pieces.bounds) - 1)
        outputs: dict[Output, Any] = {}
        with evaluating(self.model):
            for given in inputs(pieces, self.frame, devices.pieces_at_once(self.model)):
                stop_if_asked()
                run = partial(self._forward, given, with_vectors)
                for output, rows in devices.with_room(self.model, run).items():
                    if output not in outputs:
                        outputs[output] = np.empty((n_words, rows.shape[1]), _TYPES[output])
                    outputs[output][given.words] = rows
        if not np.isfinite(outputs["logits"]).all():
            raise InputError("the transformers model gives NaN or infinity; check its weights.")
        computed = {
            key: values.ravel()
            for output, rows in outputs.items()
            for key, values in zip(
                _keys(pieces, output), np.split(rows, pieces.offsets[1:-1]), strict=True
            )
        }
        if with_vectors:
            self.cache.put(computed)
        return computed

    def _forward(self, given: Input, with_vectors: bool) -> dict[Output, Any]:
        import torch

        with _recording(_layers(self.model) if with_vectors else ()) as hidden:
            logits = pretrained.forward(self.model, given).logits
        outputs: dict[Output, Any] = {
            "logits": logits.flatten(0, 1).cpu().float().numpy()[given.starts]
        }
        if with_vectors:
            length = given.ids.shape[1]  # Longformer pads its input further.
            chosen = [hidden[layer - 1][:, :length] for layer in layers_of(len(hidden))]
            vectors = given.word_means(torch.cat(chosen, dim=2).cpu().float().numpy())
            outputs["vectors"] = vectors.clip(-_LARGEST, _LARGEST)
        return outputs


def _layers(model: Any) -> Any:
    from torch.nn import ModuleList

    stacks = [module for module in model.modules() if isinstance(module, ModuleList)]
    depth = getattr(model.config, "num_hidden_layers", None)
    return max(stacks, key=lambda stack: len(stack) == depth, default=())  # ALBERT repeats one.


@contextmanager
def _recording(layers: Any) -> Iterator[list[Any]]:
    """Yield a list that gets each layer's output.

    `output_hidden_states` would leave hooks behind with which the model cannot be pickled.
    """
    outputs: list[Any] = []

    def record(layer: Any, given: Any, output: Any) -> None:
        outputs.append(output[0] if isinstance(output, tuple | list) else output)

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(record))
        yield outputs


def _keys(pieces: Pieces, output: Output) -> list[int]:
    keys = []
    for start, stop in pairwise(pieces.offsets.tolist()):
        bounds = pieces.bounds[start : stop + 1]
        numbers = np.concatenate([bounds - bounds[0], [-1], pieces.ids[bounds[0] : bounds[-1]]])
        digest = hashlib.blake2b(numbers.astype("<i8").data, digest_size=8, person=output.encode())
        keys.append(int.from_bytes(digest.digest(), signed=True))
    return keys
