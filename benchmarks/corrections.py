"""Fit the judge's corrections and intervals, and write seqrisk/estimation/judge/corrections.json.

python -m benchmarks.corrections CORPORA [--reuse] [--parts encoder students]

Coefficients minimise the absolute error, each source counting the same. Intervals come from the
errors that are made on each family of sources when it is left out of that fit.
"""

import argparse
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from importlib.resources import files
from pathlib import Path

import numpy as np

from benchmarks import adaptation
from benchmarks import cases as running
from benchmarks.cases import Case
from seqrisk._base.files import write_text
from seqrisk.estimation.sampling import normal_quantile
from seqrisk.judge import caveats
from seqrisk.judge.formula import (
    LEVELS,
    PLAIN,
    VERSION,
    Correction,
    Estimate,
    Formula,
    key,
    signals,
)

# By setting, the link and the signals of accuracy, F1 and log loss. `--ablate` tries each without.
Terms = Mapping[str, tuple[str, tuple[str, ...]]]
_POOL_LOSS, _NO_LOSS = ("log", ("pool",)), ("log", ("judge",))
TERMS: dict[str, Terms] = {
    "peer": {
        "accuracy": ("log", ("judge", "distance_squared")),
        "f1": ("log", ("judge",)),
        "log_loss": ("log", ("judge",)),
    },
    "stronger": {
        "accuracy": ("logit", ("pool",)),
        "f1": ("logit", ("pool",)),
        "log_loss": _POOL_LOSS,
    },
    "pretrained": {
        "accuracy": ("logit", ("tagger", "clear")),
        "f1": ("logit", ("pool",)),
        "log_loss": _POOL_LOSS,
    },
    "bare": {"accuracy": ("logit", ("pool",)), "f1": ("logit", ("judge",)), "log_loss": _NO_LOSS},
    "no dev": {
        "accuracy": ("log", ("judge", "distance_squared")),
        "f1": ("log", ("judge",)),
        "log_loss": ("log", ("judge", "constant")),
    },
    "no labels": {
        "accuracy": ("logit", ("tagger", "constant")),
        "f1": ("logit", ("judge", "tagger", "constant")),
        "log_loss": ("log", ("pool", "constant")),
    },
    "bare, no labels": {
        "accuracy": ("log", ("judge",)),
        "f1": ("log", ("judge", "constant")),
        "log_loss": _NO_LOSS,
    },
}
TERMS["second opinion"] = {
    "accuracy": ("logit", ("judge", "constant")),
    "f1": ("logit", ("judge", "constant")),
    "log_loss": ("log", ("pool", "constant")),
}
TERMS["student"] = {
    "accuracy": ("logit", ("judge",)),
    "f1": ("logit", ("judge",)),
    "log_loss": ("log", ("judge",)),
}
_WITH_AN_ENCODER: dict[str, Terms] = {
    "stronger": {"f1": ("log", ("judge",))},
    "pretrained": {"accuracy": ("logit", ("pool", "tagger"))},
    "no labels": {"accuracy": ("logit", ("judge", "tagger", "constant"))},
    "bare, no labels": {"f1": ("log", ("pool",))},
}
TERMS |= {key(s, True): {**terms, **_WITH_AN_ENCODER.get(s, {})} for s, terms in TERMS.items()}
# The runs that the tables are fitted on. No two parts share a table.
PARTS = {
    "lexical": ["full", "sixth", "dev-only", "train-only", "no-labels"],
    "encoder": ["encoder", "encoder-dev-only", "encoder-train-only", "encoder-no-labels"],
    "judges": ["second-opinion", "encoder-second-opinion"],
    "students": ["student-judge", "student-encoder"],
}
CHECKED = ["judges", "consensus"]  # These runs use the tables of the others.


def collect(corpora: Path, parts: list[str], args: argparse.Namespace) -> list[Case]:
    runs = [run for part in parts if part != "students" for run in PARTS[part]]
    found = running.collect(corpora, runs, args)
    return found + (adaptation.students(corpora, args) if "students" in parts else [])


