"""Train and calibrate the judge with whatever labelled text there is."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.types import Ints
from seqrisk.corpus.corpus import Corpus, has_words
from seqrisk.corpus.metrics import compare
from seqrisk.estimation.judge.calibration import SELF_TAUGHT, Calibration, calibrate
from seqrisk.estimation.judge.caveats import evidence_caveats, is_pupil
from seqrisk.estimation.judge.conclusion import Conclusion, OldDomain
from seqrisk.estimation.judge.estimator import READ_TOKENS, JudgeEstimator
from seqrisk.estimation.judge.findings import Expected, Votes
from seqrisk.estimation.judge.labelled import Labelled
from seqrisk.estimation.judge.model import Judge
from seqrisk.estimation.judge.opinions import Output
from seqrisk.estimation.judge.review import Review
from seqrisk.estimation.judge.school import School
from seqrisk.estimation.losses import sharpened
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.sampling import measured, metric_names

_SELF_TAUGHT_EPOCHS = 4  # With more, the judge learns the tagger's mistakes by heart.
_PROBED_TOKENS = 10_000
_REMEMBERED = 0.8  # A tagger errs less than this times as often on its training text as on dev.


def fit(evidence: Evidence) -> JudgeEstimator:
    """Train a judge, calibrate it for the evidence's tagger, and let it read the new text."""
    return fit_each([evidence])[0]


def fit_each(evidences: Sequence[Evidence]) -> list[JudgeEstimator]:
    """Fit several at once. Those with the same `train` and `dev` objects share one training."""
    schools: dict[object, tuple[Labelled, School | None]] = {}
    calibrated: dict[object, JudgeEstimator] = {}
    estimators = []
    for e in evidences:
        sample = e.text.sample(READ_TOKENS, e.seed)
        if not has_words(sample):
            raise InputError("the judge reads words, and this text has only numeric features.")
        shared = e.train, e.dev, frozenset(e.tagger.tags), e.encoder, e.seed
        if shared not in schools:
            labelled = Labelled.of(e.train, e.dev)
            schools[shared] = labelled, _school(e, labelled)
        labelled, school = schools[shared]
        own = shared, id(e.tagger), e.conventions.ignore, e.conventions.match
        if school is None:
            calibrated[own] = _self_taught(e, labelled, sample)
        elif own not in calibrated:
            calibrated[own] = _taught(e, labelled, school)
        estimators.append(replace(calibrated[own], judge=calibrated[own].judge.having_read(sample)))
    return estimators


def _school(evidence: Evidence, labelled: Labelled) -> School | None:
    tags = sorted({*evidence.tagger.tags, *labelled.tags})
    how = evidence.encoder, evidence.seed, evidence.text.threads
    if labelled.train is not None:
        return School.on_train(tags, labelled.train, labelled.dev, *how)
    if labelled.dev is not None:
        return School.on_dev(tags, labelled.dev, *how)
    return None


def _self_taught(evidence: Evidence, labelled: Labelled, sample: Corpus) -> JudgeEstimator:
    """Learn the tagger's own output, and then judge each word by its spelling and use alone."""
    tags, rng = evidence.tagger.tags, np.random.default_rng(evidence.seed)
    text = sample.with_tags(tags, evidence.tagger.run(sample).best)
    judge = Judge.train(text, evidence.encoder, rng, networks=1, epochs=_SELF_TAUGHT_EPOCHS)
    judge = replace(judge, blind=True)
    old, caveats = OldDomain.without_dev("none", None), list(evidence_caveats(evidence, labelled))
    how = replace(SELF_TAUGHT, pupil=is_pupil(evidence.tagger))
    return JudgeEstimator(judge, tags, (), (), evidence.conventions, how, old, caveats)


def _taught(evidence: Evidence, labelled: Labelled, school: School) -> JudgeEstimator:
    own = evidence.tagger.tags
    extra = tuple(tag for tag in school.tags if tag not in own)
    order = np.array([school.tags.index(tag) for tag in own + extra])
    if labelled.dev is None:
        how, old = Calibration.with_authority(1.0), OldDomain.without_dev("train", school.profile)
    else:
        how, old = _calibrated(evidence, labelled, labelled.dev, school, order)
    how = replace(how, encoder=evidence.encoder is not None, pupil=is_pupil(evidence.tagger))
    unlabelled = tuple(tag for tag in own if tag not in labelled.tags)
    judge, caveats = school.judge.reordered(order), list(evidence_caveats(evidence, labelled))
    return JudgeEstimator(judge, own, extra, unlabelled, evidence.conventions, how, old, caveats)


def _calibrated(
    evidence: Evidence, labelled: Labelled, dev: Corpus, school: School, order: Ints
) -> tuple[Calibration, OldDomain]:
    tags, conventions = evidence.tagger.tags, evidence.conventions
    tagging = evidence.dev_tagging if dev is evidence.dev else None
    tagging = tagging or evidence.tagger.run(dev.without_tags())
    sums = measured(dev, tags, tagging, conventions)
    metrics = sums.values(metric_names(tags))
    variances = {name: sums.variance(name) for name in metrics}
    old = OldDomain(labelled.tier, school.profile, metrics, variances)

    # CRFs and HMMs are home-made as a rule, and other taggers often pretrained.
    kin = tagging.chain is not None or _remembers(evidence, labelled.train, metrics)
    output = Output(tuple(school.tags[k] for k in order), tagging.best, dev, conventions)
    marginals = partial(school.marginals, order)
    how = calibrate(dev, tagging, output, marginals, kin, cross_fitted=labelled.train is None)

    # Estimating dev itself shows how its log loss relates to the one that the judge expects.
    judge = output.opinion(school.marginals(order, how.judge_sharpness))
    tagger = output.own_opinion(sharpened(tagging, how.tagger_sharpness))
    review, mixture = Review.of(output, len(tags), judge, tagger, how)
    votes = Votes.of(output, judge, tagger, mixture, how)
    expected = Expected.of(review, tagging.probabilities)
    loss = Conclusion.of(votes, expected, how, old, school.profile).loss
    return how, replace(old, loss_scale=metrics.get("log_loss", loss) / loss if loss > 0 else 1.0)


def _remembers(evidence: Evidence, train: Corpus | None, on_dev: dict[str, float]) -> bool:
    """Tell whether the tagger was trained on `train`: if so, it does much better there."""
    if train is None:
        return False
    probe = train.select(slice(None, None, -(-train.n_tokens // _PROBED_TOKENS)))
    try:
        best = evidence.tagger.run(probe.without_tags()).best
    except InputError:  # Stored predictions need not cover `train`.
        return False
    seen = compare(probe, evidence.tagger.tags, best, evidence.conventions).total()
    name = "f1" if "f1" in on_dev else "accuracy"
    return 1 - getattr(seen, name) < _REMEMBERED * (1 - on_dev[name])
