"""Coverage and label savings of `sample`, `--labels` and `--hold-out`, with simulated annotators.

    python -m benchmarks.labels CORPORA/shifts.json [--draws 1000] [--per-shift]

The corpus's own labels answer each draw. Judge and taggers run once per shift; the draws then go
through the product's design and estimator as arrays. When the judge changes, delete the folder
`labels` in the cache.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass, replace
from itertools import chain, product
from pathlib import Path

import numpy as np
from scipy.special import stdtrit

from benchmarks import shifts
from seqrisk import judge
from seqrisk._base.types import Floats, Ints
from seqrisk.adaptation.targets import make_targets
from seqrisk.adaptation.teachers import judge_as_teacher
from seqrisk.adaptation.trainers.linear import LinearTrainer
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.metrics import Counts, compare
from seqrisk.corpus.text import Text
from seqrisk.estimation.method import Evidence
from seqrisk.labelling import design
from seqrisk.labelling.forecast import Forecaster
from seqrisk.labelling.inference import Correction, Sample, correct, difference

LEVEL, POS_TOKENS, NER_SENTENCES = 0.9, 500, 150
RIVAL = "crfsuite-l2"
ROLES = ("tagger", "rival", "original", "adapted")  # The last two forecast by their own confidence.

Round = tuple[Ints, Floats]  # Items, and their probabilities.
NOTHING: Round = np.zeros(0, int), np.zeros(0)


@dataclass(frozen=True)
class Shift:
    """A target's true counts by sentence and by token, and the judge's forecast by token."""

    name: str
    offsets: Ints
    sentences: Floats  # (S, 6)
    right: Floats  # (T,)
    expected: Floats  # (T, 6)
    is_cut: bool = False  # Then it has a third of the budget, which would else use up the text.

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
        tokens = NER_SENTENCES * self.lengths.mean() if self.entities else POS_TOKENS
        return round(tokens / 3 if self.is_cut else tokens)

    def items(self, single: bool) -> tuple[Ints, Floats, Floats]:
        """Return the tokens, true counts and forecast of each sentence, or of each single token."""
        if not single:
            return self.lengths, self.sentences, np.add.reduceat(self.expected, self.offsets[:-1])
        ones = np.ones(len(self.right), dtype=int)
        return ones, np.column_stack([ones, self.right, np.zeros((len(ones), 4))]), self.expected

    def with_useless_judge(self, rng: np.random.Generator) -> "Shift":
        """Deal the judge's opinions out at random: as sure as ever, and about the wrong tokens."""
        expected, claimed = self.expected.copy(), self.expected[:, 2] > 0
        expected[:, 1], expected[:, 4] = (rng.permutation(expected[:, j]) for j in (1, 4))
        expected[claimed, 3] = expected[claimed, 5] = rng.permutation(expected[claimed, 3])
        return replace(self, expected=expected)


def load(
    source: shifts.Source, kind: str, encoder: str | None, cache: Path
) -> Iterator[dict[str, Shift]]:
    """Yield each of the source's shifts, for all `ROLES`."""
    named = f"{source.name}.{kind}.{Path(encoder or 'plain').name}"
    folder = cache / ("labels-cut" if source.is_cut else "labels") / named
    paths = [folder / f"{i}.npz" for i in range(len(source.targets))]
    if not all(path.exists() for path in paths):
        folder.mkdir(parents=True, exist_ok=True)
        for path, arrays in zip(paths, _forecasts(source, kind, encoder, cache), strict=True):
            np.savez(path, **arrays)
    for (name, gold), path in zip(source.targets.items(), paths, strict=True):
        with np.load(path) as stored:
            yield {
                role: Shift(
                    f"{source.name} > {name}",
                    gold.offsets,
                    *(stored[f"{role} {what}"] for what in ("sentences", "right", "expected")),
                    source.is_cut,
                )
                for role in ROLES
            }


