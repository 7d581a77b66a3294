"""How close each label-free method comes to the truth, over the shifts of a shifts file.

python -m benchmarks.estimation CORPORA/shifts.json [--encoder NAME] [--plot FILE]
"""

import argparse
import json
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from benchmarks import estimation_tables
from benchmarks.shifts import CRFSUITE, KINDS, Source, load_sources, tagger
from benchmarks.strong import HardTags
from seqrisk._base.errors import InputError
from seqrisk._base.files import write_text
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.text import Text
from seqrisk.estimation.fitted import Fitted, fit, fit_each
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.sampling import measured, metric_names
from seqrisk.taggers.protocol import Tagger, Tagging

# Each baseline's method, and whether it is given dev.
BASELINES = {
    "dev": ("dev", True),
    "confidence": ("confidence", False),
    "scaled": ("confidence", True),
    "atc": ("atc", True),
}
DOUBTED_SHARE = 0.05


@dataclass(frozen=True)
class Setting:
    """What `auto` is given."""

    kinds: tuple[str, ...] = tuple(CRFSUITE)
    train: int = 1  # One part in this many of the tagger's training text; none if 0.
    dev: bool = True
    hard: bool = False
    encoder: bool = False


SETTINGS = {
    "full": Setting(KINDS),
    "encoder": Setting(encoder=True),
    "tags-only": Setting(hard=True),
    "strong": Setting(train=6),
    "dev-only": Setting(train=0),
    "train-only": Setting(dev=False),
    "no-labels": Setting(train=0, dev=False),
}


@dataclass(frozen=True)
class Case:
    kind: str
    tagger: Tagger
    name: str
    target: Corpus

    def evidence(self, train: Corpus | None, dev: Corpus | None, encoder: str | None = None):
        return Evidence(
            self.tagger, Text.of(self.target.without_tags()), train, dev, encoder=encoder
        )

    def row(self, method: str, fitted: Fitted) -> dict:
        text = self.target.without_tags()
        tagging = self.tagger.run(text)
        result = fitted.estimator.conclude(fitted.estimator.measure(text, tagging), 0.9)
        truth = measured(self.target, self.tagger.tags, tagging, Conventions())
        row = {
            "tagger": self.kind,
            "target": self.name,
            "method": method,
            "truth": truth.values(metric_names(self.tagger.tags)),
            "estimate": {name: asdict(metric) for name, metric in result.metrics.items()},
            "dev": fitted.dev,
            "trust": result.trust,
            "warnings": [caveat.code for caveat in result.warnings],
        }
        if result.method == "judge":
            row["diagnostics"] = result.diagnostics
        if method == "full" and result.method == "judge":
            row["doubted"] = self.doubted_errors(
                fitted.estimator.review(text, tagging).token_right, tagging
            )
        return row

    def doubted_errors(self, right: np.ndarray, tagging: Tagging) -> float:
        """Return the share of real errors among the most doubted tokens."""
        doubted = np.argsort(right)[: max(1, int(DOUBTED_SHARE * len(right)))]
        return float((self.target.tags_in(self.tagger.tags) != tagging.best)[doubted].mean())


def cases(source: Source, setting: Setting, cache: Path) -> list[Case]:
    taggers = {kind: tagger(source, kind, cache) for kind in setting.kinds}
    if setting.hard:
        taggers = {kind: HardTags(inner) for kind, inner in taggers.items()}
    return [Case(*model, *target) for model in taggers.items() for target in source.targets.items()]


def run_baselines(source: Source, cache: Path) -> Iterator[dict]:
    fitted: dict[tuple[str, str], Fitted] = {}
    for case in cases(source, SETTINGS["full"], cache):
        for name, (method, with_dev) in BASELINES.items():
            if (case.kind, name) not in fitted:  # No baseline learns from the new text.
                evidence = case.evidence(None, source.dev if with_dev else None)
                fitted[case.kind, name] = fit(evidence, method)
            yield case.row(name, fitted[case.kind, name])


def run_tensor(source: Source, cache: Path) -> Iterator[dict]:
    for case in cases(source, SETTINGS["full"], cache):
        try:
            yield case.row("tensor", fit(case.evidence(None, None), "tensor"))
        except InputError as error:
            print(f"tensor declines {source.name} to {case.name}: {error}", file=sys.stderr)


def run_auto(source: Source, name: str, encoder: str | None, cache: Path) -> Iterator[dict]:
    setting, train = SETTINGS[name], None
    if setting.train:  # In runs of sentences, so that less text also means fewer documents.
        train = source.train.select(np.arange(len(source.train)) // 20 % setting.train == 0)
    given = train, source.dev if setting.dev else None, encoder if setting.encoder else None
    todo = cases(source, setting, cache)
    for case, fitted in zip(todo, fit_each([case.evidence(*given) for case in todo]), strict=True):
        yield case.row(name, fitted)


def rows_of(source: Source, run: str, args: argparse.Namespace) -> list[dict]:
    path = args.cache / "estimation" / f"{source.name}.{run}.json"
    if not (args.reuse and path.exists()):
        started = time.process_time()
        if run in SETTINGS:
            rows = run_auto(source, run, args.encoder, args.cache)
        else:
            rows = {"baselines": run_baselines, "tensor": run_tensor}[run](source, args.cache)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_text(path, json.dumps(list(rows)))
        print(f"{source.name}, {run}: {time.process_time() - started:.0f} s", file=sys.stderr)
    about = {"source": source.name, "task": source.task}
    return [about | row for row in json.loads(path.read_text())]


def main() -> None:
    runs = ["baselines", "tensor", *SETTINGS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shifts", type=Path)
    parser.add_argument("--root", type=Path, help="where the files are, if not beside SHIFTS")
    parser.add_argument("--runs", nargs="+", choices=runs, default=runs)
    parser.add_argument("--encoder", help="also run the judge with this encoder")
    parser.add_argument("--without", help="add a column without the targets whose names have this")
    parser.add_argument("--plot", type=Path, help="draw estimates against the truth")
    parser.add_argument("--cache", type=Path, default=Path(".cache"))
    parser.add_argument("--reuse", action="store_true", help="keep the results of earlier runs")
    args = parser.parse_args()
    chosen = [run for run in args.runs if run != "encoder" or args.encoder]
    sources = load_sources(args.shifts, args.root)
    rows = [row for run in chosen for source in sources for row in rows_of(source, run, args)]
    estimation_tables.print_tables(rows, args.without)
    if args.plot:
        estimation_tables.plot(rows, args.plot)


if __name__ == "__main__":
    main()
