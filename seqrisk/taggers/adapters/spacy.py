"""spaCy pipelines: a tagger, morphologizer or entity recogniser, or the pipeline's last word."""

from abc import ABC
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from seqrisk._base.errors import InputError, option, require, warn
from seqrisk._base.interning import intern
from seqrisk._base.types import Floats, Ints
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import bio_tags
from seqrisk.corpus.text import Text
from seqrisk.taggers.adapters.foreign import calling
from seqrisk.taggers.adapters.spacy_pipelines import (
    Pipes,
    all_pipes,
    as_docs,
    entity_finders,
    entity_types,
    is_custom,
    piped,
)
from seqrisk.taggers.adapters.spacy_pipelines import gives_confidences as gives_confidences
from seqrisk.taggers.adapters.spacy_runner import TOKENS_AT_ONCE, DocTags, PipelineRunner
from seqrisk.taggers.protocol import PlainTagging, Span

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
    if entity_types(nlp) or _has_custom(nlp):
        choices.setdefault("ents", _FinalEntities)
    return choices


def _has_custom(nlp: Any) -> bool:
    return any(is_custom(pipe) for _, pipe in all_pipes(nlp))


class SpacyTagger(PipelineRunner, ABC):
    """One of the taggers that a pipeline offers."""

    kind = "spacy pipeline"

    def components(self) -> dict[str, "SpacyTagger"]:
        return {name: kind(self.nlp, name) for name, kind in _choices(self.nlp).items()}

    def for_entities(self) -> "SpacyTagger":
        """Return the pipeline as a tagger that gives `nlp(text).ents`, if it finds entities."""
        choices, types = _choices(self.nlp), entity_types(self.nlp)
        if not types:
            return self
        last, pipe = all_pipes(self.nlp)[-1]
        is_final = choices.get(last) is Recogniser and sorted(pipe.labels) == types
        component = last if is_final else "ents"
        return choices[component](self.nlp, component)

    @property
    def advice(self) -> str:
        """What to say when the labels are of another kind than this component's."""
        others = [name for name in _choices(self.nlp) if name != self.component]
        offer = f"; {option('component')} can also be {', '.join(others)}" if others else ""
        return f"These are the tags of spaCy's {self.component}{offer}."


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
            return _examples(as_docs(self.nlp, text), tags=text.tags())
        labels, morphs = self.nlp.get_pipe(self.component).labels, []
        for part in text.batches(TOKENS_AT_ONCE):
            fits = self._merged[1] == part.tags_in(self.tags)[:, None]
            scores = np.where(fits, self._logits(self._pipes, as_docs(self.nlp, part)), -np.inf)
            morphs += part.split([_features(labels[k]) for k in scores.argmax(axis=1)])
        return _examples(as_docs(self.nlp, text), pos=text.tags(), morphs=morphs)

    def _logits(self, pipes: Pipes, docs: list[Any]) -> Floats:
        *earlier, (_, pipe) = pipes
        scores = pipe.model.predict(piped(earlier, docs))
        return np.concatenate([pipe.model.ops.to_numpy(rows) for rows in scores], dtype=float)

    def _apply(self, pipes: Pipes, docs: list[Any]) -> DocTags:
        from scipy.special import softmax

        logits, table = self._logits(pipes, docs), self._merged[1]
        cuts = np.cumsum(list(map(len, docs)))[:-1]
        # The first version of spaCy's tagging layer gives probabilities, later ones logits.
        normalised = logits.min() >= 0 and np.allclose(logits.sum(axis=1), 1, atol=1e-4)
        shares = (logits if normalised else softmax(logits, axis=1)) @ np.eye(len(self.tags))[table]
        best = np.split(table[logits.argmax(axis=1)], cuts)
        return DocTags(docs, best, np.split(shares, cuts), [None] * len(docs))

    @cached_property
    def _is_morphologizer(self) -> bool:
        return "token.pos" in self.nlp.get_pipe_meta(self.component).assigns

    @cached_property
    def _merged(self) -> tuple[list[str], Ints]:
        pipe = self.nlp.get_pipe(self.component)
        return intern(map(_part_of_speech, pipe.labels) if self._is_morphologizer else pipe.labels)


@dataclass(frozen=True, eq=False)
class _Entities(SpacyTagger):
    _warned_of: set[str] = field(default_factory=set, kw_only=True)  # Types and rulers.

    def read(self, doc: Any) -> list[int]:
        tags = [f"{t.ent_iob_}-{t.ent_type_}" if t.ent_type_ else "O" for t in doc]
        return [self._index.get(tag, 0) for tag in tags]

    def _entities(self, doc: Any) -> dict[Span, None]:
        return {(ent.start, ent.end, ent.label_): None for ent in doc.ents}

    def _left_on(self, docs: list[Any], scored: Sequence[dict[Span, float]] = ()) -> DocTags:
        for type in {ent.label_ for doc in docs for ent in doc.ents} - self._warned_of:
            if f"B-{type}" not in self._index:
                self._warned_of.add(type)
                warn(
                    f"the pipeline finds entities of the type {type}, which are read as O, since "
                    f"the tags of {self.component} lack it; use {option('component', 'ents')}, and "
                    "fit any saved estimator again."
                )
        return super()._left_on(docs, scored)


