"""The three-view family and the two-view methods on planted data, and against TensorLy.

python -m benchmarks.family {convergence,mediator,learning,two-views,tensorly}
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import logsumexp, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import SelfTrainingClassifier

from seqrisk import moments, twoview
from seqrisk._base.errors import require
from seqrisk.datasets.planted import planted_views
from seqrisk.moments.whitening import Whitener, transform

Rows = Iterator[list[str]]  # A table, header first.


def losses(scores: list[np.ndarray], labels: np.ndarray) -> dict[str, float]:
    """Measure each risk with the labels."""
    is_label, total = np.eye(scores[0].shape[1], dtype=bool)[labels], sum(scores)
    margins = np.array([s[is_label] - np.where(is_label, -np.inf, s).max(axis=1) for s in scores])
    return {
        "logistic": np.mean(logsumexp(total, axis=1) - total[is_label]),
        "hinge": np.maximum(1 - margins, 0).sum(axis=0).mean(),
        "exponential": np.exp(-total[is_label]).mean(),
        "accuracy": np.mean(margins[0] > 0),
        "products": sum(np.prod(term, axis=0) for term in two_products(scores))[is_label].mean(),
    }


def two_products(scores: list[np.ndarray]) -> list[list[np.ndarray]]:
    """The chance that, each view drawing from its posterior, all are wrong, less all right."""
    first, second, third = (softmax(view, axis=1) for view in scores)
    return [[1 - first, 1 - second, 1 - third], [-first, second, third]]


def convergence() -> Rows:
    """Root mean square error against the population's risk, over 20 samples of each size."""
    estimators = {
        "logistic": lambda s, x: moments.three_view_risk(s).risk,
        "hinge": lambda s, x: moments.hinge_risk(s).risk,
        "exponential": lambda s, x: moments.exponential_risk(s).risk,
        "products": lambda s, x: moments.product_risk(two_products(s), s).risk,
        "accuracy": lambda s, x: moments.dawid_skene(np.argmax(s, axis=2)).accuracies[0],
        "mediated": lambda s, x: moments.mediated_risk(s, x, 6).risk,
    }
    sizes = [1000, 4000, 16_000, 64_000]
    yield ["Estimator", "True value", *(f"N = {size:,}" for size in sizes), "Slope"]
    for name, estimator in estimators.items():
        rng = np.random.default_rng(0)
        mediated = name == "mediated"
        old = planted_views(3, rng, subclasses=1 + mediated, distance=2 + mediated)
        new = old.shifted(0.7, rng)

        def draw(size, old=old, new=new, rng=rng):
            inputs, labels = new.sample(size, rng)
            return [view / 2 for view in old.scores(inputs)], inputs, labels

        key = "logistic" if mediated else name
        truth = np.mean([losses(*draw(100_000)[::2])[key] for _ in range(20)])
        errors = [
            np.sqrt(np.mean([(estimator(*draw(size)[:2]) - truth) ** 2 for _ in range(20)]))
            for size in sizes
        ]
        slope = np.polyfit(np.log(sizes), np.log(errors), 1)[0]
        yield [name, f"{truth:.3f}", *(f"{error:.4f}" for error in errors), f"{slope:.2f}"]


def mediator() -> Rows:
    """Mean absolute error over ten domains with two classes of two subclasses each."""
    yield ["N", "True risk", "Plain", "Mediated", "K' = 4 chosen"]
    for size in (4000, 16_000, 64_000):
        runs = []
        for rng in np.random.default_rng(0).spawn(10):
            old = planted_views(2, rng, subclasses=2, distance=3)
            inputs, labels = old.shifted(0.7, rng).sample(size, rng)
            scores = old.scores(inputs)
            features = moments.extend_views(scores, inputs, 6)
            rank = moments.choose_rank(features, range(2, 7)).rank
            truth = losses(scores, labels)["logistic"]
            estimates = (
                moments.three_view_risk(scores),
                moments.mediated_risk(scores, features, rank),
            )
            runs.append([truth, *(abs(e.risk - truth) for e in estimates), rank == 4])
        *means, right = np.mean(runs, axis=0)
        yield [f"{size:,}", *(f"{mean:.3f}" for mean in means), f"{right:.0%}"]


def learning() -> Rows:
    """Per-view networks, from a linear seed on ten shifted domains: gradients, then test risk."""
    yield ["N", "Gradient's relative error", "Seed", "Estimated gradients", "Labelled gradients"]
    networks = moments.ViewNetworks((10, 10, 10), hidden=16, classes=3)
    for size in (4000, 16_000):
        runs = []
        for rng in np.random.default_rng(0).spawn(10):
            old = planted_views(3, rng)
            new, start = old.shifted(1, rng), networks.initial(rng)
            (views, labels), (test, truth) = new.sample(size, rng), new.sample(10_000, rng)
            estimated = moments.estimate_targets(old.scores(views))
            both = estimated, replace(estimated, weights=(np.eye(3)[labels],) * 3)
            ours, exact = (networks.objective(start, views, t.weights)[1] for t in both)
            learned = [
                moments.learn_by_gradients(networks.objective, start, views, t) for t in both
            ]
            scores = [old.scores(test), *(networks.scores(p, test) for p in learned)]
            error = np.linalg.norm(ours - exact) / np.linalg.norm(exact)
            runs.append([error, *(losses(s, truth)["logistic"] for s in scores)])
        yield [f"{size:,}", *(f"{mean:.3f}" for mean in np.mean(runs, axis=0))]


