"""spaCy pipelines: a tagger, morphologizer or entity recogniser, or the pipeline's last word."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.extras import require
from seqrisk._base.naming import option
from seqrisk._base.types import Ints
from seqrisk.corpus.corpus import Corpus, intern
from seqrisk.taggers.adapters.foreign import Adapter, calling, digest
from seqrisk.taggers.protocol import PlainTagging, Span, Tagging

_TOKENS_AT_ONCE = 2_000  # Bounds the memory that spaCy's layers and beams take.
_UPOS = "ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X SPACE"
_NO_TAG = "X"


def open_spacy(name: str, component: str | None = None) -> "SpacyTagger":
    """Load an installed pipeline or a pipeline's folder."""
    spacy = require("spacy", "spacy")
    remedy = f"give a pipeline's folder, or install it with: python -m spacy download {name}"
    with calling(f"spaCy cannot load {name!r}", remedy):
        nlp = spacy.load(name)
    return from_spacy(nlp, component)


def from_spacy(nlp: Any, component: str | None = None) -> "SpacyTagger":
    """Wrap one component of a pipeline; by default the first that tags."""
    if not hasattr(nlp, "pipeline"):
        raise InputError(f"pass the whole spaCy pipeline, not a {type(nlp).__name__}.")
    choices = _choices(nlp)
    if not choices:
        raise InputError(
            "this spaCy pipeline has no trained tagger, morphologizer or ner; its components "
            f"are: {', '.join(nlp.pipe_names) or 'none'}."
        )
    component = component or next(iter(choices))
    if component not in choices:
        raise InputError(
            f"this spaCy pipeline cannot tag with {component!r}; choose {option('component')} "
            f"from {', '.join(choices)}."
        )
    return choices[component](nlp, component)


def _choices(nlp: Any) -> dict[str, type["SpacyTagger"]]:
    choices: dict[str, type[SpacyTagger]] = {}
    for name, pipe in nlp.pipeline:
        assigns = nlp.get_pipe_meta(name).assigns
        if hasattr(pipe, "model") and getattr(pipe, "labels", None):
            if "token.tag" in assigns or "token.pos" in assigns:
                choices[name] = _Softmax
            elif "doc.ents" in assigns and hasattr(pipe, "beam_parse"):
                choices[name] = _Recogniser
    if _Softmax in choices.values():
        choices.setdefault("pos", _FinalPos)
    if _entity_types(nlp):
        choices.setdefault("ents", _FinalEntities)
    return choices


@dataclass(frozen=True, eq=False)
class SpacyTagger(Adapter, ABC):
    """Each sentence becomes a `Doc` of its own, with the text's words and spacing."""

    nlp: Any
    component: str

    @property
    @abstractmethod
    def tags(self) -> tuple[str, ...]: ...

    @abstractmethod
    def read(self, doc: Any) -> list[int]:
        """Return the tags that a `Doc`'s tokens carry, as indices into `tags`; -1 for others."""

    @abstractmethod
    def run(self, batch: Corpus) -> Tagging: ...

    def tokenizer(self, run: str) -> list[str]:
        """Cut raw text as the pipeline does."""
        with calling("spaCy's tokenizer failed"):
            return [token.text for token in self.nlp.tokenizer(run)]

    @property
    def advice(self) -> str:
        """What to say when the labels are of another kind than this component's."""
        others = [name for name in _choices(self.nlp) if name != self.component]
        offer = f"; {option('component')} can also be {', '.join(others)}" if others else ""
        return f"These are the tags of spaCy's {self.component}{offer}."

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the components that run and of the word vectors; the vocabulary may grow."""
        with calling("cannot read the spaCy pipeline's weights"):
            vectors = self.nlp.vocab.vectors
            parts = [self.component, *self.tags, vectors.to_bytes(exclude=["strings"])]
            for _, pipe in self._pipes:
                if getattr(pipe, "model", None) is not None:
                    parts += _weights(pipe.model)
                parts.append(repr(getattr(pipe, "patterns", "")))
            return digest(parts)

    @cached_property
    def _pipes(self) -> list[tuple[str, Any]]:
        """The component, after the shared encoders that it listens to."""
        return [
            (name, pipe)
            for name, pipe in self.nlp.pipeline
            if name == self.component or self.component in getattr(pipe, "listening_components", ())
        ]

    def _docs(self, batch: Corpus) -> Iterator[list[Any]]:
        from spacy.tokens import Doc

        for part in batch.batches(_TOKENS_AT_ONCE):
            spaces = np.ones(part.n_tokens, bool) if part.spaces is None else part.spaces
            with calling("spaCy cannot take these words"):
                sentences = zip(part, part.split(spaces.tolist()), strict=True)
                docs = [Doc(self.nlp.vocab, words, after) for words, after in sentences]
            yield docs

    @cached_property
    def _index(self) -> dict[str, int]:
        return {tag: i for i, tag in enumerate(self.tags)}


class _Softmax(SpacyTagger):
    """A tagger, or a morphologizer, whose labels are summed into their parts of speech."""

    @property
    def tags(self) -> tuple[str, ...]:
        return tuple(self._merged[0])

    def read(self, doc: Any) -> list[int]:
        if not self._is_morphologizer:
            return [self._index.get(token.tag_, -1) for token in doc]
        return [self._index.get(token.pos_ or _NO_TAG, -1) for token in doc]

    def run(self, batch: Corpus) -> Tagging:
        from scipy.special import softmax

        *encoders, (_, pipe) = self._pipes
        table, best, probabilities = self._merged[1], [], []
        for docs in self._docs(batch):
            with calling(f"spaCy's {self.component} failed"):
                scores = pipe.model.predict(_piped(encoders, docs))
                logits = np.concatenate([pipe.model.ops.to_numpy(s) for s in scores], dtype=float)
            best.append(table[logits.argmax(axis=1)])
            # The first version of spaCy's tagging layer gives probabilities, later ones logits.
            normalised = logits.min() >= 0 and np.allclose(logits.sum(axis=1), 1, atol=1e-4)
            shares = logits if normalised else softmax(logits, axis=1)
            probabilities.append(shares @ np.eye(len(self.tags))[table])
        return PlainTagging(np.concatenate(best), np.concatenate(probabilities))

    @cached_property
    def _is_morphologizer(self) -> bool:
        return "token.pos" in self.nlp.get_pipe_meta(self.component).assigns

    @cached_property
    def _merged(self) -> tuple[list[str], Ints]:
        pipe = self.nlp.get_pipe(self.component)
        return intern(map(_part_of_speech, pipe.labels) if self._is_morphologizer else pipe.labels)


class _Entities(SpacyTagger):
    def read(self, doc: Any) -> list[int]:
        tags = [f"{t.ent_iob_}-{t.ent_type_}" if t.ent_type_ else "O" for t in doc]
        return [self._index.get(tag, 0) for tag in tags]


class _Recogniser(_Entities):
    """An entity recogniser. It has no distribution over a token's tags, but scores spans."""

    @cached_property
    def tags(self) -> tuple[str, ...]:
        return _bio(self.nlp.get_pipe(self.component).labels)

    def run(self, batch: Corpus) -> Tagging:
        from seqrisk.taggers.adapters.spacy_moves import recognise

        *encoders, (_, ner) = self._pipes
        search = _beam_search if ner.cfg["beam_width"] > 1 else recognise
        best, scored = [], []
        for docs in self._docs(batch):
            with calling(f"spaCy's {self.component} failed"):
                scored += search(ner, _piped(encoders, docs))
            best += [tag for doc in docs for tag in self.read(doc)]
        spans = {
            (offset + start, offset + end, type): min(float(probability), 1.0)
            for offset, sentence in zip(batch.offsets[:-1].tolist(), scored, strict=True)
            for (start, end, type), probability in sentence.items()
        }
        return PlainTagging(np.array(best, dtype=np.int32), spans=spans)


