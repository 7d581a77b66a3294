"""Language tags on code-switched text: estimation and adaptation with no labelled text.

python -m benchmarks.switching estimate CORPORA [--methods auto confidence judge moments]
python -m benchmarks.switching adapt CORPORA

Each part prints a Markdown table.
"""

import argparse
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np

import seqrisk
from benchmarks.switching_cases import shifts
from benchmarks.tensor import header
from seqrisk import CRF, HMM, Corpus
from seqrisk.estimation.result import Result


def accuracy(tagger: CRF | HMM, text: Corpus) -> float:
    return seqrisk.score(tagger, text).metrics["accuracy"].value


def estimated(tagger: CRF | HMM, text: Corpus, method: str) -> Result:
    """`moments` is the tensor method, held to the tagger's own views."""
    if method == "moments":
        return seqrisk.estimate(tagger, text, method="tensor", states=len(tagger.tags))
    return seqrisk.estimate(tagger, text, method=method)


def estimate(args: argparse.Namespace) -> None:
    rows = defaultdict(list)
    for shift in shifts(args.corpora):
        for name, tagger in shift.taggers():
            results = [estimated(tagger, shift.text.without_tags(), m) for m in args.methods]
            truth, first = accuracy(tagger, shift.text), results[0].metrics["accuracy"]
            errors = [100 * abs(result.metrics["accuracy"].value - truth) for result in results]
            counts = [first.low <= truth <= first.high, results[0].method == "tensor"]
            kind = name if name == "window CRF" else "local CRF, HMM"
            rows[shift.kind, kind].append([*errors, 50 * (first.high - first.low), *counts])
    others = "".join(f"|`{method}`" for method in args.methods[1:])
    header(f"Text|Taggers|Cases|`{args.methods[0]}`{others}|Worst|Half-width|Covered|Tensor method")
    for (kind, taggers), cases in rows.items():
        *errors, width, covered, chosen = np.transpose(cases)
        means = [f"{x:.1f}" for x in (*np.mean(errors, axis=1), errors[0].max(), width.mean())]
        print(
            "",
            kind,
            taggers,
            len(cases),
            *means,
            int(covered.sum()),
            int(chosen.sum()),
            "",
            sep="|",
        )


def adapt(args: argparse.Namespace) -> None:
    """Adapt to the first two thirds of the text, and score on the rest."""
    rows = defaultdict(list)
    warnings.simplefilter("ignore", seqrisk.SeqriskWarning)
    for shift in shifts(args.corpora):
        early = np.arange(len(shift.text)) < 2 / 3 * len(shift.text)
        text, test = shift.text.select(early).without_tags(), shift.text.select(~early)
        for name, tagger in shift.taggers():
            models = [seqrisk.adapt(tagger, text, method=m) for m in ("moments", "self-training")]
            before = accuracy(tagger, test)
            rows[shift.kind, name].append([100 * (accuracy(m, test) - before) for m in models])
    header("Text|Tagger|Cases|Moments|Worst|Self-training|Worst")
    for (kind, name), cases in rows.items():
        gains = [f"{f(gain):+.1f}" for gain in np.transpose(cases) for f in (np.mean, np.min)]
        print("", kind, name, len(cases), *gains, "", sep="|")


def main() -> None:
    parts = {part.__name__: part for part in (estimate, adapt)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--methods", nargs="+", default=["auto", "confidence"])
    args = parser.parse_args()
    parts[args.part](args)


if __name__ == "__main__":
    main()
