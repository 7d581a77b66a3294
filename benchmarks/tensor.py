"""The tensor method on chains: error, coverage and verdict, and adaptation by moments.

python -m benchmarks.tensor hmm
python -m benchmarks.tensor coverage
python -m benchmarks.tensor states
python -m benchmarks.tensor digits MNIST
python -m benchmarks.tensor pos SHIFTS_JSON
python -m benchmarks.tensor adapt MNIST

Each part prints a Markdown table. Single runs are cached, so delete the cache after a change.
"""

import argparse
import json
from collections.abc import Callable
from functools import cache, partial
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
from sklearn.linear_model import LogisticRegression

import seqrisk
from benchmarks.shifts import load_sources
from seqrisk import CRF, HMM, Corpus, tensor
from seqrisk._base.files import write_text
from seqrisk.adaptation.by_moments import adapt_by_moments
from seqrisk.corpus.text import Text
from seqrisk.datasets.mnist import load_mnist
from seqrisk.datasets.synthetic import digit_strings, hmm_domains
from seqrisk.estimation.method import Evidence
from seqrisk.taggers.linear.features import BUILT_IN
from seqrisk.taggers.linear.parameters import Parameters
from seqrisk.tensor.statistics import _Batch

METRICS = ("log_loss", "accuracy")
COLUMNS = (
    "Runs|Error, nats|Error, points|Covered, log loss|Covered, accuracy|`ok`"
    "|Confidence's error, nats|Confidence's error, points"
)
Run = dict[str, float]


def trial(tagger: CRF | HMM, text: Corpus, states: str | None = None) -> Run:
    """Estimate without the labels, then compare with the truth."""
    screened = tensor.screen(Evidence(tagger, Text.of(text.without_tags()))) is not None
    result = seqrisk.estimate(tagger, text.without_tags(), method="tensor", states=states)
    run: Run = {"screened": screened, "ok": result.trust == "ok", "tokens": text.n_tokens}
    run["states"] = result.diagnostics.get("states", len(tagger.tags))
    run["unreliable"] = result.trust == "unreliable"
    truth = seqrisk.score(tagger, text).metrics
    baseline = seqrisk.estimate(tagger, text.without_tags(), method="confidence").metrics
    for name in truth.keys() & METRICS:
        metric, value = result.metrics[name], truth[name].value
        run[f"{name} error"] = abs(metric.value - value)
        run[f"{name} covered"] = metric.low <= value <= metric.high
        run[f"{name} baseline"] = abs(baseline[name].value - value)
    return run


def cached(folder: Path, name: str, compute: Callable[[], Run]) -> Run:
    path = folder / f"{name}.json"
    if not path.exists():
        write_text(path, json.dumps({key: float(value) for key, value in compute().items()}))
    return json.loads(path.read_text())


def header(columns: str) -> None:
    print(f"|{columns}|\n{'|-' * (columns.count('|') + 1)}|")


def summary(runs: list[Run]) -> str:
    mean = {key: np.mean([run[key] for run in runs]) for key in runs[0]}
    return (
        f"{len(runs)}|{mean['log_loss error']:.3f}|{100 * mean['accuracy error']:.2f}"
        f"|{mean['log_loss covered']:.0%}|{mean['accuracy covered']:.0%}|{mean['ok']:.0%}"
        f"|{mean['log_loss baseline']:.2f}|{100 * mean['accuracy baseline']:.1f}"
    )


def hmm_trial(n_tags: int, tokens: int, seed: int) -> Run:
    rng = np.random.default_rng([n_tags, tokens, seed])
    old, new = hmm_domains(n_tags, rng)
    return trial(HMM.fit(old.sample(20_000, rng)), new.sample(tokens, rng))


def hmm(args: argparse.Namespace) -> None:
    header(f"Tokens|Tags|{COLUMNS}")
    for tokens, seeds in ((6_250, 20), (25_000, 20), (100_000, 40)):
        pooled = []
        for n_tags in (3, 5, 10):
            runs = [
                cached(
                    args.cache, f"hmm-{n_tags}-{tokens}-{s}", partial(hmm_trial, n_tags, tokens, s)
                )
                for s in range(args.seeds or seeds)
            ]
            print(f"|{tokens:,}|{n_tags}|{summary(runs)}|", flush=True)
            pooled += runs
        print(f"|{tokens:,}|all|{summary(pooled)}|")


def coverage(args: argparse.Namespace) -> None:
    """The log loss with ten tags, on many texts of each domain; to be quick, no accuracy."""
    scores = []
    for seed in range(args.seeds or 12):
        rng = np.random.default_rng([10, 100_000, seed])
        old, new = hmm_domains(10, rng)
        tagger = HMM.fit(old.sample(20_000, rng))
        estimator = tensor.fit(Evidence(tagger, Text.of(new.sample(50_000, rng).without_tags())))
        for text in (new.sample(100_000, rng) for _ in range(12)):
            with patch.object(_Batch, "_swaps", return_value=np.ones((10, 10, 10))):
                result = estimator.conclude(estimator.sums(text, tagger.run(text)), 0.9)
            truth = seqrisk.score(tagger, text).metrics["log_loss"].value
            found, error = result.metrics["log_loss"], result.diagnostics["standard_errors"]
            scores.append(
                [(found.value - truth) / error["log_loss"], found.low <= truth <= found.high]
            )
    z, covered = np.transpose(scores)
    header("Runs|Mean of error / standard error|Its standard deviation|Covered")
    print(f"|{len(z)}|{z.mean():.2f}|{z.std():.2f}|{covered.mean():.0%}|")


