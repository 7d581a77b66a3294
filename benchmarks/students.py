"""The fast student beside its teacher and its rivals, and students that have a few labels.

python -m benchmarks.students CORPORA --parts fast speed rivals labels folds
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

import seqrisk
from benchmarks import pretrained, shifts
from benchmarks.adaptation import paired_gain, remembering
from benchmarks.estimation_tables import print_table
from benchmarks.recordings import replay
from seqrisk import judge
from seqrisk.adaptation.targets import decided, gold_labels
from seqrisk.adaptation.teachers import judge_as_teacher
from seqrisk.adaptation.trainers import trainer_for
from seqrisk.adaptation.trainers.spacy import _copy
from seqrisk.api.inputs import open_inputs, open_models
from seqrisk.corpus.corpus import Corpus
from seqrisk.corpus.metrics import compare
from seqrisk.estimation.posterior import OUTSIDE_FACTOR
from seqrisk.io.sources import as_labelled
from seqrisk.judge import members
from seqrisk.taggers.fast import FastTagger
from seqrisk.taggers.mapped import mapped
from seqrisk.taggers.protocol import Tagger

SIZES = 7_000, 100_000
WEB = "pos/en_ewt/*.train.*"
# The source, the files of new text to learn from, and those to score on.
LONG = {
    "Wikipedia to web": ("en-wiki", WEB, "ner/en_ewt/*"),
    "Tweets to web": ("en-wnut", WEB, "ner/en_ewt/*"),
    "Wikipedia to tweets": ("en-wiki", "ner/en_btc/*.train.*", "ner/en_btc/*.test.*"),
    "Italian news to fiction": ("it-news", "ner/it_kind/fiction.long*", "ner/it_kind/fiction.c*"),
    "Italian news to speeches": (
        "it-news",
        "ner/it_kind/speeches.long*",
        "ner/it_kind/speeches.c*",
    ),
    "Edited text to web, POS": ("en-edited", WEB, "pos/en_ewt/*.test.*"),
}
SHORT = "Anna Berg flew from Oslo to Lisbon on Monday ."
LABELLED_SENTENCES = 150
# No choice was made on these. spaCy takes the English ones.
LABELLED = [
    ("en-wiki", "en_ewt/reviews"),
    ("en-btc", "en_ewt/weblog"),
    ("en-wnut", "en_ewt/newsgroup"),
    ("it-news", "it_kind/fiction"),
    ("en-wiki", "en_wnut17/forums"),
    ("da-news", "da_danplus/tweets"),
]


class Bench:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args, suites = args, shifts.load_suites(args.corpora)
        self.sources = {s.name: replace(s, is_cut=True) for s in suites["main"] + suites["wide"]}

    def old(self, name: str) -> tuple[Tagger, dict]:
        """Return a source's CRF, and its labelled text as options."""
        source = self.sources[name]
        crf = shifts.tagger(source, "crfsuite-l1", self.args.cache)
        return crf, {"train": source.train, "dev": source.dev}

    def long(self, shift: str, tokens: int) -> tuple[Corpus, list[Corpus]]:
        """Return the text to learn from, and each file to score on."""
        new, test = (sorted(self.args.corpora.glob(files)) for files in LONG[shift][1:])
        each = shifts.CUTS["ner"][1] if len(test) > 1 else 20_000
        text = shifts.cut(shifts.cut(as_labelled(new), max(SIZES)), tokens).without_tags()
        return text, [shifts.cut(as_labelled([file]), each) for file in test]

    def target(self, name: str, target: str, tokens: int) -> Corpus:
        return shifts.cut(replace(self.sources[name], is_cut=False).targets[target], tokens)

    def spacy(self) -> Tagger:
        return pretrained.open_published("spacy-ner", self.args.spacy)


def score(model: Tagger, gold: Corpus) -> float:
    counts = compare(gold, model.tags, model.run(gold.without_tags()).best).total()
    return 100 * (counts.f1 if counts.gold else counts.accuracy)


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def teachers_tags(crf: Tagger, text: Corpus, options: dict) -> Corpus:
    text, options = text.without_tags(), options | {"encoder": "auto"}
    evidence = open_inputs(open_models(crf, options), text, options)
    posterior = judge_as_teacher(evidence, judge.fit(evidence)).predict_proba(text)
    return text.with_tags(crf.tags, decided(posterior, text, crf.tags, OUTSIDE_FACTOR).argmax(1))


