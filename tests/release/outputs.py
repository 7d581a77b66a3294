"""Run every command and method, and gather what each prints and writes.

To record a release, check it out and run `python -m tests.release.outputs NEW_FOLDER`.
"""

import csv
import json
import shlex
import sys
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np
from click.testing import CliRunner

import seqrisk
from seqrisk.cli.main import cli
from seqrisk.datasets.synthetic import hmm_domains
from tests.adaptation import languages

POS = "pos.seqrisk pos.jsonl"
NER = "ner.seqrisk ner.jsonl"
POS_OLD = "--train pos.train.conll.xz --dev pos.dev.conll.xz"
NER_OLD = "--train ner.train.conll.xz --dev ner.dev.conll.xz"
CHAIN = "chain.seqrisk chain.conll.xz"
RUNS = "runs.seqrisk runs.conll.xz"
STUDENT = "student.crfsuite ner.jsonl --features window"
JUDGE = "--judge hmm.seqrisk"

# What these write is kept with the release, and the other commands read it from there.
STORING = {
    "train-crf": "train pos.train.conll.xz -o pos.seqrisk",
    "train-entities": "train ner.train.conll.xz -o ner.seqrisk",
    "train-hmm": "train ner.train.conll.xz --kind hmm -o hmm.seqrisk",
    "train-local": "train chain.train.conll.xz --features local -o chain.seqrisk",
    "train-runs": "train runs.train.conll.xz -o runs.seqrisk",
    "judge-entities": f"estimate {NER} {NER_OLD} {JUDGE} --save-estimator ner.estimator",
    "judge-no-labels": f"estimate {NER} --method judge --save-estimator no-labels.estimator",
    "atc": f"estimate {NER} {NER_OLD} --method atc --save-estimator atc.estimator",
    "dev": f"estimate {NER} {NER_OLD} --method dev --save-estimator dev.estimator",
    "tensor": f"estimate {CHAIN} --method tensor --save-estimator tensor.estimator",
    "adapt": f"adapt {NER} {NER_OLD} --method judge -o student.crfsuite",
    "sample": f"sample {NER} {NER_OLD} --budget 400 -o request.csv",
}
READING = {
    "score": f"score {POS}",
    "score-entities": f"score {NER} --match overlap --fail-under f1=0.99",
    "score-hmm": "score hmm.seqrisk ner.jsonl --tag-map LOC=PER",
    "score-student": f"score {STUDENT}",
    "saved-judge": f"estimate {NER} --estimator ner.estimator {JUDGE} --by day",
    "saved-judge-no-labels": f"estimate {NER} --estimator no-labels.estimator --chunk 1000",
    "saved-atc": f"estimate {NER} --estimator atc.estimator --by day",
    "saved-dev": f"estimate {NER} --estimator dev.estimator",
    "saved-tensor": f"estimate {CHAIN} --estimator tensor.estimator --chunk 10000",
    "judge": f"estimate {POS} {POS_OLD} --method judge --by day",
    "judge-dev-only": f"estimate {NER} --dev ner.dev.conll.xz --method judge",
    "judge-train-only": f"estimate {POS} --train pos.train.conll.xz --method judge",
    "judge-student": f"estimate {STUDENT} {NER_OLD} --method judge",
    "judge-history": f"estimate {NER} --estimator ner.estimator {JUDGE} --by day --time day "
    "--history out.log --fail-change f1=0.001",
    "confidence": f"estimate {POS} --method confidence --ignore-tag PUNCT",
    "tensor-posterior": f"estimate {RUNS}",
    "labels": f"estimate {NER} {NER_OLD} --labels answers.csv",
    "compare": f"compare ner.seqrisk hmm.seqrisk --text ner.jsonl {NER_OLD} --method judge",
    "compare-labels": f"compare ner.seqrisk hmm.seqrisk --text ner.jsonl {NER_OLD} "
    "--labels answers.csv",
    "tag": f"tag {NER} -o out.jsonl",
    "tag-correct": f"tag {NER} {NER_OLD} --correct --confidence --documents -o out.jsonl",
    "convert": "convert ner.jsonl --scheme bioes -o out.jsonl",
    "adapt-labels": f"adapt {NER} {NER_OLD} --labels answers.csv --hold-out 0.5 -o out.model",
    "adapt-into-crf": f"adapt hmm.seqrisk ner.jsonl {NER_OLD} --into crf -o out.model",
    "adapt-into-judge": f"adapt {POS} {POS_OLD} --into judge -o out.model",
    "adapt-moments": f"adapt {CHAIN} --method moments -o out.model",
    "adapt-posterior": f"adapt {RUNS} -o out.model",
    "adapt-co-training": f"adapt {POS} {POS_OLD} --method co-training -o out.model",
    "adapt-self-training": f"adapt {POS} --method self-training -o out.model",
    "adapt-baum-welch": "adapt hmm.seqrisk ner.jsonl --method baum-welch -o out.model",
    "demo": "demo",
}
_ROWS = 12  # Of each table.


