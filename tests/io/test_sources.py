import gzip
import io
import os
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from seqrisk._base.errors import InputError, SeqriskWarning
from seqrisk.corpus.corpus import Corpus
from seqrisk.io.sources import as_labelled, open_text, read
from tests.corpus.helpers import random_corpus, shown, tagged

WORDS, TAGS = [["a", "b"], ["c", "d"]], [["X", "Y"], ["Y", "Y"]]
EXPECTED = "a/X b/Y | c/Y d/Y"


@pytest.mark.parametrize(
    "make",
    [
        lambda: zip(WORDS, TAGS, strict=True),
        lambda: [[words, tags] for words, tags in zip(WORDS, TAGS, strict=True)],
        lambda: [(np.array(w), tuple(t)) for w, t in zip(WORDS, TAGS, strict=True)],
        lambda: [[("a", "X"), ("b", "Y")], [("c", "Y"), ("d", "Y")]],
        lambda: [[("a", "n", "X"), ("b", "n", "Y")], [("c", "n", "Y"), ("d", "n", "Y")]],
        lambda: [{"tokens": w, "tags": t} for w, t in zip(WORDS, TAGS, strict=True)],
        lambda: Corpus.from_sentences(WORDS, TAGS).batches(1),
        lambda: open_text(Corpus.from_sentences(WORDS, TAGS), labelled=True),
    ],
)
def test_labelled_sentences_in_every_shape(make):
    assert shown(as_labelled(make())) == EXPECTED
    assert shown(open_text(make()).sample(9)) == "a b | c d"


@pytest.mark.parametrize("shape", [lambda w, t: (w, t), lambda w, t: {"tokens": w, "tags": t}])
def test_a_generator_may_fill_the_same_lists_again(shape):
    def sentences(shape):
        words, tags = [], []
        for words[:], tags[:] in zip(WORDS, TAGS, strict=True):
            yield shape(words, tags)

    assert shown(read(sentences(shape))) == EXPECTED
    for build in (read, Corpus.from_sentences):
        assert list(build(sentences(lambda words, tags: words))) == WORDS


def test_numbered_tags_in_memory_take_their_names():
    assert (
        shown(read(zip(WORDS, np.array([[0, 1], [1, 1]]), strict=True), tag_names=["X", "Y"]))
        == EXPECTED
    )
    with pytest.raises(InputError, match="row 2: the tag 2 is not among the 2 tag names"):
        read([{"tokens": ["a"], "ner_tags": [n]} for n in (0, 2)], tag_names=["X", "Y"])


def test_a_generator_can_be_read_twice():
    text = open_text(words for words in WORDS)
    assert [list(batch) for _ in range(2) for batch in text.shards[0]()] == [WORDS, WORDS]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("a.conll", "pathlib.Path.*Corpus.from_texts"),
        (["One text.", "Another."], "Corpus.from_texts"),
        ([], "no sentences"),
        (None, "NoneType"),
        ([["a"], []], "sentence 2: it is empty"),
        ([(["a"], ["X"])] * 5001 + [([float("nan")], ["X"])], "sentence 5002: each word must be"),
        ([(["a", "b"], ["X"])], "2 words but 1 tags"),
        ([(["a"], [3])], "each tag must be a non-empty string"),
        ([["a"], ["b"]], "no tags"),
        ([(["a"], ["X"]), (["a", "b"], ["X", None])], "sentence 2: a word has no tag"),
        (([["a"], ["b"], ["c"]], [["X"], ["X"], ["X"]]), "zip"),
        ((WORDS, TAGS), "zip"),
        ([Path("a.conll"), "b.conll"], "each file as a Path"),
        (Path("no-such-file"), "no such file"),
        (Path("s3://bucket/**"), "s3://bucket/.*only local files"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_unusable_sources_are_explained(source, message):
    with pytest.raises(InputError, match=message):
        as_labelled(source)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Corpus.from_sentences(["a b"]), "from_texts"),
        (lambda: Corpus.from_sentences(WORDS, TAGS[:1]), "2 sentences but 1 lists of tags"),
        (lambda: Corpus.from_sentences(WORDS, items=[[{}], [{}]]), "2 words but 1 items"),
        (lambda: Corpus.from_arrays([np.ones((2, 3)), np.ones((2, 4))]), r"shape \(length, 3\)"),
        (lambda: Corpus.from_arrays([[[np.inf]]]), "finite"),
        (lambda: Corpus.from_texts(["a", None]), "text 2"),
        (lambda: Corpus(["a"], np.array([1]), np.array([0, 1])), "word_ids"),
        (lambda: Corpus(WORDS, TAGS, [0, 2]), "from_sentences"),
        (lambda: tagged("X Y").with_tags(["X"], np.array([0])), "1 entries for 2 tokens"),
    ],
)
def test_constructors_check_their_arguments(build, message):
    with pytest.raises(InputError, match=message):
        build()


def test_selecting_and_joining_keep_words_tags_and_keys():
    corpus, order = random_corpus(40), np.random.default_rng(0).permutation(40)
    joined = Corpus.join([corpus.select(order[:15]), corpus.select(order[15:])])
    assert list(joined) == [corpus.words(s) for s in order]
    assert joined.tags() == [corpus.tags()[s] for s in order]
    assert np.array_equal(joined.keys, corpus.keys[order])


def test_folders_and_globs(save, tmp_path):
    for name, content in [
        ("b/2.conll", "c Y\nd Y"),
        ("a[1].conll", "a X\nb Y"),
        ("empty.conll", ""),
    ]:
        save(name, content)
    for name in ("README.txt", ".git/x.conll", "model.bin"):
        save(name, "Not a corpus.")
    with pytest.warns(SeqriskWarning, match=r"skipped the files ending in \.bin"):
        corpus = read(tmp_path)
    assert shown(corpus) == shown(read(tmp_path / "**/*.conll")) == EXPECTED
    assert corpus.fields["file"] == [str(tmp_path / "a[1].conll"), str(tmp_path / "b/2.conll")]
    assert len(read(tmp_path / "a[1].conll")) == 1


def test_standard_input_is_spooled_and_cleaned_up(monkeypatch):
    data = gzip.compress(b"a X\nb Y\n\nc Y\nd Y\n")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    text = open_text(Path("-"), labelled=True)
    assert [shown(batch) for _ in range(2) for batch in text.shards[0]()] == [EXPECTED] * 2
    spool = text.shards[0].files[0].path
    del text
    assert not spool.exists()


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_read(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=["a X\nb Y\n\nc Y\nd Y\n"], daemon=True).start()
    assert shown(read(pipe)) == EXPECTED
