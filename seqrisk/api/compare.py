"""`compare`: rank several taggers on the same unlabelled text."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, Unpack, cast

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk.api.inputs import Options, given, open_inputs, open_models
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.corpus.text import tokens_for
from seqrisk.estimation.learned import Learned
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.ranking import (
    SAMPLED_TOKENS,
    Ranking,
    chances_of_being_best,
    correlations,
    deviation,
    gap_variances,
)
from seqrisk.estimation.result import Metric, Result, check_level
from seqrisk.estimation.running import run
from seqrisk.estimation.sampling import normal_quantile
from seqrisk.estimation.students import unlearned
from seqrisk.io.sources import FileOptions, Source, as_labelled, open_text
from seqrisk.methods import check_method, fit_each
from seqrisk.taggers.loading import Loading, as_tagger
from seqrisk.taggers.protocol import Tagger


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
        _checked(run(own, replace(evidence, text=text), level), evidence)
        for own, evidence in zip(fitted, evidences, strict=True)
    ]
    metric = "f1" if all("f1" in r.metrics for r in results) else "accuracy"
    metrics = [result.metrics[metric] for result in results]
    tokens = min(SAMPLED_TOKENS, *(tokens_for(len(tagger.tags)) for tagger in taggers))
    sample = text.sample(tokens, evidences[0].seed)
    correlated = correlations(taggers, [own.estimator for own in fitted], sample)
    variances = gap_variances(metrics, level, correlated)
    chances = chances_of_being_best([m.value for m in metrics], variances).tolist()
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
    from seqrisk.labelling import Graded, Rounds, read_labels

    each = list(evidences.values())
    tags = [tag for evidence in each for tag in evidence.tagger.tags]
    labels = read_labels(source, each[0], options, tags)
    rounds = Rounds.of(labels, [Learned.of(e.tagger.lineage) for e in each], each[0].text)
    graded, results = {}, {}
    for (name, evidence), fitted in zip(evidences.items(), fit_each(each, method), strict=True):
        graded[name] = Graded.of(evidence, rounds, fitted.estimator)
        corrected = graded[name].result(run(fitted, evidence, level), unlearned=True)
        results[name] = _checked(corrected, evidence)
    metric = graded[name].metric_names[0]
    best, *others = sorted(results, key=lambda name: -results[name].metrics[metric].value)
    behind = {name: graded[best].lead_over(graded[name], level) for name in others}
    lead = behind[others[0]]
    more = graded[best].more_tokens(lead.value - lead.low, lead.value) if lead.value else None
    ranked = {name: results[name] for name in (best, *others)}
    gaps = [[graded[a].lead_over(graded[b], level) for b in ranked] for a in ranked]
    variances = np.array([[deviation(gap, level) ** 2 for gap in row] for row in gaps])
    np.fill_diagonal(variances, 0)
    chances = chances_of_being_best([row[0].value for row in gaps], variances).tolist()
    return Ranking(metric, ranked, behind, more, dict(zip(ranked, chances, strict=True)))


def _checked(result: Result, evidence: Evidence) -> Result:
    return replace(result, warnings=[*evidence.feature_caveats(), *result.warnings])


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
    if component and not isinstance(model, Tagger) and (offered := tagger.components()):
        return as_tagger(offered.get(component, model), component=component, **loading)
    return as_tagger(tagger, options.get("features")) if tagger.lacks_features else tagger


def _evidence(taggers: Sequence[Tagger], source: Source, options: Options) -> list[Evidence]:
    """Read everything once. Taggers with the same tags share labelled text, and so a judge."""
    options = options | {"features": None, "component": None, "tags": None}
    others = any(tagger.needs_other_columns for tagger in taggers)
    file_options = given(options, *FileOptions.__annotations__)
    file_options["other_columns"] = others
    for name, labelled in given(options, "train", "dev").items():
        options |= cast(Options, {name: as_labelled(labelled, **file_options)})
    # spaCy and transformers read a document in their own tokens, whichever ones the text has.
    tokenizer = min((tagger.tokenizer for tagger in taggers), key=bool)
    text = open_text(source, tokenizer=tokenizer, **file_options | given(options, "format"))
    text = text.for_tags(max(len(tagger.tags) for tagger in taggers))
    first: dict[frozenset[str], Evidence] = {}
    evidences: list[Evidence] = []
    for tagger in taggers:
        own = open_inputs(open_models(tagger, options, remember=True), text, options)
        shared = first.setdefault(frozenset(own.tagger.tags), own)
        text = (evidences or [own])[0].text
        evidences.append(replace(own, text=text, train=shared.train, dev=shared.dev))
    text.summary()  # An empty or broken text is refused before anything is fitted.
    return evidences
