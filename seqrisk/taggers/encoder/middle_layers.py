"""A transformers encoder, of which only the lower three quarters are loaded and run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from seqrisk._base.errors import InputError
from seqrisk._base.types import Floats32
from seqrisk.taggers.adapters.foreign import calling, evaluating
from seqrisk.taggers.encoder import devices, pretrained
from seqrisk.taggers.encoder.pieces import Frame, Input
from seqrisk.taggers.encoder.repository import Repository

# Where it is read, as shares of its depth. The top layers serve the task that it was trained for.
DEPTHS = (0.25, 0.5, 0.75)
_POOLING = {"funnel", "canine", "perceiver"}  # Their middle layers are shorter than the input.


@dataclass(frozen=True, slots=True, eq=False)
class MiddleLayers:
    model: Any
    subwords: Any
    layers: Sequence[int]
    frame: Frame

    @classmethod
    def open(cls, source: Repository, longest: int, device: str) -> "MiddleLayers":
        name, remedy = source.location, source.advice or "name an encoder, or auto"
        with pretrained.quietly(f"transformers cannot load {name!r}", remedy) as library:
            config = library.AutoConfig.from_pretrained(**source.arguments)
            if config.is_encoder_decoder or config.model_type in _POOLING:
                raise InputError(
                    f"{name} is a {config.model_type} model, whose layers do not simply give a "
                    "vector for each word piece; name a BERT-like encoder, or auto."
                )
            layers = layers_of(config.num_hidden_layers)
            config.num_hidden_layers = layers[-1]
            if isinstance(windows := getattr(config, "attention_window", None), list):
                config.attention_window = windows[: layers[-1]]  # Longformer has one a layer.
            model, report = library.AutoModel.from_pretrained(
                **source.arguments, config=config, output_loading_info=True
            )
            subwords = library.AutoTokenizer.from_pretrained(**source.arguments)
            frame = pretrained.frame_of(subwords, config, longest)
            devices.place(model, device, may_round=True)
        if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
            raise InputError(f"the encoder {name} has no weights for {', '.join(missing[:3])}.")
        return cls(model, subwords, layers, frame)

    @property
    def at_once(self) -> int:
        return devices.pieces_at_once(self.model)

    def pieces(self, words: Sequence[str]) -> list[list[int]]:
        with calling("the encoder's tokenizer failed"):
            return pretrained.word_pieces(self.subwords, words)

    def states(self, given: Input) -> Floats32:
        import torch

        with calling("the encoder failed"), evaluating(self.model):
            run = partial(pretrained.forward, self.model, given, output_hidden_states=True)
            hidden = devices.with_room(self.model, run).hidden_states
            return torch.cat([hidden[layer] for layer in self.layers], dim=2).cpu().float().numpy()

    def input_embeddings(self, keep: Callable[[str], bool]) -> tuple[list[str], Floats32]:
        return pretrained.input_embeddings(self.model, self.subwords, keep)


def layers_of(n_layers: int) -> list[int]:
    """Return the layers that are read, counted from 1."""
    return [max(1, round(depth * n_layers)) for depth in DEPTHS]