class Recogniser(_Entities):
    """An entity recogniser. It has no distribution over a token's tags, but scores spans."""

    kind = "spacy ner"

    @cached_property
    def tags(self) -> tuple[str, ...]:
        return bio_tags(self.nlp.get_pipe(self.component).labels)

    def examples(self, text: Corpus) -> list[Any]:
        """Return spaCy's training examples."""
        from spacy.training import iob_to_biluo

        return _examples(as_docs(self.nlp, text), entities=list(map(iob_to_biluo, text.tags())))

    def run(self, batch: Corpus) -> PlainTagging:
        has_texts = batch.documents is not None and all(batch.documents)
        running = dict(self._pipes_for_texts if has_texts else self._pipes)
        for name, pipe in entity_finders(self.nlp):
            if getattr(pipe, "patterns", None) and name not in {*running, *self._warned_of}:
                self._warned_of.add(name)
                warn(
                    f"spaCy's {self.component} is run without the pipeline's {name}, so these are "
                    f"not the entities of nlp(text); for those, use {option('component', 'ents')}."
                )
        return super().run(batch)

    def _apply(self, pipes: Pipes, docs: list[Any]) -> DocTags:
        from seqrisk.taggers.adapters.spacy_moves import recognise

        *earlier, (_, ner) = pipes
        search = _beam_search if ner.cfg["beam_width"] > 1 else recognise
        docs = piped(earlier, docs)
        return self._left_on(docs, search(ner, docs))


class _WholePipeline(SpacyTagger):
    """What all components, rules included, leave on the tokens. There are no probabilities."""

    def _apply(self, pipes: Pipes, docs: list[Any]) -> DocTags:
        return self._left_on(piped(pipes, docs))

    @cached_property
    def _pipes(self) -> Pipes:
        return all_pipes(self.nlp)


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


@dataclass(frozen=True, eq=False)
class _FinalEntities(_WholePipeline, _Entities):
    """A custom component need not declare its types, so these are found by running it."""

    found_types: tuple[str, ...] | None = None

    @cached_property
    def tags(self) -> tuple[str, ...]:
        return bio_tags(sorted({*entity_types(self.nlp), *(self.found_types or ())}))

    def surveyed(self, texts: Iterable[Text]) -> Self:
        if self.found_types is not None or not _has_custom(self.nlp):
            return self
        found = (types for text in texts for types in text.map(self._types_in, "Finding the types"))
        return self.over_tags(bio_tags(sorted(set().union(*found))))

    def over_tags(self, tags: Sequence[str]) -> Self:
        if not _has_custom(self.nlp):
            return self
        tagger = replace(self, found_types=tuple(tag[2:] for tag in tags if tag != "O"))
        return tagger.cached(self.answers.folder) if self.answers else tagger

    def _types_in(self, batch: Corpus) -> set[str]:
        is_read, types = self.reads_in_documents(batch), set[str]()
        for part in batch.select(is_read).batches(TOKENS_AT_ONCE):
            texts = [found.text for found in dict.fromkeys(part.documents or ()) if found]
            types |= self._types_of(map(self.nlp.make_doc, texts))
        for part in batch.select(~is_read).batches(TOKENS_AT_ONCE):
            types |= self._types_of(as_docs(self.nlp, part))
        return types

    def _types_of(self, docs: Iterable[Any]) -> set[str]:
        with calling("the spaCy pipeline failed"):
            return {ent.label_ for doc in piped(self._pipes, list(docs)) for ent in doc.ents}

    @property
    def _declared_tags(self) -> tuple[str, ...]:
        return bio_tags(entity_types(self.nlp))

    @property
    def _deciding(self) -> list[str]:
        return [name for name, _ in entity_finders(self.nlp)]


def _examples(docs: list[Any], **annotations: Sequence[Sequence[str]]) -> list[Any]:
    from spacy.training import Example

    rows = zip(docs, *annotations.values(), strict=True)
    return [Example.from_dict(doc, dict(zip(annotations, row, strict=True))) for doc, *row in rows]


def _beam_search(ner: Any, docs: list[Any]) -> list[dict[Span, float]]:
    """For `beam_ner`, which is trained so that a span's share of the beam is its probability."""
    beams = ner.predict(docs)
    ner.set_annotations(docs, beams)
    return ner.scored_ents(beams)


def _features(label: str) -> str:
    """Return `Number=Sing` for `Number=Sing|POS=NOUN`."""
    return "|".join(part for part in label.split("|") if not part.startswith("POS=")) or "_"


def _part_of_speech(label: str) -> str:
    """Return NOUN for `Number=Sing|POS=NOUN`."""
    features = dict(feature.partition("=")[::2] for feature in label.split("|"))
    return features.get("POS") or _NO_TAG
