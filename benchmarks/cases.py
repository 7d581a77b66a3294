"""Run the methods on every shift, and keep what the tables and the corrections are made from."""

import argparse
import pickle
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import pretrained, shifts
from benchmarks.pretrained import Pretrained
from benchmarks.shifts import CRFSUITE, KINDS, Source
from seqrisk._base.files import replacing
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.metrics import compare
from seqrisk.corpus.text import Text
from seqrisk.estimation.method import Evidence, Fitted
from seqrisk.estimation.result import Result
from seqrisk.estimation.sampling import measured, metric_names
from seqrisk.judge import JudgeEstimator
from seqrisk.judge.formula import Calibration
from seqrisk.judge.repeats import Repeats
from seqrisk.judge.statistics import Statistics
from seqrisk.methods import fit, fit_each
from seqrisk.taggers.encoder.model import EncoderTagger
from seqrisk.taggers.protocol import PlainTagging, Tagger

BASELINES = {"dev": True, "confidence": False, "atc": True}  # Whether each is given dev.
DOUBTED_SHARE = 0.05
_HEAD = "head"  # An encoder's head on the same text stands in for a transformer in any language.


@dataclass(frozen=True)
class Run:
    """What the judge is given, and which of the home-made taggers it judges."""

    kinds: tuple[str, ...] = ("crfsuite-l1",)
    train: int = 1  # One part in this many of the training text; none if 0.
    dev: bool = True
    encoder: bool = False
    judges: bool = False  # The other pretrained taggers, or for a home-made one `_HEAD`.

    @property
    def is_cut(self) -> bool:
        """Whatever needs an encoder runs on the main and wide suites, cut to `shifts.CUTS`."""
        return self.encoder or self.judges


RUNS = {
    "full": Run(KINDS),
    "sixth": Run(train=6),
    "dev-only": Run(train=0),
    "train-only": Run(dev=False),
    "no-labels": Run(train=0, dev=False),
    "encoder": Run(tuple(CRFSUITE), encoder=True),
    "encoder-dev-only": Run(train=0, encoder=True),
    "encoder-train-only": Run(dev=False, encoder=True),
    "encoder-no-labels": Run(train=0, dev=False, encoder=True),
    "second-opinion": Run(("crfsuite-l1", _HEAD), train=0, dev=False, judges=True),
    "encoder-second-opinion": Run(("crfsuite-l1", _HEAD), 0, False, encoder=True, judges=True),
    "judges": Run((), judges=True),
    "consensus": Run((), encoder=True, judges=True),
}


@dataclass(frozen=True)
class Judged:
    """All that the judge's corrections read."""

    calibration: Calibration
    totals: Statistics
    repeats: Repeats
    doubted: float  # The share of real errors among the most doubted tokens.
    corrected: float  # The headline of the corrected tags.


@dataclass(frozen=True)
class Case:
    """One method's estimate for one tagger on one new text."""

    suite: str
    source: str
    family: str
    task: str
    target: str
    other_conventions: bool
    tagger: str
    bare: bool
    run: str  # A key of `RUNS` or of `BASELINES`.
    truth: dict[str, float]
    result: Result  # Without its tables.
    judged: Judged | None


@dataclass(frozen=True)
class BareTags(Tagger):
    """A tagger without its probabilities."""

    inner: Tagger

    def __getattr__(self, name: str):
        return getattr(self.inner, name)

    def run(self, batch: Corpus) -> PlainTagging:
        return PlainTagging(self.inner.run(batch).best)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--spacy", default="en_core_web_sm", help="the pipeline's name or folder")
    parser.add_argument("--pretrained", nargs="*", default=list(pretrained.TAGGERS))
    parser.add_argument("--encoder", default="auto", help="for the runs with an encoder")
    parser.add_argument("--cache", type=Path, default=Path(".cache"))
    parser.add_argument("--reuse", action="store_true", help="keep the cases of earlier runs")


def collect(corpora: Path, runs: list[str], args: argparse.Namespace) -> list[Case]:
    """Return the cases of every suite in a folder of corpora, or those of one shifts file."""
    is_file, cases = corpora.is_file(), []
    suites = {"given": shifts.load_sources(corpora)} if is_file else shifts.load_suites(corpora)
    for suite, sources in suites.items():
        for whole, run in ((source, run) for source in sources for run in runs):
            given = RUNS.get(run, Run(KINDS))
            if given.kinds and not (given.is_cut and suite in ("small", "reversed")):
                source = replace(whole, is_cut=True) if given.is_cut else whole
                load = partial(_home_made, source, given.kinds, args)
                work = partial(_run, suite, source, load, run)
                cases += _cached(f"{source.name}.{run}", args, work)
    for run in () if is_file else (run for run in runs if run != "sixth"):
        cases += _pretrained(corpora, run, args)
    return cases


