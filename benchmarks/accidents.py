"""What the judge says when a tagger breaks while staying confident, or its inputs go wrong.

python -m benchmarks.accidents CORPORA
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import seqrisk
from benchmarks import shifts
from benchmarks.estimation_tables import print_table
from seqrisk._base.arrays import sequence_of
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.metrics import compare
from seqrisk.estimation.result import Result
from seqrisk.taggers.protocol import PlainTagging, Tagger

TOLERANCE = {"accuracy": 0.03, "f1": 0.08}
Change = Callable[[np.ndarray, Corpus, tuple[str, ...]], np.ndarray]  # Of (T, K) probabilities.


def _permuted(rows, batch, tags):
    return np.roll(rows, 1, axis=1)


def _swapped(rows, batch, tags):
    """Two common tags that are not the commonest, two entity types, or else B and I."""
    counts = np.bincount(rows.argmax(axis=1), minlength=len(tags))
    common = [tags[k] for k in np.argsort(-counts, kind="stable")]
    if "O" in tags:
        types = list(dict.fromkeys(tag[2:] for tag in common if tag != "O"))[:2]
        pairs = [(f"{p}-{types[0]}", f"{p}-{types[-1]}") for p in "BI"]
        pairs = pairs if len(types) == 2 else [(f"B-{types[0]}", f"I-{types[0]}")]
        swap = dict(pairs) | {other: one for one, other in pairs}
    else:
        swap = {common[3]: common[4], common[4]: common[3]}
    return rows[
        :,
        [
            tags.index(swap[t]) if swap.get(t) in tags and t in swap else k
            for k, t in enumerate(tags)
        ],
    ]


def _shifted(rows, batch, tags):
    return np.roll(rows, 1, axis=0)


def _one_tag(where, rows, batch, tags):
    """Give these tokens the commonest tag, with near certainty."""
    sure = np.full(len(tags), 0.001 / len(tags))
    sure[np.bincount(rows.argmax(axis=1)).argmax()] += 0.999
    return np.where(where(batch)[:, None], sure, rows)


def _sentences(share, batch):
    return np.repeat(np.random.default_rng(0).random(len(batch)) < share, batch.lengths)


def _tails(share, batch):
    sentence = sequence_of(batch.offsets)
    return (
        np.arange(batch.n_tokens) - batch.offsets[sentence] >= (1 - share) * batch.lengths[sentence]
    )


GRAVE: dict[str, Change] = {
    "Label ids permuted": _permuted,
    "Two tags swapped": _swapped,
    "Tags shifted by a token": _shifted,
    "Every token set to one tag": partial(_one_tag, partial(_sentences, 1)),
    "Half the sentences set to one tag": partial(_one_tag, partial(_sentences, 0.5)),
    "The last half of each sentence set to one tag": partial(_one_tag, partial(_tails, 0.5)),
}
BREAKS: dict[str, Change] = GRAVE | {
    "A fifth of the sentences set to one tag": partial(_one_tag, partial(_sentences, 0.2)),
    "A twentieth of the sentences set to one tag": partial(_one_tag, partial(_sentences, 0.05)),
    "The last fifth of each sentence set to one tag": partial(_one_tag, partial(_tails, 0.2)),
}


@dataclass(frozen=True)
class Changed(Tagger):
    """A tagger with the same fingerprint as before, whose output has been changed on the way."""

    inner: Tagger
    bare: bool
    change: Change = lambda rows, batch, tags: rows

    tags = property(lambda self: self.inner.tags)
    fingerprint = property(lambda self: self.inner.fingerprint)
    lineage = property(lambda self: self.inner.lineage)

    def twin(self, text: Corpus, part: Corpus) -> Tagger | None:
        twin = None if self.bare else self.inner.twin(text, part)
        return twin and replace(self, inner=twin)

    def run(self, batch: Corpus) -> PlainTagging:
        tagging = self.inner.run(batch)
        chosen = np.eye(len(self.tags))[tagging.best]
        best, rows = (
            self.change(given, batch, self.tags) for given in (chosen, tagging.probabilities)
        )
        return PlainTagging(best.argmax(axis=1), None if self.bare else rows)


@dataclass(frozen=True)
class Outcome:
    accident: str
    truth: float
    result: Result

    @classmethod
    def of(cls, accident: str, tagger: Tagger, text: Corpus, **options) -> "Outcome":
        result = seqrisk.estimate(tagger, text.without_tags(), **options)
        truth = compare(text, tagger.tags, tagger.run(text).best).total()
        return cls(accident, float(getattr(truth, result.headline)), result)

    @property
    def error(self) -> float:
        return self.result.metrics[self.result.headline].value - self.truth

    @property
    def is_close(self) -> bool:
        return abs(self.error) <= TOLERANCE[self.result.headline]

    @property
    def codes(self) -> set[str]:
        return {warning.code for warning in self.result.warnings if warning.trust != "ok"}


def outcomes(
    tagger: Tagger, bare: bool, train: Corpus, dev: Corpus, new: Corpus, foreign: Corpus
) -> Iterator[Outcome]:
    """Save an estimator for the sound tagger, and let each accident happen after that."""
    sound = Changed(tagger, bare)
    with TemporaryDirectory() as folder:
        saved = Path(folder, "estimator")
        options = {"train": train, "dev": dev, "method": "judge", "save_estimator": saved}
        yield Outcome.of("None", sound, new, **options)
        for name, change in BREAKS.items():
            yield Outcome.of(name, Changed(tagger, bare, change), new, estimator=saved)
        for name, text in _odd_texts(tagger, new, foreign).items():
            yield Outcome.of(name, sound, text, estimator=saved)
    yield Outcome.of("Train and dev swapped", sound, new, train=dev, dev=train, method="judge")
    seen, rest = (train.select((np.arange(len(train)) // 20 % 5 == 0) == k) for k in (True, False))
    yield Outcome.of("Dev seen in training", sound, new, train=rest, dev=seen, method="judge")


def _odd_texts(tagger: Tagger, new: Corpus, foreign: Corpus) -> dict[str, Corpus]:
    counts = compare(new, tagger.tags, tagger.run(new).best).by_sentence()
    worst = np.argmax(np.minimum(counts.tokens - counts.correct, 3) * (new.lengths >= 8))
    copies = np.full(new.n_tokens // (3 * new.lengths[worst]), worst)
    minority = foreign.select(np.cumsum(foreign.lengths) <= new.n_tokens / 5)
    texts = {
        "A quarter is one repeated sentence": Corpus.join([new, new.select(copies)]),
        "A sixth is in another language": Corpus.join([new, minority]),
    }
    if counts.gold.any():
        kept = (counts.gold == 0) | (np.arange(len(new)) % 50 == 0)
        texts["Hardly any entities"] = new.select(kept)
    return texts


# A source, its new text, and text of another language with the same tags.
SHIFTS = [
    ("en-edited", "en_gum/fiction", "pos/it_isdt/mixed.conllu.xz"),
    ("ru-wiki", "ru_taiga/social", "pos/en_gum/fiction.conllu.xz"),
    ("id-blogs", "id_pud/news-wiki", "pos/ga_twittirish/tweets.conllu.xz"),
    ("en-wiki", "en_wikigold/wiki", "ner/it_kind/fiction.conll.xz"),
    ("it-news", "it_kind/speeches", "ner/en_pud/news.conll.xz"),
    ("et-news", "et_ewt/web", "ner/it_kind/speeches.conll.xz"),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--cache", type=Path, default=Path(".cache"))
    args = parser.parse_args()
    sources = {s.name: s for suite in shifts.load_suites(args.corpora).values() for s in suite}
    found: dict[str, dict[str, list[Outcome]]] = {}
    for name, target, foreign in SHIFTS:
        source = sources[name]
        tagger = shifts.tagger(source, "crfsuite-l1", args.cache)
        texts = (
            source.train,
            source.dev,
            source.targets[target],
            seqrisk.read(args.corpora / foreign),
        )
        for outcome in (o for bare in (False, True) for o in outcomes(tagger, bare, *texts)):
            found.setdefault(outcome.accident, {"pos": [], "ner": []})[source.task].append(outcome)
    head = ["Accident", "POS: worst error", "Flagged", "F1: worst error", "Flagged", "Missed"]
    print_table(head, (_row(name, *tasks.values()) for name, tasks in found.items()))


def _row(name: str, *tasks: list[Outcome]) -> list[str]:
    cells = [name]
    for group in tasks:
        worst = max((100 * outcome.error for outcome in group), key=abs, default=None)
        codes = [code for outcome in group for code in outcome.codes]
        flags = [f"{codes.count(code)} `{code}`" for code in sorted(set(codes))]
        cells += ["" if worst is None else f"{worst:+.1f}", ", ".join(flags)]
    return [*cells, str(sum(not (o.is_close or o.codes) for group in tasks for o in group))]


if __name__ == "__main__":
    main()
