"""spaCy pipelines: a tagger, morphologizer or entity recogniser, or the pipeline's last word."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from seqrisk._base.arrays import offsets_from, runs_of
from seqrisk._base.errors import InputError, option, require, warn
from seqrisk._base.interning import intern
from seqrisk._base.types import FilePath, Floats, Ints
from seqrisk.corpus import document
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import bio_tags
from seqrisk.corpus.tokenizer import Tokenizer
from seqrisk.taggers.adapters import foreign
from seqrisk.taggers.adapters.answers import Answers
from seqrisk.taggers.adapters.documents import DocumentModel, Reading
from seqrisk.taggers.adapters.foreign import calling, digest
from seqrisk.taggers.protocol import PlainTagging, Span

_TOKENS_AT_ONCE = 2_000  # Bounds the memory that spaCy's layers and beams take.
_CHARACTERS_AT_ONCE = 5 * _TOKENS_AT_ONCE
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
                choices[name] = Softmax
            elif "doc.ents" in assigns and hasattr(pipe, "beam_parse"):
                choices[name] = Recogniser
    if Softmax in choices.values():
        choices.setdefault("pos", _FinalPos)
    if _entity_types(nlp):
        choices.setdefault("ents", _FinalEntities)
    return choices


class _Output(NamedTuple):
    """A component's work on some Docs, by their own tokens."""

    docs: list[Any]
    best: Sequence[Ints]
    probabilities: Sequence[Floats | None]
    candidates: Sequence[dict[Span, float] | None]


@dataclass(frozen=True, eq=False)
class SpacyTagger(DocumentModel, ABC):
    """A text is read as `nlp` reads it. A sentence without one is a `Doc` with its own words."""

    nlp: Any
    component: str
    kind = "spacy pipeline"

    @property
    @abstractmethod
    def tags(self) -> tuple[str, ...]: ...

    @abstractmethod
    def read(self, doc: Any) -> list[int]:
        """Return the tags that a `Doc`'s tokens carry, as indices into `tags`; -1 for others."""

    @abstractmethod
    def _apply(self, pipes: Sequence[tuple[str, Any]], docs: list[Any]) -> _Output:
        """Run the pipes, of which the component is the last."""

    @property
    def tokenizer(self) -> Tokenizer:
        return self._cut

    def components(self) -> dict[str, "SpacyTagger"]:
        return {name: kind(self.nlp, name) for name, kind in _choices(self.nlp).items()}

    def for_entities(self) -> "SpacyTagger":
        """Return the pipeline as a tagger that gives `nlp(text).ents`, if it finds entities."""
        choices, types = _choices(self.nlp), _entity_types(self.nlp)
        if not types:
            return self
        last, pipe = _all_pipes(self.nlp)[-1]
        is_final = choices.get(last) is Recogniser and sorted(pipe.labels) == types
        component = last if is_final else "ents"
        return choices[component](self.nlp, component)

    def _cut(self, run: str) -> list[str]:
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
        return self._digest(self._pipes)

    @property
    def lineage(self) -> Mapping[str, Any]:
        """A whole pipeline's last word rests on whichever of its components was adapted."""
        entries = self.nlp.meta.get(foreign.LINEAGE_KEY, {})
        return foreign.lineage_from(
            next((entries[n] for n in self._deciding if n in entries), None)
        )

    def cached(self, folder: FilePath | None) -> Self:
        """On a text, the output depends on all components."""
        return replace(self, answers=Answers(self._digest(_all_pipes(self.nlp)), folder))

    def _digest(self, pipes: Sequence[tuple[str, Any]]) -> str:
        with calling("cannot read the spaCy pipeline's weights"):
            vectors = self.nlp.vocab.vectors
            parts = [self.component, *self.tags, vectors.to_bytes(exclude=["strings"])]
            for _, pipe in pipes:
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

    @property
    def _deciding(self) -> list[str]:
        """The components that choose its tags."""
        return [self.component]

    @property
    def _pipes_for_texts(self) -> list[tuple[str, Any]]:
        """All the components before this one run too: a parser's sentences bound the entities."""
        pipes = _all_pipes(self.nlp)
        names = [name for name, _ in pipes]
        return pipes[: names.index(self.component) + 1] if self.component in names else pipes

    def _tag_sentences(self, batch: Corpus) -> PlainTagging:
        outputs = []
        for part in replace(batch, documents=None).batches(_TOKENS_AT_ONCE):
            outputs.append(self._output(self._pipes, _docs(self.nlp, part))._replace(docs=[]))
        best = np.concatenate([tags for output in outputs for tags in output.best])
        if len(best) != batch.n_tokens:
            raise InputError(
                "this spaCy pipeline merges or splits tokens; disable the component that does, "
                f"or choose a trained one with {option('component')}."
            )
        shares: Any = [rows for output in outputs for rows in output.probabilities]
        scored: Any = [found for output in outputs for found in output.candidates]
        spans = (
            None
            if scored[0] is None
            else {
                (offset + start, offset + end, type): min(float(probability), 1.0)
                for offset, sentence in zip(batch.offsets[:-1].tolist(), scored, strict=True)
                for (start, end, type), probability in sentence.items()
            }
        )
        return PlainTagging(best, None if shares[0] is None else np.concatenate(shares), spans)

    def _read(self, texts: Sequence[str]) -> Iterator[Reading]:
        pipes = self._pipes_for_texts
        for run in runs_of(offsets_from(list(map(len, texts))), _CHARACTERS_AT_ONCE):
            with calling("spaCy's tokenizer failed"):
                docs = list(map(self.nlp.make_doc, texts[run]))
            for doc, best, probabilities, scored in zip(*self._output(pipes, docs), strict=True):
                bounds = [(token.idx, token.idx + len(token)) for token in doc]
                candidates = (
                    None
                    if scored is None
                    else sorted(
                        document.Span(
                            bounds[start][0], bounds[end - 1][1], type, float(probability)
                        )
                        for (start, end, type), probability in scored.items()
                    )
                )
                yield Reading(
                    np.array(bounds), best, probabilities, self._entities(doc), candidates
                )

    def _entities(self, doc: Any) -> list[document.Span] | None:
        return None

    def _output(self, pipes: Sequence[tuple[str, Any]], docs: list[Any]) -> _Output:
        with calling(f"spaCy's {self.component} failed"):
            return self._apply(pipes, docs)

    def _left_on(self, docs: list[Any], scored: Sequence[dict[Span, float]] = ()) -> _Output:
        best = [np.array(self.read(doc), dtype=np.int32) for doc in docs]
        return _Output(docs, best, [None] * len(docs), scored or [None] * len(docs))

    @cached_property
    def _index(self) -> dict[str, int]:
        return {tag: i for i, tag in enumerate(self.tags)}


