"""From targets and a labelled sample to rules that meet them, and to what each recall costs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import Struct, structs

from seqrisk._base.arrays import sequence_of
from seqrisk._base.errors import InputError, option
from seqrisk._base.types import Bools, Floats, Ints
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.metrics import matched
from seqrisk.corpus.schemes import Entities, entities
from seqrisk.labelling.policy import risk, words
from seqrisk.labelling.policy.marker import ALL_TYPES, Marker, Reading, Rule
from seqrisk.labelling.policy.risk import Scored

_TABLED = (0.8, 0.9, 0.95, 0.98, 0.99)
_ROUNDING = 1e-4  # Thresholds are lowered by this, as a score's last digits vary with its batch.
_SPARE = 1.3  # The further sentences that are asked for should suffice at once.


class Cost(Struct, frozen=True):
    """One row of the table: a share that can be promised for one type, and what it takes."""

    metric: str
    type: str
    share: float
    words_marked: float | None  # Of the text; None if these labels cannot certify the share.
    is_target: bool = False
    as_tagged: bool = False  # It is the lower bound for the tagger's own spans.


@dataclass(frozen=True, slots=True, eq=False)
class Labelled:
    """n sentences, what the marker read in them, and their true entities."""

    reading: Reading
    gold: Entities
    offsets: Ints
    weight: Floats  # (n,) how many sentences of the text each stands for

    @classmethod
    def of(cls, marker: Marker, labels: Corpus, weight: Floats) -> "Labelled":
        tags, conventions = marker.tagger.tags, marker.conventions
        # Sentences without O would not show by themselves that tags such as PER are entity tags.
        found = entities((*labels.tagset, *tags), labels.tags_in(labels.tagset), labels.offsets)
        reading = marker.read(labels.without_tags())
        return cls(reading, conventions.kept(found), labels.offsets, weight)

    def entities(self, rule: Rule, kept: Entities) -> tuple[Floats, Scored]:
        """Fit the words' scores for a rule, and score each of its entities by its lowest word."""
        gold, features = (
            self.gold.select(rule.concerns(self.gold)),
            self.reading.words.features(rule.type),
        )
        return scored_entities(
            features, kept.inside(len(features)), gold, self.offsets, self.weight
        )

    def spans(self, rule: Rule, spans: Entities, score: Floats) -> tuple[Scored, Bools]:
        """Return a rule's spans with their scores, and which of them are right."""
        conventions = self.reading.forecast.output.conventions
        counted = np.array([type not in conventions.ignore for type in spans.types], bool)
        rows = rule.concerns(spans) & counted[spans.type]
        right, _ = matched(spans.select(rows), self.gold, conventions.match)
        return Scored(score[rows], spans.select(rows).sentences(self.offsets), self.weight), right


def scored_entities(
    features: Floats, marked: Bools, gold: Entities, offsets: Ints, weight: Floats
) -> tuple[Floats, Scored]:
    """Return the coefficients, and for each entity the highest threshold that covers it."""
    free, scores = ~marked, np.full(len(marked) + 1, np.inf)
    rows = features[free], gold.inside(len(marked))[free], sequence_of(offsets)[free]
    coefficients, scores[:-1][free] = words.fit(*rows)
    lowest = np.minimum.reduceat(scores, np.column_stack([gold.start, gold.end]).ravel())[::2]
    return coefficients, Scored(lowest, gold.sentences(offsets), weight)