def _forecasts(
    source: shifts.Source, kind: str, encoder: str | None, cache: Path
) -> Iterator[dict[str, Floats]]:
    """Yield each target's true counts and forecasts, for all `ROLES`."""
    tagger, rival = (shifts.tagger(source, k, cache) for k in (kind, RIVAL))
    golds = list(source.targets.values())
    evidences = [
        Evidence(model, Text.of(gold.without_tags()), source.train, source.dev, encoder=encoder)
        for gold in golds
        for model in (tagger, rival)
    ]
    judges = judge.fit_each(evidences)
    for i, gold in enumerate(golds):
        evidence, own = evidences[2 * i], judges[2 * i]
        some = Text.of(gold).sample(POS_TOKENS if source.task == "pos" else 1500)
        trainer = LinearTrainer(tagger)
        targets = make_targets(judge_as_teacher(evidence, own), trainer, evidence, some)
        adapted = trainer.start(targets.texts, evidence)()
        pairs = (tagger, own), (rival, judges[2 * i + 1]), (tagger, None), (adapted, None)
        arrays = {}
        for role, (model, fitted) in zip(ROLES, pairs, strict=True):
            forecast = Forecaster(model, fitted, Conventions())(gold.without_tags())
            best, expected = forecast.tagging.best, forecast.expected()
            compared = compare(gold, model.tags, best)
            arrays[f"{role} sentences"] = np.column_stack(astuple(compared.by_sentence())) * 1.0
            arrays[f"{role} right"], arrays[f"{role} expected"] = compared.correct * 1.0, expected
        yield arrays


@dataclass(frozen=True)
class Draws:
    """D draws of items, padded to one size n."""

    single: bool
    rows: Ints  # (D, n)
    probability: Floats
    weight: Floats
    certain: Floats
    learned: Floats  # 1 for an item that a model has learned.

    @classmethod
    def of(cls, shift: Shift, single: bool, draws: list[list[Round]]) -> "Draws":
        """Each draw is a list of rounds, the first of which was learned."""
        cost, size = shift.items(single)[0], max(sum(len(r) for r, _ in d) for d in draws)
        columns = np.zeros((5, len(draws), size))
        for d, rounds in enumerate(draws):
            rows, chance = map(np.concatenate, zip(*rounds, strict=True))
            number = np.repeat(np.arange(len(rounds)), [len(taken) for taken, _ in rounds])
            weights = design.weights(number, chance, cost[rows], np.ones(len(rows)), cost.sum())
            columns[:, d, : len(rows)] = rows, chance, *weights, number == 0
        return cls(single, columns[0].astype(int), *columns[1:])

    def sample(self, shift: Shift) -> Sample:
        _, observed, expected = shift.items(self.single)
        weights = self.probability, self.weight, self.certain
        return Sample(observed[self.rows], expected[self.rows], *weights)

    def unlearned(self, shift: Shift) -> tuple[Correction, Floats]:
        """Return the estimate and the true headline of each draw, without what was learned."""
        sample = self.sample(shift)
        learned = (self.learned[..., None] * sample.observed).sum(axis=1)
        truth = getattr(Counts(*(shift.sentences.sum(axis=0) - learned).T), shift.metrics[0])
        return correct(sample, shift.expected.sum(axis=0)).without(learned), truth


class Sampler:
    """Draws as `sample` does with this shift's forecast."""

    def __init__(self, shift: Shift, single: bool, rng: np.random.Generator) -> None:
        variance, self.cost, self.rng = (
            design.variances(shift.expected, shift.entities),
            shift.items(single)[0],
            rng,
        )
        summed = np.add.reduceat(variance, np.cumsum(self.cost) - self.cost)
        self.priority = design.priorities(summed, self.cost, variance.mean())

    def __call__(self, budget: int, known: Round = NOTHING) -> Round:
        keys = self.rng.random(len(self.cost)) / self.priority
        keys[known[0]] = np.inf
        taken, threshold = design.smallest_within(keys, self.cost, budget)
        return taken, design.probabilities(self.priority[taken], threshold)

    def at_random(self, budget: int) -> Round:
        size = round(budget / self.cost.mean())
        chance = np.full(size, size / len(self.cost))
        return self.rng.choice(len(self.cost), size, replace=False), chance

    def halved(self, budget: int) -> list[Round]:
        """Draw, and hold out a random half."""
        taken, chance = self(budget)
        held = self.rng.permutation(len(taken)) % 2 == 0
        kept = design.held_back(chance[held], held.mean(), 1)
        return [(taken[~held], chance[~held]), (taken[held], kept)]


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


