"""Train and calibrate the judge with whatever labelled text there is."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk.chain import Chain
from seqrisk.corpus.corpus import UNLABELLED, Corpus
from seqrisk.corpus.metrics import compare
from seqrisk.estimation.judge.calibration import Calibration, fit_judge_share, fit_judge_sharpness
from seqrisk.estimation.judge.conclusion import Anchor
from seqrisk.estimation.judge.estimator import READ_TOKENS, JudgeEstimator
from seqrisk.estimation.judge.findings import Expected
from seqrisk.estimation.judge.model import Judge
from seqrisk.estimation.judge.opinions import Output, mean_marginals
from seqrisk.estimation.judge.review import Review
from seqrisk.estimation.judge.spelling import Spelling
from seqrisk.estimation.losses import fit_sharpness, sharpened
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.shift import Profile

LABELLED_TOKENS = 110_000


def fit(evidence: Evidence) -> JudgeEstimator:
    """Train a judge, and calibrate it for the evidence's tagger."""
    return fit_each([evidence])[0]


def fit_each(evidences: Sequence[Evidence]) -> list[JudgeEstimator]:
    """Fit an estimator for each; those with the same `train` object share one training."""
    judges: dict[object, Judge] = {}
    estimators = []
    for e in evidences:
        sample = e.text.sample(READ_TOKENS, e.seed)
        if not has_words(sample):
            raise InputError("the judge reads words, and this text has only numeric features.")
        labelled = [c for c in (e.train, e.dev) if c is not None]
        extra = tuple(sorted({t for c in labelled for t in c.tagset} - set(e.tagger.tags)))
        tags = e.tagger.tags + extra
        key = (id(e.train or e), tags, e.encoder, e.seed)
        if key not in judges:
            text = e.train or sample.with_tags(e.tagger.tags, e.tagger.run(sample).best)
            text = text.select(
                np.minimum.reduceat(text.tags_in(tags), text.offsets[:-1]) != UNLABELLED
            )
            if text.n_tokens > LABELLED_TOKENS:
                text = text.select(slice(None, None, -(-text.n_tokens // LABELLED_TOKENS) + 1))
            text = text.with_tags(tags, text.tags_in(tags))
            judges[key] = Judge.train(text, e.encoder, np.random.default_rng(e.seed))
        judge, how, old = judges[key], Calibration(), None
        anchor = Anchor({"accuracy": 0.94, "f1": 0.7, "precision": 0.7, "recall": 0.7}, {})
        if e.dev is not None and e.dev_sums is not None:
            spelling = Spelling.of(e.dev.vocabulary)
            how = _calibrate(e, tags, judge.chains(e.dev, spelling))
            anchor = Anchor(e.dev_score, {n: e.dev_sums.variance(n) for n in e.dev_score})
            old = Profile.of(e.dev, judge.lexicon.counts(spelling.keys).any(axis=1))
        judge = judge.having_read(sample)
        estimators.append(
            JudgeEstimator(judge, e.tagger.tags, extra, e.conventions, how, anchor, old, ())
        )
    return estimators


def has_words(text: Corpus) -> bool:
    """Tell text from sequences of numeric features, whose tokens all have one placeholder."""
    return text.dense is None or len(text.vocabulary) > 1


def _calibrate(e: Evidence, tags: tuple[str, ...], chains: list[Chain]) -> Calibration:
    dev, tagging = e.dev, e.dev_tagging
    gold, output = dev.tags_in(tags), Output.of(tags, tagging.best, dev.offsets, e.conventions)
    how = Calibration(fit_judge_sharpness(chains, gold), fit_sharpness(tagging, gold, dev.offsets))
    judge = output.opinion(mean_marginals(chains, how.judge_sharpness))
    tagger = output.own_opinion(sharpened(tagging, how.tagger_sharpness))
    compared = compare(dev, e.tagger.tags, tagging.best, e.conventions)
    rows, truth = compared.counted, compared.total()
    kept = gold[output.entities.start] != UNLABELLED
    own = np.eye(len(tags))[tagging.best] if tagger is None else tagger.posterior
    how = replace(
        how,
        judge_share=fit_judge_share(judge, own, gold),
        tokens=how.tokens.refitted(
            judge.tokens[rows], tagger and tagger.tokens[rows], compared.correct[rows]
        ),
        entities=how.entities.refitted(
            judge.entities[kept], tagger and tagger.entities[kept], compared.right
        ),
    )
    expected = Expected.of(
        Review.of(output, len(e.tagger.tags), judge, tagger, how), tagging.probabilities
    )
    loss = e.dev_score.get("log_loss")
    return replace(
        how,
        entity_count=(truth.gold + 1) / (float(expected.counts.gold) + 1),
        found=(truth.found + 1) / (truth.right + 1),
        loss=loss * dev.n_tokens / expected.loss if loss and expected.loss > 0 else 1.0,
    )