def states_trial(n_tags: int, seed: int, states: str | None) -> Run:
    rng = np.random.default_rng([n_tags, seed])
    old, new = hmm_domains(n_tags, rng, states=2)
    return trial(HMM.fit(old.sample(20_000, rng)), new.sample(100_000, rng), states)


def states(args: argparse.Namespace) -> None:
    header(f"Tags|`--states`|Found all states|Worst, nats|Worst, points|{COLUMNS}")
    for n_tags, given in product((2, 3, 5), (None, "auto")):
        runs = [
            cached(
                args.cache, f"states-{n_tags}-{given}-{s}", partial(states_trial, n_tags, s, given)
            )
            for s in range(args.seeds or (6 if given else 2))
        ]
        found = np.mean([run["states"] >= 2 * n_tags for run in runs])
        nats, share = (max(run[f"{name} error"] for run in runs) for name in METRICS)
        worst = f"{nats:.3f}|{100 * share:.2f}"
        print(f"|{n_tags}|{given or ''}|{found:.0%}|{worst}|{summary(runs)}|", flush=True)


def digit_reader(clean: Corpus) -> CRF:
    """Logistic regression on single clean images, with the strings' true transitions."""
    fit = LogisticRegression(C=0.1, max_iter=300).fit(clean.dense, clean.tag_ids)
    weights = np.vstack([fit.coef_.T, fit.intercept_])
    transition = np.log(0.04 + 0.6 * np.roll(np.eye(10), 1, axis=1))
    parameters = Parameters.of(weights, transition, np.zeros(10), np.zeros(10))
    return CRF(clean.tagset, [*map(str, range(784)), "bias"], parameters, BUILT_IN["dense"])


def digits(args: argparse.Namespace) -> None:
    train, test = load_mnist(args.path).split()
    reader = cache(lambda: digit_reader(digit_strings(train, 500, np.random.default_rng(0))))

    def run(dimming: int, seed: int) -> Run:
        rng = np.random.default_rng([dimming, seed])
        return trial(reader(), digit_strings(test, 2_500, rng, dimming=dimming))

    header(f"Dimming|{COLUMNS}")
    pooled = []
    for a in range(11):
        seeds = range(args.seeds or 2)
        runs = [cached(args.cache, f"digits-{a}-{s}", partial(run, a, s)) for s in seeds]
        print(f"|{a}|{summary(runs)}|", flush=True)
        pooled += runs
    print(f"|all|{summary(pooled)}|")


def pos(args: argparse.Namespace) -> None:
    trainers = {
        "CRF, window features": partial(CRF.fit, features="window"),
        "CRF, local features": partial(CRF.fit, features="local"),
        "HMM": HMM.fit,
    }
    sources = [source for source in load_sources(args.path) if source.task == "pos"]
    header("Tagger|Shifts|More than 3 points off|`ok`|`unreliable`|Stopped by the screen")
    for kind, (name, trainer) in enumerate(trainers.items()):
        runs = []
        for source in sources:
            tagger = cache(partial(trainer, source.train))
            for i, text in enumerate(source.targets.values()):
                key = f"pos-{kind}-{source.name}-{i}"
                runs.append(cached(args.cache, key, lambda t=tagger, x=text: trial(t(), x)))
        off = sum(run["accuracy error"] > 0.03 for run in runs)
        counts = [round(sum(run[key] for run in runs)) for key in ("ok", "unreliable", "screened")]
        print("", name, len(runs), off, *counts, "", sep="|", flush=True)


def adaptation_trial(path: Path, seed: int) -> Run:
    """Accuracy at dimming 8, on strings of images that no model has seen."""
    (train, test), rng = load_mnist(path).split(), np.random.default_rng(seed)
    halves = [type(train)(train.images[half::2], train.labels[half::2]) for half in (0, 1)]
    old = digit_strings(halves[0], 500, rng)
    new = digit_strings(halves[1], 2_500, rng, dimming=8)
    held_out = digit_strings(test, 1_000, rng, dimming=8)
    reader = digit_reader(old)
    self_tagged = new.with_tags(reader.tags, reader.run(new).best)
    models = {
        "Seed": reader,
        "Self-training": CRF.fit(Corpus.join([old, self_tagged]), l2=0.5),
        "Moments": adapt_by_moments(Evidence(reader, Text.of(new.without_tags()))),
        "Oracle": CRF.fit(new, l2=0.5),
    }
    return {
        name: seqrisk.score(m, held_out).metrics["accuracy"].value for name, m in models.items()
    }


def adapt(args: argparse.Namespace) -> None:
    header("Run|Seed model|Self-training|Moments|Oracle|Gap closed")
    for seed in range(args.seeds or 1):
        run = cached(args.cache, f"adapt-{seed}", partial(adaptation_trial, args.path, seed))
        closed = (run["Moments"] - run["Seed"]) / (run["Oracle"] - run["Seed"])
        print(
            "", seed, *(f"{v:.1%}" for v in run.values()), f"{closed:.0%}", "", sep="|", flush=True
        )


def main() -> None:
    parts = {part.__name__: part for part in (hmm, coverage, states, digits, pos, adapt)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("path", type=Path, nargs="?", help="MNIST, or shifts.json")
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--cache", type=Path, default=Path(".cache"))
    args = parser.parse_args()
    if args.part not in ("hmm", "coverage", "states") and args.path is None:
        parser.error(f"{args.part} needs the path of its data")
    args.cache /= "tensor"
    args.cache.mkdir(parents=True, exist_ok=True)
    parts[args.part](args)


if __name__ == "__main__":
    main()
