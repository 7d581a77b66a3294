"""Adapt on the first 70% of each target's sentences, and score on the rest.

    python -m benchmarks.adaptation SHIFTS.json [--methods judge oracle] [--taggers crfsuite-l1]

Finished cases are cached, and the tables cover all that are, so a run can be split up.
"""

import argparse
import json
import time
import warnings
from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.shifts import CRFSUITE, KINDS, Source, load_sources, tagger
from seqrisk import SeqriskWarning, load
from seqrisk.adaptation import harm, methods, teachers
from seqrisk.adaptation.retraining import Model
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.metrics import Counts, compare
from seqrisk.corpus.text import Text
from seqrisk.estimation import judge
from seqrisk.estimation.fitted import fit_each
from seqrisk.estimation.method import Evidence

ENCODER = "Xenova/all-MiniLM-L6-v2"
LABELLED_SENTENCES = 100
RESAMPLES = 2000
JUDGED = ("judge", "encoder", "labels")
METHODS = (*JUDGED, "self-training", "co-training", "baum-welch", "oracle", "no-train", "neither")


@dataclass(frozen=True)
class Case:
    source: Source
    target: str
    kind: str
    model: Model
    seen: Corpus  # Labelled, but only the oracle and `labels` look.
    held_out: Corpus

    @property
    def metric(self) -> str:
        return "f1" if self.source.task == "ner" else "accuracy"

    def evidence(self, method: str) -> Evidence:
        train = None if method in ("no-train", "neither") else self.source.train
        dev = None if method == "neither" else self.source.dev
        text = Text.of(self.seen.without_tags())
        return Evidence(
            self.model, text, train, dev, encoder=ENCODER * (method == "encoder") or None
        )

    def path(self, cache: Path, method: str) -> Path:
        name = f"{self.source.name}.{self.target.replace('/', '.')}.{self.kind}.{method}.json"
        return cache / "adaptation" / name

    def gain(self, tags: np.ndarray) -> dict[str, float]:
        """Points gained on the held-out text, and the top of their paired 95% interval."""
        held, rng = self.held_out, np.random.default_rng(0)
        draws = rng.multinomial(len(held), np.full(len(held), 1 / len(held)), RESAMPLES)
        weights = np.vstack([np.ones(len(held)), draws])
        scores = []
        for best in (self.model.run(held).best, tags):
            by_sentence = np.array(astuple(compare(held, self.model.tags, best).by_sentence()))
            scores.append(100 * getattr(Counts(*by_sentence @ weights.T), self.metric))
        gains = scores[1] - scores[0]
        return {"before": scores[0][0], "gain": gains[0], "high": np.quantile(gains[1:], 0.975)}


def cases(source: Source, arguments: argparse.Namespace) -> Iterator[Case]:
    for kind in arguments.taggers:
        model = tagger(source, kind, arguments.models or arguments.cache)
        for target, corpus in list(source.targets.items())[:: arguments.every]:
            cut = round(0.7 * len(corpus))
            parts = corpus.select(slice(cut)), corpus.select(slice(cut, None))
            yield Case(source, target, kind, model, *parts)


def fitted_judges(
    jobs: list[tuple[Case, str]],
) -> dict[tuple[str, str | None], judge.JudgeEstimator]:
    """One per tagger and encoder: only `for_text` depends on the target."""
    evidences = [(case.kind, case.evidence(method)) for case, method in jobs if method in JUDGED]
    distinct = {(kind, evidence.encoder): evidence for kind, evidence in evidences}
    return dict(zip(distinct, judge.fit_each(list(distinct.values())), strict=True))


def learn(
    case: Case, method: str, evidence: Evidence, fitted: judge.JudgeEstimator | None
) -> Model:
    if method == "oracle":
        gold = methods.gold_labels(evidence, case.seen)
        return methods.having_learned(case.model, evidence, [gold])
    if fitted is None:
        name = "judge" if method in ("no-train", "neither") else method
        return methods.learn(name, case.model, evidence, None)
    chosen = np.random.default_rng(0).permutation(len(case.seen))[:LABELLED_SENTENCES]
    labels = case.seen.select(chosen) if method == "labels" else None
    teacher = partial(teachers.judged, evidence, fitted.for_text(evidence.text))
    return methods.taught(case.model, evidence, teacher, labels)


def run(case: Case, method: str, fitted: judge.JudgeEstimator | None) -> tuple[dict, Model]:
    evidence, started = case.evidence(method), time.process_time()
    student = learn(case, method, evidence, fitted)
    verdict = harm.examine(case.model, student, evidence, harm.MAX_DEV_LOSS)
    model, seconds = verdict.model if verdict.passed else case.model, time.process_time() - started
    held = case.held_out.without_tags()
    before, after = (score(m, case.source.dev, "accuracy") for m in (case.model, model))
    row = {
        **case.gain(model.run(held).best),
        "dev": after - before,
        "held back": verdict.passed and model is not student,
        "kept": not verdict.passed,
        "seconds": seconds,
    }
    if fitted is not None and method != "labels":
        posterior = fitted.for_text(Text.of(held)).posterior(held, case.model.run(held))
        row["corrected"] = case.gain(posterior.best)
    return row, model


