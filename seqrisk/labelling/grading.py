"""Let a labelled sample correct a label-free estimate, or the difference between two taggers."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.types import Floats
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.metrics import Comparison, Counts, compare
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.estimation.method import Estimator, Evidence
from seqrisk.estimation.result import CLASS_METRICS, Caveat, ClassRow, Metric, Result, Review
from seqrisk.estimation.sampling import metric_names
from seqrisk.estimation.tables import class_row
from seqrisk.labelling import checks, design, review
from seqrisk.labelling.forecast import LATER_PIECE, WHOLE, Forecaster, Outputs, Survey
from seqrisk.labelling.inference import Correction, Sample, correct, correct_class, difference
from seqrisk.labelling.labels import Labels, is_labelled
from seqrisk.labelling.patterns import patterns
from seqrisk.labelling.rounds import Rounds

_LEAST_LABELLED = 5  # Entities or tokens that a figure for one type or tag must rest on.


@dataclass(frozen=True, slots=True, eq=False)
class Graded:
    """One tagger's counts on the text, as the labels correct their forecast."""

    evidence: Evidence
    rounds: Rounds
    survey: Survey
    gold: Corpus  # The labelled sentences, in the tagger's scheme.
    whole: Correction
    unlearned: Correction  # Of the text without the items that a model has learned.

    @classmethod
    def of(
        cls, evidence: Evidence, rounds: Rounds, method: Estimator[Any] | None = None
    ) -> "Graded":
        """The forecast is the method's if it has a posterior, and otherwise the tagger's own."""
        tagger, text = evidence.tagger, evidence.text
        forecaster = Forecaster(tagger, method, evidence.conventions)
        survey = text.total(partial(forecaster.survey, rounds.labels.corpus.keys), "Correcting")

        gold = Conventions().map_corpus(rounds.corpus, tagger.tags)
        (_, expected), outputs = survey.of(gold), survey.outputs(gold)
        compared = _compared(gold, tagger.tags, outputs, evidence.conventions)
        counts = _mean(compared.by_sentence(), outputs)
        if not counts.tokens.any():
            raise InputError("every label has an ignored tag, so none is left to count.")
        observed = np.column_stack(astuple(counts)).astype(np.float64)
        expected = np.add.reduceat(expected * is_labelled(gold)[:, None], gold.offsets[:-1])
        drawn = rounds.round, rounds.probability, rounds.tokens, rounds.copies
        weights = design.weights(*drawn, text.summary().tokens)
        whole = correct(Sample(observed, expected, rounds.probability, *weights), survey.total)
        whole = whole.with_wrong(survey.invented.total())
        learned = (rounds.copies * (rounds.round == 0)) @ observed
        return cls(evidence, rounds, survey, gold, whole, whole.without(learned))

    @property
    def metric_names(self) -> list[str]:
        """The headline comes first."""
        return [name for name in metric_names(self.evidence.tagger.tags) if name != "log_loss"]

    @property
    def weight(self) -> Floats:
        """(n,) how many items of the text each labelled one stands for."""
        return self.whole.sample.weight + self.whole.sample.certain

    def lead_over(self, other: "Graded", level: float) -> Metric:
        """Return this tagger's headline less the other's, on text that neither has learned."""
        bounds = difference(self.unlearned, other.unlearned, self.metric_names[0], level)
        return Metric(*map(float, bounds))

    def more_tokens(self, width: float, wanted: float) -> int:
        """Return how many more labels would narrow an interval: it varies as 1 / n - 1 / N."""
        if width <= wanted:
            return 0
        rounds, ratio = self.rounds, (wanted / width) ** 2
        sampled = rounds.sampled_tokens
        left = max(0, self.evidence.text.summary().tokens - int(rounds.tokens @ rounds.copies))
        return math.ceil(sampled * left * (1 - ratio) / (sampled + left * ratio))

    def caveats(self) -> list[Caveat]:
        return list(
            checks.caveats(self.rounds.labels, self.whole.sample, self.survey, self.evidence)
        )

    def result(self, free: Result, unlearned: bool = False, width: float | None = None) -> Result:
        """Correct a label-free result. Its intervals then rest on the labels, and on no model.

        Args:
            unlearned: for the text without the items that a model has learned.
            width: also say how many more labels would narrow the headline's interval to this.
        """
        rounds, level = self.rounds, free.level
        correction = self.unlearned if unlearned else self.whole
        metrics = {n: Metric(*map(float, correction.interval(n, level))) for n in self.metric_names}
        is_sampled = rounds.round > 0
        size = {"tokens": rounds.sampled_tokens, "items": int(is_sampled.sum())}
        sentences = len(np.unique(rounds.corpus.keys[is_sampled]))
        reason = f"From {size['tokens']:,} labelled tokens in {sentences:,} sentences."
        if has_entities := "f1" in metrics:
            entities = Counts(*self.whole.sample.observed[is_sampled].sum(axis=0)).gold
            reason = f"{reason[:-1]}, which hold {entities:,.0f} entities."
        if headline := free.shown().get(free.headline):
            reason += f" Without them, the {free.method} estimate is {headline.value:.1%}."
        rows = self._classes(level, unlearned)
        label_free = {"method": free.method, "metrics": free.metrics, "trust": free.trust}
        advice = []
        if width is not None:
            own = metrics[self.metric_names[0]]
            size["more_tokens"] = self.more_tokens(own.high - own.low, width)
            advice.append(_advice(size["more_tokens"], width, rounds.labels))
        return replace(
            free,
            method="labels",
            interval="prediction-powered",
            metrics=metrics,
            warnings=[
                *self.caveats(),
                *_breakage(metrics, free),
                *_contradiction(metrics, free, self._patterns()),
                *self._learned(level, unlearned),
                *(warning for warning in free.warnings if warning.code == "not-in-text"),
                *advice,
            ],
            reason=reason,
            per_tag=() if has_entities else rows,
            per_type=rows if has_entities else (),
            confusion=None,
            review=self._review(level) if has_entities else (),
            diagnostics={"labels": size, "label_free": label_free},
        )

    def _classes(self, level: float, unlearned: bool) -> list[ClassRow]:
        """Correct the forecast for each type or tag that the labelled sentences have."""
        survey, rounds, forecast = self.survey, self.rounds, self.survey.by_class(self.gold)
        rows, least = [], 1 if rounds.probability.min() == 1 else _LEAST_LABELLED
        outputs, tags = survey.outputs(self.gold), self.evidence.tagger.tags
        compared = _compared(self.gold, tags, outputs, self.evidence.conventions)
        if not is_entity_tagset(tags):
            compared = compared.of_tags(self.gold.select(outputs.sentence), tags, outputs.best)
        for name, each in compared.by_type_and_sentence():
            counts = _mean(each, outputs)
            own = np.array([name == other for other in survey.classes])  # The forecast may lack it.
            totals = survey.total, own @ survey.total_by_class
            correction = correct_class(self.whole.sample, counts, own @ forecast, *totals)
            correction = correction.with_wrong(survey.invented[name])
            if unlearned:
                learned = rounds.copies * (rounds.round == 0)
                correction = correction.without(learned @ correction.sample.observed)
            seen = Counts(*correction.sample.observed[rounds.round > 0].sum(axis=0))
            intervals = {
                metric: Metric(*map(float, correction.interval(metric, level)))
                for metric in CLASS_METRICS
                if seen.trials(metric) >= least
            }
            predicted, right, actual, found = correction.total[2:]
            total = Counts(0, 0, predicted, min(right, predicted), actual, min(found, actual))
            rows.append(replace(class_row(name, total), intervals=intervals))
        return rows

    def _review(self, level: float) -> list[Review]:
        outputs, tags = self.survey.outputs(self.gold), self.evidence.tagger.tags
        covering = replace(self.evidence.conventions, match="cover")
        counts = _mean(_compared(self.gold, tags, outputs, covering).by_sentence(), outputs)
        ranks, missed = self.survey.ranks(self.gold), counts.gold - counts.found
        return review.curve(self.survey.documents, ranks, missed, self.weight, level)

    def _learned(self, level: float, left_out: bool) -> Iterator[Caveat]:
        if tokens := self.rounds.tokens[self.rounds.round == 0].sum():
            name = self.metric_names[0]
            value, low, high = self.unlearned.interval(name, level)
            rest = f"On the rest of the text, {name} is {value:.1%} ({low:.1%} to {high:.1%})."
            fate = "are left out for all." if left_out else f"count only for themselves. {rest}"
            message = f"A model has learned {tokens:,} of the labelled tokens, which {fate}"
            yield Caveat("labels-learned", message, "ok")

    def _patterns(self) -> list[str]:
        gold, tags = self.rounds.corpus, self.evidence.tagger.tags
        best, expected = self.survey.of(gold)
        counted = compare(gold, tags, best, self.evidence.conventions).counted
        return list(patterns(gold, counted & (expected[:, 0] > 0), tags, best, expected[:, 1]))


