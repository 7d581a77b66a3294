"""Train with CRFsuite's objective, choice of features and stopping rule, and log as it does."""

import math
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from fractions import Fraction
from typing import Any

import numpy as np
from pycrfsuite._logparser import LabelScore

from seqrisk import chain
from seqrisk._base.errors import InputError
from seqrisk._base.types import Ints
from seqrisk.corpus.corpus import Corpus
from seqrisk.taggers.linear.chain_model import check_size
from seqrisk.taggers.linear.crf import CRF
from seqrisk.taggers.linear.design import Attributes
from seqrisk.taggers.linear.features import Features
from seqrisk.taggers.linear.lbfgs import Iterate
from seqrisk.taggers.linear.parameters import Parameters
from seqrisk.taggers.linear.supervised import labelled_problem

_LINE_SEARCHES = ("MoreThuente", "Backtracking", "StrongBacktracking")
_LEAST = {"min_freq": -math.inf, "num_memories": 1, "max_linesearch": 1}  # 0 for the others.


@dataclass(frozen=True, slots=True)
class LBFGSSettings:
    """The parameters that CRFsuite's L-BFGS takes, with its defaults."""

    min_freq: float = 0.0
    all_possible_states: bool = False
    all_possible_transitions: bool = False
    c1: float = 0.0
    c2: float = 1.0
    max_iterations: int = 0  # No limit.
    num_memories: int = 6
    epsilon: float = 1e-5
    period: int = 10
    delta: float = 1e-5
    linesearch: str = "MoreThuente"  # Ours always backtracks, and ends at the same minimum.
    max_linesearch: int = 20

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "LBFGSSettings":
        if foreign := given.keys() - {own.name for own in fields(cls)}:
            raise InputError(
                f"{min(foreign)} is not a parameter of the algorithm 'lbfgs'; leave it out, or "
                "name the algorithm that it belongs to."
            )
        checked = {name: _checked(name, value) for name, value in given.items()}
        return cls(**{name: type(getattr(cls(), name))(value) for name, value in checked.items()})


def _checked(name: str, value: Any) -> Any:
    """CRFsuite takes numbers as strings too, such as those of a configuration file."""
    if name == "linesearch":
        if value not in _LINE_SEARCHES:
            raise InputError(f"unknown linesearch {value!r}; choose from {_LINE_SEARCHES}.")
        return value
    with suppress(TypeError, ValueError):
        if _LEAST.get(name, 0) <= float(value) < math.inf:
            return float(value)
    raise InputError(
        f"{name} must be a finite number from {_LEAST.get(name, 0)} up, not {value!r}."
    )


@dataclass
class TrainingLog:
    """The figures of python-crfsuite's `TrainLogParser`, under its names."""

    featgen_num_features: int
    featgen_seconds: float
    training_seconds: float = 0.0
    iterations: list[dict[str, Any]] = field(default_factory=list)

    @property
    def last_iteration(self) -> dict[str, Any] | None:
        return self.iterations[-1] if self.iterations else None


def train(
    corpus: Corpus, features: Features, settings: LBFGSSettings, dev: Corpus | None, verbose: bool
) -> tuple[CRF, TrainingLog]:
    """Minimise -log likelihood + c1 |w|_1 + c2 |w|^2. `dev` is only scored, for the log."""
    began, index = time.perf_counter(), Attributes(growing=True)
    design = features.design(corpus, index)
    check_size(len(index), len(corpus.tagset))
    names = index.names()
    problem = labelled_problem(
        design,
        corpus,
        settings.c1,
        settings.c2,
        settings.min_freq,
        all_states=settings.all_possible_states,
        all_transitions=settings.all_possible_transitions,
    )
    held_out = None if dev is None else features.design(dev, Attributes(names))
    log = TrainingLog(len(problem.initial), time.perf_counter() - began)
    began = time.perf_counter()

    def is_done(losses: Sequence[float], iterate: Iterate) -> bool:
        entry = _entry(iterate, len(losses) - 1, time.perf_counter() - began - log.training_seconds)
        if entry["num"]:
            if dev is not None and held_out is not None:
                best = chain.viterbi(problem.parameters(iterate.x).chain(held_out, dev.offsets))
                entry |= _scores(dev, corpus.tagset, best)
            log.iterations.append(entry)
            log.training_seconds += entry["time"]
            if verbose:
                print(_line(entry))
        return _has_converged(entry, losses, settings)

    parameters = problem.solve(
        settings.max_iterations, 1, is_done, settings.num_memories, settings.max_linesearch
    )
    return _pruned(corpus.tagset, names, parameters, features), log


def _has_converged(
    entry: Mapping[str, Any], losses: Sequence[float], settings: LBFGSSettings
) -> bool:
    period = settings.period
    return entry["error_norm"] <= settings.epsilon * max(1.0, entry["feature_norm"]) or (
        0 < period <= entry["num"]
        and losses[-1 - period] - losses[-1] < settings.delta * losses[-1]
    )


def _pruned(
    tags: tuple[str, ...], names: list[str], parameters: Parameters, features: Features
) -> CRF:
    """Like CRFsuite, forget the attributes that have no weight."""
    kept = np.flatnonzero(parameters.weights.any(axis=1))
    rest = parameters.transition, parameters.start, parameters.end
    pruned = Parameters.of(parameters.weights[kept], *rest)
    return CRF(tags, [names[row] for row in kept.tolist()], pruned, features)


def _entry(iterate: Iterate, number: int, seconds: float) -> dict[str, Any]:
    return {
        "num": number,
        "scores": {},
        "loss": float(iterate.value),
        "feature_norm": float(np.linalg.norm(iterate.x)),
        "error_norm": float(np.linalg.norm(iterate.pseudo_gradient)),
        "active_features": int(np.count_nonzero(iterate.x)),
        "linesearch_trials": iterate.trials,
        "linesearch_step": iterate.step,
        "time": seconds,
    }


def _scores(dev: Corpus, tags: Iterable[str], best: Ints) -> dict[str, Any]:
    """Averages count a label that dev lacks as 0, as CRFsuite's do."""
    names = list(dict.fromkeys([*tags, *dev.tagset]))
    gold = dev.tags_in(names)
    right = best == gold
    match, model, ref = (np.bincount(t, minlength=len(names)) for t in (gold[right], best, gold))
    shares = np.array([match, match, 2 * match]) / np.maximum([model, ref, model + ref], 1)
    rows = zip(match.tolist(), model.tolist(), ref.tolist(), *shares.tolist(), strict=True)
    absent = LabelScore(0, 0, 0, None, None, None)
    scores = [LabelScore(*row) if row[2] else absent for row in rows]
    averages = zip(("avg_precision", "avg_recall", "avg_f1"), shares.mean(axis=1), strict=True)
    whole = np.logical_and.reduceat(right, dev.offsets[:-1])
    return {
        "scores": dict(zip(names, scores, strict=True)),
        **{name: float(average) for name, average in averages},
        "item_accuracy": Fraction(int(right.sum()), len(right)),
        "item_accuracy_float": float(right.mean()),
        "instance_accuracy": Fraction(int(whole.sum()), len(whole)),
        "instance_accuracy_float": float(whole.mean()),
    }


def _line(entry: Mapping[str, Any]) -> str:
    line = "Iter {num:<3} time={time:<5.2f} loss={loss:<8.2f} active={active_features:<5}"
    if entry["scores"]:
        line += " F1={avg_f1:.3f} accuracy={item_accuracy_float:.3f}"
    return line.format(**entry).rstrip()
