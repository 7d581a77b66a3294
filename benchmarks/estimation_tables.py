"""The tables and the plot of `benchmarks.estimation`."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from benchmarks.shifts import CRFSUITE
from seqrisk._base.extras import require
from seqrisk._base.files import replacing

HEADLINE = {"pos": "accuracy", "ner": "f1"}
TITLES = {"pos": "POS accuracy", "ner": "Entity F1"}
TAGGERS = {"CRFsuite": tuple(CRFSUITE), "Our CRF": ("crf",), "Our HMM": ("hmm",)}
METHODS = {
    "dev": "Score on dev",
    "confidence": "Tagger's confidence",
    "scaled": "Temperature-scaled confidence",
    "atc": "ATC",
    "tensor": "Tensor method, ignoring its verdict",
    "full": "**Judge**",
    "encoder": "Judge with encoder",
    "tags-only": "Judge, tags without probabilities",
    "strong": "Judge, a sixth of the tagger's training text",
    "dev-only": "Judge, dev only",
    "train-only": "Judge, train only",
    "no-labels": "Judge, no labelled text",
}


def print_tables(rows: list[dict], without: str | None) -> None:
    for title, kinds in TAGGERS.items():
        print_errors(title, [row for row in rows if row["tagger"] in kinds], without)
    judged = [row for row in rows if "diagnostics" in row]
    print_intervals(judged)
    main = where(judged, method="full", tagger=tuple(CRFSUITE))
    print_other_metrics(main)
    if pos := where(main, task="pos"):
        off, lowered = np.abs(errors(pos)), np.array([row["trust"] != "ok" for row in pos])
        for name, chosen in ("more than 5 points off", off > 5), ("within 1.5", off <= 1.5):
            print(f"POS cases {name}: {chosen.sum()}; trust is lowered in {lowered[chosen].sum()}")
        doubted = np.median([row["doubted"] for row in pos])
        print(f"Real errors among the 5% most doubted POS tokens, median: {doubted:.1%}")


def print_errors(title: str, rows: list[dict], without: str | None) -> None:
    """Print the mean absolute error in points, and the mean signed error in brackets."""
    columns = {TITLES["pos"]: where(rows, task="pos")}
    if without:
        columns[f"Without {without}"] = [
            r for r in where(rows, task="pos") if without not in r["target"]
        ]
    columns[TITLES["ner"]] = where(rows, task="ner")
    body = []
    for method, name in METHODS.items():
        found = [errors(where(column, method=method)) for column in columns.values()]
        if any(map(len, found)):
            cells = (f"{np.abs(e).mean():.2f} ({e.mean():+.1f})" if len(e) else "" for e in found)
            body.append([name, *cells])
    sizes = [len({(r["source"], r["tagger"], r["target"]) for r in c}) for c in columns.values()]
    print_table([title, *(f"{c}, {n} cases" for c, n in zip(columns, sizes, strict=True))], body)


def print_intervals(rows: list[dict]) -> None:
    body = []
    for method, name in METHODS.items():
        for title, kinds in TAGGERS.items():
            if chosen := where(rows, method=method, tagger=kinds):
                cells = [coverage(where(chosen, task=task), m) for task, m in HEADLINE.items()]
                body.append([name, title, *cells[0], *cells[1]])
    print_table(
        ["90% intervals", "Tagger", "POS covered", "Half-width", "F1 covered", "Half-width"], body
    )


def print_other_metrics(rows: list[dict]) -> None:
    body = []
    for task, names in (
        ("pos", ["log_loss"]),
        ("ner", ["precision", "recall", "accuracy", "log_loss"]),
    ):
        for name in names:
            if chosen := [r for r in where(rows, task=task) if name in r["truth"]]:
                error = f"{np.abs(errors(chosen, name)).mean():.2f}"
                body.append([f"{task.upper()} {name}", error, *coverage(chosen, name)])
    print_table(["Other metrics, times 100", "Mean absolute error", "Covered", "Half-width"], body)


def plot(rows: list[dict], path: Path) -> None:
    figure = require("matplotlib.figure", "plot").Figure(figsize=(10, 4.8), layout="constrained")
    styles = {"dev": ("#999999", "x"), "atc": ("#e69f00", "^"), "full": ("#0072b2", "o")}
    for axes, (task, metric) in zip(figure.subplots(1, 2), HEADLINE.items(), strict=True):
        for method, (colour, marker) in styles.items():
            chosen = where(rows, task=task, method=method, tagger=tuple(CRFSUITE))
            truth = np.array([100 * row["truth"][metric] for row in chosen])
            label = METHODS[method].strip("*")
            axes.scatter(truth, truth + errors(chosen), 18, colour, marker=marker, label=label)
        low, high = axes.get_xlim()[0], max(axes.get_xlim()[1], axes.get_ylim()[1])
        axes.plot([low, high], [low, high], color="black", linewidth=0.7, zorder=0)
        axes.set(title=TITLES[task], xlabel="True (%)", ylabel="Estimated without labels (%)")
        axes.legend(loc="lower right", frameon=False)
    with replacing(path) as stream:
        figure.savefig(stream, format=path.suffix[1:], dpi=110)


def where(rows: list[dict], **wanted: str | tuple[str, ...]) -> list[dict]:
    allowed = {key: (value,) if isinstance(value, str) else value for key, value in wanted.items()}
    return [row for row in rows if all(row[key] in values for key, values in allowed.items())]


def errors(rows: list[dict], metric: str | None = None) -> np.ndarray:
    """Return estimate minus truth in points, for the rows that estimate this metric."""
    named = ((row, metric or HEADLINE[row["task"]]) for row in rows)
    pairs = [(r["estimate"][m]["value"], r["truth"][m]) for r, m in named if m in r["estimate"]]
    return np.array([100 * (value - truth) for value, truth in pairs])


def coverage(rows: list[dict], metric: str) -> list[str]:
    """Return the share of intervals that hold the truth, and their median half-width in points."""
    if not rows:
        return ["", ""]
    bounds = [
        (r["estimate"][metric]["low"], r["truth"][metric], r["estimate"][metric]["high"])
        for r in rows
    ]
    low, truth, high = np.array(bounds).T
    return [f"{np.mean((low <= truth) & (truth <= high)):.0%}", f"{50 * np.median(high - low):.2f}"]


def print_table(head: list[str], body: Iterable[list[str]]) -> None:
    if lines := ["|" + "|".join(cells) + "|" for cells in body]:
        print("|" + "|".join(head) + "|", "|-" * len(head) + "|", *lines, "", sep="\n")
