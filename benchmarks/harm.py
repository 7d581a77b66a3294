"""Fit how far each sign of dependence moves the tensor method, and check it on left-out text.

python -m benchmarks.harm CORPORA [--write]

Runs are cached with their signs, so the cache outlives a change of weights but no other.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import minimize

import seqrisk
from benchmarks import dependent_chains, switching_cases
from benchmarks.tensor import METRICS, header
from seqrisk import CRF, HMM, Corpus
from seqrisk._base.files import write_text
from seqrisk.corpus.text import Text
from seqrisk.estimation.method import Evidence
from seqrisk.tensor import PosteriorEstimator, TensorEstimator, Trial, verdict
from seqrisk.tensor.fitting import both_routes
from seqrisk.tensor.screening import Sample

SIGNS = {
    "moments": ("scores", "residual", "words"),
    "moments with gap": ("residual", "words", "gap"),
    "posterior": ("residual", "words", "doubt", "disagreement", "smallness"),
}
GENERATED = tuple(kind.__name__ for kind in dependent_chains.KINDS)
COARSE = ({"NOUN"}, {"PROPN"}, {"NOUN", "PROPN", "VERB", "ADJ", "ADV"})  # Against all other tags.
Z, FREEDOM = 1.645, 4
Run = dict[str, Any]


def cases(corpora: Path) -> Iterator[tuple[str, CRF | HMM, Corpus]]:
    for shift in switching_cases.shifts(corpora):
        for _, tagger in shift.taggers():
            yield "splices" if shift.kind == "splice" else shift.corpus, tagger, shift.text
    old = seqrisk.read(corpora / "pos/en_ewt/reviews.train.conllu.xz")
    for file in ("en_atis/flights", "en_tweebank/tweets"):
        new = seqrisk.read(corpora / f"pos/{file}.conllu.xz").select(slice(1500))
        for tags in COARSE:
            train, text = (
                c.with_tags(["REST", "CLASS"], np.isin(c.tagset, list(tags))[c.tag_ids].astype(int))
                for c in (old, new)
            )
            yield "word classes", HMM.fit(train), text
    for kind, _, tagger, text in dependent_chains.cases():
        yield kind, tagger, text


def runs_of(source: str, tagger: CRF | HMM, text: Corpus) -> Iterator[Run]:
    """Yield each route that applies, unless something else than its harm rules it out."""
    sample = Sample(Evidence(tagger, Text.of(text.without_tags())))
    truth, tagging = seqrisk.score(tagger, text).metrics, sample.tagging
    if sample.is_local_chain:
        moments = TensorEstimator.fit(sample, tagging.chain)
        trials = both_routes(sample, moments)
        if not any(moments.signs.values()):  # The product then looks no further.
            trials = Trial.of(moments, sample.text, tagging), trials[1]
    else:
        trials = (Trial.of(PosteriorEstimator.fit(sample), sample.text, tagging),)
    confidence = float(tagging.probabilities[np.arange(text.n_tokens), tagging.best].mean())
    for result in (trial.result for trial in trials):
        if all(w.code == "dependent-views" for w in result.warnings if w.trust == "unreliable"):
            errors = {name: m.value - truth[name].value for name, m in result.metrics.items()}
            own = {"doubt": 1 - confidence, "error": confidence - truth["accuracy"].value}
            yield {"source": source, "errors": errors, "confidence": own, **result.diagnostics}


def columns(runs: list[Run], metric: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the errors, their standard errors, and weights under which all sources are equal."""
    sources = [run["source"] for run in runs]
    return (
        np.array([run["errors"][metric] for run in runs]),
        np.array([run["standard_errors"][metric] for run in runs]),
        np.array([1 / sources.count(source) for source in sources]),
    )


def signs_of(runs: list[Run], route: str, metric: str) -> np.ndarray:
    signs = np.array([[run["signs"][name] for name in SIGNS[route]] for run in runs])
    return signs * [[run["score_spread"] if metric == "log_loss" else 1] for run in runs]


def fit_weights(runs: list[Run], metric: str, signs: np.ndarray) -> np.ndarray:
    """Maximise a Student likelihood, then scale the weights until 90% of the runs are covered."""
    errors, noise, counts = columns(runs, metric)

    def variance(weights: np.ndarray) -> np.ndarray:
        return noise**2 + np.square(signs) @ np.square(weights)

    def loss(logs: np.ndarray) -> float:
        spread = variance(np.exp(logs))
        return counts @ (np.log(spread) + (FREEDOM + 1) * np.log1p(errors**2 / spread / FREEDOM))

    start = np.log(0.5 * np.abs(errors).mean() / (signs.mean(axis=0) + 1e-9))
    weights = np.exp(minimize(loss, start, method="L-BFGS-B").x)
    counts = counts * signs.any(axis=1)  # No weight widens the others' intervals.
    for scale in 1.02 ** np.arange(200):
        if counts @ (errors**2 <= Z**2 * variance(scale * weights)) >= 0.9 * counts.sum():
            break
    return scale * weights


def fit(runs: list[Run], route: str) -> dict[str, Any]:
    found = {m: fit_weights(runs, m, signs_of(runs, route, m)).round(4).tolist() for m in METRICS}
    return {m: dict(zip(SIGNS[route], weights, strict=True)) for m, weights in found.items()}


def checked(runs: list[Run], route: str, weights: dict[str, Any]) -> str:
    covered = []
    for metric in METRICS:  # The accuracy is last.
        errors, noise, _ = columns(runs, metric)
        bias = np.square(signs_of(runs, route, metric)) @ np.square([*weights[metric].values()])
        reach = Z * np.sqrt(noise**2 + bias)
        covered.insert(0, abs(errors) <= reach)
    points = f"{100 * abs(errors).mean():.1f}|{100 * np.median(reach):.1f}"
    shares = (f"{np.mean(c):.0%}" for c in (abs(errors) <= Z * noise, *covered))
    return "|".join([str(len(runs)), points, *shares])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--cache", type=Path, default=Path(".cache/harm.json"))
    parser.add_argument("--write", action="store_true", help="replace the package's weights")
    args = parser.parse_args()
    if not args.cache.exists():
        args.cache.parent.mkdir(parents=True, exist_ok=True)
        write_text(args.cache, json.dumps([r for c in cases(args.corpora) for r in runs_of(*c)]))
    every = json.loads(args.cache.read_text())
    fitted: dict[str, Any] = {"version": 1}
    header(
        "Route|Left out|Runs|Error, points|Median half-width|Covered without harm"
        "|Covered|Covered, log loss"
    )
    for route in SIGNS:
        runs = [run for run in every if route.startswith(run["route"])]
        runs = [run for run in runs if run["signs"].keys() >= set(SIGNS[route])]
        fitted[route] = fit(runs, route)
        sources = dict.fromkeys(run["source"] for run in runs)
        parts = {source: {source} for source in sources}
        parts["all real text"] = set(sources) - set(GENERATED)
        for name, out in parts.items():
            weights = fit([run for run in runs if run["source"] not in out], route)
            held = [run for run in runs if run["source"] in out]
            print(f"|{route}|{name}|{checked(held, route, weights)}|")
    own = [run["confidence"] for run in every if run["route"] == "posterior"]
    ratios = [abs(case["error"]) / case["doubt"] for case in own]
    fitted["confidence"] = round(float(np.quantile(ratios, 0.9)) / Z, 4)
    print(json.dumps(fitted))
    if args.write:
        write_text(Path(verdict.__file__).with_suffix(".json"), json.dumps(fitted, indent=1) + "\n")


if __name__ == "__main__":
    main()
