"""`calibrate`: turn a few labels into a policy that promises a recall or a precision."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeAlias, Unpack, cast

import numpy as np
from msgspec import Struct

from seqrisk import methods
from seqrisk._base.archive import Archive, reading_archive, write_archive
from seqrisk._base.display import plain
from seqrisk._base.errors import InputError, option, warn
from seqrisk._base.files import check_output
from seqrisk._base.types import FilePath
from seqrisk.api import saved
from seqrisk.api.inputs import Models, Options, open_inputs, open_models, warn_of_features
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import is_entity_tagset, roles
from seqrisk.corpus.text import Text
from seqrisk.estimation.learned import Learned
from seqrisk.estimation.method import Evidence, Fitted
from seqrisk.estimation.result import check_level
from seqrisk.io.sources import Source
from seqrisk.labelling import Graded, Rounds, read_labels
from seqrisk.labelling.lookup import in_random_copies
from seqrisk.labelling.policy import calibration
from seqrisk.labelling.policy.calibration import Cost, Labelled
from seqrisk.labelling.policy.drift import BUCKETS, Census
from seqrisk.labelling.policy.marker import ALL_TYPES, Marker, Rule, frozen
from seqrisk.labelling.policy.words import N_FEATURES
from seqrisk.labelling.reading import check_unanswered

Targets: TypeAlias = Mapping[str, float] | float | None

FORMAT, VERSION = "seqrisk-policy", 1
_PILOT_TOKENS = 20_000  # Of a text, to count the words that are marked and to notice drift.
_TEACHING_TOKENS, _LEAST_TEACHING_TOKENS = 100_000, 2_000
_ESTIMATOR = "estimator."  # The prefix of its arrays.


def calibrate(
    model: Any,
    text: Source,
    *,
    labels: Source,
    recall: Targets = None,
    precision: Targets = None,
    level: float = 0.9,
    output: FilePath | None = None,
    **options: Unpack[Options],
) -> "Policy":
    """Return thresholds that meet these targets on text like this one, for `tag(policy=...)`.

    Args:
        model: anything that `seqrisk.load` accepts and that finds entities.
        text: the text that the labels were sampled from.
        labels: a labelled sample of it, of any kind that `estimate` takes.
        recall: the share of each type's entities to cover, as in `{"PER": 0.95}`. The type `*`, or
            a share alone, is for all types together.
        precision: likewise, the share of spans that must be right under `match`.
        level: the chance, over samples, that all the targets are met.
        output: also save the policy in this file.
        **options: `features`, `train`, `dev`, `encoder` and the others of `Options`.

    Raises:
        InputError: if the labels are too few. The message says how many more to ask for.
    """
    check_level(level)
    targets = [*_targets("recall", recall), *_targets("precision", precision)]
    if not targets:
        raise InputError(f"name a target, such as {option('recall')} for PER at 0.95.")
    if output is not None:
        check_output(output)
        check_unanswered(output)
    models = open_models(model, options, for_entities=True, remember=True)
    evidence = open_inputs(models, text, options)
    warn_of_features(evidence)
    if not is_entity_tagset(evidence.tagger.tags):
        raise InputError("a policy is for entities, and this tagger gives other tags.")

    # The labels must be a random sample that the tagger has not learned.
    found = read_labels(labels, evidence, options)
    rounds = Rounds.of(found, [Learned.of(evidence.tagger.lineage)], evidence.text)
    graded, is_sampled = Graded.of(evidence, rounds), rounds.round > 0
    _check_sample(graded, targets)
    gold, weight = graded.gold.select(is_sampled), graded.weight[is_sampled]
    gold = in_random_copies(gold, evidence.text, np.random.default_rng(evidence.seed))

    # Freeze a judge, and set the thresholds on what it makes of the sample.
    fitted = _fit_judge(evidence, gold)
    archive = saved.to_archive(fitted, evidence)
    marker = _marker(evidence, fitted, archive.header["kind"])
    sample, pilot = Labelled.of(marker, gold, weight), evidence.text.sample(_PILOT_TOKENS)
    marker, costs = calibration.calibrate(marker, targets, sample, pilot, level)

    census = Census.of(pilot)
    header = _Header(
        level=level,
        rules=list(marker.rules),
        costs=costs,
        sentences=len(gold),
        entities=len(sample.gold),
        capitalised=census.capitalised,
        estimator=archive.header,
    )
    arrays = {_ESTIMATOR + name: array for name, array in archive.arrays.items()}
    policy = Policy(Archive(plain(header), {**arrays, "buckets": census.buckets}))
    if output is not None:
        policy.save(output)
    return policy


class _Header(Struct, kw_only=True):
    format: str = FORMAT
    version: int = VERSION
    level: float
    rules: list[Rule]
    costs: list[Cost]
    sentences: int  # Labelled, and
    entities: int  # what they hold.
    capitalised: int  # With the array `buckets`, the text's `Census`.
    estimator: Mapping[str, Any]  # The header of a saved estimator, with the tagger's fingerprint.


class Policy:
    """A frozen judge and thresholds for one tagger. Printing it shows what each recall costs."""

    def __init__(self, archive: Archive, name: FilePath = "the policy") -> None:
        self._archive, self._header = archive, (header := archive.header_as(_Header))
        self.census = Census(archive.arrays["buckets"].reshape(BUCKETS), header.capitalised)
        self.saved = saved.Saved.from_archive(archive.part(header.estimator, _ESTIMATOR), name)
        for rule in header.rules:
            if rule.metric == "recall" and len(rule.coefficients) != N_FEATURES:
                raise ValueError("a rule has the wrong number of coefficients")

    @classmethod
    def load(cls, path: "FilePath | Policy") -> "Policy":
        """Open a file that `save` wrote."""
        if isinstance(path, Policy):
            return path
        with reading_archive(path, FORMAT, VERSION) as archive:
            return cls(archive, path)

    def save(self, path: FilePath) -> None:
        write_archive(path, self._archive)

    @property
    def costs(self) -> Sequence[Cost]:
        """The shares that these labels can certify, each with the words that it marks."""
        return self._header.costs

    def matching(self, models: Models, options: Options) -> tuple[Models, Options]:
        """Return both under the policy's conventions. Refuse another tagger than its own."""
        options = self.saved.options(options)
        try:
            return models._replace(tagger=self.saved.matching(models.tagger)), options
        except InputError:
            raise InputError(
                f"{self.saved.path} was calibrated for another tagger, or the tagger or its "
                "feature function has changed since. Calibrate again; the same labels will do."
            ) from None

    def marker(self, evidence: Evidence) -> Marker:
        """Return what tags under this policy, given the tagger that it was calibrated for."""
        marker = _marker(evidence, self.saved.fitted(evidence), self.saved.header.kind)
        return replace(marker, rules=self._header.rules)

    def drift_of(self, text: Text) -> str | None:
        """Return a warning if the text is unlike the one that it was calibrated on."""
        return Census.of(text.sample(_PILOT_TOKENS)).drift_from(self.census)

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        header = self._header
        targets = [{"metric": r.metric, "type": r.type, "share": r.target} for r in header.rules]
        labels = {"sentences": header.sentences, "entities": header.entities}
        found = {"level": header.level, "targets": targets, "labels": labels}
        return found | {"costs": plain(header.costs), "model": self.saved.header.tagger}

    def __str__(self) -> str:
        header = self._header
        lines = [
            f"From {header.sentences:,} labelled sentences with {header.entities:,} entities, at "
            f"level {header.level:g}:",
            f"  {'':<24}{'at least':>9}{'words marked':>16}",
        ]
        for cost in header.costs:
            name = Rule(cast(Any, cost.metric), cost.type, cost.share)
            marked = "more labels" if cost.words_marked is None else f"{cost.words_marked:.1%}"
            note = "as tagged" if cost.as_tagged else "the target" if cost.is_target else ""
            lines.append(f"  {name!s:<24}{cost.share:>9.1%}{marked:>16}  {note}".rstrip())
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<Policy for {', '.join(f'{r} {r.target:g}' for r in self._header.rules)}>"


