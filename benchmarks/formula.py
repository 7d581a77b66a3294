"""Fit the judge's formula and its intervals, and write seqrisk/judge/formula.json.

python -m benchmarks.formula CORPORA [--treebanks FOLDER]

The coefficients minimise the absolute error. The intervals come from the errors that are made on
each family of sources when it is left out of that fit.
"""

import argparse
import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import msgspec
import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from benchmarks import cases
from benchmarks.cases import Case
from benchmarks.taggers import GROUP_OF
from seqrisk._base.files import write_text
from seqrisk.estimation.result import CLASS_METRICS, ClassRow
from seqrisk.estimation.sampling import normal_quantile
from seqrisk.estimation.tables import class_row, tag_rows
from seqrisk.judge.formula import LEAST_CLASS, LEVELS, Estimate, Formula, Side, Spread, product
from seqrisk.judge.rates import RATES
from seqrisk.judge.signals import link
from seqrisk.migrations.estimators import INDEPENDENCE

# The terms of each quantity and of the interval's scale, with dev (True) and without.
SHARE = {
    True: "judge judge*erratic judge*tuned pool*outsider tagger*runs*independence ease "
    "ease*outsider ease*probabilities ease*layers sure*erratic clear*erratic clear*student "
    "consistent consistent*weight novel*independence density*independence distance*runs "
    "flattery*far*runs*independence",
    False: "tuned student "
    "learned judge*learned tagger*learned probabilities*learned novel*learned balance*learned "
    "unlearned judge*unlearned pool*unlearned tagger*unlearned probabilities*unlearned "
    "pool*probabilities*unlearned pool*encoder*unlearned pool*judges*unlearned labelled*unlearned "
    "tagger*labelled*unlearned",
}
VALUES = {
    "accuracy": SHARE,
    "f1": SHARE,
    "balance": {True: "judge pool start", False: "constant judge pool tagger"},
    "log_loss": {True: "judge pool", False: "constant pool labelled learned"},
}
SCALE = {
    True: "constant moved extreme far tags train encoder runs tuned independence consistent "
    "ease*ease flattery*flattery",
    False: "constant labelled learned judges runs probabilities height height*probabilities "
    "correction novel novel*novel balance balance*balance",
}
_VALUE_RIDGE, _SCALE_RIDGE = 0.01, 0.001  # There are many cases, but few families.
_USUAL_ERROR = 0.05
_LEAST_ERROR = 0.004  # Below this, the absolute error is treated as a squared one.
_FITTED_LEVEL = 0.9


class Miss(NamedTuple):
    """How far an estimate was from the truth, with all that its interval is made from."""

    case: Case
    error: float  # The linked truth, less the linked estimate.
    variance: float
    doubts: dict[str, float]


def left_out(found: Sequence[Case], part_of: Callable[[Case], str]) -> dict[Case, Estimate]:
    """Return each case's estimate by a formula that has seen no case of the same part."""
    estimates = {}
    for group in _groups(found).values():
        formulas = fit(group, part_of)
        for case in group:
            estimates[case] = Estimate.of(case.signals, formulas[part_of(case)])
    return estimates


def fit(group: Sequence[Case], part_of: Callable[[Case], str]) -> dict[str | None, Formula]:
    """Return one task's formula, with dev or else without: less each part, and with all."""
    parts = [None, *sorted(set(map(part_of, group)))]
    values = {part: _values([c for c in group if part_of(c) != part]) for part in parts}
    misses: dict[str, list[Miss]] = {}
    for case in group:
        estimate = Estimate.of(case.signals, Formula(values[part_of(case)], {}))
        for name, miss in _misses(case, estimate):
            misses.setdefault(name, []).append(miss)
    terms = SCALE[group[0].has_dev].split()
    formulas = {part: Formula(values[part], {}) for part in parts}
    for name, own in misses.items():
        owners = np.array([part_of(miss.case) for miss in own])
        below, above = (_sides(own, sign, terms, owners, parts) for sign in (-1, 1))
        for part in parts:
            formulas[part].spreads[name] = Spread(below[part], above[part])
    return formulas


