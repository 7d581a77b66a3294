"""How close each label-free method comes to the truth.

python -m benchmarks.estimation CORPORA [--reuse] [--parts lexical encoder] [--plot FILE]

Given a folder of corpora, each family of sources is estimated with corrections that were fitted
without it. Given a shifts file of your own, seqrisk runs as it is.
"""

import argparse
from pathlib import Path

from benchmarks import cases, corrections, estimation_tables


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--plot", type=Path, help="draw estimates against the truth")
    parser.add_argument("--parts", nargs="+", choices=corrections.PARTS, default=["lexical"])
    cases.add_arguments(parser)
    args = parser.parse_args()
    more = [*cases.BASELINES] * ("lexical" in args.parts)
    more += corrections.CHECKED * ("judges" in args.parts)
    found = corrections.collect(args.corpora, args.parts, args)
    found += cases.collect(args.corpora, more, args)
    if args.corpora.is_dir():
        found = list(corrections.left_out(found))
    estimation_tables.print_tables(found)
    if args.plot:
        estimation_tables.plot(found, args.plot)


if __name__ == "__main__":
    main()
