"""`into`: the fast model, the panel or a new CRF, made from any tagger."""

import json
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import sklearn_crfsuite

import seqrisk
from benchmarks.shifts import window_items
from seqrisk import CRF, Corpus, InputError
from tests.adaptation.languages import sample
from tests.foreign import assert_keeps_the_protocol

TRAIN, DEV = sample(0, 800, entities=True), sample(0, 300, seed=1, entities=True)
NEW, TEST = sample(1, 500).without_tags(), sample(1, 300, seed=1, entities=True)
FIXTURES = Path(__file__).parents[1] / "fixtures" / "models"


@cache
def crf():
    return CRF.fit(TRAIN, iterations=30)


@cache
def panel():
    return seqrisk.adapt(crf(), NEW, into="judge", train=TRAIN, dev=DEV)


def f1(model, **options):
    return seqrisk.score(model, TEST, **options).metrics["f1"].value


def test_the_panel_is_a_better_model_that_is_saved_and_loaded(tmp_path):
    panel().save(tmp_path / "judge")
    loaded = seqrisk.load(tmp_path / "judge")
    assert 1 - f1(loaded) < (1 - f1(crf())) / 2
    assert loaded.predict(NEW) == panel().predict(NEW)
    assert (loaded.fingerprint, loaded.lineage) == (panel().fingerprint, panel().lineage)
    assert panel().report.expected_gain == pytest.approx(f1(loaded) - f1(crf()), abs=0.1)


@pytest.mark.parametrize("stored", [False, True])
def test_a_panel_tags_a_sentence_or_a_document_alone_as_in_a_batch(stored):
    model = seqrisk.load(FIXTURES / "panel-v2.seqrisk") if stored else panel()
    sentences = list(sample(1, 30, seed=2))
    documents = [" ".join(map(" ".join, sentences[i : i + 5])) for i in range(0, 30, 5)]
    for items, read in (sentences, Corpus.from_sentences), (documents, Corpus.from_texts):
        alone = np.vstack([rows for item in items for rows in model.marginals(read([item]))])
        np.testing.assert_allclose(np.vstack(model.marginals(read(items))), alone, atol=1e-12)


def test_a_stored_panel_of_format_2_tags_as_it_did():
    expected = json.loads((FIXTURES / "panel-v2.json").read_text())
    model = seqrisk.load(FIXTURES / "panel-v2.seqrisk")
    assert model.predict(expected["words"]) == expected["tags"]
    assert model.lineage["teacher"] == "judge"


@pytest.mark.parametrize("into", ["fast", "judge", "crf"])
def test_a_function_is_asked_once_and_never_about_the_training_text(into):
    asked = Counter()

    def extractor(words):
        asked[tuple(words)] += 1
        return crf().predict([words])[0]

    model = seqrisk.adapt(extractor, NEW, into=into, train=TRAIN, dev=DEV)
    assert max(asked.values()) == 1
    assert set(asked) <= {*map(tuple, NEW), *map(tuple, DEV)}
    assert f1(model) > f1(crf())


def test_stored_predictions_alone_become_a_crf_that_crfsuite_runs(tmp_path):
    stored = sample(1, 500, entities=True)
    model = seqrisk.adapt(stored, NEW, into="crf")
    model.save(tmp_path / "new.crfsuite")
    theirs = sklearn_crfsuite.CRF(model_filename=str(tmp_path / "new.crfsuite"))
    assert list(map(list, theirs.predict([window_items(s) for s in TEST]))) == model.predict(TEST)
    assert f1(model) > 0.95
    assert_keeps_the_protocol(model, NEW)


@pytest.mark.filterwarnings("ignore::seqrisk.SeqriskWarning")
@pytest.mark.parametrize("into", ["fast", "judge", "crf"])
def test_a_type_that_only_the_tagger_knows_is_learned_from_its_output(into):
    def extractor(words):
        tags = crf().predict([words])[0]
        return ["B-PRONOUN" if word == "we" else t for word, t in zip(words, tags, strict=True)]

    model = seqrisk.adapt(extractor, NEW, into=into, train=TRAIN, dev=DEV)
    assert {tags[0] for tags in model.predict([s for s in TEST if s[0] == "we"])} == {"B-PRONOUN"}


def test_a_spacy_pipeline_runs_the_panel_and_takes_it_along(tmp_path):
    spacy = pytest.importorskip("spacy")
    panel().save(tmp_path / "judge")
    nlp = spacy.blank("en")
    nlp.add_pipe("seqrisk", config={"model": str(tmp_path / "judge")})
    nlp.to_disk(tmp_path / "pipeline")
    (tmp_path / "judge").unlink()
    words = next(words for words in TEST if words[0] == "mr")
    doc = spacy.load(tmp_path / "pipeline")("  ".join(words))
    assert [(ent.text, ent.label_) for ent in doc.ents] == [(words[1], "PER"), (words[4], "LOC")]
    assert spacy.load(tmp_path / "pipeline")(" ").ents == ()


def test_a_panel_is_adapted_again_as_a_panel():
    again = seqrisk.adapt(panel(), sample(1, 200, seed=3), method="judge", train=TRAIN, dev=DEV)
    assert again.lineage["teachers"] == ["judge", "judge"]
    assert np.mean(np.concatenate(again.predict(TEST)) == np.concatenate(TEST.tags())) > 0.97


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"into": "bert"}, "one of same, fast, crf, judge"),
        ({"into": "judge", "method": "moments"}, "in its own kind"),
        ({"layers": 2}, "fine-tuning a transformer"),
    ],
)
def test_impossible_requests_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        seqrisk.adapt(crf(), Corpus.from_sentences([["we"]]), **options)
