"""Hugging Face token classifiers. A word's tag is that of its first piece."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from seqrisk._base.arrays import offsets_from
from seqrisk._base.errors import InputError
from seqrisk._base.types import Floats
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.document import Span
from seqrisk.corpus.schemes import entities, is_entity_tagset
from seqrisk.taggers.adapters import foreign
from seqrisk.taggers.adapters.documents import DocumentModel, Reading
from seqrisk.taggers.adapters.foreign import calling, digest, evaluating, torch_parts
from seqrisk.taggers.encoder import pretrained
from seqrisk.taggers.encoder.pieces import Frame, Pieces, inputs
from seqrisk.taggers.linear.chain_model import check_tags
from seqrisk.taggers.protocol import PlainTagging


def open_transformers(name: str) -> "TransformersTagger":
    """Load a hub name or a folder. Code that comes with the model is never run."""
    remedy = "give the hub name or the folder of a token-classification model"
    with pretrained.quietly(f"transformers cannot load {name!r}", remedy) as library:
        model, report = library.AutoModelForTokenClassification.from_pretrained(
            name, trust_remote_code=False, output_loading_info=True
        )
        tokenizer = library.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        device = pretrained.best_device()
        # Float16 is slow on a CPU.
        model = model.float() if device.type == "cpu" else model.to(device)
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
    def lineage(self) -> Mapping[str, Any]:
        return foreign.lineage_from(getattr(self.model.config, foreign.LINEAGE_KEY, None))

    @property
    def _reads_texts(self) -> bool:
        return self.subwords.is_fast  # The others do not say where a piece is.

    @cached_property
    def frame(self) -> Frame:
        return pretrained.frame_of(self.subwords, self.model.config)

    def pieces(self, batch: Corpus) -> Pieces:
        with calling("the model's tokenizer failed"):
            words = pretrained.word_pieces(self.subwords, batch.vocabulary)
            return Pieces.of_text(batch, [ids[: self.frame.room // 4] for ids in words])

    def _tag_sentences(self, batch: Corpus) -> PlainTagging:
        probabilities = self._probabilities(self.pieces(batch))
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
        words = [ids[: self.frame.room // 4] for found in cut for _, _, ids in found]
        offsets = offsets_from(list(map(len, cut)))
        shares = self._probabilities(Pieces.of(words, offsets))
        for found, rows in zip(cut, np.split(shares, offsets[1:-1]), strict=True):
            best, spans = rows.argmax(axis=1), None
            if is_entity_tagset(self.tags):
                marked = entities(self.tags, best, np.array([0, len(best)])).tolist()
                spans = [Span(found[a][0], found[b - 1][1], type) for a, b, type in marked]
            yield Reading(np.array([word[:2] for word in found]), best, rows, spans)

    def _probabilities(self, pieces: Pieces) -> Floats:
        """Return (words, K)."""
        from scipy.special import softmax

        logits = np.empty((len(pieces.bounds) - 1, len(self.tags)))
        with calling("the transformers model failed"), evaluating(self.model):
            for given in inputs(pieces, self.frame, pretrained.pieces_at_once(self.model)):
                scores = pretrained.forward(self.model, given).logits.flatten(0, 1)
                logits[given.words] = scores.cpu().double().numpy()[given.starts]
        if not np.isfinite(logits).all():
            raise InputError("the transformers model gives NaN or infinity; check its weights.")
        return softmax(logits, axis=1)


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
