"""A `torchcrf.CRF` layer on top of the user's own network."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from threading import get_ident
from typing import Any

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.types import Floats
from seqrisk.chain import Chain
from seqrisk.corpus.checks import excerpt
from seqrisk.corpus.corpus import Corpus
from seqrisk.taggers.adapters.fingerprint import Fingerprint
from seqrisk.taggers.adapters.foreign import calling, digest, evaluating
from seqrisk.taggers.protocol import ChainTagging, Tagger

_CONTRACT = "features= must take one sentence's words and return its (words, tags) emissions"


def from_pytorch_crf(
    layer: Any, tags: Sequence[str] | None, emissions: Callable[[list[str]], Any] | None
) -> "PytorchCRF":
    """Copy the layer's transitions. `emissions` runs the network beneath it."""
    if emissions is None:
        raise InputError(f"a pytorch-crf layer holds only transitions; {_CONTRACT}.")
    if tags is None or len(tags) != layer.num_tags:
        raise InputError(f"name the layer's {layer.num_tags} tags, in order, with tags=[...].")
    tables = layer.transitions, layer.start_transitions, layer.end_transitions
    transition, start, end = map(_as_array, tables)
    return PytorchCRF(tuple(tags), emissions, transition, start, end, Fingerprint(emissions))


@dataclass(frozen=True, slots=True, eq=False)
class PytorchCRF(Tagger):
    tags: tuple[str, ...]
    emissions: Callable[[list[str]], Any]
    transition: Floats
    start: Floats
    end: Floats
    state: Fingerprint  # Of `emissions`.

    @property
    def fingerprint(self) -> str:
        return self._digest(self.state.value)

    def has_fingerprint(self, saved: str) -> bool:
        return self.state.matches(saved, self._digest)

    def _digest(self, of_emissions: str) -> str:
        return digest([*self.tags, self.transition, self.start, self.end, of_emissions])

    def run(self, batch: Corpus) -> ChainTagging:
        unary = np.concatenate([self._unary(words) for words in batch])
        return ChainTagging(Chain(unary, self.transition, batch.offsets, self.start, self.end))

    def _unary(self, words: list[str]) -> Floats:
        import torch

        with calling(f"the network failed on {excerpt(words)}", _CONTRACT), _without_dropout():
            scores = _as_array(torch.as_tensor(self.emissions(words)))
        n, k = len(words), len(self.tags)
        if scores.shape not in ((n, k), (n, 1, k), (1, n, k)):  # A batch of one is welcome.
            raise InputError(
                f"the emissions for {excerpt(words)} have shape {scores.shape}, not {(n, k)}; "
                f"{_CONTRACT}."
            )
        return scores.reshape(n, k)


@contextmanager
def _without_dropout() -> Iterator[None]:
    """Evaluate whichever networks this thread calls, since a function may reach any."""
    import torch

    thread = get_ident()

    def before_call(module: Any, inputs: Any) -> None:
        if module.training and get_ident() == thread:
            stack.enter_context(evaluating(module))

    with torch.no_grad(), ExitStack() as stack:
        stack.enter_context(torch.nn.modules.module.register_module_forward_pre_hook(before_call))
        yield


def _as_array(tensor: Any) -> Floats:
    return tensor.detach().cpu().double().numpy().copy()
