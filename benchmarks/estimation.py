"""How close the judge comes to the truth, for many kinds of tagger and of evidence.

python -m benchmarks.estimation CORPORA [--treebanks FOLDER] [--plot FILE]

Given a folder of corpora, each family of sources is estimated by a formula that was fitted
without it. Given a shifts file of your own, seqrisk runs as it is.
"""

import argparse
from pathlib import Path

from benchmarks import cases, formula
from benchmarks.estimation_tables import Outcome, plot, print_tables
from benchmarks.taggers import GROUP_OF
from seqrisk.judge.formula import Estimate, fitted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, help="draw estimates against the truth")
    cases.add_arguments(parser)
    found, unseen_kind = cases.collect(args := parser.parse_args()), {}
    if args.corpora.is_dir():
        estimates = formula.left_out(found, lambda case: case.family)
        unseen_kind = formula.left_out(found, lambda case: GROUP_OF[case.kind].partition(",")[0])
    else:
        estimates = {c: Estimate.of(c.signals, fitted(c.task == "ner", c.has_dev)) for c in found}
    outcomes = [[Outcome.of(*pair) for pair in own.items()] for own in (estimates, unseen_kind)]
    print_tables(*outcomes)
    if args.plot:
        plot(outcomes[0], args.plot)


if __name__ == "__main__":
    main()
