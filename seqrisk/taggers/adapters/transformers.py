"""Hugging Face token classifiers. A word's tag is that of its first piece."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from seqrisk._base.arrays import offsets_from, softmax, token_rows
from seqrisk._base.errors import InputError, require
from seqrisk._base.progress import task
from seqrisk._base.types import Floats32, Ints
from seqrisk.corpus.alignment import stretches
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.document import Span
from seqrisk.corpus.schemes import entities, is_entity_tagset
from seqrisk.taggers.adapters import foreign
from seqrisk.taggers.adapters.documents import DocumentModel, TaggedText, first_overlaps
from seqrisk.taggers.adapters.foreign import calling, digest, is_older_fingerprint, torch_parts
from seqrisk.taggers.encoder import devices, pretrained
from seqrisk.taggers.encoder.frozen import Encoder
from seqrisk.taggers.encoder.middle_layers import DEPTHS
from seqrisk.taggers.encoder.own_layers import Output, OwnLayers
from seqrisk.taggers.encoder.pieces import Frame, Pieces
from seqrisk.taggers.encoder.repository import Repository
from seqrisk.taggers.encoder.vector_cache import Halves, RecentVectors, VectorCache
from seqrisk.taggers.linear.chain_model import check_tags
from seqrisk.taggers.protocol import PlainTagging

_ENCODED_AT_ONCE = 8000  # Tokens.
# A tokenizer's settings are stored differently by each version of the library, so it is their
# effect on this text that is hashed. Saved estimators hold the hash, so neither may change.
_PROBE = "Zoë's CAFÉ, ﬁne: 3,141.59 €?!  McKay\tco-op\n東京タワーへ ไทย Ａ１ e\u0301 😀 ``oddly''"
_SETTINGS = ("hidden_act", "layer_norm_eps", "num_attention_heads")
# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han, which put no spaces between words.
_UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u3005-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f"
    "\U00020000-\U000323af]"
)


def open_transformers(name: str) -> "TransformersTagger":
    """Load a folder, a hub name or `NAME@REVISION`."""
    require("torch", "transformers")
    source = Repository.named(name)
    remedy = source.advice or "give the hub name or the folder of a token-classification model"
    with pretrained.quietly(f"transformers cannot load {name!r}", remedy) as library:
        model, report = library.AutoModelForTokenClassification.from_pretrained(
            **source.arguments, output_loading_info=True
        )
        tokenizer = library.AutoTokenizer.from_pretrained(**source.arguments)
        devices.place(model, devices.chosen())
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
    kind = "transformer"

    def __post_init__(self) -> None:
        check_tags(self.tags)
        if self.model.config.model_type == "funnel":
            raise InputError(
                "a funnel model fails on short sentences, and its tags depend on the padding. "
                "Call its pipeline in a function of your own, and give that as spans:MODULE:NAME."
            )
        if self.subwords is None or len(self.subwords) <= len(self.subwords.all_special_ids):
            raise InputError("this model has no tokenizer; save one into the model's folder.")

    @cached_property
    def tags(self) -> tuple[str, ...]:
        return tuple(name for _, name in sorted(self.model.config.id2label.items()))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the weights, in whatever type they are held, and of how text is cut up."""
        with calling("the model's tokenizer failed"):
            known = sorted(self.subwords.get_vocab())
            probes = [_PROBE, " ".join(known[:: -(-len(known) // 500)])]
            pieces = self.subwords(probes, verbose=False)["input_ids"]
        settings = [getattr(self.model.config, name, None) for name in _SETTINGS]
        return digest([self._weights_digest("float32"), repr([pieces, self.frame.room, settings])])

    def has_fingerprint(self, saved: str) -> bool:
        older = map(self._weights_digest, ["float32", "float16", "bfloat16"])
        return saved == self.fingerprint or is_older_fingerprint(saved, older)

    def _weights_digest(self, number_type: str) -> str:
        import torch

        with calling("cannot read the model's weights"):
            vocabulary = repr(sorted(self.subwords.get_vocab().items()))
            weights = torch_parts(self.model, getattr(torch, number_type))
            return digest(chain(self.tags, [vocabulary], weights))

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

    def own_encoder(self) -> Encoder | None:
        return self._encoder

    @cached_property
    def _encoder(self) -> Encoder | None:
        if not self._layers.has_vectors:
            return None
        self._layers.is_encoder = True
        fingerprint = digest([self.fingerprint, repr(DEPTHS)])[:32]
        return OwnEncoder("the tagger's own layers", "own", fingerprint, self)

    @cached_property
    def _layers(self) -> OwnLayers:
        folder = self.answers and self.answers.folder
        cache = VectorCache(self.fingerprint[:32], folder) if folder else RecentVectors()
        return OwnLayers(self.model, self.frame, cache)

    def _tag_sentences(self, batch: Corpus) -> PlainTagging:
        logits = np.concatenate(list(self._layers.read(self.pieces(batch), "logits")), dtype=float)
        return PlainTagging(logits.argmax(axis=1), softmax(logits))

    def _read(self, texts: Sequence[str]) -> Iterator[TaggedText]:
        for bounds, logits in self._read_texts(texts, "logits"):
            best, spans = logits.argmax(axis=1), None
            if is_entity_tagset(self.tags):
                marked = entities(self.tags, best, np.array([0, len(best)])).tolist()
                starts, ends = bounds.T.tolist()
                spans = [Span(starts[a], ends[b - 1], type) for a, b, type in marked]
            yield TaggedText(bounds, best, softmax(logits.astype(float)), spans)

    def vectors(self, batch: Corpus) -> Halves:
        """Return (T, D) each word's vector, from the same input as its tag."""
        is_read = self.reads_in_documents(batch)
        read, rest = np.flatnonzero(is_read), np.flatnonzero(~is_read)
        rows: list[Halves] = []
        if len(read):
            parts = list(stretches(batch.select(read)))
            found = self._read_texts([part.document.text for part in parts], "vectors")
            rows += (v[first_overlaps(b, part)] for part, (b, v) in zip(parts, found, strict=True))
        if len(rest):
            rows += self._layers.read(self.pieces(batch.select(rest)), "vectors")
        order = token_rows(batch.offsets, np.concatenate([read, rest]))
        return np.concatenate(rows)[np.argsort(order)]

    def words_of(self, texts: Sequence[str]) -> list[tuple[Ints, list[list[int]]]]:
        """Return for each text (N, 2) where the tokenizer's words are, and the pieces of each."""
        with calling("the model's tokenizer failed"):
            encoded = self.subwords(
                list(texts), add_special_tokens=False, split_special_tokens=True, verbose=False
            )
        unknown, most = [self.subwords.unk_token_id or 0], self.frame.room // 4
        cut = (
            _words(text, encoded[i]) or [(0, len(text), unknown)] for i, text in enumerate(texts)
        )
        return [(np.array([w[:2] for w in words]), [w[2][:most] for w in words]) for words in cut]

    def _read_texts(self, texts: Sequence[str], output: Output) -> Iterator[tuple[Ints, Any]]:
        """Yield for each text (N, 2) where the tokenizer's words are, and their output."""
        bounds, words = zip(*self.words_of(texts), strict=True)
        pieces = Pieces.of(list(chain(*words)), offsets_from(list(map(len, words))))
        return zip(bounds, self._layers.read(pieces, output), strict=True)


@dataclass(frozen=True, slots=True, eq=False)
class OwnEncoder(Encoder):
    tagger: TransformersTagger

    def encode(self, text: Corpus) -> Halves:
        vectors = []
        with task("Encoding", text.n_tokens) as advance:
            for batch in text.batches(_ENCODED_AT_ONCE):
                vectors.append(self.tagger.vectors(batch))
                advance(batch.n_tokens)
        return np.concatenate(vectors)

    def input_embeddings(self, keep: Callable[[str], bool]) -> tuple[list[str], Floats32]:
        return pretrained.input_embeddings(self.tagger.model, self.tagger.subwords, keep)


def _words(text: str, encoding: Any) -> list[tuple[int, int, list[int]]]:
    """Return the start, end and pieces of each of the tokenizer's own words.

    Punctuation is a word of its own, as for BERT, even where the tokenizer cuts only at spaces.
    So is each piece in a script without spaces, where it would take a whole clause for one word.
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
        around = text[start - 1 : start + 1]
        at_mark = any(unicodedata.category(c)[0] == "P" for c in around)
        is_unspaced = _UNSPACED.search(around) and unicodedata.category(text[start])[0] != "M"
        is_new = word != previous or at_mark or is_unspaced or text[start - 1].isspace()
        if words and (start < words[-1][1] or not is_new):
            words[-1] = words[-1][0], end, words[-1][2]
        else:
            words.append((start, end, []))
        words[-1][2].extend([*held, piece])
        held, previous = [], word
    return words
