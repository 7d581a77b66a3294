import json

import numpy as np
import pytest

import seqrisk
from seqrisk import Corpus, InputError, SeqriskWarning
from seqrisk.taggers.adapters.outputs import Survey
from tests import toy
from tests.foreign import assert_keeps_the_protocol, names

DEV, NEW = toy.corpus(150, seed=1), toy.corpus(150, seed=2, noise=0.2)


@pytest.fixture(scope="module")
def model():
    return seqrisk.HMM.fit(toy.corpus(200))


def store(path, model, text, kind="probabilities", **fields):
    with path.open("w") as file:
        for words, tags, rows in zip(text, model.predict(text), model.marginals(text), strict=True):
            rows = [dict(zip(model.tags, row.tolist(), strict=True)) for row in rows]
            extra = {
                "tags": tags,
                "confidences": [row[tag] for row, tag in zip(rows, tags, strict=True)],
                "probabilities": rows,
            }
            print(
                json.dumps({"tokens": words, "tags": tags, kind: extra[kind], **fields}), file=file
            )
    return path


@pytest.mark.parametrize("kind", ["tags", "confidences", "probabilities"])
def test_stored_output_stands_in_for_the_model(tmp_path, model, kind):
    new, dev = store(tmp_path / "a.jsonl", model, NEW, kind), tmp_path / "b.jsonl"
    store(dev, model, DEV, kind)
    tagger = seqrisk.load(f"predictions:{new},{dev}")
    assert tagger.tags == model.tags == seqrisk.load(f"predictions:{tmp_path}").tags
    shuffled = Corpus.join([NEW, DEV]).select(np.random.default_rng(0).permutation(300))
    assert names(tagger, shuffled) == model.predict(shuffled)
    assert_keeps_the_protocol(tagger, shuffled)
    ours, theirs = tagger.run(shuffled), model.run(shuffled)
    if kind == "tags":
        assert ours.probabilities is None
    else:
        where = (np.arange(shuffled.n_tokens), ours.best) if kind == "confidences" else ...
        np.testing.assert_allclose(
            ours.probabilities[where], theirs.probabilities[where], atol=1e-9
        )


def test_the_fingerprint_is_of_the_tagger_and_not_of_the_night(tmp_path, model):
    def fingerprint(text, kind, **fields):
        path = store(tmp_path / "night.jsonl", model, text, kind, **fields)
        return seqrisk.load(f"predictions:{path}").fingerprint

    first = fingerprint(DEV, "tags", tagger="v1")
    assert fingerprint(NEW, "tags", tagger="v1") == first
    assert fingerprint(DEV, "tags", tagger="v2") != first
    assert fingerprint(DEV, "confidences", tagger="v1") != first


def test_a_later_night_takes_the_first_nights_tags():
    night = Corpus.from_sentences([["dogs", "watch"]], [["NOUN", "VERB"]])
    tagger = seqrisk.load(night).over_tags(["VERB", "ADJ", "NOUN"])
    assert tagger.run(night).best.tolist() == [2, 0]


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        ("VERB NOUN", "NOUN VERB"),
        ("B-LOC B-PER I-PER", "B-LOC B-PER I-LOC I-PER O"),
        ("O S-LOC", "B-LOC E-LOC I-LOC O S-LOC"),
        ("I-LOC O", "I-LOC O"),
    ],
)
def test_entity_tag_sets_are_completed(seen, expected):
    output = Corpus.from_sentences([seen.split()], [seen.split()])
    assert Survey.of(output).completed() == tuple(expected.split())


def test_gold_and_predicted_columns_of_one_file(tmp_path):
    (path := tmp_path / "both.conll").write_text("the DET DET\ndogs NOUN VERB\nrun VERB NOUN\n")
    scores = [
        seqrisk.score(f"predictions:{path}", path, column="2", **options).metrics["accuracy"].value
        for options in ({}, {"prediction_column": "3"}, {"prediction_column": "2"})
    ]
    assert scores == pytest.approx([1 / 3, 1 / 3, 1])


def test_conllu_predictions_are_in_the_labels_column(tmp_path):
    (path := tmp_path / "out.conllu").write_text("1\tdogs\t_\tNOUN\tNNS\t_\t_\t_\t_\t_\n\n")
    assert seqrisk.load(f"predictions:{path}", column="xpos").tags == ("NNS",)


def test_copies_of_a_sentence_that_disagree_are_reported():
    output = Corpus.from_sentences([["light"], ["a"], ["light"]], [["ADJ"], ["DET"], ["NOUN"]])
    with pytest.warns(SeqriskWarning, match="1 sentences repeat"):
        assert seqrisk.tag(output, [["light"]]).tags() == [["ADJ"]]


def test_refusals(tmp_path, model):
    new = store(tmp_path / "new.jsonl", model, NEW)
    dev = toy.write(tmp_path / "dev.conll", DEV)
    with pytest.raises(InputError, match=r"no prediction for the sentence .*dev\.conll.*NEW,DEV"):
        seqrisk.estimate(f"predictions:{new}", new, dev=dev, method="atc")
    with pytest.raises(InputError, match=r"has probabilities, but .*dev\.conll has tags"):
        seqrisk.load(f"predictions:{new},{dev}")
    with pytest.raises(InputError, match="no such file"):
        seqrisk.load(f"predictions:{tmp_path / 'absent.jsonl'}")
    with pytest.raises(InputError, match="holds no predicted tags"):
        seqrisk.load(NEW.without_tags())
    with pytest.raises(InputError, match="sentence 2, 'b', has a word without"):
        seqrisk.load(Corpus.from_sentences([["a"], ["b"]], [["X"], [None]]))


def test_a_list_of_files_may_be_longer_than_a_file_name(tmp_path, monkeypatch, model):
    monkeypatch.chdir(tmp_path)
    files = [f"predictions-of-night-{night}.jsonl" for night in range(12)]
    for file in files:
        store(tmp_path / file, model, DEV.select(slice(5)))
    assert set(seqrisk.load(f"predictions:{','.join(files)}").tags) == set(model.tags)


def test_a_list_of_no_files_is_refused():
    with pytest.raises(InputError, match="is incomplete"):
        seqrisk.load("predictions:,")
