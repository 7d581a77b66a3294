"""The ways to adapt a model, and the choice among them."""

from dataclasses import replace
from functools import partial

import numpy as np

from seqrisk.adaptation import teachers
from seqrisk.adaptation.by_moments import adapt_by_moments
from seqrisk.adaptation.correction import corrected
from seqrisk.adaptation.decisions import decided
from seqrisk.adaptation.lessons import Lesson, is_known, with_labels
from seqrisk.adaptation.retraining import Model, retrained
from seqrisk.adaptation.teachers import Teacher
from seqrisk.corpus.corpus import UNLABELLED, Corpus
from seqrisk.corpus.text import Text
from seqrisk.estimation import judge, tensor
from seqrisk.estimation.fitted import fit
from seqrisk.estimation.method import Evidence
from seqrisk.taggers.crf import CRF
from seqrisk.taggers.hmm import HMM

_MOST_TOKENS = 300_000  # A longer text is sampled,
_MOST_CELLS = 15_000_000  # and more so with many tags.
_OLD_TOKENS = 50_000  # Of `train`, or as many as there are of the new text.
_LABEL_WEIGHT = 3.0
_CHECKED_TOKENS = 200_000


def choose(model: Model, evidence: Evidence) -> tuple[str, str]:
    """Return the method that `auto` stands for, and why."""
    text = evidence.text.sample(_CHECKED_TOKENS, evidence.seed)
    own = replace(evidence, tagger=model, text=Text.of(text), train=None, dev=None)
    if tensor.screen(own) is None and fit(own, "tensor").apply(model, own.text, 0.9).trust == "ok":
        method = "moments" if isinstance(model, CRF) else "baum-welch"
        return method, "The text passes the checks for a hidden Markov model."
    if text.dense is not None and len(text.vocabulary) == 1:
        return "self-training", "The moments fail their checks, and the judge needs words."
    if evidence.train is None:
        return "judge", "Without --train the judge learns from the tagger's own tags: expect less."
    return "judge", ""


def learn(method: str, model: Model, evidence: Evidence, labels: Corpus | None) -> Model:
    """Return the model adapted by the named method, not yet checked for harm."""
    teacher: Teacher
    if method == "judge":
        teacher = partial(teachers.judged, evidence, judge.fit(evidence))
    elif method == "co-training":
        teacher = partial(teachers.co_taught, evidence)
    elif method == "self-training":
        teacher = partial(teachers.self_taught, evidence)
    else:  # These give a model. To join it with labelled text, it becomes the teacher.
        if isinstance(model, HMM):
            fitted: Model = model.baum_welch(evidence.text)
        else:
            fitted = adapt_by_moments(replace(evidence, tagger=model))
        if labels is None and (evidence.train is None or isinstance(model, HMM)):
            return fitted
        teacher = partial(teachers.drawn, evidence, fitted)
    return taught(model, evidence, teacher, labels)


def taught(
    model: Model, evidence: Evidence, teacher: Teacher, labels: Corpus | None = None
) -> Model:
    """Return the model retrained on the teacher's tags, the labels and the old text."""
    text = evidence.text.sample(min(_MOST_TOKENS, _MOST_CELLS // len(model.tags)), evidence.seed)
    lessons = [_new_lesson(evidence, teacher, text, labels)]
    if labels is not None:  # The labelled sentences are the last.
        rest, last = np.split(np.arange(len(lessons[0].text)), [-len(labels)])
        lessons = [lessons[0].select(rest), replace(lessons[0].select(last), weight=_LABEL_WEIGHT)]
        lessons = [lesson for lesson in lessons if len(lesson.text)]
    if evidence.train is not None and isinstance(model, CRF):  # An HMM is its old text's counts.
        lessons.append(_old_lesson(evidence, evidence.train, max(_OLD_TOKENS, text.n_tokens)))
    own = [lesson.in_own_tags(model, evidence.conventions) for lesson in lessons]
    return retrained(model, own, evidence.text.threads)


def _new_lesson(
    evidence: Evidence, teacher: Teacher, text: Corpus, labels: Corpus | None
) -> Lesson:
    tags = evidence.tagger.tags
    if labels is None:
        return Lesson(text, decided(teacher(text), text, tags))
    text = Corpus.join([text.select(~np.isin(text.keys, labels.keys)), labels.without_tags()])
    given = np.append(np.full(text.n_tokens - labels.n_tokens, UNLABELLED), labels.tags_in(tags))
    posterior = with_labels(corrected(teacher(text), text, given), given)
    return Lesson(text, with_labels(decided(posterior, text, tags), given))


def _old_lesson(evidence: Evidence, train: Corpus, tokens: int) -> Lesson:
    """The model's own tags stand in for labels that are missing, or that it cannot give."""
    train, tags = Text.of(train).sample(tokens, evidence.seed), evidence.tagger.tags
    text, given = train.without_tags(), train.tags_in(tags)
    if not (known := is_known(given, len(tags))).all():
        given = np.where(known, given, evidence.tagger.run(text).best)
    return Lesson(text, np.eye(len(tags))[given])
