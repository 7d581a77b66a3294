"""Open a call's model, text and labels, all under the same conventions."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from seqrisk._base.errors import InputError, option, warn
from seqrisk.api.executor import executor_for
from seqrisk.corpus.conventions import Conventions, Match
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import is_entity_tagset, roles
from seqrisk.corpus.text import Text
from seqrisk.estimation.method import Evidence
from seqrisk.io.sources import FileOptions, Source, as_labelled, open_text
from seqrisk.taggers.encoder import devices
from seqrisk.taggers.linear.features import FeatureChoice
from seqrisk.taggers.loading import Loading, as_tagger
from seqrisk.taggers.mapped import mapped, unmapped
from seqrisk.taggers.protocol import Tagger

_OF_THE_TAGGER = {"component", "tags", "vocabulary"}  # These options are not for its judges.
_LEAST_SHARED = 0.25  # Penn and Universal tags have less in common.


class Options(Loading, total=False):
    """The keywords that all the top-level functions share, with those of `Loading`."""

    features: FeatureChoice  # A CRFsuite model's function from words to items.
    train: Source | None  # Labelled text from the old domain.
    dev: Source | None  # Labelled text that the tagger was not trained on.
    encoder: str | None  # For the judge: a hub name, a folder, "auto" or "none".
    judges: Sequence[Any] | Mapping[str, Any] | None  # Further models for the panel, or by name.
    states: int | Literal["auto"] | None  # Hidden states for the tensor method, in all.
    seed: int
    tag_map: Mapping[str, str] | None  # Renames tags or entity types, of tagger and labels alike.
    ignore_tags: Iterable[str]
    match: Match
    format: str | None  # Of the text's files, where it cannot be told from name and content.
    threads: int
    scheduler: Any  # A Dask client, or its scheduler's address.


class Models(NamedTuple):
    """A call's models, as far as they are known before any text is read."""

    tagger: Tagger
    judges: Mapping[str, Sequence[Tagger]]  # By name, the taggers that each offers.


def open_models(
    model: Any, options: Options, *, for_entities: bool = False, remember: bool = False
) -> Models:
    """Check the options, and open the tagger and any further judges.

    Args:
        for_entities: take a pipeline's entities, unless a component is named.
        remember: keep a slow tagger's output, for a caller that asks for it repeatedly.
    """
    _check(options)
    devices.choose(options.get("device") or "auto")
    judges, features = _open_judges(options), options.get("features")
    loading = given(options, *Loading.__annotations__)
    opened = model
    if any(judge.lacks_features for judge, *_ in judges.values()):  # The features may be theirs.
        opened = as_tagger(model, **loading)
        features = features if opened.lacks_features else None
    tagger = as_tagger(opened, features, **loading)
    if for_entities and "component" not in loading and not isinstance(model, Tagger):
        tagger = as_tagger(tagger.for_entities(), **given(options, "cache"))
    return Models(tagger.cached(None) if remember else tagger, judges)


def open_inputs(
    models: Models, source: Source, options: Options, *, forks: bool = False, **reading: Any
) -> Evidence:
    """Gather what a method may see, all under one set of tag conventions.

    Args:
        forks: no other tagger will run on the text, so processes may do the work.
        **reading: for `open_text`. The source's labels are read only if these say so.
    """
    conventions = conventions_of(options)
    needs: dict[str, Any] = {
        "tokenizer": models.tagger.tokenizer,
        "other_columns": models.tagger.needs_other_columns,
    }
    file_options = given(options, *FileOptions.__annotations__) | needs
    encoder = None if options.get("encoder") == "none" else options.get("encoder")
    is_native = not (models.tagger.runs_foreign_code or models.judges or encoder)
    executor = None
    if given(options, "threads", "scheduler"):
        threads = 1 if options.get("threads") is None else options["threads"]
        executor = executor_for(threads, options.get("scheduler"), may_fork=forks and is_native)
    text = open_text(source, executor=executor, **file_options | given(options, "format") | reading)
    text = text.for_tags(len(models.tagger.tags))
    labelled = {
        name: as_labelled(labels, **file_options)
        for name, labels in given(options, "train", "dev").items()
    }

    def seen(tagger: Tagger) -> Tagger:
        """Put a tagger under the tag map. A function's tags are those that it gives here."""
        texts = [text, *([Text.of(labelled["dev"])] if "dev" in labelled else [])]
        return mapped(tagger.surveyed(texts), conventions)

    def as_judge(judge: Tagger) -> Tagger:
        return seen(as_tagger(judge, options.get("features")) if judge.lacks_features else judge)

    evidence = Evidence(seen(models.tagger), text, conventions=conventions)
    return replace(
        evidence,
        train=fitting_labels(evidence, labelled["train"], "the training text")
        if "train" in labelled
        else None,
        dev=fitting_labels(evidence, labelled["dev"], "the dev text")
        if "dev" in labelled
        else None,
        judges={
            name: _closest(name, map(as_judge, offered), evidence.tagger)
            for name, offered in models.judges.items()
        },
        encoder=encoder,
        own_layers=options.get("encoder") is None,
        **given(options, "seed", "states"),
    )