def fast(bench: Bench) -> Iterator[list[str]]:
    """In brackets is the share of the teacher's lead over the CRF that the student keeps."""
    for shift in bench.args.shifts:
        (crf, options), cells = bench.old(LONG[shift][0]), []
        test = Corpus.join(bench.long(shift, min(SIZES))[1])
        low, high = score(crf, test), score(seqrisk.load(teachers_tags(crf, test, options)), test)
        for tokens in SIZES:
            text, train, seconds = bench.long(shift, tokens)[0], FastTagger.train, []

            def timed(*given, train=train, seconds=seconds):
                started, model = time.process_time(), train(*given)
                seconds.append(time.process_time() - started)
                return model

            with patch.object(FastTagger, "train", timed):
                model = seqrisk.adapt(crf, text, into="fast", encoder="auto", **options)
            found, report = score(model, test), model.report
            cells.append(f"{found:.1f} ({(found - low) / (high - low):.0%})")
            cells.append(f"{100 * report.expected_gain - found + low:+.1f}")
        model.save(bench.args.cache / f"{shift}.seqrisk")
        yield [shift, f"{low:.1f}", *cells, f"{high:.1f}", f"{seconds[0]:.0f}"]


def speed(bench: Bench) -> Iterator[list[str]]:
    """From lists of words to tags, by turns. It takes the model that the part `fast` has saved."""
    from spacy.tokens import Doc

    path, shift = bench.args.cache / f"{next(iter(LONG))}.seqrisk", next(iter(LONG))
    model, nlp, text = seqrisk.load(path), bench.spacy().nlp, bench.long(shift, max(SIZES))[0]
    sentences, short = list(text), SHORT.split()
    some = sentences[::10]

    def theirs(given: list[list[str]]) -> list:
        return list(
            nlp.get_pipe("ner").pipe([Doc(nlp.vocab, words) for words in given], batch_size=256)
        )

    jobs = [
        (partial(model.predict, sentences), text.n_tokens),
        (partial(theirs, some), sum(map(len, some))),
        (lambda: [model.predict([short]) for _ in range(200)], 200),
        (lambda: [theirs([short]) for _ in range(50)], 50),
    ]
    times = np.median([[cpu_seconds(job) / n for job, n in jobs] for _ in range(5)], axis=0)
    yield ["Tokens a second", f"{1 / times[0]:,.0f}", f"{1 / times[1]:,.0f}"]
    yield ["A sentence, ms", f"{1000 * times[2]:.2f}", f"{1000 * times[3]:.2f}"]
    with tempfile.TemporaryDirectory() as folder:
        nlp.to_disk(folder)
        size = sum(file.stat().st_size for file in Path(folder).rglob("*"))
    yield ["MB", f"{path.stat().st_size / 1e6:.0f}", f"{size / 1e6:.0f}"]


def rivals(bench: Bench) -> Iterator[list[str]]:
    """On the first of the long shifts."""
    shift = next(iter(LONG))
    (crf, options), (text, tests) = bench.old(LONG[shift][0]), bench.long(shift, max(SIZES))
    for kind in "spacy-ner", "bert-ner":
        load = partial(pretrained.open_published, kind, bench.args.spacy)
        model = replay(load, tests, bench.args.cache / "published" / kind)
        model = mapped(model, pretrained.conventions_for(model))
        counts = [compare(t, model.tags, model.run(t.without_tags()).best).total() for t in tests]
        yield [kind, f"{100 * sum(counts[1:], counts[0]).f1:.1f}"]
    taught = updated(bench.spacy(), teachers_tags(crf, text, options), passes=2, sentences=32)
    yield ["spacy-ner on the teacher's tags", f"{score(taught, Corpus.join(tests)):.1f}"]


