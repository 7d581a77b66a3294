"""Run the judge on many taggers under each kind of evidence, and keep the signals and the truth."""

import argparse
import pickle
import sys
import time
import warnings
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks import shifts, taggers
from benchmarks.shifts import Source
from benchmarks.taggers import Bare, Costly, Entry
from seqrisk import SeqriskWarning, judge
from seqrisk._base.files import replacing
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.metrics import Counts, compare
from seqrisk.corpus.text import Text
from seqrisk.estimation.method import Evidence
from seqrisk.estimation.sampling import measured, metric_names
from seqrisk.estimation.tables import Doubts, ErrorTables
from seqrisk.judge import JudgeEstimator
from seqrisk.judge.signals import Signals
from seqrisk.methods import fit
from seqrisk.taggers.protocol import Tagger, distribution

ONNX = "Xenova/all-MiniLM-L6-v2"
AS_A_FUNCTION = "train, for the same models as functions"
NO_TWIN = "train, for CRFs and HMMs denied one"  # As in `adapt`, or with a very long text.
_MOST_TABLED_TAGS = 100
_LINEAR = ("crfsuite-l1", "crfsuite-l2", "word-crf", "hmm")
_OVERFIT = ("crfsuite-l1", "word-crf", "tuned-crf", "student")


@dataclass(frozen=True)
class Run:
    """What the judge is given."""

    labels: str  # "train and dev", "dev", "train", `NO_TWIN`, `AS_A_FUNCTION` or "none"
    encoder: str = ""  # "auto", "own" or "onnx"
    has_judge: bool = False  # The head on another encoder, or for that head spaCy or a CRF.
    targets: int = 3  # For each tagger. They rotate, so that each new text has its turn.
    one_in: int = 1  # Of the taggers.


RUNS = [
    *(Run(labels, encoder) for encoder in ("", "auto") for labels in ("train and dev", "dev")),
    *(Run("train", encoder, targets=2) for encoder in ("", "auto")),
    Run(NO_TWIN, targets=1),
    Run(AS_A_FUNCTION, targets=2),
    Run("none", targets=1),
    Run("none", "auto", targets=1, one_in=3),
    Run("none", has_judge=True, targets=1, one_in=3),
    Run("train and dev", has_judge=True, targets=1, one_in=3),
    Run("train and dev", "onnx", targets=1),
    *(Run(labels, "own") for labels in ("train and dev", "dev")),
]


@dataclass(frozen=True, eq=False)
class Case:
    """One tagger on one new text, under one kind of evidence."""

    source: str
    family: str
    task: str
    target: str
    other_conventions: bool
    kind: str
    is_bare: bool
    can_run: bool
    run: Run
    signals: Signals
    faults: frozenset[str]  # The `unreliable` warnings that do not depend on the formula.
    truth: dict[str, float]
    baselines: dict[str, float]  # Their headlines.
    classes: tuple[tuple[str, ...], ErrorTables, dict[str, Counts]] | None  # Expected, and true.

    @property
    def headline(self) -> str:
        return "f1" if self.task == "ner" else "accuracy"

    @property
    def has_dev(self) -> bool:
        """Whether the judge took any text as dev, however that was named."""
        return self.signals.has_dev


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("corpora", type=Path, help="the fetched folder, or a shifts file")
    parser.add_argument(
        "--treebanks", type=Path, help="a folder with those of the morphology suite"
    )
    parser.add_argument("--spacy", default="en_core_web_sm", help="the pipeline's name or folder")
    parser.add_argument("--cache", type=Path, default=Path(".cache"))
    parser.add_argument("--sources", nargs="+", help="only these")


def collect(args: argparse.Namespace) -> list[Case]:
    """Return all cases. A source's are computed only if the cache lacks them."""
    warnings.simplefilter("ignore", SeqriskWarning)
    if args.corpora.is_file():
        sources = shifts.load_sources(args.corpora)
    else:
        sources = [
            s for own in shifts.load_suites(args.corpora, args.treebanks).values() for s in own
        ]
    (folder := args.cache / "cases").mkdir(parents=True, exist_ok=True)
    found = []
    for source in (s for s in sources if s.name in (args.sources or [s.name])):
        if not (path := folder / f"{source.name}.pickle").exists():
            started, source = time.process_time(), replace(source, is_cut=True)
            entries = list(taggers.entries(source, sources, args.cache, args.spacy))
            cases = [case for run in RUNS for case in _cases(source, entries, run)]
            with replacing(path) as stream:
                pickle.dump(cases, stream)
            print(f"{source.name}: {time.process_time() - started:.0f} s", file=sys.stderr)
        found += pickle.loads(path.read_bytes())
    return with_stored_twins(found)


def with_stored_twins(found: list[Case]) -> list[Case]:
    """Without labelled text, a model's stored output gives the same signals as the model does."""
    twins = [case for case in found if case.can_run and case.run.labels == "none"]
    return found + [
        replace(c, can_run=False, signals=replace(c.signals, shared=c.signals.shared | {"runs": 0}))
        for c in twins
    ]


