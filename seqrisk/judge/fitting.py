"""Convene a panel, and calibrate it for a tagger."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, replace
from itertools import chain
from math import isfinite

import msgspec
import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.types import Floats32, Ints
from seqrisk.corpus.corpus import Corpus, has_words
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.corpus.text import tokens_for
from seqrisk.estimation.confidences import Output
from seqrisk.estimation.learned import Learned
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.result import Caveat
from seqrisk.estimation.sampling import SentenceSums, metric_names
from seqrisk.estimation.students import is_student, student_caveats
from seqrisk.judge import caveats, formula
from seqrisk.judge.breakage import unseen_dev
from seqrisk.judge.estimator import READ_TOKENS, JudgeEstimator
from seqrisk.judge.leakage import Showing, independence, is_model
from seqrisk.judge.members import (
    MOST_DEV_TOKENS,
    Labelled,
    Trained,
    build_panel,
    consensus,
    independent,
    self_taught,
    train_members,
)
from seqrisk.judge.panel import Panel
from seqrisk.judge.pooling import Opinion, equal_weights, fit_weights, logs
from seqrisk.judge.rates import RATES
from seqrisk.judge.shift import Profile
from seqrisk.judge.signals import Calibration, Facts, OnDev, is_peer
from seqrisk.judge.statistics import Statistics
from seqrisk.taggers.protocol import Tagging, reorder_columns

_LEAST_RIGHT = 10  # Tags or entities on dev; with fewer, no ratio to dev means anything.
_TESTED_TOKENS = 10_000  # Of a training text, to see whether the tagger has learned it.


def fit(evidence: Evidence) -> JudgeEstimator:
    """Train a judge, calibrate it for the evidence's tagger, and let it read the new text."""
    return fit_each([evidence])[0]


def fit_each(evidences: Sequence[Evidence]) -> list[JudgeEstimator]:
    """Fit several at once. Those with the same `train` and `dev` objects share one training."""
    trainings = _Trainings()
    return [_fit(evidence, trainings) for evidence in evidences]


class _Trainings(dict[object, tuple[Labelled, Trained | None]]):
    def of(self, e: Evidence) -> tuple[Labelled, Trained | None]:
        tags = frozenset(e.tagger.tags).union(*(text.tagset for text in (e.train, e.dev) if text))
        key = e.train, e.dev, tags, e.encoder or e.layers, e.seed
        if key not in self:
            labelled = Labelled.of(e.train, e.dev)
            self[key] = labelled, train_members(e, labelled)
        return self[key]


def _fit(evidence: Evidence, trainings: _Trainings) -> JudgeEstimator:
    sample = evidence.text.sample(READ_TOKENS, evidence.seed)
    if not has_words(sample):
        raise InputError("the judge reads words, and this text has only numeric features.")
    evidence, tagger = independent(evidence, sample), evidence.tagger
    if is_student(tagger.lineage) and evidence.seed == tagger.lineage["seed"]:
        evidence = replace(evidence, seed=evidence.seed + 1)  # Or its teachers would judge it.
    may_lend = evidence.own_layers and not evidence.encoder and (evidence.train or evidence.dev)
    if may_lend and (layers := tagger.own_encoder()):
        evidence = replace(evidence, layers=layers)

    if evidence.train is not None and Labelled.of(evidence.train, evidence.dev).dev is None:
        fitted = _with_train_alone(evidence, trainings, sample)
    else:
        fitted = _as_given(evidence, trainings, sample)
    if fitted.calibration.facts.learned and evidence.train is None:  # Dev is the training text.
        as_train = _as_given(replace(evidence, train=evidence.dev, dev=None), trainings, sample)
        fitted = _having_learned(_warned(as_train, fitted.caveats[-1]))
    found = [*fitted.caveats, *student_caveats(tagger, "judge")]
    return replace(fitted, judge=fitted.judge.with_target_counts(sample), caveats=found)


def _with_train_alone(evidence: Evidence, trainings: _Trainings, sample: Corpus) -> JudgeEstimator:
    """A training text serves as dev, if the tagger can be run on it and has not learned it."""
    assert evidence.train is not None
    showing = _showing_on(evidence, evidence.train.thinned(_TESTED_TOKENS))
    has_learned = showing is not None and showing.is_suspect
    if showing and not has_learned:
        as_dev = replace(evidence, train=None, dev=evidence.train.thinned(MOST_DEV_TOKENS))
        fitted = _as_given(as_dev, trainings, sample, is_named_train=True)
        if fitted.calibration.dev:
            return fitted
        has_learned = fitted.calibration.facts.learned
    fitted = _as_given(evidence, trainings, sample)
    return _having_learned(fitted) if has_learned else fitted


def _showing_on(evidence: Evidence, text: Corpus) -> Showing | None:
    if evidence.tagger.is_costly:
        return None
    try:
        return _showing(evidence, text, evidence.tagger.run(text.without_tags()))
    except InputError:  # Stored output, which does not cover this text.
        return None


def _showing(evidence: Evidence, text: Corpus, tagging: Tagging) -> Showing:
    given = tagging.probabilities if is_model(evidence.tagger) else None
    return Showing.of(text, evidence.tagger.tags, tagging.best, given, evidence.conventions)


