"""`compare`: rank several taggers on the same unlabelled text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from typing import Any, Unpack

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.notebook import html_table
from seqrisk._base.plain import plain
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.corpus.sources import Source, as_labelled
from seqrisk.corpus.text import tokens_for
from seqrisk.estimation.external_judges import lacks_features
from seqrisk.estimation.feature_check import checked_for
from seqrisk.estimation.fitted import check_method, fit_each
from seqrisk.estimation.intervals import normal_quantile
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.options import Inputs, Options
from seqrisk.estimation.result import SCHEMA, Metric, Result, check_level
from seqrisk.estimation.students import unlearned
from seqrisk.evaluation import pairing
from seqrisk.loading import Loading, as_tagger
from seqrisk.taggers.adapters.spacy import SpacyTagger, from_spacy
from seqrisk.taggers.linear.crf import needs_other_columns
from seqrisk.taggers.protocol import Tagger


@dataclass(frozen=True, slots=True, repr=False)
class Ranking:
    """Each tagger's result by its name, the best first."""

    metric: str  # "f1" for entities, otherwise "accuracy".
    results: Mapping[str, Result]
    behind: Mapping[str, Metric] = field(default_factory=dict)  # The best; paired intervals.
    more_tokens: int | None = None  # Of labels, to separate the first two, unless they are tied.
    probability_best: Mapping[str, float] = field(default_factory=dict)

    @property
    def best(self) -> str:
        return next(iter(self.results))

    @property
    def is_labelled(self) -> bool:
        return self.results[self.best].method == "labels"

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        ranking = [{"model": name, **result.to_dict()} for name, result in self.results.items()]
        found = {"schema": SCHEMA, "metric": self.metric, "best": self.best, "ranking": ranking}
        found |= {"behind": plain(self.behind), "probability_best": dict(self.probability_best)}
        return found | {"more_tokens": self.more_tokens} if self.is_labelled else found

    def __str__(self) -> str:
        metrics = {name: result.metrics[self.metric] for name, result in self.results.items()}
        gaps = {name: f", behind by {_bounded(gap)}" for name, gap in self.behind.items()}
        return "\n".join(
            f"{name}: {self.metric} {_bounded(m)}{gaps.get(name, '')}, "
            f"trust: {self.results[name].trust}"
            for name, m in metrics.items()
        )

    def __repr__(self) -> str:
        return f"<Ranking of {len(self.results)} taggers by {self.metric}, best {self.best}>"

    def _repr_html_(self) -> str:
        header = ["", self.metric, "trust", *["behind by"] * bool(self.behind)]
        rows = (
            [name, _bounded(result.metrics[self.metric]), result.trust]
            + [_bounded(self.behind[name]) if name in self.behind else ""] * bool(self.behind)
            for name, result in self.results.items()
        )
        return html_table(f"best: {self.best}", header, rows)


def compare(
    models: Mapping[str, Any] | Sequence[Any],
    text: Source,
    *,
    method: str = "auto",
    level: float = 0.9,
    labels: Source | None = None,
    **options: Unpack[Options],
) -> Ranking:
    """Rank taggers by their estimated accuracy, or entity F1, on `text`.

    Args:
        models: two or more things that `seqrisk.load` accepts, by name or in a list.
        labels: a labelled sample of the text, which makes the intervals statistically valid.
        **options: as for `estimate`, like the other arguments. `features` goes to those CRFs that
            do not hold their own.
    """
    check_level(level)
    check_method(method)
    named = _named(models)
    evidences = _evidence([_opened(model, options) for model in named.values()], text, options)
    if len({is_entity_tagset(evidence.tagger.tags) for evidence in evidences}) > 1:
        raise InputError("some of these taggers find entities and some do not; compare one kind.")
    if labels is not None:
        return _with_labels(
            dict(zip(named, evidences, strict=True)), labels, method, level, options
        )
    return _without_labels(list(named), evidences, method, level)


