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
from importlib import import_module
from operator import call
from pathlib import Path
from typing import Any

import numpy as np
import sklearn_crfsuite
from threadpoolctl import threadpool_limits

import seqrisk
import seqrisk.sklearn
from benchmarks import speed_peers
from benchmarks.timing import Times, check, cpu_timed, race, timed
from seqrisk import CRF, Corpus, chain
from seqrisk.io.sources import open_text
from seqrisk.io.writing import write
from seqrisk.taggers.linear.features import BUILT_IN

WINDOW = BUILT_IN["window"].items  # type: ignore[attr-defined]
PEER_ITERATIONS = 60
FUNCTIONS = {
    "lists": WINDOW,
    "dicts": speed_peers.dict_features,
    "nested dicts": speed_peers.nested_features,
}
PROPER = ("PROPN", "NNP", "NNPS")


Row = tuple[str, int, Times]  # The job, its tokens and its times.


@dataclass(frozen=True)
class Jobs:
    """One tag set's jobs. Each side has its model open, and one thread unless the job says two."""

    train: Corpus
    dev: Corpus
    sentences: list[list[str]]
    folder: Path
    pipeline: str

    @cached_property
    def peer(self) -> Any:
        return self.train_peer(0, 1)

    def train_peer(self, l1: float, l2: float) -> Any:
        crf = sklearn_crfsuite.CRF(
            c1=l1, c2=l2, max_iterations=PEER_ITERATIONS, all_possible_transitions=True
        )
        return crf.fit([WINDOW(words) for words in self.train], self.train.tags())

    def peer_with(self, features: Any) -> Any:
        crf = sklearn_crfsuite.CRF(max_iterations=10)
        return crf.fit(list(map(features, self.train)), self.train.tags())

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
        ours = partial(self.model.predict, text)
        times, expected, found = race(partial(self.peer_tags, text), ours, 3, 3)
        check(found == expected, "the tags differ")
        yield "Words to tags", tokens, times

    def singles(self) -> Iterator[Row]:
        (text, tokens), model = self.text(50_000), self.model
        jobs = {
            "One sentence a call, from words": (
                lambda words: self.peer.predict_single(WINDOW(words)),
                lambda words: model.predict([words])[0],
                text,
            )
        }
        peers = {kind: self.peer_with(FUNCTIONS[kind]) for kind in ("dicts", "nested dicts")}
        for kind, name in (
            ("dicts", "predict_single"),
            ("nested dicts", "predict_single"),
            ("dicts", "predict_marginals_single"),
        ):
            crf, items = peers[kind], list(map(FUNCTIONS[kind], text))
            ours = seqrisk.sklearn.CRF(model_filename=crf.modelfile.name)
            jobs[f"`{name}`, from {kind}"] = getattr(crf, name), getattr(ours, name), items
        for job, (theirs, mine, given) in jobs.items():
            sides = partial(_each, theirs, given), partial(_each, mine, given)
            times, expected, found = race(*sides, 7)
            check(_are_close(found, expected), "the outputs differ")
            yield job, tokens, times

    def component(self) -> Iterator[Row]:
        """It rates the tags of spaCy's whole pipeline."""
        import spacy

        import_module("seqrisk.integrations.spacy")
        alone, rated = spacy.load(self.pipeline), spacy.load(self.pipeline)
        rated.add_pipe("seqrisk", config={"component": "pos"}).fit(self.dev, train=self.train)
        for job, size, run in (
            ("in bulk", 10_000, lambda nlp, texts: list(nlp.pipe(texts))),
            ("one sentence a call", 2_000, _each),
        ):
            text, tokens = self.text(size)
            sides = (partial(run, nlp, list(map(" ".join, text))) for nlp in (alone, rated))
            yield f"The spaCy component {job}, against spaCy alone", tokens, race(*sides, 5)[0]

    def calls(self) -> Iterator[Row]:
        text = list(map(list, dict.fromkeys(map(tuple, self.sentences))))[:320]

        def service(words: list[str]) -> list[str]:
            time.sleep(0.05)
            return ["NOUN"] * len(words)

        def run(calls: int) -> list[list[str]]:
            return seqrisk.tag(service, text, calls=calls).tags()

        times, expected, found = race(partial(run, 1), partial(run, 16), 1, timer=timed)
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
        documents = partial(run, table, "--documents", "-o", self.folder / "out.csv")
        times, _, _ = race(plain, documents, 5)
        yield "`tag --documents` from CSV, against a column file", tokens, times

    def judge(self) -> Iterator[Row]:
        text, tokens = self.text(1_000_000)
        run = partial(seqrisk.estimate, self.model, train=self.train, dev=self.dev, method="judge")
        run(self.dev)
        times, _, _ = race(partial(self.peer_tags, text), partial(run, text), 3)
        yield "Estimating with the judge, against tagging", tokens, times

    def files(self) -> Iterator[Row]:
        text, tokens = self.text(3_000_000)
        source, target, model = (self.folder / n for n in ("in.conll", "out.conll", "m.seqrisk"))
        write(open_text(text).batches(), source)
        self.model.save(model)
        run = partial(command, "tag", model, source, "-o", target, "--threads", 1)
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
            times, one, two = race(partial(run, 1), partial(run, 2), 3, timer=timed)
            check(one == two, "two cores changed the output")
            yield f"`seqrisk {name}` on two cores, against one", tokens, times

    def slices(self) -> Iterator[Row]:
        text, tokens = self.text(150_000)
        records = [{"tokens": words, "group": n % 5000} for n, words in enumerate(text)]
        run = partial(
            seqrisk.estimate, self.model, seqrisk.read(records), train=self.train, dev=self.dev
        )
        run()
        times, _, _ = race(run, partial(run, by="group"), 3)
        yield "5,000 slices, against none", tokens, times

    def marginals(self) -> Iterator[Row]:
        text, tokens = self.text(500_000)
        model = self.model
        times, named, found = race(
            lambda: self.peer.predict_marginals(map(WINDOW, text)),
            partial(model.marginals, text),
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
            ours = partial(cpu_timed, partial(chain.marginals, scores))
            times, expected, found = race(peer, ours, 7, timer=call)  # Each times itself.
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
        times, _, _ = race(peer, partial(fit, iterations=steps), 1, 3)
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
        for kind, features in FUNCTIONS.items():
            crf = self.peer_with(features)
            model: Any = seqrisk.load(crf, features)
            peer = partial(_peer_predict, crf, features, text)
            times, expected, found = race(peer, partial(model.predict, text), 3)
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


def command(*arguments: Any, **environment: str) -> bytes:
    words = [sys.executable, "-m", "seqrisk", *map(str, arguments)]
    return subprocess.check_output(words, env=os.environ | environment)


def start_up(train: list[Path], dev: list[Path], folder: Path) -> None:
    """Time commands on little text, each with no compiled kernels and then with its own."""
    print(f"\n`seqrisk --help`: {cpu_timed(partial(command, '--help'))[0]:.2f} s")
    model = folder / "small.seqrisk"
    commands = {
        "train": [*train, "-o", model],
        "tag": [model, dev[0]],
        "estimate": [model, dev[0], *(word for path in train for word in ("--train", path))],
        "demo": [],
    }
    print("\n| Command | First run, CPU s | Second run |\n|-|-|-|")
    for name, arguments in commands.items():
        run = partial(command, name, *arguments, NUMBA_CACHE_DIR=str(folder / f"{name}-kernels"))
        print(f"| `{name}` | {cpu_timed(run)[0]:.1f} | {cpu_timed(run)[0]:.1f} |")


JOBS = (
    "tags",
    "singles",
    "component",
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
HEADINGS = "Job|Tags|Tokens|Peer, s|Ours, s|Times as fast"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shifts", type=Path, help="Its first source is trained on.")
    parser.add_argument(
        "--jobs", nargs="*", choices=[*JOBS, "start-up"], default=[*JOBS, "start-up"]
    )
    parser.add_argument("--columns", nargs="*", default=["upos"])
    parser.add_argument("--spacy", default="en_core_web_sm", help="the pipeline's name or folder")
    args = parser.parse_args()
    root, source = args.shifts.parent, json.loads(args.shifts.read_text())[0]
    sentences = list(
        seqrisk.read(sorted(root.glob("pos/en_*/*")) + sorted(root.glob("ner/en_*/*")))
    )
    files = [[root / name for name in source[part]] for part in ("train", "dev")]
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        print(f"|{HEADINGS}|\n" + "|-" * 6 + "|")
        for column in args.columns:
            train, dev = (seqrisk.read(paths, column=column) for paths in files)
            jobs = Jobs(train, dev, sentences, Path(folder), args.spacy)
            rows = (row for job in args.jobs if job in JOBS for row in getattr(jobs, job)())
            for job, tokens, times in rows:
                figures = *times, times.peer / times.ours
                cells = job, str(len(train.tagset)), f"{tokens:,}", *(f"{n:.3g}" for n in figures)
                print(f"|{'|'.join(cells)}|", flush=True)
        if "start-up" in args.jobs:
            start_up(*files, Path(folder))


if __name__ == "__main__":
    main()
