"""The gates on streams that turn from news into tweets or that break, and the page's size.

    python -m benchmarks.monitoring CORPORA [stream] [nights] [page] [--cache .cache]

Labels of the new text are used only for the columns called true.
"""

import argparse
import resource
import tempfile
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

import numpy as np

import seqrisk
from benchmarks import shifts
from benchmarks.accidents import GRAVE, Changed
from seqrisk.corpus.corpus import Corpus
from seqrisk.io.writing import write
from seqrisk.monitoring.history import Run
from seqrisk.taggers.protocol import Tagger

BATCH_TOKENS, MOST_BATCHES, PAGE_TOKENS = 2000, 10, 1_000_000
ALLOWED_DROP = {"accuracy": 0.05, "f1": 0.3}
NIGHT_TOKENS, NIGHTS, ALLOWED_CHANGE = 5000, 21, 0.08


@dataclass(frozen=True)
class Stream:
    name: str
    train: list[str]
    dev: list[str]
    news: str
    tweets: str

    def source(self, root: Path) -> shifts.Source:
        files = {"train": self.train, "dev": self.dev, "targets": [self.news, self.tweets]}
        return shifts.Source(self.name, self.news[:3], root, files)


STREAMS = [
    Stream(
        "en-pos",
        [f"pos/en_gum/{part}.conllu.xz" for part in ("academic.train", "bio.train", "news.dev")],
        [f"pos/en_gum/{part}.conllu.xz" for part in ("academic.dev", "bio.dev")],
        "pos/en_gum/news.train.conllu.xz",
        "pos/en_tweebank/tweets.conllu.xz",
    ),
    Stream(
        "it-pos",
        ["pos/it_partut/mixed.train.conllu.xz"],
        ["pos/it_partut/mixed.dev.conllu.xz"],
        "pos/it_isdt/mixed.conllu.xz",
        "pos/it_postwita/tweets.conllu.xz",
    ),
    Stream(
        "en-ner",
        ["ner/en_wikineural/wiki.train.conll.xz"],
        ["ner/en_wikineural/wiki.dev.conll.xz"],
        "ner/en_pud/news.conll.xz",
        "ner/en_btc/tweets.test.conll.xz",
    ),
]


def stream(root: Path, cache: Path, scratch: Path) -> None:
    """Save an estimator on the first news batch; then gate each batch as a nightly job would."""
    print("|Stream|Dev|Text|Batches|Estimated|True|Failed|Truth would fail|CPU s a batch|")
    print("|-|-|-|-|-|-|-|-|-|")
    for case in STREAMS:
        source, saved = case.source(root), scratch / case.name
        model = shifts.tagger(source, "crfsuite-l1", cache)
        news, tweets = map(_batches, source.targets.values())
        first = seqrisk.estimate(
            model, news[0], train=source.train, dev=source.dev, save_estimator=saved
        )
        name, dev = first.headline, first.dev[first.headline]
        gate = seqrisk.Gate(fail_drop={name: ALLOWED_DROP[name]})
        for kind, batches in (("news", news), ("tweets", tweets)):
            start = time.process_time()
            results = [seqrisk.estimate(model, b, estimator=saved, gate=gate) for b in batches]
            seconds = (time.process_time() - start) / len(batches)
            truth = [seqrisk.score(model, batch).metrics[name].value for batch in batches]
            cells = [case.name, f"{100 * dev:.1f}", kind, len(batches)]
            cells += [_span([result.metrics[name].value for result in results]), _span(truth)]
            cells += [_which([not result.passed for result in results])]
            cells += [_which([dev - value > ALLOWED_DROP[name] for value in truth])]
            print("", *cells, f"{seconds:.2f}", "", sep="|", flush=True)


def nights(root: Path, cache: Path, scratch: Path) -> None:
    """Gate ordinary nights from each entity target against the earlier ones; then a bad night."""
    suites = [shifts.load_sources(root / name) for name in ("shifts.json", "wide_shifts.json")]
    outcomes = defaultdict(dict)
    for source in (source for suite in suites for source in suite if source.task == "ner"):
        model, saved = shifts.tagger(source, "crfsuite-l1", cache), scratch / source.name
        seqrisk.estimate(
            model, source.dev, train=source.train, dev=source.dev, save_estimator=saved
        )
        for target, text in source.targets.items():
            for kind, *outcome in _nights_of(model, saved, text):
                outcomes[kind][f"{source.name} > {target}"] = outcome
    print("|Nights|Failed|Truth would fail|Of those, failed|Targets|Exceptions|\n|-|-|-|-|-|-|")
    for kind, targets in outcomes.items():
        failed, due = np.array(list(targets.values())).transpose(1, 0, 2)
        odd = failed.mean(axis=1) > 0.05 if kind.startswith("ordinary") else ~failed[:, 0]
        names = [
            f"{name} ({f.sum()} of {len(f)}, truth {d.sum()})"
            for name, f, d, is_odd in zip(targets, failed, due, odd, strict=True)
            if is_odd
        ]
        cells = [kind, f"{failed.sum()} of {failed.size}", due.sum(), (failed & due).sum()]
        print("", *cells, len(targets), "; ".join(names), "", sep="|")


