"""Time seqrisk beside its peers, in one run, on the same data, with equal outputs checked.

python -m benchmarks.speed .cache/corpora/shifts.json
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import sklearn_crfsuite
from threadpoolctl import threadpool_limits

import seqrisk
import seqrisk.sklearn
from benchmarks import speed_peers
from benchmarks.timing import Times, check, race, race_on_one_thread, timed
from seqrisk import CRF, Corpus, chain
from seqrisk.io.sources import open_text
from seqrisk.io.writing import write
from seqrisk.taggers.linear.features import BUILT_IN

WINDOW = BUILT_IN["window"].items  # type: ignore[attr-defined]
PEER_ITERATIONS = 60
_SINGLE_ROUNDS = 15
PROPER = ("PROPN", "NNP", "NNPS")


Row = tuple[str, int, Times]  # The job, its tokens and its times.


@dataclass(frozen=True)
class Jobs:
    """One tag set's jobs. Each side has its model open, and neither remembers words."""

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

    def peer_tags(self, text: list[list[str]]) -> list[list[str]]:
        return _peer_predict(self.peer, WINDOW, text)

    def tags(self) -> Iterator[Row]:
        text, tokens = self.text(1_000_000)
        model = self.model
        times, expected, found = race(
            partial(self.peer_tags, text), lambda n: model.predict(text, threads=n), 3, 3
        )
        check(found == expected, "the tags differ")
        yield "Words to tags", tokens, times

    def singles(self) -> Iterator[Row]:
        """We remember recent words, so each round has sentences that no earlier one had."""
        distinct = list(map(list, dict.fromkeys(map(tuple, self.sentences))))
        model, features = self.model, speed_peers.dict_features
        crf = sklearn_crfsuite.CRF(max_iterations=30)
        crf.fit(list(map(features, self.train)), self.train.tags())
        jobs = {
            "One sentence a call, from words": (
                lambda words: self.peer.predict_single(WINDOW(words)),
                lambda words: model.predict([words])[0],
                list,
            )
        }
        for name in "predict_single", "predict_marginals_single":
            ours = seqrisk.sklearn.CRF(model_filename=crf.modelfile.name)
            jobs[f"`{name}`, from dicts"] = getattr(crf, name), getattr(ours, name), features
        for job, (theirs, mine, prepare) in jobs.items():
            times = []
            for part in range(_SINGLE_ROUNDS):
                given = list(map(prepare, distinct[part::_SINGLE_ROUNDS]))
                (one, expected), (other, found) = (
                    timed(partial(_each, side, given)) for side in (theirs, mine)
                )
                check(_are_close(found, expected), "the outputs differ")
                times.append((one, other))
            yield job, sum(map(len, given)), Times(*np.median(times, axis=0))

    def calls(self) -> Iterator[Row]:
        text = list(map(list, dict.fromkeys(map(tuple, self.sentences))))[:320]

        def service(words: list[str]) -> list[str]:
            time.sleep(0.05)
            return ["NOUN"] * len(words)

        def run(calls: int) -> list[list[str]]:
            return seqrisk.tag(service, text, calls=calls).tags()

        times, expected, found = race_on_one_thread(
            partial(timed, partial(run, 1)), partial(run, 16), 1
        )
        check(found == expected, "the tags differ")
        yield "`calls=16` on a service of 50 ms, against 1", sum(map(len, text)), times

    def documents(self) -> Iterator[Row]:
        """Rows of three sentences, against the same tokens in a column file. It tags entities."""
        text, _ = self.text(1_000_000)
        table, columns, model = (self.folder / n for n in ("in.csv", "in.conll", "ner.seqrisk"))
        with table.open("w", newline="") as stream:
            rows = (" ".join(map(" ".join, text[s : s + 3])) for s in range(0, len(text), 3))
            csv.writer(stream).writerows([("id", "text"), *enumerate(rows)])
        tokens = seqrisk.convert(table, columns)
        names = [["B-NAME" if t in PROPER else "O" for t in row] for row in self.train.tags()]
        CRF.fit(Corpus.from_sentences(self.train, names)).save(model)
        run = partial(command, "tag", model, "--threads", 1)
        plain = partial(run, columns, "-o", self.folder / "out.conll")
        plain()
        times, _, _ = race_on_one_thread(
            partial(timed, plain),
            partial(run, table, "--documents", "-o", self.folder / "out.csv"),
            3,
        )
        yield "`tag --documents` from CSV, against a column file", tokens, times

    def judge(self) -> Iterator[Row]:
        text, tokens = self.text(1_000_000)
        model, given = self.model, {"train": self.train, "dev": self.dev, "method": "judge"}
        seqrisk.estimate(model, self.dev, **given)
        times, _, _ = race(
            partial(self.peer_tags, text),
            lambda n: seqrisk.estimate(model, text, threads=n, **given).to_dict(),
            3,
        )
        yield "Estimating with the judge, against tagging", tokens, times

    def files(self) -> Iterator[Row]:
        text, tokens = self.text(3_000_000)
        source, target, model = (self.folder / n for n in ("in.conll", "out.conll", "m.seqrisk"))
        write(open_text(text).batches(), source)
        self.model.save(model)

        def run(threads: int) -> bytes:
            command("tag", model, source, "-o", target, "--threads", threads)
            return target.read_bytes()

        run(1)
        times, expected, _ = race(partial(self.peer_tags, text), run, 1, 3)
        check(seqrisk.read(target).tags() == expected, "the written tags differ")
        yield "`seqrisk tag`, file to file", tokens, times

    def commands(self) -> Iterator[Row]:
        """Long runs, in which the command line's worker processes have time to pay."""
        source, model = self.folder / "long.conll", self.folder / "m.seqrisk"
        self.model.save(model)
        given = []
        for name, corpus in ("train", self.train), ("dev", self.dev):
            seqrisk.write(corpus, self.folder / f"{name}.conll")
            given += [f"--{name}", self.folder / f"{name}.conll"]
        for name, size, rest in ("tag", 20_000_000, []), ("estimate", 4_000_000, given):
            text, tokens = self.text(size)
            write(open_text(text).batches(), source)
            run = partial(command, name, model, source, *rest, "--threads")
            yield f"`seqrisk {name}`, without a peer", tokens, race(int, run, 1, 2)[0]

    def slices(self) -> Iterator[Row]:
        text, tokens = self.text(150_000)
        records = [{"tokens": words, "group": n % 5000} for n, words in enumerate(text)]
        run = partial(
            seqrisk.estimate, self.model, seqrisk.read(records), train=self.train, dev=self.dev
        )
        run()
        times, _, _ = race_on_one_thread(partial(timed, run), partial(run, by="group"), 3)
        yield "5,000 slices, against none", tokens, times

    def marginals(self) -> Iterator[Row]:
        text, tokens = self.text(500_000)
        model = self.model
        times, named, found = race(
            lambda: self.peer.predict_marginals(map(WINDOW, text)),
            lambda n: model.marginals(text, threads=n),
            1,
            5,
        )
        expected = [[row[tag] for tag in model.tags] for rows in named for row in rows]
        check(np.abs(np.vstack(found) - expected).max() < 1e-9, "the marginals differ")
        yield "Words to all marginals", tokens, times

    def kernel(self) -> Iterator[Row]:
        text, tokens = self.text(50_000)
        scores = self.model.scores(seqrisk.read(text))
        peers = {
            "hmmlearn": partial(speed_peers.hmmlearn, scores),
            "pytorch-crf": partial(speed_peers.pytorch_crf, scores),
            "CRFsuite": partial(speed_peers.crfsuite, self.peer, list(map(WINDOW, text))),
        }
        for name, peer in peers.items():
            times, expected, found = race_on_one_thread(peer, partial(chain.marginals, scores), 7)
            check(np.abs(found - expected).max() < 1e-9, f"the marginals differ from {name}'s")
            yield f"Forward-backward, against {name}", tokens, times

    def training(self) -> Iterator[Row]:
        for l1, l2 in (0, 1), (0.1, 0.1):
            yield self.train_to_one_objective(l1, l2)

    def train_to_one_objective(self, l1: float, l2: float) -> Row:
        peer, fit = partial(self.train_peer, l1, l2), partial(CRF.fit, self.train, l1=l1, l2=l2)
        trained = peer()
        goal = trained.training_log_.last_iteration["loss"]
        steps = bisect_left(
            range(128), True, 1, key=lambda n: self.objective(fit(iterations=n), l1, l2) <= goal
        )
        check(steps < 128, "our trainer does not reach CRFsuite's objective")
        times, _, _ = race(
            peer, lambda n: fit(iterations=steps, threads=n).parameters.array.data, 1, 3
        )
        mine, theirs = (
            seqrisk.score(model, self.dev).metrics["accuracy"].value
            for model in (fit(iterations=steps), seqrisk.load(trained, "window"))
        )
        job = f"Training, c1 = {l1}, c2 = {l2} ({steps} steps; dev {100 * (mine - theirs):+.2f})"
        return job, self.train.n_tokens, times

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
            peer = partial(timed, partial(_peer_predict, crf, features, text))
            times, expected, found = race_on_one_thread(peer, partial(model.predict, text), 5)
            check(found == expected, "the tags differ")
            yield f"A user's function that gives {kind}", tokens, times


