"""Train and calibrate the judge with whatever labelled text there is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from seqrisk._base.errors import InputError
from seqrisk._base.types import Floats, Ints
from seqrisk.chain import Chain
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.metrics import compare
from seqrisk.estimation.judge.calibration import SELF_TAUGHT, Calibration, calibrate
from seqrisk.estimation.judge.caveats import evidence_caveats, is_pupil
from seqrisk.estimation.judge.conclusion import Conclusion, OldDomain
from seqrisk.estimation.judge.estimator import READ_TOKENS, JudgeEstimator
from seqrisk.estimation.judge.findings import Expected, Votes
from seqrisk.estimation.judge.labelled import Labelled
from seqrisk.estimation.judge.lessons import contiguous_folds
from seqrisk.estimation.judge.model import Judge
from seqrisk.estimation.judge.opinions import Output, mean_marginals
from seqrisk.estimation.judge.review import Review
from seqrisk.estimation.judge.spelling import Spelling
from seqrisk.estimation.losses import sharpened
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.shift import Profile

_DEV_FOLDS = 4
_SELF_TAUGHT_EPOCHS = 4  # With more, the judge learns the tagger's mistakes by heart.
_PROBED_TOKENS = 10_000
_REMEMBERED = 0.8  # A tagger errs less than this times as often on its training text as on dev.


def fit(evidence: Evidence) -> JudgeEstimator:
    """Train a judge, calibrate it for the evidence's tagger, and let it read the new text."""
    return fit_each([evidence])[0]


def fit_each(evidences: Sequence[Evidence]) -> list[JudgeEstimator]:
    """Fit several at once. Those with the same `train` and `dev` objects share one training."""
    schools: dict[object, _School] = {}
    calibrated: dict[object, JudgeEstimator] = {}
    estimators = []
    for e in evidences:
        sample = e.text.sample(READ_TOKENS, e.seed)
        if not has_words(sample):
            raise InputError("the judge reads words, and this text has only numeric features.")
        shared = e.train, e.dev, frozenset(e.tagger.tags), e.encoder, e.seed
        if shared not in schools:
            schools[shared] = _School(Labelled.of(e.train, e.dev), e.tagger.tags, e.encoder, e.seed)
        own = shared, id(e.tagger), e.conventions.ignore, e.conventions.match
        if schools[shared].labelled.tier == "none":
            calibrated[own] = _self_taught(e, schools[shared].labelled, sample)
        elif own not in calibrated:
            calibrated[own] = _taught(e, schools[shared])
        estimators.append(replace(calibrated[own], judge=calibrated[own].judge.having_read(sample)))
    return estimators


def has_words(text: Corpus) -> bool:
    """Tell text from sequences of numeric features, whose tokens all have one placeholder."""
    return text.dense is None or len(text.vocabulary) > 1


@dataclass(frozen=True, eq=False)
class _School:
    """The training, which is the same for all taggers with these tags, in whatever order."""

    labelled: Labelled
    tagger_tags: tuple[str, ...]
    encoder: str | None
    seed: int

    @cached_property
    def tags(self) -> list[str]:
        return sorted({*self.tagger_tags, *self.labelled.tags})

    @cached_property
    def judge(self) -> Judge:
        return self._train(self.labelled.train or self.old_text)

    @cached_property
    def old_text(self) -> Corpus:
        text = self.labelled.dev or self.labelled.train
        if text is None:
            raise LookupError("there is no labelled text")
        return text

    @cached_property
    def profile(self) -> Profile:
        learned = self.labelled.tier != "train and dev"
        return self.judge.profile(self.old_text, Spelling.of(self.old_text.vocabulary), learned)

    @cached_property
    def held_out(self) -> list[list[Chain]]:
        """Scores for consecutive parts of dev, each from a judge that did not learn that part."""
        dev = self.old_text
        if self.labelled.train is not None:
            return [self.judge.chains(dev, Spelling.of(dev.vocabulary))]
        scores, sentences = [], np.arange(len(dev))
        for fold in contiguous_folds(dev, _DEV_FOLDS):
            part, rest = dev.select(fold), np.delete(sentences, fold)
            judge = self._train(dev.select(rest if len(rest) else sentences[:1]))
            scores.append(judge.chains(part, Spelling.of(part.vocabulary)))
        return scores

    def marginals(self, order: Ints, sharpness: float) -> Floats:
        return np.vstack([mean_marginals(part, sharpness) for part in self.held_out])[:, order]

    def _train(self, text: Corpus) -> Judge:
        text = text.with_tags(self.tags, text.tags_in(self.tags))
        networks = 1 if self.labelled.train is None else 2  # Cross-fitting trains five judges.
        return Judge.train(text, self.encoder, np.random.default_rng(self.seed), networks)


