"""Search over a CRF's penalties: beside sklearn-crfsuite, and with the label-free scorer.

python -m benchmarks.search .cache/corpora/shifts.json speed
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import sklearn_crfsuite
from sklearn.model_selection import GridSearchCV, ParameterGrid
from threadpoolctl import threadpool_limits

import seqrisk
from benchmarks.shifts import Source, load_sources
from seqrisk import Corpus
from seqrisk.sklearn import CRF, label_free_scorer
from seqrisk.taggers.linear.mismatch import mismatch

GRID = {"c1": [0, 0.1, 1], "c2": [0.1, 1]}
WIDE_GRID = {"c1": [0, 0.1, 1], "c2": [0.01, 0.3, 10]}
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


def headline(model: Any, labelled: Corpus, features: Any = dicts) -> float:
    result = seqrisk.score(model, labelled, features=features)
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


def choice(sources: list[Source], tokens: int) -> Iterator[list[Any]]:
    """Points lost on each target against its best candidate, by each way of choosing one."""
    yield ["Source", "Targets", "At random", "By dev", "Label-free", "Label-free, at worst"]
    for source in sources:
        train, dev = cut(source.train, tokens), cut(source.dev, 10_000)
        X, y = [dicts(words) for words in train], train.tags()
        candidates = [CRF(**FIXED, **own).fit(X, y) for own in ParameterGrid(WIDE_GRID)]
        by_dev, losses = np.argmax([headline(crf, dev) for crf in candidates]), []
        targets = list(source.targets.values())
        for target in (cut(text, 10_000) for text in targets[:: -(-len(targets) // 4)]):
            target = replace(target, items=[dicts(words) for words in target])
            scorer = label_free_scorer(target.without_tags(), train=train)
            true = np.array([headline(crf, target) for crf in candidates])
            chosen = np.argmax([scorer(crf) for crf in candidates])
            losses.append(true.max() - [true.mean(), true[by_dev], true[chosen]])
        figures = *np.mean(losses, axis=0), np.max(losses, axis=0)[2]
        yield [source.name, len(losses), *(f"{figure:.2f}" for figure in figures)]


def _changed(key: str, change: Callable[[str], Any]) -> Callable[[list[str]], Any]:
    return lambda words: [
        item | {key: change(word)} for item, word in zip(dicts(words), words, strict=True)
    ]


FAULTS = {
    "None": dicts,
    "Each word's first letter for the word": lambda words: dicts([word[:1] for word in words]),
    "Two letters for three": _changed("end3", lambda word: word[-2:]),
    "Three letters for two": _changed("end2", lambda word: word[-3:]),
    "Prefix for suffix": _changed("end3", lambda word: word[:3]),
    "A constant for the suffix": _changed("end2", lambda word: "NN"),
    "A string for a bool": _changed("0:title", lambda word: str(word.istitle())),
    "Capitals for small letters": _changed("0:lower", str.upper),
    "Case left as it is": _changed("0:lower", str),
}


def faults(sources: list[Source], tokens: int) -> Iterator[list[Any]]:
    yield ["Fault", "Mean loss on dev", "Texts with a warning", "With `train` too"]
    losses, alone, trained = (defaultdict(list) for _ in range(3))
    for source, c1 in product(sources, (0, 1)):
        train, dev = cut(source.train, tokens), cut(source.dev, 3_000)
        crf = CRF(c1=c1, c2=0.1, max_iterations=30).fit(map(dicts, train), train.tags())
        texts, sound = [cut(t, 3_000) for t in source.targets.values()], headline(crf, dev)
        for name, function in FAULTS.items():
            model: Any = seqrisk.load(crf, function)
            losses[name].append(sound - headline(crf, dev, function))
            chosen = [*texts, *(cut(t, 700) for t in texts)] if function is dicts else texts[:1]
            alone[name] += [bool(mismatch(model, text)) for text in [dev, *chosen]]
            parts = [slice(int(share * len(train))) for share in (1, 0.98, 0.9)]
            chosen = [train.select(part) for part in (parts if function is dicts else parts[:1])]
            trained[name] += [bool(mismatch(model, dev, text)) for text in chosen]
    for name in FAULTS:
        counts = (f"{sum(found)} of {len(found)}" for found in (alone[name], trained[name]))
        yield [name, f"{np.mean(losses[name]):.1f}", *counts]


def main() -> None:
    jobs = {"speed": speed, "choice": choice, "faults": faults}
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