class Softmax(SpacyTagger):
    """A tagger, or a morphologizer, whose labels are summed into their parts of speech."""

    kind = "spacy tagger"

    @property
    def tags(self) -> tuple[str, ...]:
        return tuple(self._merged[0])

    def read(self, doc: Any) -> list[int]:
        if not self._is_morphologizer:
            return [self._index.get(token.tag_, -1) for token in doc]
        return [self._index.get(token.pos_ or _NO_TAG, -1) for token in doc]

    def examples(self, text: Corpus) -> list[Any]:
        """Return spaCy's training examples. A morphologizer picks the features for each tag."""
        if not self._is_morphologizer:
            return _examples(_docs(self.nlp, text), tags=text.tags())
        labels, morphs = self.nlp.get_pipe(self.component).labels, []
        for part in text.batches(_TOKENS_AT_ONCE):
            fits = self._merged[1] == part.tags_in(self.tags)[:, None]
            scores = np.where(fits, self._logits(self._pipes, _docs(self.nlp, part)), -np.inf)
            morphs += part.split([_features(labels[k]) for k in scores.argmax(axis=1)])
        return _examples(_docs(self.nlp, text), pos=text.tags(), morphs=morphs)

    def _logits(self, pipes: Sequence[tuple[str, Any]], docs: list[Any]) -> Floats:
        *earlier, (_, pipe) = pipes
        scores = pipe.model.predict(_piped(earlier, docs))
        return np.concatenate([pipe.model.ops.to_numpy(rows) for rows in scores], dtype=float)

    def _apply(self, pipes: Sequence[tuple[str, Any]], docs: list[Any]) -> _Output:
        from scipy.special import softmax

        logits, table = self._logits(pipes, docs), self._merged[1]
        cuts = np.cumsum(list(map(len, docs)))[:-1]
        # The first version of spaCy's tagging layer gives probabilities, later ones logits.
        normalised = logits.min() >= 0 and np.allclose(logits.sum(axis=1), 1, atol=1e-4)
        shares = (logits if normalised else softmax(logits, axis=1)) @ np.eye(len(self.tags))[table]
        best = np.split(table[logits.argmax(axis=1)], cuts)
        return _Output(docs, best, np.split(shares, cuts), [None] * len(docs))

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

    def _entities(self, doc: Any) -> list[document.Span]:
        return [document.Span(ent.start_char, ent.end_char, ent.label_) for ent in doc.ents]