def _self_taught(evidence: Evidence, labelled: Labelled, sample: Corpus) -> JudgeEstimator:
    """Learn the tagger's own output, and then judge each word by its spelling and use alone."""
    tags, rng = evidence.tagger.tags, np.random.default_rng(evidence.seed)
    text = sample.with_tags(tags, evidence.tagger.run(sample).best)
    judge = replace(Judge.train(text, evidence.encoder, rng, 1, _SELF_TAUGHT_EPOCHS), blind=True)
    old, caveats = OldDomain.without_dev("none", None), list(evidence_caveats(evidence, labelled))
    how = replace(SELF_TAUGHT, pupil=is_pupil(evidence.tagger))
    return JudgeEstimator(judge, tags, (), (), evidence.conventions, how, old, caveats)


def _taught(evidence: Evidence, school: _School) -> JudgeEstimator:
    labelled, own = school.labelled, evidence.tagger.tags
    extra = tuple(tag for tag in school.tags if tag not in own)
    order = np.array([school.tags.index(tag) for tag in own + extra])
    if labelled.dev is None:
        how, old = Calibration.with_authority(1.0), OldDomain.without_dev("train", school.profile)
    else:
        usable = evidence if labelled.dev is evidence.dev else replace(evidence, dev=labelled.dev)
        how, old = _calibrated(usable, school, own + extra, order)
    how = replace(how, encoder=evidence.encoder is not None, pupil=is_pupil(evidence.tagger))
    unlabelled = tuple(tag for tag in own if tag not in labelled.tags)
    judge, caveats = school.judge.reordered(order), list(evidence_caveats(evidence, labelled))
    return JudgeEstimator(judge, own, extra, unlabelled, evidence.conventions, how, old, caveats)


def _calibrated(
    evidence: Evidence, school: _School, tags: tuple[str, ...], order: Ints
) -> tuple[Calibration, OldDomain]:
    dev, tagging, sums = school.old_text, evidence.dev_tagging, evidence.dev_sums
    if tagging is None or sums is None:
        raise LookupError("there is no dev text")
    output, metrics = (
        Output(tags, tagging.best, dev, evidence.conventions),
        evidence.dev_score,
    )
    kin = _learned_from(evidence, school.labelled.train, chain=tagging.chain is not None)
    how = calibrate(dev, tagging, output, lambda s: school.marginals(order, s), kin)
    variances = {name: sums.variance(name) for name in metrics}
    old = OldDomain(school.labelled.tier, school.profile, metrics, variances)

    judge = output.opinion(school.marginals(order, how.judge_sharpness))
    tagger = output.own_opinion(sharpened(tagging, how.tagger_sharpness))
    review, mixture = Review.of(output, len(evidence.tagger.tags), judge, tagger, how)
    votes, expected = (
        Votes.of(output, judge, mixture, how),
        Expected.of(review, tagging.probabilities),
    )
    loss = Conclusion.of(votes, expected, how, old, school.profile).loss
    return how, replace(old, loss_scale=metrics.get("log_loss", loss) / loss if loss > 0 else 1.0)


def _learned_from(evidence: Evidence, train: Corpus | None, *, chain: bool) -> bool:
    """Tell whether the tagger was trained on the old domain: if so, it remembers `train`."""
    if chain or train is None:
        return chain  # CRFs and HMMs are home-made as a rule, and other taggers often pretrained.
    probe = train.select(slice(None, None, -(-train.n_tokens // _PROBED_TOKENS)))
    try:
        best = evidence.tagger.run(probe.without_tags()).best
    except InputError:  # Stored predictions need not cover `train`.
        return False
    seen = compare(probe, evidence.tagger.tags, best, evidence.conventions).total()
    name = "f1" if "f1" in evidence.dev_score else "accuracy"
    return 1 - getattr(seen, name) < _REMEMBERED * (1 - evidence.dev_score[name])
