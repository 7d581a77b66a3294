"""What an encoder costs: beside the whole model in transformers, and once its vectors are cached.

python -m benchmarks.encoding CORPORA [--encoder auto]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

import seqrisk
from benchmarks import shifts
from seqrisk.corpus.corpus import Corpus
from seqrisk.taggers.encoder.frozen import full_name, open_encoder

TOKENS, SENTENCES_AT_ONCE = 3000, 32


def seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def against_the_whole_model(name: str, text: Corpus) -> None:
    """The peer has the same number type, and its batches are sorted by length too."""
    import torch
    import transformers

    torch.set_num_threads(1)
    encoder = open_encoder(name)
    dtype = encoder.load().model.dtype
    model = transformers.AutoModel.from_pretrained(name).to(dtype)
    subwords = transformers.AutoTokenizer.from_pretrained(name, add_prefix_space=True)
    sentences = sorted(text, key=len)

    def whole() -> None:
        for start in range(0, len(sentences), SENTENCES_AT_ONCE):
            batch = sentences[start : start + SENTENCES_AT_ONCE]
            with torch.no_grad():
                model(
                    **subwords(batch, is_split_into_words=True, padding=True, return_tensors="pt")
                )

    ours = partial(encoder._run, text, lambda tokens: None)
    peer, own = np.median([(seconds(whole), seconds(ours)) for _ in range(3)], axis=0)
    rate = text.n_tokens / own
    print(f"{name}, {dtype}: {rate:,.0f} tokens a second, {peer / own:.2f} times the peer's")


def second_run(name: str, source: shifts.Source, folder: Path) -> None:
    """Time the command, whose first run fills the cache of vectors."""
    texts = {"train": source.train, "dev": source.dev, "new": next(iter(source.targets.values()))}
    for part, text in texts.items():
        seqrisk.write(text, folder / f"{part}.conll")
    seqrisk.train(source.train).save(folder / "model")
    line = "-m seqrisk estimate model new.conll --train train.conll --dev dev.conll"

    def run(*more: str) -> float:
        before = os.times()
        subprocess.run(
            [sys.executable, *line.split(), *more], cwd=folder, check=True, capture_output=True
        )
        return sum(os.times()[2:4]) - sum(before[2:4])

    run("--encoder", name)
    plain, cached = zip(*((run(), run("--encoder", name)) for _ in range(3)), strict=True)
    print(f"A second run: {median(cached):.1f} CPU seconds, against {median(plain):.1f} without it")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--encoder", default="auto")
    args = parser.parse_args()
    source = next(s for s in shifts.load_suites(args.corpora)["main"] if s.name == "en-wiki")
    source, name = replace(source, is_cut=True), full_name(args.encoder)
    against_the_whole_model(name, shifts.cut(source.dev, TOKENS))
    with tempfile.TemporaryDirectory() as folder:
        second_run(name, source, Path(folder))


if __name__ == "__main__":
    main()