@dataclass(frozen=True, eq=False)
class Recogniser(_Entities):
    """An entity recogniser. It has no distribution over a token's tags, but scores spans."""

    _warned_of: set[str] = field(default_factory=set, kw_only=True)
    kind = "spacy ner"

    @cached_property
    def tags(self) -> tuple[str, ...]:
        return bio_tags(self.nlp.get_pipe(self.component).labels)

    def examples(self, text: Corpus) -> list[Any]:
        """Return spaCy's training examples."""
        from spacy.training import iob_to_biluo

        return _examples(_docs(self.nlp, text), entities=list(map(iob_to_biluo, text.tags())))

    def run(self, batch: Corpus) -> PlainTagging:
        has_texts = batch.documents is not None and all(batch.documents)
        running = dict(self._pipes_for_texts if has_texts else self._pipes)
        for name, pipe in _entity_finders(self.nlp):
            if getattr(pipe, "patterns", None) and name not in {*running, *self._warned_of}:
                self._warned_of.add(name)
                warn(
                    f"spaCy's {self.component} is run without the pipeline's {name}, so these are "
                    f"not the entities of nlp(text); for those, use {option('component', 'ents')}."
                )
        return super().run(batch)

    def _apply(self, pipes: Sequence[tuple[str, Any]], docs: list[Any]) -> _Output:
        from seqrisk.taggers.adapters.spacy_moves import recognise

        *earlier, (_, ner) = pipes
        search = _beam_search if ner.cfg["beam_width"] > 1 else recognise
        docs = _piped(earlier, docs)
        return self._left_on(docs, search(ner, docs))


class _WholePipeline(SpacyTagger):
    """What all components, rules included, leave on the tokens. There are no probabilities."""

    def _apply(self, pipes: Sequence[tuple[str, Any]], docs: list[Any]) -> _Output:
        return self._left_on(_piped(pipes, docs))

    @cached_property
    def _pipes(self) -> list[tuple[str, Any]]:
        return _all_pipes(self.nlp)


class _FinalPos(_WholePipeline):
    @property
    def tags(self) -> tuple[str, ...]:
        return tuple(_UPOS.split())

    @property
    def _deciding(self) -> list[str]:
        return [name for name, kind in _choices(self.nlp).items() if kind is Softmax]

    def read(self, doc: Any) -> list[int]:
        if not doc.has_annotation("POS"):
            raise InputError(
                f"this spaCy pipeline sets no `pos_`; use {option('component', 'tagger')}."
            )
        return [self._index.get(token.pos_, self._index[_NO_TAG]) for token in doc]


class _FinalEntities(_WholePipeline, _Entities):
    @cached_property
    def tags(self) -> tuple[str, ...]:
        return bio_tags(_entity_types(self.nlp))

    @property
    def _deciding(self) -> list[str]:
        return [name for name, _ in _entity_finders(self.nlp)]


def _all_pipes(nlp: Any) -> list[tuple[str, Any]]:
    return [pair for pair in nlp.pipeline if not gives_confidences(nlp, pair[0])]


def gives_confidences(nlp: Any, name: str) -> bool:
    """Tell whether this is our own component, which changes no tags and would call us back."""
    is_ours = nlp.get_pipe_meta(name).factory == "seqrisk"
    return is_ours and not nlp.get_pipe_config(name).get("model")


def _docs(nlp: Any, text: Corpus) -> list[Any]:
    spaces = np.ones(text.n_tokens, bool) if text.spaces is None else text.spaces
    with calling("spaCy cannot take these words"):
        return [_doc(nlp, *each) for each in zip(text, text.split(spaces.tolist()), strict=True)]


def _examples(docs: list[Any], **annotations: Sequence[Sequence[str]]) -> list[Any]:
    from spacy.training import Example

    rows = zip(docs, *annotations.values(), strict=True)
    return [Example.from_dict(doc, dict(zip(annotations, row, strict=True))) for doc, *row in rows]


def _doc(nlp: Any, words: Sequence[str], spaces: Sequence[bool]) -> Any:
    """Return a `Doc` of these words, with the norms that the tokenizer would have given them.

    The models read norms, and only the tokenizer knows that the "ca" of "can't" stands for "can".
    """
    from spacy.tokens import Doc

    doc = Doc(nlp.vocab, words, spaces)
    norms = {(token.idx, token.orth): token.norm_ for token in nlp.tokenizer(doc.text)}
    for token in doc:
        token.norm_ = norms.get((token.idx, token.orth), token.norm_)
    return doc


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


def _entity_finders(nlp: Any) -> list[tuple[str, Any]]:
    return [
        (name, pipe)
        for name, pipe in nlp.pipeline
        if "doc.ents" in nlp.get_pipe_meta(name).assigns or getattr(pipe, "annotate_ents", False)
    ]


def _entity_types(nlp: Any) -> list[str]:
    finders = _entity_finders(nlp)
    return sorted({label for _, pipe in finders for label in getattr(pipe, "labels", ())})


def _features(label: str) -> str:
    """Return `Number=Sing` for `Number=Sing|POS=NOUN`."""
    return "|".join(part for part in label.split("|") if not part.startswith("POS=")) or "_"


def _part_of_speech(label: str) -> str:
    """Return NOUN for `Number=Sing|POS=NOUN`."""
    features = dict(feature.partition("=")[::2] for feature in label.split("|"))
    return features.get("POS") or _NO_TAG