def _cases(source: Source, entries: list[Entry], run: Run) -> Iterator[Case]:
    plan = list(_plan(source, entries, run))
    fitted = judge.fit_each([evidence for _, evidence, _ in plan]) if run.labels != "none" else []
    opinions: dict = {}
    for n, (entry, evidence, names) in enumerate(plan):
        estimator, tagger = fitted[n] if fitted else judge.fit(evidence), evidence.tagger
        has_baselines = run == RUNS[0] and not isinstance(tagger, Bare) and entry.kind != "spacy"
        atc = fit(evidence, "atc").estimator if has_baselines else None
        for name in names:
            target = source.targets[name]
            text, metrics = target.without_tags(), metric_names(tagger.tags)
            tagging = tagger.run(text)
            judged = estimator.examine(text, tagging, _judged(estimator, name, text, opinions))
            [total] = judged.sums()
            result = estimator.conclude(total, 0.9)
            baselines = {"dev": estimator.dev_score.get(metrics[0])}
            if atc:
                found = atc.conclude(atc.measure(text, tagging)[0], 0.9)
                baselines["atc"] = found.metrics[metrics[0]].value
            has_classes = name == names[0] and len(tagger.tags) < _MOST_TABLED_TAGS
            yield Case(
                *(source.name, source.family, source.task, name, name in source.other_conventions),
                *(entry.kind, isinstance(tagger, Bare) or not total.scored, entry.can_run, run),
                estimator.signals(total),
                frozenset(w.code for w in result.warnings if w.trust == "unreliable")
                - {"cannot-know"},
                measured(target, tagger.tags, tagging, Conventions()).values(metrics),
                baselines,
                _classes(target, judged.posterior) if has_classes else None,
            )
        if not fitted:
            opinions.clear()


def _plan(source: Source, entries: list[Entry], run: Run) -> Iterator[tuple[Entry, Evidence, list]]:
    """Yield the taggers of a run, with their evidence and new texts.

    Published taggers are few, so they come both with and without probabilities. Any other comes
    in one way, by lot.
    """
    if run.encoder == "onnx" and not source.family.startswith("en_"):
        return
    train = source.train if "train" in run.labels else None
    dev = source.dev if "dev" in run.labels else None
    for entry in entries:
        lot = zlib.crc32(f"{source.name} {entry.kind} {run}".encode()) // 8
        is_published = entry.original is not None
        if (lot // 2 % run.one_in and not is_published) or (
            run.encoder == "own" and entry.kind != "bert"
        ):
            continue
        if run == Run("train", "auto", targets=2) and entry.can_run and entry.kind not in _OVERFIT:
            continue  # That text may serve as dev, which is slow and which another run covers.
        if run.labels == NO_TWIN and entry.kind not in _LINEAR:
            continue
        if run.labels == AS_A_FUNCTION:
            if not entry.can_run:
                continue
            entry = replace(entry, tagger=Costly(entry.tagger))
        count = 1 if len(source.train.tagset) > _MOST_TABLED_TAGS else run.targets
        if (is_published or entry.kind == "crfsuite-l1") and run.labels == "train and dev":
            count = len(entry.targets)
        count = min(count, len(entry.targets))
        names = [entry.targets[(lot // 6 + n) % len(entry.targets)] for n in range(count)]
        given = {
            "encoder": {"auto": "auto", "onnx": ONNX}.get(run.encoder),
            "layers": entry.original().own_encoder() if run.encoder == "own" else None,
            "judges": {"judge": _other(entry, entries)} if run.has_judge else {},
            "own_layers": False,
            "may_split": run.labels != NO_TWIN,
        }
        is_drawn_bare = lot % 2 == 1 and run.labels != NO_TWIN
        for is_bare in (False, True) if is_published else (is_drawn_bare,):
            tagger = Bare(entry.tagger) if is_bare else entry.tagger
            text = Text.of(source.targets[names[0]].without_tags())
            yield entry, Evidence(tagger, text, train, dev, **given), names


def _other(entry: Entry, entries: list[Entry]) -> Tagger:
    by_kind = {other.kind: other.tagger for other in entries}
    if entry.kind in ("head", "tuned-head"):
        return by_kind.get("spacy", by_kind["crfsuite-l2"])
    return by_kind["head"]


def _judged(estimator: JudgeEstimator, name: str, text: Corpus, opinions: dict):
    """Return the panel's probabilities. Members that taggers share read each text once."""
    panel, by_member = estimator.judge, []
    for member in panel.members:
        if (key := (member.kind, member.fingerprint, member.tags, name)) not in opinions:
            opinions[key] = member.with_target_counts(text).run(text)
        by_member.append(distribution(opinions[key], member.tags, panel.tags))
    return panel.pooled(by_member)


def _classes(target: Corpus, posterior) -> tuple:
    output = posterior.confidences.output
    compared = compare(target, output.tags, output.best)
    if not output.entities.types:
        compared = compared.of_tags(target, output.tags, output.best)
    tables = replace(ErrorTables.of(posterior), errors=Doubts(), missed=Doubts(), words=None)
    return output.tags, tables, compared.by_type()