def is_usual(case: Case) -> bool:
    """Tell whether a case is of the kind that its setting's correction is for."""
    setting = case.judged.calibration.setting
    twin = case.bare and setting in ("peer", "no dev")  # It equals the case with probabilities.
    unknowable = case.other_conventions or (case.suite == "pretrained" and setting == "no dev")
    other = case.tagger in ("crf", "hmm") or case.run in CHECKED  # Kept for checking.
    other |= case.suite == "pretrained" and case.run in (*PARTS["judges"], *PARTS["students"])
    return not (twin or unknowable or other or is_broken(case))


def is_broken(case: Case) -> bool:
    return any(warning.code == "tagger-broken" for warning in case.result.warnings)


def fit_formulas(cases: list[Case], terms: Terms) -> dict[str, Formula]:
    formulas = {}
    for metric, (link, names) in terms.items():
        if metric == "f1" and cases[0].task != "ner":
            continue
        formula, known = Formula(link, {}), [case for case in cases if metric in case.truth]
        if not known:  # Bare tags have no log loss.
            formulas[metric] = PLAIN[metric]
            continue
        starts, moved = zip(*(_signals(case, metric, formula) for case in known), strict=True)
        truth = np.array([case.truth[metric] for case in known])
        inputs = np.array([[row[name] for name in names] for row in moved])
        wanted = np.array([formula.linked(value) for value in truth]) - starts
        slope = truth if link == "log" else truth * (1 - truth)  # From the link's scale to points.
        fitted = least_absolute(inputs, wanted, slope * _weights(known))
        formulas[metric] = Formula(link, dict(zip(names, fitted.round(3).tolist(), strict=True)))
    return formulas


