"""Measure the time and memory of `seqrisk tag` and `seqrisk estimate` as the text grows.

python -m benchmarks.scale .cache/corpora/shifts.json
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import seqrisk
from seqrisk import Corpus


def ever_new(text: Corpus, tokens: int) -> Iterator[Corpus]:
    """Repeat the text, respelling its rarest words so that the vocabulary keeps growing."""
    rare = np.bincount(text.word_ids) == 1
    for copy in range(-(-tokens // text.n_tokens)):
        mark = "".join(chr(ord("a") + int(digit)) for digit in str(copy))
        words = [
            w[:1] + mark + w[1:] if r else w for w, r in zip(text.vocabulary, rare, strict=True)
        ]
        left = np.searchsorted(text.offsets, tokens - copy * text.n_tokens)
        yield replace(text, vocabulary=words).select(slice(left))


def measure(*arguments: object) -> str:
    """Run one command on one thread; return its table cells."""
    command = [sys.executable, "-m", "seqrisk", *map(str, arguments), "--threads", "1"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    cpu = usage.ru_utime + usage.ru_stime
    return f"{cpu:.1f} | {usage.ru_maxrss / 1024:,.0f}"  # Linux counts KiB.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shifts", type=Path, help="Its first source is the old domain.")
    parser.add_argument("--tokens", type=int, nargs="+", default=[5_000_000, 50_000_000])
    args = parser.parse_args()
    root, source = args.shifts.parent, json.loads(args.shifts.read_text())[0]
    old = [
        word for part in ("train", "dev") for n in source[part] for word in (f"--{part}", root / n)
    ]
    text = Corpus.from_sentences(seqrisk.read([root / name for name in source["targets"]]))
    with tempfile.TemporaryDirectory() as folder:
        model, new, out = (Path(folder, name) for name in ("model", "new.conll", "out.conll"))
        seqrisk.train([root / name for name in source["train"]]).save(model)
        print("| Command | Tokens | CPU seconds | Peak memory, MB |\n|-|-|-|-|")
        for tokens in args.tokens:
            written = seqrisk.write(ever_new(text, tokens), new)
            for name, options in ("tag", ["-o", out]), ("estimate", old):
                print(
                    f"| `{name}` | {written:,} | {measure(name, model, new, *options)} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