def _peer_predict(crf: Any, features: Any, text: list[list[str]]) -> list[list[str]]:
    return [crf.predict_single(features(words)) for words in text]


def _each(function: Any, arguments: list[Any]) -> list[Any]:
    return list(map(function, arguments))


def _are_close(one: list[Any], other: list[Any]) -> bool:
    """Compare sentences of tags, or of dicts from tag to probability."""
    if isinstance(one[0][0], str):
        return one == other
    tags = list(one[0][0])
    tables = [
        [[row[tag] for tag in tags] for rows in side for row in rows] for side in (one, other)
    ]
    return np.allclose(*tables, rtol=0, atol=1e-9)


def command(*arguments: Any, **environment: str) -> None:
    words = [sys.executable, "-m", "seqrisk", *map(str, arguments)]
    subprocess.run(words, check=True, stdout=subprocess.DEVNULL, env=os.environ | environment)


def start_up(train: list[Path], dev: list[Path], folder: Path) -> None:
    """Time commands on little text, each with no compiled kernels and then with its own."""
    print(
        f"\n`seqrisk --help`: {min(timed(partial(command, '--help'))[0] for _ in range(5)):.2f} s"
    )
    model = folder / "small.seqrisk"
    commands = {
        "train": [*train, "-o", model],
        "tag": [model, dev[0]],
        "estimate": [model, dev[0], *(word for path in train for word in ("--train", path))],
        "demo": [],
    }
    print("\n| Command | First run, s | Second run, s |\n|-|-|-|")
    for name, arguments in commands.items():
        run = partial(command, name, *arguments, NUMBA_CACHE_DIR=str(folder / f"{name}-kernels"))
        print(f"| `{name}` | {timed(run)[0]:.1f} | {timed(run)[0]:.1f} |")


