"""The ways to adapt a model, and the choice among them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from seqrisk import judge, tensor
from seqrisk._base.errors import InputError, option, warn
from seqrisk.adaptation import teachers
from seqrisk.adaptation.by_moments import adapt_by_moments
from seqrisk.adaptation.harm import KeptBack
from seqrisk.adaptation.pseudo_labels import PseudoLabels, with_old_text
from seqrisk.adaptation.retraining import Model
from seqrisk.adaptation.teachers import Teacher
from seqrisk.adaptation.trainers.linear import LinearTrainer
from seqrisk.adaptation.trainers.protocol import Candidate, Trainable
from seqrisk.corpus.corpus import Corpus, has_words
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.estimation.method import Evidence
from seqrisk.taggers.linear.crf import CRF
from seqrisk.taggers.linear.hmm import HMM

METHODS = ("auto", "judge", "moments", "co-training", "self-training", "baum-welch")


@dataclass(frozen=True, slots=True, eq=False)
class Learning:
    """A training that has not begun, and what of the new text it uses."""

    candidates: Iterator[Candidate]
    text: Corpus | None = None
    kept_back: KeptBack | None = None


def check(method: str, trainer: Trainable) -> None:
    if method not in METHODS:
        raise InputError(f"unknown method {method!r}; choose from {', '.join(METHODS)}.")
    if method == "baum-welch" and not isinstance(trainer.original, HMM):
        raise InputError("Baum-Welch is for HMMs that stay HMMs; use another method.")
    if method == "moments" and not isinstance(trainer, LinearTrainer):
        raise InputError("moments adapt a CRF or an HMM in its own kind; use another method.")


def choose(trainer: Trainable, evidence: Evidence) -> tuple[str, str]:
    """Return the method that `auto` stands for, and why."""
    if isinstance(trainer, LinearTrainer):
        trial = tensor.attempt(replace(evidence, tagger=trainer.original))
        if isinstance(trial, tensor.Trial) and trial.is_exact:
            method = "moments" if isinstance(trainer.original, CRF) else "baum-welch"
            return method, "The text passes the checks for a hidden Markov model."
        if isinstance(trial, tensor.Trial) and isinstance(
            trial.estimator, tensor.PosteriorEstimator
        ):
            return "moments", "Each word's contexts in this text tell its tags."
        if not has_words(next(evidence.text.batches())):
            return "self-training", "The moments fail their checks, and the judge needs words."
    if evidence.train is None:
        source = "the tagger's own tags" if evidence.dev is None else "dev alone"
        return "judge", f"Without the training text the judge learns from {source}: expect less."
    return "judge", ""


def learn(
    method: str, trainer: Trainable, evidence: Evidence, labels: Corpus | None, chosen: bool = False
) -> Learning:
    """Set up the training by the named method.

    Args:
        chosen: the method came from `choose`, so its conditions need no second check.
    """
    if method == "judge":
        return judged(trainer, evidence, judge.fit(evidence), labels)
    if method == "self-training":
        return taught(trainer, evidence, partial(teachers.self_taught, evidence), labels)
    if method == "co-training":
        if evidence.train is None and is_entity_tagset(evidence.tagger.tags):
            warn(
                f"without {option('train')}, co-training often loses entities; the judge is safer."
            )
        return taught(trainer, evidence, partial(teachers.co_taught, evidence), labels)
    assert isinstance(trainer, LinearTrainer)
    model = trainer.original
    if method == "baum-welch" and isinstance(model, HMM):
        fitted: Model = _baum_welch(model, evidence, chosen or _follows_an_hmm(model, evidence))
    else:
        fitted = adapt_by_moments(replace(evidence, tagger=model))
    if labels is None and (evidence.train is None or isinstance(model, HMM)):
        return Learning(trainer.back_from(fitted))
    # To join that model with labelled text, it becomes the teacher.
    return taught(trainer, evidence, partial(teachers.drawn, evidence, fitted), labels)


def judged(
    trainer: Trainable, evidence: Evidence, fitted: judge.JudgeEstimator, labels: Corpus | None
) -> Learning:
    """Of all teachers only the judge can check a student, so only it keeps sentences back."""
    return taught(trainer, evidence, partial(teachers.judged, evidence, fitted), labels, True)


def taught(
    trainer: Trainable,
    evidence: Evidence,
    teacher: Teacher,
    labels: Corpus | None = None,
    keep_back: bool = False,
) -> Learning:
    """Learn the teacher's tags for the new text, the labels, and some of the old text."""
    new = PseudoLabels.of(trainer, evidence, teacher, labels, keep_back)
    candidates = trainer.candidates(with_old_text(trainer, evidence, new.learned), evidence)
    return Learning(candidates, Corpus.join([part.text for part in new.learned]), new.kept_back)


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