def _weights(found: Sequence[Case]) -> np.ndarray:
    """A source or a group of taggers with four times the cases counts twice."""
    sources, groups = Counter(c.source for c in found), Counter(GROUP_OF[c.kind] for c in found)
    return np.array([sources[c.source] * groups[GROUP_OF[c.kind]] for c in found]) ** -0.5


def class_rows(case: Case, estimate: Estimate) -> Iterator[tuple[ClassRow, ClassRow]]:
    """Yield each tag's or type's estimated row, and its true one."""
    if case.classes is None:
        return
    tags, tables, truth = case.classes
    if case.task == "ner":
        rows = tables.type_rows(tags, estimate.counts)
    else:
        rows = tag_rows(tags, tables.confusion_for(estimate.counts))
    yield from ((row, class_row(row.name, truth[row.name])) for row in rows if row.name in truth)


def _groups(found: Sequence[Case]) -> dict[tuple[str, bool], list[Case]]:
    groups: dict[tuple[str, bool], list[Case]] = {}
    for case in found:
        groups.setdefault((case.task, case.has_dev), []).append(case)
    return groups


def _values(group: Sequence[Case]) -> dict[str, dict[str, float]]:
    has_dev, found = group[0].has_dev, {}
    for name, terms in VALUES.items():
        if known := [case for case in group if _row(case, name) is not None]:
            rows = np.array([_row(case, name) for case in known])
            coefficients = _least_absolute(
                name, rows[:, 2:], rows[:, 1], rows[:, 0], _weights(known)
            )
            found[name] = _terms(terms[has_dev].split(), coefficients)
    return found


def _terms(names: Sequence[str], coefficients: np.ndarray) -> dict[str, float]:
    return {n: c for n, c in zip(names, coefficients.round(3).tolist(), strict=True) if c}


@cache
def _row(case: Case, name: str) -> list[float] | None:
    """Return a quantity's true value, its start and its terms."""
    truth = dict(case.truth)
    if truth.get("recall"):
        truth["balance"] = truth["precision"] / truth["recall"]
    if name not in truth or name not in case.signals.moves:
        return None
    signals, moves = case.signals.inputs(name), case.signals.moves[name]
    terms = VALUES[name][case.has_dev].split()
    return [
        truth[name],
        moves["start"] + moves["judge"],
        *(product(term, signals) for term in terms),
    ]