def _targets(metric: Literal["recall", "precision"], given: Targets) -> list[Rule]:
    shares = {} if given is None else given if isinstance(given, Mapping) else {ALL_TYPES: given}
    for type, share in shares.items():
        if not 0 < share < 1:
            raise InputError(
                f"{option(metric)} {type}={share:g} is out of range: give a share above 0 and "
                "below 1, such as 0.95. No sample can certify all."
            )
    return [Rule(metric, type, float(share)) for type, share in shares.items()]


def _check_sample(graded: Graded, targets: Sequence[Rule]) -> None:
    evidence = graded.evidence
    known = {*roles((*evidence.tagger.tags, *graded.gold.tagset)).types}
    known -= evidence.conventions.ignore
    if unknown := {target.type for target in targets} - {ALL_TYPES, *known}:
        raise InputError(
            f"there is no entity type {min(unknown)}; choose from {' '.join(sorted(known))}, or * "
            "for all of them."
        )
    for caveat in graded.caveats():
        if caveat.trust == "unreliable":
            raise InputError(f"these labels cannot certify a promise. {caveat.message}")
        if caveat.code != "labels-few":
            warn(caveat.message)


def _fit_judge(evidence: Evidence, sample: Corpus) -> Fitted:
    """Without labelled text a judge learns from the new one, but not from the sample's documents.

    It would know their names, and the threshold would be too high for documents that come later.
    """
    if evidence.train is None and evidence.dev is None:
        text = evidence.text.sample(_TEACHING_TOKENS, evidence.seed)
        rest = ~np.isin(text.keys, sample.keys)
        if "document" in text.fields and "document" in sample.fields:
            # A file that marks no documents has its own name there.
            named = set(sample.fields["document"]) - set(sample.fields.get("file", ()))
            rest &= [name not in named for name in text.fields["document"]]
        if text.lengths[rest].sum() < _LEAST_TEACHING_TOKENS:
            return methods.fit(evidence, "confidence")
        evidence = replace(evidence, text=Text.of(text.select(rest)))
    return methods.fit(evidence, "judge")


def _marker(evidence: Evidence, fitted: Fitted, kind: str) -> Marker:
    judge = frozen(cast(Any, fitted.estimator)) if kind == "judge" else None
    return Marker(evidence.tagger, judge, evidence.conventions)
