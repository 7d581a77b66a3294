"""Make an estimator of a trained panel: record the facts, and measure the tagger on dev."""

from collections.abc import Iterator
from dataclasses import astuple, replace
from math import isfinite

from seqrisk._base.types import Floats32, Ints
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.estimation.confidences import Output
from seqrisk.estimation.learned import Learned
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.sampling import SentenceSums, metric_names
from seqrisk.estimation.students import is_student
from seqrisk.judge import caveats, formula
from seqrisk.judge.breakage import unseen_dev
from seqrisk.judge.estimator import JudgeEstimator
from seqrisk.judge.leakage import independence, is_model
from seqrisk.judge.members import Labelled
from seqrisk.judge.panel import Panel
from seqrisk.judge.pooling import Opinion, equal_weights, fit_weights, logs
from seqrisk.judge.rates import RATES
from seqrisk.judge.shift import Profile
from seqrisk.judge.signals import Calibration, Facts, OnDev, is_peer
from seqrisk.judge.statistics import Statistics
from seqrisk.taggers.protocol import Tagging


def uncalibrated(
    evidence: Evidence, labelled: Labelled, judge: Panel, old: Profile | None
) -> JudgeEstimator:
    tags, learned, has_judges = evidence.tagger.tags, labelled.tags, bool(evidence.judges)
    facts = Facts(
        train=labelled.train is not None,
        encoder=bool(evidence.encoder),
        layers=bool(evidence.layers),
        judges=has_judges,
        student=is_student(evidence.tagger.lineage),
        tuned=Learned.of(evidence.tagger.lineage).goes_beyond(evidence.train or evidence.dev),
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


def calibrated(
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
