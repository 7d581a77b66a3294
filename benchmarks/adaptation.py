"""Adapt on the first 70% of each target's sentences, and score on the rest.

    python -m benchmarks.adaptation CORPORA [--cut] [--students crfsuite-l1] [--methods judge]

Finished trials are cached, and the tables cover all that are, so a run can be split up.
"""

import argparse
import pickle
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np

import seqrisk
from benchmarks import pretrained, shifts
from benchmarks.estimation_tables import print_table
from benchmarks.shifts import KINDS
from seqrisk._base.files import replacing
from seqrisk.adaptation import forecast
from seqrisk.adaptation.targets import gold_labels, old_text
from seqrisk.adaptation.trainers import trainer_for
from seqrisk.api.inputs import open_inputs, open_models
from seqrisk.corpus.conventions import Conventions
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.metrics import Counts, compare
from seqrisk.judge import members
from seqrisk.taggers.mapped import mapped
from seqrisk.taggers.protocol import Tagger

RESAMPLES = 2000
# What each method changes of `adapt`'s arguments.
METHODS = {
    "judge": {},
    "encoder": {"encoder": "auto"},
    "self-training": {"method": "self-training"},
    "co-training": {"method": "co-training"},
    "baum-welch": {"method": "baum-welch"},
    "oracle": {},
    "no-train": {"train": None},
    "encoder-no-train": {"train": None, "encoder": "auto"},
    "neither": {"train": None, "dev": None},
    "tagger": {"train": None, "dev": None, "method": "auto"},  # It then teaches a new model itself.
}


@dataclass(frozen=True)
class Trial:
    """What one method did for one student on one new text. Gains are in points."""

    suite: str
    task: str
    student: str  # A tagger, and after a colon what it is made into; "tags" is `tag --correct`.
    is_cut: bool
    method: str
    share: float  # Of the text to adapt on that was used.
    tokens: int
    gain: float
    high: float  # The top of its paired 95% interval.
    expected: float | None
    adapted: bool
    others: Counts | None  # The agreement with the original on types that are mapped to O.
    seconds: float
    shift: tuple[str, str, str]  # The source's family and name, and the target.
    report: dict  # With what the forecast rests on.


def trials(corpora: Path, args: argparse.Namespace) -> Iterator[Trial]:
    """Run or recall what `args` asks for, on the shifts that keep their conventions."""
    warnings.simplefilter("ignore", seqrisk.SeqriskWarning)
    with patch.object(members, "on_train", remembering(members.on_train)):
        for student in args.students:
            for suite, source, load in _sources(corpora, student.partition(":")[0], args):
                names = [name for name in source.targets if name not in source.other_conventions]
                for target, method in product(names[:: args.every], args.methods):
                    name = source.name, target.replace("/", "."), student, method, args.share
                    path = args.cache / "trials" / ".".join(map(str, (*name, args.cut)))
                    if not path.exists():
                        found = _trial(suite, source, target, student, load(), method, args)
                        path.parent.mkdir(parents=True, exist_ok=True)
                        with replacing(path) as stream:
                            pickle.dump(vars(found), stream)
                    yield _recalled(path)


def _recalled(path: Path) -> Trial:
    return Trial(**pickle.loads(path.read_bytes()))


def remembering(train_members):
    """The targets of a source need the same members, and only the last few are kept."""
    kept = {}

    def remembered(evidence, train, dev, tags):
        text = train.keys.tobytes(), train.tags_in(tags).tobytes()
        key = text, dev is None, tuple(tags), evidence.encoder, evidence.seed
        kept[key] = kept.pop(key, None) or train_members(evidence, train, dev, tags)
        if len(kept) > 8:
            del kept[next(iter(kept))]
        return kept[key]

    return remembered


def _sources(corpora: Path, kind: str, args: argparse.Namespace) -> Iterator[tuple]:
    if kind in KINDS:
        suites = shifts.load_suites(corpora)
        found = [
            (s, replace(each, is_cut=args.cut)) for s in ("main", "wide") for each in suites[s]
        ]
    else:
        recorded = pretrained.load_pretrained(
            kind, corpora, args.cache / "strong", args.spacy, True
        )
        found = [("pretrained", source) for source in recorded]
    for suite, source in found:
        if args.sources is None or source.name in args.sources:
            yield suite, source, lambda source=source: _original(source, kind, args)


def _original(source, kind: str, args: argparse.Namespace) -> Tagger:
    if kind in KINDS:
        return shifts.tagger(source, kind, args.cache)
    return pretrained.open_published(kind, args.spacy).cached(args.cache / "answers")


def _trial(
    suite: str, source, target: str, student: str, model: Tagger, method: str, args
) -> Trial:
    kind, _, into = student.partition(":")
    whole, cut = source.targets[target], round(0.7 * len(source.targets[target]))
    seen, held = whole.select(slice(round(args.share * cut))), whole.select(slice(cut, None))
    conventions = Conventions() if kind in KINDS else pretrained.conventions_for(model)
    options = {"train": source.train, "dev": source.dev, "tag_map": conventions.tag_map}
    given = options | {"method": "judge", "into": into or "same"} | METHODS[method]
    started, report = time.process_time(), None
    if into == "tags":
        shown = options | METHODS[method]
        new = seqrisk.load(seqrisk.tag(model, held.without_tags(), correct=True, **shown))
    elif method == "oracle":
        new = _on_true_labels(model, options, into or "same", seen)
    else:
        new = seqrisk.adapt(model, seen.without_tags(), **given)
        report = new.report
    seconds, adapted = time.process_time() - started, report is None or report.adapted
    before, after = (mapped(each, conventions) for each in (model, new))
    others = None if into else _agreement(model, new, conventions, held.without_tags())
    expected = report and report.expected_gain and 100 * report.expected_gain
    figures = *paired_gain(before, after, held, source.task), expected, adapted, others, seconds
    figures += (source.family, source.name, target), report.to_dict() if report else {}
    if report and report.expected_gain and report.method == "judge":
        slope = forecast.SLOPES.get((report.metric, report.into), 1)
        figures[-1]["uncorrected"] = 100 * report.expected_gain / slope
    return Trial(suite, source.task, student, args.cut, method, args.share, seen.n_tokens, *figures)