def updated(spacy: Tagger, gold: Corpus, passes: int, sentences: int) -> Tagger:
    """Return the recogniser after plain passes of `nlp.update`, with its own types kept."""
    conventions, rng = pretrained.conventions_for(spacy), np.random.default_rng(0)
    options = {"tag_map": conventions.tag_map}
    evidence = open_inputs(open_models(spacy, options), gold, options)
    own = gold_labels(trainer_for(spacy, "same"), evidence, gold).corpus(spacy.tags)
    examples, nlp = spacy.examples(own), _copy(spacy.nlp)
    with nlp.select_pipes(enable="ner"):
        optimizer = nlp.resume_training()
        for _ in range(passes):
            order = rng.permutation(len(examples))
            for batch in np.array_split(order, max(len(order) // sentences, 1)):
                nlp.update([examples[i] for i in batch], sgd=optimizer, drop=0.2)
    return mapped(type(spacy)(nlp, "ner"), conventions)


def random_sentences(gold: Corpus, seed: int = 0) -> Corpus:
    return gold.select(np.random.default_rng(seed).permutation(len(gold))[:LABELLED_SENTENCES])


def labels(bench: Bench) -> Iterator[list[str]]:
    """Adapt on half of a target, and compare with plain retraining on the other half."""
    leads: dict[str, list[tuple[float, float]]] = {}
    for name, target in LABELLED[:4]:  # Each takes a minute or two.
        (crf, options), whole = bench.old(name), bench.target(name, target, 16_000)
        seen, held = (
            whole.select(slice(len(whole) // 2)),
            whole.select(slice(len(whole) // 2, None)),
        )
        gold = random_sentences(seen)
        adapt = partial(seqrisk.adapt, text=seen.without_tags(), labels=gold, **options)
        both = Corpus.join([options["train"], gold])
        refitted = seqrisk.train(both, l1=0.1, l2=0.1, iterations=60)
        student = adapt(crf, into="fast", encoder="auto")
        pairs = {
            "CRF": (refitted, adapt(crf)),
            "CRF, with an encoder": (refitted, adapt(crf, encoder="auto")),
            "Fast, with an encoder": (FastTagger.train(both, student.subwords), student),
        }
        if name.startswith("en-"):
            conventions = pretrained.conventions_for(spacy := bench.spacy())
            plain, given = updated(spacy, gold, 10, 8), {"tag_map": conventions.tag_map}
            for kind, encoder in ("spaCy", None), ("spaCy, with an encoder", "auto"):
                pairs[kind] = plain, mapped(adapt(spacy, encoder=encoder, **given), conventions)
        for kind, pair in pairs.items():
            leads.setdefault(kind, []).append(paired_gain(*pair, held, "ner"))
    for kind, found in leads.items():
        gains, highs = np.transpose(found)
        yield [
            kind,
            str(len(found)),
            f"{gains.mean():+.1f}",
            f"{gains.min():+.1f}",
            str(sum(highs < 0)),
        ]


def folds(bench: Bench) -> Iterator[list[str]]:
    """The truth is the final model's gain on the other sentences. Self-training is quick."""
    found = []
    for name, target in LABELLED:
        (crf, _), whole = bench.old(name), bench.target(name, target, 16_000)
        for seed in range(100, 100 + bench.args.draws):
            gold = random_sentences(whole, seed)
            model = seqrisk.adapt(
                crf, whole, method="self-training", labels=gold, folds=5, seed=seed
            )
            rest, gain = whole.select(~np.isin(whole.keys, gold.keys)), model.report.gain
            own = score(model, rest) / 100
            truth = own - score(crf, rest) / 100
            covered = gain.low <= truth <= gain.high, gain.score.low <= own <= gain.score.high
            found.append([*covered, gain.value - truth, gain.high - gain.low])
    gains, scores, error, width = 100 * np.mean(found, axis=0)
    yield [str(len(found)), f"{gains:.0f}%", f"{scores:.0f}%", f"{error:+.1f}", f"{width:.1f}"]


PARTS = {
    fast: [
        "Shift",
        "CRF",
        "7,000",
        "Forecast off",
        "100,000",
        "Forecast off",
        "Teacher",
        "Seconds",
    ],
    speed: ["", "Fast", "spaCy"],
    rivals: ["Tagger", "F1"],
    labels: ["Student", "Shifts", "Lead", "Least", "Behind"],
    folds: ["Draws", "Gain covered", "Score covered", "Error", "Width"],
}


def main() -> None:
    parser, names = argparse.ArgumentParser(description=__doc__), [p.__name__ for p in PARTS]
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--parts", nargs="+", choices=names, default=names)
    parser.add_argument("--shifts", nargs="+", choices=LONG, default=list(LONG))
    parser.add_argument("--draws", type=int, default=12, help="of labels, for each shift")
    parser.add_argument("--spacy", default="en_core_web_sm", help="the pipeline's name or folder")
    parser.add_argument("--cache", type=Path, default=Path(".cache"))
    bench = Bench(args := parser.parse_args())
    args.shifts = [shift for shift in args.shifts if any(args.corpora.glob(LONG[shift][1]))]
    warnings.simplefilter("ignore", seqrisk.SeqriskWarning)
    with patch.object(members, "on_train", remembering(members.on_train)):
        for part, head in PARTS.items():
            if part.__name__ in args.parts:
                print_table(head, part(bench))


if __name__ == "__main__":
    main()