def _nights_of(
    model: Tagger, saved: Path, text: Corpus
) -> Iterator[tuple[str, list[bool], list[bool]]]:
    """Yield each kind of night, and whether the gate failed: on the estimate, and on the truth."""
    gate, rng = seqrisk.Gate(fail_change={"f1": ALLOWED_CHANGE}), np.random.default_rng(0)

    def night(order: np.ndarray) -> Corpus:
        return text.select(order[np.cumsum(text.lengths[order]) <= NIGHT_TOKENS])

    def fails(tagger: Tagger, gold: Corpus, histories: tuple[list[Run], ...]) -> list[bool]:
        results = seqrisk.estimate(tagger, gold, estimator=saved), seqrisk.score(tagger, gold)
        for result, runs in zip(results, histories, strict=True):
            runs.append(Run.of(gate.apply(result, runs), "", datetime.now(UTC)))
        return [not runs[-1].result.passed for runs in histories]

    orders = {
        "ordinary, a stretch of the text": lambda: np.roll(
            np.arange(len(text)), rng.integers(len(text))
        ),
        "ordinary, random sentences": lambda: rng.permutation(len(text)),
    }
    for kind, order in orders.items():
        histories = [], []
        outcomes = [fails(model, night(order()), histories) for _ in range(NIGHTS)]
        yield kind, *zip(*outcomes[1:], strict=True)
    last = night(rng.permutation(len(text)))
    lowered = Corpus.from_sentences(
        [[word.lower() for word in words] for words in last], last.tags()
    )
    bad = {"lower-cased": (model, lowered)}
    bad |= {name: (Changed(model, False, change), last) for name, change in GRAVE.items()}
    for kind, (tagger, gold) in bad.items():
        yield kind, *zip(fails(tagger, gold, tuple(map(list, histories))))


def page(root: Path, cache: Path, scratch: Path) -> None:
    """Write the page for a million tokens of English, in chunks and with a long history."""
    source, text, history = STREAMS[0].source(root), scratch / "text.conll", scratch / "history"
    files = sorted(root.glob("*/en_*/*.xz"))
    whole = Corpus.join([seqrisk.read(file).without_tags() for file in files])
    whole = Corpus.join([whole] * -(-PAGE_TOKENS // whole.n_tokens))
    write([whole.select(whole.offsets[:-1] < PAGE_TOKENS)], text)
    model = shifts.tagger(source, "crfsuite-l1", cache)
    print(
        "|Tokens|Slices|Runs in the history|Page, KB|CPU s|Peak memory so far, MB|\n|-|-|-|-|-|-|"
    )
    for chunk, runs in ((None, 0), (BATCH_TOKENS, 365)):
        start = time.process_time()
        result = seqrisk.estimate(model, text, train=source.train, dev=source.dev, chunk=chunk)
        seconds = time.process_time() - start
        for _ in range(runs):
            seqrisk.append_history(history, result, name=text.name)
        html = seqrisk.to_html(result, history=seqrisk.read_history(history) if runs else ())
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        cells = [f"{result.tokens:,}", len(result.slices), runs, len(html.encode()) // 1000]
        print("", *cells, f"{seconds:.0f}", peak, "", sep="|", flush=True)


def _batches(text: Corpus) -> list[Corpus]:
    full = (batch for batch in text.batches(BATCH_TOKENS) if batch.n_tokens > 0.9 * BATCH_TOKENS)
    return list(islice(full, MOST_BATCHES))


def _span(values: list[float]) -> str:
    return f"{100 * min(values):.1f} to {100 * max(values):.1f}"


def _which(flags: list[bool]) -> str:
    numbers = ", ".join(str(number) for number, flag in enumerate(flags, 1) if flag)
    return "all" if all(flags) else numbers or "none"


def main() -> None:
    parts = {part.__name__: part for part in (stream, nights, page)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", type=Path)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--cache", type=Path, default=Path(".cache"))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", seqrisk.SeqriskWarning)  # Of rare tags that a tagger lacks.
    for name in arguments.parts or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](arguments.corpora, arguments.cache, Path(scratch))
        print()


if __name__ == "__main__":
    main()
