"""The methods of adaptation, the choice among them, and the teacher that each one gives."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from seqrisk import chain, judge, tensor
from seqrisk._base.errors import InputError, option, warn
from seqrisk._base.types import Floats
from seqrisk.adaptation.by_moments import adapt_by_moments
from seqrisk.adaptation.soft_labels import one_hot
from seqrisk.adaptation.trainers import Trainer
from seqrisk.adaptation.trainers.protocol import MOST_TOKENS
from seqrisk.adaptation.trainers.retraining import Model, without_rare_words
from seqrisk.corpus.corpus import Corpus, has_words
from seqrisk.corpus.schemes import is_entity_tagset
from seqrisk.corpus.text import Text
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.result import Caveat
from seqrisk.taggers.linear.hmm import HMM
from seqrisk.taggers.mapped import unmapped
from seqrisk.taggers.protocol import Tagger, distribution

METHODS = ("auto", "judge", "moments", "co-training", "self-training", "baum-welch")


class Method(NamedTuple):
    name: str
    reason: str = ""
    is_auto: bool = True  # Otherwise the user named it.


BETTER_TAGGER = Method("self-training", "The judge is not clearly better, so the tagger teaches.")


@dataclass(frozen=True, slots=True, eq=False)
class Teacher:
    # From some of the new text to (T, K) probabilities of `evidence.tagger.tags`.
    predict_proba: Callable[[Corpus], Floats]
    can_grade: bool = False  # Whether it can tell a better student from a worse one.
    student: Tagger | None = None  # A model that needs no further training, unless on labels.


def check(method: str, trainer: Trainer) -> None:
    """Refuse, before any text is read, a method that cannot train this student."""
    if method not in METHODS:
        raise InputError(f"unknown method {method!r}; choose from {', '.join(METHODS)}.")
    if method == "baum-welch" and trainer.retrains != "hmm":
        raise InputError("Baum-Welch is for HMMs that stay HMMs; use another method.")
    if method == "moments" and trainer.retrains not in ("crf", "hmm"):
        raise InputError("moments adapt a CRF or an HMM in its own kind; use another method.")


def choose(method: str, trainer: Trainer, evidence: Evidence, has_labels: bool = False) -> Method:
    """Return the method that `auto` stands for, or else the one that was named."""
    if method != "auto":
        return Method(method, is_auto=False)
    if trainer.original and trainer.retrains in ("crf", "hmm"):
        trial = _tensor_trial(trainer.original, evidence)
        if trial and trial.is_exact:
            name = "moments" if trainer.retrains == "crf" else "baum-welch"
            return Method(name, "The text passes the checks for a hidden Markov model.")
        if trial and trial.result.diagnostics["route"] == "posterior":
            return Method("moments", "Each word's contexts in this text tell its tags.")
        if not has_words(next(evidence.text.batches())):
            reason = "The moments fail their checks, and the judge needs words."
            return Method("self-training", reason)
    if trainer.original is None and not has_labels and (reason := _unproven(evidence)):
        return Method("self-training", reason)
    if evidence.train is None and not has_labels:
        source = "the tagger's own tags" if evidence.dev is None else "dev alone"
        reason = f"Without the training text the judge learns from {source}: expect less."
        return Method("judge", reason)
    return Method("judge")


def is_peer(evidence: Evidence) -> bool:
    """A CRF or an HMM has as a rule learned the text that the judge learns, and no other."""
    return unmapped(evidence.tagger).kind in ("crf", "hmm")


def _unproven(evidence: Evidence) -> str:
    """Say why the tagger is to teach a new model itself, if nothing can show the judge better."""
    if evidence.dev is not None or evidence.judges:
        return ""
    if evidence.train is None:
        return "There is no labelled text for a judge to learn from, so the tagger teaches."
    if is_peer(evidence):
        return ""
    return (
        "Without dev text nothing shows that the judge is better than this tagger, so the tagger "
        "teaches. If it is a weak one, name the method judge."
    )


def fit(
    method: Method, trainer: Trainer, evidence: Evidence, labels: Corpus | None = None
) -> Teacher:
    if method.name == "judge":
        evidence = evidence if labels is None else _with_labels(evidence, labels)
        return judge_as_teacher(evidence, judge.fit(evidence))
    if method.name == "self-training":
        return Teacher(partial(_own_marginals, evidence))
    if method.name == "co-training":
        if evidence.train is None and is_entity_tagset(evidence.tagger.tags):
            warn(
                f"without {option('train')}, co-training often loses entities; the judge is safer."
            )
        return Teacher(partial(_co_trained, evidence))
    if method.name == "baum-welch":
        model: Model = _baum_welch(cast(HMM, trainer.original), evidence, method.is_auto)
    else:
        model = adapt_by_moments(replace(evidence, tagger=cast(Model, trainer.original)))
    # To join this model with the old text, a CRF has to learn from both. An HMM has those counts.
    is_final = evidence.train is None or model.kind == "hmm"
    return Teacher(partial(sampled_paths, evidence, model), student=model if is_final else None)


def _with_labels(evidence: Evidence, labels: Corpus) -> Evidence:
    """Let the judge learn the labels too. Without `train` it learns dev, by cross-fitting."""
    if evidence.train is not None:
        return replace(evidence, train=Corpus.join([evidence.train, labels, labels]))
    return replace(evidence, dev=Corpus.join([labels, evidence.dev] if evidence.dev else [labels]))


def judge_as_teacher(evidence: Evidence, fitted: judge.JudgeEstimator) -> Teacher:
    """Teach the judge's posterior, which takes the tagger's own into account."""
    posterior = partial(_posterior, evidence.tagger, fitted)
    return Teacher(partial(_by_batch, evidence, posterior), can_grade=True)


def sampled_paths(evidence: Evidence, model: Model, text: Corpus) -> Floats:
    """Draw one path per sentence from the model, so that its pairs of tags count too."""
    tags, table = evidence.conventions.map_tagset(model.tags)
    path = chain.sample(model.scores(text), np.random.default_rng(evidence.seed))
    return one_hot(table[path], len(tags))


def _own_marginals(evidence: Evidence, text: Corpus) -> Floats:
    return _by_batch(evidence, partial(_marginals, evidence.tagger), text)


def _co_trained(evidence: Evidence, text: Corpus) -> Floats:
    from seqrisk.adaptation.cotraining import co_trained

    return co_trained(text, _own_marginals(evidence, text), evidence.tagger.tags, evidence.train)


def _baum_welch(model: HMM, evidence: Evidence, is_checked: bool) -> HMM:
    """Each round helps on text from an HMM. On other text it drifts from the tags' meaning."""
    rounds = 10
    if not (is_checked or ((trial := _tensor_trial(model, evidence)) and trial.is_exact)):
        warn("Baum-Welch tends to do harm on text like this, which is not seen to follow an HMM.")
        rounds = 3
    student = model.baum_welch(evidence.text, rounds)
    return without_rare_words(student, model, evidence.text.sample(MOST_TOKENS, evidence.seed))


def _tensor_trial(model: Tagger, evidence: Evidence) -> tensor.Trial | None:
    trial = tensor.attempt(replace(evidence, tagger=model))
    return None if isinstance(trial, Caveat) else trial


def _by_batch(evidence: Evidence, function: Callable[[Corpus], Floats], text: Corpus) -> Floats:
    spread = replace(evidence.text, shards=Text.of(text).shards)  # On its threads or cluster.
    return np.concatenate(list(spread.map(function, "Teaching")))


def _posterior(tagger: Tagger, fitted: judge.JudgeEstimator, batch: Corpus) -> Floats:
    return fitted.posterior(batch, tagger.run(batch)).probabilities


def _marginals(tagger: Tagger, batch: Corpus) -> Floats:
    return distribution(tagger.run(batch), tagger.tags, tagger.tags)
