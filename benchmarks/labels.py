"""Coverage and label savings of `sample` and `estimate --labels`, over simulated annotators.

    python -m benchmarks.labels CORPORA/shifts.json [--draws 1000] [--per-shift]

The corpus's own labels answer each draw. The judge runs once per shift; the draws then go through
the product's design and estimator as arrays.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
from scipy.special import stdtrit

from benchmarks import shifts
from seqrisk._base.types import Floats, Ints
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.metrics import Counts, compare
from seqrisk.corpus.text import Text
from seqrisk.estimation import judge
from seqrisk.estimation.labels import design
from seqrisk.estimation.labels.forecast import Forecaster
from seqrisk.estimation.labels.inference import Sample, correct
from seqrisk.estimation.method import Evidence

LEVEL, POS_TOKENS, NER_SENTENCES = 0.9, 500, 150


@dataclass(frozen=True)
class Shift:
    """A target's true counts by sentence and by token, and the judge's forecast by token."""

    name: str
    offsets: Ints
    sentences: Floats  # (S, 6)
    right: Floats  # (T,)
    expected: Floats  # (T, 6)

    @property
    def entities(self) -> bool:
        return bool(self.sentences[:, 4].any())

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("f1", "precision", "recall") * self.entities + ("accuracy",)

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    @property
    def budget(self) -> int:
        return round(NER_SENTENCES * self.lengths.mean()) if self.entities else POS_TOKENS

    def with_useless_judge(self, rng: np.random.Generator) -> "Shift":
        """Deal the judge's opinions out at random: as sure as ever, and about the wrong tokens."""
        expected, claimed = self.expected.copy(), self.expected[:, 2] > 0
        expected[:, 1], expected[:, 4] = (rng.permutation(expected[:, j]) for j in (1, 4))
        expected[claimed, 3] = expected[claimed, 5] = rng.permutation(expected[claimed, 3])
        return replace(self, expected=expected)


def load(source: shifts.Source, kind: str, encoder: str | None, cache: Path) -> Iterator[Shift]:
    """Yield the source's shifts. Delete the cache's folder `labels` when the judge changes."""
    folder = cache / "labels" / f"{source.name}.{kind}.{Path(encoder or 'plain').name}"
    paths = [folder / f"{i}.npz" for i in range(len(source.targets))]
    if not all(path.exists() for path in paths):
        folder.mkdir(parents=True, exist_ok=True)
        tagger, golds = shifts.tagger(source, kind, cache), source.targets.values()
        texts = [Text.of(gold.without_tags()) for gold in golds]
        evidences = [Evidence(tagger, t, source.train, source.dev, encoder=encoder) for t in texts]
        for path, gold, fitted in zip(paths, golds, judge.fit_each(evidences), strict=True):
            best, expected = Forecaster(tagger, fitted, Conventions())(gold.without_tags())
            compared = compare(gold, tagger.tags, best)
            counts = np.column_stack(astuple(compared.by_sentence())).astype(float)
            np.savez(path, gold.offsets, counts, compared.correct.astype(float), expected)
    for name, path in zip(source.targets, paths, strict=True):
        with np.load(path) as stored:
            yield Shift(f"{source.name} > {name}", *stored.values())


def draw(shift: Shift, how: str, draws: int, rng: np.random.Generator) -> Sample:
    """Return the draws, padded to one size. `how` is "tokens", "sentences" or "random"."""
    doubt = design.doubts(shift.expected, shift.entities)
    if how == "tokens":
        starts, cost = np.arange(len(doubt)), np.ones(len(doubt), dtype=int)
        observed = np.column_stack([cost, shift.right, np.zeros((len(cost), 4))])
    else:
        starts, cost, observed = shift.offsets[:-1], shift.lengths, shift.sentences
    priority = design.priorities(np.add.reduceat(doubt, starts), cost, doubt.mean())
    size = round(shift.budget / cost.mean())
    rows, probability = np.zeros((draws, shift.budget), int), np.zeros((draws, shift.budget))
    for d in range(draws):
        if how == "random":
            taken, chance = rng.choice(len(cost), size, replace=False), size / len(cost)
        else:
            keys = rng.random(len(cost)) / priority
            taken, threshold = design.smallest_within(keys, cost, shift.budget)
            chance = design.probabilities(priority[taken], threshold)
        rows[d, : len(taken)], probability[d, : len(taken)] = taken, chance
    longest = np.count_nonzero(probability, axis=1).max()
    rows, probability = rows[:, :longest], probability[:, :longest]
    weight = np.divide(1, probability, out=np.zeros_like(probability), where=probability > 0)
    expected = np.add.reduceat(shift.expected, starts)
    return Sample(observed[rows], expected[rows], probability, weight)


