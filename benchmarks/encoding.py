"""What an encoder costs: beside the whole model in transformers, and in an estimate.

python -m benchmarks.encoding CORPORA [--encoder auto]
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

import seqrisk
from benchmarks import shifts
from benchmarks.speed import command
from benchmarks.timing import cpu_timed, race
from seqrisk.corpus.corpus import Corpus
from seqrisk.judge import subsampling
from seqrisk.taggers.encoder.frozen import full_name, open_encoder

TOKENS, SENTENCES_AT_ONCE = 3000, 32
USUAL, LONG = 25_000, 250_000  # Tokens of new text.


def against_the_whole_model(name: str, text: Corpus) -> None:
    """The peer has the same number type, and its batches are sorted by length too."""
    import torch
    import transformers

    torch.set_num_threads(1)
    encoder = open_encoder(name)
    dtype = encoder.load().model.dtype
    repository = name.partition("@")[0]
    model = transformers.AutoModel.from_pretrained(repository).to(dtype)
    subwords = transformers.AutoTokenizer.from_pretrained(repository, add_prefix_space=True)
    sentences = sorted(text, key=len)

    def whole() -> None:
        for start in range(0, len(sentences), SENTENCES_AT_ONCE):
            batch = sentences[start : start + SENTENCES_AT_ONCE]
            with torch.no_grad():
                model(
                    **subwords(batch, is_split_into_words=True, padding=True, return_tensors="pt")
                )

    ours = partial(encoder._run, text, lambda tokens: None)
    peer, own = race(whole, ours, 3)[0]
    rate = text.n_tokens / own
    print(f"{name}, {dtype}: {rate:,.0f} tokens a second, {peer / own:.2f} times the peer's")


def commands(name: str, source: shifts.Source, new: Corpus, folder: Path) -> None:
    """Time `estimate`. A first run starts with no vectors in the cache."""
    texts = {"train": source.train, "dev": source.dev, "long": new, "new": shifts.cut(new, USUAL)}
    for part, text in texts.items():
        seqrisk.write(text, folder / f"{part}.conll")
    seqrisk.train(source.train).save(folder / "model")
    given = [word for part in ("train", "dev") for word in (f"--{part}", folder / f"{part}.conll")]

    def run(part: str, encoder: str) -> float:
        line = "estimate", folder / "model", folder / f"{part}.conll", *given, "--threads", 1
        work = partial(command, *line, "--encoder", encoder, SEQRISK_CACHE=str(folder / part))
        return cpu_timed(work)[0]

    run("new", "none")  # Compile the kernels.
    for part in "new", "long":
        first, second, plain = (run(part, encoder) for encoder in (name, name, "none"))
        print(
            f"{texts[part].n_tokens:,} tokens: {first:.1f} CPU seconds at first, "
            f"{second:.1f} once cached, and {plain:.1f} without an encoder"
        )


def against_reading_all(name: str, source: shifts.Source, new: Corpus) -> None:
    model = seqrisk.train(source.train)
    run = partial(seqrisk.estimate, model, new, train=source.train, dev=source.dev, encoder=name)
    results = {"a sample": run()}
    with patch.object(subsampling, "DRAWN_TOKENS", new.n_tokens):
        results["everything"] = run()
    labels = dict(zip(map(tuple, new), new.tags(), strict=True))
    for read, result in results.items():
        listed = [d for d in result.likely_errors if tuple(d.words) in labels]
        is_real = np.mean([labels[tuple(d.words)][d.start] != d.predicted for d in listed])
        print(f"Reading {read}: {result.metrics['accuracy']}; listed errors are real {is_real:.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--encoder", default="auto")
    args = parser.parse_args()
    source = next(s for s in shifts.load_suites(args.corpora)["main"] if s.name == "en-edited")
    new = shifts.cut(Corpus.join(list(source.targets.values())), LONG)
    name = full_name(args.encoder)
    against_the_whole_model(name, shifts.cut(source.dev, TOKENS))
    with tempfile.TemporaryDirectory() as folder:
        commands(name, source, new, Path(folder))
    against_reading_all(name, source, new)


if __name__ == "__main__":
    main()
