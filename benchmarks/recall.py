"""How often a policy keeps its promise, and what it costs; review, correction, and labels by type.

    python -m benchmarks.recall CORPORA [--encoder auto] [--draws 1000] [--per-shift]

Judge and taggers run once per shift. The corpus's own labels then answer each draw, which goes
through the product's design, scores and bounds as arrays. Sentences are drawn with replacement, so
the text is a population that no sample uses up. When the judge changes, delete the folder `recall`
in the cache.
"""

import argparse
import pickle
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks import pretrained, shifts
from benchmarks.recordings import replay
from seqrisk import judge
from seqrisk._base.arrays import offsets_from, sequence_of, token_rows
from seqrisk._base.types import Bools, Floats, Ints
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.metrics import Counts, compare
from seqrisk.corpus.schemes import Entities
from seqrisk.corpus.text import Text
from seqrisk.estimation.method import Evidence
from seqrisk.labelling import design, review
from seqrisk.labelling.correcting import corrected
from seqrisk.labelling.forecast import Forecaster
from seqrisk.labelling.inference import Sample, correct_class
from seqrisk.labelling.policy import risk
from seqrisk.labelling.policy.calibration import scored_entities
from seqrisk.labelling.policy.marker import Marker, frozen
from seqrisk.taggers.mapped import mapped
from seqrisk.taggers.protocol import Tagger

LEVEL = 0.9
TARGETS = {150: (0.95, 0.9), 300: (0.9,)}  # By the number of labelled sentences.
DESIGNS = ("random", "sentences", "tokens")  # The last two are `sample`'s budgets.
TAGGERS = ("crfsuite-l1", "spacy-ner", "bert-ner")
ENOUGH_ENTITIES, ENOUGH_OF_A_TYPE = 60, 15
DOCUMENT = 10  # Sentences. The corpora mark no documents, so runs of so many stand in for them.
POOLED_FEATURES = slice(1, 5)  # Those of `Words.features` that come from the judge.


@dataclass(frozen=True)
class Shift:
    """One tagger on one new text of T tokens."""

    name: str
    offsets: Ints
    gold: Entities
    tagged: Bools  # (T,)
    features: Floats  # (T, F) the tagger's own log odds come first
    expected: Floats  # (T, 6)
    missed: Floats  # (T,) expected
    observed: Floats  # (S, 6)
    by_type: dict[str, tuple[Counts, Floats]]  # By sentence: the true counts, and (S, 4) expected.
    scores: Floats  # (2, 2) F1 and the share covered: as tagged, and after `tag --correct`

    def with_useless_judge(self, rng: np.random.Generator) -> "Shift":
        """Deal the judge's opinions out at random."""
        features, expected = self.features.copy(), self.expected.copy()
        features[:, POOLED_FEATURES] = rng.permutation(features[:, POOLED_FEATURES])
        claimed = expected[:, 2] > 0
        expected[:, 4], expected[claimed, 3] = map(
            rng.permutation, (expected[:, 4], expected[claimed, 3])
        )
        return replace(self, features=features, expected=expected)

    def chances(self, how: str) -> Floats:
        """Return (S,) each sentence's chance in one draw."""
        variance, lengths = design.variances(self.expected, True), np.diff(self.offsets)
        summed = np.add.reduceat(variance, self.offsets[:-1])
        priority = {
            "random": np.ones(len(lengths)),
            "sentences": design.sentence_priorities(summed, summed.mean()),
            "tokens": design.priorities(summed, lengths, variance.mean()),
        }[how]
        return priority / priority.sum()

    def lowest(self, scores: Floats) -> Floats:
        """Return (E,) the lowest of (T,) scores in each true entity."""
        bounds = np.column_stack([self.gold.start, self.gold.end]).ravel()
        return np.minimum.reduceat(np.append(scores, 0), bounds)[::2]

    def select(self, sentences: Ints) -> tuple[Ints, Ints, Entities]:
        """Return the rows, offsets and true entities of these sentences."""
        offsets = offsets_from(np.diff(self.offsets)[sentences])
        firsts = self.gold.start.searchsorted(self.offsets)
        gold = self.gold.select(token_rows(firsts, sentences))
        shift = np.repeat(offsets[:-1] - self.offsets[sentences], np.diff(firsts)[sentences])
        moved = replace(gold, start=gold.start + shift, end=gold.end + shift)
        return token_rows(self.offsets, sentences), offsets, moved