def _as_given(
    evidence: Evidence, trainings: _Trainings, sample: Corpus, is_named_train: bool = False
) -> JudgeEstimator:
    labelled, trained = trainings.of(evidence)
    if trained is None:
        return _without_labels(evidence, labelled, sample)
    judge, judged = build_panel(evidence, trained, labelled.dev)
    estimator = _uncalibrated(evidence, labelled, judge, trained.profile)
    if labelled.dev is None or judged is None:
        return estimator
    if labelled.dev is not evidence.dev:
        evidence = replace(evidence, dev=labelled.dev)

    sums, (first, tagging) = evidence.dev_sums, next(batches := evidence.dev_batches())
    assert sums is not None
    rows, own = slice(first.n_tokens), _showing(evidence, first, tagging)
    if (sums.counts.right if own.metric == "f1" else sums.counts.correct) < _LEAST_RIGHT:
        return _warned(estimator, caveats.nothing_right(own.trials))
    rival = Showing.of_posterior(first, judge.tags, judged[rows], evidence.conventions)
    if own.betrays_training(rival, is_named_train):
        return _having_learned(_warned(estimator, caveats.dev_seen(own, rival)))

    lexical = reorder_columns(trained.on_dev[0][rows], trained.members[0].tags, judge.tags)
    estimator = _calibrated(estimator, sums, chain([(first, tagging)], batches), judged, lexical)
    lead, weights = rival.errors - own.errors, estimator.calibration.weights
    if lead > 2 * sums.variance(own.metric) ** 0.5 and weights[1] > weights[0]:
        return estimator if judge.encoder else _warned(estimator, caveats.WEAK_JUDGE)
    return estimator


def _without_labels(evidence: Evidence, labelled: Labelled, sample: Corpus) -> JudgeEstimator:
    tags, batches = evidence.tagger.tags, sample.batches(tokens_for(len(evidence.tagger.tags)))
    best = [consensus(evidence, batch, evidence.tagger.run(batch)) for batch in batches]
    trained = self_taught(evidence, sample.with_tags(tags, np.concatenate(best)))
    return _uncalibrated(evidence, labelled, build_panel(evidence, trained, None)[0], None)


def _uncalibrated(
    evidence: Evidence, labelled: Labelled, judge: Panel, old: Profile | None
) -> JudgeEstimator:
    tags, learned, has_judges = evidence.tagger.tags, labelled.tags, bool(evidence.judges)
    facts = Facts(
        train=labelled.train is not None,
        encoder=bool(evidence.encoder),
        layers=bool(evidence.layers),
        judges=has_judges,
        student=is_student(evidence.tagger.lineage),
        tuned=Learned.of(evidence.tagger.lineage).goes_beyond(evidence.train, evidence.dev),
        runs=is_model(evidence.tagger),
    )
    clear = unseen_dev(len(judge.tags), lenient=has_judges or old is not None)
    return JudgeEstimator(
        judge,
        tags,
        tuple(tag for tag in tags if tag not in learned) if old else (),
        evidence.conventions,
        Calibration(facts, equal_weights(2), old, clear),
        formula.fitted(is_entity_tagset(tags), has_dev=False),
        list(caveats.evidence_caveats(labelled, facts)),
    )


def _calibrated(
    estimator: JudgeEstimator,
    sums: SentenceSums,
    batches: Iterator[tuple[Corpus, Tagging]],
    judged: Floats32,
    lexical: Floats32,
) -> JudgeEstimator:
    """Fit the weights on dev's first batch, and record on all what the estimate is compared with.

    Args:
        judged: (T, K) the judge's probabilities there; `lexical` are that member's on the batch.
    """
    tags, known = estimator.judge.tags, estimator.calibration
    first, tagging = next(batches)
    output = Output(tags, tagging.best, first.offsets, estimator.conventions)
    gold = first.tags_in(tags)
    apart = independence(tags, gold, tagging.best, lexical.argmax(axis=1))
    # A peer adds to the judge on dev, which is its home ground, and nothing on new text.
    opinion = None if is_peer(known.facts, apart) else Opinion.of(tagging, output)
    weights = _stacked(judged, opinion, gold)
    estimator = replace(estimator, calibration=replace(known, weights=weights))

    total = _examined(estimator, first, tagging, judged)
    for batch, tagging in batches:
        total += _examined(estimator, batch, tagging, judged[total.profile.tokens :])
    score = sums.values(metric_names(estimator.tags))
    dev = OnDev(
        score,
        {name: sums.variance(name) for name in score},
        tuple(map(float, astuple(sums.counts))),
        list(map(tuple, total.expected.tolist())),
        [loss / total.profile.tokens for loss in total.losses.tolist() if isfinite(loss)],
        dict(zip(RATES, map(tuple, total.rates.tolist()), strict=True)),
        apart,
    )
    return replace(
        estimator,
        calibration=Calibration(known.facts, weights, known.profile, total.clear.by_tag, dev),
        formula=formula.fitted(is_entity_tagset(estimator.tags), has_dev=True),
    )


def _examined(
    estimator: JudgeEstimator, batch: Corpus, tagging: Tagging, judged: Floats32
) -> Statistics:
    return estimator.examine(batch, tagging, judged[: batch.n_tokens].astype(float)).sums()[0]


def _stacked(judged: Floats32, opinion: Opinion | None, gold: Ints) -> tuple[float, ...]:
    """Return the weights of judge and tagger, on as many tokens as have `gold` tags."""
    judge = logs(judged[: len(gold)].astype(float))
    if opinion is None:
        return *fit_weights([judge], gold), 0.0
    return fit_weights([judge, opinion.logs()], gold)


def _warned(estimator: JudgeEstimator, caveat: Caveat) -> JudgeEstimator:
    return replace(estimator, caveats=[*estimator.caveats, caveat])


def _having_learned(estimator: JudgeEstimator) -> JudgeEstimator:
    known = estimator.calibration
    facts = msgspec.structs.replace(known.facts, learned=True)
    clear = unseen_dev(len(estimator.judge.tags), lenient=False)
    return replace(estimator, calibration=replace(known, facts=facts, clear=clear))