def fitting_labels(evidence: Evidence, labelled: Corpus, name: str = "the labels") -> Corpus:
    """Put labels into the tagger's scheme and mapped tags. Refuse those of another tag set."""
    original = unmapped(evidence.tagger)
    labelled = evidence.conventions.map_corpus(labelled, original.tags)
    try:
        evidence.conventions.check(evidence.tagger.tags, labelled, name)
    except InputError as error:
        raise InputError(f"{error} {original.advice}".strip()) from None
    return labelled


def warn_of_features(evidence: Evidence) -> None:
    """For a call that has no result to put `feature_caveats` into."""
    for caveat in replace(evidence, train=None, dev=None).feature_caveats():
        warn(caveat.message)


def conventions_of(options: Options) -> Conventions:
    ignored = options.get("ignore_tags", ())
    return Conventions(
        dict(options.get("tag_map") or {}),
        frozenset([ignored] if isinstance(ignored, str) else ignored),
        options.get("match", "exact"),
    )


def given(options: Options, *names: str) -> dict[str, Any]:
    """Return those of these options that are set."""
    return {name: value for name in names if (value := options.get(name)) is not None}


def _check(options: Options) -> None:
    if unknown := set(options) - set(Options.__annotations__):
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    if options.get("seed", 0) < 0:
        raise InputError("the seed cannot be negative.")
    if (states := options.get("states")) not in (None, "auto") and type(states) is not int:
        raise InputError(f'states is a whole number or "auto", not {states!r}.')


def _open_judges(options: Options) -> dict[str, list[Tagger]]:
    """Return by name the taggers that each model offers: a spaCy pipeline has several."""
    named: Any = options.get("judges") or ()
    if not isinstance(named, Mapping):
        models = enumerate(named if isinstance(named, list | tuple) else [named], 1)
        named = {str(m) if isinstance(m, str | os.PathLike) else f"judge {n}": m for n, m in models}
    loading = given(options, *Loading.__annotations__.keys() - _OF_THE_TAGGER)
    opened = {}
    for name, model in named.items():
        tagger = as_tagger(model, **loading)
        others = () if isinstance(model, Tagger) else tagger.components().values()
        opened[name] = [as_tagger(component, **loading) for component in others] or [tagger]
    return opened


def _closest(name: str, offered: Iterable[Tagger], tagger: Tagger) -> Tagger:
    """Return the judge whose tags are most like the tagger's."""
    judge = max(offered, key=lambda judge: _shared(judge.tags, tagger.tags))
    if _shared(judge.tags, tagger.tags) < _LEAST_SHARED:
        ours, theirs = (" ".join(sorted(t.tags)[:8]) for t in (tagger, judge))
        raise InputError(
            f"the tagger and the judge {name} use different tags, such as {ours} against "
            f"{theirs}. Map one set onto the other with {option('tag_map')}."
        )
    return judge


def _shared(own: Sequence[str], tags: Sequence[str]) -> float:
    """Return the share of the smaller tag set that both have. Entity tags count by type."""
    if is_entity_tagset(own) != is_entity_tagset(tags):
        return 0.0
    one, other = (
        {type.casefold() for type in roles(t).types} if is_entity_tagset(t) else set(t)
        for t in (own, tags)
    )
    return len(one & other) / max(min(len(one), len(other)), 1)