def assess(shift: Shift, sample: Sample) -> tuple[list[float], float, float]:
    """Return each metric's coverage, and the headline's mean width and root mean square error."""
    correction, truth = correct(sample, shift.expected.sum(axis=0)), Counts(*shift.sentences.sum(0))
    found = [(*correction.interval(name, LEVEL), getattr(truth, name)) for name in shift.metrics]
    value, low, high, true = found[0]
    coverage = [float(np.mean((low <= true) & (true <= high))) for _, low, high, true in found]
    return coverage, float(np.mean(high - low)), float(np.mean((value - true) ** 2) ** 0.5)


def savings(shift: Shift, used: float, width: float, error: float) -> list[float]:
    """Compare with random sentences and no judge, in three ways.

    Return how many times `used` tokens those need for this width; the squared ratio of the widths
    at `used` tokens; and how many times the tokens they need for this error. Their interval is the
    textbook one for a ratio in a cluster sample: Student's t, with the finite-population correction
    and the true variance.
    """
    c = Counts(*shift.sentences.T)
    above, below = (2 * c.right, c.predicted + c.gold) if shift.entities else (c.correct, c.tokens)
    spread = np.std(above - above.sum() / below.sum() * below, ddof=1) / below.mean()
    n = np.arange(len(below), 1, -1)
    errors = spread * np.sqrt(1 / n - 1 / len(below))
    widths = 2 * stdtrit(n - 1, (1 + LEVEL) / 2) * errors
    times = n * shift.lengths.mean() / used
    squared = (np.interp(1, times[::-1], widths[::-1]) / width) ** 2
    return [np.interp(width, widths, times), squared, np.interp(error, errors, times)]


def against_ppi(shift: Shift, rng: np.random.Generator, n: int = 500) -> tuple[float, float]:
    """Return the gap in value and the ratio of widths, on tokens drawn with replacement."""
    from ppi_py import ppi_mean_ci

    rows, forecast = rng.integers(len(shift.right), size=n), shift.expected[:, 1]
    low, high = np.ravel(ppi_mean_ci(shift.right[rows], forecast[rows], forecast, alpha=1 - LEVEL))
    observed = np.column_stack([np.ones(n), shift.right[rows], np.zeros((n, 4))])
    sample = Sample(observed, shift.expected[rows], np.zeros(n), np.full(n, len(forecast) / n))
    ours = correct(sample, shift.expected.sum(axis=0)).interval("accuracy", LEVEL)
    return abs(ours[0] - (low + high) / 2), (ours[2] - ours[1]) / (high - low)


def measure(shift: Shift, draws: int, seed: int) -> Iterator[tuple[str, list[float]]]:
    """Yield each design's name with its width, three savings, items and coverages."""
    rng = np.random.default_rng(seed)
    for name, judged in (("judge", shift), ("useless", shift.with_useless_judge(rng))):
        for how in ("random", "sentences") + ("tokens",) * (not shift.entities):
            sample = draw(judged, how, draws, rng)
            coverage, width, error = assess(judged, sample)
            used = (sample.observed[..., 0] * (sample.weight > 0)).sum() / draws
            saved = savings(shift, used, width, error)
            items = np.count_nonzero(sample.weight) / draws
            yield f"{shift.metrics[0]}, {how}, {name}", [width, *saved, items, *coverage]


def report(name: str, rows: list[list[float]]) -> None:
    table = np.array(rows)
    width, at_width, squared, at_error, items = np.median(table[:, :5], axis=0)
    coverage = " ".join(f"{np.mean(c):.1%}/{np.min(c):.1%}" for c in table[:, 5:].T)
    print(
        f"{name:<32} {len(rows):3} shifts  items {items:4.0f}  width {100 * width:5.2f}  saving "
        f"{at_width:4.2f} (squared {squared:4.2f}, equal error {at_error:4.2f})  "
        f"coverage mean/least {coverage}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--tagger", default="crfsuite-l1")
    parser.add_argument("--encoder")
    parser.add_argument("--task", choices=["pos", "ner"])
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--cache", type=Path, default=Path(".cache"))
    parser.add_argument("--per-shift", action="store_true")
    options = parser.parse_args()
    results, agreement = defaultdict(list), []
    sources = [s for s in shifts.load_sources(options.manifest) if options.task in (None, s.task)]
    loaded = (load(source, options.tagger, options.encoder, options.cache) for source in sources)
    for seed, shift in enumerate(chain.from_iterable(loaded)):
        for name, row in measure(shift, options.draws, seed):
            results[name].append(row)
            if options.per_shift:
                report(f"{shift.name}: {name}", [row])
        if not shift.entities:
            rng = np.random.default_rng(seed)
            agreement += [against_ppi(shift, rng) for _ in range(10)]
    for name, rows in results.items():
        report(name, rows)
    if not agreement:
        return
    gap, ratio = np.array(agreement).T
    print(
        f"ppi-python: values differ by a median of {100 * np.median(gap):.3f} points (at most "
        f"{100 * gap.max():.3f}); median ratio of widths {np.median(ratio):.3f}"
    )


if __name__ == "__main__":
    main()