class _WholePipeline(SpacyTagger):
    """What all components, rules included, leave on the tokens. There are no probabilities."""

    def run(self, batch: Corpus) -> Tagging:
        best = []
        for docs in self._docs(batch):
            with calling(f"spaCy's {self.component} failed"):
                best += [tag for doc in _piped(self._pipes, docs) for tag in self.read(doc)]
        if len(best) != batch.n_tokens:
            raise InputError(
                "this spaCy pipeline merges or splits tokens; disable the component that does, "
                f"or choose a trained one with {option('component')}."
            )
        return PlainTagging(np.array(best, dtype=np.int32))

    @cached_property
    def _pipes(self) -> list[tuple[str, Any]]:
        # Our own component changes no tags, and would call us back.
        factory = {name: self.nlp.get_pipe_meta(name).factory for name in self.nlp.pipe_names}
        return [(name, pipe) for name, pipe in self.nlp.pipeline if factory[name] != "seqrisk"]


class _FinalPos(_WholePipeline):
    @property
    def tags(self) -> tuple[str, ...]:
        return tuple(_UPOS.split())

    def read(self, doc: Any) -> list[int]:
        if not doc.has_annotation("POS"):
            raise InputError(
                f"this spaCy pipeline sets no `pos_`; use {option('component', 'tagger')}."
            )
        return [self._index.get(token.pos_, self._index[_NO_TAG]) for token in doc]


class _FinalEntities(_WholePipeline, _Entities):
    @cached_property
    def tags(self) -> tuple[str, ...]:
        return _bio(_entity_types(self.nlp))


def _piped(pipes: Sequence[tuple[str, Any]], docs: list[Any]) -> list[Any]:
    for _, pipe in pipes:
        docs = list(pipe.pipe(docs) if hasattr(pipe, "pipe") else map(pipe, docs))
    return docs


def _beam_search(ner: Any, docs: list[Any]) -> list[dict[Span, float]]:
    """For `beam_ner`, which is trained so that a span's share of the beam is its probability."""
    beams = ner.predict(docs)
    ner.set_annotations(docs, beams)
    return ner.scored_ents(beams)


def _weights(model: Any) -> Iterator[Any]:
    for layer in model.walk():
        for name in filter(layer.has_param, layer.param_names):
            yield np.ascontiguousarray(layer.ops.to_numpy(layer.get_param(name)))
        yield from (shim.to_bytes() for shim in layer.shims)


def _entity_types(nlp: Any) -> list[str]:
    finders = [
        pipe
        for name, pipe in nlp.pipeline
        if "doc.ents" in nlp.get_pipe_meta(name).assigns or getattr(pipe, "annotate_ents", False)
    ]
    return sorted({label for pipe in finders for label in getattr(pipe, "labels", ())})


def _bio(types: Sequence[str]) -> tuple[str, ...]:
    return ("O", *(f"{prefix}-{type}" for type in types for prefix in "BI"))


def _part_of_speech(label: str) -> str:
    """Return NOUN for `Number=Sing|POS=NOUN`."""
    features = dict(feature.partition("=")[::2] for feature in label.split("|"))
    return features.get("POS") or _NO_TAG
