"""Hugging Face token classifiers. A word's tag is that of its first piece."""

import sys
import unicodedata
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
from seqrisk.corpus.document import Span
from seqrisk.corpus.schemes import entities, is_entity_tagset
from seqrisk.taggers.adapters.documents import DocumentModel, Reading
from seqrisk.taggers.adapters.foreign import calling, digest, evaluating, torch_parts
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
class TransformersTagger(DocumentModel):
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

    @property
    def _reads_texts(self) -> bool:
        return self.subwords.is_fast  # The others do not say where a piece is.

    def _tag_sentences(self, batch: Corpus) -> PlainTagging:
        with calling("the model's tokenizer failed"):
            pieces, bounds = self._pieces(batch)
        probabilities = self._probabilities(pieces, bounds, batch.offsets)
        return PlainTagging(probabilities.argmax(axis=1), probabilities)

    def _read(self, texts: Sequence[str]) -> Iterator[Reading]:
        with calling("the model's tokenizer failed"):
            encoded = self.subwords(
                list(texts), add_special_tokens=False, split_special_tokens=True, verbose=False
            )
        unknown = [self.subwords.unk_token_id or 0]
        cut = [
            _words(text, encoded[i]) or [(0, len(text), unknown)] for i, text in enumerate(texts)
        ]
        words = [ids[: self._room // 4] for found in cut for _, _, ids in found]
        offsets = offsets_from(list(map(len, cut)))
        shares = self._probabilities(
            np.concatenate(words), offsets_from(list(map(len, words))), offsets
        )
        for found, rows in zip(cut, np.split(shares, offsets[1:-1]), strict=True):
            best, spans = rows.argmax(axis=1), None
            if is_entity_tagset(self.tags):
                marked = entities(self.tags, best, np.array([0, len(best)])).tolist()
                spans = [Span(found[a][0], found[b - 1][1], type) for a, b, type in marked]
            yield Reading(np.array([word[:2] for word in found]), best, rows, spans)

    def _probabilities(self, pieces: Ints, bounds: Ints, offsets: Ints) -> Floats:
        """Return (words, K), where word w is `pieces[bounds[w]:bounds[w + 1]]`."""
        from scipy.special import softmax

        logits = np.empty((len(bounds) - 1, len(self.tags)))
        with calling("the transformers model failed"), evaluating(self.model):
            inputs = zip(offsets[:-1].tolist(), offsets[1:].tolist(), strict=True)
            cover = [w for start, stop in inputs for w in windows(bounds, start, stop, self._room)]
            for group in _grouped(cover, [bounds[w.stop] - bounds[w.start] for w in cover]):
                scores = self._scores([pieces[bounds[w.start] : bounds[w.stop]] for w in group])
                for w, rows in zip(group, scores, strict=True):
                    logits[w.first : w.last] = rows[bounds[w.first : w.last] - bounds[w.start]]
        if not np.isfinite(logits).all():
            raise InputError("the transformers model gives NaN or infinity; check its weights.")
        return softmax(logits, axis=1)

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


def _words(text: str, encoding: Any) -> list[tuple[int, int, list[int]]]:
    """Return the start, end and pieces of each of the tokenizer's own words.

    Punctuation is a word of its own, as for BERT, even where the tokenizer cuts only at spaces.
    """
    words: list[tuple[int, int, list[int]]] = []
    held: list[int] = []  # Pieces of white space, which belong to the next word.
    previous = None
    for piece, word, (start, end) in zip(
        encoding.ids, encoding.word_ids, encoding.offsets, strict=True
    ):
        start = end - len(text[start:end].lstrip())
        if start == end:
            held.append(piece)
            continue
        at_mark = any(unicodedata.category(c)[0] == "P" for c in text[start - 1 : start + 1])
        is_new = word != previous or at_mark or text[start - 1].isspace()
        if words and (start < words[-1][1] or not is_new):
            words[-1] = words[-1][0], end, words[-1][2]
        else:
            words.append((start, end, []))
        words[-1][2].extend([*held, piece])
        held, previous = [], word
    return words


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
