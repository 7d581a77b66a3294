"""Decide which labelled text trains the panel, and which can calibrate it for a tagger."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import chain

import msgspec
import numpy as np

from seqrisk._base.errors import InputError
from seqrisk.corpus.corpus import Corpus, has_words
from seqrisk.corpus.text import tokens_for
from seqrisk.estimation.learned import Learned
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.result import Caveat
from seqrisk.estimation.students import is_student, student_caveats
from seqrisk.judge import caveats
from seqrisk.judge.breakage import unseen_dev
from seqrisk.judge.calibrating import calibrated, uncalibrated
from seqrisk.judge.estimator import READ_TOKENS, JudgeEstimator
from seqrisk.judge.leakage import Showing, is_model
from seqrisk.judge.members import (
    MOST_DEV_TOKENS,
    Labelled,
    Trained,
    build_panel,
    consensus,
    independent,
    self_taught,
    split,
    train_members,
)
from seqrisk.judge.signals import Calibration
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
    def __init__(self) -> None:
        self.split = cache(split)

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
    evidence, tagger = _with_unlearned_dev(independent(evidence, sample)), evidence.tagger
    if is_student(tagger.lineage) and evidence.seed == tagger.lineage["seed"]:
        evidence = replace(evidence, seed=evidence.seed + 1)  # Or its teachers would judge it.
    may_lend = evidence.own_layers and not evidence.encoder and (evidence.train or evidence.dev)
    if may_lend and (layers := tagger.own_encoder()):
        evidence = replace(evidence, layers=layers)

    if evidence.train is not None and Labelled.of(evidence.train, evidence.dev).dev is None:
        fitted = _with_train_alone(evidence, trainings, sample)
    else:
        fitted = _as_given(evidence, trainings, sample)
        if fitted.calibration.facts.learned:  # Dev is training text.
            train = Corpus.join([text for text in (evidence.train, evidence.dev) if text])
            as_train = replace(evidence, train=train, dev=None)
            fitted = _warned(_with_learned_train(as_train, trainings, sample), fitted.caveats[-1])
    found = [*fitted.caveats, *student_caveats(tagger, "judge")]
    return replace(fitted, judge=fitted.judge.with_target_counts(sample), caveats=found)


def _with_unlearned_dev(evidence: Evidence) -> Evidence:
    """Move to train those of dev's sentences that the tagger has learned, by its lineage."""
    if (train := evidence.train) is None or (dev := evidence.dev) is None:
        return evidence
    learned = np.isin(dev.keys, Learned.of(evidence.tagger.lineage).sentences)
    if not learned[dev.telling].any():
        return evidence
    rest = None if learned.all() else dev.select(~learned)
    return replace(evidence, train=Corpus.join([train, dev.select(learned)]), dev=rest)


def _with_train_alone(evidence: Evidence, trainings: _Trainings, sample: Corpus) -> JudgeEstimator:
    """A training text serves as dev, if the tagger can be run on it and has not learned it."""
    assert evidence.train is not None
    showing = _showing_on(evidence, tested := evidence.train.thinned(_TESTED_TOKENS))
    has_learned = showing is not None and (showing.is_suspect or evidence.tagger.knows(tested))
    if showing and not has_learned:
        as_dev = replace(evidence, train=None, dev=evidence.train.thinned(MOST_DEV_TOKENS))
        fitted = _as_given(as_dev, trainings, sample, is_named_train=True)
        if fitted.calibration.dev:
            return fitted
        has_learned = fitted.calibration.facts.learned
    return (_with_learned_train if has_learned else _as_given)(evidence, trainings, sample)


def _with_learned_train(
    evidence: Evidence, trainings: _Trainings, sample: Corpus
) -> JudgeEstimator:
    """No labelled text is new to the tagger, but some can be kept from a twin of it."""
    labelled = Labelled.of(evidence.train, evidence.dev)
    if twinned := _twinned(evidence, labelled.train, trainings):
        fitted = _as_given(twinned, trainings, sample)
        if fitted.calibration.dev:
            known = _with_facts(fitted.calibration, learned=True, twin=True)
            found = caveats.evidence_caveats(labelled, known.facts)
            return replace(fitted, calibration=known, caveats=list(found))
    return _having_learned(_as_given(evidence, trainings, sample))


def _twinned(evidence: Evidence, text: Corpus | None, trainings: _Trainings) -> Evidence | None:
    """An adapted model has no twin, and nor has one that lacks some of the text's tags."""
    tagger, tags = evidence.tagger, evidence.tagger.tags
    if not evidence.may_split or tagger.lineage or not text or len(tags) in text.tags_in(tags):
        return None
    if (parts := trainings.split(text)) is None:
        return None
    train, dev = parts
    try:
        twin = tagger.twin(text, train.with_tags(tags, train.tags_in(tags)))
    except InputError:  # Train lacks the columns or items that the tagger reads.
        return None
    return replace(evidence, tagger=twin, train=train, dev=dev) if twin else None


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
    estimator = uncalibrated(evidence, labelled, judge, trained.profile)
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
    estimator = calibrated(estimator, sums, chain([(first, tagging)], batches), judged, lexical)
    lead, weights = rival.errors - own.errors, estimator.calibration.weights
    if lead > 2 * sums.variance(own.metric) ** 0.5 and weights[1] > weights[0]:
        return estimator if judge.encoder else _warned(estimator, caveats.WEAK_JUDGE)
    return estimator


def _without_labels(evidence: Evidence, labelled: Labelled, sample: Corpus) -> JudgeEstimator:
    tags, batches = evidence.tagger.tags, sample.batches(tokens_for(len(evidence.tagger.tags)))
    best = [consensus(evidence, batch, evidence.tagger.run(batch)) for batch in batches]
    trained = self_taught(evidence, sample.with_tags(tags, np.concatenate(best)))
    return uncalibrated(evidence, labelled, build_panel(evidence, trained, None)[0], None)


def _warned(estimator: JudgeEstimator, caveat: Caveat) -> JudgeEstimator:
    return replace(estimator, caveats=[*estimator.caveats, caveat])


def _having_learned(estimator: JudgeEstimator) -> JudgeEstimator:
    known = _with_facts(estimator.calibration, learned=True)
    clear = unseen_dev(len(estimator.judge.tags), lenient=False)
    return replace(estimator, calibration=replace(known, clear=clear))


def _with_facts(known: Calibration, **facts: bool) -> Calibration:
    return replace(known, facts=msgspec.structs.replace(known.facts, **facts))
