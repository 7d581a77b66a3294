"""How often `compare` picks the truly best tagger, and whether its probabilities hold.

python -m benchmarks.ranking CORPORA [--encoder auto]
"""

import argparse
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

import seqrisk
from benchmarks import pretrained, shifts
from benchmarks.adaptation import remembering
from benchmarks.estimation_tables import print_table
from seqrisk.corpus.metrics import compare
from seqrisk.judge import members

PENALTIES = (0.01, 0.1, 1.0, 10.0)
COLUMNS = ["Cases", "Best picked", "Its stated chance", "Points lost", "Gaps covered"]


def contests(corpora: Path, args: argparse.Namespace) -> Iterator[tuple]:
    """Yield what is compared, the source, and the taggers by name."""
    suites = shifts.load_suites(corpora)
    for source in (replace(s, is_cut=True) for s in (*suites["main"], *suites["wide"])):
        kinds = {kind: shifts.tagger(source, kind, args.cache) for kind in shifts.KINDS}
        yield "CRFs and an HMM", source, kinds
        tuned = {f"l2={l2}": seqrisk.train(source.train, l2=l2, iterations=40) for l2 in PENALTIES}
        yield "Four penalties", source, tuned
    published = defaultdict(dict)
    for kind in pretrained.TAGGERS:
        for own in pretrained.load_pretrained(
            kind, corpora, args.cache / "strong", args.spacy, True
        ):
            published[own.name][kind] = own
    for found in published.values():
        source = next(iter(found.values()))
        crf = {"crf": shifts.tagger(source, "crfsuite-l1", args.cache)}
        yield "A CRF and pretrained ones", source, crf | {k: own.tagger for k, own in found.items()}


def outcomes(source, taggers: dict, encoder: str | None) -> Iterator[list[float]]:
    for name, gold in source.targets.items():
        if name in source.other_conventions:
            continue
        given = {"train": source.train, "dev": source.dev, "encoder": encoder}
        ranking = seqrisk.compare(taggers, gold.without_tags(), method="judge", **given)
        truth = {
            name: getattr(
                compare(gold, t.tags, t.run(gold.without_tags()).best).total(), ranking.metric
            )
            for name, t in taggers.items()
        }
        on_dev = max(truth, key=lambda name: ranking.results[name].dev[ranking.metric])
        first = next(iter(ranking.results))  # Even where it is not named the best.
        lost, lost_by_dev = (max(truth.values()) - truth[n] for n in (first, on_dev))
        gaps = ranking.behind.items()
        covered = [gap.low <= truth[first] - truth[name] <= gap.high for name, gap in gaps]
        stated = ranking.probability_best[first]
        yield [lost == 0, stated, lost, np.mean(covered), lost_by_dev == 0, lost_by_dev]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--encoder")
    parser.add_argument("--spacy", default="en_core_web_sm", help="the pipeline's name or folder")
    parser.add_argument("--cache", type=Path, default=Path(".cache"))
    args, found, rows = parser.parse_args(), defaultdict(list), []
    warnings.simplefilter("ignore", seqrisk.SeqriskWarning)
    with patch.object(members, "on_train", remembering(members.on_train)):
        for name, source, taggers in contests(args.corpora, args):
            found[source.task.upper(), name] += outcomes(source, taggers, args.encoder)
    for names, cases in sorted(found.items()):
        picked, stated, lost, covered, by_dev, lost_by_dev = 100 * np.mean(cases, axis=0)
        ours = f"{picked:.0f}%", f"{stated:.0f}%", f"{lost:.2f}", f"{covered:.0f}%"
        rows.append([*names, str(len(cases)), *ours, f"{by_dev:.0f}%", f"{lost_by_dev:.2f}"])
    print_table(["Task", "Taggers", *COLUMNS, "Best by dev", "Points lost"], rows)


if __name__ == "__main__":
    main()
