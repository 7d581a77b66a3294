"""The keyword options that all the top-level functions share, and what they open."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from seqrisk._base.errors import InputError, warn
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.sources import Source, as_labelled, open_text
from seqrisk.corpus.text import Text
from seqrisk.estimation.external_judges import fitting_best, lacks_features, open_judges
from seqrisk.estimation.feature_check import feature_caveats
from seqrisk.estimation.method import Evidence
from seqrisk.loading import Loading, as_tagger
from seqrisk.taggers.adapters.documents import DocumentModel
from seqrisk.taggers.adapters.function import FunctionTagger, WordFunction
from seqrisk.taggers.adapters.predictions import Predictions
from seqrisk.taggers.adapters.spacy import SpacyTagger, finding_entities
from seqrisk.taggers.linear.crf import CRF, needs_other_columns
from seqrisk.taggers.linear.features import BUILT_IN, FeatureChoice
from seqrisk.taggers.linear.hmm import HMM
from seqrisk.taggers.mapped import mapped
from seqrisk.taggers.protocol import Tagger


class Options(Loading, total=False):
    """With those of `Loading`: `component`, `tags`, `column`, `encoding` and more."""

    features: FeatureChoice  # A CRFsuite model's function from words to items.
    train: Source | None  # Labelled text from the old domain.
    dev: Source | None  # Labelled text that the tagger was not trained on.
    encoder: str | None  # A pretrained encoder for the judge: a hub name, a folder or "auto".
    judges: Sequence[Any] | Mapping[str, Any] | None  # Further models for the panel, or by name.
    states: int | Literal["auto"] | None  # Hidden states for the tensor method, in all.
    seed: int
    tag_map: Mapping[str, str] | None  # Renames tags or entity types, of tagger and labels alike.
    ignore_tags: Iterable[str]
    match: Literal["exact", "overlap"]
    format: str | None  # Of the text's files, where it cannot be told from name and content.
    threads: int
    scheduler: Any  # A Dask client, or its scheduler's address.


@dataclass(frozen=True, eq=False)
class Inputs:
    """Opens a call's model and files, all under the same conventions."""

    model: Any
    options: Options
    prefers_entities: bool = False  # Of a spaCy pipeline, if no component is named.
    remembers: bool = False  # A slow tagger's output, for a caller that asks for it repeatedly.
    _texts: list[Text] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        if unknown := set(self.options) - set(Options.__annotations__):
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        if self.options.get("seed", 0) < 0:
            raise InputError("the seed cannot be negative.")
        if (states := self.options.get("states")) not in (None, "auto") and type(states) is not int:
            raise InputError(f'states is a whole number or "auto", not {states!r}.')

    @cached_property
    def conventions(self) -> Conventions:
        ignored = self.options.get("ignore_tags", ())
        return Conventions(
            dict(self.options.get("tag_map") or {}),
            frozenset([ignored] if isinstance(ignored, str) else ignored),
            self.options.get("match", "exact"),
        )

    @cached_property
    def original(self) -> Tagger:
        """The tagger with its own tags. A function's are those it gives on the texts and dev."""
        return self._surveyed(self.loaded)

    @cached_property
    def tagger(self) -> Tagger:
        return mapped(self.original, self.conventions)

    def text(self, source: Source, *, forks: bool = False, **reading: Any) -> Text:
        chosen = self._given("column", "format", "encoding", "threads", "scheduler")
        text = open_text(source, **chosen | self._tagger_reads | reading)
        self._texts.append(text.for_tags(len(self.loaded.tags), forks=forks))
        return self._texts[-1]

    def labelled(self, source: Source, name: str) -> Corpus:
        """Read labelled text into the tagger's scheme and mapped tags, and check that it fits."""
        corpus = self.conventions.map_corpus(self._read(source), self.original.tags)
        self.check(corpus, name)
        return corpus

    def check(self, mapped_gold: Corpus, name: str = "the labels") -> None:
        """Refuse labels of another tag set, adding what the adapter knows of remedies."""
        try:
            self.conventions.check(self.tagger.tags, mapped_gold, name)
        except InputError as error:
            if isinstance(self.original, SpacyTagger | Predictions):
                raise InputError(f"{error} {self.original.advice}".strip()) from None
            raise

    def evidence(
        self, source: Source, *, check_features: bool = True, forks: bool = False, **reading: Any
    ) -> Evidence:
        """Gather what a method may see: the source's labels are never read.

        A caller that puts `feature_caveats` into its result turns off `check_features`. One that
        runs no other tagger on the text turns on `forks`, which holds if no foreign code will run.
        """
        tagger = self.loaded
        is_ours = isinstance(tagger, HMM) or (
            isinstance(tagger, CRF) and tagger.features in BUILT_IN.values()
        )
        forks = forks and is_ours and not any(self._given("encoder", "judges").values())
        text = self.text(source, forks=forks, **reading)
        for caveat in feature_caveats(self.tagger, text.batches()) if check_features else ():
            warn(caveat.message)
        train, dev = self._given_labels.get("train"), self._given_labels.get("dev")
        return Evidence(
            self.tagger,
            text,
            None if train is None else self.labelled(train, "the training text"),
            None if dev is None else self.labelled(dev, "the dev text"),
            self.conventions,
            self.options.get("encoder"),
            self.options.get("seed", 0),
            states=self.options.get("states"),
            judges=self.judges,
        )

    @cached_property
    def judges(self) -> dict[str, Tagger]:
        """The further members of the panel by name, under the tag map."""

        def seen(judge: Tagger) -> Tagger:
            judge = as_tagger(
                judge, self.options.get("features") if lacks_features(judge) else None
            )
            return mapped(self._surveyed(judge), self.conventions)

        offers = self._offered.items()
        return {name: fitting_best(name, offered, seen, self.tagger) for name, offered in offers}

    @cached_property
    def _offered(self) -> dict[str, list[Tagger]]:
        loading = self._given("prediction_column", "column", "allow_pickle", "encoding", "cache")
        return open_judges(self.options.get("judges") or (), **loading)

    def _surveyed(self, tagger: Tagger) -> Tagger:
        if not isinstance(tagger, FunctionTagger) or (
            tagger.tags and isinstance(tagger, WordFunction)
        ):
            return tagger
        dev = self._given_labels.get("dev")
        return tagger.surveyed([*self._texts, *([] if dev is None else [Text.of(dev)])])

    @cached_property
    def loaded(self) -> Tagger:
        """The tagger as far as it is known before any text is read."""
        loading, model = self._given(*Loading.__annotations__), self.model
        features = self.options.get("features")
        if any(lacks_features(judge) for judge, *_ in self._offered.values()):  # It may be theirs.
            model = as_tagger(model, **loading)
            features = features if lacks_features(model) else None
        tagger = as_tagger(model, features, **loading)
        is_open = "component" not in loading and not isinstance(self.model, SpacyTagger)
        if self.prefers_entities and is_open and isinstance(tagger, SpacyTagger):
            return as_tagger(finding_entities(tagger), **loading)
        if self.remembers and isinstance(tagger, DocumentModel) and tagger.answers is None:
            return tagger.cached(None)
        return tagger

    @cached_property
    def _given_labels(self) -> dict[str, Corpus]:
        """Train and dev as they are written, read once since they may be generators."""
        return {name: self._read(source) for name, source in self._given("train", "dev").items()}

    def _read(self, source: Source) -> Corpus:
        return as_labelled(source, **self._given("column", "encoding") | self._tagger_reads)

    @property
    def _tagger_reads(self) -> dict[str, Any]:
        """What the tagger needs of any file."""
        tokenizer = self.loaded.tokenizer if isinstance(self.loaded, SpacyTagger) else None
        return {"tokenizer": tokenizer, "other_columns": needs_other_columns(self.loaded)}

    def _given(self, *names: str) -> dict[str, Any]:
        return {name: value for name in names if (value := self.options.get(name)) is not None}
