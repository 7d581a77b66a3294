"""The tables and the plot of `benchmarks.estimation`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import cases, formula
from benchmarks.cases import Case
from benchmarks.taggers import GROUP_OF, GROUPS
from seqrisk._base.errors import require
from seqrisk.estimation.result import Metric
from seqrisk.judge.caveats import estimate_caveats
from seqrisk.judge.formula import Estimate

LEVEL = 0.9
TASKS = {"ner": "Entity F1", "pos": "POS accuracy"}
FAR_OFF = {"ner": 15, "pos": 5}  # Points.
_INTERVALS = ["Cases", "Error", "Covered", "Half-width", "`unreliable`", "Misleading"]


class Outcome(NamedTuple):
    case: Case
    estimate: Estimate
    metric: Metric  # The headline.
    is_unreliable: bool

    @classmethod
    def of(cls, case: Case, estimate: Estimate) -> "Outcome":
        refused = any(c.trust == "unreliable" for c in estimate_caveats(estimate, case.headline))
        metric = estimate.interval(case.headline, LEVEL)
        return cls(case, estimate, metric, refused or bool(case.faults))

    @property
    def truth(self) -> float:
        return self.case.truth[self.case.headline]

    @property
    def error(self) -> float:
        return 100 * abs(self.metric.value - self.truth)

    @property
    def is_covered(self) -> bool:
        return self.metric.low <= self.truth <= self.metric.high


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print("", f"|{'|'.join(header)}|", "|-" * len(header) + "|", sep="\n")
    for row in rows:
        print(f"|{'|'.join(row)}|")


def print_tables(found: list[Outcome], unseen_kind: list[Outcome]) -> None:
    for task, title in TASKS.items():
        own, unseen = (_where(each, lambda c, t=task: c.task == t) for each in (found, unseen_kind))
        if not own:
            continue
        header = ["Dev's score", "ATC", "Judge", "Kind left out", "With an encoder", "Dev alone"]
        print_table([title, *header], _errors(own, unseen))
        print_table([f"{title}, with dev", *_INTERVALS], _by_kind(_where(own, lambda c: c.has_dev)))
        print_table(
            [f"{title}, no dev", *_INTERVALS], _by_kind(_where(own, lambda c: not c.has_dev))
        )
        print_table([title, *_INTERVALS], _by_evidence(own))
        print_table([title, "Error", "Covered", "Half-width"], _other_metrics(own))
    print_table(["All", *_INTERVALS], [["", *_intervals(found)]])


def _where(found: list[Outcome], test: Callable[[Case], bool]) -> list[Outcome]:
    return [outcome for outcome in found if test(outcome.case)]


def _kinds(found: list[Outcome]) -> Iterator[tuple[str, list[Outcome]]]:
    for group in GROUPS:
        if own := _where(found, lambda case, group=group: GROUP_OF[case.kind] == group):
            yield group, own
    if many := _where(found, lambda case: case.signals.shared["tags"] > 1.7):
        yield "any, with over 90 tags", many
    if found:
        yield "All", found


def _errors(found: list[Outcome], unseen_kind: list[Outcome]) -> Iterator[list[str]]:
    """Every case counts here, also one that is `unreliable`."""
    unseen = dict(_kinds(unseen_kind))
    for name, own in _kinds(found):
        plain, dev, encoded = (_where(own, lambda c, n=n: c.run == cases.RUNS[n]) for n in range(3))
        baselines = [
            [100 * abs(v - o.truth) for o in plain if (v := o.case.baselines.get(key)) is not None]
            for key in ("dev", "atc")
        ]
        others = _where(unseen.get(name, []), lambda case: case.run == cases.RUNS[0])
        judged = [[o.error for o in each] for each in (plain, others, encoded, dev)]
        yield [name, *(f"{np.mean(errors):.1f}" if errors else "" for errors in baselines + judged)]


def _by_kind(found: list[Outcome]) -> Iterator[list[str]]:
    return ([name, *_intervals(own)] for name, own in _kinds(found))


def _by_evidence(found: list[Outcome]) -> Iterator[list[str]]:
    twinned = _where(found, lambda case: case.signals.shared["twin"])
    for run in cases.RUNS:
        if run.labels == cases.NO_TWIN and twinned:
            yield ["train, where there is a twin", *_intervals(twinned)]
        if own := _where(found, lambda case, run=run: case.run == run):
            given = [
                run.labels,
                run.encoder and f"encoder {run.encoder}",
                run.has_judge * "a judge",
            ]
            yield [", ".join(filter(None, given)), *_intervals(own)]
    if own := _where(found, lambda c: not c.has_dev and (c.can_run or not c.is_bare)):
        yield ["no dev, but it runs or has probabilities", *_intervals(own)]


def _intervals(found: list[Outcome]) -> list[str]:
    """Error, coverage and width are of the figures that are shown."""
    shown = [outcome for outcome in found if not outcome.is_unreliable]
    misleading = sum(not o.is_covered and o.error > FAR_OFF[o.case.task] for o in shown)
    cells = _summary([(o.metric, o.truth) for o in shown])
    shares = 1 - len(shown) / len(found), misleading / len(found)
    return [f"{len(found):,}", *cells, *(f"{share:.1%}" for share in shares)]


def _summary(pairs: list[tuple[Metric, float]]) -> list[str]:
    if not pairs:
        return [""] * 3
    value, low, high, truth = np.array([(m.value, m.low, m.high, t) for m, t in pairs]).T
    error, covered = np.abs(value - truth).mean(), ((low <= truth) & (truth <= high)).mean()
    return [f"{100 * error:.1f}", f"{covered:.0%}", f"{50 * np.median(high - low):.1f}"]


def _other_metrics(found: list[Outcome]) -> Iterator[list[str]]:
    pairs: dict[str, list] = {}
    for case, estimate, _, _ in (o for o in found if o.case.has_dev and not o.is_unreliable):
        for name in sorted(case.truth.keys() - {case.headline}):
            pairs.setdefault(name, []).append((estimate.interval(name, LEVEL), case.truth[name]))
        for row, true in formula.class_rows(case, estimate):
            for name, metric in estimate.class_intervals(row, case.headline, LEVEL).items():
                if true.measures(name):
                    pairs.setdefault(f"{name} of one class", []).append(
                        (metric, getattr(true, name))
                    )
    return ([name, *_summary(own)] for name, own in sorted(pairs.items()))


def plot(found: list[Outcome], path: Path) -> None:
    figure = require("matplotlib.figure", "plot").Figure((9, 4.4), layout="constrained")
    for axes, (task, title) in zip(figure.subplots(1, 2), TASKS.items(), strict=True):
        own = _where(found, lambda case, task=task: case.task == task and case.run == cases.RUNS[0])
        truth = [100 * o.truth for o in own]
        on_dev = [100 * (o.case.baselines["dev"] or np.nan) for o in own]
        axes.scatter(truth, on_dev, 6, "lightgrey", label="the score on dev")
        axes.scatter(truth, [100 * o.metric.value for o in own], 6, label="seqrisk")
        axes.axline((100, 100), slope=1, color="black", linewidth=0.6)
        axes.set(title=title, xlabel="true", ylabel="estimated")
    axes.legend()
    figure.savefig(path, dpi=110)