def measured(name: str, evidence: Evidence, fitted: judge.JudgeEstimator, gold: Corpus) -> Shift:
    tagger, text, conventions = evidence.tagger, gold.without_tags(), Conventions()
    reading = Marker(tagger, frozen(fitted), conventions).read(text)
    forecast, tagged = (
        Forecaster(tagger, fitted, conventions)(text),
        reading.spans.inside(text.n_tokens),
    )
    compared, (types, by_type) = (
        compare(gold, tagger.tags, forecast.tagging.best),
        forecast.by_class(),
    )
    by_type = np.add.reduceat(by_type, text.offsets[:-1])
    better = corrected(fitted.posterior(text, forecast.tagging)).confidences.output.best

    def scores(best: Ints) -> list[float]:
        covered = compare(gold, tagger.tags, best, Conventions(match="cover"))
        return [compare(gold, tagger.tags, best).total().f1, covered.total().recall]

    return Shift(
        name,
        text.offsets,
        compared.gold,
        tagged,
        reading.words.features("*"),
        forecast.expected(),
        review.expected_missed(forecast.coverage(), tagged).sum(axis=1),
        np.column_stack(astuple(compared.by_sentence())).astype(float),
        {t: (counts, by_type[:, types.index(t)]) for t, counts in compared.by_type_and_sentence()},
        np.array([scores(forecast.tagging.best), scores(better)]),
    )


def load(options: argparse.Namespace) -> dict[str, list[Shift]]:
    """Return each tagger's entity shifts: the main suite, and for CRFsuite also the wide one."""
    found, judge_name = defaultdict(list), Path(options.encoder or "plain").name
    for suite, kinds in ("shifts.json", TAGGERS), ("wide_shifts.json", TAGGERS[:1]):
        for source in shifts.load_sources(options.corpora / suite):
            if source.task != "ner":
                continue
            path = options.cache / "recall" / f"{source.name}.{judge_name}"
            if not path.exists():
                rows = list(_measure(replace(source, is_cut=True), kinds, options))
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(pickle.dumps(rows))
            for kind, fields in pickle.loads(path.read_bytes()):
                found[kind].append(Shift(**fields))
    return found


def _measure(
    source: shifts.Source, kinds: tuple[str, ...], options: argparse.Namespace
) -> Iterator[tuple[str, dict]]:
    taggers = {kind: _tagger(source, kind, options) for kind in kinds}
    old = {"train": source.train, "dev": source.dev, "encoder": options.encoder}
    pairs = list(product(kinds, source.targets.items()))
    evidences = [Evidence(taggers[k], Text.of(t.without_tags()), **old) for k, (_, t) in pairs]
    for (kind, (name, gold)), *given in zip(
        pairs, evidences, judge.fit_each(evidences), strict=True
    ):
        yield kind, vars(measured(f"{source.name} > {name}", *given, gold))


def _tagger(source: shifts.Source, kind: str, options: argparse.Namespace) -> Tagger:
    if kind in shifts.CRFSUITE:
        return shifts.tagger(source, kind, options.cache)
    texts, folder = [source.dev, *source.targets.values()], options.cache / "published" / kind
    tagger = replay(partial(pretrained.open_published, kind, options.spacy), texts, folder)
    return mapped(tagger, pretrained.conventions_for(tagger))


def promises(shift: Shift, how: str, size: int, draws: int, own: bool = False) -> Floats:
    """Return (targets, draws, 3) the labelled entities, recall and words marked; NaN if refused.

    With `own`, words are ranked by the tagger's own probabilities alone.
    """
    rng, chance, found = np.random.default_rng(size), shift.chances(how), []
    for _ in range(draws):
        sentences = rng.choice(len(chance), size, p=chance)
        (rows, offsets, gold), weight = shift.select(sentences), 1 / chance[sentences]
        if own:
            scores = np.where(shift.tagged, np.inf, shift.features[:, 0])
            firsts = shift.gold.start.searchsorted(shift.offsets)
            lowest = shift.lowest(scores)[token_rows(firsts, sentences)]
            entities = risk.Scored(lowest, gold.sentences(offsets), weight)
        else:
            sample = shift.features[rows], shift.tagged[rows], gold, offsets, weight
            coefficients, entities = scored_entities(*sample)
            scores = np.where(shift.tagged, np.inf, shift.features @ coefficients)
        for target in TARGETS[size]:
            at = risk.recall_threshold(entities, target, LEVEL)
            shares = [
                np.nan if at is None else np.mean(s >= at) for s in (shift.lowest(scores), scores)
            ]
            found.append([len(gold), *shares])
    return np.array(found).reshape(draws, -1, 3).swapaxes(0, 1)


def first_fifth(shift: Shift) -> list[float]:
    """Return its share of the missed entities, ranked by `expected_missed`, length and truth."""
    document = sequence_of(shift.offsets) // DOCUMENT
    is_missed = shift.lowest(shift.tagged * 1.0) == 0
    missed = np.bincount(document[shift.gold.start], is_missed, document[-1] + 1)
    ranks = np.bincount(document, shift.missed), np.bincount(document), missed
    return [missed[np.argsort(-r)[: round(len(r) / 5)]].sum() / missed.sum() for r in ranks]


