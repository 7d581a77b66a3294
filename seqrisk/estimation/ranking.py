"""`compare`: rank several taggers on the same unlabelled text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from typing import Any, Unpack

from seqrisk._base.errors import InputError
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.corpus.sources import Source, as_labelled
from seqrisk.estimation.fitted import check_method, fit_each
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.options import Inputs, Options
from seqrisk.estimation.result import SCHEMA, Result, check_level
from seqrisk.taggers.adapters.spacy import SpacyTagger, from_spacy
from seqrisk.taggers.linear.items import ItemFeatures
from seqrisk.taggers.load import Loading, as_tagger
from seqrisk.taggers.protocol import Tagger


@dataclass(frozen=True, slots=True)
class Ranking:
    """Each tagger's result by its name, the best first."""

    metric: str  # "f1" for entities, otherwise "accuracy".
    results: Mapping[str, Result]

    @property
    def best(self) -> str:
        return next(iter(self.results))

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        ranking = [{"model": name, **result.to_dict()} for name, result in self.results.items()]
        return {"schema": SCHEMA, "metric": self.metric, "best": self.best, "ranking": ranking}

    def __str__(self) -> str:
        metrics = {name: result.metrics[self.metric] for name, result in self.results.items()}
        return "\n".join(
            f"{name}: {self.metric} {m.value:.3f} ({m.low:.3f} to {m.high:.3f}), "
            f"trust: {self.results[name].trust}"
            for name, m in metrics.items()
        )


def compare(
    models: Mapping[str, Any] | Sequence[Any],
    text: Source,
    *,
    method: str = "auto",
    level: float = 0.9,
    **options: Unpack[Options],
) -> Ranking:
    """Rank taggers by their estimated accuracy, or entity F1, on `text`.

    Args:
        models: two or more things that `seqrisk.load` accepts, by name or in a list.
        text, method, level, **options: as for `estimate`. `features` goes to those CRFs that do
            not hold their own.
    """
    check_level(level)
    check_method(method)
    named = _named(models)
    evidences = _evidence([_opened(model, options) for model in named.values()], text, options)
    if len({is_entity_tagset(evidence.tagger.tags) for evidence in evidences}) > 1:
        raise InputError("some of these taggers find entities and some do not; compare one kind.")
    results = [
        fitted.apply(evidence.tagger, evidence.text, level)
        for fitted, evidence in zip(fit_each(evidences, method), evidences, strict=True)
    ]
    metric = "f1" if all("f1" in r.metrics for r in results) else "accuracy"
    ranked = sorted(zip(named, results, strict=True), key=lambda p: -p[1].metrics[metric].value)
    return Ranking(metric, dict(ranked))


def _named(models: Mapping[str, Any] | Sequence[Any]) -> Mapping[str, Any]:
    if not isinstance(models, Mapping | list | tuple) or len(models) < 2:
        raise InputError("a comparison needs at least two taggers.")
    if isinstance(models, Mapping):
        return models
    names = [
        str(model) if isinstance(model, str | PathLike) else f"model {number}"
        for number, model in enumerate(models, 1)
    ]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{twice[0]} is given twice; name each tagger once.")
    return dict(zip(names, models, strict=True))


def _opened(model: Any, options: Options) -> Tagger:
    """Open a model with those of the options that its kind needs."""
    loading: Any = {name: options.get(name) for name in Loading.__annotations__}
    component = loading.pop("component")
    tagger = as_tagger(model, **loading)
    if component and isinstance(tagger, SpacyTagger) and tagger is not model:
        return from_spacy(tagger.nlp, component)
    features = getattr(tagger, "features", None)
    if isinstance(features, ItemFeatures) and features.function is None:
        return as_tagger(tagger, options.get("features"))
    return tagger


def _evidence(taggers: Sequence[Tagger], source: Source, options: Options) -> list[Evidence]:
    """Read everything once. Taggers with the same tags share labelled text, and so a judge."""
    options = options | {"features": None, "component": None, "tags": None}
    read = partial(as_labelled, column=options.get("column"), encoding=options.get("encoding"))
    train, dev = options.get("train"), options.get("dev")
    options["train"] = None if train is None else read(train)
    options["dev"] = None if dev is None else read(dev)
    text = Inputs(taggers[0], options).text(source)
    text.summary()  # An empty or broken text is refused before anything is fitted.
    first: dict[frozenset[str], Evidence] = {}
    evidences = []
    for tagger in taggers:
        own = Inputs(tagger, options).evidence(text)
        shared = first.setdefault(frozenset(own.tagger.tags), own)
        evidences.append(replace(own, text=text, train=shared.train, dev=shared.dev))
    return evidences
