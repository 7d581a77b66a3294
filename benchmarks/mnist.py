"""Steinhardt and Liang's experiment: risk estimation and adaptation on dimmed three-view MNIST.

python -m benchmarks.mnist [PATH]
"""

import argparse
import hashlib
import json
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
from scipy.special import entr, log_softmax, softmax
from sklearn.linear_model import LogisticRegression

from seqrisk._base.errors import InputError, require
from seqrisk._base.files import replacing, write_text
from seqrisk.datasets.mnist import VIEWS, Digits, dim, fetch_mnist, load_mnist, three_view
from seqrisk.moments import LinearModel, learn_linear, three_view_risk

DIMMING = np.arange(11)
FEW = 300  # Labels of the weak seed model.
STYLES = {
    "truth": ("#CCCCCC", "-"),
    "tensor": ("#E69F00", "--"),
    "tensor with refinement": ("#0072B2", "-"),
    "entropy": ("#009E73", "-."),
    "validation": ("black", ":"),
    "seed": ("#D55E00", "-."),
    "paper's method": ("#E69F00", "--"),
    "ours": ("#0072B2", "-"),
    "oracle": ("black", ":"),
}

Table = dict[str, np.ndarray]  # For each curve, (seeds, dimmings) nats.


class Trial:
    """One seed's data. The source, unlabelled and test examples share no image."""

    def __init__(self, digits: Digits, size: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        train, test = digits.split()
        halves = np.array_split(rng.permutation(len(train.labels)), 2)
        old, new = (Digits(train.images[half], train.labels[half]) for half in halves)
        pixels, labels = three_view(old, size, rng)
        self.models = {
            "many": train_on(pixels, labels),
            "few": train_on(pixels[:FEW], labels[:FEW]),
        }
        self.pool, self.pool_labels = three_view(new, size, rng)
        self.test, self.test_labels = three_view(test, size, rng)

    def risks(self, dimming: int) -> dict[str, float]:
        model, pixels = self.models["many"], dim(self.test, dimming)
        scores = [pixels[:, view] @ model.weights[view] + model.bias / 3 for view in VIEWS]
        return {
            "truth": log_loss(model, pixels, self.test_labels),
            "tensor": three_view_risk(scores, refine=False).risk,
            "tensor with refinement": three_view_risk(scores).risk,
            "entropy": entr(softmax(sum(scores), axis=1)).sum(axis=1).mean(),
            "validation": log_loss(model, self.pool, self.pool_labels),
        }

    def adaptation(self, dimming: int) -> dict[str, dict[str, float]]:
        """Adapt on the pool without its labels, which only the oracle sees; score on the test."""
        pool, test = dim(self.pool, dimming).astype(np.float32), dim(self.test, dimming)
        oracle = train_on(pool, self.pool_labels)
        results = {}
        for name, seed in self.models.items():
            models = {
                "seed": seed,
                "paper's method": learn_linear(seed, pool, VIEWS, pull=0, radius=10).model,
                "ours": learn_linear(seed, pool, VIEWS).model,
                "oracle": oracle,
            }
            results[name] = {k: log_loss(m, test, self.test_labels) for k, m in models.items()}
        return results


def train_on(pixels: np.ndarray, labels: np.ndarray) -> LinearModel:
    """Fit scikit-learn's default logistic regression. Centring only makes it converge sooner."""
    centre = pixels.mean(axis=0)
    fitted = LogisticRegression(max_iter=500).fit((pixels - centre).astype(np.float32), labels)
    model = LinearModel.from_classifier(fitted)
    return LinearModel(model.weights, model.bias - centre @ model.weights)


def log_loss(model: LinearModel, pixels: np.ndarray, labels: np.ndarray) -> float:
    return -log_softmax(model.scores(pixels), axis=1)[np.arange(len(labels)), labels].mean()


def cached(path: Path, measure: Callable[[int], dict], dimming: int) -> dict:
    if not path.exists():
        write_text(path, json.dumps(measure(dimming)))
    return json.loads(path.read_text())


def run_seed(digits: Digits, size: int, seed: int, folder: Path) -> list[dict]:
    trial = cache(lambda: Trial(digits, size, seed))
    return [
        {"risk": cached(folder / f"risk-{seed}-{a}.json", lambda a: trial().risks(a), a)}
        | cached(folder / f"adaptation-{seed}-{a}.json", lambda a: trial().adaptation(a), a)
        for a in DIMMING
    ]


def tabulate(runs: list[list[dict]]) -> dict[str, Table]:
    return {
        panel: {c: np.array([[cell[panel][c] for cell in run] for run in runs]) for c in curves}
        for panel, curves in runs[0][0].items()
    }


def summary(tables: dict[str, Table]) -> str:
    lines = ["|Estimate|Mean absolute error|At a = 10|", "|-|-|-|"]
    for name, values in list(tables["risk"].items())[1:]:
        errors = np.abs(values - tables["risk"]["truth"])
        lines.append(f"|{name}|{errors.mean():.3f}|{errors[:, -1].mean():.3f}|")
    lines += [
        "",
        "|Seed's labels|Method|Gap closed, a >= 6|Worst run|Greatest loss|",
        "|-" * 5 + "|",
    ]
    for panel in ("many", "few"):
        seed, oracle = tables[panel]["seed"], tables[panel]["oracle"]
        for name in ("paper's method", "ours"):
            gain = seed - tables[panel][name]
            closed = (gain / (seed - oracle))[:, DIMMING >= 6]
            lines.append(
                f"|{panel}|{name}|{closed.mean():.1%}|{closed.min():.1%}|{max(0, -gain.min()):.3f}|"
            )
    return "\n".join(lines)


def plot(tables: dict[str, Table], size: int, path: Path) -> None:
    figure = require("matplotlib.figure", "plot").Figure(figsize=(13, 4), layout="constrained")
    titles = {
        "risk": "Risk, estimated without labels",
        "many": f"Adapting a seed trained on {size:,} labels",
        "few": f"Adapting a seed trained on {FEW} labels",
    }
    for axes, (panel, title) in zip(figure.subplots(1, 3), titles.items(), strict=True):
        for name, values in tables[panel].items():
            colour, line = STYLES[name]
            mean, spread = values.mean(axis=0), values.std(axis=0)
            width = 6 if name == "truth" else 1.5  # Or the estimates would hide it.
            axes.errorbar(DIMMING, mean, spread, label=name, c=colour, ls=line, lw=width, capsize=2)
        axes.set(title=title, xlabel="dimming a", ylabel="log loss (nats)", xticks=DIMMING)
        if panel != "risk":
            axes.set_yscale("log")
            axes.set_yticks([0.03, 0.1, 0.3, 1, 3], ["0.03", "0.1", "0.3", "1", "3"])
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, loc="upper left")
    with replacing(path) as stream:
        figure.savefig(stream, format=path.suffix[1:], dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?", help="an .npz or IDX folder; else fetch from OpenML")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--size", type=int, default=10_000, help="examples in each set")
    parser.add_argument("--cache", type=Path, default=Path(".cache"))
    parser.add_argument("--plot", type=Path, default=Path("mnist.png"))
    options = parser.parse_args()
    if options.seeds < 1 or options.size < FEW:
        parser.error(f"--seeds must be at least 1, and --size at least {FEW}")
    try:
        require("matplotlib", "plot")
        digits = load_mnist(options.path) if options.path else fetch_mnist(options.cache)
        digest = hashlib.sha256(digits.images.tobytes()).hexdigest()[:8]
        folder = options.cache / f"mnist-{digest}-{options.size}"
        folder.mkdir(parents=True, exist_ok=True)
        tables = tabulate([run_seed(digits, options.size, s, folder) for s in range(options.seeds)])
        print(summary(tables))
        plot(tables, options.size, options.plot)
    except InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
