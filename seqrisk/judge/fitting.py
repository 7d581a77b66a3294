"""Convene a panel, and calibrate it for a tagger."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.types import Floats32, Ints
from seqrisk.corpus.corpus import Corpus, has_words
from seqrisk.corpus.metrics import Counts, compare
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.corpus.text import tokens_for
from seqrisk.estimation.confidences import Output
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.posterior import best_valid_tags
from seqrisk.estimation.sampling import metric_names
from seqrisk.estimation.students import is_student, student_caveats
from seqrisk.judge import caveats
from seqrisk.judge.breakage import unseen_dev
from seqrisk.judge.estimator import READ_TOKENS, JudgeEstimator
from seqrisk.judge.formula import Calibration, Expectation, Setting
from seqrisk.judge.members import (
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
from seqrisk.judge.shift import Profile
from seqrisk.judge.statistics import Statistics
from seqrisk.taggers.protocol import PlainTagging, Tagging, is_bare, reorder_columns

_LEAST_RIGHT = 10  # Tags or entities on dev; with fewer, no ratio to dev means anything.
_PEER_WEIGHT = 1.5  # A peer's tags earn less than this times the judge's weight.
_PEER_GAP = 0.15  # A tagger that is further behind the judge on dev has learned other conventions.


def fit(evidence: Evidence) -> JudgeEstimator:
    """Train a judge, calibrate it for the evidence's tagger, and let it read the new text."""
    return fit_each([evidence])[0]


def fit_each(evidences: Sequence[Evidence]) -> list[JudgeEstimator]:
    """Fit several at once. Those with the same `train` and `dev` objects share one training."""
    trainings: dict[object, tuple[Labelled, Trained | None]] = {}
    calibrated: dict[object, JudgeEstimator] = {}
    estimators = []
    for given in evidences:
        sample = given.text.sample(READ_TOKENS, given.seed)
        if not has_words(sample):
            raise InputError("the judge reads words, and this text has only numeric features.")
        e = independent(given, sample)
        if is_student(lineage := e.tagger.lineage) and e.seed == lineage["seed"]:
            e = replace(e, seed=e.seed + 1)  # Or these would be the very members that taught it.
        shared = e.train, e.dev, frozenset(e.tagger.tags), e.encoder, e.seed
        if shared not in trainings:
            labelled = Labelled.of(e.train, e.dev)
            trainings[shared] = labelled, train_members(e, labelled)
        labelled, trained = trainings[shared]
        own = shared, id(e.tagger), tuple(e.judges), e.conventions.ignore, e.conventions.match
        if trained is None:
            calibrated[own] = _without_labels(e, labelled, sample)
        elif own not in calibrated:
            calibrated[own] = _with_labels(e, labelled, trained)
        fitted = calibrated[own]
        found = student_caveats(
            e.tagger, "judge", is_student(lineage) and bool(fitted.calibration.score)
        )
        judge = fitted.judge.with_target_counts(sample)
        estimators.append(replace(fitted, judge=judge, caveats=[*fitted.caveats, *found]))
    return estimators


def _without_labels(evidence: Evidence, labelled: Labelled, sample: Corpus) -> JudgeEstimator:
    tags, best = evidence.tagger.tags, []
    for batch in sample.batches(tokens_for(len(tags))):
        best.append(consensus(evidence, batch, tagging := evidence.tagger.run(batch)))
    output = sample.with_tags(tags, np.concatenate(best))
    judge, _ = build_panel(evidence, self_taught(evidence, output), None)
    alone: Setting = "bare, no labels" if is_bare(tagging) else "no labels"
    setting: Setting = "second opinion" if evidence.judges else alone
    return _uncalibrated(evidence, labelled, judge, setting, None)


def _with_labels(evidence: Evidence, labelled: Labelled, trained: Trained) -> JudgeEstimator:
    judge, on_dev = build_panel(evidence, trained, labelled.dev)
    estimator = _uncalibrated(evidence, labelled, judge, "no dev", trained.profile)
    unlabelled = tuple(tag for tag in estimator.tags if tag not in labelled.tags)
    estimator = replace(estimator, unlabelled_tags=unlabelled)
    if labelled.dev is None or on_dev is None:
        return estimator
    if labelled.dev is not evidence.dev:
        evidence = replace(evidence, dev=labelled.dev)
    lexical = on_dev
    if len(judge.members) > 1:
        lexical = reorder_columns(trained.on_dev[0], trained.members[0].tags, judge.tags)
    estimator = _calibrated(estimator, evidence, labelled.train is not None, on_dev, lexical)
    known = estimator.calibration  # A fine-tuned tagger still owes most to its pretraining.
    if is_student(evidence.tagger.lineage) and known.score and known.setting != "pretrained":
        return replace(estimator, calibration=replace(known, setting="student"))
    return estimator