def _without_labels(
    names: Sequence[str], evidences: Sequence[Evidence], method: str, level: float
) -> Ranking:
    taggers = [evidence.tagger for evidence in evidences]
    text = unlearned(evidences[0].text, taggers)
    fitted = fit_each([replace(evidence, text=text) for evidence in evidences], method)
    results = [
        checked_for(evidence)(own.apply(evidence.tagger, text, level))
        for own, evidence in zip(fitted, evidences, strict=True)
    ]
    metric = "f1" if all("f1" in r.metrics for r in results) else "accuracy"
    metrics = [result.metrics[metric] for result in results]
    tokens = min(pairing.SAMPLED_TOKENS, *(tokens_for(len(tagger.tags)) for tagger in taggers))
    sample = text.sample(tokens, evidences[0].seed)
    correlated = pairing.correlations(taggers, [own.estimator for own in fitted], sample)
    variances = pairing.gap_variances(metrics, level, correlated)
    chances = pairing.chances_of_being_best([m.value for m in metrics], variances).tolist()
    best, *others = order = sorted(range(len(names)), key=lambda n: -metrics[n].value)
    behind = {}
    for n in others:
        gap = metrics[best].value - metrics[n].value
        margin = normal_quantile(level) * float(variances[best, n]) ** 0.5
        behind[names[n]] = Metric(gap, gap - margin, gap + margin)
    ranked = {names[n]: results[n] for n in order}
    return Ranking(metric, ranked, behind, None, {names[n]: chances[n] for n in order})


def _with_labels(
    evidences: Mapping[str, Evidence], source: Source, method: str, level: float, options: Options
) -> Ranking:
    """Grade all on one sample, and on the text without the items that any of them has learned."""
    from seqrisk.labelling import Graded, Learned, Rounds, read

    each = list(evidences.values())
    tags = [tag for evidence in each for tag in evidence.tagger.tags]
    labels = read(source, each[0], options.get("column"), options.get("encoding"), tags)
    rounds = Rounds.of(labels, [Learned.of(e.tagger.lineage) for e in each], each[0].text)
    graded, results = {}, {}
    for (name, evidence), fitted in zip(evidences.items(), fit_each(each, method), strict=True):
        graded[name] = Graded.of(evidence, rounds, fitted)
        results[name] = checked_for(evidence)(graded[name].result(fitted, level, unlearned=True))
    metric = graded[name].metric_names[0]
    best, *others = sorted(results, key=lambda name: -results[name].metrics[metric].value)
    behind = {name: graded[best].lead_over(graded[name], level) for name in others}
    lead = behind[others[0]]
    more = graded[best].more_tokens(lead.value - lead.low, lead.value) if lead.value else None
    ranked = {name: results[name] for name in (best, *others)}
    gaps = [[graded[a].lead_over(graded[b], level) for b in ranked] for a in ranked]
    variances = np.array([[pairing.deviation(gap, level) ** 2 for gap in row] for row in gaps])
    np.fill_diagonal(variances, 0)
    chances = pairing.chances_of_being_best([row[0].value for row in gaps], variances).tolist()
    return Ranking(metric, ranked, behind, more, dict(zip(ranked, chances, strict=True)))


def _bounded(metric: Metric) -> str:
    return f"{metric.value:.3f} ({metric.low:.3f} to {metric.high:.3f})"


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
    return as_tagger(tagger, options.get("features")) if lacks_features(tagger) else tagger


def _evidence(taggers: Sequence[Tagger], source: Source, options: Options) -> list[Evidence]:
    """Read everything once. Taggers with the same tags share labelled text, and so a judge."""
    options = options | {"features": None, "component": None, "tags": None}
    read = partial(as_labelled, column=options.get("column"), encoding=options.get("encoding"))
    others = any(map(needs_other_columns, taggers))
    train, dev = options.get("train"), options.get("dev")
    options["train"] = None if train is None else read(train, other_columns=others)
    options["dev"] = None if dev is None else read(dev, other_columns=others)
    # spaCy and transformers read a document in their own tokens, whichever ones the text has.
    cutting = min(taggers, key=lambda tagger: isinstance(tagger, SpacyTagger))
    text = Inputs(cutting, options).text(source, other_columns=others)
    text.summary()  # An empty or broken text is refused before anything is fitted.
    first: dict[frozenset[str], Evidence] = {}
    evidences = []
    for tagger in taggers:
        own = Inputs(tagger, options, remembers=True).evidence(text, check_features=False)
        shared = first.setdefault(frozenset(own.tagger.tags), own)
        evidences.append(replace(own, text=text, train=shared.train, dev=shared.dev))
    return evidences