def _pretrained(corpora: Path, run: str, args: argparse.Namespace) -> Iterator[Case]:
    given, taggers = RUNS.get(run, Run()), defaultdict(dict)
    folder = args.cache / "strong"
    for kind in args.pretrained:
        for own in pretrained.load_pretrained(kind, corpora, folder, args.spacy, given.is_cut):
            # Only on cut corpora do the taggers have the same texts, and so share a run.
            taggers[own.name, given.is_cut or kind][kind] = own
    for (name, _), found in taggers.items():
        source = next(iter(found.values()))
        load = partial(_with_a_crf if given.judges else _published, found, args.cache)
        work = partial(_run, "pretrained", source, load, run)
        yield from _cached(f"{name}.{'+'.join(found)}.{run}", args, work)


def _published(found: dict[str, Pretrained], cache: Path) -> dict[str, Tagger]:
    return {kind: own.tagger for kind, own in found.items()}


def _with_a_crf(found: dict[str, Pretrained], cache: Path) -> dict[str, Tagger]:
    crf = shifts.tagger(next(iter(found.values())), "crfsuite-l1", cache)
    return _published(found, cache) | {"crfsuite-l1": crf}


def _home_made(source: Source, kinds: tuple[str, ...], args: argparse.Namespace) -> dict:
    return {
        kind: EncoderTagger.train(source.train, args.encoder)
        if kind == _HEAD
        else shifts.tagger(source, kind, args.cache)
        for kind in kinds
    }


def _cached(name: str, args: argparse.Namespace, work: Callable) -> list[Case]:
    folder = "cases" if args.encoder == "auto" else f"cases-{Path(args.encoder).name}"
    path = args.cache / folder / f"{name}.pickle"
    if not (args.reuse and path.exists()):
        started, cases = time.process_time(), list(work(args.encoder))
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as stream:
            pickle.dump(cases, stream)
        print(f"{name}: {time.process_time() - started:.0f} s", file=sys.stderr)
    return pickle.loads(path.read_bytes())


def _run(
    suite: str, source: Source | Pretrained, load: Callable, run: str, encoder: str | None
) -> Iterator[Case]:
    loaded = load()
    taggers = {(kind, False): tagger for kind, tagger in loaded.items()}
    if run in RUNS:
        bare = list(loaded)[: None if suite == "pretrained" else 1]
        taggers |= {(kind, True): BareTags(loaded[kind]) for kind in bare}
    texts = {name: Text.of(target.without_tags()) for name, target in source.targets.items()}
    todo = [(key, name) for key in taggers for name in texts]
    if run in RUNS:
        given, train = RUNS[run], None
        if given.train:  # In runs of sentences, so that less text also means fewer documents.
            train = source.train.select(np.arange(len(source.train)) // 20 % given.train == 0)
        labelled = train, source.dev if given.dev else None
        encoder = encoder if given.encoder else None
        judges = {kind: _others(loaded, kind) if given.judges else {} for kind in loaded}
        evidences = [
            Evidence(taggers[k], texts[n], *labelled, encoder=encoder, judges=judges[k[0]])
            for k, n in todo
        ]
        fitted = fit_each(evidences, "judge")
    else:  # No baseline learns from the new text.
        dev, text = source.dev if BASELINES[run] else None, next(iter(texts.values()))
        once = {key: fit(Evidence(tagger, text, dev=dev), run) for key, tagger in taggers.items()}
        fitted = [once[key] for key, _ in todo]
    for (key, name), method in zip(todo, fitted, strict=True):
        about = suite, source.name, source.family, source.task, name
        found = measured_by(taggers[key], source.targets[name], method)
        yield Case(*about, name in source.other_conventions, *key, run, *found)


def _others(taggers: dict[str, Tagger], kind: str) -> dict[str, Tagger]:
    """A home-made CRF is a judge only where there is no other."""
    others = {name: tagger for name, tagger in taggers.items() if name != kind}
    return {name: tagger for name, tagger in others.items() if name not in CRFSUITE} or others


def measured_by(tagger: Tagger, target: Corpus, fitted: Fitted) -> tuple:
    """Return the last three fields of a `Case`."""
    text, estimator, names = target.without_tags(), fitted.estimator, metric_names(tagger.tags)
    tagging = tagger.run(text)
    truth = measured(target, tagger.tags, tagging, Conventions()).values(names)
    total = estimator.measure(text, tagging)
    whole = estimator.conclude(total, 0.9)
    result = Result(whole.method, whole.tokens, 0.9, whole.interval, whole.metrics, whole.warnings)
    if not isinstance(estimator, JudgeEstimator):
        return truth, result, None
    posterior = estimator.posterior(text, tagging)
    doubted = np.argsort(posterior.confidences.tokens)[: 1 + int(DOUBTED_SHARE * text.n_tokens)]
    wrong = (target.tags_in(tagger.tags) != tagging.best)[doubted].mean()
    corrected = getattr(compare(target, tagger.tags, posterior.best).total(), names[0])
    inputs = estimator.calibration, total.summary.totals, total.summary.repeats
    return truth, result, Judged(*inputs, float(wrong), float(corrected))
