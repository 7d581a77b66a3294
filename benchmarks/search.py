"""Search over a CRF's penalties: beside sklearn-crfsuite, and with the label-free scorer.

python -m benchmarks.search .cache/corpora/shifts.json speed
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import sklearn_crfsuite
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

import seqrisk
from benchmarks.shifts import Source, load_sources
from seqrisk import Corpus
from seqrisk.sklearn import CRF

GRID = {"c1": [0, 0.1, 1], "c2": [0.1, 1]}
FIXED = {"max_iterations": 100, "all_possible_transitions": True}


def dicts(words: list[str]) -> list[dict[str, Any]]:
    """Features of the kinds in sklearn-crfsuite's tutorial, without its part of speech."""
    items = []
    for i, word in enumerate(words):
        item = {"bias": 1.0, "end3": word[-3:], "end2": word[-2:], "digit": word.isdigit()}
        for step in (-1, 0, 1):
            if 0 <= i + step < len(words):
                other = words[i + step]
                item[f"{step}:lower"] = other.lower()
                item |= {f"{step}:title": other.istitle(), f"{step}:upper": other.isupper()}
            else:
                item[f"{step}:edge"] = True
        items.append(item)
    return items


def cut(text: Corpus, tokens: int) -> Corpus:
    return text.select(slice(None, None, -(-text.n_tokens // tokens)))


def headline(model: Any, labelled: Corpus) -> float:
    result = seqrisk.score(model, labelled, features=dicts)
    return 100 * result.metrics[result.headline].value


def speed(sources: list[Source], tokens: int) -> Iterator[list[Any]]:
    yield [
        *("Source", "Tags", "Tokens", "Peer's CPU seconds", "Ours", "Times as fast"),
        *("Largest gap in a candidate's accuracy", "Peer's best on dev", "Ours"),
    ]
    for source in sources:
        train = cut(source.train, tokens)
        X, y = [dicts(words) for words in train], train.tags()
        CRF(c1=0.1, max_iterations=2).fit(X, y).score(X, y)  # Load the compiled kernels.
        searches, seconds = [], []
        for kind in (CRF, sklearn_crfsuite.CRF, CRF):  # Ours twice, as the machine's speed drifts.
            began = time.process_time()
            searches.append(GridSearchCV(kind(**FIXED), GRID, cv=3).fit(X, y))
            seconds.append(time.process_time() - began)
        ours, theirs = (search.cv_results_["mean_test_score"] for search in searches[:2])
        mine, peer = (seconds[0] + seconds[2]) / 2, seconds[1]
        yield [
            *(source.name, len(searches[0].classes_), f"{train.n_tokens:,}"),
            *(f"{peer:.1f}", f"{mine:.1f}", f"{peer / mine:.1f}"),
            f"{100 * np.abs(ours - theirs).max():.2f}",
            *(f"{headline(search, source.dev):.2f}" for search in searches[1:]),
        ]


def main() -> None:
    jobs = {"speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shifts", type=Path)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--sources", nargs="+", help="By default, all.")
    parser.add_argument("--tokens", type=int, default=30_000, help="The most to train on.")
    given = parser.parse_args()
    sources = [s for s in load_sources(given.shifts) if s.name in (given.sources or [s.name])]
    with threadpool_limits(1):
        for number, row in enumerate(jobs[given.job](sources, given.tokens)):
            print("| " + " | ".join(map(str, row)) + " |", flush=True)
            if not number:
                print("|-" * len(row) + "|")


if __name__ == "__main__":
    main()