def paired(draws: Draws, first: Shift, second: Shift) -> dict[str, float]:
    """Return the difference's coverage, and its labels as a share of two separate intervals'.

    Those are `apart` when they do not overlap, or else tested as if from `independent` samples.
    """
    (one, true_one), (other, true_other) = draws.unlearned(first), draws.unlearned(second)
    _, low, high = difference(one, other, first.metrics[0], LEVEL)
    width, truth = np.mean(high - low), true_one - true_other
    bounds = np.array([c.interval(first.metrics[0], LEVEL)[1:] for c in (one, other)])
    widths = (bounds[:, 1] - bounds[:, 0]).mean(axis=1)
    return {
        "width": 100 * width,
        "apart": (width / widths.sum()) ** 2,
        "independent": width**2 / (widths @ widths),
        "covers": np.mean((low <= truth) & (truth <= high)),
    }


def single_tagger(shift: Shift, draws: Draws) -> dict[str, float]:
    sample = draws.sample(shift)
    coverage, width, error = assess(shift, sample)
    used = (sample.observed[..., 0] * (sample.weight > 0)).sum(axis=1).mean()
    saved = zip(
        ("saving", "squared", "equal error"), savings(shift, used, width, error), strict=True
    )
    covers = zip((f"covers {name}" for name in shift.metrics), coverage, strict=True)
    return {"width": 100 * width, **dict(saved), **dict(covers)}


def measure(
    roles: dict[str, Shift], single: bool, count: int, rng: np.random.Generator
) -> Iterator[tuple[str, dict[str, float]]]:
    """Yield the figures of each way to use labels."""
    tagger, rival, original, adapted = roles.values()
    budget, draw = tagger.budget, Sampler(tagger, single, rng)

    def repeated(once: Callable[[], list[Round]]) -> Draws:
        return Draws.of(tagger, single, [once() for _ in range(count)])

    if not single:
        yield "random", single_tagger(tagger, repeated(lambda: [NOTHING, draw.at_random(budget)]))
    draws = repeated(lambda: [NOTHING, draw(budget)])
    yield "one round", single_tagger(tagger, draws)
    yield "compare", paired(draws, tagger, rival)
    again = Sampler(adapted, single, rng)  # The model has changed between the rounds.
    draws = repeated(lambda: [NOTHING, first := draw(budget // 2), again(budget // 2, first)])
    yield "two rounds", single_tagger(tagger, draws)
    draws = repeated(lambda: [first := draw(budget), again(budget, first)])
    yield "two rounds, first learned", single_tagger(adapted, draws)
    yield "gain", paired(repeated(lambda: draw.halved(budget)), adapted, original)


def report(name: str, rows: list[dict[str, float]]) -> None:
    """Print medians over the shifts, but for coverage the mean and the least."""
    columns = {key: [row[key] for row in rows] for key in rows[0]}
    cells = [
        f"{key} {np.mean(c):.1%}/{min(c):.1%}" if "covers" in key else f"{key} {np.median(c):.2f}"
        for key, c in columns.items()
    ]
    most = [f"(at most {max(columns['apart']):.2f} apart)"] if "apart" in columns else []
    print(f"{name:<52}{len(rows):3} shifts", *cells, *most, sep="  ", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--tagger", default="crfsuite-l1")
    parser.add_argument("--encoder")
    parser.add_argument("--cut", action="store_true", help="cut the corpora, as an encoder needs")
    parser.add_argument("--task", choices=["pos", "ner"])
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--cache", type=Path, default=Path(".cache"))
    parser.add_argument("--per-shift", action="store_true")
    options = parser.parse_args()
    results, agreement = defaultdict(list), []
    sources = [s for s in shifts.load_sources(options.manifest) if options.task in (None, s.task)]
    sources = [replace(source, is_cut=options.cut) for source in sources]
    loaded = (load(source, options.tagger, options.encoder, options.cache) for source in sources)
    for seed, roles in enumerate(chain.from_iterable(loaded)):
        rng, shift = np.random.default_rng(seed), roles["tagger"]
        useless = {role: s.with_useless_judge(rng) for role, s in roles.items()}
        units = ["sentences"] if shift.entities else ["sentences", "tokens"]
        for unit, (judged, given) in product(units, {"judge": roles, "useless": useless}.items()):
            for use, row in measure(given, unit == "tokens", options.draws, rng):
                results[name := f"{use}: {shift.metrics[0]}, {unit}, {judged}"].append(row)
                if options.per_shift:
                    report(f"{shift.name}: {name}", [row])
        if not shift.entities:
            agreement += [against_ppi(shift, rng) for _ in range(10)]
    for name, rows in sorted(results.items()):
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
