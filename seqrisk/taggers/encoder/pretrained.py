"""What the encoder and the `hf:` adapter share of transformers: loading, inputs and tokenizers."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from seqrisk._base.errors import require
from seqrisk._base.types import Floats32
from seqrisk.taggers.adapters.foreign import calling
from seqrisk.taggers.encoder.pieces import Frame, Input, piece_texts

_LONGEST_INPUT = 512  # Pieces. Attention is quadratic, and taggers are trained on short inputs.


@contextmanager
def quietly(failure: str, remedy: str = "") -> Iterator[Any]:
    """Yield the library. Tables of unused weights are held back, and bars kept out of logs."""
    require("torch", "transformers")
    library = require("transformers", "transformers")
    logging = library.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    if not sys.stderr.isatty():
        logging.disable_progress_bar()
    try:
        with calling(failure, remedy):
            yield library
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def forward(model: Any, given: Input, **how: Any) -> Any:
    import torch

    ids, mask = (torch.from_numpy(array).to(model.device) for array in (given.ids, given.mask))
    return model(input_ids=ids, attention_mask=mask, **how)


def frame_of(subwords: Any, config: Any, longest: int = _LONGEST_INPUT) -> Frame:
    probe = subwords("a", return_special_tokens_mask=True)
    text = np.flatnonzero(np.equal(probe["special_tokens_mask"], 0))
    before, after = probe["input_ids"][: text[0]], probe["input_ids"][text[-1] + 1 :]
    positions = getattr(config, "max_position_embeddings", None) or longest
    positions = positions if positions > 0 else longest  # XLNet says -1 for no limit.
    stated = subwords.model_max_length
    limit = stated if stated <= positions else positions - 2  # RoBERTa reserves two.
    room = min(limit, longest) - len(before) - len(after)
    return Frame(before, after, subwords.pad_token_id or 0, room)


def word_pieces(subwords: Any, words: Sequence[str]) -> list[list[int]]:
    """Return each word's pieces. One such as a zero-width space gets the unknown piece."""
    # The space makes byte-level tokenizers, such as RoBERTa's, mark the start of a word.
    encoded = subwords(
        [f" {word}" for word in words],
        add_special_tokens=False,
        split_special_tokens=True,
        verbose=False,
    )
    return [ids or [subwords.unk_token_id or 0] for ids in encoded["input_ids"]]


def input_embeddings(
    model: Any, subwords: Any, keep: Callable[[str], bool]
) -> tuple[list[str], Floats32]:
    with calling("the encoder's input embeddings cannot be read"):
        weights, [[first, *_]] = model.get_input_embeddings().weight, word_pieces(subwords, ["a"])
        how = {"skip_special_tokens": True, "clean_up_tokenization_spaces": False}
        size = min(len(subwords), len(weights))
        found = piece_texts(partial(subwords.batch_decode, **how), size, first, keep)
        return list(found), weights.detach()[list(found.values())].cpu().float().numpy()