def output_of(command):
    """Run a command in the working folder, and return its exit code, output and text files."""
    done = CliRunner().invoke(cli, [*shlex.split(command), "--json"])
    assert done.exit_code in (0, 1), done.output
    found = {"exit": done.exit_code, "printed": json.loads(done.stdout)}
    for path in map(Path, ["out.jsonl", "out.log"]):
        if path.exists():
            found[path.name] = list(map(json.loads, path.read_text().splitlines()))
            path.unlink()
    return _shortened(found)


def _shortened(value):
    if isinstance(value, dict):
        return {key: _shortened(inner) for key, inner in value.items() if key != "version"}
    return list(map(_shortened, value[:_ROWS])) if isinstance(value, list) else value


def _write_texts():
    for task in ("pos", "ner"):
        for part, size, seed in ("train", 250, 0), ("dev", 300, 1):
            text = _noisy(languages.sample(0, size, seed, task == "ner"), seed)
            seqrisk.write(text, f"{task}.{part}.conll.xz")
        parts = [languages.sample(domain, 300, 2, task == "ner") for domain in (0, 1)]
        days = [f"2026-03-0{1 + s // 150}" for s in range(600)]
        seqrisk.write(replace(seqrisk.Corpus.join(parts), fields={"day": days}), f"{task}.jsonl")
    rng = np.random.default_rng(0)
    sticky = np.array([[0.92, 0.08], [0.12, 0.88]])
    runs = [replace(domain, transition=sticky) for domain in hmm_domains(2, rng, shift=0.4)]
    for name, (old, new), size in ("chain", hmm_domains(3, rng), 20_000), ("runs", runs, 12_000):
        seqrisk.write(old.sample(3_000, rng), f"{name}.train.conll.xz")
        seqrisk.write(new.sample(size, rng), f"{name}.conll.xz")


def _noisy(text, seed):
    """Make one word in twenty unlike any other, so that no tagger is perfect."""
    rng = np.random.default_rng(seed)
    words = [[word + "x" * rng.geometric(0.2) * (rng.random() < 0.05) for word in s] for s in text]
    return seqrisk.Corpus.from_sentences(words, text.tags())


def _answer_the_request():
    text = seqrisk.read(Path("ner.jsonl"))
    truth = {" ".join(words): tags for words, tags in zip(text, text.tags(), strict=True)}
    with Path("request.csv").open(encoding="utf-8-sig", newline="") as stream:
        rows = list(csv.DictReader(stream))
    for row in rows:
        if row["position"] == "1":
            tags, row["done"] = truth[row["context"]], "x"
        row["tag"] = tags[int(row["position"]) - 1]
    with Path("answers.csv").open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def record(folder):
    folder.mkdir()
    with chdir(folder):
        _write_texts()
        outputs = {name: output_of(command) for name, command in STORING.items()}
        _answer_the_request()
        outputs |= {name: output_of(command) for name, command in READING.items()}
        Path("out.model").unlink()
        lines = (f"{json.dumps(name)}: {json.dumps(found)}" for name, found in outputs.items())
        Path("outputs.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record(Path(sys.argv[1]))