def least_absolute(inputs: np.ndarray, wanted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Minimise sum w |wanted - inputs @ c| by iteratively reweighted least squares."""
    current = weights
    for _ in range(50):
        root = np.sqrt(current)
        found = np.linalg.lstsq(inputs * root[:, None], wanted * root)[0]
        current = weights / np.maximum(np.abs(wanted - inputs @ found), 1e-3)
    return found


def fit_quantiles(made: list[tuple[Case, Estimate]], metric: str) -> list[float]:
    """Return at each level the conformal quantile of the factor that an interval needed.

    Taggers err together on one shift, so the allowance for a finite sample counts shifts.
    """
    rows = [
        (
            estimate.value(metric) - case.truth[metric],
            estimate.variance(metric, case.judged.calibration, case.judged.repeats),
            estimate.scale(metric, case.judged.totals.profile, case.judged.calibration),
        )
        for case, estimate in made
        if metric in case.truth
    ]
    errors, variance, scale = np.array(rows).T
    weights, found = _weights([case for case, _ in made if metric in case.truth]), []
    n_shifts = len({(case.source, case.target) for case, _ in made})
    for level in LEVELS:
        beyond = np.maximum(errors**2 - normal_quantile(level) ** 2 * variance, 0)
        needed, share = np.sqrt(beyond) / np.maximum(scale, 1e-3), level * (1 + 1 / n_shifts)
        found.append(np.quantile(needed, min(share, 1), weights=weights, method="inverted_cdf"))
    return np.maximum.accumulate(found).round(3).tolist()


def fit(cases: list[Case], terms: Terms) -> dict[str | None, Correction]:
    """Return one task's and setting's correction without each family, and under None with all."""
    usual, families = list(filter(is_usual, cases)), [None, *{case.family for case in cases}]
    formulas = {f: fit_formulas([c for c in usual if c.family != f], terms) for f in families}
    made = [(case, estimate_of(case, formulas[case.family])) for case in usual]
    metrics, fitted = sorted({metric for case in usual for metric in case.truth}), {}
    for family in families:
        others = [(case, estimate) for case, estimate in made if case.family != family]
        fitted[family] = Correction(
            formulas[family], {m: fit_quantiles(others, m) for m in metrics}
        )
    return fitted


def estimate_of(case: Case, formulas: Mapping[str, Formula]) -> Estimate:
    judged = case.judged
    return Estimate.of(judged.totals, judged.calibration, formulas)


def left_out(cases: list[Case], terms: Mapping[str, Terms] = TERMS) -> Iterator[Case]:
    """Yield the cases as a seqrisk would estimate them that had never seen their family."""
    yield from (case for case in cases if case.judged is None)
    for (_, setting), group in _groups(cases).items():
        if not any(map(is_usual, group)):  # Their table was fitted on other runs.
            yield from group
            continue
        fitted = fit(group, terms[setting])
        yield from (_concluded(case, fitted[case.family]) for case in group)


def _concluded(case: Case, correction: Correction) -> Case:
    if is_broken(case):  # No correction applies.
        return case
    judged, estimate = case.judged, estimate_of(case, correction.formulas)
    given = judged.totals.profile, judged.repeats, judged.calibration, correction, case.result.level
    metrics = {name: estimate.interval(name, *given) for name in case.result.metrics}
    warnings = [w for w in case.result.warnings if w.code not in caveats.OF_THE_ESTIMATE]
    warnings += caveats.estimate_caveats(metrics, judged.calibration.score)
    return replace(case, result=replace(case.result, metrics=metrics, warnings=warnings))


def _groups(cases: list[Case]) -> dict[tuple[str, str], list[Case]]:
    groups = {}
    for case in cases:
        if case.judged is not None:
            known = case.judged.calibration
            groups.setdefault((case.task, key(known.setting, known.has_encoder)), []).append(case)
    return groups


def _signals(case: Case, metric: str, formula: Formula) -> tuple[float, dict[str, float]]:
    judged = case.judged
    return signals(metric, formula, judged.totals, judged.calibration)


def _weights(cases: list[Case]) -> np.ndarray:
    keys = [(case.suite, case.source) for case in cases]
    sizes = Counter(keys)
    return np.array([1 / sizes[key] for key in keys])


def ablate(cases: list[Case]) -> None:
    """Print the headline's left-out error with all signals, plainly, and without each signal."""
    for (task, setting), group in sorted(_groups(cases).items()):
        metric, usual = "f1" if task == "ner" else "accuracy", list(filter(is_usual, group))
        link, names = TERMS[setting][metric]
        options = {"all": names} | {f"no {n}": tuple(m for m in names if m != n) for n in names}
        cells = []
        for title, kept in options.items():
            terms = {**TERMS[setting], metric: (link, kept)}
            families = {case.family for case in usual} if kept else ()
            fits = {f: fit_formulas([c for c in usual if c.family != f], terms) for f in families}
            if fits:
                cells.append(f"{title} {_error(usual, fits.get, metric):.2f}")
        print(
            f"{task}, {setting}: plain {_error(usual, lambda _: PLAIN, metric):.2f}",
            *cells,
            sep="; ",
        )


def _error(cases: list[Case], formulas, metric: str) -> float:
    errors = [estimate_of(c, formulas(c.family)).value(metric) - c.truth[metric] for c in cases]
    return 100 * np.average(np.abs(errors), weights=_weights(cases))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--ablate", action="store_true", help="only print what each signal gains")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    running.add_arguments(parser)
    args = parser.parse_args()
    cases = collect(args.corpora, args.parts, args)
    if args.ablate:
        ablate(cases)
        return
    path = files("seqrisk.judge") / "corrections.json"
    stored = json.loads(path.read_bytes()) | {"version": VERSION}
    for (task, setting), group in _groups(cases).items():
        if any(map(is_usual, group)):
            table = stored["entities" if task == "ner" else "tags"]
            table[setting] = asdict(fit(group, TERMS[setting])[None])
    write_text(path, _compact(stored) + "\n")


def _compact(value: object, indent: str = "") -> str:
    """Return JSON with a line for each formula and for each list."""
    if not isinstance(value, dict) or "link" in value:
        return json.dumps(value)
    lines = [f"{indent} {json.dumps(k)}: {_compact(v, indent + ' ')}" for k, v in value.items()]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


if __name__ == "__main__":
    main()