def _least_absolute(
    name: str, inputs: np.ndarray, start: np.ndarray, truth: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Reweighted Gauss-Newton steps. A share's error counts in points, and any other's in logs."""
    is_share, found = name in ("accuracy", "f1"), np.zeros(inputs.shape[1])
    wanted = truth if is_share else np.log(np.maximum(truth, 1e-4))
    linked = np.array(
        [link(name, value) for value in truth.clip(0.02, 0.995 if is_share else None)]
    )
    for step in range(20):  # The first is taken from the truth, where the slopes are safe.
        value = expit(linked) if is_share else linked
        slope = value * (1 - value) if is_share else np.ones(len(value))
        target = slope * (linked - start) + wanted - value
        errors = np.maximum(np.abs(wanted - value), _LEAST_ERROR) if step else _USUAL_ERROR
        rows = inputs * slope[:, None]
        weighted, ridge = rows.T * weights / errors, _VALUE_RIDGE * (weights @ slope)
        found = np.linalg.solve(weighted @ rows + ridge * np.eye(len(found)), weighted @ target)
        linked = start + inputs @ found
    return found


def _misses(case: Case, estimate: Estimate) -> Iterator[tuple[str, Miss]]:
    def miss(metric: str, like: str, value: float, truth: float, trials: float) -> Miss:
        if metric != "log_loss":  # A true share of 0 or 1 is not infinitely far away.
            truth = (truth * trials + 0.5) / (trials + 1)
        error, variance = (
            link(metric, truth) - link(metric, value),
            estimate.variance(like, value, trials),
        )
        return Miss(case, error, variance, estimate.doubts(like, value))

    for metric, truth in case.truth.items():
        if np.isfinite(value := estimate.value(metric)) and estimate.counts.measures(metric):
            yield metric, miss(metric, metric, value, truth, estimate.counts.trials(metric))
    for row, true in class_rows(case, estimate):
        for metric in CLASS_METRICS:
            if (trials := row.trials(metric)) >= LEAST_CLASS and true.measures(metric):
                values = getattr(row, metric), getattr(true, metric)
                yield "class", miss(metric, case.headline, *values, trials)


def _sides(
    misses: list[Miss], sign: int, terms: list[str], owners: np.ndarray, parts: list[str | None]
) -> dict[str | None, Side]:
    """Return one side without each part. Its quantiles are of errors over left-out scales."""
    inputs = np.array([[product(term, miss.doubts) for term in terms] for miss in misses])
    errors, variances = np.array([(max(sign * m.error, 0), m.variance) for m in misses]).T
    fitted = {
        part: _log_scale(*(column[owners != part] for column in (inputs, errors, variances)))
        for part in parts
    }
    scales = np.exp((inputs * np.array([fitted[owner] for owner in owners])).sum(axis=1))
    needed = [
        np.sqrt((errors**2 - normal_quantile(level) ** 2 * variances).clip(0)) / scales
        for level in LEVELS
    ]
    sides = {}
    for part, coefficients in fitted.items():
        kept = owners != part
        quantiles = [
            np.quantile(own[kept], (1 + level) / 2)
            for own, level in zip(needed, LEVELS, strict=True)
        ]
        log_scale = _terms(terms, coefficients)
        sides[part] = Side(log_scale, tuple(np.maximum.accumulate(quantiles).round(3).tolist()))
    return sides


def _log_scale(inputs: np.ndarray, errors: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Minimise the smoothed quantile loss of the side's log length. The first term is constant."""
    sampling, tail = normal_quantile(_FITTED_LEVEL) ** 2 * variances, (1 + _FITTED_LEVEL) / 2
    ridge = _SCALE_RIDGE * np.sign(np.arange(inputs.shape[1]))

    def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        own = np.exp(2 * inputs @ coefficients)
        beyond = np.log(errors + 1e-3) - np.log(own + sampling) / 2
        smooth = tail * beyond + np.logaddexp(0, -10 * beyond) / 10
        slope = (expit(-10 * beyond) - tail) * own / (own + sampling) / len(errors)
        penalty = ridge * coefficients
        return smooth.mean() + penalty @ coefficients / 2, slope @ inputs + penalty

    return minimize(loss, np.zeros(inputs.shape[1]), jac=True, method="L-BFGS-B").x.round(3)


def as_migrated(case: Case) -> Case:
    """Return the case without what an estimator of format 2 did not record."""
    independence = INDEPENDENCE["pretrained" if case.signals.shared["outsider"] else "peer"]
    shared = dict(case.signals.shared, independence=independence, erratic=0.0)
    shared |= dict.fromkeys({*RATES, "runs", "tuned", "layers"} - {"clear"}, 0.0)
    return replace(case, signals=replace(case.signals, shared=shared))


def _compact(value: object, indent: str = "") -> str:
    """Return JSON with a line for each set of terms and for each list."""
    if not isinstance(value, dict) or all(isinstance(inner, float) for inner in value.values()):
        return json.dumps(value)
    lines = [f"{indent} {json.dumps(k)}: {_compact(v, indent + ' ')}" for k, v in value.items()]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    cases.add_arguments(parser)
    stored: dict[str, dict] = {"tags": {}, "entities": {}}
    for (task, has_dev), group in sorted(_groups(cases.collect(parser.parse_args())).items()):
        groups = {"dev" if has_dev else "no dev": group}
        if has_dev:
            groups["format 2"] = list(map(as_migrated, group))
        for name, own in groups.items():
            formula = msgspec.to_builtins(fit(own, lambda case: case.family)[None])
            stored["entities" if task == "ner" else "tags"][name] = formula
    write_text(files("seqrisk.judge") / "formula.json", _compact(stored) + "\n")


if __name__ == "__main__":
    main()