def calibrate(
    marker: Marker, targets: Sequence[Rule], sample: Labelled, text: Corpus, level: float
) -> tuple[Marker, list[Cost]]:
    """Return the marker with its rules, and their costs on some of the text.

    The chance of a miss is divided among the targets, so that all hold together at the level.
    """
    level, pilot = 1 - (1 - level) / len(targets), marker.read(text)
    recalls = [target for target in targets if target.metric == "recall"]
    precisions = [target for target in targets if target.metric == "precision"]
    # Dropping and adding would undo each other on the same type. There, precision is only checked.
    checked = [p for p in precisions if any(_meet(p, recall) for recall in recalls)]
    rules = [
        _for_precision(target, sample, level) for target in precisions if target not in checked
    ]
    dropping, kept = list(rules), sample.reading.kept(rules)

    def words_marked(*rules: Rule) -> float:
        spans = replace(marker, rules=[*dropping, *rules]).spans(pilot)
        return float((spans.end - spans.start).sum() / text.n_tokens)

    def costs_of(rule: Rule, found: Scored) -> Iterator[Cost]:
        least = risk.recall_bound(found, np.inf, level)
        yield Cost("recall", rule.type, least, words_marked(), as_tagged=True)
        for share in sorted({rule.target, *(share for share in _TABLED if share > least)}):
            other = _with_threshold(rule, risk.recall_threshold(found, share, level))
            marked = None if other is None else words_marked(other)
            yield Cost("recall", rule.type, share, marked, share == rule.target)
            if other is None:
                break

    costs = [Cost("precision", rule.type, rule.target, words_marked(), True) for rule in rules]
    for target in recalls:
        coefficients, found = sample.entities(target, kept)
        target = structs.replace(target, coefficients=tuple(coefficients.tolist()))
        rule = _with_threshold(target, risk.recall_threshold(found, target.target, level))
        if rule is None:
            raise _too_few(target, found, risk.next_miss(found), level)
        rules.append(rule)
        costs += costs_of(rule, found)
    for target in checked:
        _check_precision(target, replace(marker, rules=rules), sample, level)
        costs.append(Cost("precision", target.type, target.target, words_marked(*rules), True))
    return replace(marker, rules=[*rules, *checked]), costs


def _meet(one: Rule, other: Rule) -> bool:
    return one.type == other.type or ALL_TYPES in (one.type, other.type)


def _with_threshold(rule: Rule, threshold: float | None) -> Rule | None:
    if threshold is None:
        return None
    return structs.replace(
        rule, threshold=threshold - _ROUNDING if math.isfinite(threshold) else None
    )


def _for_precision(target: Rule, sample: Labelled, level: float) -> Rule:
    spans, right = sample.spans(target, sample.reading.spans, sample.reading.sureness)
    if rule := _with_threshold(
        target, risk.precision_threshold(spans, right, target.target, level)
    ):
        return rule
    surest = np.argsort(-spans.score)[: max(len(right) // 2, 1)]
    if (
        len(right) >= risk.trials_needed(target.target, level)
        and right[surest].mean() < target.target
    ):
        raise InputError(
            f"{target} cannot reach {target.target:.0%}: of the {len(surest):,} labelled spans "
            f"that are surest, only {right[surest].mean():.0%} are right. Lower the target, or "
            "adapt the tagger first."
        )
    raise _too_few(target, spans, None, level)


def _check_precision(target: Rule, marker: Marker, sample: Labelled, level: float) -> None:
    spans = marker.spans(sample.reading)
    least = risk.precision_bound(*sample.spans(target, spans, np.zeros(len(spans))), 0, level)
    if least < target.target:
        raise InputError(
            f"with the words that the recall needs, {target} is only sure to be {least:.0%}, and "
            f"not {target.target:.0%}. Lower one of the targets, or adapt the tagger first."
        )


def _too_few(target: Rule, found: Scored, surprise: float | None, level: float) -> InputError:
    """Say how many more sentences would do, given the weight of a `surprise` if that is known."""
    sentences, needed = len(found.weight), risk.trials_needed(target.target, level)
    what = "entities" if target.metric == "recall" else "predicted spans"
    held = f"the {sentences:,} sentences hold {len(found.score):,} such {what}"
    if surprise is None:  # Some are wrong, so what is needed is not known: ask for as many again.
        worth = min(len(found.score), _SPARE * needed / 2)
    else:
        worth = found.counts(slice(None)).sum() / surprise
    if len(found.score) < needed:
        held += f", and it takes at least {needed:,}"
    elif surprise is not None:
        held += (
            f", which by sharing sentences or having unequal chances count as {worth:,.0f} of the "
            f"{needed:,} that it takes"
        )
    more = max(20, math.ceil(sentences * (_SPARE * needed / max(worth, 1) - 1) / 10) * 10)
    return InputError(
        f"too few labels to promise {100 * target.target:g}% {target}: {held}. Ask `sample` for "
        f"about {more:,} more, with {option('sentences', str(more))} and these files as "
        f"{option('labels')}, or lower the target."
    )