def _compared(
    gold: Corpus, tags: Sequence[str], outputs: Outputs, conventions: Conventions
) -> Comparison:
    """Compare each output with its sentence's labels.

    A span that runs across sentences equals no labelled entity, and is one mistake, as in `score`.
    """
    found = compare(gold.select(outputs.sentence), tags, outputs.best, conventions)
    if conventions.match != "exact":
        return found
    piece = outputs.piece[found.predicted.start]
    return replace(
        found,
        predicted=found.predicted.select(piece != LATER_PIECE),
        right=(found.right & (piece == WHOLE))[piece != LATER_PIECE],
        found=found.found & (outputs.piece[found.gold.start] == WHOLE),
    )


def _mean(counts: Counts, outputs: Outputs) -> Counts:
    """Turn counts for each output into those for each sentence."""
    return Counts(*(np.bincount(outputs.sentence, outputs.share * n) for n in astuple(counts)))


def _breakage(metrics: Mapping[str, Metric], free: Result) -> list[Caveat]:
    """Pass on that the tagger looks broken, unless the labels find it better than the judge did."""
    feared = free.metrics.get(free.headline)
    if feared and metrics[free.headline].low > feared.high:
        return []
    return [warning for warning in free.warnings if warning.code == "tagger-broken"]


def _contradiction(
    metrics: Mapping[str, Metric], free: Result, found: Sequence[str]
) -> Iterator[Caveat]:
    names = ("f1", "precision", "recall") if "f1" in metrics else ("accuracy",)
    for name in names if free.trust != "unreliable" else ():  # Nobody believed that figure.
        ours, theirs = metrics[name], free.metrics.get(name)
        if theirs and (ours.high < theirs.low or ours.low > theirs.high):
            message = (
                f"The labels put {name} at {ours.value:.1%}, against {theirs.value:.1%} without "
                "them, and the intervals do not meet. Either the label-free estimate fails on this "
                "text, or the labels follow other conventions than the tagger's training text."
            )
            yield Caveat("labels-contradict", " ".join([message, *found]))
            return
    if found:
        message = "The labels seem to follow a convention that the tagger's training text lacks."
        yield Caveat("labels-pattern", " ".join([message, *found]), "ok")


def _advice(more: int, width: float, labels: Labels) -> Caveat:
    goal = f"An interval {100 * width:.3g} points wide"
    if not more:
        return Caveat("more-labels", f"{goal} needs no more labels.", "ok")
    message = f"{goal} needs about {more:,} more labelled tokens. "
    if unreached := sum(part.unreached for part in labels.parts):
        message += f"First answer the {unreached:,} items that are left. For the rest, sample"
    else:
        message += "Sample"
    message += " again with these labels, and then estimate with all the files."
    return Caveat("more-labels", message, "ok")
