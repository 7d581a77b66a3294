"""A transformers encoder, of which only the lower three quarters are loaded and run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from seqrisk._base.errors import InputError
from seqrisk._base.types import Floats32
from seqrisk.taggers.adapters.foreign import calling, evaluating
from seqrisk.taggers.encoder import pretrained
from seqrisk.taggers.encoder.pieces import Frame, Input

# Where it is read, as shares of its depth. The top layers serve the task that it was trained for.
DEPTHS = (0.25, 0.5, 0.75)


@dataclass(frozen=True, slots=True, eq=False)
class MiddleLayers:
    model: Any
    subwords: Any
    layers: Sequence[int]
    frame: Frame
    at_once: int

    @classmethod
    def open(cls, name: str, longest: int) -> "MiddleLayers":
        """Load a hub name or a folder. Code that comes with the model is never run."""
        failure = f"transformers cannot load {name!r}"
        with pretrained.quietly(failure, "name an encoder, or auto") as library:
            config = library.AutoConfig.from_pretrained(name, trust_remote_code=False)
            if config.is_encoder_decoder:
                raise InputError(f"{name} is not a BERT-like encoder; name one that is, or auto.")
            layers = layers_of(config.num_hidden_layers)
            config.num_hidden_layers = layers[-1]
            model, report = library.AutoModel.from_pretrained(
                name, config=config, trust_remote_code=False, output_loading_info=True
            )
            subwords = library.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            frame, device = pretrained.frame_of(subwords, config, longest), pretrained.best_device()
            model = model.to(device, _number_type(device))
        if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
            raise InputError(f"the encoder {name} has no weights for {', '.join(missing[:3])}.")
        return cls(model, subwords, layers, frame, pretrained.pieces_at_once(model))

    def pieces(self, words: Sequence[str]) -> list[list[int]]:
        with calling("the encoder's tokenizer failed"):
            return pretrained.word_pieces(self.subwords, words)

    def states(self, given: Input) -> Floats32:
        import torch

        with calling("the encoder failed"), evaluating(self.model):
            hidden = pretrained.forward(self.model, given, output_hidden_states=True).hidden_states
            return torch.cat([hidden[layer] for layer in self.layers], dim=2).cpu().float().numpy()


def layers_of(n_layers: int) -> list[int]:
    """Return the layers that are read, counted from 1."""
    return [max(1, round(depth * n_layers)) for depth in DEPTHS]


def _number_type(device: Any) -> Any:
    """Return bfloat16 where the processor computes in it, which is about four times as fast."""
    import torch

    if device.type == "cuda":
        is_native = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        is_native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if is_native else torch.float32
