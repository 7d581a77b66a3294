import re
import shutil
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import seqrisk
from seqrisk import Corpus, InputError, SeqriskWarning
from tests import raw, toy

FIXTURE = Path(__file__).parents[2] / "fixtures" / "answers-1"
TRAIN, DEV, NEW = (raw.documents(toy.corpus(n, n, entities=True), n) for n in (150, 90, 120))


class Extractor:
    """Takes capitalised words for places, is less sure of Green, and records its calls."""

    def __init__(self, fails_at=None):
        self.calls, self.fails_at = [], fails_at

    def __call__(self, text):
        if len(self.calls) == self.fails_at:
            raise TimeoutError
        self.calls.append(text)
        return [
            (*m.span(), "LOC", 0.5 if m[0] == "Green" else 0.75)
            for m in re.finditer(r"[A-Z]\w+", text)
        ]


def texts(*records):
    return {record["text"] for rows in records for record in rows}


def test_a_function_hears_each_text_once_and_none_of_train(tmp_path):
    extract = Extractor()
    given = {"train": TRAIN, "dev": DEV, "save_estimator": tmp_path / "saved", "threads": 2}
    seqrisk.estimate(seqrisk.span_tagger(extract), NEW * 2, by="id", **given)
    assert Counter(extract.calls) == Counter(texts(NEW, DEV))


def test_so_does_a_function_of_words():
    calls, (train, dev, new) = Counter(), (toy.corpus(n, n) for n in (150, 90, 120))

    def tagger(words):
        calls[tuple(words)] += 1
        return ["PROPN" if word.istitle() else "DET" if len(word) < 4 else "NOUN" for word in words]

    with pytest.warns(SeqriskWarning, match="never predicts"):
        seqrisk.estimate(tagger, new, train=train, dev=dev)
    assert calls == Counter({*map(tuple, new), *map(tuple, dev)})


def test_an_interrupted_run_resumes_from_the_cache(tmp_path):
    broken, mended = Extractor(fails_at=7), Extractor()
    broken.fingerprint = mended.fingerprint = "v1"
    with pytest.raises(InputError, match=r"failed on .*TimeoutError"):
        seqrisk.tag(seqrisk.span_tagger(broken), NEW, cache=tmp_path)
    found = seqrisk.tag(seqrisk.span_tagger(mended), NEW, cache=tmp_path, documents=True)
    assert Counter(broken.calls + mended.calls) == Counter(texts(NEW))
    assert found == seqrisk.tag(seqrisk.span_tagger(Extractor()), NEW, documents=True)


def test_the_cache_outlasts_the_functions_own_notes_but_not_a_change_to_it(tmp_path):
    extract = Extractor()
    for _ in range(2):
        seqrisk.tag(seqrisk.span_tagger(extract), NEW, cache=tmp_path)
    assert len(extract.calls) == len(texts(NEW))
    extract.fails_at = -1
    seqrisk.tag(seqrisk.span_tagger(extract), NEW, cache=tmp_path)
    assert len(extract.calls) == 2 * len(texts(NEW))


def test_a_stored_cache_still_answers(tmp_path):
    silent = Extractor(fails_at=0)
    silent.fingerprint = "v1"
    folder = shutil.copytree(FIXTURE, tmp_path / "cache")
    tagged = seqrisk.tag(seqrisk.span_tagger(silent), Corpus.from_texts("in Oslo"), cache=folder)
    assert tagged.tags() == [["O", "B-LOC"]]
    shutil.rmtree(folder)
    folder.mkdir()
    (folder / "answers-2.sqlite").write_text("not a database" * 100)
    with pytest.raises(InputError, match="cannot keep the model's answers"):
        seqrisk.tag(seqrisk.span_tagger(silent), NEW, cache=folder)


def test_scores_are_the_taggers_confidence_whether_called_or_stored():
    extract = Extractor()
    keys = ("start", "end", "label", "confidence")
    stored = [
        {**r, "spans": [dict(zip(keys, s, strict=True)) for s in extract(r["text"])]} for r in NEW
    ]
    mean = np.mean([span["confidence"] for record in stored for span in record["spans"]])
    for model in (seqrisk.span_tagger(extract), stored):
        result = seqrisk.estimate(model, NEW, method="confidence")
        assert result.metrics["precision"].value == pytest.approx(mean)
        raw.assert_scores_as_sets(seqrisk.score(model, NEW), stored, NEW)


@pytest.mark.parametrize(
    "entity",
    [
        (np.int64(3), np.int64(7), "LOC", np.float32(0.5)),
        {"start": 3, "end": 7, "entity_group": "LOC", "score": 0.5, "word": "oslo"},
        SimpleNamespace(start=3, end=7, entity_type="LOC", score=0.5),
    ],
)
def test_a_span_may_take_any_usual_form(entity):
    model = seqrisk.span_tagger(lambda text: iter([entity]))
    result = seqrisk.estimate(model, [["in", "Oslo"]], method="confidence", tag_map={"LOC": "GPE"})
    assert (result.composition.tags, result.metrics["precision"].value) == ({"GPE": 1}, 0.5)


def test_what_had_to_be_decided_is_counted_once():
    answer = [{"start": 0, "end": 4, "label": "LOC", "text": "Oslo"}, ("Lima", "LOC")]
    with pytest.warns(SeqriskWarning) as caught:
        found = seqrisk.tag(
            seqrisk.span_tagger(lambda text: answer), [["in", "Oslo"]], documents=True
        )
    assert found[0]["spans"] == [{"start": 3, "end": 7, "label": "LOC", "text": "Oslo"}]
    assert [str(w.message).split()[-4] for w in caught] == ["it", "wrong"]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (None, "must take a document's text"),
        ([(0, 99, "X")], "0:99 is not within"),
        (["Oslo"], "no span"),
    ],
)
def test_a_wrong_answer_is_explained(answer, cause):
    with pytest.raises(InputError, match=cause):
        seqrisk.tag(seqrisk.span_tagger(lambda text: answer), [["in", "Oslo"]])


def test_stored_spans_are_found_by_text_in_any_order_and_missed_by_name():
    raw.assert_scores_as_sets(seqrisk.score(NEW[::-1], NEW), NEW, NEW)
    with pytest.raises(InputError, match="no prediction for the document t0"):
        seqrisk.score(NEW[1:], NEW)


def test_an_extractor_that_finds_nothing_is_measured_and_not_refused():
    silent = seqrisk.span_tagger(lambda text: [])
    with pytest.warns(SeqriskWarning, match="never predicts B-LOC"):
        measured, estimated = (
            seqrisk.score(silent, NEW),
            seqrisk.estimate(silent, NEW, train=TRAIN, dev=DEV),
        )
    assert (measured.metrics["f1"].value, "precision" in measured.metrics) == (0, False)
    assert (estimated.metrics["f1"].value, estimated.trust) == (
        pytest.approx(0, abs=0.01),
        "unreliable",
    )