JOBS = (
    "tags",
    "singles",
    "calls",
    "documents",
    "files",
    "commands",
    "slices",
    "marginals",
    "kernel",
    "training",
    "judge",
    "functions",
)
HEADINGS = "Job|Tags|Tokens|Peer, s|Ours, s|Ratio|Two threads|Two processes"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shifts", type=Path, help="Its first source is trained on.")
    parser.add_argument(
        "--jobs", nargs="*", choices=[*JOBS, "start-up"], default=[*JOBS, "start-up"]
    )
    parser.add_argument("--columns", nargs="*", default=["upos", "xpos"])
    args = parser.parse_args()
    root, source = args.shifts.parent, json.loads(args.shifts.read_text())[0]
    sentences = list(
        seqrisk.read(sorted(root.glob("pos/en_*/*")) + sorted(root.glob("ner/en_*/*")))
    )
    files = [[root / name for name in source[part]] for part in ("train", "dev")]
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        print(f"|{HEADINGS}|\n" + "|-" * 8 + "|")
        for column in args.columns:
            train, dev = (seqrisk.read(paths, column=column) for paths in files)
            jobs = Jobs(train, dev, sentences, Path(folder))
            rows = (row for job in args.jobs if job in JOBS for row in getattr(jobs, job)())
            for job, tokens, times in rows:
                cells = job, str(len(train.tagset)), f"{tokens:,}", *times.cells()
                print(f"|{'|'.join(cells)}|", flush=True)
        if "start-up" in args.jobs:
            start_up(*files, Path(folder))


if __name__ == "__main__":
    main()
