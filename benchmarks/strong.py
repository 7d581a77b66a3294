"""How well each method estimates taggers that are stronger than the judge.

Run `python -m benchmarks.strong CORPORA`, where CORPORA is the folder that holds shifts.json. The
taggers' outputs are cached; the first run takes a quarter of an hour, most of it for BERT.
"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.recordings import replay
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.metrics import compare
from seqrisk.corpus.sources import read
from seqrisk.corpus.text import Text
from seqrisk.estimation.fitted import fit_each
from seqrisk.estimation.method import Evidence
from seqrisk.taggers.adapters.spacy import open_spacy
from seqrisk.taggers.adapters.transformers import open_transformers
from seqrisk.taggers.mapped import mapped
from seqrisk.taggers.protocol import PlainTagging, Tagger

# Each tagger's task, and the most tokens that it reads from one file.
TAGGERS = {"spacy-xpos": ("pos", 25_000), "spacy-ner": ("ner", 25_000), "bert-ner": ("ner", 10_000)}
METHODS = ("auto", "atc", "confidence", "dev")
TYPES = {"PER": "PER", "PERSON": "PER", "LOC": "LOC", "GPE": "LOC", "FAC": "LOC", "ORG": "ORG"}


@dataclass(frozen=True)
class Shifts:
    """One source's labelled text, its targets, and a tagger that has seen none of them."""

    name: str
    tagger: Tagger
    train: Corpus
    dev: Corpus
    targets: dict[str, Corpus]


def load_shifts(kind: str, corpora: Path, folder: Path, spacy: str = "") -> Iterator[Shifts]:
    """Yield the English sources of `shifts.json` for one of `TAGGERS`."""
    task, limit = TAGGERS[kind]
    column = "xpos" if task == "pos" else None

    @cache
    def load() -> Tagger:
        if kind == "bert-ner":
            return open_transformers("dslim/bert-base-NER")
        return open_spacy(spacy, "tagger" if task == "pos" else "ner")

    @cache
    def text(*names: str) -> Corpus:
        return read([corpora / name for name in names], column=column)

    for source in json.loads((corpora / "shifts.json").read_text()):
        if source["task"] != task or not source["name"].startswith("en-"):
            continue
        dev = _sample(text(*source["dev"]), limit)
        names = [name for name in source["targets"] if task == "ner" or _is_penn(text(name))]
        targets = {
            name.split("/", 1)[1].split(".")[0]: _sample(text(name), limit) for name in names
        }
        tagger = replay(load, [dev, *targets.values()], folder / kind)
        if task == "ner":
            types = {tag[2:] for tag in tagger.tags if tag != "O"}
            tagger = mapped(tagger, Conventions({type: TYPES.get(type, "O") for type in types}))
        yield Shifts(source["name"], tagger, text(*source["train"]), dev, targets)


@dataclass(frozen=True)
class HardTags:
    """A tagger without its probabilities."""

    inner: Tagger

    def __getattr__(self, name: str):
        return getattr(self.inner, name)

    def run(self, batch: Corpus) -> PlainTagging:
        return PlainTagging(self.inner.run(batch).best)


def measure(shifts: Shifts, with_train: bool) -> list[dict]:
    """Return a row per target and kind of output: the truth, and each method's estimate."""
    rows, evidences = [], []
    for output, tagger in ("probabilities", shifts.tagger), ("tags only", HardTags(shifts.tagger)):
        base = Evidence(tagger, Text([]), shifts.train if with_train else None, shifts.dev)
        for name, target in shifts.targets.items():
            counts = compare(target, tagger.tags, tagger.run(target).best).total()
            truth = counts.f1 if "O" in tagger.tags else counts.accuracy
            rows.append({"output": output, "source": shifts.name, "target": name, "truth": truth})
            evidences.append(replace(base, text=Text.of(target.without_tags())))
    for method in METHODS:
        count = len(rows) if method in ("auto", "dev") else len(shifts.targets)
        for row, e, fitted in zip(
            rows, evidences, fit_each(evidences[:count], method), strict=False
        ):
            result = fitted.apply(e.tagger, e.text, 0.9)
            metric = result.metrics[result.headline]
            row[method] = metric.value
            if method == "auto":
                row |= {"covered": metric.low <= row["truth"] <= metric.high, "trust": result.trust}
    return rows


def print_cases(rows: list[dict]) -> None:
    print("|Tagger|Output|Dev|New text|Truth|" + "|".join(METHODS) + "|Trust|")
    print("|-" * (6 + len(METHODS)) + "|")
    for row in rows:
        names = [row[key] for key in ("tagger", "output", "source", "target")]
        errors = [f"{100 * (row[m] - row['truth']):+.1f}" if m in row else "" for m in METHODS]
        print("|" + "|".join([*names, f"{100 * row['truth']:.1f}", *errors, row["trust"]]) + "|")


def print_summary(rows: list[dict]) -> None:
    """Print mean absolute errors in points, and auto's mean signed error and coverage."""
    print("|Tagger|Output|Cases|" + "|".join(METHODS) + "|auto's bias|90% interval covers|")
    print("|-" * (5 + len(METHODS)) + "|")
    for key in dict.fromkeys((row["tagger"], row["output"]) for row in rows):
        group = [row for row in rows if (row["tagger"], row["output"]) == key]
        errors = {m: [100 * (r[m] - r["truth"]) for r in group if m in r] for m in METHODS}
        means = [f"{np.abs(found).mean():.2f}" if found else "" for found in errors.values()]
        bias, covered = np.mean(errors["auto"]), sum(row["covered"] for row in group)
        print("|" + "|".join([*key, str(len(group)), *means, f"{bias:+.2f}", str(covered)]) + "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--taggers", nargs="+", choices=TAGGERS, default=list(TAGGERS))
    parser.add_argument("--spacy", default="en_core_web_sm", help="the pipeline's name or folder")
    parser.add_argument("--no-train", action="store_true", help="give the methods dev alone")
    parser.add_argument("--cases", action="store_true", help="also print each case's errors")
    parser.add_argument("--cache", type=Path, default=Path(".cache"))
    args = parser.parse_args()
    rows = [
        {"tagger": kind, **row}
        for kind in args.taggers
        for shifts in load_shifts(kind, args.corpora, args.cache / "strong", args.spacy)
        for row in measure(shifts, not args.no_train)
    ]
    if args.cases:
        print_cases(rows)
        print()
    print_summary(rows)


def _sample(corpus: Corpus, tokens: int) -> Corpus:
    order = np.random.default_rng(0).permutation(len(corpus))
    return corpus.select(np.sort(order[np.cumsum(corpus.lengths[order]) <= tokens]))


def _is_penn(corpus: Corpus) -> bool:
    """Some treebanks leave XPOS empty, or fill it with another tag set."""
    return "NN" in corpus.tagset and np.mean(corpus.tags_in(["NN"]) == 0) > 0.05


if __name__ == "__main__":
    main()
