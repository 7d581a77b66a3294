"""The keyword options that all the top-level functions share, and what they open."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypedDict

from seqrisk._base.errors import InputError
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.sources import Source, as_labelled, open_text
from seqrisk.corpus.text import Text
from seqrisk.estimation.method import Evidence
from seqrisk.taggers.features import FeatureChoice
from seqrisk.taggers.load import as_tagger
from seqrisk.taggers.mapped import mapped
from seqrisk.taggers.protocol import Tagger


class Options(TypedDict, total=False):
    features: FeatureChoice  # A CRFsuite model's function from words to items.
    train: Source | None  # Labelled text from the old domain.
    dev: Source | None  # Labelled text that the tagger was not trained on.
    encoder: str | None  # A pretrained encoder for the judge: a hub name or a folder.
    seed: int
    tag_map: Mapping[str, str] | None  # Renames tags or entity types, of tagger and labels alike.
    ignore_tags: Iterable[str]
    match: Literal["exact", "overlap"]
    column: str | None  # Where labelled files hold their tags.
    format: str | None  # Of the text's files, where it cannot be told from name and content.
    encoding: str | None
    threads: int
    scheduler: Any  # A Dask client, or its scheduler's address.


@dataclass(frozen=True, eq=False)
class Inputs:
    """Opens a call's model and files, all under the same conventions."""

    model: Any
    options: Options

    def __post_init__(self) -> None:
        if unknown := set(self.options) - set(Options.__annotations__):
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        if self.options.get("seed", 0) < 0:
            raise InputError("the seed cannot be negative.")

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
        """The tagger with its own tags."""
        return as_tagger(self.model, self.options.get("features"))

    @cached_property
    def tagger(self) -> Tagger:
        return mapped(self.original, self.conventions)

    def text(self, source: Source, **how: Any) -> Text:
        chosen = self._given("column", "format", "encoding", "threads", "scheduler")
        return open_text(source, **chosen, **how)

    def labelled(self, source: Source, name: str) -> Corpus:
        corpus = as_labelled(source, **self._given("column", "encoding"))
        corpus = self.conventions.map_corpus(corpus, self.original.tags)
        self.conventions.check(self.tagger.tags, corpus, name)
        return corpus

    def evidence(self, source: Source, **how: Any) -> Evidence:
        """Gather what a method may see: the source's labels are never read."""
        tagger, train, dev = self.tagger, self.options.get("train"), self.options.get("dev")
        return Evidence(
            tagger,
            self.text(source, **how),
            None if train is None else self.labelled(train, "the training text"),
            None if dev is None else self.labelled(dev, "the dev text"),
            self.conventions,
            self.options.get("encoder"),
            self.options.get("seed", 0),
        )

    def _given(self, *names: str) -> dict[str, Any]:
        return {name: value for name in names if (value := self.options.get(name)) is not None}
