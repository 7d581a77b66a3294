"""Time seqrisk beside its peers, in one run, on the same data, with equal outputs checked.

python -m benchmarks.speed .cache/corpora/shifts.json
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import sklearn_crfsuite
from threadpoolctl import threadpool_limits

import seqrisk
from benchmarks import speed_peers
from seqrisk import CRF, Corpus, chain
from seqrisk.corpus.sources import open_text
from seqrisk.corpus.writing import write
from seqrisk.taggers.features import BUILT_IN

WINDOW = BUILT_IN["window"].items  # type: ignore[attr-defined]
PEER_ITERATIONS = 60


@dataclass(frozen=True)
class Row:
    job: str
    tokens: int
    peer: float  # Seconds.
    ours: tuple[float, ...]  # Seconds on one thread, and on two.


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """Return the shortest time, and the result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def on_one_and_two(work: Callable[[int], Any], repeats: int = 3) -> tuple[tuple[float, ...], Any]:
    (one, first), (two, second) = (timed(partial(work, n), repeats) for n in (1, 2))
    same = np.array_equal(first, second) if isinstance(first, np.ndarray) else first == second
    check(same, "two threads changed the result")
    return (one, two), first


def check(holds: Any, problem: str) -> None:
    if not holds:
        raise SystemExit(problem)


