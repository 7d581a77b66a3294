"""The tables and the plot of `benchmarks.estimation`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, product
from pathlib import Path

import numpy as np

from benchmarks.cases import Case
from benchmarks.pretrained import TAGGERS
from benchmarks.shifts import CRFSUITE
from seqrisk._base.errors import require
from seqrisk._base.files import replacing

TASKS = {"pos": "POS accuracy", "ner": "Entity F1"}
FAR_OFF = {"pos": 3, "ner": 8}
BASELINES = {"atc": "ATC", "confidence": "Confidence", "dev": "Dev's score"}
GIVEN = {
    "full": "Train and dev",
    "sixth": "A sixth of train, and dev",
    "dev-only": "Dev",
    "train-only": "Train",
    "no-labels": "No labelled text",
    "encoder": "Train, dev, encoder",
    "encoder-dev-only": "Dev, encoder",
    "encoder-train-only": "Train, encoder",
    "encoder-no-labels": "Encoder",
    "second-opinion": "Judge",
    "encoder-second-opinion": "Judge, encoder",
    "judges": "Train, dev, judges",
    "consensus": "Train, dev, judges, encoder",
    "student-judge": "Student",
    "student-encoder": "Student, encoder",
}
_JUDGE = ["Cases", "Judge", "Covered", "Half-width", "`ok`", "Wrongly `ok`"]


def print_tables(cases: list[Case]) -> None:
    """Errors are in points: the mean absolute error, and in brackets the median."""
    usual = where(cases, other_conventions=False)
    suite = where(usual, tagger=tuple(CRFSUITE))
    groups = {name: where(suite, suite=name) for name in dict.fromkeys(c.suite for c in suite)}
    groups["other conventions"] = where(cases, other_conventions=True, tagger=tuple(CRFSUITE))
    groups |= {kind: where(usual, tagger=kind) for kind in ("crf", "hmm", *TAGGERS)}
    for task, title in TASKS.items():
        rows = (_with_baselines(name, where(group, task=task)) for name, group in groups.items())
        print_table([title, *_JUDGE, *BASELINES.values()], filter(None, rows))
    for task, title in TASKS.items():
        print_table([title, "Tagger", *_JUDGE], _by_given(where(usual, task=task)))
    print_table(["With an encoder", *_JUDGE, "Corrected"], _with_an_encoder(cases))
    print_table(["Consensus", "Cases", "Best of them", "Corrected"], _consensus(cases))
    main = where(suite, run="full", bare=False)
    print_table(
        ["Other metrics, times 100", "Error", "Covered", "Half-width"], _other_metrics(main)
    )
    for task, title in TASKS.items():
        if chosen := where(main, task=task):
            gains = [100 * (c.judged.corrected - c.truth[c.result.headline]) for c in chosen]
            doubted = np.median([case.judged.doubted for case in chosen])
            codes = Counter(warning.code for case in chosen for warning in case.result.warnings)
            print(f"{title}: corrected tags gain {np.mean(gains):.1f}, at least {min(gains):.1f}")
            print(f"  median share of errors in the most doubted tokens: {doubted:.0%}")
            print(f"  warnings in {len(chosen)} cases: {dict(codes.most_common())}")


def _with_baselines(name: str, cases: list[Case]) -> list[str] | None:
    if not (judged := where(cases, run="full", bare=False)):
        return None
    return [name, *_judge(judged), *(_error(where(cases, run=run)) for run in BASELINES)]


def _by_given(cases: list[Case]) -> Iterator[list[str]]:
    for tagger in ("crfsuite-l1", "crfsuite-l1:judge", "head", *TAGGERS):
        for run, title in GIVEN.items():
            for bare in (False, True):
                if chosen := where(cases, tagger=tagger, run=run, bare=bare):
                    yield [title + "; bare tags" * bare, tagger, *_judge(chosen)]


def _with_an_encoder(cases: list[Case]) -> Iterator[list[str]]:
    groups = {}
    for case in where(cases, run="encoder", bare=False):
        names = ["other conventions" if case.other_conventions else case.suite]
        if case.suite == "pretrained":  # Broad Twitter has other conventions than these taggers.
            is_apart = case.task == "ner" and case.source != "en-btc"
            names = [case.tagger, *[f"{case.tagger}, not from en-btc"] * is_apart]
        for name in names:
            groups.setdefault(f"{case.task.upper()}, {name}", []).append(case)
    for name, chosen in sorted(groups.items()):
        gains = [c.judged.corrected - c.truth[c.result.headline] for c in chosen]
        yield [name, *_judge(chosen), f"{100 * np.mean(gains):+.1f}"]


def _consensus(cases: list[Case]) -> Iterator[list[str]]:
    """The best of the taggers is chosen for each text, with its labels."""
    for task, run in product(TASKS, ("second-opinion", "judges", "consensus")):
        texts = {}
        for case in where(cases, task=task, run=run, suite="pretrained", bare=False):
            texts.setdefault((case.source, case.target), []).append(case)
        for source in dict.fromkeys(source for source, _ in texts):
            each = [found for (name, _), found in texts.items() if name == source]
            best = np.mean([max(c.truth[c.result.headline] for c in found) for found in each])
            ours = {c.tagger: [] for c in each[0]}
            for case in chain.from_iterable(each):
                ours[case.tagger].append(100 * case.judged.corrected)
            corrected = ", ".join(f"{name} {np.mean(scores):.1f}" for name, scores in ours.items())
            yield [f"{GIVEN[run]}: {source}", str(len(each)), f"{100 * best:.1f}", corrected]


def _other_metrics(cases: list[Case]) -> Iterator[list[str]]:
    others = {"pos": ["log_loss"], "ner": ["precision", "recall", "accuracy", "log_loss"]}
    for task, name in ((task, name) for task, names in others.items() for name in names):
        if chosen := [case for case in where(cases, task=task) if name in case.truth]:
            yield [f"{task.upper()} {name}", _error(chosen, name), *_intervals(chosen, name)]


def _judge(cases: list[Case]) -> list[str]:
    """An estimate is wrongly `ok` if it is also far off, and its interval misses."""
    ok = np.array([case.result.trust == "ok" for case in cases])
    wrongly = ok & ~covered(cases) & (np.abs(errors(cases)) > FAR_OFF[cases[0].task])
    return [
        str(len(cases)),
        _error(cases),
        *_intervals(cases),
        f"{ok.mean():.0%}",
        str(wrongly.sum()),
    ]


def _error(cases: list[Case], metric: str | None = None) -> str:
    off = np.abs(errors(cases, metric))
    return f"{off.mean():.2f} ({np.median(off):.2f})" if cases else ""


def _intervals(cases: list[Case], metric: str | None = None) -> list[str]:
    _, _, low, high = _figures(cases, metric)
    return [f"{covered(cases, metric).mean():.0%}", f"{np.median(high - low) / 2:.1f}"]


def errors(cases: list[Case], metric: str | None = None) -> np.ndarray:
    truth, value, _, _ = _figures(cases, metric)
    return value - truth


def covered(cases: list[Case], metric: str | None = None) -> np.ndarray:
    truth, _, low, high = _figures(cases, metric)
    return (low <= truth) & (truth <= high)


def _figures(cases: list[Case], metric: str | None) -> np.ndarray:
    """Return (4, N) the truth, the estimate and its bounds, in points."""
    named = [(case, metric or case.result.headline) for case in cases]
    pairs = [(case.truth[name], case.result.metrics[name]) for case, name in named]
    return 100 * np.reshape([(truth, m.value, m.low, m.high) for truth, m in pairs], (-1, 4)).T


def plot(cases: list[Case], path: Path) -> None:
    figure = require("matplotlib.figure", "plot").Figure(figsize=(10, 4.8), layout="constrained")
    styles = {"dev": ("#999999", "x"), "atc": ("#e69f00", "^"), "full": ("#0072b2", "o")}
    for axes, (task, title) in zip(figure.subplots(1, 2), TASKS.items(), strict=True):
        for run, (colour, marker) in styles.items():
            chosen = where(cases, task=task, run=run, tagger="crfsuite-l1", bare=False)
            truth, value, _, _ = _figures(chosen, None)
            axes.scatter(truth, value, 14, colour, marker=marker, label=BASELINES.get(run, "Judge"))
        low, high = axes.get_xlim()[0], max(axes.get_xlim()[1], axes.get_ylim()[1])
        axes.plot([low, high], [low, high], color="black", linewidth=0.7, zorder=0)
        axes.set(title=title, xlabel="True (%)", ylabel="Estimated without labels (%)")
        axes.legend(loc="lower right", frameon=False)
    with replacing(path) as stream:
        figure.savefig(stream, format=path.suffix[1:], dpi=110)


def where(cases: list[Case], **wanted: object) -> list[Case]:
    allowed = {
        key: value if isinstance(value, tuple) else (value,) for key, value in wanted.items()
    }
    return [c for c in cases if all(getattr(c, key) in values for key, values in allowed.items())]


def print_table(head: list[str], body: Iterable[list[str]]) -> None:
    if lines := ["|" + "|".join(cells) + "|" for cells in body]:
        print("|" + "|".join(head) + "|", "|-" * len(head) + "|", *lines, "", sep="\n")
