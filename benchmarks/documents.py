"""Do the documents with the most expected errors have the most errors?

python -m benchmarks.documents .cache/corpora --spacy .cache/en_core_web_sm
"""

import argparse
import json
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import seqrisk

GENRES = ("answers", "email", "newsgroup", "reviews", "weblog")
TRAIN_TOKENS, DEV_TOKENS = 40_000, 10_000
SPACY_TYPES = {"PERSON": "PER", "GPE": "LOC", "LOC": "LOC", "ORG": "ORG", "*": "O"}


def documents(path):
    with TemporaryDirectory() as folder:
        seqrisk.convert(path, out := Path(folder, "documents.json"), documents=True)
        return [{**record, "id": str(i)} for i, record in enumerate(json.loads(out.read_bytes()))]


def errors(predicted, gold):
    """Count wrong and missed entities, by comparing sets of offsets."""
    one, other = (
        {(s["start"], s["end"], s["label"]) for s in r["spans"]} for r in (predicted, gold)
    )
    return len(one ^ other)


def lift(ranking, true):
    """Return the mean errors in the tenth that is ranked worst, over the mean in all."""
    worst = np.argsort(-np.asarray(ranking), kind="stable")[: len(true) // 10]
    return true[worst].mean() / true.mean()


def row(model, gold, options):
    texts = [{"id": record["id"], "text": record["text"]} for record in gold]
    found = seqrisk.tag(model, texts, documents=True, confidence=True, **options)
    slices = seqrisk.estimate(model, texts, by="id", method="judge", **options).slices
    true = np.array(list(map(errors, found, gold)))
    expected = [record["expected_errors"] for record in found]
    rankings = expected, [s.expected_errors for s in slices], [len(t["text"]) for t in texts], true
    return [
        f"{true.mean():.1f}",
        f"{np.mean(expected):.1f}",
        *(f"{lift(r, true):.1f}" for r in rankings),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--spacy", default="en_core_web_sm")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", seqrisk.SeqriskWarning)
    folder = arguments.corpora / "ner"
    train, dev = (
        next(seqrisk.read(folder / f"en_wikineural/wiki.{part}.conll.xz").batches(tokens))
        for part, tokens in (("train", TRAIN_TOKENS), ("dev", DEV_TOKENS))
    )
    given = {"train": train, "dev": dev, "tag_map": {"MISC": "O"}}
    spacy = seqrisk.load(f"spacy:{arguments.spacy}", component="ner")
    taggers = {
        "CRF": (seqrisk.train(train), given),
        "spaCy": (spacy, given | {"tag_map": SPACY_TYPES}),
    }
    print(
        "| Tagger | Text | Documents | Errors in each | Expected | `tag` | `--by` | Length | Best |"
    )
    print("|-" * 9 + "|")
    for name, (model, options) in taggers.items():
        for genre in GENRES:
            gold = documents(folder / f"en_ewt/{genre}.conll.xz")
            print(
                "|",
                " | ".join([name, genre, str(len(gold)), *row(model, gold, options)]),
                "|",
                flush=True,
            )


if __name__ == "__main__":
    main()
