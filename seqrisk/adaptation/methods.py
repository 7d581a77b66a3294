"""The ways to adapt a model, and the choice among them."""

from dataclasses import replace
from functools import partial

import numpy as np

from seqrisk._base.errors import warn
from seqrisk._base.naming import option
from seqrisk._base.ragged import token_rows
from seqrisk.adaptation import teachers
from seqrisk.adaptation.by_moments import adapt_by_moments
from seqrisk.adaptation.correction import corrected
from seqrisk.adaptation.decisions import decided
from seqrisk.adaptation.retraining import Model, retrained
from seqrisk.adaptation.soft_labels import SoftLabels, is_known, one_hot, with_labels
from seqrisk.adaptation.teachers import Teacher
from seqrisk.corpus.corpus import UNLABELLED, Corpus, has_words
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.corpus.text import Text
from seqrisk.estimation import judge, tensor
from seqrisk.estimation.method import Evidence
from seqrisk.taggers.linear.crf import CRF
from seqrisk.taggers.linear.hmm import HMM

_MOST_TOKENS = 300_000  # A longer text is sampled,
_MOST_CELLS = 15_000_000  # and more so with many tags.
_OLD_TOKENS = 50_000  # Of `train`, or as many as there are of the new text.
_PULL = 0.2  # Towards the old weights,
_PULL_ALONE = 1.0  # and when only they keep the old domain.
_LABEL_WEIGHT = 3.0


def choose(model: Model, evidence: Evidence) -> tuple[str, str]:
    """Return the method that `auto` stands for, and why."""
    trial = tensor.attempt(replace(evidence, tagger=model))
    if isinstance(trial, tensor.Trial) and trial.is_exact:
        method = "moments" if isinstance(model, CRF) else "baum-welch"
        return method, "The text passes the checks for a hidden Markov model."
    if isinstance(trial, tensor.Trial) and isinstance(trial.estimator, tensor.PosteriorEstimator):
        return "moments", "Each word's contexts in this text tell its tags."
    if not has_words(next(evidence.text.batches())):
        return "self-training", "The moments fail their checks, and the judge needs words."
    if evidence.train is None:
        source = "the tagger's own tags" if evidence.dev is None else "dev alone"
        return "judge", f"Without the training text the judge learns from {source}: expect less."
    return "judge", ""


def learn(
    method: str, model: Model, evidence: Evidence, labels: Corpus | None, *, chosen: bool = False
) -> Model:
    """Return the model adapted by the named method, not yet checked for harm.

    Args:
        chosen: the method came from `choose`, so its conditions need no second check.
    """
    teacher: Teacher
    if method == "judge":
        teacher = partial(teachers.judged, evidence, judge.fit(evidence))
    elif method == "co-training":
        if evidence.train is None and is_entity_tagset(model.tags):
            warn(
                f"without {option('train')}, co-training often loses entities; the judge is safer."
            )
        teacher = partial(teachers.co_taught, evidence)
    elif method == "self-training":
        teacher = partial(teachers.self_taught, evidence)
    else:  # These give a model. To join it with labelled text, it becomes the teacher.
        if method == "baum-welch" and isinstance(model, HMM):
            fitted: Model = _baum_welch(model, evidence, chosen or _follows_an_hmm(model, evidence))
        else:
            fitted = adapt_by_moments(replace(evidence, tagger=model))
        if labels is None and (evidence.train is None or isinstance(model, HMM)):
            return fitted
        teacher = partial(teachers.drawn, evidence, fitted)
    return taught(model, evidence, teacher, labels)


def taught(
    model: Model, evidence: Evidence, teacher: Teacher, labels: Corpus | None = None
) -> Model:
    """Return the model retrained on the teacher's tags for the new text, and on the labels."""
    text = evidence.text.sample(min(_MOST_TOKENS, _MOST_CELLS // len(model.tags)), evidence.seed)
    if labels is None:
        targets = [SoftLabels(text, decided(teacher(text), text, evidence.tagger.tags))]
    else:
        targets = _soft_with_labels(evidence, teacher, text, labels)
    return having_learned(model, evidence, targets)


def having_learned(model: Model, evidence: Evidence, targets: list[SoftLabels]) -> Model:
    """Retrain, going over some of the old text too. An HMM holds that text's counts already."""
    if evidence.train is not None and isinstance(model, CRF):
        tokens = max(_OLD_TOKENS, sum(target.text.n_tokens for target in targets))
        old = Text.of(evidence.train).sample(tokens, evidence.seed)
        targets = [*targets, gold_labels(evidence, old)]
    own = [target.in_own_tags(model, evidence.conventions) for target in targets]
    pull = _PULL_ALONE if evidence.train is None else _PULL
    return retrained(model, own, pull, evidence.text.threads)


def gold_labels(evidence: Evidence, gold: Corpus) -> SoftLabels:
    """The model's own tags stand in for labels that are missing, or that it cannot give."""
    tags, text = evidence.tagger.tags, gold.without_tags()
    given = gold.tags_in(tags)
    if not (known := is_known(given, len(tags))).all():
        given = np.where(known, given, evidence.tagger.run(text).best)
    return SoftLabels(text, one_hot(given, len(tags)))


def _follows_an_hmm(model: Model, evidence: Evidence) -> bool:
    """Tell whether the tensor method's verdict is `ok`, with no sign of dependence."""
    trial = tensor.attempt(replace(evidence, tagger=model))
    return isinstance(trial, tensor.Trial) and trial.is_exact


def _baum_welch(model: HMM, evidence: Evidence, follows_an_hmm: bool) -> HMM:
    """Each round helps on text from an HMM. On other text it drifts from the tags' meaning."""
    if follows_an_hmm:
        return model.baum_welch(evidence.text, 10)
    warn("Baum-Welch tends to do harm on text like this, which is not seen to follow an HMM.")
    return model.baum_welch(evidence.text, 3)


def _soft_with_labels(
    evidence: Evidence, teacher: Teacher, text: Corpus, labels: Corpus
) -> list[SoftLabels]:
    """Labels correct the teacher everywhere, and the sentences that have them weigh more."""
    tags, others = evidence.tagger.tags, text.select(~np.isin(text.keys, labels.keys))
    labels = _each_sentence_once(labels)
    text = Corpus.join([others, labels.without_tags()])
    given = np.append(np.full(others.n_tokens, UNLABELLED), labels.tags_in(tags))
    posterior = with_labels(corrected(teacher(text), text, given), given)
    soft = with_labels(decided(posterior, text, tags), given)
    labelled = SoftLabels(labels.without_tags(), soft[others.n_tokens :], _LABEL_WEIGHT)
    return [labelled, SoftLabels(others, soft[: others.n_tokens])] if len(others) else [labelled]


def _each_sentence_once(labels: Corpus) -> Corpus:
    """A request for single tokens has a copy of the sentence for each; gather their labels."""
    _, first, copy_of = np.unique(labels.keys, return_index=True, return_inverse=True)
    tags, rows = labels.tags_in(labels.tagset), token_rows(labels.offsets, first[copy_of])
    is_given = tags != UNLABELLED
    tags[rows[is_given]] = tags[is_given]
    return labels.with_tags(labels.tagset, tags).select(np.sort(first))