def _on_true_labels(model: Tagger, options: dict, into: str, gold: Corpus) -> Tagger:
    trainer, evidence = (
        trainer_for(model, into),
        open_inputs(open_models(model, options), gold, options),
    )
    texts = [gold_labels(trainer, evidence, gold), *old_text(trainer, evidence, gold.n_tokens)]
    train_epoch = trainer.start(texts, evidence)
    return [train_epoch() for _ in range(trainer.epochs)][-1]


def paired_gain(before: Tagger, after: Tagger, held: Corpus, task: str) -> tuple[float, float]:
    draws = np.random.default_rng(0).multinomial(len(held), [1 / len(held)] * len(held), RESAMPLES)
    weights, scores = np.vstack([np.ones(len(held)), draws]), []
    for tagger in before, after:
        counts = compare(held, tagger.tags, tagger.run(held.without_tags()).best).by_sentence()
        totals = Counts(*np.array(astuple(counts)) @ weights.T)
        scores.append(100 * (totals.f1 if task == "ner" else totals.accuracy))
    gains = scores[1] - scores[0]
    return gains[0], np.quantile(gains[1:], 0.975)


def _agreement(old: Tagger, new: Tagger, conventions: Conventions, text: Corpus) -> Counts | None:
    if not conventions.tag_map:
        return None
    others = Conventions({type: "O" for type, to in conventions.tag_map.items() if to != "O"})
    old, new = mapped(old, others), mapped(new, others)
    return compare(
        text.with_tags(old.tags, old.run(text).best), new.tags, new.run(text).best
    ).total()


def print_gains(found: list[Trial]) -> None:
    """*Worse* counts the trials whose interval lies below 0, and *off* is the forecast's error."""
    groups, rows = defaultdict(list), []
    for t in found:
        groups[t.task, t.student, "cut" * t.is_cut, t.method, f"{t.share:g}"].append(t)
    for names, group in sorted(groups.items()):
        gains = np.array([t.gain for t in group])
        off = np.array([t.expected - t.gain for t in group if t.adapted and t.expected])
        others = sum((t.others for t in group if t.others), Counts())
        rows.append(
            [
                *names,
                str(len(group)),
                f"{np.median([t.tokens for t in group]):,.0f}",
                f"{gains.mean():+.2f}",
                f"{gains.min():+.2f}",
                str(sum(t.high < 0 for t in group)),
                str(sum(not t.adapted for t in group)),
                f"{np.abs(off).mean():.1f} ({off.mean():+.1f})" if len(off) else "",
                f"{others.f1:.1%}" if others.gold else "",
                f"{np.median([t.seconds for t in group]):.1f}",
            ]
        )
    head = (
        "task student corpora method share trials tokens gain worst worse kept off others seconds"
    )
    print_table(head.split(), rows)


def print_forecasts(found: list[Trial]) -> None:
    """Fit the factors of `adaptation.forecast`. Errors are mean absolute, and in brackets mean."""
    groups = defaultdict(list)
    whole = {(t.shift, t.student, t.is_cut, t.method): t for t in found if t.share == 1}
    for t in filter(lambda t: t.expected, found):
        metric, missed = t.report["metric"], 100 * (1 - t.report["agreement"])
        if "uncorrected" in t.report and t.adapted:
            groups["SLOPES", metric, t.report["into"]].append((t, t.report["uncorrected"], t.gain))
        elif t.adapted:
            groups["LOSS", metric, ""].append((t, missed, -t.gain))
        if t.share == 0.5 and (twice := whole.get((t.shift, t.student, t.is_cut, t.method))):
            groups["DOUBLING", metric, ""].append((t, missed, twice.gain - t.gain))
    rows = []
    for names, group in sorted(groups.items()):
        families = np.array([t.shift[0] for t, _, _ in group])
        x, y = np.array([row[1:] for row in group]).T
        others = families[:, None] != families
        errors = x - y, x * (others @ y) / (others @ x) - y
        cells = [f"{np.abs(e).mean():.1f} ({e.mean():+.1f})" for e in errors]
        rows.append([*names, str(len(x)), f"{y.sum() / x.sum():.2f}", *cells])
    print_table(["factor", "metric", "into", "trials", "fitted", "at 1", "left out"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=["judge"])
    parser.add_argument(
        "--students",
        nargs="+",
        default=["crfsuite-l1"],
        help=f"{', '.join((*KINDS, *pretrained.TAGGERS))}; add :fast, :crf, :judge or :tags",
    )
    parser.add_argument("--cut", action="store_true", help="cut the corpora, as an encoder needs")
    parser.add_argument("--sources", nargs="+", help="by default all")
    parser.add_argument("--every", type=int, default=1, help="take every Nth target")
    parser.add_argument(
        "--share", type=float, default=1.0, help="adapt on only so much of the text"
    )
    parser.add_argument("--spacy", default="en_core_web_sm", help="the pipeline's name or folder")
    parser.add_argument("--cache", type=Path, default=Path(".cache"))
    args = parser.parse_args()
    list(trials(args.corpora, args))
    found = [_recalled(path) for path in (args.cache / "trials").iterdir()]
    print_gains(found)
    print_forecasts(found)


if __name__ == "__main__":
    main()
