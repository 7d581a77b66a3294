"""Time morphological tag sets, UPOS with FEATS, beside CRFsuite and beside UPOS alone.

python -m benchmarks.many_tags FOLDER

The folder holds, at any depth, the dev and test files of UD Russian GSD, Taiga, Poetry and PUD.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import sklearn_crfsuite
from threadpoolctl import threadpool_limits

import seqrisk
from benchmarks.speed import PEER_ITERATIONS, WINDOW
from benchmarks.timing import check, timed
from seqrisk import CRF, Corpus

SHIFTS = (  # Train, dev and the new text.
    (["gsd-ud-dev"], ["gsd-ud-test"], ["taiga-ud-dev", "taiga-ud-test", "pud-ud-test"]),
    (
        ["taiga-ud-dev", "taiga-ud-test", "poetry-ud-dev"],
        ["poetry-ud-test"],
        ["gsd-ud-dev", "gsd-ud-test", "pud-ud-test"],
    ),
)


def read(folder: Path, names: list[str], features: bool) -> Corpus:
    paths = [next(folder.rglob(f"ru_{name}.conllu")) for name in names]
    upos, feats = (seqrisk.read(paths, column=column) for column in ("upos", "feats"))
    pairs = map(zip, upos.tags(), feats.tags())
    tags = [["|".join(pair[: 1 + features]) for pair in sentence] for sentence in pairs]
    return Corpus.from_sentences(upos, tags)


def against_crfsuite(train: Corpus, dev: Corpus) -> None:
    """Both have weights for the transitions that were seen. The peer's model then serves both."""
    peer, words = sklearn_crfsuite.CRF(c2=1, max_iterations=PEER_ITERATIONS), list(dev)
    CRF.fit(train, iterations=1).marginals(dev)  # Load the compiled kernels.
    theirs, _ = timed(lambda: peer.fit(list(map(WINDOW, train)), train.tags()))
    ours, model = timed(partial(CRF.fit, train, l2=1))
    loaded = seqrisk.load(peer, "window")
    scores = [seqrisk.score(m, dev).metrics["accuracy"].value for m in (loaded, model)]
    print(f"{len(train.tagset)} tags; accuracy on dev {scores[0]:.2%} and, ours, {scores[1]:.2%}")
    print("\n|Job|Peer, s|Ours, s|Ratio|\n|-|-|-|-|")
    print(f"|Training|{theirs:.3g}|{ours:.3g}|{theirs / ours:.0f}|")
    check(loaded.predict(words) == list(map(list, peer.predict(map(WINDOW, words)))), "tags differ")
    for job, one, other in (
        ("Words to tags", peer.predict, loaded.predict),
        ("Words to all marginals", peer.predict_marginals, loaded.marginals),
    ):
        theirs = timed(partial(one, map(WINDOW, words)))[0]
        ours = sorted(timed(partial(other, words))[0] for _ in range(3))[1]
        print(f"|{job}|{theirs:.3g}|{ours:.3g}|{theirs / ours:.0f}|")


def written(parts: Sequence[Corpus], folder: Path) -> list[Path]:
    files = [folder / f"{name}.conll" for name in ("train", "dev", "new")]
    for corpus, path in zip(parts, files, strict=True):
        seqrisk.write(corpus, path)
    return files


def quickest_estimate(files: list[Path], folder: Path) -> tuple[dict, float, int]:
    """Run the command four times: the first may compile."""
    given = "--train", files[0], "--dev", files[1], "--threads", 1
    runs = [run(folder, "estimate", folder / "model", files[2], *given) for _ in range(4)]
    return min(runs, key=lambda found: found[1])


def estimate(train: Corpus, dev: Corpus, new: Corpus, folder: Path) -> None:
    files = written((train, dev, new), folder)
    run(folder, "train", files[0], "-o", folder / "model")
    result, seconds, megabytes = quickest_estimate(files, folder)
    found = result["metrics"]["accuracy"]
    truth = run(folder, "score", folder / "model", files[2])[0]["metrics"]["accuracy"]
    sizes = f"{len(train.tagset)}|{train.n_tokens:,}|{new.n_tokens:,}|{seconds:.1f}|{megabytes:,}"
    accuracy = f"{100 * found['value']:.1f} ± {50 * (found['high'] - found['low']):.1f}"
    print(f"|{sizes}|{accuracy}|{100 * truth['value']:.1f}|", flush=True)


def train_on_all(source: Path, folder: Path) -> None:
    names = sorted({name for shift in SHIFTS for part in shift for name in part})
    seqrisk.write(corpus := read(source, names, True), path := folder / "all.conll")
    settings = "--iterations", 10, "--threads", 1  # More steps take no more memory.
    _, seconds, megabytes = run(folder, "train", path, "-o", folder / "model", *settings)
    sizes = f"{corpus.n_tokens:,} tokens with {len(corpus.tagset):,} tags"
    print(f"\nTen steps of training on {sizes}: {seconds:.0f} s, {megabytes:,} MB", flush=True)
    # That model has seen every file, so only the cost of its estimate means anything.
    dev, new = SHIFTS[1][1], SHIFTS[0][1]
    train = [name for name in names if name not in dev]
    parts = [read(source, part, True) for part in (train, dev, new)]
    _, seconds, megabytes = quickest_estimate(written(parts, folder), folder)
    print(f"Its estimate of {parts[2].n_tokens:,} tokens: {seconds:.1f} s, {megabytes:,} MB\n")


def run(folder: Path, *arguments: object) -> tuple[dict, float, int]:
    """Return a command's result, its seconds and its peak megabytes."""
    words, began = [sys.executable, "-m", "seqrisk", *map(str, arguments), "--json"], time.time()
    with (folder / "output").open("w") as output:
        _, status, usage = os.wait4(subprocess.Popen(words, stdout=output).pid, 0)
    check(status == 0, f"{arguments[0]} failed")
    return json.loads((folder / "output").read_text()), time.time() - began, usage.ru_maxrss >> 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    # The commands go first: a child's peak memory counts from its parent's.
    print("|Tags|Train|New text|Seconds|MB|Estimate|Truth|\n|-|-|-|-|-|-|-|")
    with tempfile.TemporaryDirectory() as folder:
        for shift in SHIFTS:
            for features in (False, True):
                estimate(*(read(args.folder, names, features) for names in shift), Path(folder))
        train_on_all(args.folder, Path(folder))
    with threadpool_limits(1):
        against_crfsuite(*(read(args.folder, names, True) for names in SHIFTS[0][:2]))


if __name__ == "__main__":
    main()