def two_views() -> Rows:
    """Mean test accuracy over ten domains, from 20 labels among 2,000 examples of two classes."""
    models = {
        "Labels only": twoview.ViewProduct(),
        "Self-training": twoview.SelfTraining(),
        "scikit-learn's": SelfTrainingClassifier(LogisticRegression()),
        "Surrogate": twoview.SurrogateLearning(),
        "Co-training": twoview.CoTraining(),
        "Co-EM": twoview.CoEM(),
    }
    yield ["Views", *models, "One view, all labels", "Both, all labels"]
    for name, distance, nuisance, second in [
        ("Strong", 2.5, 2, 1),
        ("Weak", 1.2, 2, 1),
        ("Strong, duplicated", 2.5, 2, 0),
        ("Weak, duplicated", 1.2, 2, 0),
        ("Strong, spherical noise", 2.5, 0, 1),
        ("Weak, spherical noise", 1.2, 0, 1),
    ]:
        runs = []
        for rng in np.random.default_rng(0).spawn(10):
            domain = planted_views(
                2, rng, n_views=2, width=30, distance=distance, nuisance=nuisance
            )
            views, labels = domain.sample(5000, rng)
            X, test = np.split(np.hstack([views[0], views[second]]), [2000])
            y, truth = np.split(labels, [2000])
            partial = np.where(np.arange(len(y)) < 20, y, -1)
            runs.append(
                [model.fit(X, partial).score(test, truth) for model in models.values()]
                + [
                    LogisticRegression().fit(X[:, :d], y).score(test[:, :d], truth)
                    for d in (30, 60)
                ]
            )
        yield [name, *(f"{100 * mean:.1f}" for mean in np.mean(runs, axis=0))]


def tensorly() -> Rows:
    """CPU time and relative error of the conditional means: ten domains, K = 10, N = 100,000."""
    parafac = require("tensorly.decomposition", "test").parafac

    def peer(sums, **options):
        tensor = sums.cross / sums.count
        factors = parafac(tensor, 10, random_state=0, **options).factors
        return [factor[1:] / factor[0] for factor in factors]

    def whitened_peer(sums):
        maps = [Whitener.of(within) for within in sums.within]
        tensor = transform(sums.cross / sums.count, [m.forward for m in maps])
        factors = parafac(tensor, 10, random_state=0, n_iter_max=2000, tol=1e-12).factors
        return [(m.backward @ f)[1:] / f[0] for m, f in zip(maps, factors, strict=True)]

    solvers = {
        "seqrisk, power method": lambda sums: moments.decompose(sums, 10, refine=False).means,
        "seqrisk, refined": lambda sums: moments.decompose(sums, 10).means,
        "TensorLy `parafac`, defaults": peer,
        "TensorLy `parafac`, 2,000 sweeps": lambda sums: peer(sums, n_iter_max=2000, tol=1e-12),
        "The same after our whitening": whitened_peer,
    }
    yield ["Views", "Step", "Seconds", "Median error", "Worst error"]
    for name in ("Gaussian", "Softmax"):
        runs = {step: [] for step in ("accumulate", *solvers, "`three_view_risk`, in all")}
        for rng in np.random.default_rng(0).spawn(10):
            old = planted_views(10, rng, distance=3)
            inputs, labels = old.shifted(1, rng).sample(100_000, rng)
            scores = old.scores(inputs)
            views = inputs if name == "Gaussian" else [softmax(s, axis=1) for s in scores]
            members = np.eye(10)[labels]
            truth = np.hstack(views).T @ members / members.sum(axis=0)
            seconds, sums = timed(moments.accumulate, views)
            runs["accumulate"].append([seconds, np.nan])
            for step, solver in solvers.items():
                seconds, means = timed(solver, sums)
                runs[step].append([seconds, relative_error(np.vstack(means), truth)])
            if name == "Softmax":
                runs["`three_view_risk`, in all"].append(
                    [timed(moments.three_view_risk, scores)[0], np.nan]
                )
        for step, run in filter(lambda item: item[1], runs.items()):
            seconds, errors = np.transpose(run)
            cells = np.median(seconds), np.median(errors), errors.max()
            yield [name, step, *("" if np.isnan(cell) else f"{cell:.3f}" for cell in cells)]


def timed(function, argument):
    start = time.process_time()
    result = function(argument)
    return time.process_time() - start, result


def relative_error(found: np.ndarray, truth: np.ndarray) -> float:
    """The Frobenius error under the best order of the columns."""
    distances = np.square(found[:, :, None] - truth[:, None, :]).sum(axis=0)
    return np.sqrt(distances[linear_sum_assignment(distances)].sum()) / np.linalg.norm(truth)


def main() -> None:
    tables = {
        table.__name__.replace("_", "-"): table
        for table in (convergence, mediator, learning, two_views, tensorly)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    for number, row in enumerate(tables[parser.parse_args().table]()):
        print(f"|{'|'.join(row)}|", flush=True)
        if number == 0:
            print("|-" * len(row) + "|")


if __name__ == "__main__":
    main()
