"""Raw documents with character spans, written as untidily as real ones are."""

import json
import unicodedata

import numpy as np

from seqrisk.corpus.schemes import entities

GAPS = [" "] * 12 + ["  ", " 😀 ", "\t", "\u00a0", " 👩‍👩‍👧 "]
BREAKS = [" ", "\r\n", "\n\n", "  \r\n ", " 🎉\r\n"]


def documents(corpus, seed=0, sentences=3):
    """Return records of `id`, `text` and `spans`, with emoji, CRLF and decomposed accents."""
    rng, found, rows = (
        np.random.default_rng(seed),
        [],
        list(zip(corpus, corpus.tags(), strict=True)),
    )
    for first in range(0, len(rows), sentences):
        text, spans = " " * int(rng.integers(2)), []
        for words, tags in rows[first : first + sentences]:
            ids = np.array([corpus.tagset.index(tag) for tag in tags])
            bounds = []
            for word in words:
                text += GAPS[rng.integers(len(GAPS))] * bool(bounds)
                word = unicodedata.normalize("NFD", word)
                bounds.append((len(text), len(text) + len(word)))
                text += word
            for start, end, label in entities(corpus.tagset, ids, np.array([0, len(ids)])).tolist():
                spans.append({"start": bounds[start][0], "end": bounds[end - 1][1], "label": label})
            text += BREAKS[rng.integers(len(BREAKS))]
        for span in spans:
            span["text"] = text[span["start"] : span["end"]]
        found.append({"id": f"t{len(found)}", "text": text, "spans": spans})
    return found


def triples(records):
    """The set that `score` must agree with."""
    return {
        (i, s["start"], s["end"], s["label"]) for i, r in enumerate(records) for s in r["spans"]
    }


def assert_scores_as_sets(result, predicted, gold):
    claimed, actual = triples(predicted), triples(gold)
    totals = [
        sum(getattr(row, n) for row in result.per_type) for n in ("predicted", "actual", "correct")
    ]
    assert totals == [len(claimed), len(actual), len(claimed & actual)]
    assert abs(result.metrics["f1"].value - 2 * totals[2] / (totals[0] + totals[1])) < 1e-12


def save(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def load(path):
    return [json.loads(line) for line in path.read_text("utf-8").split("\n") if line]
