"""Hugging Face token classifiers. A word's tag is that of its first piece."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.extras import require
from seqrisk._base.ragged import offsets_from, token_rows
from seqrisk._base.types import Floats, Ints
from seqrisk.corpus.corpus import Corpus
from seqrisk.taggers.adapters.foreign import Adapter, calling, digest, evaluating, torch_parts
from seqrisk.taggers.linear.chain_model import check_tags
from seqrisk.taggers.protocol import PlainTagging

_LONGEST_INPUT = 512  # Pieces. Attention is quadratic, and taggers are trained on short inputs.
_PIECES_AT_ONCE = 768


def open_transformers(name: str) -> "TransformersTagger":
    """Load a hub name or a folder. Code that comes with the model is never run."""
    require("torch", "transformers")
    library = require("transformers", "transformers")
    remedy = "give the hub name or the folder of a token-classification model"
    with calling(f"transformers cannot load {name!r}", remedy), _quiet(library.logging):
        model, report = library.AutoModelForTokenClassification.from_pretrained(
            name, trust_remote_code=False, output_loading_info=True
        )
        tokenizer = library.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    if missing := sorted(report["missing_keys"]):
        raise InputError(
            f"{name} has no weights for {', '.join(missing[:3])}, so its tags would be random; "
            "use a model that was fine-tuned for token classification."
        )
    return TransformersTagger(model, tokenizer)


def from_pipeline(pipeline: Any) -> "TransformersTagger":
    """Wrap the model and tokenizer of `transformers.pipeline("token-classification")`."""
    if not any(kind.__name__ == "TokenClassificationPipeline" for kind in type(pipeline).__mro__):
        raise InputError(
            'pass transformers.pipeline("token-classification", model=..., tokenizer=...), or '
            "hf:NAME."
        )
    return TransformersTagger(pipeline.model, pipeline.tokenizer)


@dataclass(frozen=True, slots=True)
class Window:
    """The model reads words `start:stop` of the batch, and its tags for `first:last` are kept."""

    start: int
    stop: int
    first: int
    last: int


def windows(bounds: Ints, start: int, stop: int, room: int) -> Iterator[Window]:
    """Cover the sentence `start:stop` with windows of at most `room` pieces.

    Word w is pieces `bounds[w]:bounds[w + 1]`, at most a quarter of `room`. Each word is kept from
    exactly one window, with about an eighth of a window or more as context on either side.
    """
    first, margin = start, room // 8
    while first < stop:
        left = max(start, int(np.searchsorted(bounds, bounds[first] - margin)))
        right = min(stop, int(np.searchsorted(bounds, bounds[left] + room, "right")) - 1)
        last = right if right == stop else int(np.searchsorted(bounds, bounds[right] - margin))
        yield Window(left, right, first, last)
        first = last


@dataclass(frozen=True, eq=False)
class TransformersTagger(Adapter):
    """Runs on whichever device holds the model."""

    model: Any
    subwords: Any  # The model's tokenizer.

    def __post_init__(self) -> None:
        check_tags(self.tags)
        if self.subwords is None or len(self.subwords) <= len(self.subwords.all_special_ids):
            raise InputError("this model has no tokenizer; save one into the model's folder.")

    @cached_property
    def tags(self) -> tuple[str, ...]:
        return tuple(name for _, name in sorted(self.model.config.id2label.items()))

    @cached_property
    def fingerprint(self) -> str:
        with calling("cannot read the model's weights"):
            vocabulary = repr(sorted(self.subwords.get_vocab().items()))
            return digest(chain(self.tags, [vocabulary], torch_parts(self.model)))

    def run(self, batch: Corpus) -> PlainTagging:
        from scipy.special import softmax

        logits = np.empty((batch.n_tokens, len(self.tags)))
        with calling("the transformers model failed"), evaluating(self.model):
            pieces, bounds = self._pieces(batch)
            sentences = zip(batch.offsets[:-1].tolist(), batch.offsets[1:].tolist(), strict=True)
            cover = [
                w for start, stop in sentences for w in windows(bounds, start, stop, self._room)
            ]
            for group in _grouped(cover, [bounds[w.stop] - bounds[w.start] for w in cover]):
                scores = self._scores([pieces[bounds[w.start] : bounds[w.stop]] for w in group])
                for w, rows in zip(group, scores, strict=True):
                    logits[w.first : w.last] = rows[bounds[w.first : w.last] - bounds[w.start]]
        if not np.isfinite(logits).all():
            raise InputError("the transformers model gives NaN or infinity; check its weights.")
        return PlainTagging(logits.argmax(axis=1), softmax(logits, axis=1))

    def _pieces(self, batch: Corpus) -> tuple[Ints, Ints]:
        """Return all pieces, and (T + 1,) where each word's begin. Every word has at least one."""
        # The space makes byte-level tokenizers, such as RoBERTa's, mark the start of a word.
        encoded = self.subwords(
            [f" {word}" for word in batch.vocabulary],
            add_special_tokens=False,
            split_special_tokens=True,
            verbose=False,
        )
        unknown = [self.subwords.unk_token_id or 0]  # For a word such as a zero-width space.
        words = [ids[: self._room // 4] or unknown for ids in encoded["input_ids"]]
        bounds = offsets_from([len(ids) for ids in words])
        pieces = np.concatenate(words)[token_rows(bounds, batch.word_ids)]
        return pieces, offsets_from(np.diff(bounds)[batch.word_ids])

    def _scores(self, inputs: Sequence[Ints]) -> Floats:
        """Return (inputs, pieces, K) logits, starting at each input's first piece of text."""
        import torch

        before, after = self._frame
        rows = [[*before, *pieces.tolist(), *after] for pieces in inputs]
        width, pad = max(map(len, rows)), self.subwords.pad_token_id or 0
        ids = [row + [pad] * (width - len(row)) for row in rows]
        mask = [[1] * len(row) + [0] * (width - len(row)) for row in rows]
        output = self.model(
            input_ids=torch.tensor(ids, device=self.model.device),
            attention_mask=torch.tensor(mask, device=self.model.device),
        )
        return output.logits[:, len(before) :].cpu().double().numpy()

    @cached_property
    def _frame(self) -> tuple[list[int], list[int]]:
        """The special pieces, such as [CLS] and [SEP], before and after a text."""
        probe = self.subwords("a", return_special_tokens_mask=True)
        text = np.flatnonzero(np.equal(probe["special_tokens_mask"], 0))
        return probe["input_ids"][: text[0]], probe["input_ids"][text[-1] + 1 :]

    @cached_property
    def _room(self) -> int:
        """How many pieces of text fit into one input."""
        positions = getattr(self.model.config, "max_position_embeddings", None) or _LONGEST_INPUT
        stated = self.subwords.model_max_length
        limit = stated if stated <= positions else positions - 2  # RoBERTa reserves two.
        return min(limit, _LONGEST_INPUT) - sum(map(len, self._frame))


def _grouped(cover: Sequence[Window], sizes: Sequence[int]) -> Iterator[list[Window]]:
    """Put windows of like size together, so that little time goes to padding."""
    group: list[Window] = []
    for i in np.argsort(sizes, kind="stable").tolist():
        if group and (len(group) + 1) * sizes[i] > _PIECES_AT_ONCE:
            yield group
            group = []
        group.append(cover[i])
    yield group


@contextmanager
def _quiet(logging: Any) -> Iterator[None]:
    """Hold back the table of unused weights that checkpoints print, and keep bars out of logs."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    if not sys.stderr.isatty():
        logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