def _uncalibrated(
    evidence: Evidence, labelled: Labelled, judge: Panel, setting: Setting, old: Profile | None
) -> JudgeEstimator:
    clear = unseen_dev(len(judge.tags), lenient=setting == "second opinion")
    calibration = Calibration(setting, equal_weights(2), old, clear, bool(evidence.encoder))
    found = list(caveats.evidence_caveats(labelled, bool(evidence.judges)))
    return JudgeEstimator(judge, evidence.tagger.tags, (), evidence.conventions, calibration, found)


def _calibrated(
    estimator: JudgeEstimator,
    evidence: Evidence,
    has_train: bool,
    judged: Floats32,
    lexical: Floats32,
) -> JudgeEstimator:
    """Fit the weights on dev's first batch, and record on all what the estimate is compared with.

    Args:
        judged: (T, K) the judge's probabilities there; `lexical` are those of that member alone.
    """
    tags, conventions = estimator.judge.tags, estimator.conventions
    dev, sums = evidence.dev, evidence.dev_sums
    assert dev is not None
    assert sums is not None

    def errors_of(probabilities: Floats32) -> float:
        best = best_valid_tags(tags, probabilities, dev.offsets)
        return _errors(compare(dev, tags, best, conventions).total(), tags)

    errors = _errors(sums.counts, tags), errors_of(judged)
    right = sums.counts.right if is_entity_tagset(tags) else sums.counts.correct
    if right < _LEAST_RIGHT:
        return replace(estimator, caveats=[*estimator.caveats, caveats.NOTHING_RIGHT])
    first, tagging = next(batches := evidence.dev_batches())
    trials = sums.counts.trials(metric_names(tags)[0])
    if seen := caveats.dev_seen(*errors, trials, has_train, tagging.chain is not None):
        estimator = replace(estimator, caveats=[*estimator.caveats, seen.caveat])
        if seen.surely:
            return estimator
    if not has_train and is_bare(tagging):
        estimator = replace(estimator, caveats=[*estimator.caveats, caveats.TAGS_ONLY])

    output, gold = Output(tags, tagging.best, first.offsets, conventions), first.tags_in(tags)
    is_peer = has_train and _is_peer(tagging, output, lexical, gold, errors[0], errors_of(lexical))
    # A peer adds to the judge on dev, which is its home ground, and nothing on new text.
    weights = _stacked(judged, None if is_peer else Opinion.of(tagging, output), gold)
    is_outdone = errors[1] - errors[0] > 2 * sums.variance(metric_names(tags)[0]) ** 0.5
    if is_outdone and weights[1] > weights[0] and not estimator.calibration.has_encoder:
        estimator = replace(estimator, caveats=[*estimator.caveats, caveats.WEAK_JUDGE])
    score = sums.values(metric_names(estimator.tags))
    calibration = replace(
        estimator.calibration,
        setting="peer" if is_peer else _other_setting(tagging),
        weights=weights,
        score=score,
        variances={name: sums.variance(name) for name in score},
        counted=sums.counts,
    )
    estimator = replace(estimator, calibration=calibration)
    total = _examined(estimator, first, tagging, judged)
    for batch, tagging in batches:
        total += _examined(estimator, batch, tagging, judged[total.profile.tokens :])
    calibration = replace(calibration, clear=total.clear.by_tag, expected=Expectation.of(total))
    return replace(estimator, calibration=calibration)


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


def _is_peer(
    tagging: Tagging, output: Output, lexical: Floats32, gold: Ints, errors: float, rival: float
) -> bool:
    """Tell whether the tagger does like one that learned the judge's text, and no other.

    Its bare tags decide, so that probabilities that were merely left out change little.
    """
    judge, tagger = _stacked(lexical, Opinion.of(PlainTagging(tagging.best), output), gold)
    return tagger < _PEER_WEIGHT * judge and (
        errors < rival + _PEER_GAP or tagging.chain is not None
    )


def _other_setting(tagging: Tagging) -> Setting:
    """CRFs and HMMs are home-made as a rule, and other taggers pretrained at least in part."""
    if is_bare(tagging):
        return "bare"
    return "pretrained" if tagging.chain is None else "stronger"


def _errors(counts: Counts, tags: Sequence[str]) -> float:
    return float(1 - getattr(counts, metric_names(tags)[0]))