def type_coverage(shift: Shift, how: str, draws: int) -> Iterator[tuple[str, float, int]]:
    """Yield each type's coverage for each metric, over the draws that have enough of it."""
    rng, chance = np.random.default_rng(0), shift.chances(how)
    rows = rng.choice(len(chance), (draws, 150), p=chance)
    expected = np.add.reduceat(shift.expected, shift.offsets[:-1])
    sample = Sample(
        shift.observed[rows], expected[rows], np.zeros(rows.shape), 1 / (150 * chance[rows])
    )
    for counts, forecast in shift.by_type.values():
        own = astuple(counts)[2:]
        observed, truth = Counts(0, 0, *(c[rows] for c in own)), Counts(0, 0, *map(np.sum, own))
        totals = expected.sum(axis=0), forecast.sum(axis=0)
        correction = correct_class(sample, observed, forecast[rows], *totals)
        for metric in "precision", "recall", "f1":
            is_given = observed.trials(metric).sum(axis=1) >= 5
            if (counted := is_given & (observed.gold.sum(axis=1) >= ENOUGH_OF_A_TYPE)).any():
                _, low, high = correction.interval(metric, LEVEL)
                covers = (low <= getattr(truth, metric)) & (getattr(truth, metric) <= high)
                yield metric, covers[counted].mean(), counted.sum()


def report_promises(
    name: str, cases: list[Shift], target: float, found: Floats, each: bool
) -> None:
    """Take (shifts, draws, 3) from `promises`."""
    entities, recall, marked = np.moveaxis(found, -1, 0)
    met, refused = 1 - np.mean(recall < target, axis=1), np.isnan(recall)
    cost = np.array([np.median(m[~np.isnan(m)]) if (m > 0).any() else np.nan for m in marked])
    in_entities = [case.gold.inside(len(case.tagged)).mean() for case in cases]
    print(
        f"{name:<52} met {met.mean():.1%}, worst {met.min():.1%}, {np.sum(met < 0.88)} under 88%; "
        f"refused {refused.mean():.1%}, "
        f"with {ENOUGH_ENTITIES} entities {refused[entities >= ENOUGH_ENTITIES].mean():.1%}; marks "
        f"{np.nanmedian(cost):.1%}, {np.nanmedian(cost / in_entities):.2f} times the entities",
        flush=True,
    )
    for case, share, words in zip(cases, met, cost, strict=True) if each else ():
        print(f"    {case.name:<48} met {share:.1%}; marks {words:.1%}")


def report_tags(kind: str, cases: list[Shift]) -> None:
    shares = np.mean(list(map(first_fifth, cases)), axis=0)
    print(f"{kind}, {len(cases)} shifts. First fifth, length, truth:", *shares.round(3))
    scores = 100 * np.array([case.scores for case in cases])
    for name, (before, after) in zip(("F1", "covered"), scores.T, strict=True):
        gains = after - before
        print(
            f"{kind}: correcting takes {name} from {before.mean():.1f} to {after.mean():.1f}; "
            f"{np.sum(gains < -1)} lose over 1, the worst {gains.min():+.1f} on "
            f"{cases[gains.argmin()].name}"
        )


def report_types(name: str, cases: list[Shift], how: str, draws: int) -> None:
    """Single types count among the worst only if half of the draws have enough of them."""
    covered = defaultdict(list)
    for metric, *row in (row for case in cases for row in type_coverage(case, how, draws)):
        covered[metric].append(row)
    for metric, rows in covered.items():
        share, counted = np.array(rows).T
        mean, often = np.average(share, weights=counted), share[2 * counted >= draws]
        print(
            f"{name}: {metric} by type covers {mean:.1%}; {np.sum(often < 0.87)} of {len(often)} "
            f"under 87%, the worst {often.min():.1%}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--taggers", nargs="*", default=TAGGERS, choices=TAGGERS)
    parser.add_argument("--spacy", default="en_core_web_sm", help="the pipeline's name or folder")
    parser.add_argument("--encoder")
    parser.add_argument("--designs", nargs="*", default=DESIGNS[:2], choices=DESIGNS)
    parser.add_argument("--judges", nargs="*", default=["judge", "useless", "own"])
    parser.add_argument("--sentences", nargs="*", type=int, default=list(TARGETS))
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--cache", type=Path, default=Path(".cache"))
    parser.add_argument("--per-shift", action="store_true")
    options = parser.parse_args()
    loaded = load(options)
    for kind in options.taggers:
        cases, rng = loaded[kind], np.random.default_rng(0)
        report_tags(kind, cases)
        for how in options.designs if "judge" in options.judges else ():
            report_types(f"{kind}, {how}", cases, how, options.draws)
        judged = {
            "judge": cases,
            "own": cases,
            "useless": [c.with_useless_judge(rng) for c in cases],
        }
        for which, how, size in product(options.judges, options.designs, options.sentences):
            found = [promises(c, how, size, options.draws, which == "own") for c in judged[which]]
            for target, rows in zip(TARGETS[size], np.swapaxes(found, 0, 1), strict=True):
                name = f"{kind}, {which}, {how}, {target:.0%} from {size}"
                report_promises(name, cases, target, rows, options.per_shift)


if __name__ == "__main__":
    main()