@dataclass(frozen=True)
class Race:
    """One tag set's jobs. Our model is opened afresh for each timing, so it remembers no words."""

    train: Corpus
    dev: Corpus
    sentences: list[list[str]]
    folder: Path

    @cached_property
    def peer(self) -> Any:
        return self.train_peer(0, 1)

    def train_peer(self, l1: float, l2: float) -> Any:
        crf = sklearn_crfsuite.CRF(
            c1=l1, c2=l2, max_iterations=PEER_ITERATIONS, all_possible_transitions=True
        )
        return crf.fit([WINDOW(words) for words in self.train], self.train.tags())

    @cached_property
    def model(self) -> CRF:
        model = seqrisk.load(self.peer, "window")
        model.marginals(self.dev), model.predict(self.dev)  # Load the compiled kernels.
        return model  # type: ignore[return-value]

    def text(self, tokens: int) -> tuple[list[list[str]], int]:
        """Return sentences of about this many tokens, repeating the text if it is shorter."""
        repeated = self.sentences * (1 + tokens // sum(map(len, self.sentences)))
        ends = np.cumsum([len(words) for words in repeated])
        count = int(np.searchsorted(ends, tokens)) + 1
        return repeated[:count], int(ends[count - 1])

    def peer_tags(self, text: list[list[str]], features: Any = WINDOW) -> list[list[str]]:
        return [self.peer.predict_single(features(words)) for words in text]

    def tags(self) -> Iterator[Row]:
        text, tokens = self.text(1_000_000)
        model = self.model
        peer, expected = timed(lambda: self.peer_tags(text))
        ours, found = on_one_and_two(lambda n: replace(model).predict(text, threads=n))
        check(found == expected, "the tags differ")
        yield Row("Words to tags", tokens, peer, ours)
        evidence: Any = {"train": self.train, "dev": self.dev, "method": "judge"}
        seqrisk.estimate(model, self.dev, **evidence)
        ours, _ = on_one_and_two(
            lambda n: seqrisk.estimate(replace(model), text, threads=n, **evidence).metrics, 1
        )
        yield Row("Estimating with the judge, against tagging", tokens, peer, ours)

    def files(self) -> Iterator[Row]:
        text, tokens = self.text(3_000_000)
        source, target, model = (self.folder / n for n in ("in.conll", "out.conll", "m.seqrisk"))
        write(open_text(text).batches(), source)
        self.model.save(model)
        peer, expected = timed(lambda: self.peer_tags(text))

        def run(threads: int) -> bytes:
            command("tag", model, source, "-o", target, "--threads", threads)
            return target.read_bytes()

        ours, _ = on_one_and_two(run, 2)
        check(seqrisk.read(target).tags() == expected, "the written tags differ")
        yield Row("`seqrisk tag`, file to file", tokens, peer, ours)

    def marginals(self) -> Iterator[Row]:
        text, tokens = self.text(500_000)
        model = self.model
        peer, expected = timed(lambda: self.peer.predict_marginals(map(WINDOW, text)))
        expected = np.array([[row[t] for t in model.tags] for rows in expected for row in rows])
        ours = [timed(partial(_marginals, model, text, n), 3) for n in (1, 2)]
        one, two = (np.vstack(found) for _, found in ours)
        check(np.array_equal(one, two), "two threads changed the marginals")
        check(np.abs(one - expected).max() < 1e-9, "the marginals differ")
        yield Row("Words to all marginals", tokens, peer, tuple(time for time, _ in ours))

    def kernel(self) -> Iterator[Row]:
        text, tokens = self.text(50_000)
        scores = self.model.scores(seqrisk.read(text))
        ours, found = timed(lambda: chain.marginals(scores), 10)
        peers = {
            "hmmlearn": speed_peers.hmmlearn(scores),
            "pytorch-crf": speed_peers.pytorch_crf(scores),
            "CRFsuite": speed_peers.crfsuite(self.peer, [WINDOW(words) for words in text]),
        }
        for name, (peer, expected) in peers.items():
            check(np.abs(found - expected).max() < 1e-9, f"the marginals differ from {name}'s")
            yield Row(f"Forward-backward, against {name}", tokens, peer, (ours,))

    def training(self) -> Iterator[Row]:
        CRF.fit(self.dev, iterations=1)
        for l1, l2 in (0, 1), (0.1, 0.1):
            peer, trained = timed(partial(self.train_peer, l1, l2))
            goal = trained.training_log_.last_iteration["loss"]
            fit = partial(CRF.fit, self.train, l1=l1, l2=l2)
            steps = next(
                n for n in range(20, 200, 3) if self.objective(fit(iterations=n), l1, l2) <= goal
            )
            ours, _ = on_one_and_two(lambda n: fit(iterations=steps, threads=n).fingerprint, 2)  # noqa: B023
            mine, theirs = (
                seqrisk.score(model, self.dev).metrics["accuracy"].value
                for model in (fit(iterations=steps), seqrisk.load(trained, "window"))
            )
            job = (
                f"Training, c1 = {l1}, c2 = {l2} ({steps} steps; dev {100 * (mine - theirs):+.2f})"
            )
            yield Row(job, self.train.n_tokens, peer, ours)

    def objective(self, model: CRF, l1: float, l2: float) -> float:
        fit = chain.log_likelihood(model.scores(self.train), self.train.tags_in(model.tags)).sum()
        weights = model.parameters.array
        return float(-fit + l1 * np.abs(weights).sum() + l2 * np.square(weights).sum())

    def functions(self) -> Iterator[Row]:
        text, tokens = self.text(200_000)
        kinds = {"lists": WINDOW, "dicts": speed_peers.dict_features}
        for kind, features in (kinds | {"nested dicts": speed_peers.nested_features}).items():
            crf = sklearn_crfsuite.CRF(max_iterations=10)
            crf.fit([features(words) for words in self.train], self.train.tags())
            model: Any = seqrisk.load(crf, features)
            peer, expected = timed(partial(_peer_predict, crf, features, text), 2)
            ours, found = timed(partial(model.predict, text), 2)
            check(found == expected, "the tags differ")
            yield Row(f"A user's function that gives {kind}", tokens, peer, (ours,))


def _marginals(model: CRF, text: list[list[str]], threads: int) -> list[Any]:
    return replace(model).marginals(text, threads=threads)


def _peer_predict(crf: Any, features: Any, text: list[list[str]]) -> list[list[str]]:
    return [crf.predict_single(features(words)) for words in text]


def command(*arguments: Any, **environment: str) -> None:
    words = [sys.executable, "-m", "seqrisk", *map(str, arguments)]
    subprocess.run(words, check=True, stdout=subprocess.DEVNULL, env=os.environ | environment)


def start_up(folder: Path) -> None:
    print(f"`seqrisk --help`: {timed(lambda: command('--help'), 5)[0]:.2f} s")
    demo = partial(command, "demo", NUMBA_CACHE_DIR=str(folder / "kernels"))
    print(f"`seqrisk demo`: {timed(demo)[0]:.1f} s compiling, then {timed(demo)[0]:.1f} s")


JOBS = ("tags", "files", "marginals", "kernel", "training", "functions")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shifts", type=Path, help="Its first source is trained on.")
    parser.add_argument("--jobs", nargs="*", choices=JOBS, default=JOBS)
    parser.add_argument("--columns", nargs="*", default=["upos", "xpos"])
    args = parser.parse_args()
    root, source = args.shifts.parent, json.loads(args.shifts.read_text())[0]
    sentences = list(
        seqrisk.read(sorted(root.glob("pos/en_*/*")) + sorted(root.glob("ner/en_*/*")))
    )
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        print(
            "| Job | Tags | Tokens | Peer, s | Ours, s | Ratio | Two threads |\n" + "|-" * 7 + "|"
        )
        for column in args.columns:
            train, dev = (
                seqrisk.read([root / name for name in source[part]], column=column)
                for part in ("train", "dev")
            )
            race = Race(train, dev, sentences, Path(folder))
            for row in (row for job in args.jobs for row in getattr(race, job)()):
                gain = "".join(f"{one / two:.2f}" for one, two in pairwise(row.ours))
                cells = (
                    f"{row.peer:.3g} | {row.ours[0]:.3g} | {row.peer / row.ours[0]:.1f} | {gain}"
                )
                print(f"| {row.job} | {len(train.tagset)} | {row.tokens:,} | {cells} |", flush=True)
        if args.jobs == JOBS:
            start_up(Path(folder))


if __name__ == "__main__":
    main()