def score(model: Model, gold: Corpus, metric: str) -> float:
    return 100 * getattr(compare(gold, model.tags, model.run(gold).best).total(), metric)


def measure(source: Source, arguments: argparse.Namespace) -> None:
    jobs = [
        (case, method)
        for case in cases(source, arguments)
        for method in arguments.methods
        if not case.path(arguments.cache, method).exists()
        and (method != "baum-welch" or case.kind == "hmm")
    ]
    judges = fitted_judges(jobs)
    for case, method in jobs:
        fitted = judges[case.kind, case.evidence(method).encoder] if method in JUDGED else None
        row, model = run(case, method, fitted)
        path = case.path(arguments.cache, method)
        if method == "judge" and model is not case.model:
            replace(model, lineage={"teacher": "judge"}).save(path.with_suffix(".seqrisk"))
        names = {"source": source.name, "task": source.task, "target": case.target}
        path.write_text(json.dumps({**names, "kind": case.kind, "method": method, **row}))


def estimate_students(source: Source, arguments: argparse.Namespace) -> None:
    """Estimate each original and the judge's student, on the text that it was adapted to."""
    pairs = [
        (case, load(path))
        for case in cases(source, arguments)
        if (path := case.path(arguments.cache, "judge").with_suffix(".seqrisk")).exists()
    ]
    jobs = [(case, model) for case, student in pairs for model in (case.model, student)]
    evidences = [replace(case.evidence("judge"), tagger=model) for case, model in jobs]
    for method in ("judge", "atc"):
        for (case, model), fitted in zip(jobs, fit_each(evidences, method), strict=True):
            result = fitted.apply(model, Text.of(case.seen.without_tags()), 0.9)
            metric, truth = result.metrics[case.metric], score(model, case.seen, case.metric)
            role = f"{'original' if model is case.model else 'student'} by {method}"
            row = {
                "source": source.name,
                "task": source.task,
                "target": case.target,
                "role": role,
                "error": 100 * metric.value - truth,
                "covered": bool(metric.low <= truth / 100 <= metric.high),
                "flagged": result.trust == "unreliable",
            }
            case.path(arguments.cache, role.replace(" ", "-")).write_text(json.dumps(row))


def print_gains(rows: list[dict]) -> None:
    rows = rows + [
        {**row, **row["corrected"], "method": f"tag --correct ({row['method']})", "dev": np.nan}
        | {"held back": False, "kept": False}
        for row in rows
        if "corrected" in row
    ]
    print(
        "|task|tagger|method|cases|gain|worst|worse|worst dev|held back|kept|\n" + "|-" * 10 + "|"
    )
    groups: dict[tuple[str, str, str], list[dict]] = {}
    for row in rows:
        groups.setdefault((row["task"], row["kind"], row["method"]), []).append(row)
    for names, group in sorted(groups.items()):
        gain, high, dev, held, kept = (
            np.array([row[key] for row in group])
            for key in ("gain", "high", "dev", "held back", "kept")
        )
        figures = f"{gain.mean():+.2f}|{gain.min():+.2f}|{(high < 0).sum()}|{dev.min():+.2f}"
        print(f"|{'|'.join(names)}|{len(group)}|{figures}|{held.sum()}|{kept.sum()}|")


def print_estimates(rows: list[dict]) -> None:
    print("\n|task|graded|cases|bias|absolute error|covered|unreliable|\n" + "|-" * 7 + "|")
    for task, role in sorted({(row["task"], row["role"]) for row in rows}):
        group = [row for row in rows if (row["task"], row["role"]) == (task, role)]
        error, covered, flagged = (
            np.array([r[k] for r in group]) for k in ("error", "covered", "flagged")
        )
        figures = f"{error.mean():+.2f}|{np.abs(error).mean():.2f}|{covered.sum()}|{flagged.sum()}"
        print(f"|{task}|{role}|{len(group)}|{figures}|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shifts", type=Path)
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=METHODS)
    parser.add_argument("--taggers", nargs="+", choices=KINDS, default=[*CRFSUITE, "hmm"])
    parser.add_argument("--sources", nargs="+", help="by default all")
    parser.add_argument("--every", type=int, default=1, help="take every Nth target")
    parser.add_argument(
        "--students", action="store_true", help="also estimate the judge's students"
    )
    parser.add_argument("--cache", type=Path, default=Path(".cache"))
    parser.add_argument("--models", type=Path, help="where taggers are cached; by default --cache")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", SeqriskWarning)
    folder = arguments.cache / "adaptation"
    folder.mkdir(parents=True, exist_ok=True)
    sources = load_sources(arguments.shifts)
    names = arguments.sources or [source.name for source in sources]
    for source in (source for source in sources if source.name in names):
        measure(source, arguments)
        if arguments.students:
            estimate_students(source, arguments)
    rows = [json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))]
    rows = [row for row in rows if row["source"] in names]
    print_gains([row for row in rows if "gain" in row])
    print_estimates([row for row in rows if "role" in row])


if __name__ == "__main__":
    main()
